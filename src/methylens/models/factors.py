"""A Gaussian factor model of the training samples, for imputation and outlier distances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from methylens.models.pca import fit_pca
from methylens.models.scaling import BETA_NOISE, fit_standard_scaler
from methylens.runtime.arrays import Array, FloatArray

EXTRA_FACTOR_COUNT = 20
"""Factors beyond one for each class."""


class Posterior(NamedTuple):
    """One sample's factors given its observed features: `mean + z @ covariance_root`.

    `distance` is the Mahalanobis distance over the square root of the number of observed features,
    which is about 1 for a sample from the training distribution.
    """

    mean: FloatArray
    covariance_root: FloatArray
    distance: float


@dataclass(frozen=True, eq=False)
class FactorModel:
    """`x = center + z @ loadings + noise * e`, where `z` and `e` are standard normal."""

    center: FloatArray
    loadings: FloatArray
    noise: FloatArray

    def compute_posterior(self, sample: FloatArray) -> Posterior:
        """Condition on the features of `sample` that are not NaN."""
        observed = np.flatnonzero(~np.isnan(sample))
        noise = self.noise[observed].astype(np.float64)
        loadings = self.loadings.take(observed, axis=1) / noise
        deviations = (sample[observed] - self.center[observed]) / noise
        root = np.linalg.inv(np.linalg.cholesky(np.eye(len(loadings)) + loadings @ loadings.T))
        projection = root @ (loadings @ deviations)
        squared = max(0.0, float(deviations @ deviations - projection @ projection))
        return Posterior(projection @ root, root, float(np.sqrt(squared / max(len(observed), 1))))

    def draw_normals(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Return `count` rows of `z` and `e`, in antithetic pairs so that their mean is 0."""
        half = rng.standard_normal((count // 2, sum(self.loadings.shape)), np.float32)
        return np.concatenate([half, -half])

    def impute_sample(
        self, sample: FloatArray, posterior: Posterior, normals: FloatArray
    ) -> FloatArray:
        """Return an imputed copy of `sample` for each row of `normals`; one, if it has no NaN."""
        missing, factor_count = np.flatnonzero(np.isnan(sample)), len(self.loadings)
        if not len(missing):
            return sample[None]
        factors = posterior.mean + normals[:, :factor_count] @ posterior.covariance_root
        imputed = np.tile(sample, (len(normals), 1))
        imputed[:, missing] = factors @ self.loadings[:, missing] + (
            self.center[missing] + normals[:, factor_count + missing] * self.noise[missing]
        )
        return imputed

    def to_arrays(self) -> dict[str, Array]:
        return {"centre": self.center, "loadings": self.loadings, "noise": self.noise}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["centre"], arrays["loadings"], arrays["noise"])


def fit_factor_model(x: FloatArray, class_count: int) -> FactorModel:
    """Take the leading principal components of standardised `x` (no NaN) as the factors."""
    sample_count = len(x)
    scaler = fit_standard_scaler(x, BETA_NOISE)
    scaled = scaler.transform(x).astype(np.float64)
    axes, variances = fit_pca(scaled, max(1, min(class_count + EXTRA_FACTOR_COUNT, len(x) // 4)))
    loadings = (axes * np.sqrt(variances)[:, None])[::-1]
    residual_variance = np.maximum((scaled**2).mean(0) - (loadings**2).sum(0), 0)
    # Components fit their own samples better than new ones.
    residual_variance *= (sample_count + len(axes)) / (sample_count - len(axes))
    noise = np.sqrt(residual_variance * scaler.scale**2 + BETA_NOISE**2)
    parameters = (scaler.center, loadings * scaler.scale, noise)
    return FactorModel(*(np.ascontiguousarray(array, np.float32) for array in parameters))
