"""Forward selection with 1, 3 or 5 nearest neighbours.

The squared distances over the selected features are stored, and a candidate's are added on the fly.
A class wins a vote of 2h - 1 exactly when its h-th nearest neighbour is nearer than the other's, so
a scan needs only each class's running minima, which vectorise across the query samples.
"""

import numpy as np

from methylens.models.neighbors.knn import vote_neighbors
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel
from methylens.selection.forward.search import (
    advance_search,
    create_search,
    get_candidates,
    get_selected,
    submit_candidate,
)

LANE_COUNT = 16
ROW_GROUP_SIZE = 4


@kernel
def select_forward_knn(x: FloatArray, y: IntArray, folds: IntArray, k: int) -> IntArray:
    """Return the selected features in order of entry. `k` is 1, 3 or 5."""
    sample_count, majority = len(y), (k + 1) // 2
    column_count = sample_count + -sample_count % LANE_COUNT
    sample_rows, class_boundary, row_count = _assign_rows(y)
    distances = np.full((row_count, column_count), np.inf, np.float32)
    for sample in range(sample_count):
        row, fold = distances[sample_rows[sample]], folds[sample]
        for other in range(sample_count):
            row[other] = np.inf if folds[other] == fold else 0
    column_values, row_values = np.zeros(column_count, np.float32), np.zeros(row_count, np.float32)
    minima, tie_distances = (
        np.empty((6, column_count), np.float32),
        np.empty(column_count, np.float32),
    )
    nearest = np.empty((2, k), np.float32)

    search = create_search(len(x))
    while advance_search(search):
        if len(get_selected(search)):
            _scatter_values(x[get_selected(search)[-1]], sample_rows, column_values, row_values)
            for index in range(row_count):
                _add_squared_differences(
                    distances[index], column_values, row_values[index], distances[index]
                )
        for feature in get_candidates(search):
            _scatter_values(x[feature], sample_rows, column_values, row_values)
            _scan_minima(
                distances[:class_boundary],
                column_values,
                row_values[:class_boundary],
                majority,
                minima[:3],
            )
            _scan_minima(
                distances[class_boundary:],
                column_values,
                row_values[class_boundary:],
                majority,
                minima[3:],
            )
            nearest_zero, nearest_one = minima[majority - 1], minima[majority + 2]
            error_count, tie_count = 0, 0
            for sample in range(sample_count):
                error_count += (nearest_zero[sample] != nearest_one[sample]) & (
                    (nearest_one[sample] < nearest_zero[sample]) != y[sample]
                )
                tie_count += nearest_zero[sample] == nearest_one[sample]
            for sample in range(sample_count if tie_count else 0):
                if nearest_zero[sample] == nearest_one[sample]:
                    _add_squared_differences(
                        distances[sample_rows[sample]],
                        column_values,
                        column_values[sample],
                        tie_distances,
                    )
                    error_count += vote_neighbors(tie_distances, y, nearest) != y[sample]
            submit_candidate(search, feature, error_count)
    return get_selected(search)


@kernel
def _assign_rows(y: IntArray) -> tuple[IntArray, int, int]:
    """Return each sample's row (class 0 first), class 1's first row, and the padded row count."""
    zero_count = 0
    for label in y:
        zero_count += label == 0
    class_boundary = zero_count + -zero_count % ROW_GROUP_SIZE
    sample_rows = np.empty(len(y), np.int64)
    zero_row, one_row = 0, class_boundary
    for sample in range(len(y)):
        sample_rows[sample] = one_row if y[sample] else zero_row
        zero_row, one_row = zero_row + 1 - y[sample], one_row + y[sample]
    return sample_rows, class_boundary, one_row + -one_row % ROW_GROUP_SIZE


@inline_kernel
def _scatter_values(
    values: FloatArray, sample_rows: IntArray, column_values: FloatArray, row_values: FloatArray
) -> None:
    for sample in range(len(values)):
        column_values[sample] = row_values[np.uint64(sample_rows[sample])] = values[sample]


@inline_kernel
def _add_squared_differences(
    distances: FloatArray, values: FloatArray, query_value: float, total: FloatArray
) -> None:
    for index in range(len(values)):
        difference = values[index] - query_value
        total[index] = distances[index] + difference * difference


@kernel
def _scan_minima(
    distances: FloatArray,
    column_values: FloatArray,
    row_values: FloatArray,
    majority: int,
    minima: FloatArray,
) -> None:
    """Write each column's `majority` smallest distances, with the candidate, to `minima`."""
    first, second, third = minima[0], minima[1], minima[2]
    for index in range(len(column_values)):
        first[index] = second[index] = third[index] = np.inf
    for row_group in range(np.uint64(len(row_values) // ROW_GROUP_SIZE)):
        rows = (4 * row_group, 4 * row_group + 1, 4 * row_group + 2, 4 * row_group + 3)
        row_group_values = (
            row_values[rows[0]],
            row_values[rows[1]],
            row_values[rows[2]],
            row_values[rows[3]],
        )
        if majority == 1:
            for index in range(len(column_values)):
                a, b, c, d = _compute_row_group(
                    distances, rows, row_group_values, index, column_values[index]
                )
                first[index] = _take_minimum(
                    first[index], _take_minimum(_take_minimum(a, b), _take_minimum(c, d))
                )
        else:
            for index in range(len(column_values)):
                a, b, c, d = _compute_row_group(
                    distances, rows, row_group_values, index, column_values[index]
                )
                best = _insert_sorted((first[index], second[index], third[index]), a)
                first[index], second[index], third[index] = _insert_sorted(
                    _insert_sorted(_insert_sorted(best, b), c), d
                )


@inline_kernel
def _compute_row_group(
    distances: FloatArray,
    rows: tuple[int, ...],
    row_values: tuple[float, ...],
    index: int,
    value: float,
) -> tuple[float, float, float, float]:
    a, b, c, d = (
        value - row_values[0],
        value - row_values[1],
        value - row_values[2],
        value - row_values[3],
    )
    return (
        distances[np.uint64(rows[0]), index] + a * a,
        distances[np.uint64(rows[1]), index] + b * b,
        distances[np.uint64(rows[2]), index] + c * c,
        distances[np.uint64(rows[3]), index] + d * d,
    )


@inline_kernel
def _insert_sorted(best: tuple[float, float, float], value: float) -> tuple[float, float, float]:
    """Return the three smallest of a sorted triple and `value`."""
    return (
        _take_minimum(best[0], value),
        _take_minimum(best[1], _take_maximum(best[0], value)),
        _take_minimum(best[2], _take_maximum(best[1], value)),
    )


@inline_kernel
def _take_minimum(a: float, b: float) -> float:
    # Without abs, a running minimum compiles to a masked store, which is slow on AMD processors.
    return abs(a if a < b else b)


@inline_kernel
def _take_maximum(a: float, b: float) -> float:
    return a if a > b else b
