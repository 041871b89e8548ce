"""Pearson correlation where values may be missing."""

import numpy as np

from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.runtime.jit import kernel, vector_kernel


@kernel
def find_variable_rows(rows: FloatArray) -> BoolArray:
    """Return a mask of the rows that have at least two distinct observed values."""
    is_variable = np.zeros(len(rows), np.bool_)
    for row in range(len(rows)):
        first = np.nan
        for column in range(rows.shape[1]):
            first = first if first == first else rows[row, column]
            if abs(rows[row, column] - first) > 0:
                is_variable[row] = True
                break
    return is_variable


@vector_kernel
def correlate_rows(rows: FloatArray, target: FloatArray, column_mask: BoolArray) -> FloatArray:
    """Return each row's correlation with `target`, over its observed columns in `column_mask`.

    It is 0 where either is constant.
    """
    result = np.zeros(len(rows))
    for row in range(len(rows)):
        n = x = y = xx = yy = xy = 0.0
        for column in range(len(target)):
            is_included = column_mask[column] & (rows[row, column] == rows[row, column])
            a = np.float64(rows[row, column]) if is_included else 0.0
            b = np.float64(target[column]) if is_included else 0.0
            n, x, y = n + is_included, x + a, y + b
            xx, yy, xy = xx + a * a, yy + b * b, xy + a * b
        variance_x, variance_y = n * xx - x * x, n * yy - y * y
        if variance_x > 1e-12 * n * xx and variance_y > 1e-12 * n * yy:
            result[row] = (n * xy - x * y) / np.sqrt(variance_x * variance_y)
    return result
