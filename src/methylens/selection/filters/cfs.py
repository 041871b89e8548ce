"""Correlation-based feature selection (Hall 1999), with Weka's default search."""

import bisect

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats.discretise import (
    BinnedFeatures,
    compute_mutual_information,
    discretise_features,
)

MAX_STALE_EXPANSIONS = 5
MIN_IMPROVEMENT = 1e-5
EPSILON = 1e-6


def select_cfs(x: FloatArray, y: IntArray, *, length: int | None = None) -> tuple[IntArray, int]:
    """Select features by best-first search on Σ su(f, class) / sqrt(k + 2 Σ su(f, g)).

    su is the symmetric uncertainty of binned features. After the search, a feature is added if it
    predicts the class better than it predicts any selected feature.

    Parameters
    ----------
    x, y
        Samples x features, with NaN for missing, and integer labels from 0.
    length
        Truncate the order, or extend it greedily, to this many features.

    Returns
    -------
    tuple
        Column indices in order of entry, and the number that CFS itself selects.
    """
    correlations = _Correlations(discretise_features(x, y))
    selected = _add_locally_predictive(correlations, _search_best_first(correlations))
    cfs_count = len(selected)
    length = cfs_count if length is None else length
    selected = _continue_greedily(correlations, selected, min(length, len(correlations.features)))
    order = correlations.features[np.array(selected, np.int64)]
    uninformative = np.setdiff1d(np.arange(x.shape[1]), correlations.features)
    return np.concatenate([order, uninformative])[:length], cfs_count


class _Correlations:
    """Symmetric uncertainties among the features that are informative about the class."""

    def __init__(self, binned: BinnedFeatures) -> None:
        self._binned = binned
        self._rows: dict[int, FloatArray] = {}
        class_feature = len(binned.first) - 2
        relevance = self._compute_uncertainty(class_feature, np.arange(class_feature))
        self.features = np.flatnonzero(relevance > EPSILON)
        self.relevance = relevance[self.features]

    def get_row(self, feature: int) -> FloatArray:
        if feature not in self._rows:
            row = self._compute_uncertainty(self.features[feature], self.features)
            # Weka counts an independent pair as fully redundant.
            self._rows[feature] = np.where(row > EPSILON, row, 1.0)
        return self._rows[feature]

    def _compute_uncertainty(self, feature: int, others: IntArray) -> FloatArray:
        mutual_information, entropy, other_entropies = compute_mutual_information(
            self._binned, feature, others
        )
        return 2 * mutual_information / np.maximum(entropy + other_entropies, EPSILON)


class _Subset:
    """Selected features, with the sums that give the score of adding any other."""

    def __init__(self, correlations: _Correlations, members: list[int]) -> None:
        self._correlations = correlations
        self.members: list[int] = []
        self._relevance, self._redundancy = 0.0, 0.0
        self._redundancy_by_feature = np.zeros(len(correlations.features))
        for member in members:
            self.add_feature(member)

    def add_feature(self, feature: int) -> None:
        self.members.append(feature)
        self._relevance += self._correlations.relevance[feature]
        self._redundancy += 1 + 2 * self._redundancy_by_feature[feature]
        self._redundancy_by_feature += self._correlations.get_row(feature)

    def score_additions(self) -> FloatArray:
        relevance = self._relevance + self._correlations.relevance
        scores = relevance / np.sqrt(self._redundancy + 1 + 2 * self._redundancy_by_feature)
        scores[self.members] = -np.inf
        return scores


def _search_best_first(correlations: _Correlations) -> list[int]:
    best: list[int] = []
    best_score, stale_expansions = 0.0, 0
    frontier: list[tuple[float, list[int]]] = [(0.0, [])]
    while frontier and stale_expansions < MAX_STALE_EXPANSIONS:
        members = frontier.pop(0)[1]
        scores = _Subset(correlations, members).score_additions()
        stale_expansions += 1
        for feature in np.flatnonzero(scores > best_score + MIN_IMPROVEMENT).tolist():
            if scores[feature] > best_score + MIN_IMPROVEMENT:
                best, best_score, stale_expansions = [*members, feature], scores[feature], 0
        expansion_count = min(MAX_STALE_EXPANSIONS, len(scores) - len(members))
        for feature in np.argsort(-scores, kind="stable")[:expansion_count]:
            bisect.insort(frontier, (-scores[feature], [*members, feature]), key=lambda e: e[0])
        del frontier[MAX_STALE_EXPANSIONS:]
    return best


def _add_locally_predictive(correlations: _Correlations, selected: list[int]) -> list[int]:
    selected = list(selected)
    max_correlations = np.zeros(len(correlations.features))
    for member in selected:
        max_correlations = np.maximum(max_correlations, correlations.get_row(member))
    for feature in np.argsort(-correlations.relevance, kind="stable"):
        if max_correlations[feature] <= correlations.relevance[feature] and feature not in selected:
            selected.append(feature)
            max_correlations = np.maximum(max_correlations, correlations.get_row(feature))
    return selected


def _continue_greedily(correlations: _Correlations, selected: list[int], length: int) -> list[int]:
    subset = _Subset(correlations, selected)
    while len(subset.members) < length:
        subset.add_feature(int(subset.score_additions().argmax()))
    return subset.members
