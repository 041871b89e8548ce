"""The held-out contribution of each family and segment, and clusters of correlated features."""

import numpy as np
import pandas as pd
from scipy.special import expit

from methylens.analyses.regulation.pipeline import Pipeline
from methylens.features.table import FeatureTable
from methylens.models.linear.logistic_regression import fit_logistic_regression
from methylens.models.protocol import compute_prior_log_odds
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.seeds import create_rng
from methylens.selection.reduction import fit_ranking, fit_standardization

GROUP_MODEL_SIZE = "16"
MAX_CLUSTERED_FEATURES = 60
CLUSTER_CORRELATION = 0.5

type FeatureGroups = dict[tuple[str, str], IntArray]


def group_features(columns: pd.DataFrame) -> FeatureGroups:
    """Return the column indices of each family and of each segment."""
    return {
        (grouping, str(name)): np.flatnonzero(columns[grouping] == name)
        for grouping in ("family", "segment")
        for name in columns[grouping].unique()
    }


def score_alone(
    x: FloatArray, y: IntArray, test: FloatArray, groups: list[IntArray], prior: float
) -> FloatArray:
    """Return groups x test rows of probabilities, from a logistic model of each group."""
    log_odds = []
    for columns in groups:
        train = x.take(columns, axis=1)
        reduction = fit_ranking(train, y, "correlation", (GROUP_MODEL_SIZE,)).reduction
        model = fit_logistic_regression(reduction.transform(train), y, reduction.output_count)
        log_odds.append(model.predict_log_odds(reduction.transform(test.take(columns, axis=1))))
    return expit(np.array(log_odds) - compute_prior_log_odds(y) + prior)


def score_permuted(
    pipeline: Pipeline,
    contrasts: FloatArray,
    groups: list[IntArray],
    unpermuted: FloatArray,
    seed: int,
) -> FloatArray:
    """Return groups x test rows of probabilities, with each group permuted among the rows.

    `contrasts` is 2 x test rows x the pipeline's features: A against B, and B against A.
    """
    permuted = contrasts[:, create_rng(seed, "scramble").permutation(contrasts.shape[1])]
    masks = [np.isin(pipeline.reduction.columns, columns) for columns in groups]
    return np.array(
        [
            pipeline.predict_probability(np.where(mask, permuted, contrasts))
            if mask.any()
            else unpermuted
            for mask in masks
        ]
    )


def cluster_features(table: FeatureTable, selected: IntArray) -> pd.DataFrame:
    """Return the absolute correlations of the first `selected`, clustered by average linkage."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    selected = selected[:MAX_CLUSTERED_FEATURES]
    values = table.values.take(selected, axis=1)
    reduction = fit_standardization(values)
    correlations, order, clusters = np.ones((1, 1)), np.zeros(1, int), np.ones(1, int)
    if reduction.output_count > 1:
        correlations = np.abs(np.corrcoef(reduction.transform(values), rowvar=False)).round(6)
        tree = hierarchy.linkage(squareform(1 - correlations, checks=False), "average")
        order = hierarchy.leaves_list(tree)
        clusters = hierarchy.fcluster(tree, 1 - CLUSTER_CORRELATION, "distance")
    rows = table.columns.iloc[selected[reduction.columns][order]][["feature", "family", "segment"]]
    rows = rows.reset_index(drop=True).assign(cluster=pd.factorize(clusters[order])[0] + 1)
    matrix = pd.DataFrame(correlations[np.ix_(order, order)], columns=list(rows["feature"]))
    return pd.concat([rows, matrix], axis=1)
