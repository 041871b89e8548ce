"""The paper's splits, and its protocol: rank on all rows, and report the best configuration."""

import numpy as np
import pandas as pd

from methylens.analyses.regulation.grid import Grid, NamedSplit, build_grid_table, score_grid
from methylens.analyses.regulation.search import OUTER_FOLD_COUNT
from methylens.features.table import FeatureTable
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.parallel import Workers
from methylens.runtime.seeds import create_rng, derive_seed
from methylens.selection.reduction import FeatureRanking, fit_ranking
from methylens.validation.folds import create_stratified_folds
from methylens.validation.nested import create_splits

TEST_PERCENTAGES = (10, 20, 30, 40)


def score_splits(
    table: FeatureTable,
    y: IntArray,
    folds: IntArray,
    grid: Grid,
    *,
    seed: int,
    workers: Workers,
    rankings: dict[str, FeatureRanking] | None = None,
) -> pd.DataFrame:
    """Score `grid` by cross-validation, and on splits from 90:10 to 60:40 made of whole folds."""
    designs = {
        "10-fold": [NamedSplit(f"fold {fold}", *rows) for fold, *rows in create_splits(folds)]
    }
    for percent in TEST_PERCENTAGES:
        name, is_test = (
            f"{100 - percent}:{percent}",
            folds < round(percent * (folds.max() + 1) / 100),
        )
        designs[name] = [NamedSplit(name, np.flatnonzero(~is_test), np.flatnonzero(is_test))]
    all_splits = [split for splits in designs.values() for split in splits]
    scores = iter(
        score_grid(all_splits, table, y, grid, seed=seed, workers=workers, rankings=rankings)
    )
    tables = [
        build_grid_table(grid, name, splits, [next(scores) for _ in splits], y)
        for name, splits in designs.items()
    ]
    return pd.concat(tables, ignore_index=True)


def run_paper_protocol(
    table: FeatureTable, y: IntArray, grid: Grid, *, seed: int, workers: Workers
) -> pd.DataFrame:
    """Score `grid` on true and shuffled labels, ranking on all rows, in folds that ignore genes."""
    tables, shuffled = [], _shuffle_labels(table.rows["gene"], y, seed)
    for protocol, labels in {"paper": y, "paper, shuffled labels": shuffled}.items():
        shared = {"x": table.values, "y": labels, "grid": grid}
        outputs = workers.map(_rank_all, grid.selectors, label="Ranking features", shared=shared)
        rankings = dict(zip(grid.selectors, outputs, strict=True))
        folds = create_stratified_folds(labels, OUTER_FOLD_COUNT, derive_seed(seed, "paper folds"))
        scores = score_splits(
            table, labels, folds, grid, seed=seed, workers=workers, rankings=rankings
        )
        tables.append(scores.assign(protocol=protocol))
    return pd.concat(tables)


def _rank_all(selector: str, *, x: FloatArray, y: IntArray, grid: Grid) -> FeatureRanking:
    return fit_ranking(x, y, selector, grid.get_sizes(selector))


def _shuffle_labels(genes: pd.Series, y: IntArray, seed: int) -> IntArray:
    """Transcripts of one gene that share a label still share one."""
    unit_ids, _ = pd.factorize(2 * pd.factorize(genes)[0] + y)
    labels = np.zeros(unit_ids.max() + 1, np.int64)
    labels[unit_ids] = y
    return create_rng(seed, "shuffled labels").permutation(labels)[unit_ids]
