"""The probes of each row of an expression matrix, whether it is a gene or a transcript."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from methylens.annotation.gene_models import GeneModels
from methylens.annotation.genes import GeneNames, match_genes
from methylens.annotation.intervals import find_overlaps
from methylens.annotation.links import REGION_LABELS, get_transcription_starts
from methylens.annotation.probes import ProbeAnnotation
from methylens.cohort.loading import Cohort
from methylens.data.columns import find_column
from methylens.data.matrix import Matrix
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.memory import check_available_memory
from methylens.runtime.provenance import capture_events, log_event, log_items
from methylens.stats.correlation import find_variable_rows

_VERSION_SUFFIX = r"\.\d+(_\d+)?$"
_SYMBOL_COLUMNS = ("gene", "gene symbol", "gene_name", "symbol")


def link_expression_rows(
    expression: Matrix, annotation: ProbeAnnotation, models: GeneModels | None, names: GeneNames
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Match the expression rows to the annotation's genes and transcripts.

    A transcript that the annotation lists gets its own probes, and any other those of its gene.

    Returns
    -------
    rows : DataFrame
        Indexed and sorted by `gene`, the name used in results. Columns: row (in `expression`),
        input_name, symbol (the annotation's gene, or NA) and is_gene.
    links : DataFrame
        Columns gene, probe, region, tss_distance and island, sorted by gene and probe. All but
        the distance are categorical, since a whole array can have millions of links.
    """
    genes = pd.Index(annotation.links["gene"].unique(), dtype=object)
    transcripts = annotation.links[["transcript", "gene"]].drop_duplicates("transcript").dropna()
    rows = _match_rows(expression, genes, annotation.source, transcripts, models, names)
    tables = [_join_links(_get_gene_keys(rows), annotation.get_indexed_gene_links())]
    if rows["transcript"].notna().any():
        links = annotation.links.dropna(subset="transcript").reset_index(drop=True)
        by_transcript = replace(
            annotation, links=links.assign(gene=_strip_versions(links["transcript"]))
        )
        tables.append(_join_links(rows["transcript"], by_transcript.get_indexed_gene_links()))
    table = pd.concat(tables)
    keys = (table["index"] * len(annotation.probes) + table["probe"]).to_numpy()
    keys, first_links = np.unique(keys, return_index=True)
    regions = table["region"].array[first_links]
    distances = table["tss_distance"].array[first_links]
    return rows, _build_link_table(rows, annotation, keys, regions, distances)


def link_window(
    expression: Matrix,
    annotation: ProbeAnnotation,
    models: GeneModels,
    names: GeneNames,
    window: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As `link_expression_rows`, but link every probe within `window` bases of a gene's TSS.

    tss_distance is to the nearest of the gene's starts, or to a transcript's own.
    """
    if not annotation.has_positions:
        raise InputError(
            f"`window` needs probe positions, which {annotation.source} does not give. Give a "
            "manifest, or a table of probe, chromosome and position, as `annotation`."
        )
    transcripts = models.transcripts
    genes = pd.Index(transcripts["gene"].unique(), dtype=object)
    rows = _match_rows(expression, genes, models.source, transcripts, None, names)
    starts = _match_transcription_starts(rows, models)
    probes, located = annotation.probes, annotation.probes["position"].notna().to_numpy()
    intervals = starts.assign(
        start=(starts["tss"] - window).clip(0), end=starts["tss"] + window + 1
    )
    probe_indices, start_indices = find_overlaps(probes[located], intervals)
    if not len(probe_indices):
        raise InputError(
            f"No probe of {annotation.source} lies within {window:,} bases of a transcription "
            f"start of a gene in {expression.source}. Increase `window`."
        )
    check_available_memory(200 * len(probe_indices), "This `window`", "Use a smaller one.")
    probe_indices = np.flatnonzero(located)[probe_indices]
    offsets = probes["position"].to_numpy(np.int64, na_value=0)[probe_indices] - 1
    tss, signs, gene_indices = (
        starts[name].to_numpy()[start_indices] for name in ("tss", "sign", "index")
    )
    distances = (offsets - tss) * signs
    # One integer sorts by gene, probe and distance; a tie goes to the upstream start.
    keys, stride = gene_indices * len(probes) + probe_indices, 2 * window + 2
    keys, remainders = np.divmod(
        np.sort(keys * stride + 2 * abs(distances) + (distances > 0)), stride
    )
    is_nearest = np.diff(keys, prepend=-1) != 0
    keys, remainders = keys[is_nearest], remainders[is_nearest]
    distances = pd.array((remainders >> 1) * (2 * (remainders & 1) - 1), "Int64", copy=False)
    regions = _look_up_regions(rows["symbol"], annotation, keys, names)
    return rows, _build_link_table(rows, annotation, keys, regions, distances)


def attach_probe_rows(links: pd.DataFrame, cohort: Cohort) -> tuple[pd.DataFrame, pd.Index]:
    """Add each probe's `row` in the betas, and drop the probes that are absent or constant.

    Also returns the genes that had a probe in the betas, constant or not.
    """
    betas = cohort.betas
    links = links.assign(row=cohort.probe_rows[links["probe"].cat.codes])
    links = links[links["row"] >= 0]
    is_variable = find_variable_rows(betas.values)[links["row"]]
    description = "probes that are constant or missing in the shared samples"
    log_items("dropped", betas.source, description, sorted(set(links["probe"][~is_variable])))
    return links[is_variable].reset_index(drop=True), pd.Index(np.asarray(links["gene"].unique()))


def _build_link_table(
    rows: pd.DataFrame, annotation: ProbeAnnotation, keys: IntArray, regions: Any, distances: Any
) -> pd.DataFrame:
    """A link's key is its index in `rows` x the probe count + its index in the annotation."""
    probes = annotation.probes
    gene_indices, probe_indices = np.divmod(keys, len(probes))
    columns = {
        "gene": pd.Categorical.from_codes(gene_indices, rows.index),
        "probe": pd.Categorical.from_codes(probe_indices, probes.index),
        "region": regions,
        "tss_distance": distances,
        "island": pd.Categorical(probes["island"])[probe_indices],
    }
    return pd.DataFrame(columns, copy=False)


def _match_transcription_starts(rows: pd.DataFrame, models: GeneModels) -> pd.DataFrame:
    """Return the distinct chrom, tss (0-based) and sign of each `index` into `rows`."""
    starts = get_transcription_starts(models)["gene", "chrom", "tss", "sign"].to_pandas()
    by_transcript = starts.assign(gene=_strip_versions(models.transcripts["transcript"]).array)
    tables = [
        _join_links(_get_gene_keys(rows), starts),
        _join_links(rows["transcript"], by_transcript),
    ]
    return pd.concat(tables).drop_duplicates(ignore_index=True)


def _look_up_regions(
    symbols: pd.Series, annotation: ProbeAnnotation, keys: IntArray, names: GeneNames
) -> pd.Categorical:
    """Return the annotation's region, if it links the two, for each of the sorted link `keys`."""
    codes = np.full(len(keys), -1, np.int8)
    if annotation.has_regions:
        links = annotation.get_indexed_gene_links()
        genes = pd.Index(links["gene"].unique())
        with capture_events():
            indices = match_genes(symbols.fillna(""), genes, names)
        links = _join_links(pd.Series(genes[indices]).where(indices >= 0), links)
        link_keys = (links["index"] * len(annotation.probes) + links["probe"]).to_numpy()
        indices = np.searchsorted(keys, link_keys).clip(max=len(keys) - 1)
        is_linked = keys[indices] == link_keys
        codes[indices[is_linked]] = links["region"].cat.codes[is_linked]
    return pd.Categorical.from_codes(codes, REGION_LABELS)


def _match_rows(
    expression: Matrix,
    genes: pd.Index,
    gene_source: str,
    transcripts: pd.DataFrame,
    models: GeneModels | None,
    names: GeneNames,
) -> pd.DataFrame:
    """Build the table of rows. Its column `transcript` has the accessions in `transcripts`."""
    source = expression.source
    input_names = pd.Series(expression.feature_names.astype(str), dtype=object)
    accessions = _strip_versions(input_names)
    parents = accessions.map(_map_transcripts_to_genes(transcripts)).astype("string")
    is_listed = parents.notna()
    if models is not None:
        model_genes = accessions.map(_map_transcripts_to_genes(models.transcripts))
        parents = parents.fillna(model_genes.astype("string"))
    indices = match_genes(parents.fillna(input_names), genes, names, sources=(source, gene_source))
    if (column := find_column(expression.features, *_SYMBOL_COLUMNS)) is not None:
        stated = expression.features[column].astype("string").fillna("").to_numpy(object)
        retry = (indices < 0) & (stated != "")
        indices[retry] = match_genes(stated[retry], genes, names, sources=(source, gene_source))
        parents = parents.mask(retry, stated)
    _check_match_count(int((indices >= 0).sum()), expression, genes, gene_source)
    log_items("matched", source, "transcripts with probes of their own", input_names[is_listed])
    inherited = input_names[parents.notna() & ~is_listed & (indices >= 0)]
    log_items("matched", source, "rows that take the probes of their gene", inherited)

    symbols = pd.Series(genes[indices], dtype=object).where(indices >= 0)
    columns = {
        "gene": _get_result_names(input_names, symbols.where(parents.isna()), names, source),
        "row": np.arange(len(input_names)),
        "input_name": input_names,
        "symbol": symbols,
        "is_gene": parents.isna(),
        "transcript": accessions.where(is_listed),
    }
    return pd.DataFrame(columns).set_index("gene").sort_index()


def _join_links(keys: pd.Series, links: pd.DataFrame) -> pd.DataFrame:
    """Give each `index` into `keys` the links whose gene equals its key."""
    codes, genes = pd.factorize(links["gene"])
    table = pd.DataFrame({"index": np.arange(len(keys)), "code": genes.get_indexer(keys)})
    joined = table.merge(links.drop(columns="gene").assign(code=codes), on="code")
    return joined.drop(columns="code")


def _strip_versions(accessions: pd.Series) -> pd.Series:
    return accessions.astype(str).str.replace(_VERSION_SUFFIX, "", regex=True)


def _map_transcripts_to_genes(table: pd.DataFrame) -> pd.Series:
    """Transcripts that are named as their own gene, as in BED12, are omitted."""
    table = table[table["transcript"] != table["gene"]].sort_values("gene")
    genes = table["gene"].astype(object).set_axis(_strip_versions(table["transcript"]))
    return genes[~genes.index.duplicated()]


def _get_gene_keys(rows: pd.DataFrame) -> pd.Series:
    """Return the symbol of each row that takes its gene's probes."""
    return rows["symbol"].where(rows["transcript"].isna())


def _get_result_names(
    input_names: pd.Series, symbols: pd.Series, names: GeneNames, source: str
) -> pd.Series:
    """A gene that matched under an alias gets its current symbol, unless that would collide."""
    aliases = input_names[symbols.notna() & (symbols != input_names)]
    current = names.get_symbols(aliases, source=source).set_axis(aliases.index)
    renamed = current.astype("string").reindex(input_names.index).fillna(input_names).astype(object)
    return renamed.where(~renamed.duplicated(keep=False) & ~renamed.isin(input_names), input_names)


def _check_match_count(count: int, expression: Matrix, genes: pd.Index, gene_source: str) -> None:
    row_names = expression.feature_names
    if not len(genes):
        raise InputError(
            f"{gene_source} links no probe to a gene. Give `gene_models` to link them by position, "
            "or an `annotation` with a column of genes."
        )
    if not count:
        raise InputError(
            f"No row of {expression.source} ({format_examples(row_names)}) is a gene with probes "
            f"in {gene_source} ({format_examples(genes)}). For Entrez or Ensembl identifiers give "
            "`gene_info`; for transcripts, `gene_models`."
        )
    message = f"{count:,} of {len(row_names):,} rows are genes with probes"
    if count < 0.2 * min(len(row_names), len(genes)):
        hint = "`gene_info` matches identifiers and old symbols"
        log_event("warning", expression.source, f"{message}; {hint}")
    else:
        log_event("matched", expression.source, message)
