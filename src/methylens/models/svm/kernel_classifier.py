"""Two-class SVMs with a linear, quadratic or Gaussian kernel, for standardised features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from methylens.models.protocol import compute_prior_log_odds, to_binary_scores
from methylens.models.svm.smo import TOLERANCE, solve_svm
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.parallel import split_range
from methylens.runtime.seeds import create_rng

MAX_TRAINING_ROWS = 4_000
BLOCK_ROWS = 1_000


def _compute_mean_products(left: FloatArray, right: FloatArray) -> FloatArray:
    return left.astype(np.float64) @ right.T.astype(np.float64) / left.shape[1]


def compute_mean_squared_distances(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the mean squared difference of each row of `left` to each row of `right`."""
    left_norms, right_norms = (np.square(x, dtype=np.float64).mean(axis=1) for x in (left, right))
    return left_norms[:, None] + right_norms - 2 * _compute_mean_products(left, right)


KERNELS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "linear": _compute_mean_products,
    "polynomial": lambda left, right: (1 + _compute_mean_products(left, right)) ** 2,
    "gaussian": lambda left, right: np.exp(-compute_mean_squared_distances(left, right)),
}


@dataclass(frozen=True)
class KernelSvm:
    """A `FittedModel` whose decision value serves as the log-odds of class 1."""

    kernel: str
    support_vectors: FloatArray
    dual_coefficients: FloatArray
    intercept: FloatArray

    def predict_scores(self, x: FloatArray) -> FloatArray:
        decisions = [
            KERNELS[self.kernel](x[rows], self.support_vectors) @ self.dual_coefficients
            for rows in split_range(len(x), BLOCK_ROWS)
        ]
        return to_binary_scores(np.concatenate(decisions) + self.intercept)

    def to_arrays(self) -> dict[str, Array]:
        return {
            "vectors": self.support_vectors,
            "weights": self.dual_coefficients,
            "bias": self.intercept,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], kernel: str = "linear") -> Self:
        return cls(kernel, arrays["vectors"], arrays["weights"], arrays["bias"])


def fit_kernel_svm(x: FloatArray, y: IntArray, seed: int, kernel: str) -> KernelSvm:
    """Fit an SVM with C = 1 and balanced classes, then add the prior log-odds to its intercept.

    Parameters
    ----------
    x, y
        Samples x features without NaN, and labels 0 or 1.
    seed
        Seed of the subsample, if there are more than `MAX_TRAINING_ROWS` samples.
    kernel
        A key of `KERNELS`.

    Returns
    -------
    KernelSvm
    """
    shuffled = create_rng(seed, "svm").permutation(len(y))
    class_rows = [shuffled[y[shuffled] == label][: MAX_TRAINING_ROWS // 2] for label in (0, 1)]
    rows = np.sort(np.concatenate(class_rows))
    vectors, labels = x[rows], y[rows]
    costs, weights = len(rows) / 2 / np.bincount(labels)[labels], np.zeros(len(rows))
    gram = KERNELS[kernel](vectors, vectors)
    bias = solve_svm(gram, np.arange(len(rows)), 2.0 * labels - 1, costs, weights, TOLERANCE)
    intercept = np.array([bias + compute_prior_log_odds(y)])
    return KernelSvm(kernel, vectors[weights != 0], weights[weights != 0], intercept)
