"""The split criterion, in fixed-point integers so that equal splits tie exactly.

With f(n) = n log n, a split that sends l of the n samples left, and l_c of class c's n_c, gains

    (f(n) - f(l) - f(n - l) + the sum over classes of f(l_c) + f(n_c - l_c) - f(n_c)) / n.

A split's score is n times that, minus l. The table of f leaves its low bits free, so one maximum of
scores finds both the best gain and its position.
"""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel
from methylens.stats.information import build_integer_n_log_n_table

NO_SPLIT = -(1 << 61)
MIN_GAIN = 1e-6

# Rows of the terms.
N_LOG_N, BY_CLASS, BY_SIZE = range(3)
# Columns that describe a feature's best split.
GAIN, CRITERION, THRESHOLD = range(3)


def allocate_terms(n_samples: int, n_classes: int) -> IntArray:
    """The table of f, which ends with the mask of its free bits, and rows for `tabulate_terms`."""
    terms = np.zeros((3, n_samples + n_classes + 3), np.int64)
    table = build_integer_n_log_n_table(n_samples)
    terms[N_LOG_N, : len(table)] = table
    terms[N_LOG_N, -1] = (1 << n_samples.bit_length()) - 1
    return terms


@inline_kernel
def tabulate_terms(
    terms: IntArray, counts: IntArray, node: int, total: int, min_leaf: int, gain_ratio: bool
) -> None:
    """Tabulate a node's score terms, once for all features. Class c takes n_c + 1 columns."""
    min_size = min_leaf
    if gain_ratio:
        min_size = max(min_size, min(25, -(-total // (10 * counts.shape[1]))))
    offset = 0
    for label in range(counts.shape[1]):
        count = counts[node, label]
        for left in range(count + 1):
            terms[BY_CLASS, offset + left] = terms[N_LOG_N, left] + terms[N_LOG_N, count - left]
        offset += count + 1
    for left in range(total + 1):
        size_term = terms[N_LOG_N, total] - terms[N_LOG_N, left] - terms[N_LOG_N, total - left]
        terms[BY_SIZE, left] = (
            size_term - left if min_size <= left <= total - min_size else NO_SPLIT
        )


@inline_kernel
def get_left_size(terms: IntArray, score: int) -> int:
    return -score & terms[N_LOG_N, -1]


@inline_kernel
def evaluate_split(
    terms: IntArray, score: int, threshold_count: int, total: int, gain_ratio: bool
) -> tuple[float, float]:
    """The gain in bits and the criterion (gain or gain ratio) of a score; zeros without a split."""
    if threshold_count == 0:
        return 0.0, 0.0
    left = get_left_size(terms, score)
    scaled_gain, scale = float(score + left), terms[N_LOG_N, 2] / 2 * total
    if not gain_ratio:
        return scaled_gain / scale, scaled_gain / scale
    # MDL correction: encoding the choice of threshold costs log2(threshold_count) bits.
    scaled_gain -= terms[N_LOG_N, threshold_count] / threshold_count
    return scaled_gain / scale, scaled_gain / (terms[BY_SIZE, left] + left)


@inline_kernel
def select_best_split(candidates: FloatArray, candidate_count: int, gain_ratio: bool) -> int:
    """The slot with the highest criterion, or -1. A gain ratio requires at least average gain."""
    min_gain = MIN_GAIN
    if gain_ratio:
        total_gain, positive_count = 0.0, 0
        for slot in range(candidate_count):
            is_positive = candidates[slot, GAIN] > MIN_GAIN
            total_gain += candidates[slot, GAIN] * is_positive
            positive_count += is_positive
        min_gain = max(min_gain, total_gain / max(positive_count, 1) - 1e-3)
    best, best_criterion = -1, 0.0
    for slot in range(candidate_count):
        criterion = candidates[slot, CRITERION] * (candidates[slot, GAIN] > min_gain)
        if criterion > best_criterion:
            best, best_criterion = slot, criterion
    return best
