"""Principal component scores of a large matrix, without a copy of its training rows."""

import numpy as np

from methylens.models.pca import fit_pca
from methylens.runtime.arrays import BoolArray, FloatArray

_OVERSAMPLING = 24


def project_on_components(
    values: FloatArray,
    train_mask: BoolArray,
    component_count: int,
    iteration_count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Return every row's scores on the leading principal components of the training rows.

    Subspace iteration (Halko et al. 2011) reduces the columns, and `fit_pca` does the rest. The
    result is exact when there are few rows or few columns.
    """
    rows = np.flatnonzero(train_mask)
    rank = min(component_count + _OVERSAMPLING, values.shape[1], len(rows))
    center = (train_mask / len(rows)).astype(np.float32) @ values
    directions = (values[rng.permutation(rows)[:rank]] - center).T
    if rank == values.shape[1]:
        directions = np.eye(rank, dtype=np.float32)
    for _ in range(iteration_count if rank < min(values.shape[1], len(rows)) else 0):
        basis = np.linalg.qr(directions)[0]
        scores = (values @ basis - center @ basis) * train_mask[:, None]
        directions = values.T @ scores - np.outer(center, scores.sum(0))
    basis = np.linalg.qr(directions)[0]
    scores = values @ basis - center @ basis
    axes = fit_pca(scores[rows].astype(np.float64), component_count).axes
    return scores @ axes.T.astype(np.float32) if len(axes) else scores[:, :1]
