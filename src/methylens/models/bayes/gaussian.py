"""Gaussian naive Bayes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from methylens.runtime.arrays import Array, FloatArray, IntArray


@dataclass(frozen=True)
class GaussianBayes:
    """A `FittedModel`. `means` and `variances` are classes x features."""

    means: FloatArray
    variances: FloatArray
    priors: FloatArray

    def predict_scores(self, x: FloatArray) -> FloatArray:
        deviances = [
            (np.log(variance) + (x - mean) ** 2 / variance).sum(axis=1)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        return np.log(self.priors) - 0.5 * np.column_stack(deviances)

    def to_arrays(self) -> dict[str, Array]:
        return {"means": self.means, "variances": self.variances, "priors": self.priors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["means"], arrays["variances"], arrays["priors"])


def fit_gaussian_bayes(x: FloatArray, y: IntArray) -> GaussianBayes:
    """Fit to `x` (samples x features, no NaN) and labels `y`, and return the model."""
    from sklearn.naive_bayes import GaussianNB

    estimator = GaussianNB(var_smoothing=0.01).fit(x.astype(np.float64), y)
    return GaussianBayes(estimator.theta_, estimator.var_.clip(1e-9), estimator.class_prior_)
