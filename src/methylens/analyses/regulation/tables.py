"""The result's tables, from the held-out probabilities."""

import numpy as np
import pandas as pd

from methylens.analyses.regulation.contributions import FeatureGroups
from methylens.analyses.regulation.search import SearchResult
from methylens.features.table import FeatureTable
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats.metrics import compute_auc, compute_confusion_matrix, compute_mcc
from methylens.validation.bootstrap import compute_bootstrap_interval

MODEL, BASELINE = "model", "methylation change alone"
RESAMPLE_COUNT = 400


def build_score_table(
    y: IntArray, group_ids: IntArray, probabilities: dict[str, FloatArray], seed: int
) -> pd.DataFrame:
    """Score each predictor. The interval of the AUC resamples whole groups of linked rows."""

    def compute_aucs(rows: IntArray) -> list[float]:
        return [compute_auc(y[rows] == 1, values[rows]) for values in probabilities.values()]

    low, high = compute_bootstrap_interval(
        compute_aucs, group_ids, seed=seed, resample_count=RESAMPLE_COUNT
    )
    calls = (np.array(list(probabilities.values())) > 0.5).astype(np.int64)
    return pd.DataFrame({"predictor": list(probabilities)}).assign(
        auc=compute_aucs(np.arange(len(y))),
        auc_low=low,
        auc_high=high,
        accuracy=(calls == y).mean(axis=1),
        mcc=compute_mcc(compute_confusion_matrix(y, calls, 2)),
    )


def build_contribution_table(
    y: IntArray, groups: FeatureGroups, search: SearchResult
) -> pd.DataFrame:
    """`auc_alone` is from a group's features only; `auc_lost` is the cost of permuting them."""
    held_out, selected = search.held_out, search.pipeline.reduction.columns
    auc = compute_auc(y == 1, held_out.probability)
    table = pd.DataFrame(list(groups), columns=["kind", "part"]).assign(
        n_features=[len(columns) for columns in groups.values()],
        n_selected=[np.isin(columns, selected).sum() for columns in groups.values()],
        auc_alone=[compute_auc(y == 1, row) for row in held_out.alone],
        auc_lost=[auc - compute_auc(y == 1, row) for row in held_out.permuted],
    )
    table = table[table["kind"] != BASELINE]
    return table.sort_values(["kind", "auc_alone"], ascending=[True, False], ignore_index=True)


def build_selected_table(table: FeatureTable, y: IntArray, search: SearchResult) -> pd.DataFrame:
    """Return the saved model's features, best first, with their selection frequencies."""
    selected = search.pipeline.reduction.columns
    aucs = [compute_auc(y[~np.isnan(x)], x[~np.isnan(x)]) for x in table.values[:, selected].T]
    rows = table.columns.iloc[selected][["feature", "family", "segment"]].reset_index(drop=True)
    return rows.assign(
        higher_in=np.where(np.array(aucs) > 0.5, "up", "down"),
        share_of_folds=search.selection_frequencies[selected],
    )


def compute_roc_curve(y: IntArray, probability: FloatArray) -> pd.DataFrame:
    """Return the false and true positive rates, with up as the positive class."""
    true_counts, false_counts = (
        np.searchsorted(np.sort(-probability[y == label]), np.unique(-probability), side="right")
        for label in (1, 0)
    )
    counts = {"false_positive_rate": false_counts, "true_positive_rate": true_counts}
    return pd.DataFrame({name: np.append(0, count / count[-1]) for name, count in counts.items()})
