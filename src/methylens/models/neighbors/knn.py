"""Nearest neighbours for two classes, by Euclidean distance. Ties go to the earlier sample."""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel


@kernel
def cross_predict_knn(x: FloatArray, y: IntArray, folds: IntArray, k: int) -> IntArray:
    """Return each sample's cross-validated class, or -1 in fold -1, which is never tested.

    `x` is float32 features x samples with no NaN; `y` (0 or 1) and `folds` are int64.
    """
    sample_count = len(y)
    predicted = np.full(sample_count, -1)
    distances = np.empty(sample_count, np.float32)
    nearest = np.empty((2, k), np.float32)
    for sample in range(sample_count):
        fold = folds[sample]
        if fold < 0:
            continue
        for other in range(sample_count):
            distances[other] = np.inf if folds[other] == fold else 0
        for feature in range(len(x)):
            query_value = x[feature, sample]
            for other in range(sample_count):
                difference = x[feature, other] - query_value
                distances[other] += difference * difference
        predicted[sample] = vote_neighbors(distances, y, nearest)
    return predicted


@kernel
def vote_neighbors(distances: FloatArray, y: IntArray, nearest: FloatArray) -> int:
    """Return the majority class of the k smallest finite `distances`, in the 2 x k `nearest`."""
    k = nearest.shape[1]
    neighbor_count, max_distance = 0, np.float32(np.inf)
    for other in range(len(y)):
        distance = distances[other]
        if distance < max_distance:
            neighbor_count = min(neighbor_count + 1, k)
            rank = neighbor_count - 1
            while rank > 0 and distance < nearest[0, rank - 1]:
                nearest[0, rank], nearest[1, rank] = nearest[0, rank - 1], nearest[1, rank - 1]
                rank -= 1
            nearest[0, rank], nearest[1, rank] = distance, y[other]
            if neighbor_count == k:
                max_distance = nearest[0, k - 1]
    # With fewer than k neighbours, an odd number vote, so that they cannot tie.
    voter_count, one_count = neighbor_count - (neighbor_count + 1) % 2, 0
    for rank in range(voter_count):
        one_count += int(nearest[1, rank])
    return int(2 * one_count > max(voter_count, 0))
