"""Cross-validation and nested search: whatever is learned from data uses training folds only.

The inner folds of one outer fold are the other outer folds. A fit without folds i and j then
serves twice: its scores on j select the model for i, and its scores on i the model for j.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.parallel import SERIAL, Workers

PROTOCOLS = ("nested", "paper")


class Split(NamedTuple):
    """One fold: its number, and the indices of its training and test samples."""

    fold: int
    train: IntArray
    test: IntArray


class InnerSplit(NamedTuple):
    """Two folds that are held out together, and the indices of the training and test samples."""

    excluded_folds: tuple[int, int]
    train: IntArray
    test: IntArray


def create_splits(folds: IntArray) -> list[Split]:
    """Return the split of each fold. Samples in fold -1 always train and are never tested."""
    return [
        Split(fold, np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in range(folds.max() + 1)
    ]


def create_inner_splits(folds: IntArray) -> list[InnerSplit]:
    """Return the split of each pair of folds."""
    masks = {pair: np.isin(folds, pair) for pair in combinations(range(folds.max() + 1), 2)}
    return [
        InnerSplit(pair, np.flatnonzero(~is_test), np.flatnonzero(is_test))
        for pair, is_test in masks.items()
    ]


def cross_validate[Output](
    fit_and_test: Callable[..., Output],
    folds: IntArray,
    *,
    workers: Workers = SERIAL,
    label: str = "Outer folds",
    shared: Mapping[str, Any] | None = None,
) -> list[Output]:
    """Return `fit_and_test(split, **shared)` for each fold."""
    return workers.map(fit_and_test, create_splits(folds), label=label, shared=shared)


def select_per_fold[Selection](
    select: Callable[..., Selection],
    folds: IntArray,
    inner_splits: Sequence[InnerSplit],
    scores: Sequence[FloatArray],
    y: IntArray,
    *,
    workers: Workers = SERIAL,
    shared: Mapping[str, Any] | None = None,
    per_fold: Sequence[Mapping[str, Any]] | None = None,
) -> list[Selection]:
    """Select a model for each outer fold, from scores and labels that never involved that fold.

    Parameters
    ----------
    select
        A module-level function, called as `select(scores, y, **shared)` with the inner scores
        (candidates x samples, then any class axis) and the labels of those samples.
    folds
        Each sample's outer fold.
    inner_splits
        From `create_inner_splits`. Every fold must be excluded by at least one.
    scores
        For each inner split, the candidates' scores on its test samples.
    y
        Every sample's label.
    workers
        Where the selections run.
    shared
        Further keywords of `select`.
    per_fold
        Keywords of `select` that differ between outer folds.

    Returns
    -------
    list
        The result of `select` for each outer fold.
    """
    blocks = []
    for fold in range(folds.max() + 1):
        usable = [
            (split.test, split_scores, folds[split.test] != fold)
            for split, split_scores in zip(inner_splits, scores, strict=True)
            if fold in split.excluded_folds
        ]
        inner_scores = [split_scores[:, mask] for _, split_scores, mask in usable]
        inner_labels = [y[test[mask]] for test, _, mask in usable]
        fold_select = partial(select, **per_fold[fold]) if per_fold else select
        blocks.append((fold_select, np.concatenate(inner_scores, 1), np.concatenate(inner_labels)))
    return workers.map(_apply_selection, blocks, label="Selecting models", shared=shared)


def _apply_selection[Selection](
    block: tuple[Callable[..., Selection], FloatArray, IntArray], **shared: Any
) -> Selection:
    select, scores, y = block
    return select(scores, y, **shared)


def concatenate_folds(folds: IntArray, outputs: Sequence[Array], axis: int = -1) -> Array:
    """Join each fold's test predictions, which have samples along `axis`, in sample order."""
    test_indices = np.concatenate([split.test for split in create_splits(folds)])
    return np.concatenate(outputs, axis).take(np.argsort(test_indices), axis)
