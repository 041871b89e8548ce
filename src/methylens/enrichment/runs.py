"""Runs of neighbouring genes, which are selected together and so are one observation.

Methylation changes span neighbouring genes, and gene families such as HOX lie in clusters that
share their terms. Counted gene by gene, one such change enriches all those terms.
"""

import numpy as np
from scipy import sparse

from methylens.runtime.arrays import FloatArray, IntArray

MAX_GAP_BASES = 1_000_000
MAX_SKIPPED_PROBABILITY = 0.2
"""A run passes over unselected genes while their selection probabilities sum to at most this:
they have too few probes, or the list is too short, to show that the change has ended."""


def find_runs(coordinates: IntArray, counts: FloatArray, probabilities: FloatArray) -> IntArray:
    """Return the run of each selected gene, which is one with `counts` > 0.

    `coordinates` are the genes' genome coordinates; a gene with -1 is a run by itself.
    """
    order = np.argsort(coordinates, kind="stable")
    is_selected = counts[order] > 0
    skipped = np.cumsum(np.where(is_selected, 0, probabilities[order]))[is_selected]
    selected = order[is_selected]
    is_boundary = (
        (np.diff(skipped) > MAX_SKIPPED_PROBABILITY)
        | (np.diff(coordinates[selected]) > MAX_GAP_BASES)
        | (coordinates[selected[:-1]] < 0)
    )
    return np.r_[0, np.cumsum(is_boundary)][np.argsort(selected)]


def count_runs_once(
    overlaps: sparse.csr_array, counts: FloatArray, runs: IntArray, term_fractions: FloatArray
) -> FloatArray:
    """Return each term's count of selected genes, with at most 1 from each run.

    A large term has several genes in a run by chance. So the capped count is divided by the
    fraction that capping would leave if the term's genes were scattered at random, and a term is
    discounted only for clustering beyond that.

    Parameters
    ----------
    overlaps
        Terms by selected genes.
    counts, runs
        Each selected gene's count, at most 1, and its run.
    term_fractions
        For each term, the probability that a selected gene belongs to it under the null.

    Returns
    -------
    FloatArray
        The counts, none of which exceeds the term's sum of `counts`.
    """
    totals = overlaps @ counts
    if not len(runs):
        return totals
    by_run = overlaps @ sparse.csr_array((counts, (np.arange(len(runs)), runs)))
    by_run.data = np.minimum(by_run.data, 1)
    capped = by_run.sum(axis=1)
    rows = np.flatnonzero(capped < totals - 1e-9)
    if not len(rows):
        return totals
    run_sizes, frequencies = np.unique(np.bincount(runs, counts).round(1), return_counts=True)
    fractions = term_fractions[rows, None].clip(1e-9, 1)
    uncapped = fractions * run_sizes
    expected = np.where(run_sizes > 1, 1 - (1 - fractions) ** run_sizes, uncapped)
    retained = (expected @ frequencies) / (uncapped @ frequencies)
    totals[rows] = np.minimum(totals[rows], capped[rows] / retained)
    return totals
