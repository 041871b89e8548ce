"""Supervised binning (Fayyad and Irani 1993), and information measures between binned features."""

from typing import NamedTuple

import numpy as np

from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel
from methylens.runtime.parallel import split_range
from methylens.stats.information import build_n_log_n_table

FEATURES_PER_BLOCK = 64


class BinnedFeatures(NamedTuple):
    """One bit set of samples for each bin, so that a contingency table is a few population counts.

    Feature `f` owns rows `first[f]` to `first[f + 1]`; the last of them holds its missing values.
    The class is one more feature, after the others.
    """

    members: Array
    first: IntArray


def discretise_features(x: FloatArray, y: IntArray) -> BinnedFeatures:
    """Split each column of `x` wherever the information gain about `y` exceeds the MDL cost."""
    y = np.array(y, np.int64)
    n_log_n = build_n_log_n_table(len(y))
    members, counts = [], []
    for block in split_range(x.shape[1], FEATURES_PER_BLOCK):
        values = np.array(x[:, block].T, np.float32, order="C")
        values[np.isnan(values)] = np.inf
        bitsets, bitset_counts = _bin_block(values, np.argsort(values), y, n_log_n)
        members.append(bitsets)
        counts.append(bitset_counts)
    classes = np.zeros((y.max() + 2, -(-len(y) // 64) * 64), bool)
    classes[y, np.arange(len(y))] = True
    members.append(np.packbits(classes, axis=1, bitorder="little").view(np.uint64))
    return BinnedFeatures(
        np.concatenate(members), np.cumsum(np.concatenate([[0], *counts, [len(classes)]]))
    )


@kernel
def _bin_block(
    values: FloatArray, order: IntArray, y: IntArray, n_log_n: FloatArray
) -> tuple[Array, IntArray]:
    feature_count, sample_count = values.shape
    starts_bin = np.zeros((feature_count, sample_count + 1), np.bool_)
    bitset_counts = np.full(feature_count, 2)
    observed_counts = np.zeros(feature_count, np.int64)
    sorted_values, labels = np.empty(sample_count, np.float32), np.empty(sample_count, np.int64)
    left, right = np.zeros(y.max() + 1, np.int64), np.zeros(y.max() + 1, np.int64)
    for feature in range(feature_count):
        for rank in range(sample_count):
            sorted_values[rank] = values[feature, order[feature, rank]]
            labels[rank] = y[order[feature, rank]]
            observed_counts[feature] += sorted_values[rank] < np.inf
        start, end = 0, observed_counts[feature]
        while start < observed_counts[feature]:
            split_index = _find_best_split(sorted_values, labels, start, end, n_log_n, left, right)
            if split_index:
                starts_bin[feature, split_index] = True
                bitset_counts[feature] += 1
                end = split_index
            else:
                start, end = end, end + 1
                while end < observed_counts[feature] and not starts_bin[feature, end]:
                    end += 1

    members = np.zeros((bitset_counts.sum(), (sample_count + 63) // 64), np.uint64)
    first_row = 0
    for feature in range(feature_count):
        row = first_row
        for rank in range(sample_count):
            row += starts_bin[feature, rank] + (rank == observed_counts[feature])
            sample = order[feature, rank]
            members[row, sample >> 6] |= np.uint64(1) << np.uint64(sample & 63)
        first_row += bitset_counts[feature]
    return members, bitset_counts


@kernel
def _find_best_split(
    sorted_values: FloatArray,
    labels: IntArray,
    start: int,
    end: int,
    n_log_n: FloatArray,
    left: IntArray,
    right: IntArray,
) -> int:
    """The first rank of the upper bin, or 0 if no split reduces the description length."""
    size = end - start
    left_sum, right_sum = _count_classes(labels, start, start, end, n_log_n, left, right)
    total_entropy, class_count = n_log_n[size] - right_sum, _count_present(right)
    best, min_entropy, candidate_count = 0, total_entropy, 0
    for split_index in range(start + 1, end):
        label = labels[split_index - 1]
        left_sum += n_log_n[left[label] + 1] - n_log_n[left[label]]
        right_sum += n_log_n[right[label] - 1] - n_log_n[right[label]]
        left[label] += 1
        right[label] -= 1
        if sorted_values[split_index - 1] < sorted_values[split_index]:
            candidate_count += 1
            split_entropy = (
                n_log_n[split_index - start] - left_sum + n_log_n[end - split_index] - right_sum
            )
            if split_entropy < min_entropy - 1e-9:
                best, min_entropy = split_index, split_entropy
    if not best:
        return 0
    left_sum, right_sum = _count_classes(labels, start, best, end, n_log_n, left, right)
    left_size, right_size = best - start, end - best
    cost = np.log2(candidate_count * (3.0**class_count - 2)) - class_count * total_entropy / size
    cost += _count_present(left) * (n_log_n[left_size] - left_sum) / left_size
    cost += _count_present(right) * (n_log_n[right_size] - right_sum) / right_size
    return best if total_entropy - min_entropy > cost else 0


@kernel
def _count_classes(
    labels: IntArray,
    start: int,
    split_index: int,
    end: int,
    n_log_n: FloatArray,
    left: IntArray,
    right: IntArray,
) -> tuple[float, float]:
    """Fill the class counts on each side of `split_index`, and return their sums of n log n."""
    for label in range(len(left)):
        left[label] = right[label] = 0
    for rank in range(start, split_index):
        left[labels[rank]] += 1
    for rank in range(split_index, end):
        right[labels[rank]] += 1
    left_sum = right_sum = 0.0
    for label in range(len(left)):
        left_sum, right_sum = left_sum + n_log_n[left[label]], right_sum + n_log_n[right[label]]
    return left_sum, right_sum


@kernel
def _count_present(counts: IntArray) -> int:
    present = 0
    for count in counts:
        present += count > 0
    return present


def compute_mutual_information(
    binned: BinnedFeatures, feature: int, others: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Mutual information of `feature` with each of `others`, and both entropies, in bits.

    Missing values are distributed among the bins in proportion to their sizes, as in Weka.
    """
    return _compute_information(binned.members, binned.first, feature, np.asarray(others, np.int64))


@kernel
def _compute_information(
    members: Array, first: IntArray, feature: int, others: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    mutual, entropies, other_entropies = (
        np.zeros(len(others)),
        np.zeros(len(others)),
        np.zeros(len(others)),
    )
    row_count = first[feature + 1] - first[feature] - 1
    for index, other in enumerate(others):
        column_count = first[other + 1] - first[other] - 1
        table = np.zeros((row_count + 1, column_count + 1))
        row_totals, column_totals, total = np.zeros(row_count + 1), np.zeros(column_count + 1), 0.0
        for row in range(row_count + 1):
            for column in range(column_count + 1):
                count = _count_intersection(
                    members[first[feature] + row], members[first[other] + column]
                )
                table[row, column] = count
                row_totals[row] += count
                column_totals[column] += count
                total += count
        both_missing = table[row_count, column_count]
        complete_count = total - row_totals[row_count] - column_totals[column_count] + both_missing
        if complete_count == 0:
            continue
        row_marginals, column_marginals, joint = np.zeros(row_count), np.zeros(column_count), 0.0
        for row in range(row_count):
            for column in range(column_count):
                probability = table[row, column] * (1 + both_missing / complete_count)
                probability += (
                    table[row_count, column] * row_totals[row] / (total - row_totals[row_count])
                )
                probability += (
                    table[row, column_count]
                    * column_totals[column]
                    / (total - column_totals[column_count])
                )
                row_marginals[row] += probability / total
                column_marginals[column] += probability / total
                joint += _compute_entropy_term(probability / total)
        for probability in row_marginals:
            entropies[index] += _compute_entropy_term(probability)
        for probability in column_marginals:
            other_entropies[index] += _compute_entropy_term(probability)
        mutual[index] = entropies[index] + other_entropies[index] - joint
    return mutual, entropies, other_entropies


@inline_kernel
def _compute_entropy_term(probability: float) -> float:
    return -probability * np.log2(probability) if probability > 0 else 0.0


@inline_kernel
def _count_intersection(first: Array, second: Array) -> int:
    count = np.uint64(0)
    for word in range(len(first)):
        # The compiler recognises these steps as one population-count instruction.
        bits = first[word] & second[word]
        bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
        pairs = np.uint64(0x3333333333333333)
        bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
        bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        count += (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)
    return int(count)
