"""The held-out score of the model search: each outer fold selects without its own rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylens.analyses.regulation.contributions import score_alone, score_permuted
from methylens.analyses.regulation.grid import Grid, NamedSplit, build_grid_table, score_grid
from methylens.analyses.regulation.pipeline import Pipeline, Selection, fit_pipeline
from methylens.features.table import ContrastReversal, FeatureTable
from methylens.models.protocol import compute_prior_log_odds, to_binary_scores
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError
from methylens.runtime.parallel import Workers
from methylens.runtime.seeds import create_rng, derive_seed
from methylens.stats.metrics import compute_auc
from methylens.validation import nested
from methylens.validation.calibration import fit_calibration
from methylens.validation.folds import create_stratified_folds

OUTER_FOLD_COUNT, INNER_FOLD_COUNT = 10, 5
MAX_SEARCH_ROWS = 2_000
"""Sufficient to select a configuration, which is then fitted to every training row."""


class HeldOutPredictions(NamedTuple):
    """Probabilities of the model, of each feature group alone, and with each group permuted."""

    probability: FloatArray
    alone: FloatArray
    permuted: FloatArray


@dataclass(frozen=True)
class SearchResult:
    """`selection_frequencies` is the fraction of outer folds whose model reads each feature."""

    held_out: HeldOutPredictions
    selection_frequencies: FloatArray
    inner_scores: pd.DataFrame
    pipeline: Pipeline


def create_outer_folds(y: IntArray, group_ids: IntArray, seed: int) -> IntArray:
    """Return stratified folds that keep the rows of each of `group_ids` together."""
    fold_seed = derive_seed(seed, "outer folds")
    folds = create_stratified_folds(y, OUTER_FOLD_COUNT, fold_seed, group_ids)
    inner_folds = folds % INNER_FOLD_COUNT
    if any(len(np.unique(inner_folds[y == label])) < INNER_FOLD_COUNT - 1 for label in (0, 1)):
        raise InputError(
            "The labelled genes share so many probes that they cannot be partitioned into folds. "
            "Raise `max_q`, lower `min_log_fc`, or give more of the array."
        )
    return folds


def run_search(
    table: FeatureTable,
    y: IntArray,
    folds: IntArray,
    grid: Grid,
    feature_groups: list[IntArray],
    *,
    seed: int,
    workers: Workers,
) -> SearchResult:
    """Select, fit and test a model in each fold, and then select and fit one on all rows.

    The outer folds are merged into `INNER_FOLD_COUNT` inner folds, so ten inner fits serve all.
    """
    inner_folds = folds % INNER_FOLD_COUNT
    inner_splits, splits = nested.create_inner_splits(inner_folds), []
    for excluded_folds, train, test in inner_splits:
        name = f"without {excluded_folds}"
        splits.append(NamedSplit(name, _subsample_rows(train, y, derive_seed(seed, name)), test))
    scores = score_grid(splits, table, y, grid, seed=seed, workers=workers)
    log_odds = [item.log_odds for item in scores]
    selections = nested.select_per_fold(
        _select_model, inner_folds, inner_splits, log_odds, y, shared={"grid": grid}
    )
    shared = {"x": table.values, "reversal": table.reversal, "y": y, "seed": seed}
    fold_shared = shared | {"selections": selections, "feature_groups": feature_groups}
    outputs = nested.cross_validate(_test_fold, folds, workers=workers, shared=fold_shared)
    *predictions, columns = zip(*outputs, strict=True)
    labels = np.concatenate([y[split.test] for split in splits])
    selection = _select_model(np.hstack(log_odds), labels, grid=grid)
    shared["seed"] = derive_seed(seed, "model")
    return SearchResult(
        HeldOutPredictions(*(nested.concatenate_folds(folds, item) for item in predictions)),
        np.bincount(np.concatenate(columns), minlength=len(table.columns)) / len(outputs),
        build_grid_table(grid, "inner", splits, scores, y),
        # As a task, the fit is rounded alike on any number of threads.
        workers.map(fit_pipeline, [selection], label="Fitting the model", shared=shared)[0],
    )


def _select_model(log_odds: FloatArray, y: IntArray, *, grid: Grid) -> Selection:
    """Maximise the AUC, with a bonus of half a standard error for the default configuration."""
    scores = np.array([compute_auc(y == 1, row) for row in log_odds])
    standard_error = np.sqrt((1 / y.sum() + 1 / (len(y) - y.sum())) / 12)
    is_default = np.array([item == grid.default_configuration for item in grid.configurations])
    best = int(np.argmax(scores + standard_error / 2 * is_default))
    # With the reversed contrast added, the classes are balanced and the calibration has no offset.
    mirrored = to_binary_scores(np.append(log_odds[best], -log_odds[best]))
    calibration = fit_calibration(mirrored, np.append(y, 1 - y))
    return grid.configurations[best], calibration.inverse_temperature


def _subsample_rows(rows: IntArray, y: IntArray, seed: int) -> IntArray:
    """A stratified subsample of about `MAX_SEARCH_ROWS` at most."""
    shuffled, fraction = create_rng(seed).permutation(rows), MAX_SEARCH_ROWS / len(rows)
    classes = (shuffled[y[shuffled] == label] for label in (0, 1))
    return np.sort(np.concatenate([item[: int(np.ceil(fraction * len(item)))] for item in classes]))


def _test_fold(
    split: nested.Split,
    *,
    x: FloatArray,
    reversal: ContrastReversal,
    y: IntArray,
    selections: list[Selection],
    feature_groups: list[IntArray],
    seed: int,
) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
    seed = derive_seed(seed, "fold", split.fold)
    selection = selections[split.fold % INNER_FOLD_COUNT]
    pipeline = fit_pipeline(
        selection, x=x[split.train], reversal=reversal, y=y[split.train], seed=seed
    )
    columns, test = pipeline.reduction.columns, x[split.test]
    contrasts = reversal.stack_contrasts(test, columns)
    probability = pipeline.predict_probability(contrasts)
    permuted = score_permuted(pipeline, contrasts, feature_groups, probability, seed)
    rows = _subsample_rows(split.train, y, seed)
    # A fold's own prior is anticorrelated with its test labels, and would lower the AUC.
    alone = score_alone(x[rows], y[rows], test, feature_groups, compute_prior_log_odds(y))
    return probability, alone, permuted, columns
