"""The grid of selectors, sizes and classifiers, and the scores of its configurations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylens.analyses.regulation.antisymmetry import (
    fit_classifier,
    predict_antisymmetric,
    rank_features,
    reduce_contrasts,
)
from methylens.config.types import Names
from methylens.features.table import ContrastReversal, FeatureTable
from methylens.models.protocol import predict_log_odds
from methylens.models.registry import BINARY_CLASSIFIERS
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import parse_choices
from methylens.runtime.parallel import Workers
from methylens.runtime.seeds import derive_seed
from methylens.selection.reduction import (
    CFS_SIZE,
    PAPER_SELECTORS,
    SELECTORS,
    FeatureRanking,
)
from methylens.stats.metrics import compute_auc

QUICK_SIZES = ("8", "32", "128")
PAPER_SIZES = tuple(f"{percent}%" for percent in range(50, 101, 5))
BLEND, BLEND_MEMBERS = "blend", ("logistic", "forest", "boosting")


class Configuration(NamedTuple):
    selector: str
    size: str
    classifier: str


def list_members(classifier: str) -> tuple[str, ...]:
    """Return the classifiers whose log-odds are averaged under the name `classifier`."""
    return BLEND_MEMBERS if classifier == BLEND else (classifier,)


@dataclass(frozen=True)
class Grid:
    selectors: tuple[str, ...]
    sizes: tuple[str, ...]
    classifiers: tuple[str, ...]

    @property
    def default_configuration(self) -> Configuration:
        """The blend of the most features, which is seldom far from the best."""
        return Configuration(self.selectors[0], self.sizes[-1], BLEND)

    @property
    def configurations(self) -> list[Configuration]:
        return [
            Configuration(selector, size, classifier)
            for selector in self.selectors
            for size in self.get_sizes(selector)
            for classifier in self.classifiers
        ]

    def get_sizes(self, selector: str) -> tuple[str, ...]:
        return (CFS_SIZE, *self.sizes) if selector == "cfs" else self.sizes


def build_grid(
    is_full: bool, selectors: Names | None = None, classifiers: Names | None = None
) -> Grid:
    """Return the quick or the full grid, with `selectors` and `classifiers` replacing its own."""
    return Grid(
        _parse_names(selectors, SELECTORS, "selector")
        or (PAPER_SELECTORS if is_full else SELECTORS[:1]),
        PAPER_SIZES if is_full else QUICK_SIZES,
        _parse_names(classifiers, (BLEND, *BINARY_CLASSIFIERS), "classifier")
        or (BLEND, *(BINARY_CLASSIFIERS if is_full else BLEND_MEMBERS)),
    )


def _parse_names(names: Names | None, choices: Sequence[str], description: str) -> tuple[str, ...]:
    return tuple(sorted(parse_choices(names, choices, description), key=choices.index))


class NamedSplit(NamedTuple):
    """Training and test rows. `name` seeds the classifiers."""

    name: str
    train: IntArray
    test: IntArray


class GridScores(NamedTuple):
    """Each configuration's log-odds on the test rows, and its number of features."""

    log_odds: FloatArray
    feature_counts: IntArray


def score_grid(
    splits: Sequence[NamedSplit],
    table: FeatureTable,
    y: IntArray,
    grid: Grid,
    *,
    seed: int,
    workers: Workers,
    rankings: Mapping[str, FeatureRanking] | None = None,
) -> list[GridScores]:
    """Score every configuration on each split, with one ranking per split and selector.

    `rankings`, fitted beforehand to all rows, reproduce the paper's protocol, whose models are
    not antisymmetric.
    """
    tasks = [(split, selector) for split in splits for selector in grid.selectors]
    shared = {"x": table.values, "reversal": table.reversal, "y": y, "grid": grid}
    shared |= {"seed": seed, "rankings": rankings}
    outputs = workers.map(_score_selector, tasks, label="Scoring the grid", shared=shared)
    return [
        GridScores(*map(np.concatenate, zip(*batch, strict=True)))
        for batch in batched(outputs, len(grid.selectors), strict=True)
    ]


def build_grid_table(
    grid: Grid, name: str, splits: Sequence[NamedSplit], scores: Sequence[GridScores], y: IntArray
) -> pd.DataFrame:
    """Return each configuration's AUC and accuracy on the pooled test rows of `splits`."""
    labels = np.concatenate([y[split.test] for split in splits])
    log_odds = np.hstack([item.log_odds for item in scores])
    return pd.DataFrame(grid.configurations).assign(
        split=name,
        n_features=np.median([item.feature_counts for item in scores], axis=0).astype(int),
        auc=[compute_auc(labels == 1, row) for row in log_odds],
        accuracy=((log_odds > 0) == labels).mean(axis=1),
    )


def _score_selector(
    task: tuple[NamedSplit, str],
    *,
    x: FloatArray,
    reversal: ContrastReversal,
    y: IntArray,
    grid: Grid,
    seed: int,
    rankings: Mapping[str, FeatureRanking] | None,
) -> GridScores:
    split, selector = task
    x_train, y_train, sizes = x[split.train], y[split.train], grid.get_sizes(selector)
    ranking = (
        rankings[selector]
        if rankings
        else rank_features(x_train, y_train, reversal, selector, sizes)
    )
    train = reduce_contrasts(ranking.reduction, x_train, reversal)
    test = reduce_contrasts(ranking.reduction, x[split.test], reversal)
    counts = [ranking.take_top(size).output_count for size in sizes]
    scores = {}
    for count in set(counts):
        for name in {member for item in grid.classifiers for member in list_members(item)}:
            model_seed = derive_seed(seed, split.name, name)
            if rankings:
                model = BINARY_CLASSIFIERS[name].fit(train[0, :, :count], y_train, 2, model_seed)
                scores[count, name] = predict_log_odds(model, test[0, :, :count])
            else:
                model = fit_classifier(name, train[..., :count], y_train, model_seed)
                scores[count, name] = predict_antisymmetric(model, test[..., :count])
    log_odds = [
        np.mean([scores[count, member] for member in list_members(classifier)], axis=0)
        for count in counts
        for classifier in grid.classifiers
    ]
    return GridScores(np.array(log_odds), np.repeat(counts, len(grid.classifiers)))
