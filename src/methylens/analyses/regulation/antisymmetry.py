"""Ranking, fitting and prediction for models in which p(A, B) = 1 - p(B, A)."""

import numpy as np

from methylens.features.table import ContrastReversal
from methylens.models.protocol import FittedModel, predict_log_odds
from methylens.models.registry import BINARY_CLASSIFIERS
from methylens.models.tree.forest import fit_forest
from methylens.models.votes import BinaryForestModel
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.selection.reduction import FeatureRanking, Reduction, fit_ranking

MAX_DOUBLED_ROWS = 1_000
TREE_COUNT = 50
"""Half the default, because each tree votes on both contrasts."""


def augment_contrasts(contrasts: FloatArray, y: IntArray) -> tuple[FloatArray, IntArray]:
    """Stack the rows of both `contrasts`, with the opposite labels for the reversed one.

    A feature that does not depend on the order of the groups then has no relevance. Beyond
    `MAX_DOUBLED_ROWS`, each contrast gives half of each class, which halves the fit time.
    """
    forward = reverse = np.arange(len(y))
    if len(y) > MAX_DOUBLED_ROWS:
        forward, reverse = (np.argsort(y, kind="stable")[start::2] for start in (0, 1))
    labels = np.append(y[forward], 1 - y[reverse])
    return np.vstack([contrasts[0, forward], contrasts[1, reverse]]), labels


def rank_features(
    x: FloatArray, y: IntArray, reversal: ContrastReversal, selector: str, sizes: tuple[str, ...]
) -> FeatureRanking:
    """Apply `fit_ranking` to both contrasts of `x`."""
    x, y = augment_contrasts(reversal.stack_contrasts(x, np.arange(x.shape[1])), y)
    return fit_ranking(x, y, selector, sizes)


def reduce_contrasts(reduction: Reduction, x: FloatArray, reversal: ContrastReversal) -> FloatArray:
    """Return 2 x rows x outputs of `reduction`: for A against B, and for B against A."""
    return reduction.transform_selected(reversal.stack_contrasts(x, reduction.columns))


def fit_classifier(name: str, contrasts: FloatArray, y: IntArray, seed: int) -> FittedModel:
    """Fit the classifier `name` to the output of `reduce_contrasts`.

    Logistic regression and the forest train on both contrasts, which keeps them sensitive to small
    differences. The others train on the observed one: boosting transfers better so, and the SVMs
    and kNN would take four times as long.
    """
    if name not in ("logistic", "forest"):
        return BINARY_CLASSIFIERS[name].fit(contrasts[0], y, 2, seed)
    x, y = augment_contrasts(contrasts, y)
    if name == "forest":
        return BinaryForestModel(fit_forest(x, y, n_trees=TREE_COUNT, seed=seed))
    return BINARY_CLASSIFIERS[name].fit(x, y, 2, seed)


def predict_antisymmetric(model: FittedModel, contrasts: FloatArray) -> FloatArray:
    """Return the part of the log-odds that changes sign between the two `contrasts`."""
    forward, reverse = (predict_log_odds(model, x) for x in contrasts)
    return (forward - reverse) / 2
