"""Nearest-neighbour errors of one feature subset after another, on the same samples.

Distances are flattened, with a row per voter and a column per sample, so that adding a feature is
one long vector loop. A class wins a vote of 2h - 1 exactly when its h-th nearest neighbour is
nearer than the other's, so each class's three smallest distances in a column decide it.
"""

from typing import NamedTuple

import numpy as np

from methylens.models.neighbors.knn import vote_neighbors
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel

MAX_CACHED_DIFFERENCES = 1 << 22
LANE_COUNT = 8


class SubsetWorkspace(NamedTuple):
    """The data, each sample's voter row (class 0 first, up to `class_boundary`), and buffers.

    `exclusions` is infinite where a sample may not vote for another. `differences` holds squared
    differences for as many features as fit in `MAX_CACHED_DIFFERENCES`; its last row is a buffer.
    """

    x: FloatArray
    y: IntArray
    sample_rows: IntArray
    class_boundary: int
    exclusions: FloatArray
    differences: FloatArray
    distances: FloatArray
    minima: FloatArray
    column: FloatArray
    nearest: FloatArray


def create_subset_workspace(
    x: FloatArray, y: IntArray, groups: IntArray, k: int
) -> SubsetWorkspace:
    """Samples of one group do not vote for each other; with empty `groups`, all samples vote."""
    size = len(y)
    voters = np.argsort(y, kind="stable")
    width = size + -size % LANE_COUNT
    exclusions = np.zeros((size, width), np.float32)
    if len(groups):
        exclusions[:, :size][groups[voters, None] == groups] = np.inf
    cached = x[: MAX_CACHED_DIFFERENCES // size**2]
    differences = np.zeros((len(cached) + 1, size, width), np.float32)
    differences[:-1, :, :size] = np.square(cached[:, None, :] - cached[:, voters, None])
    return SubsetWorkspace(
        x=x,
        y=y,
        sample_rows=np.argsort(voters),
        class_boundary=int(size - y.sum()),
        exclusions=exclusions.ravel(),
        differences=differences.reshape(len(differences), -1),
        distances=np.empty(size * width, np.float32),
        minima=np.empty((6, width), np.float32),
        column=np.empty(size, np.float32),
        nearest=np.empty((2, k), np.float32),
    )


@kernel
def count_subset_errors(workspace: SubsetWorkspace, features: IntArray, feature_count: int) -> int:
    """Count the kNN errors on the first `feature_count` of `features`, which are ascending."""
    y, differences, distances, minima = (
        workspace.y,
        workspace.differences,
        workspace.distances,
        workspace.minima,
    )
    size, scratch_row, vote_rank = len(y), len(differences) - 1, workspace.nearest.shape[1] // 2
    for index in range(len(distances)):
        distances[index] = workspace.exclusions[index]
    position = 0
    while position + 1 < feature_count and features[position + 1] < scratch_row:
        first, second = np.uint64(features[position]), np.uint64(features[position + 1])
        for index in range(len(distances)):
            distances[index] = (
                distances[index] + differences[first, index] + differences[second, index]
            )
        position += 2
    for remaining in range(position, feature_count):
        if features[remaining] >= scratch_row:
            _fill_differences(workspace.x, features[remaining], workspace.sample_rows, differences)
        first = np.uint64(min(features[remaining], scratch_row))
        for index in range(len(distances)):
            distances[index] += differences[first, index]

    _find_three_minima(distances, 0, workspace.class_boundary, minima, 0)
    _find_three_minima(distances, workspace.class_boundary, size, minima, 3)
    error_count, tie_count = 0, 0
    for sample in range(size):
        nearest_zero, nearest_one = minima[vote_rank, sample], minima[3 + vote_rank, sample]
        error_count += (nearest_zero != nearest_one) & ((nearest_one < nearest_zero) != y[sample])
        tie_count += nearest_zero == nearest_one
    for sample in range(size if tie_count else 0):
        if minima[vote_rank, sample] == minima[3 + vote_rank, sample]:
            for other in range(size):
                workspace.column[other] = distances[
                    workspace.sample_rows[other] * minima.shape[1] + sample
                ]
            error_count += vote_neighbors(workspace.column, y, workspace.nearest) != y[sample]
    return error_count


@inline_kernel
def _fill_differences(
    x: FloatArray, feature: int, sample_rows: IntArray, differences: FloatArray
) -> None:
    scratch_row, row = np.uint64(len(differences) - 1), np.uint64(feature)
    for voter in range(len(sample_rows)):
        first, voter_value = (
            np.uint64(sample_rows[voter] * (differences.shape[1] // len(sample_rows))),
            x[row, voter],
        )
        for sample in range(np.uint64(len(sample_rows))):
            difference = x[row, sample] - voter_value
            differences[scratch_row, first + sample] = difference * difference


@inline_kernel
def _find_three_minima(
    distances: FloatArray, start: int, stop: int, minima: FloatArray, first_row: int
) -> None:
    size = np.uint64(minima.shape[1])
    for sample in range(size):
        minima[first_row, sample] = minima[first_row + 1, sample] = minima[
            first_row + 2, sample
        ] = np.inf
    for row in range(np.uint64(start), np.uint64(stop)):
        for sample in range(size):
            value = distances[row * size + sample]
            a, b, c = (
                minima[first_row, sample],
                minima[first_row + 1, sample],
                minima[first_row + 2, sample],
            )
            minima[first_row, sample] = a if a < value else value
            value = a if a > value else value
            minima[first_row + 1, sample] = b if b < value else value
            value = b if b > value else value
            minima[first_row + 2, sample] = c if c < value else value
