"""A scan statistic for runs of neighbouring sites, with a permutation null pooled over segments.

A window is two or more consecutive sites of one segment. Its residuals under the null model are
summed with inverse-variance weights, and that sum is tested as one feature: its own variance
accounts for the correlation between the sites. A segment's statistic is the maximum over its
windows, and each permutation repeats that search. Subtracting the segment's null mean removes the
effect of the number of windows, so that all segments share one null distribution.
"""

from typing import NamedTuple

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel, vector_kernel

MAX_SEGMENT_SITES = 40
# A window's variance is shrunk towards that of independent sites with these degrees of freedom.
PRIOR_DF = 20.0
# A segment's own permutations overrule the pooled null only beyond this many exceedances.
CHANCE_EXCEEDANCES = 2
MAX_SECONDARY_P = 0.05
MIN_SCORE, BIN_WIDTH, BIN_COUNT = -20.0, 0.01, 12_000


class Windows(NamedTuple):
    """Half-open ranges of rows, their scores, and their p-values in their own segment's null."""

    starts: IntArray
    stops: IntArray
    scores: FloatArray
    segment_p: FloatArray


@kernel
def split_segments(gaps: IntArray, max_gap: int) -> IntArray:
    """Segments x (start, stop): runs of two or more sites whose `gaps` are at most `max_gap`.

    `gaps[i]` separates sites i and i + 1. A run above MAX_SEGMENT_SITES is split at wide gaps,
    which keeps the scan linear in the number of sites.
    """
    segments = np.empty((len(gaps) // 2 + 1, 2), np.int64)
    count, start = 0, 0
    for run_stop in range(1, len(gaps) + 2):
        if run_stop <= len(gaps) and gaps[run_stop - 1] <= max_gap:
            continue
        while run_stop - start >= 2:
            stop = run_stop
            if stop - start > MAX_SEGMENT_SITES:
                first = start + MAX_SEGMENT_SITES // 2
                last = min(start + MAX_SEGMENT_SITES, run_stop - 2)
                stop = first + int(np.argmax(gaps[first - 1 : last]))
            segments[count, 0], segments[count, 1] = start, stop
            count, start = count + 1, stop
        start = run_stop
    return segments[:count]


def scan_segments(
    residuals: FloatArray,
    variances: FloatArray,
    bounds: IntArray,
    directions: FloatArray,
    df: float,
) -> tuple[Windows, IntArray]:
    """Find the best windows of each segment, and the histogram of the null scores.

    `residuals` (sites x samples), their moderated `variances` and `df` are those of the null model.
    `bounds` delimits the segments. `directions` is from `draw_null_directions`, transposed to
    float32 tested x (1 + permutations) x samples.
    """
    weighted = (residuals / variances[:, None]).astype(np.float32)
    projections = weighted @ directions.reshape(-1, directions.shape[2]).T
    capacity = len(residuals) // 2
    windows = Windows(*np.empty((2, capacity), np.int64), *np.empty((2, capacity)))
    histogram = np.zeros(BIN_COUNT, np.int64)
    projections = projections.reshape(len(weighted), *directions.shape[:2])
    count = _scan_segments(weighted, projections, variances, bounds, df, windows, histogram)
    return Windows._make(field[:count].copy() for field in windows), histogram


def compute_pooled_p(windows: Windows, histogram: IntArray) -> FloatArray:
    """Each window's p-value in the pooled null, or in its own segment's where that is larger.

    Beyond the largest null score, the tail falls exponentially, as a log-likelihood ratio's does.
    """
    exceedances = np.append(histogram[::-1].cumsum()[::-1], 0)
    positions = (windows.scores - MIN_SCORE) / BIN_WIDTH
    top_edge = np.count_nonzero(exceedances)
    p = (exceedances[positions.clip(0, top_edge).astype(np.int64)] + 1) / (exceedances[0] + 1)
    p *= np.exp(-(positions - top_edge).clip(0) * BIN_WIDTH)
    return np.maximum(p, windows.segment_p).clip(np.finfo(np.float64).tiny)


@kernel
def _scan_segments(
    weighted: FloatArray,
    projections: FloatArray,
    variances: FloatArray,
    bounds: IntArray,
    df: float,
    windows: Windows,
    histogram: IntArray,
) -> int:
    maxima = np.empty(projections.shape[2], np.float32)
    observed = np.empty((MAX_SEGMENT_SITES, MAX_SEGMENT_SITES + 1), np.float32)
    null_maxima, count = maxima[1:], 0
    for segment in range(len(bounds) - 1):
        offset, end = bounds[segment], bounds[segment + 1]
        site_projections, site_variances = projections[offset:end], variances[offset:end]
        _maximise_windows(weighted[offset:end], site_projections, site_variances, maxima, observed)
        null_mean = _accumulate_null(null_maxima, df, histogram)

        # After the best window, each flank is searched again and judged by the same null.
        ranges = [(0, end - offset)]
        while ranges:
            low, high = ranges.pop()
            start, stop = _find_best_window(observed, low, high)
            exceedances = int(np.count_nonzero(null_maxima >= observed[start, stop]))
            segment_p = max(exceedances - CHANCE_EXCEEDANCES, 0) / len(null_maxima)
            if high - low < end - offset and segment_p > MAX_SECONDARY_P:
                continue
            windows.scores[count] = _to_score(observed[start, stop], df) - null_mean
            windows.segment_p[count] = segment_p
            start, stop = _refine_window(site_projections, site_variances, low, high, start, stop)
            windows.starts[count], windows.stops[count] = offset + start, offset + stop
            count += 1
            for flank in ((low, start), (stop, high)):
                if flank[1] - flank[0] >= 2:
                    ranges.append(flank)
    return count


@inline_kernel
def _to_score(r_squared: float, df: float) -> float:
    """The Padé approximant of the log-likelihood ratio -df/2 log(1 - R²), which vectorises."""
    return df * r_squared / (2 - r_squared)


@vector_kernel
def _accumulate_null(maxima: FloatArray, df: float, histogram: IntArray) -> float:
    """Add a segment's null scores, minus their mean, to `histogram`. Returns that mean."""
    scores, total = np.empty(len(maxima)), 0.0
    for index in range(len(maxima)):
        scores[index] = _to_score(maxima[index], df)
        total += scores[index]
    mean = total / len(scores)
    for index in range(len(scores)):
        position = (scores[index] - mean - MIN_SCORE) * (1 / BIN_WIDTH)
        histogram[np.uint32(min(max(position, 0), BIN_COUNT - 1))] += 1
    return mean


@vector_kernel
def _maximise_windows(
    weighted: FloatArray,
    projections: FloatArray,
    variances: FloatArray,
    maxima: FloatArray,
    observed: FloatArray,
) -> None:
    """Write each permutation's largest R² to `maxima`, and the observed R² of every window."""
    site_count, tested_count, direction_count = projections.shape
    cumulative = np.zeros((site_count + 1, tested_count, direction_count), np.float32)
    for site in range(site_count):
        for tested in range(tested_count):
            for index in range(direction_count):
                total = cumulative[site, tested, index] + projections[site, tested, index]
                cumulative[site + 1, tested, index] = total
    other_squares = np.zeros(direction_count, np.float32)
    # Non-negative floats order as their bits do. A float maximum compiles to a slow masked store.
    maximum_bits = maxima.view(np.int32)
    maximum_bits[:] = 0
    for start in range(site_count - 1):
        summed, prior_variance = weighted[start].copy(), 1 / variances[start]
        for stop in range(start + 2, site_count + 1):
            squares = np.float32(0)
            for sample in range(len(summed)):
                summed[sample] += weighted[stop - 1, sample]
                squares += summed[sample] * summed[sample]
            prior_variance += 1 / variances[stop - 1]
            scale = np.float32(1 / (squares + PRIOR_DF * prior_variance))
            for tested in range(1, tested_count):
                for index in range(direction_count):
                    total = cumulative[stop, tested, index] - cumulative[start, tested, index]
                    previous = other_squares[index] if tested > 1 else np.float32(0)
                    other_squares[index] = previous + total * total
            for index in range(direction_count):
                total = cumulative[stop, 0, index] - cumulative[start, 0, index]
                r_squared = np.float32((total * total + other_squares[index]) * scale)
                maximum_bits[index] = max(maximum_bits[index], r_squared.view(np.int32))
            total = cumulative[stop, 0, 0] - cumulative[start, 0, 0]
            observed[start, stop] = (total * total + other_squares[0]) * scale


@kernel
def _find_best_window(observed: FloatArray, low: int, high: int) -> tuple[int, int]:
    best = (low, low + 2)
    for start in range(low, high - 1):
        for stop in range(start + 2, high + 1):
            if observed[start, stop] > observed[best]:
                best = (start, stop)
    return best


@kernel
def _refine_window(
    projections: FloatArray, variances: FloatArray, low: int, high: int, start: int, stop: int
) -> tuple[int, int]:
    """Of the windows that cover at least half of this one, that with the largest Stouffer z.

    The test statistic also rewards sites that merely cancel noise, which blurs its boundaries.
    """
    best, best_statistic = (start, stop), 0.0
    z_sums = np.empty(projections.shape[1])
    for first in range(low, stop):
        z_sums[:] = 0
        for site in range(first, high):
            squares = 0.0
            for tested in range(len(z_sums)):
                z_sums[tested] += projections[site, tested, 0] * np.sqrt(variances[site])
                squares += z_sums[tested] ** 2
            statistic = squares / (site + 1 - first)
            overlap = min(site + 1, stop) - max(first, start)
            if site > first and 2 * overlap >= stop - start and statistic > best_statistic:
                best, best_statistic = (first, site + 1), statistic
    return best
