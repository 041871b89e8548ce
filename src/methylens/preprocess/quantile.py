"""Quantile normalisation as limma's `normalizeQuantiles`, with ties and missing values.

Bolstad et al. (2003), Bioinformatics 19:185. It takes two passes over blocks of samples: average
`sum_quantiles` over all samples, then pass that target to `match_quantiles`.
"""

import numpy as np

from methylens.runtime.arrays import Array, FloatArray
from methylens.runtime.jit import inline_kernel, kernel
from methylens.runtime.parallel import split_range

_BLOCK_FEATURES = 2048


def transpose_in_blocks(values: FloatArray) -> FloatArray:
    """Return a C-ordered float32 transpose, copied in blocks that fit in the CPU cache."""
    transposed = np.empty(values.shape[::-1], np.float32)
    for rows in split_range(len(values), _BLOCK_FEATURES):
        transposed[:, rows] = values[rows].T
    return transposed


def sum_quantiles(samples: FloatArray) -> FloatArray:
    """Return the sum of the rows' sorted values, each interpolated to the full row length."""
    total = np.zeros(samples.shape[1])
    for sample in samples:
        if observed_count := np.count_nonzero(~np.isnan(sample)):
            _add_interpolated(np.sort(sample)[:observed_count].astype(np.float64), total)
    return total


def match_quantiles(samples: FloatArray, target: FloatArray) -> FloatArray:
    """Replace each value of each row by `target` at its midrank. NaN stays NaN."""
    matched = np.full(samples.shape, np.nan, np.float32)
    target = np.array(target, np.float64)
    for sample, output in zip(np.asarray(samples, np.float32), matched, strict=True):
        # A vectorised sort of packed (value, index) keys is several times faster than argsort.
        # Adding zero makes -0 tie with 0.
        keys = _pack_sort_keys((sample + np.float32(0)).view(np.int32))
        keys.sort()
        _assign_quantiles(keys, target, output)
    return matched


@inline_kernel
def _interpolate_rank(ordered: FloatArray, rank: float) -> float:
    lower = min(int(rank), len(ordered) - 1)
    upper = min(lower + 1, len(ordered) - 1)
    return ordered[lower] + (rank - lower) * (ordered[upper] - ordered[lower])


@kernel
def _add_interpolated(ordered: FloatArray, total: FloatArray) -> None:
    step = (len(ordered) - 1) / max(1, len(total) - 1)
    for index in range(len(total)):
        total[index] += _interpolate_rank(ordered, index * step)


@kernel
def _pack_sort_keys(bits: Array) -> Array:
    """Pack each non-NaN float's sort order into the high 32 bits, and its index into the low."""
    keys = np.empty(len(bits), np.int64)
    count = 0
    for index in range(len(bits)):
        magnitude = np.int64(bits[index]) & 0x7FFFFFFF
        keys[count] = ((-magnitude if bits[index] < 0 else magnitude) << 32) + index
        count += int(magnitude <= 0x7F800000)
    return keys[:count]


@kernel
def _assign_quantiles(keys: Array, target: FloatArray, output: FloatArray) -> None:
    step = (len(target) - 1) / max(1, len(keys) - 1)
    start = 0
    while start < len(keys):
        stop = start + 1
        while stop < len(keys) and keys[stop] >> 32 == keys[start] >> 32:
            stop += 1
        value = _interpolate_rank(target, (start + stop - 1) / 2 * step)
        for tied in range(start, stop):
            output[keys[tied] & 0xFFFFFFFF] = value
        start = stop
