"""Naive Bayes for two classes, with a Gaussian kernel density for each class and feature.

The bandwidth is the normal reference rule, sigma (4 / 3n)^(1/5), with sigma from the median
absolute deviation. Arrays are as for `cross_predict_knn`.
"""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel, vector_kernel

MIN_BANDWIDTH = 1e-3
_MAD_OF_NORMAL = 0.6745
_MAX_EXPONENT = 32.0


@kernel
def cross_predict_bayes(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return each sample's cross-validated class, or -1 in fold -1, which is never tested."""
    terms = compute_log_odds_terms(x, y, folds)
    predicted = np.full(len(y), -1)
    for sample in range(len(y)):
        log_odds = terms[-1, sample]
        for feature in range(len(x)):
            log_odds += terms[feature, sample]
        if folds[sample] >= 0:
            predicted[sample] = log_odds > 0
    return predicted


@kernel
def compute_log_odds_terms(x: FloatArray, y: IntArray, folds: IntArray) -> FloatArray:
    """Return each feature's term of each sample's held-out log odds; the last row is the prior.

    The prior is offset by 1e-9 towards the class of the earliest training sample, to break ties.
    """
    sample_count, fold_count = len(y), folds.max() + 1
    terms = np.zeros((len(x) + 1, sample_count))
    for fold in range(fold_count):
        one_count, total, first = 0, 0, 0
        for sample in range(sample_count - 1, -1, -1):
            if folds[sample] != fold:
                one_count, total, first = one_count + y[sample], total + 1, y[sample]
        prior = np.log(one_count / (total - one_count)) + 1e-9 * (first - 0.5)
        for sample in range(sample_count):
            if folds[sample] == fold:
                terms[-1, sample] = prior

    members = np.empty((2, sample_count + 1))
    for feature in range(len(x)):
        order = _argsort_values(x[feature])
        for fold in range(fold_count):
            zero_count = one_count = 0
            for sample in order:
                members[0, zero_count] = members[1, one_count] = x[feature, sample]
                zero_count += (folds[sample] != fold) & (y[sample] == 0)
                one_count += (folds[sample] != fold) & (y[sample] == 1)
            if zero_count == 0 or one_count == 0:
                continue
            zero_values, one_values = members[0, :zero_count], members[1, :one_count]
            zero_bandwidth, one_bandwidth = (
                _estimate_bandwidth(zero_values),
                _estimate_bandwidth(one_values),
            )
            for sample in range(sample_count):
                if folds[sample] == fold:
                    zero_log_scale, zero_sum = _evaluate_density(
                        zero_values, zero_bandwidth, x[feature, sample]
                    )
                    one_log_scale, one_sum = _evaluate_density(
                        one_values, one_bandwidth, x[feature, sample]
                    )
                    terms[feature, sample] = (
                        one_log_scale - zero_log_scale + np.log(one_sum / zero_sum)
                    )
    return terms


@kernel
def _argsort_values(values: FloatArray) -> IntArray:
    """An insertion sort: it compiles quickly, and the densities are quadratic anyway."""
    order = np.empty(len(values), np.int64)
    for sample in range(len(values)):
        index = sample
        while index > 0 and values[order[index - 1]] > values[sample]:
            order[index] = order[index - 1]
            index -= 1
        order[index] = sample
    return order


@inline_kernel
def _estimate_bandwidth(sorted_values: FloatArray) -> float:
    count = len(sorted_values)
    lower_middle, upper_middle = (count - 1) // 2, count // 2
    median = (sorted_values[lower_middle] + sorted_values[upper_middle]) / 2
    # Merging outwards from the median yields the deviations in ascending order.
    left, right, last, previous = lower_middle, lower_middle + 1, 0.0, 0.0
    for _ in range(upper_middle + 1):
        left_deviation = median - sorted_values[left] if left >= 0 else np.inf
        right_deviation = sorted_values[right] - median if right < count else np.inf
        previous, last = last, min(left_deviation, right_deviation)
        left, right = (
            left - (left_deviation <= right_deviation),
            right + (left_deviation > right_deviation),
        )
    deviation = last if count % 2 else (previous + last) / 2
    sigma = deviation / _MAD_OF_NORMAL if deviation > 0 else sorted_values[-1] - sorted_values[0]
    return max(sigma * (4 / (3 * count)) ** 0.2, MIN_BANDWIDTH)


@vector_kernel
def _evaluate_density(members: FloatArray, bandwidth: float, value: float) -> tuple[float, float]:
    """Return the unnormalised density as exp(first) x second, so that no tail underflows."""
    nearest = np.inf
    for member in members:
        nearest = min(nearest, abs(member - value))
    half_precision, total = 0.5 / bandwidth**2, 0.0
    for index in range(len(members)):
        difference = members[index] - value
        total += _approximate_exp((difference * difference - nearest * nearest) * half_precision)
    return -nearest * nearest * half_precision, total / (len(members) * bandwidth)


@inline_kernel
def _approximate_exp(exponent: float) -> float:
    """Return exp(-exponent) to within 1e-10, in arithmetic that vectorises."""
    u = (exponent if exponent < _MAX_EXPONENT else _MAX_EXPONENT) * (-1 / 128)
    value = 1 + u * (1 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120)))))
    for _ in range(7):
        value *= value
    return value
