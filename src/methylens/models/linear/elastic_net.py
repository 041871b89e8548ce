"""Multinomial logistic regression with an elastic-net penalty (Zou and Hastie 2005).

On standardised features it minimises `sum of log losses + l1 |w|_1 + l2 |w|^2 / 2`, by
orthant-wise limited-memory quasi-Newton steps (Andrew and Gao 2007).
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from methylens.models.linear.model import LinearModel
from methylens.models.linear.products import compute_gradient, compute_logits
from methylens.models.scaling import BETA_NOISE, fit_standard_scaler
from methylens.models.softmax import apply_softmax
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

L1, L2 = 0.05, 4.0
TOLERANCE = 1e-3
"""A fit stops once `_HISTORY_SIZE` steps lower the objective by less than this fraction."""

_SMALL_FEATURE_COUNT, _SMALL_CLASS_COUNT = 100, 20
_HISTORY_SIZE = 5
_MAX_ITERATIONS = 2_000
_MAX_HALVINGS = 25


def compute_l2_penalty(feature_count: int, class_count: int) -> float:
    """Return the default ridge penalty, which grows with the number of correlated probes.

    It falls for many classes, where few samples support each class's weights against it.
    """
    class_factor = min(1, _SMALL_CLASS_COUNT / class_count)
    return L2 * class_factor * math.sqrt(max(1, feature_count / _SMALL_FEATURE_COUNT))


def get_path_tolerance(feature_count: int) -> float:
    """Return the tolerance of a warm-started fit that only compares candidates or ranks features.

    With many features, the last iterations are expensive and barely change the predictions.
    """
    return TOLERANCE if feature_count <= _SMALL_FEATURE_COUNT else 10 * TOLERANCE


def fit_elastic_net(
    x: FloatArray,
    y: IntArray,
    class_count: int,
    *,
    l1: float = L1,
    l2: float | None = None,
    noise: float = BETA_NOISE,
    tolerance: float = TOLERANCE,
) -> LinearModel:
    """Fit a model whose decision values are the classes' logits."""
    scaler = fit_standard_scaler(x, noise)
    design, labels = build_design(scaler.transform(x)), np.array(y, np.int64)
    weights = np.zeros((len(design), class_count), np.float32)
    l2 = compute_l2_penalty(x.shape[1], class_count) if l2 is None else l2
    minimize_objective(design, labels, weights.ravel(), float(l1), float(l2), float(tolerance))
    return LinearModel.from_scaled(weights[1:], weights[0], scaler)


def score_elastic_net_path(
    x: FloatArray, y: IntArray, x_test: FloatArray, sizes: Sequence[int], class_count: int
) -> Iterator[FloatArray]:
    """Yield the logits of `x_test` from a warm-started fit to the first columns, for each size."""
    scaler = fit_standard_scaler(x, BETA_NOISE)
    design, scaled_test = build_design(scaler.transform(x)), scaler.transform(x_test)
    weights, labels = np.zeros((len(design), class_count), np.float32), np.array(y, np.int64)
    for size in sizes:
        rows, tolerance = slice(size + 1), get_path_tolerance(size)
        l2 = compute_l2_penalty(size, class_count)
        minimize_objective(design[rows], labels, weights[rows].ravel(), L1, l2, tolerance)
        yield scaled_test[:, :size] @ weights[1 : size + 1] + weights[0]


def build_design(scaled: FloatArray) -> FloatArray:
    """Return the transpose of `scaled` in float32, below a row of ones for the intercept."""
    design = np.empty((scaled.shape[1] + 1, len(scaled)), np.float32)
    design[0], design[1:] = 1, scaled.T
    return design


@vector_kernel
def minimize_objective(
    design: FloatArray, y: IntArray, weights: FloatArray, l1: float, l2: float, tolerance: float
) -> None:
    """Improve `weights` (features x classes, flat) in place. The first feature is not penalised."""
    count = len(weights)
    class_count = count // len(design)
    steps = np.empty((_HISTORY_SIZE, count), np.float32)
    gradient_deltas = np.empty_like(steps)
    gradient, pseudo_gradient = np.empty_like(weights), np.empty_like(weights)
    trial, trial_gradient = np.empty_like(weights), np.empty_like(weights)
    direction = np.empty_like(weights)
    losses = np.empty(_MAX_ITERATIONS + 1)
    losses[0] = _evaluate_objective(design, y, weights, l1, l2, gradient)
    l1_penalty, zero = np.float32(l1), np.float32(0)
    for iteration in range(_MAX_ITERATIONS):
        # The subgradient of least magnitude: the L1 term is not differentiable at 0.
        for index in range(count):
            subgradient = l1_penalty if index >= class_count else zero
            right, left = gradient[index] + subgradient, gradient[index] - subgradient
            at_zero = min(right, zero) + max(left, zero)
            pseudo_gradient[index] = (
                right if weights[index] > 0 else (left if weights[index] < 0 else at_zero)
            )
        _compute_direction(pseudo_gradient, steps, gradient_deltas, iteration, direction)

        step_size, loss = np.float32(1), losses[iteration]
        for _ in range(_MAX_HALVINGS):
            expected_change = zero
            for index in range(count):
                orthant = weights[index] if weights[index] != 0 else -pseudo_gradient[index]
                updated = weights[index] - step_size * direction[index]
                trial[index] = (
                    updated
                    if updated * orthant > 0 or index < class_count or l1_penalty == 0
                    else zero
                )
                expected_change += pseudo_gradient[index] * (trial[index] - weights[index])
            loss = _evaluate_objective(design, y, trial, l1, l2, trial_gradient)
            if loss < losses[iteration] + 1e-4 * min(expected_change, zero):
                break
            step_size *= np.float32(0.5)
        if not loss < losses[iteration]:
            return
        slot = iteration % _HISTORY_SIZE
        step_vector, gradient_delta = steps[slot], gradient_deltas[slot]
        for index in range(count):
            step_vector[index] = trial[index] - weights[index]
            # Weights held at 0 are inactive, so their gradients say nothing of the Hessian.
            gradient_delta[index] = (
                trial_gradient[index] - gradient[index] if step_vector[index] != 0 else zero
            )
            weights[index], gradient[index] = trial[index], trial_gradient[index]
        losses[iteration + 1] = loss
        oldest = iteration + 1 - _HISTORY_SIZE
        if oldest >= 0 and losses[oldest] - loss < tolerance * loss:
            return


@vector_kernel
def _evaluate_objective(
    design: FloatArray, y: IntArray, weights: FloatArray, l1: float, l2: float, gradient: FloatArray
) -> float:
    """The objective; `gradient` receives that of its smooth part."""
    class_count = len(weights) // len(design)
    residuals = compute_logits(design, weights.reshape((len(design), class_count)))
    loss = 0.0
    for sample in range(len(y)):
        loss -= residuals[y[sample], sample]
    loss += apply_softmax(residuals)
    for sample in range(len(y)):
        residuals[y[sample], sample] -= 1
    data_gradient = compute_gradient(design, residuals).reshape(len(weights))
    for index in range(len(weights)):
        weight = weights[index] if index >= class_count else np.float32(0)
        gradient[index] = data_gradient[index] + l2 * weight
        loss += (l1 + l2 / 2 * abs(weight)) * abs(weight)
    return loss


@kernel
def _compute_direction(
    pseudo_gradient: FloatArray,
    steps: FloatArray,
    gradient_deltas: FloatArray,
    iteration: int,
    direction: FloatArray,
) -> None:
    """Multiply by the inverse Hessian, as estimated from the last steps (Nocedal 1980)."""
    for index in range(len(pseudo_gradient)):
        direction[index] = pseudo_gradient[index]
    alphas, inner_products = np.empty(_HISTORY_SIZE), np.empty(_HISTORY_SIZE)
    oldest = max(0, iteration - _HISTORY_SIZE)
    for previous in range(iteration - 1, oldest - 1, -1):
        slot = previous % _HISTORY_SIZE
        inner_products[slot] = max(_dot_product(steps[slot], gradient_deltas[slot]), 1e-20)
        alphas[slot] = _dot_product(steps[slot], direction) / inner_products[slot]
        _add_scaled(direction, -alphas[slot], gradient_deltas[slot])
    if iteration:
        last = (iteration - 1) % _HISTORY_SIZE
        scale = inner_products[last] / max(
            _dot_product(gradient_deltas[last], gradient_deltas[last]), 1e-20
        )
    else:
        scale = 0.1 / np.sqrt(max(_dot_product(pseudo_gradient, pseudo_gradient), 1e-20))
    for index in range(len(pseudo_gradient)):
        direction[index] *= scale
    for previous in range(oldest, iteration):
        slot = previous % _HISTORY_SIZE
        _add_scaled(
            direction,
            alphas[slot] - _dot_product(gradient_deltas[slot], direction) / inner_products[slot],
            steps[slot],
        )


@vector_kernel
def _dot_product(first: FloatArray, second: FloatArray) -> float:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return np.float64(total)


@vector_kernel
def _add_scaled(target: FloatArray, multiplier: float, source: FloatArray) -> None:
    for index in range(len(target)):
        target[index] += np.float32(multiplier) * source[index]
