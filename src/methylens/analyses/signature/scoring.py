"""Scores of predictions against known labels, with confidence intervals."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylens.analyses.signature.config import SIGNATURE
from methylens.runtime.arrays import IntArray
from methylens.stats.metrics import (
    compute_accuracy,
    compute_confusion_matrix,
    compute_mcc,
    compute_mcc_from_margins,
    compute_precisions,
    compute_recalls,
    divide_safely,
)
from methylens.validation.bootstrap import (
    ConfidenceInterval,
    compute_percentile_interval,
    draw_resamples,
)

HELD_OUT, PAPER, TEST = "held out", "paper protocol", "test"


class CohortPredictions(NamedTuple):
    """A cohort's true classes and patients, and each model's predicted classes."""

    y: IntArray
    patient_ids: IntArray
    predicted: Mapping[str, IntArray]


class ScoreTables(NamedTuple):
    """By cohort: each model's scores, each class's, and the signature's confusion matrix."""

    scores: pd.DataFrame
    class_scores: pd.DataFrame
    confusion: pd.DataFrame


def build_score_tables(
    classes: tuple[str, ...], cohorts: Mapping[str, CohortPredictions], seed: int
) -> ScoreTables:
    scores, class_scores, confusions = [], [], []
    for cohort, (y, patient_ids, predictions) in cohorts.items():
        predicted = np.array(list(predictions.values()))
        counts = compute_confusion_matrix(y, predicted, len(classes))
        low, high = _compute_intervals(y, predicted, patient_ids, len(classes), seed)
        columns = {"cohort": cohort, "model": list(predictions), "n_samples": len(y)}
        columns |= {"mcc": compute_mcc(counts), "accuracy": compute_accuracy(counts)}
        columns |= {"mcc_low": low[0], "mcc_high": high[0]}
        if np.ptp(y) == 0:
            columns |= dict.fromkeys(("mcc", "mcc_low", "mcc_high"), np.nan)
        scores.append(pd.DataFrame(columns | {"accuracy_low": low[1], "accuracy_high": high[1]}))
        by_class = {
            "n_samples": counts.sum(2).ravel(),
            "accuracy": compute_recalls(counts).ravel(),
            "precision": compute_precisions(counts).ravel(),
        }
        index = pd.MultiIndex.from_product([[cohort], list(predictions), classes])
        class_scores.append(pd.DataFrame(by_class, index))
        index = pd.MultiIndex.from_product([[cohort], classes, classes])
        signature_counts = counts[list(predictions).index(SIGNATURE)].ravel()
        confusions.append(pd.Series(signature_counts, index, name="n_samples"))
    return ScoreTables(
        pd.concat(scores, ignore_index=True),
        pd.concat(class_scores).rename_axis(["cohort", "model", "class"]).reset_index(),
        pd.concat(confusions).rename_axis(["cohort", "label", "predicted"]).reset_index(),
    )


def _compute_intervals(
    y: IntArray, predicted: IntArray, patient_ids: IntArray, class_count: int, seed: int
) -> ConfidenceInterval:
    """Return bounds of (MCC, accuracy) x models, from a bootstrap of patients.

    A resample cannot contain an error that the data lack, so error-free predictions would have
    the interval [1, 1]. As in Clopper and Pearson's, the lower bound counts one more error.
    """
    largest, second_largest = np.argsort(-np.bincount(y, minlength=class_count), kind="stable")[:2]
    y, groups = np.append(y, largest), np.append(patient_ids, patient_ids.max() + 1)
    predicted = np.pad(predicted, ((0, 0), (0, 1)), constant_values=second_largest)
    multiplicities = np.array(list(draw_resamples(groups, seed)), np.float64)
    one_hot = np.eye(class_count)

    def score_resamples(rows: slice) -> ConfidenceInterval:
        weights = multiplicities[:, rows]
        true_counts = weights @ one_hot[y[rows]]
        predicted_counts = np.array([weights @ one_hot[labels[rows]] for labels in predicted])
        correct_counts = (predicted == y)[:, rows] @ weights.T
        mccs = compute_mcc_from_margins(correct_counts, true_counts, predicted_counts)
        accuracies = divide_safely(correct_counts, weights.sum(1))
        return compute_percentile_interval(np.stack([mccs.T, accuracies.T], axis=1))

    return ConfidenceInterval(score_resamples(slice(None)).low, score_resamples(slice(-1)).high)


def format_mcc(row: pd.Series) -> str:
    """Format the MCC in a row of `scores` with its interval."""
    if np.isnan(row.mcc):
        return "undefined for labels of one class"
    return f"{row.mcc:.3f} ({ConfidenceInterval(row.mcc_low, row.mcc_high):.3f})"


def format_scores(row: pd.Series) -> str:
    """Format the MCC and accuracy in a row of `scores` with their intervals."""
    interval = ConfidenceInterval(row.accuracy_low, row.accuracy_high)
    return f"MCC {format_mcc(row)}, accuracy {row.accuracy:.1%} ({interval:.1%})"
