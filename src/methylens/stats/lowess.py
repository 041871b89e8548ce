"""Robust locally weighted regression (Cleveland 1979), with the settings of R's `lowess`."""

import numpy as np

from methylens.runtime.arrays import FloatArray

ROBUST_PASSES = 3
ANCHOR_SPACING = 0.01


class Lowess:
    """A smoother over fixed `x`, so that many `y` share the neighbourhood weights.

    Lines are fitted at anchors about 1% of the range apart, and interpolated between them.
    """

    def __init__(self, x: FloatArray, span: float) -> None:
        self.x = x - x.mean()
        self.range = float(np.ptp(x))
        self.anchors = _select_anchors(np.unique(self.x), ANCHOR_SPACING * self.range)
        distances = np.abs(self.x - self.anchors[:, None])
        last = min(len(x), max(2, int(span * len(x) + 1e-7))) - 1
        self.weights = _compute_weights(
            distances, np.partition(distances, last, axis=1)[:, [last]], 3
        )

    def fit(self, y: FloatArray) -> FloatArray:
        fitted = self._fit_lines(y, np.ones(len(y)))
        for _ in range(ROBUST_PASSES):
            errors = np.abs(y - fitted)
            limit = 6 * np.median(errors)
            if limit <= 1e-7 * errors.mean():
                break
            fitted = self._fit_lines(y, _compute_weights(errors, limit, 2))
        return fitted

    def _fit_lines(self, y: FloatArray, robustness_weights: FloatArray) -> FloatArray:
        x = self.x
        sums = (
            robustness_weights * np.stack([np.ones(len(x)), x, y, x * x, x * y])
        ) @ self.weights.T
        with np.errstate(invalid="ignore", divide="ignore"):
            mean_x, mean_y, mean_xx, mean_xy = sums[1:] / sums[0]
            variance = mean_xx - mean_x**2
            slope = (mean_xy - mean_x * mean_y) / variance
        slope[~(variance > (0.001 * self.range) ** 2)] = 0
        anchor_values = mean_y + slope * (self.anchors - mean_x)
        # An anchor whose neighbours are all outliers keeps its observed value.
        for index in np.flatnonzero(sums[0] <= 0):
            anchor_values[index] = y[np.argmax(x == self.anchors[index])]
        return np.interp(x, self.anchors, anchor_values)


def _select_anchors(distinct: FloatArray, spacing: float) -> FloatArray:
    indices = [0]
    while indices[-1] < len(distinct) - 1:
        within = int(np.searchsorted(distinct, distinct[indices[-1]] + spacing, side="right")) - 1
        indices.append(max(within, indices[-1] + 1))
    return distinct[indices]


def _compute_weights(distance: FloatArray, limit: FloatArray | float, power: int) -> FloatArray:
    """Tricube or bisquare weights: 1 at no distance, falling to 0 at the limit."""
    fraction = distance / np.maximum(limit, 1e-100)
    weights = (1 - np.minimum(fraction, 1) ** power) ** power
    weights[fraction <= 0.001] = 1
    weights[fraction > 0.999] = 0
    return weights
