"""ReliefF (Kononenko 1994), with Weka's conventions for scaling and missing values."""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

ROWS_IN_CACHE = 64


def compute_relieff(x: FloatArray, y: IntArray, *, neighbours: int = 10) -> FloatArray:
    """Score each feature by its mean difference to the nearest misses minus the nearest hits.

    Features are scaled to [0, 1], distances are Manhattan, and the misses of each other class are
    weighted by its frequency among the other classes.

    Parameters
    ----------
    x, y
        Samples x features, with NaN for missing, and integer labels from 0.
    neighbours
        Number of hits, and of misses per class.

    Returns
    -------
    numpy.ndarray
        One score per feature.
    """
    return relieff_scores(np.array(x, np.float32, order="C"), np.array(y, np.int64), neighbours)


@kernel
def relieff_scores(x: FloatArray, y: IntArray, neighbours: int) -> FloatArray:
    """`compute_relieff` for kernels: `x` is float32 and `y` is int64."""
    sample_count, feature_count = x.shape
    scaled, missing_offsets = _scale_features(x)
    class_sizes = np.zeros(y.max() + 1, np.int64)
    for label in y:
        class_sizes[label] += 1
    nearest = _find_class_neighbors(scaled, missing_offsets, y, len(class_sizes), neighbours)
    scores = np.zeros(feature_count)
    for sample in range(sample_count):
        for label in range(len(class_sizes)):
            is_hit = label == y[sample]
            neighbor_count = min(neighbours, class_sizes[label] - is_hit)
            for rank in range(neighbor_count):
                class_weight = (
                    -1.0 if is_hit else class_sizes[label] / (sample_count - class_sizes[y[sample]])
                )
                weight = class_weight / neighbor_count / sample_count
                neighbor = nearest[sample, label, rank]
                for feature in range(feature_count):
                    missing_offset = (
                        np.isnan(x[sample, feature]) * 0.5 + np.isnan(x[neighbor, feature]) * 0.5
                    )
                    scores[feature] += weight * (
                        abs(scaled[sample, feature] - scaled[neighbor, feature]) + missing_offset
                    )
    return scores


@kernel
def _scale_features(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Scale to [0, 1], padded to a multiple of four rows.

    A missing value lies as far as possible from any other: max(v, 1 - v), or 1 if both are
    missing. That equals putting it at 0.5 and adding 0.5, so distances need no test for NaN.
    """
    sample_count, feature_count = x.shape
    minima = np.full(feature_count, np.inf)
    maxima = np.full(feature_count, -np.inf)
    for row in range(sample_count):
        for feature in range(feature_count):
            minima[feature] = (
                x[row, feature] if x[row, feature] < minima[feature] else minima[feature]
            )
            maxima[feature] = (
                x[row, feature] if x[row, feature] > maxima[feature] else maxima[feature]
            )
    scaled = np.zeros((sample_count + -sample_count % 4, feature_count), np.float32)
    missing_offsets = np.zeros(sample_count)
    for row in range(sample_count):
        for feature in range(feature_count):
            if np.isnan(x[row, feature]):
                scaled[row, feature] = 0.5
                missing_offsets[row] += 0.5
            elif maxima[feature] > minima[feature]:
                scaled[row, feature] = (x[row, feature] - minima[feature]) / (
                    maxima[feature] - minima[feature]
                )
    return scaled, missing_offsets


@kernel
def _find_class_neighbors(
    scaled: FloatArray, missing_offsets: FloatArray, y: IntArray, class_count: int, neighbours: int
) -> IntArray:
    """Each sample's nearest neighbours in each class, without storing the distance matrix."""
    sample_count = len(y)
    nearest = np.zeros((sample_count, class_count, neighbours), np.int64)
    radii = np.full((sample_count, class_count, neighbours), np.inf)
    tile = np.zeros((2, 4))
    # Candidates are visited in ascending order, so a tie keeps the lower index.
    for block_start in range(0, sample_count, ROWS_IN_CACHE):
        for row_start in range(block_start, sample_count, 2):
            for column_start in range(
                block_start, min(block_start + ROWS_IN_CACHE, row_start + 1), 4
            ):
                _compute_distance_tile(scaled, row_start, column_start, tile)
                for row in range(row_start, min(row_start + 2, sample_count)):
                    for column in range(column_start, min(column_start + 4, row)):
                        distance = (
                            tile[row - row_start, column - column_start]
                            + missing_offsets[row]
                            + missing_offsets[column]
                        )
                        for sample, neighbor in ((row, column), (column, row)):
                            label, rank = y[neighbor], neighbours - 1
                            if distance >= radii[sample, label, rank]:
                                continue
                            while rank > 0 and distance < radii[sample, label, rank - 1]:
                                radii[sample, label, rank] = radii[sample, label, rank - 1]
                                nearest[sample, label, rank] = nearest[sample, label, rank - 1]
                                rank -= 1
                            radii[sample, label, rank], nearest[sample, label, rank] = (
                                distance,
                                neighbor,
                            )
    return nearest


@vector_kernel
def _compute_distance_tile(
    scaled: FloatArray, row_start: int, column_start: int, tile: FloatArray
) -> None:
    """Manhattan distances of two rows to four, so that each value loaded serves several."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = np.float32(0)
    for feature in range(scaled.shape[1]):
        a, b = scaled[row_start, feature], scaled[row_start + 1, feature]
        p, q = scaled[column_start, feature], scaled[column_start + 1, feature]
        r, s = scaled[column_start + 2, feature], scaled[column_start + 3, feature]
        a0, a1, a2, a3 = a0 + abs(a - p), a1 + abs(a - q), a2 + abs(a - r), a3 + abs(a - s)
        b0, b1, b2, b3 = b0 + abs(b - p), b1 + abs(b - q), b2 + abs(b - r), b3 + abs(b - s)
    tile[0, 0], tile[0, 1], tile[0, 2], tile[0, 3] = a0, a1, a2, a3
    tile[1, 0], tile[1, 1], tile[1, 2], tile[1, 3] = b0, b1, b2, b3
