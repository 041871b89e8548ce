"""For each selected feature, the unselected ones that correlate most with it."""

import numpy as np

from methylens.models.scaling import fit_standard_scaler
from methylens.runtime.arrays import FloatArray, IntArray, SharedRows
from methylens.runtime.parallel import Workers, split_range

SUBSTITUTE_COUNT = 3

_VALUES_PER_BLOCK = 2_000_000


def find_substitutes(
    values: FloatArray, selected: IntArray, candidates: IntArray, workers: Workers
) -> tuple[IntArray, FloatArray]:
    """Return selected x `SUBSTITUTE_COUNT` rows of `values` and their squared correlations.

    `values` is features x samples; a missing value counts as the mean, which lowers a correlation.
    There are fewer columns if there are fewer `candidates`. Ties go to the earlier candidate.
    """
    block_size = 1 + _VALUES_PER_BLOCK // max(values.shape[1], len(selected))
    blocks = [candidates[block] for block in split_range(len(candidates), block_size)]
    shared = {"values": SharedRows(values), "targets": _standardize_rows(values[selected])}
    outputs = workers.map(_correlate_block, blocks, label="Finding substitutes", shared=shared)
    if not outputs:
        return np.empty((len(selected), 0), np.int64), np.empty((len(selected), 0))
    rows, squares = (np.hstack(arrays) for arrays in zip(*outputs, strict=True))
    return _take_largest(rows, squares)


def _standardize_rows(rows: FloatArray) -> FloatArray:
    scaled = fit_standard_scaler(rows.T).transform(rows.T).T
    return np.where(np.isnan(scaled), 0, scaled / np.float32(np.sqrt(rows.shape[1])))


def _correlate_block(
    rows: IntArray, *, values: SharedRows, targets: FloatArray
) -> tuple[IntArray, FloatArray]:
    squares = np.square(targets @ _standardize_rows(values.take(rows)).T)
    return _take_largest(np.broadcast_to(rows, squares.shape), squares)


def _take_largest(rows: IntArray, squares: FloatArray) -> tuple[IntArray, FloatArray]:
    """Overwrites `squares`. A few passes of `argmax` are much faster than a partition."""
    targets, best_rows, best_squares = np.arange(len(squares)), [], []
    for _ in range(min(SUBSTITUTE_COUNT, squares.shape[1])):
        columns = squares.argmax(1)
        best_rows.append(rows[targets, columns])
        best_squares.append(squares[targets, columns])
        squares[targets, columns] = -1
    return np.column_stack(best_rows), np.column_stack(best_squares)
