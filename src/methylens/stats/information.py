"""Entropy of counts, in bits."""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray


def build_n_log_n_table(max_count: int) -> FloatArray:
    """The table of n log2 n for n = 0 to `max_count`.

    Counts n_c with total n have entropy (table[n] - sum of table[n_c]) / n, so kernels look
    entropies up and never take a logarithm.
    """
    counts = np.arange(max_count + 1, dtype=np.float64)
    return counts * np.log2(np.maximum(counts, 1))


def build_integer_n_log_n_table(max_count: int) -> IntArray:
    """`build_n_log_n_table` scaled to integers, in which one bit is `table[2] / 2`.

    Their sums are exact, so equal splits tie whatever the order of adding. Every entry is a
    multiple of a power of two above `max_count`, which leaves the low bits free to carry a count.
    """
    table = build_n_log_n_table(max(max_count, 2))
    reserved_bits = max_count.bit_length()
    scale = 2.0 ** (58 - int(table[-1]).bit_length() - reserved_bits)
    return np.rint(table * scale).astype(np.int64) << reserved_bits
