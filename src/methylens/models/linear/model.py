"""The fitted form of the linear classifiers, and the ridge solver that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from methylens.models.scaling import Scaler
from methylens.runtime.arrays import Array, FloatArray


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Decision values `x @ coefficients + intercepts`, on unscaled features."""

    coefficients: FloatArray
    intercepts: FloatArray

    @classmethod
    def from_scaled(cls, coefficients: FloatArray, intercepts: FloatArray, scaler: Scaler) -> Self:
        """Convert parameters that were fitted on the output of `scaler`."""
        coefficients = coefficients / scaler.scale[:, None].astype(np.float64)
        return cls(coefficients, intercepts - scaler.center @ coefficients)

    def compute_decision_values(self, x: FloatArray) -> FloatArray:
        return x @ self.coefficients + self.intercepts

    def predict_scores(self, x: FloatArray) -> FloatArray:
        return self.compute_decision_values(x)

    def to_arrays(self) -> dict[str, Array]:
        return {"weights": self.coefficients, "biases": self.intercepts}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["weights"], arrays["biases"])


def solve_ridge(x: FloatArray, penalty: float, targets: FloatArray) -> FloatArray:
    """Solve `(x.T @ x + penalty I) w = targets`, through the smaller Gram matrix of `x`."""
    identity = np.eye(min(x.shape), dtype=x.dtype)
    if x.shape[1] <= len(x):
        return np.linalg.solve(x.T @ x + penalty * identity, targets)
    dual = np.linalg.solve(x @ x.T + penalty * identity, x @ targets)
    return (targets - x.T @ dual) / penalty
