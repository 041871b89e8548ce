"""Ranking features one at a time, by analysis of variance, for many training sets in one pass."""

import numpy as np

from methylens.models.scaling import BETA_NOISE
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.jit import vector_kernel


def compute_anova_scores(
    values: FloatArray, y: IntArray, training_masks: BoolArray
) -> tuple[FloatArray, IntArray]:
    """Score the rows of `values` (features x samples, NaN allowed) within each training set.

    `training_masks` is sets x samples. Returns two arrays, sets x features: the between-class
    fraction of the variance, and the class that contributes most. A missing value counts as the
    mean, and the variance includes `BETA_NOISE`.
    """
    order = np.argsort(y, kind="stable")
    starts = np.searchsorted(y[order], np.arange(y.max() + 2))
    is_training = np.ascontiguousarray(training_masks[:, order].T, np.float32)
    scores = np.empty((len(values), len(training_masks)), np.float32)
    marker_classes = np.empty(scores.shape, np.int16)
    _accumulate_scores(
        values.take(order, axis=1).astype(np.float32), starts, is_training, scores, marker_classes
    )
    return scores.T, marker_classes.T


def rank_by_anova(scores: FloatArray, marker_classes: IntArray) -> tuple[IntArray, FloatArray]:
    """The features of one set, best first, with every class's markers among the best.

    A feature's rank is the lower of its overall rank and its rank in a round robin over the
    classes' markers; otherwise the largest classes would fill the list. Also returns the score
    that belongs to each rank.
    """
    # The bits of non-negative floats are in the order of their values.
    order = _argsort_integers(-scores.view(np.int32))
    by_class = np.argsort(marker_classes[order], kind="stable")
    counts = np.bincount(marker_classes)
    round_robin_ranks = np.empty(len(order), np.int64)
    round_robin_ranks[by_class] = np.arange(len(order)) - np.repeat(
        np.cumsum(counts) - counts, counts
    )
    round_robin_ranks = np.where(scores[order] > 0, round_robin_ranks * len(counts), len(order))
    ranks = np.minimum(np.arange(len(order)), round_robin_ranks)
    by_rank = _argsort_integers(ranks)
    return order[by_rank], scores[order][ranks[by_rank]]


def _argsort_integers(keys: IntArray) -> IntArray:
    """A stable argsort of 32-bit `keys`. NumPy's SIMD sort makes it several times as fast."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF


@vector_kernel
def _accumulate_scores(
    values: FloatArray,
    starts: IntArray,
    is_training: FloatArray,
    scores: FloatArray,
    marker_classes: IntArray,
) -> None:
    class_count, set_count = len(starts) - 1, is_training.shape[1]
    sums, counts = (
        np.empty((class_count, set_count), np.float32),
        np.empty((class_count, set_count), np.float32),
    )
    squares, sizes = np.empty(set_count, np.float32), np.zeros((class_count, set_count), np.float32)
    for label in range(class_count):
        for sample in range(starts[label], starts[label + 1]):
            for set_index in range(set_count):
                sizes[label, set_index] += is_training[sample, set_index]
    for feature in range(len(values)):
        for set_index in range(set_count):
            squares[set_index] = 0
        for label in range(class_count):
            total, count = sums[label], counts[label]
            for set_index in range(set_count):
                total[set_index], count[set_index] = 0, sizes[label, set_index]
            for sample in range(starts[label], starts[label + 1]):
                value, weight = values[feature, sample], is_training[sample]
                if np.isnan(value):
                    for set_index in range(set_count):
                        count[set_index] -= weight[set_index]
                else:
                    for set_index in range(set_count):
                        total[set_index] += value * weight[set_index]
                        squares[set_index] += value * value * weight[set_index]
        for set_index in range(set_count):
            grand_total, observed_count, size = 0.0, 0.0, 0.0
            for label in range(class_count):
                grand_total += sums[label, set_index]
                observed_count += counts[label, set_index]
                size += sizes[label, set_index]
            mean, between, max_contribution, best = (
                grand_total / max(observed_count, 1.0),
                0.0,
                -1.0,
                0,
            )
            for label in range(class_count):
                contribution = (
                    sums[label, set_index] - counts[label, set_index] * mean
                ) ** 2 / max(sizes[label, set_index], 1)
                between += contribution
                if contribution > max_contribution:
                    max_contribution, best = contribution, label
            variation = squares[set_index] - grand_total * mean
            # Below this, a constant feature's rounding errors would give it a score.
            varies = variation > 1e-5 * squares[set_index]
            scores[feature, set_index] = (
                between / (variation + size * BETA_NOISE**2) if varies else 0.0
            )
            marker_classes[feature, set_index] = best
