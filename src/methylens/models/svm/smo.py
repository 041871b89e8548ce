"""The one support vector machine solver: sequential minimal optimisation on a Gram matrix.

Every array is C-ordered float64, or int64 for rows.
"""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

TOLERANCE = 1e-3
"""LIBSVM's and Weka's stopping tolerance."""

_MIN_HESSIAN = 1e-12
_MIN_STEPS_PER_ROUND = 50
_MAX_ROUNDS = 100_000


@kernel
def solve_svm(
    gram: FloatArray,
    rows: IntArray,
    signs: FloatArray,
    costs: FloatArray,
    weights: FloatArray,
    tolerance: float,
) -> float:
    """Fit a two-class SVM to the samples `rows` of `gram`; write `weights` and return the bias.

    `signs` (+1 or -1), `costs` (each sample's C) and `weights` run parallel to `rows`. The weights
    are the signed dual coefficients: they maximise `signs.w - w.K.w / 2`, each lies between 0 and
    `sign * cost`, and they sum to 0. On entry they hold a warm start: zeros, or an earlier solution
    for the same signs and costs. A sample's decision value is `K[sample, rows].w + bias`.

    Pairs are selected by second-order gain (Fan, Chen and Lin 2005, JMLR 6:1889).
    """
    count = len(rows)
    gradients = np.empty(count)
    active = np.empty(count, np.int64)
    for index in range(count):
        gradients[index] = signs[index]
    _subtract_rows(gram, rows, weights, gradients)
    max_up, min_down = 0.0, 0.0
    for _ in range(_MAX_ROUNDS):
        max_up, min_down = -np.inf, np.inf
        for index in range(count):
            if weights[index] < max(0.0, signs[index] * costs[index]):
                max_up = max(max_up, gradients[index])
            if weights[index] > min(0.0, signs[index] * costs[index]):
                min_down = min(min_down, gradients[index])
        if not max_up - min_down >= tolerance:
            break
        # Shrinking: a sample at its bound that violates no condition is inactive in this round.
        active_count = 0
        for index in range(count):
            bound = signs[index] * costs[index]
            active[active_count] = index
            active_count += (weights[index] < max(0.0, bound) and gradients[index] >= min_down) or (
                weights[index] > min(0.0, bound) and gradients[index] <= max_up
            )
        deltas = _optimize_pairs(
            gram, rows, signs, costs, weights, gradients, active[:active_count], tolerance
        )
        _subtract_rows(gram, rows, deltas, gradients)
    return _compute_bias(signs, costs, weights, gradients, max_up, min_down)


@vector_kernel
def compute_decision_value(
    gram_row: FloatArray, rows: IntArray, weights: FloatArray, bias: float
) -> float:
    """The decision value of one sample, given its row of the Gram matrix."""
    total = 0.0
    for index in range(len(rows)):
        total += gram_row[np.uint64(rows[index])] * weights[index]
    return total + bias


@kernel
def _subtract_rows(
    gram: FloatArray, rows: IntArray, multipliers: FloatArray, gradients: FloatArray
) -> None:
    for source in range(len(rows)):
        multiplier = multipliers[source]
        if multiplier != 0:
            row = gram[rows[source]]
            for index in range(len(rows)):
                gradients[index] -= multiplier * row[np.uint64(rows[index])]


@kernel
def _optimize_pairs(
    gram: FloatArray,
    rows: IntArray,
    signs: FloatArray,
    costs: FloatArray,
    weights: FloatArray,
    gradients: FloatArray,
    active: IntArray,
    tolerance: float,
) -> FloatArray:
    """One round of pair steps among the `active` samples; returns each weight's change."""
    count = len(active)
    columns = np.empty(count, np.uint64)
    workspace = np.empty((4, count))
    gradient, diagonal, up_barrier, down_barrier = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
    )
    deltas = np.empty(len(rows))
    for index in range(len(rows)):
        deltas[index] = -weights[index]
    up, max_gradient = 0, -np.inf
    for index in range(count):
        sample = active[index]
        bound = signs[sample] * costs[sample]
        columns[index] = rows[sample]
        gradient[index], diagonal[index] = gradients[sample], gram[rows[sample], rows[sample]]
        # Adding an infinite barrier to a gradient excludes a sample without a branch.
        up_barrier[index] = 0.0 if weights[sample] < max(0.0, bound) else -np.inf
        down_barrier[index] = 0.0 if weights[sample] > min(0.0, bound) else np.inf
        if gradient[index] + up_barrier[index] > max_gradient:
            up, max_gradient = index, gradient[index]

    for _ in range(max(_MIN_STEPS_PER_ROUND, count // 2)):
        up_row = gram[columns[up]]
        down, best_square, best_hessian, max_violation = 0, 0.0, 1.0, 0.0
        for index in range(count):
            violation = max(0.0, max_gradient - gradient[index] - down_barrier[index])
            hessian = max(_MIN_HESSIAN, diagonal[up] + diagonal[index] - 2 * up_row[columns[index]])
            max_violation = max(max_violation, violation)
            if violation * violation * best_hessian > best_square * hessian:
                down, best_square, best_hessian = index, violation * violation, hessian
        if max_violation < tolerance:
            break

        first, second = active[up], active[down]
        upper_bound = max(0.0, signs[first] * costs[first])
        lower_bound = min(0.0, signs[second] * costs[second])
        upper_slack, lower_slack = upper_bound - weights[first], weights[second] - lower_bound
        step = min((max_gradient - gradient[down]) / best_hessian, upper_slack, lower_slack)
        weights[first] = upper_bound if step == upper_slack else weights[first] + step
        weights[second] = lower_bound if step == lower_slack else weights[second] - step
        up_barrier[up], down_barrier[up] = (0.0 if weights[first] < upper_bound else -np.inf), 0.0
        up_barrier[down], down_barrier[down] = (
            0.0,
            (0.0 if weights[second] > lower_bound else np.inf),
        )

        down_row = gram[columns[down]]
        max_gradient = -np.inf
        for index in range(count):
            gradient[index] -= step * (up_row[columns[index]] - down_row[columns[index]])
            if gradient[index] + up_barrier[index] > max_gradient:
                up, max_gradient = index, gradient[index]
    for index in range(len(rows)):
        deltas[index] += weights[index]
    return deltas


@kernel
def _compute_bias(
    signs: FloatArray,
    costs: FloatArray,
    weights: FloatArray,
    gradients: FloatArray,
    max_up: float,
    min_down: float,
) -> float:
    """The mean gradient of the free support vectors or, with none, the optimal range's middle."""
    total, free_count = 0.0, 0
    for index in range(len(weights)):
        if 0 < weights[index] * signs[index] < costs[index]:
            total += gradients[index]
            free_count += 1
    if free_count:
        return total / free_count
    if max_up == -np.inf:
        return min_down if min_down < np.inf else 0.0
    return (max_up + min_down) / 2 if min_down < np.inf else max_up
