"""Greedy correlation-based feature selection with Pearson's r."""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray

REDUNDANCY_ROWS = 1_000
"""Correlations between features are estimated from at most this many rows."""


def rank_by_correlation(x: FloatArray, y: IntArray, count: int) -> IntArray:
    """Rank features by forward selection on Hall's score, Σ |r(f, y)| / sqrt(k + 2 Σ |r(f, g)|).

    This is CFS with Pearson's r instead of binned information, so weak features are ranked too.

    Parameters
    ----------
    x, y
        Samples x features without NaN, and labels 0 or 1.
    count
        Number of features to rank.

    Returns
    -------
    numpy.ndarray
        Column indices in order of entry.
    """
    target = _normalize_columns(y[:, None].astype(np.float32))[:, 0]
    relevance = np.abs(target @ _normalize_columns(x))
    subsample = _normalize_columns(x[:: 1 + len(y) // REDUNDANCY_ROWS])
    redundancy = np.zeros(x.shape[1])
    order: list[int] = []
    total_relevance, total_redundancy = 0.0, 0.0
    for _ in range(count):
        scores = (total_relevance + relevance) / np.sqrt(total_redundancy + 1 + 2 * redundancy)
        scores[order] = -1
        best = int(scores.argmax())
        order.append(best)
        total_relevance += relevance[best]
        total_redundancy = total_redundancy + 1 + 2 * redundancy[best]
        redundancy += np.abs(subsample[:, best] @ subsample)
    return np.array(order, np.int64)


def _normalize_columns(x: FloatArray) -> FloatArray:
    centered = x - x.mean(axis=0)
    centered /= np.sqrt(np.einsum("ij,ij->j", centered, centered)).clip(1e-12)
    return centered
