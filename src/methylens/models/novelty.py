"""The distance of a sample from one class, and a two-dimensional map of the classes.

Only class summaries are kept. The distance is tolerant of another laboratory's processing: it
ignores a moderate affine change of the betas, and each probe's deviation up to `TECHNICAL_SHIFT`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from methylens.models.pca import fit_pca
from methylens.models.scaling import compute_observed_means, impute_means
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.stats.metrics import divide_safely

TECHNICAL_SHIFT = 0.05
MIN_SCALE = 0.2
"""Added to each probe's within-class standard deviation, so that no few probes dominate."""
MIN_PROBE_COUNT = 10
"""A sample with fewer of the probes has no distance."""

_POOLED_WEIGHT = 2
_MAX_INTERCEPT, _MAX_SLOPE = 0.1, 0.3
_MIN_SQUARE = 0.005
_MAP_SAMPLE_COUNT = 200


@dataclass(frozen=True, eq=False)
class ClassProfiles:
    """Classes x probes: mean betas, inverse variances, and the mean weighted squared deviation."""

    centroids: FloatArray
    precisions: FloatArray
    expected_squares: FloatArray

    def compute_log_distances(self, x: FloatArray, y: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return each sample's log distance from class `y`, and the variance from missing probes.

        The squared deviations are divided by their expectation over the probes that the sample has,
        so the distance is about 1 for a member of the class on any subset of probes.
        """
        is_observed = ~np.isnan(x) & (self.precisions[y] > 0)
        weights, centroids = self.precisions[y] * is_observed, self.centroids[y]
        deviations = np.where(is_observed, x - centroids, 0)
        centroids -= _fit_slopes(centroids, np.ones_like(centroids), weights)
        slopes = _fit_slopes(deviations, centroids, weights).clip(-_MAX_SLOPE, _MAX_SLOPE)
        intercepts = _fit_slopes(deviations, np.ones_like(centroids), weights)
        deviations -= intercepts.clip(-_MAX_INTERCEPT, _MAX_INTERCEPT) + slopes * centroids
        squares = (weights * _square_excess(deviations) + _MIN_SQUARE) * is_observed
        expected = (self.expected_squares[y] + _MIN_SQUARE) * is_observed
        ratios = divide_safely(squares.sum(1), expected.sum(1))
        ratios[is_observed.sum(1) < min(MIN_PROBE_COUNT, x.shape[1])] = np.nan
        # The variance of a ratio estimator, in sampling probes without replacement.
        errors = squares - expected * ratios[:, None].astype(np.float32)
        variances = divide_safely(np.einsum("ij,ij->i", errors, errors), squares.sum(1) ** 2)
        return np.log(ratios) / 2, variances * (1 - is_observed.mean(1)) / 4


def fit_class_profiles(
    x: FloatArray, y: IntArray, class_count: int, min_count: int = 1
) -> ClassProfiles:
    """Summarise `x` (samples x probes, NaN allowed). Variances shrink towards the pooled ones.

    Where a class has fewer than `min_count` values, it gets the overall mean and a precision of 0.
    """
    one_hot, is_observed = np.eye(class_count, dtype=np.float32)[:, y], ~np.isnan(x)
    counts = one_hot @ is_observed
    centroids = one_hot @ np.where(is_observed, x, 0) / np.maximum(counts, 1)
    deviations = np.where(is_observed, x - centroids[y], 0)
    freedom = np.maximum(counts - 1, 0)

    def average_within_classes(squares: FloatArray) -> FloatArray:
        sums = one_hot @ squares
        pooled = sums.sum(0) / np.maximum(freedom.sum(0), 1)
        return (sums + _POOLED_WEIGHT * pooled) / (freedom + _POOLED_WEIGHT)

    is_profiled = counts >= min_count
    precisions = is_profiled / (average_within_classes(deviations**2) + MIN_SCALE**2)
    expected_squares = precisions * average_within_classes(_square_excess(deviations))
    if not is_profiled.all():
        centroids = np.where(is_profiled, centroids, compute_observed_means(x))
    return ClassProfiles(centroids, precisions, expected_squares)


def _square_excess(deviations: FloatArray) -> FloatArray:
    return np.maximum(np.abs(deviations) - TECHNICAL_SHIFT, 0) ** 2


def _fit_slopes(targets: FloatArray, predictors: FloatArray, weights: FloatArray) -> FloatArray:
    """Return a column of each row's weighted least-squares slope through the origin."""
    weighted = weights * predictors
    products, squares = (np.einsum("ij,ij->i", weighted, other) for other in (targets, predictors))
    return divide_safely(products, squares, default=0)[:, None].astype(np.float32)


@dataclass(frozen=True, eq=False)
class NoveltyModel:
    """Class profiles, with the distribution of each class's held-out log distances."""

    profiles: ClassProfiles
    log_means: FloatArray
    log_variances: FloatArray
    z_limit: float

    def compute_novelty(self, x: FloatArray, y: IntArray) -> FloatArray:
        """Return each sample's distance from class `y` over that class's limit, or NaN."""
        return self.divide_by_limits(*self.profiles.compute_log_distances(x, y), y)

    def divide_by_limits(
        self, log_distances: FloatArray, sampling_variances: FloatArray, y: IntArray
    ) -> FloatArray:
        margins = self.z_limit * np.sqrt(self.log_variances[y] + sampling_variances)
        return np.exp(log_distances - self.log_means[y] - margins)

    def to_arrays(self) -> dict[str, Array]:
        return {
            "novelty.centroids": self.profiles.centroids,
            "novelty.precisions": self.profiles.precisions,
            "novelty.expected_squares": self.profiles.expected_squares,
            "novelty.log_means": self.log_means,
            "novelty.log_variances": self.log_variances,
            "novelty.z_limit": np.array(self.z_limit),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        profiles = ClassProfiles(
            arrays["novelty.centroids"],
            arrays["novelty.precisions"],
            arrays["novelty.expected_squares"],
        )
        log_moments = arrays["novelty.log_means"], arrays["novelty.log_variances"]
        return cls(profiles, *log_moments, arrays["novelty.z_limit"].item())


@dataclass(frozen=True, eq=False)
class ReferenceMap:
    """Two principal `axes` of the training set, and each class's mean and covariance on them."""

    center: FloatArray
    axes: FloatArray
    class_means: FloatArray
    class_covariances: FloatArray

    def project_samples(self, x: FloatArray) -> FloatArray:
        """Return samples x 2 coordinates, by least squares over each sample's observed probes."""
        is_observed = ~np.isnan(x)
        grams = np.einsum("ij,klj->ikl", is_observed, self.axes[:, None] * self.axes)
        products = np.where(is_observed, x - self.center, 0) @ self.axes.T
        return np.linalg.solve(grams + 1e-6 * np.eye(2), products[..., None])[..., 0]

    def to_arrays(self) -> dict[str, Array]:
        return {
            "map.center": self.center,
            "map.axes": self.axes,
            "map.class_means": self.class_means,
            "map.class_covariances": self.class_covariances,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        keys = ("center", "axes", "class_means", "class_covariances")
        return cls(*(arrays[f"map.{key}"] for key in keys))


def fit_reference_map(x: FloatArray, y: IntArray, class_count: int) -> ReferenceMap:
    """Fit the axes to a stratified subsample of `x` (samples x probes, NaN allowed)."""
    center = compute_observed_means(x)
    centered = impute_means(x, center) - center
    subsample = centered[np.argsort(y, kind="stable")[:: 1 + len(y) // _MAP_SAMPLE_COUNT]]
    leading = fit_pca(subsample - subsample.mean(0), 2).axes
    axes = np.pad(leading, ((0, 2 - len(leading)), (0, 0))).astype(np.float32)
    coordinates = centered @ axes.T
    by_class = [coordinates[y == label] for label in range(class_count)]
    means = np.array([points.mean(0) for points in by_class])
    return ReferenceMap(center, axes, means, np.array([np.cov(points.T) for points in by_class]))
