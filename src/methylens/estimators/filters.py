"""Deterministic filters as scikit-learn selectors."""

import numpy as np

from methylens.estimators.base import RankedSelector
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import check_range
from methylens.runtime.parallel import SERIAL
from methylens.selection.filters.cfs import select_cfs
from methylens.selection.filters.gain_ratio import compute_gain_ratio
from methylens.selection.filters.relieff import compute_relieff
from methylens.selection.rankers import rank_all_features


class ReliefFSelector(RankedSelector):
    """Keep the features that best separate the classes of neighbouring samples (ReliefF).

    Parameters
    ----------
    {n_features}
    neighbours : int
        Number of nearest samples of each class.

    Attributes
    ----------
    {selected_}
    scores_ : ndarray
        Each feature's ReliefF weight.
    """

    def __init__(self, n_features: int = 20, *, neighbours: int = 10):
        self.n_features = n_features
        self.neighbours = neighbours

    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        check_range(self.neighbours, "neighbours", 1)
        self.scores_ = compute_relieff(values.T, y, neighbours=self.neighbours)
        return _select_highest(self.scores_, self.n_features)


class GainRatioSelector(RankedSelector):
    """Keep the features of highest gain ratio.

    Parameters
    ----------
    {n_features}

    Attributes
    ----------
    {selected_}
    scores_ : ndarray
        Each feature's gain ratio.
    """

    def __init__(self, n_features: int = 20):
        self.n_features = n_features

    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        self.scores_ = compute_gain_ratio(values.T, y)
        return _select_highest(self.scores_, self.n_features)


class CFSSelector(RankedSelector):
    """Keep features that predict the class but not each other (correlation-based selection).

    Attributes
    ----------
    {selected_}
    """

    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        return select_cfs(values.T, y)[0]


class NonredundantSelector(RankedSelector):
    """Keep the betas that jointly best separate the classes.

    Parameters
    ----------
    {n_features}

    Attributes
    ----------
    {selected_}
    """

    def __init__(self, n_features: int = 20):
        self.n_features = n_features

    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        check_range(self.n_features, "n_features", 1)
        rankings = rank_all_features(values, y, ["nonredundant"], self.n_features, 0, SERIAL)
        return rankings["nonredundant"].order[: self.n_features]


def _select_highest(scores: FloatArray, count: int) -> IntArray:
    check_range(count, "n_features", 1)
    return np.argsort(-scores, kind="stable")[:count]
