"""The interface of every fitted classifier."""

from collections.abc import Mapping
from typing import Protocol, Self

import numpy as np

from methylens.runtime.arrays import Array, FloatArray, IntArray


class FittedModel(Protocol):
    """A fitted classifier that is stored as plain arrays, under keys that never change."""

    def predict_scores(self, x: FloatArray) -> FloatArray:
        """Return samples x classes of uncalibrated logits for `x` (samples x features)."""

    def to_arrays(self) -> dict[str, Array]:
        """Return the parameters under their stored keys."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Restore the model from `to_arrays`; other keys of `arrays` are ignored."""


def to_binary_scores(log_odds: FloatArray) -> FloatArray:
    """Convert the log-odds of class 1 to samples x 2 logits."""
    return np.column_stack([np.zeros_like(log_odds), log_odds])


def predict_log_odds(model: FittedModel, x: FloatArray) -> FloatArray:
    """Return the log-odds of class 1 from a two-class `model`."""
    scores = model.predict_scores(x)
    return scores[:, 1] - scores[:, 0]


def compute_prior_log_odds(y: IntArray) -> float:
    """Return the log-odds of class 1 in `y`, with a pseudocount of 0.5 in each class."""
    return float(np.log((y.sum() + 0.5) / (len(y) - y.sum() + 0.5)))
