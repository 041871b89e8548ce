"""Probes and their genes from a manifest or any table of probes, by the names of its columns."""

import re

import pandas as pd
import polars as pl

from methylens.annotation.builds import normalize_chromosomes, parse_build, resolve_build
from methylens.annotation.links import LINK_SCHEMA, REGION_LABELS
from methylens.config.types import Source
from methylens.data import platforms
from methylens.data.columns import find_column, normalize_column_name
from methylens.io.tables import get_source_name, parse_numeric_column, read_table
from methylens.io.text.numbers import MISSING_TOKENS
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_items

DESCRIPTION = "annotation"

# Each field's names with Illumina, minfi, the Zhou lab, GDC, Xena and people, best first.
# fmt: off
COLUMN_NAMES = {
    "probe": (
        "IlmnID", "Probe_ID", "probe", "Composite Element REF", "TargetID", "ID_REF", "ID",
        "probe name", "probes", "CpG", "CpG_ID", "site", "Name", "column 1",
    ),
    "chrom": ("CHR", "CpG_chrm", "chrom", "Chromosome", "seqnames"),
    "position": (
        "MAPINFO", "CpG_beg", "position", "pos", "Genomic_Coordinate", "chromStart", "Start",
    ),
    "island": (
        "Relation_to_UCSC_CpG_Island", "Relation_to_Island", "CGIposition", "Feature_Type",
        "island", "cgi",
    ),
    "gene": (
        "UCSC_RefGene_Name", "geneNames", "Gene_Symbol", "gene", "Symbol", "gene name", "genes",
        "genesUniq", "gene_HGNC", "hgnc symbol", "gene id",
    ),
    "transcript": (
        "UCSC_RefGene_Accession", "transcriptIDs", "Transcript_ID", "transcript", "Accession",
    ),
    "region": ("UCSC_RefGene_Group", "region", "feature"),
    "tss_distance": ("distToTSS", "Position_to_TSS", "tss_distance"),
    "build": ("Genome_Build", "build"),
    # Illumina's EPICv2 manifest names most genes only in these.
    "gencode_gene": ("GencodeV41_Name",),
    "gencode_transcript": ("GencodeV41_Accession",),
    "gencode_region": ("GencodeV41_Group",),
}
# fmt: on
_RELEVANT_COLUMNS = {
    normalize_column_name(name) for names in COLUMN_NAMES.values() for name in names
}
ISLANDS = {"island": "Island", "shore": "Shore", "shelf": "Shelf", "opensea": "OpenSea"}
_REGION_SPELLINGS = {
    **{re.sub(r"\W", "", region).lower(): region for region in REGION_LABELS},
    "exon1": "1stExon",
    "firstexon": "1stExon",
    "exonbnd": "Body",
    "genebody": "Body",
    "utr5": "5'UTR",
    "utr3": "3'UTR",
    "exon": "Body",
    "intron": "Body",
    "igr": None,
}
_ITEM_SEPARATOR = r"\s*(;|,|///)\s*"


def read_manifest(source: Source) -> dict[str, pl.DataFrame]:
    """The tables `probes` and `links`, and `about`, whose one row has the build and platform."""
    label = get_source_name(source, DESCRIPTION)
    table, columns = _read_manifest_table(source, label)
    fields = pl.DataFrame({name: pl.Series(table[column]) for name, column in columns.items()})
    # Only short fields are lower-cased: the lists of transcripts are most of the text.
    short = pl.when(pl.all().str.len_bytes() <= max(map(len, MISSING_TOKENS))).then(pl.all())
    blank = short.str.to_lowercase().is_in([*MISSING_TOKENS, "."]).fill_null(False)
    fields = fields.select(pl.when(~blank).then(pl.all())).with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in COLUMN_NAMES if name not in columns)
    )
    fields = fields.with_columns(position=_parse_positions(table, columns.get("position"), label))
    platform = platforms.detect_platform(fields["probe"].drop_nulls())
    has_name = fields["probe"].is_not_null()
    if fields["probe"].str.contains("_", literal=True).any():
        names = platforms.strip_replicate_suffix(table[columns["probe"]])
        fields = fields.with_columns(probe=pl.Series(names))
    fields = (
        fields.with_columns(normalize_chromosomes(fields["chrom"]))
        .filter(has_name)
        .with_columns(pl.when(pl.col("chrom").is_not_null()).then("position"))
    )
    probes = _build_probes(fields, label, has_islands="island" in columns)
    links = [_build_links(fields, label) if "gene" in columns else LINK_SCHEMA.to_frame()]
    if "gencode_gene" in columns:
        gencode = {name: f"gencode_{name}" for name in ("gene", "transcript", "region")}
        links.append(_build_links(fields.with_columns(**gencode), label))
    stated = parse_build(" ".join(fields["build"].drop_nulls().mode().sort())) or parse_build(label)
    about = {
        "build": resolve_build(probes, "position", stated, label),
        "platform": platform,
    }
    return {
        "probes": probes,
        "links": pl.concat(links),
        "about": pl.DataFrame([about], dict.fromkeys(about, pl.String)),
    }


def _read_manifest_table(source: Source, label: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table, and its column for each field that it has."""
    words = [word for name in ("probe", "gene", "chrom") for word in COLUMN_NAMES[name]]
    table = read_table(source, DESCRIPTION, header_words=words, select_columns=_is_relevant_column)
    if not any(platforms.are_probe_ids(table[column].head(1000)) for column in table.columns):
        table = read_table(source, DESCRIPTION, header_words=words)
    if any(re.match(platforms.PROBE, column) for column in table.columns):
        table = _read_headerless_table(source, label)
    matches = {name: find_column(table, *spellings) for name, spellings in COLUMN_NAMES.items()}
    columns = {name: column for name, column in matches.items() if column is not None}
    # What a column holds counts for more than its name: `ID` may only number the rows.
    for column in filter(None, [matches["probe"], *table.columns]):
        if platforms.are_probe_ids(table[column].iloc[:: 1 + len(table) // 1000]):
            columns["probe"] = column
            break
    has_genes = "gene" in columns or "gencode_gene" in columns
    if "probe" not in columns or not (has_genes or {"chrom", "position"} <= set(columns)):
        raise InputError(
            f"{label} is not a probe annotation: its columns are "
            f"{format_examples(table.columns, 6)}. Give a manifest, or a table with the columns "
            "probe and gene, or probe, chrom and position."
        )
    if table.empty:
        raise InputError(f"{label} has a header but no probes. Check that it is the right file.")
    return table, columns


def _is_relevant_column(name: str) -> bool:
    """Sequences and other unused columns are most of a manifest's bytes."""
    return normalize_column_name(name) in _RELEVANT_COLUMNS or bool(re.match(platforms.PROBE, name))


def _read_headerless_table(source: Source, label: str) -> pd.DataFrame:
    """Two layouts need no header: probe and gene, and BED."""
    table = read_table(source, DESCRIPTION, header=False)
    holds_probes = [platforms.are_probe_ids(table[column]) for column in table.columns]
    if holds_probes == [True, False]:
        return table.set_axis(["probe", "gene"], axis=1)
    if holds_probes[:4] == [False, False, False, True]:
        return table.iloc[:, :4].set_axis(["chrom", "chromStart", "chromEnd", "probe"], axis=1)
    raise InputError(
        f"{label} has no header, or has probes as its columns. Give a table with a row for "
        "each probe, and name its columns, such as probe, gene, chrom and position."
    )


def _parse_positions(table: pd.DataFrame, column: str | None, label: str) -> pl.Series:
    """1-based positions. Xena's probeMap is 1-based despite BED's names."""
    if column is None:
        return pl.Series([None] * len(table), dtype=pl.Int64)
    values = pl.Series(table[column]).cast(pl.Int64, strict=False)
    if values.has_nulls():
        values = pl.Series(parse_numeric_column(table[column].replace(".", ""), source=label))
    if len(fractional := values.filter(values != values.round())):
        raise InputError(
            f"In {label}, column {column!r} holds {fractional[0]}, which is not an integer. "
            "Save positions without thousands separators."
        )
    is_xena = list(table.columns[:2]) == [find_column(table, "id"), "gene"]
    is_bed = column == find_column(table, "chromStart") and not is_xena
    values = values.cast(pl.Int64, strict=False)
    values += int(is_bed or column == find_column(table, "CpG_beg"))
    return values.set(values.fill_null(0) < 1, None)


def _build_probes(fields: pl.DataFrame, label: str, *, has_islands: bool) -> pl.DataFrame:
    """Return one row for each probe. Of several positions, the lowest is kept."""
    word = pl.col("island").str.to_lowercase().str.replace_all(r"^[ns][_ ]|[^a-z]", "")
    island = word.replace_strict(ISLANDS, default=None, return_dtype=pl.String)
    if has_islands and fields.select(island.is_not_null().any() | word.is_null().all()).item():
        # Manifests leave the cell empty in the open sea, and also for probes that map nowhere.
        is_mapped = pl.col("position").is_not_null() | pl.col("position").is_null().all()
        island = pl.when(word.is_null() & is_mapped).then(pl.lit("OpenSea")).otherwise(island)
    rows = fields.select("probe", "chrom", "position", island=island).sort(
        pl.all(), nulls_last=True
    )
    mapped_rows = rows.drop_nulls("position")
    repeats = mapped_rows.filter(pl.col("probe") == pl.col("probe").shift())
    first_rows = rows.filter(pl.col("probe").ne_missing(pl.col("probe").shift()))
    conflicts = repeats.join(first_rows, on=["probe", "chrom", "position"], how="anti")["probe"]
    log_items("dropped", label, "further positions of probes listed again", conflicts.sort())
    return first_rows


def _build_links(fields: pl.DataFrame, label: str) -> pl.DataFrame:
    """Explode the parallel lists, such as `A;A;B` beside `TSS200;Body;Body`."""
    details = ("transcript", "region", "tss_distance")
    fields = fields.with_columns(probe_index=pl.col("probe").rank("dense") - 1).drop_nulls("gene")
    columns = (_split_items(fields[name]) for name in ("gene", *details))
    lists = fields.select("probe", "probe_index", *columns)
    lengths = {name: pl.col(name).list.len() for name in ("gene", *details)}
    # One gene, named once, stands beside every item of the other lists.
    width = pl.when(lengths["gene"] == 1).then(pl.max_horizontal(lengths.values()))
    lists = lists.with_columns(width=width.otherwise(lengths["gene"]))
    uneven = {name: (lengths[name] > 1) & (lengths[name] != pl.col("width")) for name in details}
    log_items(
        "warning",
        label,
        "probes whose lists differ in length, so that only their genes are used",
        lists.filter(pl.any_horizontal(uneven.values()))["probe"],
    )
    lists = lists.with_columns(pl.when(~is_uneven).then(name) for name, is_uneven in uneven.items())
    links = lists.select(
        pl.col("probe_index").alias("probe"), *(_broadcast_list(name) for name in lengths)
    ).explode(list(lengths))
    regions = {
        text: _normalize_region(text) for text in links["region"].drop_nulls().unique().sort()
    }
    unknown = [text for text, region in regions.items() if region == ""]
    log_items("warning", label, "region labels that are not known, and not used", unknown)
    placeholders = ["", "NA", "."]
    return (
        links.filter(~pl.col("gene").is_in(placeholders))
        .select(
            "probe",
            "gene",
            pl.when(~pl.col("transcript").is_in(placeholders)).then("transcript"),
            pl.col("region").replace(regions).replace("", None),
            pl.col("tss_distance").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False),
        )
        .cast(LINK_SCHEMA)
    )


def _split_items(column: pl.Series) -> pl.Series:
    # Manifests use bare semicolons, and the regular expression is slow.
    if column.str.contains_any([",", "/", " "]).any():
        column = column.str.replace_all(_ITEM_SEPARATOR, ";")
    return column.str.strip_chars_end(";").str.split(";")


def _broadcast_list(name: str) -> pl.Expr:
    """Return the list at the row's width; a single item or a blank is repeated."""
    fits = pl.col(name).list.len() == pl.col("width")
    return pl.when(fits).then(name).otherwise(pl.col(name).list.first().repeat_by("width"))


def _normalize_region(text: str) -> str | None:
    """One of `REGION_LABELS`; None for no region, and empty for a label that is not known."""
    word = re.sub(r"[^a-z0-9]", "", text.lower())
    if word in MISSING_TOKENS:
        return None
    return _REGION_SPELLINGS.get(word, "Body" if re.fullmatch(r"exon\d+", word) else "")
