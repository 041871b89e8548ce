"""The paper's follow-up studies: repeats on halves, overlap with another run, and enrichment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.analyses.probes.dataset import GeneDataset
from methylens.analyses.probes.loci import TestedLoci
from methylens.analyses.probes.methods import Method
from methylens.analyses.probes.runner import GeneJob, score_genes
from methylens.analyses.probes.tables import WELL_PREDICTED_MCC, compute_metrics
from methylens.annotation.gene_regions import PROMOTER_LABELS
from methylens.annotation.gene_sets import GeneSets
from methylens.config.context import RunContext
from methylens.enrichment.overrepresentation import Enrichment, enrich_genes
from methylens.enrichment.universe import Universe, build_gene_universe
from methylens.io.tables import get_source_name, is_path, parse_numeric_column, read_table
from methylens.io.writers import unescape_field
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event
from methylens.runtime.seeds import create_rng, derive_seed
from methylens.stats.multiple_testing import SIGNIFICANT_Q
from methylens.stats.wallenius import exp_log_p
from methylens.validation.nested import PROTOCOLS

MIN_CLASS_SIZE_IN_HALF = 3
MAX_CLUSTERED_GENES = 1_000
MAX_REPEATED_METHODS = 4
PAPER_REPEATED_METHODS = ("sfs-1nn", "random", "top-two")


def score_random_halves(
    dataset: GeneDataset,
    methods: Sequence[Method],
    repeats: int,
    protocol: str,
    context: RunContext,
) -> pd.DataFrame | None:
    """Return each gene's MCC on random halves of the patients: gene, method, protocol, half_1, ...

    Of more than four methods, the first and the paper's three are repeated.
    """
    if not repeats:
        return None
    if len(methods) > MAX_REPEATED_METHODS:
        methods = [methods[0], *(m for m in methods[1:] if m.name in PAPER_REPEATED_METHODS)]
    patient_count = dataset.patient_ids.max() + 1
    values = np.full((len(methods), len(dataset.genes), repeats), np.nan)
    for repeat in range(repeats):
        order = create_rng(context.seed, "half", repeat).permutation(patient_count)
        half = dataset.mask_samples(np.isin(dataset.patient_ids, order[: (patient_count + 1) // 2]))
        genes = np.flatnonzero(half.minority_class_sizes >= MIN_CLASS_SIZE_IN_HALF)
        counts = score_genes(
            half,
            [GeneJob(gene, (protocol,)) for gene in genes.tolist()],
            methods,
            seed=derive_seed(context.seed, "half", repeat),
            workers=context.workers,
            label=f"Half {repeat + 1} of {repeats}",
        ).counts
        values[:, genes, repeat] = compute_metrics(counts[:, :, PROTOCOLS.index(protocol)])["mcc"].T
    keys = [[method.name for method in methods], dataset.genes, [protocol]]
    index = pd.MultiIndex.from_product(keys, names=["method", "gene", "protocol"])
    names = [f"half_{repeat + 1}" for repeat in range(repeats)]
    return pd.DataFrame(values.reshape(-1, repeats), index, names).swaplevel(0, 1).reset_index()


def cluster_repeats(repeats: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """Return each method's genes x halves, for a sample of genes in Ward's leaf order."""
    if repeats is None:
        return {}
    from scipy.cluster.hierarchy import leaves_list, linkage

    clustered = {}
    for method, rows in repeats.dropna().groupby("method", sort=False):
        table = rows.set_index("gene").filter(like="half_")[:: -(-len(rows) // MAX_CLUSTERED_GENES)]
        order = leaves_list(linkage(table, "ward")) if len(table) > 1 else [0]
        clustered[str(method)] = table.iloc[order]
    return clustered


def load_scored_genes(run: Any) -> pd.DataFrame:
    """Read the mcc, q, protocol and null of a run's genes from its result, directory or table."""
    source = getattr(run, "genes", run)
    if is_path(source) and Path(source).is_dir():
        source = Path(source, "genes.tsv")
    name = get_source_name(source, "other run")
    table = read_table(source, "other run")
    if not {"gene", "mcc", "q", "protocol"} <= set(table.columns):
        raise InputError(
            f"{name} is not the gene table of a `methylens probes` run: its columns are "
            f"{format_examples(table.columns)}. Give that run's results directory."
        )
    scores = {column: parse_numeric_column(table[column], source=name) for column in ("mcc", "q")}
    # Tables without the column `null` come from a version that tested against shuffled expression.
    columns = {"protocol": table["protocol"], "null": table.get("null", "shuffled"), **scores}
    table = pd.DataFrame(columns).set_axis(table["gene"].map(unescape_field))
    return table[~table.index.duplicated()].dropna()


def check_shared_genes(genes: pd.Index, other: pd.DataFrame) -> None:
    if not genes.isin(other.index).any():
        raise InputError(
            f"The runs share no scored gene: one has {format_examples(genes)} and the other "
            f"{format_examples(other.index)}. Run both with the same kind of gene names."
        )


def overlap(first: Any, second: Any) -> pd.DataFrame:
    """Test the overlap of two `probes` runs' sensitive genes, by the hypergeometric test.

    Parameters
    ----------
    first, second : ProbesResult, str or Path
        A result, its directory or its `genes.tsv`. Only genes scored in both runs are counted.

    Returns
    -------
    DataFrame
        The list sizes, the observed and expected overlap and its p, for q < 0.05 and MCC > 0.6.
    """
    return build_overlap_table(first, load_scored_genes(second))


def build_overlap_table(first: Any, second_run: pd.DataFrame) -> pd.DataFrame:
    from scipy.stats import hypergeom

    first_run = load_scored_genes(first)
    check_shared_genes(first_run.index, second_run)
    for column, values in (("protocol", "MCCs"), ("null", "q-values")):
        if (setting := second_run[column].iloc[0]) != first_run[column].iloc[0]:
            message = f"its {column} differs ({setting}), so its {values} are not comparable"
            log_event("warning", "the other run", message)
    shared = first_run.index.intersection(second_run.index).sort_values()
    first_run, second_run = first_run.loc[shared], second_run.loc[shared]
    lists = {
        f"q < {SIGNIFICANT_Q}": [run["q"] < SIGNIFICANT_Q for run in (first_run, second_run)],
        f"mcc > {WELL_PREDICTED_MCC}": [
            run["mcc"] > WELL_PREDICTED_MCC for run in (first_run, second_run)
        ],
    }
    rows = []
    for name, (in_first, in_second) in lists.items():
        both, sizes = shared[in_first & in_second], (len(shared), in_first.sum(), in_second.sum())
        p = exp_log_p(np.minimum(hypergeom.logsf([len(both) - 1], *sizes), 0))[0]
        rows.append((name, *sizes, len(both), sizes[1] * sizes[2] / sizes[0], p, ";".join(both)))
    columns = ["list", "scored_in_both", "in_first", "in_second", "overlap", "expected", "p"]
    return pd.DataFrame(rows, columns=[*columns, "genes"])


def _build_universe(
    names: pd.Series, links: pd.DataFrame, loci: TestedLoci, sets: GeneSets
) -> Universe:
    """Return the genes `names` with their probes. Transcripts count as their gene."""
    symbols, annotation = loci.rows["symbol"], loci.cohort.annotation
    assert annotation is not None
    links = links[links["gene"].isin(names)]
    links = links[["probe"]].assign(gene=links["gene"].map(symbols)).astype(str).drop_duplicates()
    background = symbols[symbols.index.isin(names)].unique()
    return build_gene_universe(background, sets, links, annotation.get_gene_positions())


def enrich_gene_lists(
    sets: GeneSets | None,
    loci: TestedLoci,
    genes: pd.DataFrame,
    probes: pd.DataFrame,
    window: int | None,
) -> dict[str, Enrichment]:
    """Enrich the sensitive genes, the paper's two lists, and sensitive genes by probe region.

    The background is the tested genes for the first list, and the scored genes for the others.
    """
    if sets is None:
        return {}
    symbols, links = loci.rows["symbol"], loci.links
    if window is not None:
        # Genes that share probes count as one observation, and overlapping windows share most.
        links = genes[["gene"]].assign(probe=genes["lead_probe"]).dropna()
    tested, scored = (
        _build_universe(genes.dropna(subset=column)["gene"], links, loci, sets)
        for column in ("p", "mcc")
    )
    sensitive = genes.loc[genes["q"] < SIGNIFICANT_Q, "gene"]
    lists = {"sensitive": sensitive}
    lists |= {name: genes.loc[genes["predicted"] == name, "gene"] for name in ("well", "poorly")}
    if probes["region"].notna().any():
        for name, regions in (("upstream", PROMOTER_LABELS), ("body", ("Body",))):
            is_within = probes["region"].isin(regions).groupby(probes["gene"]).all()
            lists[name] = sensitive[sensitive.isin(is_within.index[is_within])]
    enrichment = {}
    for name, gene_list in lists.items():
        universe = tested if name == "sensitive" else scored
        mask = universe.get_gene_mask(gene_list.map(symbols).unique(), f"the {name} list")
        enrichment[name] = enrich_genes(universe, mask)
    return enrichment
