"""Scaling and ranking of heterogeneous features, both fitted to training rows only."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from methylens.models.pca import fit_pca
from methylens.models.scaling import Scaler, fit_standard_scaler
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.selection.filters.cfs import select_cfs
from methylens.selection.filters.correlation import rank_by_correlation
from methylens.selection.filters.gain_ratio import compute_gain_ratio
from methylens.selection.filters.relieff import compute_relieff

PAPER_SELECTORS = ("cfs", "gain-ratio", "relieff", "pca")
SELECTORS = ("correlation", *PAPER_SELECTORS)
CFS_SIZE = "own"
"""The size at which CFS stops. Other sizes are a count, `32`, or a percentage, `95%`."""

MAX_Z_SCORE = 4.0
PCA_VARIANCE_FRACTION = 0.95


@dataclass(frozen=True)
class Reduction:
    """Select `columns`, apply asinh, standardise, winsorise, impute the mean, and maybe rotate.

    asinh is nearly linear for fractions and logarithmic for lengths and counts.
    """

    columns: IntArray
    scaler: Scaler
    rotation: FloatArray | None = None

    @property
    def output_count(self) -> int:
        return len(self.columns) if self.rotation is None else self.rotation.shape[1]

    def transform(self, x: FloatArray) -> FloatArray:
        """Reduce `x`, which has every feature."""
        return self.transform_selected(x.take(self.columns, axis=1))

    def transform_selected(self, x: FloatArray) -> FloatArray:
        """Reduce `x`, which has only `columns`."""
        scaled = self.scaler.transform(np.arcsinh(x))
        np.putmask(scaled, np.isnan(scaled), 0)
        scaled.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=scaled)
        return scaled if self.rotation is None else scaled @ self.rotation

    def take_outputs(self, indices: IntArray | slice) -> Reduction:
        """Return the reduction to the outputs at `indices`."""
        if self.rotation is not None:
            return replace(self, rotation=self.rotation[:, indices])
        scaler = Scaler(self.scaler.center[indices], self.scaler.scale[indices])
        return Reduction(self.columns[indices], scaler)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"columns": self.columns, "centre": self.scaler.center, "scale": self.scaler.scale}
        return arrays if self.rotation is None else arrays | {"rotation": self.rotation}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        scaler = Scaler(arrays["centre"], arrays["scale"])
        return cls(arrays["columns"], scaler, arrays.get("rotation"))


@dataclass(frozen=True)
class FeatureRanking:
    """A reduction whose outputs are the best of `candidate_count` features, best first."""

    reduction: Reduction
    candidate_count: int
    cfs_count: int = 0

    def take_top(self, size: str) -> Reduction:
        """Return the reduction to the best `size` outputs."""
        count = self.cfs_count if size == CFS_SIZE else _parse_size(size, self.candidate_count)
        return self.reduction.take_outputs(slice(max(1, count)))


def fit_ranking(
    x: FloatArray, y: IntArray, selector: str, sizes: tuple[str, ...]
) -> FeatureRanking:
    """Rank the non-constant features. Ties keep the column order.

    Parameters
    ----------
    x, y
        Samples x features, with NaN for missing, and labels 0 or 1.
    selector
        One of `SELECTORS`.
    sizes
        The sizes that will be taken from the ranking.

    Returns
    -------
    FeatureRanking
    """
    reduction = fit_standardization(x)
    total = reduction.output_count
    if selector == "pca":
        rotation = _fit_rotation(reduction.transform(x))
        return FeatureRanking(replace(reduction, rotation=rotation), rotation.shape[1])
    if selector == "correlation":
        count = min(total, max(1, *(_parse_size(size, total) for size in sizes)))
        order = rank_by_correlation(reduction.transform(x), y, count)
        return FeatureRanking(reduction.take_outputs(order), total)
    unscaled = x.take(reduction.columns, axis=1)
    if selector == "cfs":
        order, cfs_count = select_cfs(unscaled, y, length=total)
        return FeatureRanking(reduction.take_outputs(order), total, cfs_count)
    scores = (compute_gain_ratio if selector == "gain-ratio" else compute_relieff)(unscaled, y)
    return FeatureRanking(reduction.take_outputs(np.argsort(-scores, kind="stable")), total)


def fit_standardization(x: FloatArray) -> Reduction:
    """Return the reduction to the non-constant columns of `x`, or to the first if there is none."""
    scaler = fit_standard_scaler(np.arcsinh(x))
    columns = np.flatnonzero(np.isfinite(scaler.scale))
    return Reduction(np.arange(x.shape[1]), scaler).take_outputs(
        columns if len(columns) else slice(1)
    )


def _parse_size(size: str, total: int) -> int:
    return round(total * int(size[:-1]) / 100) if size.endswith("%") else int(size)


def _fit_rotation(scaled: FloatArray) -> FloatArray:
    """The leading components that hold `PCA_VARIANCE_FRACTION`, scaled to a mean variance of 1."""
    if not scaled.any():
        return np.ones((scaled.shape[1], 1), np.float32)
    axes, variances = fit_pca(scaled - scaled.mean(axis=0))
    count = 1 + np.searchsorted(
        np.cumsum(variances) / variances.sum(), PCA_VARIANCE_FRACTION, "right"
    )
    mean_variance = variances[:count].mean() * len(scaled) / (len(scaled) - 1)
    return (axes[:count].T / np.sqrt(mean_variance)).astype(np.float32)
