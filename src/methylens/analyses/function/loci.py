"""Where genes lie, and which are genomic neighbours.

Neighbours share probes and regulatory elements, so their co-methylation is no evidence of a
shared function.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.analyses.function.dataset import FunctionDataset
from methylens.analyses.function.inputs import FunctionInputs
from methylens.analyses.function.network import find_nearest_genes
from methylens.annotation.genes import GeneNames, match_genes
from methylens.annotation.intervals import find_overlaps
from methylens.runtime.arrays import IntArray
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_event

MAX_NEIGHBOR_DISTANCE = 5_000
MIN_NEIGHBOR_CORRELATION = 0.9
"""A gene without coordinates is taken to overlap those that it correlates with this strongly."""
SEGMENT_COUNT = 10
_MAX_CORRELATED_SAMPLES = 200


def locate_genes(inputs: FunctionInputs, genes: pd.Index, names: GeneNames) -> pd.DataFrame:
    """Return each gene's most frequent chrom, with its start and end there; NA if unknown."""
    spans = pd.DataFrame({"gene": [], "chrom": [], "start": [], "end": []})
    rows = np.full(len(genes), -1)
    if inputs.loci is not None and len(loci := inputs.loci.dropna(subset=["gene", "chrom"])):
        loci = loci.astype({"gene": str, "chrom": str, "start": float, "end": float})
        spans = loci.groupby(["gene", "chrom"], as_index=False).agg(
            start=("start", "min"), end=("end", "max"), locus_count=("start", "size")
        )
        spans = spans.sort_values("locus_count", ascending=False, kind="stable")
        spans = spans.drop_duplicates("gene", ignore_index=True)
        rows = match_genes(genes, spans["gene"], names, sources=(inputs.matrix.source, "positions"))
    return spans[["chrom", "start", "end"]].reindex(rows).reset_index(drop=True)


def build_neighbor_graph(
    dataset: FunctionDataset, spans: pd.DataFrame, links: pd.DataFrame | None, workers: Workers
) -> sparse.csr_array:
    """Return the symmetric adjacency matrix of genomic neighbours, with an empty diagonal."""
    is_located = spans.notna().all(axis=1).to_numpy()
    located, unlocated = np.flatnonzero(is_located), np.flatnonzero(~is_located)
    intervals = spans.iloc[located].assign(end=spans["end"] + MAX_NEIGHBOR_DISTANCE)
    starts = intervals.assign(position=intervals["start"] + 1)
    edges = [located[np.array(find_overlaps(starts, intervals))]] if len(located) else []
    if len(unlocated):
        betas = dataset.betas[:, :: -(-dataset.betas.shape[1] // _MAX_CORRELATED_SAMPLES)]
        *pairs, correlations = find_nearest_genes(betas, unlocated, workers)
        edges.append(np.array(pairs)[:, correlations > MIN_NEIGHBOR_CORRELATION])
    if not len(located):
        description = (
            "the genes have no positions, so only near-identical profiles are recognised as "
            "overlapping genes among the candidates. Give `gene_models` or `annotation`"
        )
        log_event("warning", "candidates", description)
    first, second = np.hstack(edges)
    shape = (len(spans), len(spans))
    graph = sparse.csr_array((np.ones(len(first)), (first, second)), shape)
    if links is not None:
        genes = dataset.genes.get_indexer(links["gene"])
        probes, names = links["probe"].factorize()
        entries = (genes[genes >= 0], probes[genes >= 0])
        incidence = sparse.csr_array((np.ones(len(entries[0])), entries), (len(spans), len(names)))
        graph += incidence @ incidence.T
    graph = sparse.triu(graph + graph.T, k=1, format="csr")
    return (graph + graph.T).astype(np.float32)


def group_by_locus(spans: pd.DataFrame, annotated_count: int) -> IntArray | None:
    """Return fold groups that keep nearby genes together, or None if no gene is located.

    A group is a chromosome or, if one holds most annotated genes, a segment of the genome. Each
    gene with no chromosome is a group of its own.
    """
    groups = pd.factorize(spans["chrom"], sort=True)[0]
    is_counted = (groups >= 0) & (np.arange(len(spans)) < annotated_count)
    if not is_counted.any():
        return None
    if np.bincount(groups[is_counted]).max() > annotated_count / 2:
        order = spans[groups >= 0].sort_values(["chrom", "start"], kind="stable").index.to_numpy()
        groups[order] = np.cumsum(is_counted[order]) * SEGMENT_COUNT // (is_counted.sum() + 1)
    groups[groups < 0] = groups.max() + 1 + np.arange((groups < 0).sum())
    return np.unique(groups, return_inverse=True)[1]
