"""Many logistic regressions on one feature matrix, each Newton step one matrix product."""

import numpy as np
from scipy import sparse

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.runtime.parallel import split_range

_MAX_STEPS, _TOLERANCE = 200, 1e-6
_INITIAL_STEPS, _INITIAL_STEP_FACTOR = 2, 2
_BATCH_MODELS, _BATCH_ROWS = 128, 2048
_HESSIAN_ROWS = 2048
"""From twice this many rows, the Hessian is estimated on a subsample of about this size. The
gradient is exact, so the optimum is the same."""


def fit_batched_logistic(x: FloatArray, positives: sparse.csr_array) -> FloatArray:
    """Return the coefficients, then the intercept, of one model for each row of `positives`.

    `positives` marks each model's positive rows of `x`. The loss is scikit-learn's with C = 1 and
    balanced class weights. A model without both classes is all zeros.
    """
    design = _Design(x)
    sizes = np.diff(positives.indptr)
    weights = np.zeros((len(sizes), x.shape[1] + 1))
    fitted = np.flatnonzero((sizes > 0) & (sizes < len(x)))
    for batch in split_range(len(fitted), _BATCH_MODELS):
        weights[fitted[batch]] = _minimize_loss(design, positives[fitted[batch]])
    return weights


class _Design:
    """The features with an intercept column, and each row's pairwise products, packed."""

    def __init__(self, x: FloatArray) -> None:
        self.x = np.column_stack([x, np.ones(len(x))]).astype(np.float32)
        width = self.x.shape[1]
        upper = np.triu_indices(width)
        self.products = _multiply_column_pairs(self.x)
        self.packed_indices = np.empty((width, width), np.int64)
        self.packed_indices[upper] = self.packed_indices[upper[::-1]] = np.arange(len(upper[0]))

    def differentiate_negatives(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each model's gradient and packed Hessian, with every row a negative."""
        negated = -weights.astype(np.float32)
        gradient = np.zeros(weights.shape)
        hessian = np.zeros((len(weights), self.products.shape[1]), np.float32)
        if not weights.any():  # Every probability is 1/2.
            gradient += self.x.sum(axis=0, dtype=float) / 2
            return gradient, hessian + self.products.sum(axis=0) / 4
        stride = max(1, len(self.x) // _HESSIAN_ROWS)
        for rows in split_range(len(self.x), _BATCH_ROWS):
            probability = _apply_negated_sigmoid(negated @ self.x[rows].T)
            gradient += probability @ self.x[rows]
            sampled = probability[:, ::stride]
            scale = probability.shape[1] / sampled.shape[1]
            hessian += (scale * sampled * (1 - sampled)) @ self.products[rows][::stride]
        return gradient, hessian


@kernel
def _multiply_column_pairs(x: FloatArray) -> FloatArray:
    """Return the upper triangle of each row's outer product with itself."""
    width = x.shape[1]
    products = np.empty((len(x), width * (width + 1) // 2), np.float32)
    for row in range(len(x)):
        index = np.uint64(0)
        for first in range(width):
            for second in range(first, width):
                products[row, index] = x[row, first] * x[row, np.uint64(second)]
                index += np.uint64(1)
    return products


def _apply_negated_sigmoid(log_odds: FloatArray) -> FloatArray:
    """1 / (1 + exp), in place and vectorised, unlike `expit`. Clipping avoids slow subnormals."""
    np.exp(np.clip(log_odds, -30, 30, out=log_odds), out=log_odds)
    log_odds += 1
    return np.reciprocal(log_odds, out=log_odds)


def _minimize_loss(design: _Design, positives: sparse.csr_array) -> FloatArray:
    model_count, row_count = positives.shape
    weights = np.zeros((model_count, design.x.shape[1]))
    l2_penalty = np.append(np.ones(weights.shape[1] - 1), 0)
    steps, decrements = np.zeros_like(weights), np.full(model_count, np.inf)
    active: IntArray = np.arange(model_count)
    for step in range(_MAX_STEPS):
        gradient, packed = _compute_derivatives(design, positives[active], weights[active])
        gradient += l2_penalty * weights[active]
        # Backtrack by half where the loss rises steeply along the last step.
        overshot = -(gradient * steps[active]).sum(1) > decrements[active] / 2
        backtracking, advancing = active[overshot], active[~overshot]
        steps[backtracking] /= 2
        decrements[backtracking] /= 2
        weights[backtracking] += steps[backtracking]
        hessians = packed[~overshot][:, design.packed_indices] + np.diag(l2_penalty + 1e-6)
        steps[advancing] = np.linalg.solve(hessians, gradient[~overshot, :, None])[..., 0]
        # From zero, the curvature is at its maximum, so the first steps are too short.
        steps[advancing] *= _INITIAL_STEP_FACTOR if step < _INITIAL_STEPS else 1
        decrements[advancing] = (steps[advancing] * gradient[~overshot]).sum(1)
        weights[advancing] -= steps[advancing]
        active = active[overshot | (decrements[active] > _TOLERANCE * row_count)]
        if not len(active):
            break
    return weights


def _compute_derivatives(
    design: _Design, positives: sparse.csr_array, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Treat every row as a negative, which is dense work, then correct for the few positives."""
    sizes, row_count = np.diff(positives.indptr), positives.shape[1]
    positive_weights, negative_weights = row_count / 2 / sizes, row_count / 2 / (row_count - sizes)
    gradient, hessian = design.differentiate_negatives(weights)
    model, row = np.repeat(np.arange(len(weights)), sizes), positives.indices
    probability = _apply_negated_sigmoid(-np.einsum("ij,ij->i", weights[model], design.x[row]))
    excess = (positive_weights - negative_weights)[model]

    def sum_positives(factors: FloatArray, columns: FloatArray) -> FloatArray:
        parts = (factors.astype(np.float32), row, positives.indptr)
        return sparse.csr_array(parts, positives.shape) @ columns

    return (
        negative_weights[:, None] * gradient
        + sum_positives(excess * probability - positive_weights[model], design.x),
        negative_weights[:, None] * hessian
        + sum_positives(excess * probability * (1 - probability), design.products),
    )
