"""The co-methylation network: clusters of genes, their enrichment, and nearest neighbours."""

from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.analyses.function.dataset import FunctionDataset
from methylens.annotation.gene_sets import resolve_symbols
from methylens.annotation.genes import GeneNames, match_genes
from methylens.config.types import Names
from methylens.enrichment.overrepresentation import EnrichmentTestConfig, enrich_genes
from methylens.enrichment.universe import Universe
from methylens.models.randomized_pca import project_on_components
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import ParameterError, format_examples
from methylens.runtime.parallel import Workers, split_range
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_items
from methylens.runtime.seeds import create_rng
from methylens.stats.multiple_testing import SIGNIFICANT_Q
from methylens.stats.profiles import normalize_rows
from methylens.stats.term_ranks import find_top_columns
from methylens.stats.ward import compute_ward_merges, cut_tree

DEFAULT_CLUSTER_COUNTS = range(3, 13)
CLUSTER_COMPONENTS, CLUSTER_PCA_ITERATIONS = 32, 2
HEATMAP_TERMS = 36
NEIGHBOR_COUNT, ALL_GENES = 10, "all"
_ENRICHMENT_CONFIG = EnrichmentTestConfig(min_size=10)
_TERM_COLUMNS = ["term", "name", "library", "size", "overlap", "fold", "p", "q", "genes"]


@dataclass(frozen=True, eq=False)
class GeneClusters:
    """Each gene's cluster, from 1; the clusters' significant terms; and a row for each cluster.

    `heatmap` is -log10 q of the leading terms (rows) in every cluster (columns).
    """

    labels: IntArray
    terms: pd.DataFrame
    summary: pd.DataFrame
    heatmap: pd.DataFrame


def start_clustering(dataset: FunctionDataset, workers: Workers) -> Future[IntArray]:
    """Return the future of Ward's merges. The algorithm is serial, so other steps run beside it."""
    rng = create_rng(dataset.seed, "clusters")
    options = (np.ones(len(dataset.genes), bool), CLUSTER_COMPONENTS, CLUSTER_PCA_ITERATIONS, rng)
    points = project_on_components(normalize_rows(dataset.betas), *options)
    return workers.start(compute_ward_merges, points)


@show_progress("Clustering genes")
def cluster_genes(
    dataset: FunctionDataset, merges: IntArray, universes: list[Universe], count: int | None
) -> GeneClusters:
    """Ward's clusters. Without `count`, it rises until two clusters have no enriched term."""
    genes = dataset.genes
    gene_indices = [_index_genes(universe, genes) for universe in universes]
    cache: dict[bytes, pd.DataFrame] = {}

    def enrich_cluster(mask: BoolArray) -> pd.DataFrame:
        if (key := np.packbits(mask).tobytes()) not in cache:
            pairs = zip(universes, gene_indices, strict=True)
            tables = [_enrich_indices(universe, indices[mask]) for universe, indices in pairs]
            cache[key] = pd.concat(tables).sort_values("p", kind="stable")
        return cache[key]

    for step, cluster_count in enumerate([count] if count else DEFAULT_CLUSTER_COUNTS):
        labels = cut_tree(merges, min(cluster_count, len(genes)))
        tables = [enrich_cluster(labels == cluster) for cluster in range(labels.max() + 1)]
        is_too_fine = sum(not (table["q"] < SIGNIFICANT_Q).any() for table in tables) > 1
        if step == 0 or not is_too_fine:
            selected = (labels + 1, tables)
        if is_too_fine:
            break
    return _summarize_clusters(*selected, dataset.betas.mean(axis=1))


def _index_genes(universe: Universe, genes: pd.Index) -> IntArray:
    symbols = resolve_symbols(genes, universe.sets.names, "the background")
    return universe.genes.str.upper().get_indexer(symbols.str.upper())


def _enrich_indices(universe: Universe, indices: IntArray) -> pd.DataFrame:
    gene_mask = np.bincount(indices[indices >= 0], minlength=len(universe.genes)) > 0
    return enrich_genes(universe, gene_mask, _ENRICHMENT_CONFIG).terms[[*_TERM_COLUMNS, "theme"]]


def _summarize_clusters(
    labels: IntArray, tables: list[pd.DataFrame], mean_betas: FloatArray
) -> GeneClusters:
    numbers = range(1, len(tables) + 1)
    tests = pd.concat(tables, keys=numbers, names=["cluster", None]).reset_index(level=0)
    significant = tests[tests["q"] < SIGNIFICANT_Q].reset_index(drop=True)
    by_cluster = significant.groupby("cluster")
    summary = pd.DataFrame(
        {
            "genes": np.bincount(labels)[1:],
            "mean_beta": np.bincount(labels, mean_betas)[1:] / np.bincount(labels)[1:],
            "enriched_terms": by_cluster.size().reindex(numbers, fill_value=0),
            "best_term": by_cluster["name"].first(),
            "best_q": by_cluster["q"].first(),
        },
        index=pd.Index(numbers, name="cluster"),
    )
    key = ["library", "term", "name"]
    groups = significant.drop_duplicates(["cluster", "library", "theme"]).groupby(
        ["cluster", "library"]
    )
    leading = groups.head(max(1, HEATMAP_TERMS // max(1, groups.ngroups)))[key].drop_duplicates()
    entries = leading.merge(tests, on=key).drop_duplicates([*key, "cluster"])
    q_values = entries.pivot(index=key, columns="cluster", values="q")
    q_values = q_values.reindex(pd.MultiIndex.from_frame(leading)).droplevel(["library", "term"])
    terms = significant[["cluster", *_TERM_COLUMNS]]
    return GeneClusters(labels, terms, summary.reset_index(), -np.log10(q_values.astype(float)))


def find_genes(
    requested: Names | None, genes: pd.Index, names: GeneNames, source: str
) -> IntArray | None:
    """Return the indices of the genes that `neighbours` names, if it is set."""
    if not requested:
        return None
    query = pd.Index([requested] if isinstance(requested, str) else list(requested), dtype=object)
    if list(query) == [ALL_GENES]:
        return np.arange(len(genes))
    rows = match_genes(query, genes, names, sources=("neighbours", source))
    if not (rows >= 0).any():
        raise ParameterError(
            "neighbours",
            f"names {format_examples(query)}, but {source} has no such usable gene. Its genes are "
            f"{format_examples(genes)}.",
        )
    log_items("warning", source, "genes of `neighbours` that are absent", query[rows < 0])
    return pd.unique(rows[rows >= 0])


def find_nearest_genes(
    betas: FloatArray, rows: IntArray, workers: Workers
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return (gene, neighbour, correlation) for the `NEIGHBOR_COUNT` nearest of each of `rows`."""
    blocks = [rows[block] for block in split_range(max(1, len(rows)), 256)]
    shared = {"profiles": normalize_rows(betas)}
    outputs = workers.map(_search_block, blocks, label="Finding neighbours", shared=shared)
    neighbors, correlations = (np.vstack(arrays).ravel() for arrays in zip(*outputs, strict=True))
    return np.repeat(rows, NEIGHBOR_COUNT), neighbors, correlations


def _search_block(rows: IntArray, profiles: FloatArray) -> tuple[IntArray, FloatArray]:
    correlations = profiles[rows] @ profiles.T
    correlations[np.arange(len(rows)), rows] = -np.inf
    neighbors = find_top_columns(correlations, NEIGHBOR_COUNT)
    return neighbors, np.take_along_axis(correlations, neighbors, axis=1)


def build_neighbor_table(
    dataset: FunctionDataset, rows: IntArray, workers: Workers
) -> pd.DataFrame:
    """Return the genes most correlated with each of `rows`, and each pair's shared term count."""
    genes, neighbors, correlations = find_nearest_genes(dataset.betas, rows, workers)
    terms = dataset.members.T.tocsr()
    terms.resize(len(dataset.genes), terms.shape[1])
    return pd.DataFrame(
        {
            "gene": dataset.genes[genes],
            "rank": np.tile(np.arange(1, NEIGHBOR_COUNT + 1), len(rows)),
            "neighbour": dataset.genes[neighbors],
            "correlation": correlations.clip(-1, 1),
            "shared_terms": terms[genes].multiply(terms[neighbors]).sum(axis=1).astype(np.int64),
        }
    )
