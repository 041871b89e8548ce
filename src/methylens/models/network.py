"""A two-class neural network with one hidden ReLU layer."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from methylens.models.protocol import to_binary_scores
from methylens.runtime.arrays import Array, FloatArray, IntArray

HIDDEN_UNITS = 32


@dataclass(frozen=True)
class Network:
    """A `FittedModel`."""

    hidden_weights: FloatArray
    hidden_biases: FloatArray
    output_weights: FloatArray
    output_bias: FloatArray

    def predict_scores(self, x: FloatArray) -> FloatArray:
        activations = np.maximum(0, x @ self.hidden_weights + self.hidden_biases)
        return to_binary_scores(activations @ self.output_weights + self.output_bias)

    def to_arrays(self) -> dict[str, Array]:
        hidden = {"hidden": self.hidden_weights, "offsets": self.hidden_biases}
        return hidden | {"weights": self.output_weights, "bias": self.output_bias}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["hidden"], arrays["offsets"], arrays["weights"], arrays["bias"])


def fit_network(x: FloatArray, y: IntArray, seed: int) -> Network:
    """Fit to `x` (samples x features, no NaN) and labels `y`, 0 or 1, and return the model."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    # `max_iter` is deliberate early stopping. `catch_warnings` is not thread-safe.
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.neural_network")
    estimator = MLPClassifier(
        (HIDDEN_UNITS,), alpha=1, learning_rate_init=0.005, max_iter=60, random_state=seed % 2**32
    ).fit(x, y)
    weights, biases = estimator.coefs_, estimator.intercepts_
    return Network(weights[0], biases[0], weights[1][:, 0], biases[1])
