"""A two-class k-nearest-neighbour classifier with k = √n."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from methylens.models.svm.kernel_classifier import BLOCK_ROWS, compute_mean_squared_distances
from methylens.models.votes import score_votes
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.parallel import split_range


@dataclass(frozen=True)
class NeighborVoter:
    """A `FittedModel` that holds its training samples."""

    vectors: FloatArray
    labels: IntArray
    neighbor_count: int

    def predict_scores(self, x: FloatArray) -> FloatArray:
        k, fractions = self.neighbor_count, []
        for rows in split_range(len(x), BLOCK_ROWS):
            distances = compute_mean_squared_distances(x[rows], self.vectors)
            # Every sample that ties with the k-th neighbour votes.
            is_neighbor = distances <= np.partition(distances, k - 1)[:, k - 1 : k] + 1e-9
            fractions.append(is_neighbor @ self.labels / is_neighbor.sum(axis=1))
        return score_votes(np.concatenate(fractions), k)

    def to_arrays(self) -> dict[str, Array]:
        count = np.array([self.neighbor_count])
        return {"vectors": self.vectors, "labels": self.labels, "neighbours": count}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["vectors"], arrays["labels"], int(arrays["neighbours"][0]))


def fit_neighbor_voter(x: FloatArray, y: IntArray) -> NeighborVoter:
    """Return the model of `x` (samples x features, no NaN) and labels `y`, 0 or 1."""
    return NeighborVoter(x, y, int(len(y) ** 0.5) | 1)
