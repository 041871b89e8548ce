"""Distant probes that replace each gene's own, to measure what confounding alone predicts."""

import numpy as np

from methylens.analyses.probes.dataset import GeneDataset
from methylens.cohort.locus import LocusModel
from methylens.models.association.scan import MIN_DISTANCE
from methylens.runtime.arrays import IntArray
from methylens.runtime.seeds import create_rng

_ATTEMPT_COUNT = 20


def draw_trans_rows(dataset: GeneDataset, model: LocusModel, seed: int) -> IntArray:
    """Return a row of the betas for each link, or -1 for the links of a gene that gets none.

    A gene gets as many consecutive probes as it has, so that they are as correlated as neighbours.
    They are distant from its own or, in a panel that has no such run, only different from them.
    """
    candidates, link_genes = model.null_candidates, dataset.link_genes
    offsets = np.arange(len(link_genes)) - dataset.starts[link_genes]
    # Each gene has its own range of one sorted axis, so that one search serves all genes.
    stride = model.coordinates.max() + 2 * MIN_DISTANCE
    gene_keys = np.sort(link_genes * stride + model.coordinates[dataset.links["row"]])
    trans_rows, rng = np.full(len(link_genes), -1), create_rng(seed, "trans")
    for min_distance in (MIN_DISTANCE,) * _ATTEMPT_COUNT + (0,) * _ATTEMPT_COUNT:
        if not len(links := np.flatnonzero(trans_rows < 0)):
            break
        genes, starts = link_genes[links], rng.integers(len(candidates), size=len(dataset.genes))
        rows = candidates[(starts[genes] + offsets[links]) % len(candidates)]
        keys = genes * stride + model.coordinates[rows]
        first = np.searchsorted(gene_keys, keys - min_distance)
        is_near = first < np.searchsorted(gene_keys, keys + min_distance, side="right")
        trans_rows[links] = np.where(np.bincount(genes, is_near)[genes] > 0, -1, rows)
    return trans_rows
