"""Two-class logistic regression with a ridge penalty, by Newton's method.

On a few hundred rows, scikit-learn's overhead per fit is many times the cost of the solution.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from methylens.models.protocol import compute_prior_log_odds, to_binary_scores
from methylens.runtime.arrays import Array, FloatArray, IntArray

_MAX_STEPS, _TOLERANCE = 50, 1e-6


@dataclass(frozen=True, eq=False)
class LogisticModel:
    """The log-odds of class 1 are `x @ coefficients + intercept`."""

    coefficients: FloatArray
    intercept: float

    def predict_log_odds(self, x: FloatArray) -> FloatArray:
        return x @ self.coefficients + self.intercept

    def predict_scores(self, x: FloatArray) -> FloatArray:
        return to_binary_scores(self.predict_log_odds(x))

    def to_arrays(self) -> dict[str, Array]:
        return {"weights": self.coefficients, "bias": np.array([self.intercept])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["weights"], arrays["bias"].item())


def fit_logistic_regression(x: FloatArray, y: IntArray, l2_penalty: float) -> LogisticModel:
    """Minimise the summed log loss plus `l2_penalty * |coefficients|^2 / 2`.

    Parameters
    ----------
    x
        Samples x features, with no NaN.
    y
        Classes, 0 or 1.
    l2_penalty
        The positive ridge penalty. The intercept has none.

    Returns
    -------
    LogisticModel
        With one class only, a constant model of the prior log-odds.
    """
    weights = np.append(np.zeros(x.shape[1]), compute_prior_log_odds(y))
    if y.all() or not y.any():
        return LogisticModel(weights[:-1], weights[-1])
    design = np.column_stack([x, np.ones(len(x))])
    penalties = np.append(np.full(x.shape[1], l2_penalty), 1e-9)
    for _ in range(_MAX_STEPS):
        probability = expit(design @ weights)
        gradient = design.T @ (probability - y) + penalties * weights
        weighted = design * np.sqrt(probability * (1 - probability))[:, None]
        step = np.linalg.solve(weighted.T @ weighted + np.diag(penalties), gradient)
        # Far from the optimum, as with a rare class, a full step overshoots.
        weights -= step / max(1, np.abs(design @ step).mean() / 2)
        if step @ gradient < _TOLERANCE:
            break
    return LogisticModel(weights[:-1], weights[-1])
