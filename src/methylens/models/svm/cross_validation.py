"""Cross-validated predictions of two-class SVMs with C = 1.

`x` is float32 features x samples with no NaN; `y` (0 or 1) and `folds` are int64. Each sample
gets its class as the other folds predict it; fold -1 only trains, and gets -1.
"""

import numpy as np

from methylens.models.svm.smo import compute_decision_value, solve_svm
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel

TOLERANCE = 1e-6
"""Betas that barely vary give tiny decision values, whose sign must not depend on the start."""

_TIE_TOLERANCE = 1e-9
_MIN_SD = 1e-5


def cross_predict_svm(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return the predictions of a linear SVM on unscaled `x`."""
    values = x.astype(np.float64)
    predicted = np.full(len(y), -1)
    count_svm_errors(values.T @ values, y, folds, False, len(y), predicted)
    return predicted


def cross_predict_gaussian_svm(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return the predictions of a Gaussian SVM whose class weights balance each training set.

    The kernel is exp(-mean squared difference of z-scores). Standard deviations come from fold -1,
    or from every sample if all are tested.
    """
    scaled = scale_for_gaussian_kernel(x, folds < 0 if folds.min() < 0 else folds >= 0)
    products = scaled.T @ scaled
    squares = products.diagonal()
    predicted = np.full(len(y), -1)
    gram = np.exp(2 * products - squares - squares[:, None])
    count_svm_errors(gram, y, folds, True, len(y), predicted)
    return predicted


@kernel
def scale_for_gaussian_kernel(x: FloatArray, training: BoolArray) -> FloatArray:
    """Return z-scores / sqrt(feature count); 0 for a feature that is constant in `training`."""
    scaled = np.empty(x.shape)
    for feature in range(len(x)):
        count, total, squares = 0, 0.0, 0.0
        for sample in range(len(training)):
            count += training[sample]
            total += training[sample] * np.float64(x[feature, sample])
        for sample in range(len(training)):
            scaled[feature, sample] = x[feature, sample] - total / count
            squares += training[sample] * scaled[feature, sample] ** 2
        sd = np.sqrt(squares / count)
        for sample in range(len(training)):
            scaled[feature, sample] *= 1 / (sd * np.sqrt(len(x))) if sd > _MIN_SD else 0.0
    return scaled


@kernel
def count_svm_errors(
    gram: FloatArray,
    y: IntArray,
    folds: IntArray,
    balanced: bool,
    error_limit: int,
    predicted: IntArray,
) -> int:
    """Write each fold's predictions to `predicted` and count the errors, up to `error_limit`.

    With several folds, each starts from the fit to all samples, a few steps from its own optimum.
    A decision value of zero takes the class of the earliest training sample.
    """
    sample_count, fold_count = len(y), 0
    rows, buffers = np.empty(sample_count, np.int64), np.zeros((4, sample_count))
    signs, costs, weights, initial_weights = buffers[0], buffers[1], buffers[2], buffers[3]
    for fold in folds:
        fold_count = max(fold_count, fold + 1)
    error_count = 0
    # Fold -2 is empty, so it trains on all samples.
    for fold in range(-2 if fold_count > 1 else 0, fold_count):
        if fold == -1:
            continue
        size = 0
        for sample in range(sample_count):
            rows[size], weights[size] = sample, initial_weights[sample]
            size += folds[sample] != fold
        set_signs_and_costs(y, rows[:size], balanced, signs, costs)
        _make_feasible(signs, costs, weights[:size])
        bias = solve_svm(gram, rows[:size], signs[:size], costs[:size], weights[:size], TOLERANCE)
        for sample in range(sample_count):
            if fold < 0:
                initial_weights[sample] = weights[sample]
            elif folds[sample] == fold:
                decision = compute_decision_value(gram[sample], rows[:size], weights[:size], bias)
                predicted[sample] = decision > 0 if abs(decision) > _TIE_TOLERANCE else y[rows[0]]
                error_count += predicted[sample] != y[sample]
        if error_count >= error_limit:
            break
    return error_count


@inline_kernel
def set_signs_and_costs(
    y: IntArray, rows: IntArray, balanced: bool, signs: FloatArray, costs: FloatArray
) -> None:
    """Write the sign and cost of each of `rows`. Balanced costs total the same in both classes."""
    one_count = 0
    for row in rows:
        one_count += y[row]
    for index in range(len(rows)):
        label = y[rows[index]]
        signs[index] = 2 * label - 1
        costs[index] = (
            len(rows) / (2 * (one_count if label else len(rows) - one_count)) if balanced else 1.0
        )


@inline_kernel
def _make_feasible(signs: FloatArray, costs: FloatArray, weights: FloatArray) -> None:
    """Shrink `weights` until they lie within their costs and sum to zero."""
    excess = 0.0
    for index in range(len(weights)):
        weights[index] = signs[index] * min(costs[index], signs[index] * weights[index])
        excess += weights[index]
    for index in range(len(weights)):
        if excess * weights[index] > 0:
            change = weights[index] if abs(weights[index]) < abs(excess) else excess
            weights[index] -= change
            excess -= change
