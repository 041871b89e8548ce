"""The distribution of a gene's partial correlations with distant probes.

Each gene's squared t statistics are divided by their mean over its distant probes, which removes
the inflation that is specific to the gene. The scaled statistics of all genes are then pooled in
a histogram, whose resolution one gene could not reach.
"""

import numpy as np
from scipy import special

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import vector_kernel

BINS_PER_UNIT, BIN_COUNT = 50, 2_000
"""The histogram covers scaled |t| from 0 to 40; its last bin is open."""
TAIL_COUNT = 200
"""The survival function is extrapolated beyond this many of the largest null statistics."""
MAX_SQUARED_CORRELATION = np.float32(1 - 1e-6)


@vector_kernel
def accumulate_null(
    correlations: FloatArray, excluded_ranges: IntArray, histogram: IntArray
) -> float:
    """Add one gene's scaled null statistics to `histogram`, and return its scale.

    `correlations` has one element per null probe, and is overwritten. `excluded_ranges` has rows
    of [start, stop) indices of probes that are not distant, with starts and stops ascending.
    """
    one = np.float32(1)
    for index in range(len(correlations)):
        squared = min(correlations[index] * correlations[index], MAX_SQUARED_CORRELATION)
        correlations[index] = squared / (one - squared)
    excluded_count = previous_stop = 0
    for link in range(len(excluded_ranges)):
        for index in range(max(excluded_ranges[link, 0], previous_stop), excluded_ranges[link, 1]):
            correlations[index] = 0
            excluded_count += 1
        previous_stop = excluded_ranges[link, 1]
    total = np.float32(0)
    for index in range(len(correlations)):
        total += correlations[index]
    count = len(correlations) - excluded_count
    if total <= 0 or count < 2:
        return np.nan
    # Each null statistic is scaled by the mean of the others, as the gene's own probes are.
    factor, last_bin = np.float32((count - 1) * BINS_PER_UNIT**2), np.float32(BIN_COUNT - 1)
    for index in range(len(correlations)):
        position = np.sqrt(factor * correlations[index] / (total - correlations[index]))
        correlations[index] = position if position < last_bin else last_bin
    for index in range(len(correlations)):
        histogram[np.uint32(correlations[index])] += 1
    histogram[0] -= excluded_count
    return float(total / count)


def compute_null_p(statistics: FloatArray, histogram: IntArray, df: int) -> FloatArray:
    """Return the probability that a null statistic exceeds each scaled |t| in `statistics`.

    Beyond the `TAIL_COUNT` largest, the log likelihood ratio is taken as exponential, with a tail
    no lighter than the parametric one. Its rate is integrated out, so that a small null sample
    gives larger p-values. No p-value is below the empirical survival function.
    """
    edges = np.arange(BIN_COUNT + 1) / BINS_PER_UNIT
    exceedances = np.append(np.cumsum(histogram[::-1])[::-1], histogram[-1])
    start = np.flatnonzero(exceedances[:-1] >= min(TAIL_COUNT, exceedances[0] // 10 + 1))[-1]
    tail_count = exceedances[start]

    def compute_excess(values: FloatArray) -> FloatArray:
        return df / 2 * np.log((df + values**2) / (df + edges[start] ** 2))

    total_excess = histogram[start:] @ compute_excess(edges[start:-1] + 0.5 / BINS_PER_UNIT)
    position = np.minimum(statistics, edges[-1]) * BINS_PER_UNIT
    bins = np.minimum(position.astype(np.int64), BIN_COUNT - 1)
    counts = exceedances[bins] + (position - bins) * np.diff(exceedances)[bins]
    in_tail = bins >= start
    relative_excess = compute_excess(statistics[in_tail]) / max(total_excess, tail_count)
    extrapolated = tail_count * (1 + np.maximum(relative_excess, 0)) ** -float(tail_count)
    counts[in_tail] = np.maximum(counts[in_tail], extrapolated)
    return counts / exceedances[0]


def compute_minimum_p(
    minimum_p: FloatArray, gene_indices: IntArray, neighbor_correlations: FloatArray
) -> FloatArray:
    """Return the probability that the best of as many null probes reaches each gene's `minimum_p`.

    Independent probes give Sidak's correction. A probe with absolute correlation
    `neighbor_correlations` to an earlier probe of its gene adds only the probability that it
    passes the threshold where that probe does not, under a bivariate normal distribution.
    """
    minimum_p = np.clip(minimum_p, np.finfo(float).tiny, 1 - 1e-9)
    increments = minimum_p[gene_indices]
    # Weaker correlations change an increment by a few per cent at most.
    links = np.flatnonzero(neighbor_correlations > 0.3)
    p, rho = increments[links], np.minimum(neighbor_correlations[links], 1 - 1e-9, dtype=float)
    threshold = -special.ndtri(minimum_p / 2)[gene_indices[links]]
    ratio = np.sqrt((1 - rho) / (1 + rho))
    joint = 4 * (special.owens_t(threshold, ratio) + special.owens_t(threshold, 1 / ratio)) - p
    increments[links] = np.clip(joint / (1 - p), 0, p)
    return -np.expm1(np.bincount(gene_indices, np.log1p(-increments), len(minimum_p)))
