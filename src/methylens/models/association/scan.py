"""Whether each gene's expression follows its own probes more closely than distant ones."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from methylens.models.association import distant_null
from methylens.models.association.adjustment import (
    MIN_RESIDUAL_DF,
    Adjustment,
    normalize_ranks,
    sample_evenly,
)
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray, SharedRows
from methylens.runtime.jit import vector_kernel
from methylens.runtime.parallel import Workers

MIN_DISTANCE = 1_000_000
"""A probe is distant from a gene if it is further than this from all of the gene's probes."""
MIN_DISTANT_PROBES = 300
NULL_PAIR_COUNT, MIN_NULL_PROBES, MAX_NULL_PROBES = 10_000_000, 2_000, 20_000
MIN_VARYING_PATIENTS = 5
"""A gene is tested if this many patients differ from its most frequent expression value."""
_KURTOSIS_EDGES = (4.5, 9, 18)
"""Genes expressed in few patients have heavier null tails, so each stratum has its own pool."""
_NEIGHBOR_COUNT = 8
_VALUES_PER_BLOCK = 1_000_000


@dataclass(frozen=True, eq=False)
class LocusDesign:
    """Probe-gene links in genome order, and the probes that form the null.

    Attributes
    ----------
    link_order
        The caller's link indices, sorted by gene and coordinate.
    genes, starts
        The expression row of each gene that has links, and the offset of its links.
    rows
        Each link's probe row.
    null_rows
        The null probes' rows, by coordinate. Empty if some gene has too few distant probes.
    excluded_ranges
        For each link, the [start, stop) of the `null_rows` that are too near.
    """

    link_order: IntArray
    genes: IntArray
    starts: IntArray
    rows: IntArray
    null_rows: IntArray
    excluded_ranges: IntArray

    @property
    def has_distant_null(self) -> bool:
        return len(self.null_rows) > 0


class LocusStatistics(NamedTuple):
    """Per link, in the caller's order, then per expression row. Untested: NaN, or link -1."""

    correlations: FloatArray
    pair_p: FloatArray
    gene_p: FloatArray
    lead_links: IntArray


def build_locus_design(
    genes: IntArray, rows: IntArray, coordinates: IntArray, null_candidates: IntArray
) -> LocusDesign:
    """Order the links, and find each gene's distant probes.

    Parameters
    ----------
    genes, rows
        Each link's row in the expression matrix and in the probe matrix.
    coordinates
        Each probe row's position on one axis, on which chromosomes, and probes of unknown
        position, are more than `MIN_DISTANCE` apart.
    null_candidates
        The probe rows that may enter the null. Pass none to get the parametric test.

    Returns
    -------
    LocusDesign
    """
    ranks = np.argsort(np.argsort(coordinates, kind="stable"))
    link_counts = np.bincount(genes)
    first_ranks = np.full(len(link_counts), len(ranks))
    np.minimum.at(first_ranks, genes, ranks[rows])
    gene_order = np.argsort(first_ranks, kind="stable")
    link_order = np.argsort(np.argsort(gene_order)[genes] * len(ranks) + ranks[rows])
    gene_order = gene_order[: np.count_nonzero(link_counts)]
    starts, rows = np.append(0, np.cumsum(link_counts[gene_order])), rows[link_order]

    null_count = np.clip(NULL_PAIR_COUNT // len(gene_order), MIN_NULL_PROBES, MAX_NULL_PROBES)
    null_rows = sample_evenly(null_candidates[np.argsort(ranks[null_candidates])], null_count)
    bounds = [
        np.searchsorted(coordinates[null_rows], coordinates + offset).astype(np.int32)
        for offset in (-MIN_DISTANCE, MIN_DISTANCE + 1)
    ]
    excluded_ranges = np.column_stack(bounds).take(rows, axis=0)
    previous_stops = np.roll(excluded_ranges[:, 1], 1)
    previous_stops[starts[:-1]] = 0
    added = excluded_ranges[:, 1] - np.maximum(excluded_ranges[:, 0], previous_stops)
    if len(null_rows) - np.add.reduceat(added, starts[:-1]).max() < MIN_DISTANT_PROBES:
        null_rows = null_rows[:0]
    return LocusDesign(link_order, gene_order, starts, rows, null_rows, excluded_ranges)


def run_locus_test(
    design: LocusDesign,
    predictors: FloatArray,
    expression: FloatArray,
    adjustment: Adjustment,
    workers: Workers,
) -> LocusStatistics:
    """Test each link's partial correlation, and each gene's largest absolute one.

    Parameters
    ----------
    design
        The links and the null probes. With no null probes, p-values come from Student's t.
    predictors, expression
        Features x samples, with NaN for missing. Expression is rank-normalised here.
    adjustment
        What is projected out of both.
    workers
        Where the blocks of genes run.

    Returns
    -------
    LocusStatistics
    """
    with threadpool_limits(1):
        null_values = adjustment.average_patients(predictors[design.null_rows])
        null_residuals = adjustment.compute_residuals(null_values)
    shared = {
        "predictors": SharedRows(predictors),
        "expression": SharedRows(expression),
        "adjustment": adjustment,
        "null_residuals": null_residuals,
    }
    blocks = _split_design(design, predictors.shape)
    outputs = workers.map(_scan_block, blocks, label="Testing loci", shared=shared)
    histograms = np.sum([output[0] for output in outputs], axis=0)
    scan = _Scan(*map(np.concatenate, zip(*(output[1] for output in outputs), strict=True)))

    link_genes = np.repeat(np.arange(len(design.genes)), np.diff(design.starts))
    links = np.flatnonzero(~np.isnan(scan.correlations + scan.scales[link_genes]))
    link_genes, strengths = link_genes[links], np.abs(scan.correlations[links])
    pair_p = _compute_pair_p(strengths, link_genes, scan, histograms, adjustment.residual_df)

    max_strengths = np.zeros(len(design.genes), np.float32)
    np.maximum.at(max_strengths, link_genes, strengths)
    maxima = np.flatnonzero(strengths == max_strengths[link_genes])
    tested_genes, first_maxima = np.unique(link_genes[maxima], return_index=True)
    leads, minimum_p = maxima[first_maxima], np.ones(len(design.genes))
    minimum_p[tested_genes] = pair_p[leads]
    gene_p = distant_null.compute_minimum_p(minimum_p, link_genes, scan.redundancies[links])

    result = LocusStatistics(
        correlations=np.full(len(design.rows), np.nan),
        pair_p=np.full(len(design.rows), np.nan),
        gene_p=np.full(len(expression), np.nan),
        lead_links=np.full(len(expression), -1),
    )
    result.correlations[design.link_order[links]] = scan.correlations[links]
    result.pair_p[design.link_order[links]] = pair_p
    result.gene_p[design.genes[tested_genes]] = gene_p[tested_genes]
    result.lead_links[design.genes[tested_genes]] = design.link_order[links[leads]]
    return result


class _GeneBlock(NamedTuple):
    genes: IntArray
    starts: IntArray
    rows: IntArray
    excluded_ranges: IntArray


class _Scan(NamedTuple):
    """Per link: the partial correlation with expression, and the largest absolute one with an
    earlier probe. Per gene: the null's scale (NaN if untested), its stratum, and Student's df.
    """

    correlations: FloatArray
    redundancies: FloatArray
    scales: FloatArray
    strata: IntArray
    df: FloatArray


def _compute_pair_p(
    correlations: FloatArray, genes: IntArray, scan: _Scan, histograms: IntArray, df: int
) -> FloatArray:
    squared = np.minimum(correlations.astype(float) ** 2, distant_null.MAX_SQUARED_CORRELATION)
    if histograms.any():
        p, statistics = np.empty(len(genes)), np.sqrt(squared / (1 - squared) / scan.scales[genes])
        for stratum in np.flatnonzero(histograms.any(axis=1)):
            members = (scan.strata == stratum)[genes]
            p[members] = distant_null.compute_null_p(statistics[members], histograms[stratum], df)
    else:
        p = special.betainc(scan.df[genes] / 2, 0.5, 1 - squared)
    return np.clip(p, np.finfo(float).tiny, 1)


def _split_design(design: LocusDesign, shape: tuple[int, ...]) -> list[_GeneBlock]:
    """Neighbouring genes share probes, so a block's cost is its count of distinct probes."""
    costs = np.add.reduceat(1 / np.bincount(design.rows)[design.rows], design.starts[:-1]) + 10
    block_indices = np.cumsum(costs) * np.clip(shape[1], 100, 500) // _VALUES_PER_BLOCK
    blocks = []
    for first, last in pairwise([0, *np.flatnonzero(np.diff(block_indices)) + 1, len(costs)]):
        starts = design.starts[first : last + 1]
        links = slice(starts[0], starts[-1])
        link_data = (design.rows[links], design.excluded_ranges[links])
        blocks.append(_GeneBlock(design.genes[first:last], starts - starts[0], *link_data))
    return blocks


def _scan_block(
    block: _GeneBlock,
    *,
    predictors: SharedRows,
    expression: SharedRows,
    adjustment: Adjustment,
    null_residuals: FloatArray,
) -> tuple[IntArray, _Scan]:
    rows, link_rows = np.unique(block.rows, return_inverse=True)
    probes = adjustment.compute_residuals(adjustment.average_patients(predictors.take(rows)))
    ranks = normalize_ranks(adjustment.average_patients(expression.take(block.genes)))
    genes = adjustment.compute_residuals(ranks)
    df = adjustment.residual_df - np.isnan(ranks).sum(axis=1)
    is_testable = genes.any(axis=1) & (df >= MIN_RESIDUAL_DF) & _is_variable(ranks)
    squares = genes**2
    strata = np.searchsorted(_KURTOSIS_EDGES, genes.shape[1] * (squares**2).sum(axis=1))

    histograms = np.zeros((len(_KURTOSIS_EDGES) + 1, distant_null.BIN_COUNT), np.int64)
    scales = np.where(is_testable, 1.0, np.nan)
    if len(null_residuals):
        null_correlations = genes @ null_residuals.T
        for gene in np.flatnonzero(is_testable):
            excluded = block.excluded_ranges[block.starts[gene] : block.starts[gene + 1]]
            arguments = (null_correlations[gene], excluded, histograms[strata[gene]])
            scales[gene] = distant_null.accumulate_null(*arguments)
    else:
        df = df / _estimate_inflation(squares[is_testable], adjustment.patient_indices)
    correlations = _correlate_links(probes, genes, block.starts, link_rows)
    return histograms, _Scan(*correlations, scales, strata, df)


def _is_variable(ranks: FloatArray) -> BoolArray:
    """False where one value is shared by all but fewer than `MIN_VARYING_PATIENTS` patients."""
    observed_counts = np.count_nonzero(~np.isnan(ranks), axis=1)
    medians = np.take_along_axis(np.sort(ranks), observed_counts[:, None] // 2, axis=1)
    return observed_counts - (ranks == medians).sum(axis=1) >= MIN_VARYING_PATIENTS


def _estimate_inflation(squared_residuals: FloatArray, patient_indices: IntArray) -> float:
    """A mean of several samples varies less in both matrices, which inflates correlations."""
    sizes = np.bincount(patient_indices)
    if sizes.min() == sizes.max() or not len(squared_residuals):
        return 1.0
    totals = np.bincount(sizes, squared_residuals.mean(axis=0))
    variances = totals[sizes] / np.bincount(sizes)[sizes]
    return float((variances**2).mean() / variances.mean() ** 2)


@vector_kernel
def _correlate_links(
    probes: FloatArray, genes: FloatArray, starts: IntArray, link_rows: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the first two fields of `_Scan`. A probe with no residual variance gets NaN."""
    correlations = np.empty(len(link_rows), np.float32)
    redundancies = np.zeros(len(link_rows), np.float32)
    # Genes with overlapping windows repeat the same neighbours, so the products are cached.
    cached_rows = np.full((len(probes), _NEIGHBOR_COUNT), -1)
    cached_products = np.empty((len(probes), _NEIGHBOR_COUNT), np.float32)
    for gene in range(len(genes)):
        for link in range(starts[gene], starts[gene + 1]):
            row = link_rows[link]
            product = _multiply_rows(probes, row, genes, gene)
            is_constant = product == 0 and _multiply_rows(probes, row, probes, row) == 0
            correlations[link] = np.nan if is_constant else product
            for lag in range(min(_NEIGHBOR_COUNT, link - starts[gene])):
                neighbor = link_rows[link - 1 - lag]
                if cached_rows[row, lag] != neighbor:
                    cached_rows[row, lag] = neighbor
                    cached_products[row, lag] = abs(_multiply_rows(probes, row, probes, neighbor))
                redundancies[link] = max(redundancies[link], cached_products[row, lag])
    return correlations, redundancies


@vector_kernel
def _multiply_rows(
    left: FloatArray, left_row: int, right: FloatArray, right_row: int
) -> np.float32:
    total = np.float32(0)
    for column in range(left.shape[1]):
        total += left[left_row, column] * right[right_row, column]
    return total
