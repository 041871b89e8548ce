"""Scores of predictions. Classes are integers from 0."""

import numpy as np

from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from methylens.runtime.jit import kernel


def compute_confusion_matrix(truth: IntArray, predicted: IntArray, class_count: int) -> IntArray:
    """Counts with true classes in rows. `predicted` may have leading axes, which are kept."""
    flat_indices = np.asarray(truth, np.int64) * class_count + np.asarray(predicted, np.int64)
    leading = flat_indices.shape[:-1]
    count = int(np.prod(leading))
    flat_indices = (
        flat_indices.reshape(count, flat_indices.shape[-1])
        + class_count**2 * np.arange(count)[:, None]
    )
    counts = np.bincount(flat_indices.ravel(), minlength=count * class_count**2)
    return counts.reshape(*leading, class_count, class_count)


def compute_mcc(counts: IntArray) -> FloatArray:
    """Matthews correlation of confusion matrices (Gorodkin's form); 0 where undefined."""
    matrices = np.asarray(counts, np.float64)
    correct_count = np.trace(matrices, axis1=-2, axis2=-1)
    return compute_mcc_from_margins(correct_count, matrices.sum(-1), matrices.sum(-2))


def compute_mcc_from_margins(
    correct_count: FloatArray, true_counts: FloatArray, predicted_counts: FloatArray
) -> FloatArray:
    """`compute_mcc` from the trace, the row sums and the column sums of confusion matrices."""
    total = true_counts.sum(-1)
    covariance = correct_count * total - (true_counts * predicted_counts).sum(-1)
    true_variance = total**2 - (true_counts**2).sum(-1)
    predicted_variance = total**2 - (predicted_counts**2).sum(-1)
    return divide_safely(covariance, np.sqrt(true_variance * predicted_variance), default=0.0)


def compute_accuracy(counts: IntArray) -> FloatArray:
    return divide_safely(np.trace(counts, axis1=-2, axis2=-1), counts.sum((-2, -1)))


def compute_recalls(counts: IntArray) -> FloatArray:
    """Each true class's fraction of correct predictions."""
    return divide_safely(np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1))


def compute_precisions(counts: IntArray) -> FloatArray:
    """Each predicted class's fraction of correct predictions."""
    return divide_safely(np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-2))


def divide_safely(numerator: Array, denominator: Array, default: float = np.nan) -> FloatArray:
    """`numerator / denominator`, and `default` where `denominator` is 0."""
    quotient = np.full(np.broadcast(numerator, denominator).shape, default, np.float64)
    return np.divide(numerator, denominator, out=quotient, where=denominator != 0)[()]


def compute_auc(positive: BoolArray, scores: FloatArray) -> float:
    """Area under the ROC curve, ties counting half; NaN without both classes."""
    return compute_ranking_metrics(np.asarray(positive, np.bool_), np.asarray(scores, np.float64))[
        0
    ]


@kernel
def compute_ranking_metrics(positive: BoolArray, scores: FloatArray) -> tuple[float, float]:
    """ROC AUC and average precision. Sorts only the positives, so rare classes are quick."""
    positive_scores = np.empty(len(scores))
    positive_count = 0
    for index in range(len(scores)):
        if positive[index]:
            positive_scores[positive_count] = scores[index]
            positive_count += 1
    negative_count = len(scores) - positive_count
    if positive_count == 0 or negative_count == 0:
        return np.nan, np.nan
    positive_scores = positive_scores[:positive_count]
    positive_scores.sort()
    # Entry k counts the negatives that score at least as high as exactly k positives.
    negatives_by_rank = np.zeros(positive_count + 1, np.int64)
    concordant = 0.0
    for index in range(len(scores)):
        if not positive[index]:
            upper_rank = _search_sorted(positive_scores, scores[index])
            lower_rank = upper_rank
            while lower_rank > 0 and positive_scores[lower_rank - 1] == scores[index]:
                lower_rank -= 1
            concordant += positive_count - (upper_rank + lower_rank) / 2
            negatives_by_rank[upper_rank] += 1
    precision, false_positives, stop = 0.0, 0, positive_count
    while stop > 0:
        start = stop - 1
        while start > 0 and positive_scores[start - 1] == positive_scores[stop - 1]:
            start -= 1
        false_positives += negatives_by_rank[stop]
        precision += (
            (stop - start) * (positive_count - start) / (positive_count - start + false_positives)
        )
        stop = start
    return concordant / positive_count / negative_count, precision / positive_count


@kernel
def _search_sorted(sorted_values: FloatArray, value: float) -> int:
    start, length = 0, len(sorted_values)
    while length > 1:
        half = length // 2
        start += half * (sorted_values[start + half - 1] <= value)
        length -= half
    return start + (sorted_values[start] <= value)
