"""Feature scaling and mean imputation, both fitted on training samples."""

from typing import NamedTuple

import numpy as np

from methylens.runtime.arrays import FloatArray

BETA_NOISE = 0.03
"""The approximate standard deviation of a beta value between technical replicates.

It is added to every probe's standard deviation, so that a nearly constant probe is not scaled up
into a marker that a batch effect would shift.
"""

_MIN_RELATIVE_SCALE = 1e-6


class Scaler(NamedTuple):
    """The map `(x - center) / scale`. A constant feature has infinite scale, and maps to 0."""

    center: FloatArray
    scale: FloatArray

    def transform(self, x: FloatArray) -> FloatArray:
        """Return a scaled copy of `x` (samples x features). NaN stays NaN."""
        scaled = x - self.center
        scaled /= self.scale
        return scaled


def fit_standard_scaler(x: FloatArray, noise: float = 0.0) -> Scaler:
    """Scale the observed values of each column to mean 0; `noise**2` is added to its variance."""
    center = x.mean(0)
    if np.isnan(center).any():
        center = compute_observed_means(x)
        variance = compute_observed_means(np.square(x - center))
    else:
        variance = x.var(0, mean=center[None])
    return _create_scaler(center, np.sqrt(variance + noise**2))


def fit_range_scaler(x: FloatArray) -> Scaler:
    """Scale each column to a range of 1. For an SVM this is min-max scaling, with less rounding."""
    return _create_scaler(x.mean(0), np.ptp(x, axis=0))


def _create_scaler(center: FloatArray, scale: FloatArray) -> Scaler:
    return Scaler(center, np.where(scale > _MIN_RELATIVE_SCALE * np.abs(center), scale, np.inf))


def compute_observed_means(x: FloatArray) -> FloatArray:
    """Return the mean of each column's observed values, or 0 for a column with none."""
    is_observed = ~np.isnan(x)
    totals = x.sum(0, np.float64, where=is_observed)
    return (totals / np.maximum(is_observed.sum(0), 1)).astype(x.dtype)


def impute_means(x: FloatArray, means: FloatArray | None = None) -> FloatArray:
    """Return `x` with NaN replaced by `means`, by default those of its own columns."""
    missing_mask = np.isnan(x)
    if not missing_mask.any():
        return x
    return np.where(missing_mask, compute_observed_means(x) if means is None else means, x)
