"""False discovery rates."""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray

SIGNIFICANT_Q = 0.05


def benjamini_hochberg(p: FloatArray) -> FloatArray:
    """Adjusted p-values. Missing ones stay missing and do not count as tests."""
    p = np.asarray(p, np.float64)
    tested = np.flatnonzero(~np.isnan(p))
    descending = tested[np.argsort(-p[tested])]
    q = np.full(p.shape, np.nan)
    q[descending] = np.minimum.accumulate(
        p[descending] * (len(descending) / np.arange(len(descending), 0, -1))
    )
    return q


def combine_by_simes(p: FloatArray, group_ids: IntArray, group_count: int) -> FloatArray:
    """Return Simes' p-value of each group, from its non-missing `p`; NaN for a group with none."""
    order = np.lexsort((p, group_ids))
    order = order[~np.isnan(p[order])]
    groups = group_ids[order]
    sizes = np.bincount(groups, minlength=group_count)
    ranks = 1 + np.arange(len(order)) - (np.cumsum(sizes) - sizes)[groups]
    combined = np.full(group_count, np.nan)
    np.fmin.at(combined, groups, p[order] * sizes[groups] / ranks)
    return combined
