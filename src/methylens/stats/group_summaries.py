"""Column means and medians of row groups, ignoring NaN.

Group `g` is `values[offsets[g] : offsets[g + 1]]`. Each kernel returns groups x columns.
"""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel

_TILE_WIDTH = 64


@kernel
def compute_group_means(values: FloatArray, offsets: IntArray) -> FloatArray:
    sample_count = values.shape[1]
    means = np.empty((len(offsets) - 1, sample_count), np.float32)
    totals, counts = np.empty(sample_count), np.empty(sample_count)
    for group in range(len(means)):
        totals[:], counts[:] = 0, 0
        for row in range(offsets[group], offsets[group + 1]):
            for sample in range(sample_count):
                value = values[row, sample]
                totals[sample] += value if value == value else 0
                counts[sample] += value == value
        for sample in range(sample_count):
            means[group, sample] = totals[sample] / counts[sample]
    return means


@kernel
def compute_group_medians(values: FloatArray, offsets: IntArray) -> FloatArray:
    sample_count = values.shape[1]
    medians = np.empty((len(offsets) - 1, sample_count), np.float32)
    for group in range(len(medians)):
        size = offsets[group + 1] - offsets[group]
        tile = np.zeros((size, _TILE_WIDTH), np.float32)
        for start in range(0, sample_count, _TILE_WIDTH):
            width = min(_TILE_WIDTH, sample_count - start)
            counts = np.zeros(width, np.int64)
            for row in range(size):
                for column in range(width):
                    value = values[offsets[group] + row, start + column]
                    tile[row, column] = value if value == value else np.inf
                    counts[column] += value == value
            _sort_columns(tile, width)
            for column in range(width):
                count = counts[column]
                median = (tile[max(count - 1, 0) // 2, column] + tile[count // 2, column]) / 2
                medians[group, start + column] = median if count else np.nan
    return medians


@kernel
def _sort_columns(tile: FloatArray, width: int) -> None:
    """Batcher's merge exchange: a fixed sorting network, so it vectorises over the columns."""
    size, highest_bit = len(tile), 1
    while 2 * highest_bit < size:
        highest_bit *= 2
    bit = highest_bit
    while bit > 0:
        span, expected_bit, stride = highest_bit, 0, bit
        while stride > 0:
            for row in range(size - stride):
                if row & bit == expected_bit:
                    _compare_exchange(tile[row], tile[row + stride], width)
            span, expected_bit, stride = span // 2, bit, span - bit
        bit //= 2


@inline_kernel
def _compare_exchange(low: FloatArray, high: FloatArray, width: int) -> None:
    for column in range(width):
        left, right = low[column], high[column]
        low[column] = left if left < right else right
        high[column] = right if left < right else left
