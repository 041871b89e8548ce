"""Forests and rule lists as `FittedModel`s: their class fractions become logits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from methylens.models.protocol import to_binary_scores
from methylens.models.rules.ripper import Rules, predict_rule_probabilities
from methylens.models.tree.forest import Forest, predict_forest_probabilities
from methylens.runtime.arrays import Array, FloatArray

# Keeps the logit of a class with no vote finite.
_PSEUDO_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class ForestModel:
    """Scores are the logarithms of the forest's vote fractions."""

    forest: Forest

    def predict_scores(self, x: FloatArray) -> FloatArray:
        return np.log(predict_forest_probabilities(self.forest, x) + _PSEUDO_FRACTION)

    def to_arrays(self) -> dict[str, Array]:
        return self.forest.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(Forest.from_arrays(arrays))


class BinaryForestModel(ForestModel):
    """Scores are the log-odds of the trees' votes."""

    def predict_scores(self, x: FloatArray) -> FloatArray:
        return score_votes(
            predict_forest_probabilities(self.forest, x)[:, 1], len(self.forest.roots)
        )


def score_votes(fraction: FloatArray, voter_count: int) -> FloatArray:
    """Return binary scores from the `fraction` of votes for class 1, with a pseudocount of 0.5."""
    votes = fraction * voter_count
    return to_binary_scores(np.log((votes + 0.5) / (voter_count - votes + 0.5)))


@dataclass(frozen=True, eq=False)
class RuleModel:
    """Scores are the logarithms of the class fractions of the first rule that matches."""

    rules: Rules

    def predict_scores(self, x: FloatArray) -> FloatArray:
        return np.log(predict_rule_probabilities(self.rules, x) + _PSEUDO_FRACTION)

    def to_arrays(self) -> dict[str, Array]:
        return self.rules.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(Rules.from_arrays(arrays))
