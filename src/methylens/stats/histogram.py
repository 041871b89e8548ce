"""Exact order statistics and Huber estimates of a sample that has few distinct values."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from methylens.runtime.arrays import Array, FloatArray, IntArray

MAD_TO_SD = 1.4826
HUBER_CUTOFF, HUBER_TOLERANCE = 1.5, 1e-6


class Histogram:
    """A sample stored as ascending `values` and their positive `counts`."""

    def __init__(self, values: Array, counts: IntArray) -> None:
        indices = np.flatnonzero(counts)
        indices = indices[np.argsort(values[indices], kind="stable")]
        self.values: FloatArray = values[indices].astype(np.float64)
        self.counts = counts[indices]
        self.cumulative_counts = np.cumsum(self.counts)
        self.size = int(self.counts.sum())

    def get_order_statistics(self, ranks: ArrayLike) -> FloatArray:
        """Return the values at 0-based `ranks`, interpolating linearly between whole ranks."""
        ranks = np.asarray(ranks, np.float64)
        if self.size == 0:
            return np.full(ranks.shape, np.nan)
        lower, upper = (
            self.values[np.searchsorted(self.cumulative_counts, whole.astype(np.int64), "right")]
            for whole in (np.floor(ranks), np.ceil(ranks))
        )
        return lower + (ranks - np.floor(ranks)) * (upper - lower)

    def get_quantile(self, probability: float) -> float:
        """Return the quantile as `numpy.quantile` defines it, or NaN for an empty sample."""
        return float(self.get_order_statistics(probability * (self.size - 1)))

    @cached_property
    def median(self) -> float:
        return self.get_quantile(0.5)

    @cached_property
    def robust_sd(self) -> float:
        """The median absolute deviation, scaled to estimate a normal standard deviation."""
        return MAD_TO_SD * Histogram(np.abs(self.values - self.median), self.counts).median

    def compute_upper_tail(self, values: FloatArray) -> FloatArray:
        """Return the fraction of the sample that exceeds each of `values`; NaN for NaN."""
        indices = np.searchsorted(self.values, values, "right")
        tails = 1 - np.append(0, self.cumulative_counts)[indices] / self.size
        return np.where(np.isnan(values), np.nan, tails)

    def estimate_huber_location(self) -> float:
        """Return Huber's M-estimate with the scale fixed at `robust_sd`, as MASS::huber does."""
        location, limit = self.median, HUBER_CUTOFF * self.robust_sd
        while limit > 0:
            clipped = self.values.clip(location - limit, location + limit)
            updated = float((clipped * self.counts).sum()) / self.size
            if abs(updated - location) < HUBER_TOLERANCE * self.robust_sd:
                break
            location = updated
        return location
