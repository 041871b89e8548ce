"""Recursive feature elimination (Guyon et al. 2002) by ridge multinomial regression."""

import numpy as np

from methylens.models.linear.elastic_net import (
    L2,
    build_design,
    get_path_tolerance,
    minimize_objective,
)
from methylens.runtime.arrays import FloatArray, IntArray

_SMALL_COUNT = 100
_LARGE_KEEP_FRACTION, _SMALL_KEEP_FRACTION = 0.5, 0.85


def rank_by_elimination(scaled: FloatArray, y: IntArray) -> IntArray:
    """Order the columns of `scaled` (standardised, no NaN) from the last eliminated to the first.

    Each round refits from a warm start, and drops the features with the smallest weights.
    """
    order, count = np.arange(scaled.shape[1]), scaled.shape[1]
    design, labels = build_design(scaled), np.array(y, np.int64)
    weights = np.zeros((len(design), labels.max() + 1), np.float32)
    while count > 1:
        # The penalty grows with the features, so that weights reflect signal that they share.
        l2 = L2 * max(1.0, 2 * count / _SMALL_COUNT)
        minimize_objective(design, labels, weights.ravel(), 0.0, l2, get_path_tolerance(count))
        by_weight = np.argsort(-(weights[1:] ** 2).sum(1), kind="stable")
        order[:count] = order[by_weight]
        count = int(
            count * (_LARGE_KEEP_FRACTION if count > _SMALL_COUNT else _SMALL_KEEP_FRACTION)
        )
        rows = np.append(0, 1 + by_weight[:count])
        design, weights = design[rows], weights[rows]
    return order
