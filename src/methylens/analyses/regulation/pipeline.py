"""One configuration of the grid, fitted: from raw features to the probability of up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from methylens.analyses.regulation.antisymmetry import (
    fit_classifier,
    predict_antisymmetric,
    rank_features,
    reduce_contrasts,
)
from methylens.analyses.regulation.grid import Configuration, list_members
from methylens.features.table import ContrastReversal
from methylens.models.protocol import FittedModel
from methylens.models.registry import BINARY_CLASSIFIERS
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.seeds import derive_seed
from methylens.selection.reduction import Reduction

type Selection = tuple[Configuration, float]
"""A configuration and its inverse temperature."""


@dataclass(frozen=True)
class Pipeline:
    """A calibrated model that is antisymmetric in the contrast: p(A, B) = 1 - p(B, A).

    Its log-odds are `inverse_temperature` times half the difference between the classifiers' mean
    log-odds for the features of A against B, and for those of B against A.
    """

    configuration: Configuration
    reduction: Reduction
    classifiers: Mapping[str, FittedModel]
    inverse_temperature: float

    def predict_probability(self, contrasts: FloatArray) -> FloatArray:
        """Return the probability of up from `stack_contrasts` of the reduction's columns."""
        reduced = self.reduction.transform_selected(contrasts)
        scores = [predict_antisymmetric(model, reduced) for model in self.classifiers.values()]
        return expit(self.inverse_temperature * np.mean(scores, axis=0, dtype=float))

    def to_arrays(self) -> dict[str, Array]:
        steps = {name: model.to_arrays() for name, model in self.classifiers.items()}
        steps = {"reduction": self.reduction.to_arrays(), **steps}
        arrays = {f"{step}.{key}": steps[step][key] for step in steps for key in steps[step]}
        # The first element is an offset, which cancels between the two contrasts.
        return arrays | {"calibration": np.array([0, self.inverse_temperature])}

    @classmethod
    def from_arrays(cls, configuration: Configuration, arrays: Mapping[str, Array]) -> Self:
        steps: dict[str, dict[str, Array]] = {}
        for name, array in arrays.items():
            step, _, key = name.partition(".")
            steps.setdefault(step, {})[key] = array
        members = list_members(configuration.classifier)
        classifiers = {name: BINARY_CLASSIFIERS[name].load(steps[name]) for name in members}
        reduction = Reduction.from_arrays(steps["reduction"])
        return cls(configuration, reduction, classifiers, arrays["calibration"][1])


def fit_pipeline(
    selection: Selection, *, x: FloatArray, reversal: ContrastReversal, y: IntArray, seed: int
) -> Pipeline:
    """Fit the selector and the classifiers of `selection` to `x` and `y`."""
    configuration, inverse_temperature = selection
    selector, size, classifier = configuration
    reduction = rank_features(x, y, reversal, selector, (size,)).take_top(size)
    contrasts = reduce_contrasts(reduction, x, reversal)
    classifiers = {
        name: fit_classifier(name, contrasts, y, derive_seed(seed, name))
        for name in list_members(classifier)
    }
    return Pipeline(configuration, reduction, classifiers, inverse_temperature)
