"""Gene profiles: one row of values over the samples for each gene."""

from typing import NamedTuple

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import vector_kernel
from methylens.runtime.parallel import split_range

_BLOCK_VALUES = 1 << 18


class View(NamedTuple):
    """One assay: genes x samples, float32, with no NaN and no constant gene."""

    values: FloatArray
    is_beta: bool = True


def split_rows(values: FloatArray) -> list[slice]:
    """Return row blocks that fit in the CPU cache."""
    return split_range(len(values), max(1, _BLOCK_VALUES // values.shape[1]))


def normalize_rows(values: FloatArray) -> FloatArray:
    """Return centred rows of unit norm, whose dot products are Pearson correlations."""
    normalized = np.empty(values.shape, np.float32)
    for rows in split_rows(values):
        block = np.subtract(values[rows], values[rows].mean(1, keepdims=True), out=normalized[rows])
        norms = np.sqrt(np.einsum("ij,ij->i", block, block))
        block /= np.where(norms > 0, norms, 1)[:, None]
    return normalized


@vector_kernel
def write_z_scores(values: FloatArray, output: FloatArray, columns: IntArray) -> None:
    """Scale each row of `values` to mean 0 and variance 1, into these `columns` of `output`."""
    for row in range(len(values)):
        total, squares = 0.0, 0.0
        for index in range(len(columns)):
            total += values[row, index]
        mean = np.float32(total / len(columns))
        for index in range(len(columns)):
            squares += (values[row, index] - mean) * (values[row, index] - mean)
        scale = np.float32(np.sqrt(len(columns) / squares) if squares > 0 else 1)
        for index in range(len(columns)):
            output[row, np.uint32(columns[index])] = (values[row, index] - mean) * scale


def standardize_rows(scores: FloatArray) -> FloatArray:
    """Scale each row to mean 0 and variance 1, in place."""
    write_z_scores(scores, scores, np.arange(scores.shape[1]))
    return scores
