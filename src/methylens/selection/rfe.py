"""Recursive feature elimination with a Gaussian SVM and correlation bias reduction.

After Yan and Zhang 2015 (Sensors and Actuators B 212:353), with the authors' defaults for batches
and for the correlation threshold.
"""

import numpy as np

from methylens.models.svm.cross_validation import (
    TOLERANCE,
    scale_for_gaussian_kernel,
    set_signs_and_costs,
)
from methylens.models.svm.smo import solve_svm
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

MIN_BATCHED_FEATURES = 60
GROUP_CORRELATION = 0.9

# A factor of exp(-30) makes a similarity zero in effect; a larger exponent could overflow.
_MAX_EXPONENT = 30.0


def rank_by_svm_rfe(x: FloatArray, y: IntArray) -> IntArray:
    """Return all features, best first. `x` is float32 features x samples; `y` is int64, 0 or 1.

    Each round fits an SVM with C = 1 and balanced classes, and drops the feature whose removal
    from the kernel lowers the squared weight norm least. Above 60 features a round drops up to
    half. The kernel keeps its first width throughout. Constant features come last.
    """
    scaled = scale_for_gaussian_kernel(x, np.ones(len(y), np.bool_))
    is_variable = scaled.any(1)
    remaining, dropped = np.flatnonzero(is_variable), [np.flatnonzero(~is_variable)]
    weights = np.zeros(len(y))
    while len(remaining) > MIN_BATCHED_FEATURES:
        ranking = remaining[
            np.argsort(-_score_features(scaled[remaining], y, weights), kind="stable")
        ]
        keep_mask = _retain_correlated_groups(
            scaled[ranking], max(MIN_BATCHED_FEATURES, -(-len(remaining) // 2))
        )
        remaining, dropped = np.sort(ranking[keep_mask]), [ranking[~keep_mask], *dropped]
    return np.concatenate([remaining[_eliminate_singly(scaled[remaining], y, weights)], *dropped])


def _retain_correlated_groups(scaled: FloatArray, keep_count: int) -> BoolArray:
    """Mask the first `keep_count` features, and the best of each group that would be eliminated.

    Correlated features share their weight, so one batch could eliminate all of them.
    """
    normalized = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    is_correlated = np.abs(normalized[keep_count:] @ normalized.T) > GROUP_CORRELATION
    keep_mask = np.arange(len(scaled)) < keep_count
    for row in np.flatnonzero(is_correlated.sum(1) > 1):
        keep_mask[keep_count + row] = not (is_correlated[row] & keep_mask).any()
    return keep_mask


@kernel
def _score_features(scaled: FloatArray, y: IntArray, weights: FloatArray) -> FloatArray:
    similarities = _compute_similarities(scaled)
    contributions = _refit_svm(similarities, y, weights)
    scores, ratios = np.empty(len(scaled)), np.empty(len(contributions))
    for feature in range(len(scaled)):
        _compute_removal_ratios(scaled[feature], ratios)
        scores[feature] = _score_feature(contributions, ratios)
    return scores


@kernel
def _eliminate_singly(scaled: FloatArray, y: IntArray, weights: FloatArray) -> IntArray:
    """Return the features, best first. A tie eliminates the later feature."""
    similarities = _compute_similarities(scaled)
    feature_ratios = np.empty((len(scaled), len(similarities)))
    for feature in range(len(scaled)):
        _compute_removal_ratios(scaled[feature], feature_ratios[feature])
    order = np.arange(len(scaled))
    for size in range(len(order), 1, -1):
        contributions = _refit_svm(similarities, y, weights)
        worst, min_score = 0, np.inf
        for index in range(size):
            score = _score_feature(contributions, feature_ratios[order[index]])
            if score <= min_score:
                worst, min_score = index, score
        dropped = order[worst]
        for index in range(worst, size - 1):
            order[index] = order[index + 1]
        order[size - 1] = dropped
        for pair in range(len(similarities)):
            similarities[pair] *= feature_ratios[dropped, pair]
    return order


@kernel
def _compute_similarities(scaled: FloatArray) -> FloatArray:
    """Return the kernel's value for each pair of samples, row by row below the diagonal."""
    sample_count = scaled.shape[1]
    pairs = np.zeros(sample_count * (sample_count - 1) // 2)
    for values in scaled:
        for row in range(sample_count):
            offset = row * (row - 1) // 2
            for column in range(row):
                pairs[offset + column] -= min(_MAX_EXPONENT, (values[row] - values[column]) ** 2)
    for pair in range(len(pairs)):
        pairs[pair] = np.exp(pairs[pair])
    return pairs


@kernel
def _compute_removal_ratios(values: FloatArray, factors: FloatArray) -> None:
    """Write the factor by which each pair's similarity grows when a feature is removed."""
    for row in range(len(values)):
        offset = row * (row - 1) // 2
        for column in range(row):
            factors[offset + column] = np.exp(
                min(_MAX_EXPONENT, (values[row] - values[column]) ** 2)
            )


@kernel
def _refit_svm(similarities: FloatArray, y: IntArray, weights: FloatArray) -> FloatArray:
    """Refit `weights`, and return each pair's contribution to half the squared weight norm."""
    sample_count = len(y)
    gram, contributions = np.empty((sample_count, sample_count)), np.empty(len(similarities))
    rows, signs, costs = np.arange(sample_count), np.empty(sample_count), np.empty(sample_count)
    for row in range(sample_count):
        gram[row, row], offset = 1.0, row * (row - 1) // 2
        for column in range(row):
            gram[row, column] = gram[column, row] = similarities[offset + column]
    set_signs_and_costs(y, rows, True, signs, costs)
    solve_svm(gram, rows, signs, costs, weights, TOLERANCE)
    for row in range(sample_count):
        offset = row * (row - 1) // 2
        for column in range(row):
            contributions[offset + column] = weights[row] * weights[column] * gram[row, column]
    return contributions


@vector_kernel
def _score_feature(contributions: FloatArray, ratios: FloatArray) -> float:
    total = 0.0
    for pair in range(len(contributions)):
        total += contributions[pair] * (1 - ratios[pair])
    return total
