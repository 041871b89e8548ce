"""Forward selection of the features that best separate the classes still confused.

For a set of features, let D be the Mahalanobis distance between two classes' means. Each step adds
the feature that most lowers the sum over pairs of classes of `sqrt(n1 n2) exp(-D^2 / 8)`, which is
Bhattacharyya's bound on the errors of a linear discriminant. A pair that is already separated adds
no errors, so it attracts no further feature, and near copies of a selected feature come last.
"""

import numpy as np

from methylens.models.linear.model import solve_ridge
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray

RIDGE = 0.5
"""Added to each feature's within-class variance, as a fraction of the mean over features.

It discounts features that help only by cancelling another's noise, which seldom replicates.
"""

MAX_SQUARED_CORRELATION = 0.8
"""Within classes. The ridge would treat a closer copy of a selected feature as new evidence."""

_MIN_RELATIVE_ERROR = 1e-4
_MAX_PAIR_COUNT = 500


def select_nonredundant(
    scaled: FloatArray, y: IntArray, count: int, *, exchange: bool = False
) -> tuple[IntArray, FloatArray]:
    """Select `count` columns of `scaled` (standardised float32, no NaN).

    Returns them in order of entry, and the fraction of the bound that remained when each entered.
    With `exchange`, each in turn is then exchanged for its best replacement. That suits a signature
    of exactly this size, as early steps were taken without knowing the later ones.
    """
    one_hot = (y[:, None] == np.unique(y)).astype(np.float32)
    sizes = one_hot.sum(0)
    residuals = scaled - one_hot @ (one_hot.T @ scaled / sizes[:, None])
    residuals /= np.float32(np.sqrt(len(y)))
    means = _compute_smoothed_sums(scaled, one_hot) / sizes[:, None]
    ridge = RIDGE * max(float(np.vdot(residuals, residuals)) / scaled.shape[1], 1e-3)
    bound = _ErrorBound(means, residuals, sizes, ridge)
    selected, remaining_errors = bound.select_forward(min(count, scaled.shape[1]))
    if not exchange or len(selected) == scaled.shape[1]:
        return selected, remaining_errors
    selected = np.sort(bound.exchange_features(selected))
    bound = _ErrorBound(means[:, selected], residuals[:, selected], sizes, ridge)
    order, remaining_errors = bound.select_forward(len(selected))
    return selected[order], remaining_errors


def _compute_smoothed_sums(x: FloatArray, one_hot: FloatArray) -> FloatArray:
    """Return each class's sum of `x`, with memberships replaced by their ridge regression on `x`.

    A difference that many features share is kept; one feature's noise shrinks. This is
    preconditioning (Paul et al. 2008), with the mean eigenvalue as the penalty.
    """
    penalty, sums = float(x.shape[1]), x.T @ one_hot
    return (sums - penalty * solve_ridge(x, penalty, sums)).T.astype(np.float32)


class _ErrorBound:
    """Class `means` (classes x features) and within-class `residuals` (samples x features)."""

    def __init__(
        self, means: FloatArray, residuals: FloatArray, class_sizes: FloatArray, ridge: float
    ) -> None:
        self.means, self.residuals, self.ridge = means, residuals, ridge
        self.variances = np.einsum("ij,ij->j", residuals, residuals) + ridge
        self.first, self.second = np.triu_indices(len(class_sizes), 1)
        self.pair_weights = np.sqrt(class_sizes[self.first] * class_sizes[self.second])
        self.pair_weights /= self.pair_weights.sum()

    def select_forward(self, count: int) -> tuple[IntArray, FloatArray]:
        """Add features greedily, extending a Cholesky factorisation by one row a step."""
        selected, remaining_errors = np.empty(count, np.int64), np.empty(count)
        factors = np.empty((count, len(self.variances)), np.float32)
        means, variances = self.means.copy(), self.variances.copy()
        distances = np.zeros(len(self.first), np.float32)
        is_copy = np.zeros(len(variances), bool)
        for step in range(count):
            remaining_errors[step] = self.pair_weights @ np.exp(-distances / 8)
            best = self._find_best(means, variances, distances, selected[:step], is_copy)
            selected[step], covariances = best, self.residuals[:, best] @ self.residuals
            is_copy |= self._find_copies(best, covariances)
            deviation = np.sqrt(max(variances[best], np.float32(self.ridge)))
            factors[step] = (covariances - factors[:step, best] @ factors[:step]) / deviation
            whitened = means[:, best] / deviation
            distances += (whitened[self.first] - whitened[self.second]) ** 2
            means -= whitened[:, None] * factors[step]
            variances -= factors[step] ** 2
        return selected, remaining_errors

    def exchange_features(self, selected: IntArray) -> IntArray:
        """Replace each feature by the best one given the others, which may be itself."""
        selected, covariances = selected.copy(), self.residuals[:, selected].T @ self.residuals
        identity = np.eye(len(selected) - 1, dtype=np.float32)
        copies = np.array(
            [self._find_copies(*item) for item in zip(selected, covariances, strict=True)]
        )
        for position in range(len(selected)):
            others, rows = np.delete(selected, position), np.delete(covariances, position, axis=0)
            whitening = np.linalg.inv(np.linalg.cholesky(rows[:, others] + self.ridge * identity))
            factors, whitened = whitening @ rows, self.means[:, others] @ whitening.T
            selected[position] = self._find_best(
                self.means - whitened @ factors,
                self.variances - np.einsum("ij,ij->j", factors, factors),
                ((whitened[self.first] - whitened[self.second]) ** 2).sum(1),
                others,
                np.delete(copies, position, axis=0).any(0),
            )
            covariances[position] = self.residuals[:, selected[position]] @ self.residuals
            copies[position] = self._find_copies(selected[position], covariances[position])
        return selected

    def _find_copies(self, feature: int, covariances: FloatArray) -> BoolArray:
        variances = self.variances - self.ridge
        return covariances**2 > MAX_SQUARED_CORRELATION * variances[feature] * variances

    def _find_best(
        self,
        means: FloatArray,
        variances: FloatArray,
        distances: FloatArray,
        selected: IntArray,
        is_copy: BoolArray,
    ) -> int:
        """`means` and `variances` are conditional on `selected`, which give squared `distances`."""
        errors = self.pair_weights * np.exp((distances.min(initial=np.inf) - distances) / 8)
        pairs = np.flatnonzero(errors >= _MIN_RELATIVE_ERROR * errors.max(initial=0))
        if len(pairs) > _MAX_PAIR_COUNT:
            pairs = pairs[np.argsort(-errors[pairs], kind="stable")[:_MAX_PAIR_COUNT]]
        scaled = means / np.sqrt(8 * np.maximum(variances, self.ridge))
        gains = np.minimum((scaled[self.first[pairs]] - scaled[self.second[pairs]]) ** 2, 40)
        new_errors = errors[pairs] @ np.exp(-gains)
        new_errors[is_copy] += 2 * errors.sum()
        new_errors[selected] = np.inf
        return int(new_errors.argmin())
