"""Incremental feature selection (Liu and Setiono 1998): held-out scores of a ranking's prefixes."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.models.scaling import compute_observed_means, impute_means
from methylens.models.softmax import apply_softmax
from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray, SharedRows
from methylens.runtime.parallel import Workers
from methylens.selection.rankers import (
    MAX_FORWARD_STEPS,
    Ranking,
    rank_all_features,
    rank_per_training_set,
)
from methylens.stats.metrics import compute_confusion_matrix, compute_mcc
from methylens.validation.calibration import compute_brier_losses, fit_calibration
from methylens.validation.folds import create_stratified_folds
from methylens.validation.nested import concatenate_folds, create_splits

LOSS_TOLERANCE = 0.0005
"""A larger signature must lower the mean Brier loss by more than this."""
NOISY_LABEL_LOSS = 0.06
"""The Brier loss above which `nonredundant` is preferred to `rfe`, and below which the reverse."""


class CandidatePath(NamedTuple):
    """One curve: a ranker, a classifier and ascending sizes."""

    ranker: str
    classifier: str
    sizes: tuple[int, ...]


class Candidate(NamedTuple):
    """One point of a path."""

    ranker: str
    classifier: str
    size: int

    def get_features(self, rankings: Mapping[str, Ranking]) -> IntArray:
        return rankings[self.ranker].order[: self.size]


def build_size_grid(max_size: int, step: int | None = None) -> tuple[int, ...]:
    """Return sizes up to `max_size`: multiples of `step`, or else a geometric series."""
    if step is not None:
        return (*range(step, max_size, step), max_size)
    series = {3, 15, 30, *(digit * 10**power for digit in (1, 2, 5) for power in range(7))}
    return (*sorted(size for size in series if size <= 0.8 * max_size), max_size)


def list_candidates(paths: Sequence[CandidatePath]) -> list[Candidate]:
    return [Candidate(path.ranker, path.classifier, size) for path in paths for size in path.sizes]


def score_held_out(
    values: FloatArray,
    y: IntArray,
    train_sets: Sequence[IntArray],
    rankings: Sequence[Mapping[str, Ranking]],
    paths: Sequence[CandidatePath],
    seed: int,
    workers: Workers,
    candidate_masks: Sequence[BoolArray] | None = None,
) -> list[FloatArray]:
    """Return candidates x the other samples x classes of scores for each set of sample indices.

    `values` is features x samples, and `rankings` has each set's own, by ranker. A missing value
    is imputed with the feature's mean in the set. A candidate outside a set's entry of
    `candidate_masks` is not fitted, and has NaN scores.
    """
    candidate_count = len(list_candidates(paths))
    masks = candidate_masks or [np.ones(candidate_count, bool)] * len(train_sets)
    path_ends = np.cumsum([len(path.sizes) for path in paths])
    blocks, destinations, scores = [], [], []
    for train, set_rankings, mask in zip(train_sets, rankings, masks, strict=True):
        shape = (candidate_count, len(y) - len(train), int(y.max()) + 1)
        scores.append(np.full(shape, np.nan, np.float32))
        for path, rows in zip(paths, np.split(np.arange(len(mask)), path_ends[:-1]), strict=True):
            if sizes := tuple(compress(path.sizes, mask[rows])):
                features = set_rankings[path.ranker].order[: sizes[-1]]
                blocks.append((train, features, path._replace(sizes=sizes)))
                destinations.append((scores[-1], rows[mask[rows]]))
    shared = {"values": SharedRows(values), "y": y, "seed": seed}
    outputs = workers.map(_score_path, blocks, label="Scoring signature sizes", shared=shared)
    for (set_scores, rows), output in zip(destinations, outputs, strict=True):
        set_scores[rows] = output
    return scores


def cross_validate_paths(
    values: FloatArray,
    y: IntArray,
    folds: IntArray,
    rankings: Sequence[Mapping[str, Ranking]],
    paths: Sequence[CandidatePath],
    seed: int,
    workers: Workers,
) -> FloatArray:
    """Return candidates x samples x classes of scores, with each fold using its `rankings`."""
    train_sets = [split.train for split in create_splits(folds)]
    scores = score_held_out(values, y, train_sets, rankings, paths, seed, workers)
    return concatenate_folds(folds, scores, axis=1)


def _score_path(
    block: tuple[IntArray, IntArray, CandidatePath], *, values: SharedRows, y: IntArray, seed: int
) -> FloatArray:
    train, features, path = block
    rows = values.take(features)
    test = np.delete(np.arange(len(y)), train)
    # The indices are valid, and "clip" skips a bounds check that costs a third of the copy.
    x, x_test = (rows.take(samples, axis=1, mode="clip").T for samples in (train, test))
    if np.isnan(rows).any():
        means = compute_observed_means(x)
        x, x_test = impute_means(x, means), impute_means(x_test, means)
    classifier = MULTICLASS_CLASSIFIERS[path.classifier]
    return classifier.score_path(x, y[train], x_test, path.sizes, int(y.max()) + 1, seed)


def compute_calibrated_losses(scores: FloatArray, y: IntArray) -> FloatArray:
    """Return candidates x samples: the Brier loss of held-out `scores` after calibration.

    It separates candidates with far less variance than the error count does.
    """
    losses = np.empty(scores.shape[:2])
    for index, candidate_scores in enumerate(scores):
        inverse_temperature, offsets = fit_calibration(candidate_scores, y)
        logits = np.array(candidate_scores.T, np.float32, order="C")
        logits *= inverse_temperature
        logits += offsets.astype(np.float32)[:, None]
        apply_softmax(logits)
        losses[index] = compute_brier_losses(logits.T, y)
    return losses


def find_competitive_candidates(losses: FloatArray) -> BoolArray:
    """Return whether each mean loss is within two paired standard errors of the lowest."""
    excess = losses - losses[losses.mean(1).argmin()]
    return excess.mean(1) <= 2 * _compute_standard_error(excess) + LOSS_TOLERANCE


def select_best_candidate(
    candidates: Sequence[Candidate], losses: FloatArray, classifier: str | None = None
) -> int:
    """Return the index of the candidate, of any or of one `classifier`, with least expected loss.

    The minimum of many noisy curves is biased, most of all for small signatures, which vary more.
    So a size has a penalty of `sqrt(log(max_size / size))` standard errors, which is how noise
    grows along a curve. Where only a few features are allowed, the ranker has a penalty too. Ties
    go to `anova`, the simplest ranker, then to the smallest size.
    """
    indices = [i for i, item in enumerate(candidates) if classifier in (None, item.classifier)]
    eligible, means = [candidates[index] for index in indices], losses[indices].mean(1)
    sizes = np.array([item.size for item in eligible])
    is_anova = np.array([item.ranker == "anova" for item in eligible])
    penalties = np.sqrt(np.log(sizes.max() / sizes))
    penalties += [MULTICLASS_CLASSIFIERS[item.classifier].selection_penalty for item in eligible]
    if sizes.max() <= MAX_FORWARD_STEPS:
        penalties += [_get_ranker_penalty(item.ranker, float(means.min())) for item in eligible]
    expected = means + penalties * _compute_standard_error(losses[indices[means.argmin()]])
    is_worse = expected > expected.min() + LOSS_TOLERANCE
    return indices[np.lexsort((expected, sizes, ~is_anova, is_worse))[0]]


def _get_ranker_penalty(ranker: str, min_loss: float) -> float:
    """`anova` selects redundant features. `rfe` fits the labels most closely, noise included."""
    noise_level = math.log2(max(min_loss, LOSS_TOLERANCE) / NOISY_LABEL_LOSS)
    penalties = {"anova": 1.0, "rfe": noise_level, "nonredundant": -noise_level}
    return 2 * min(max(penalties.get(ranker, 0.0), 0.0), 1.0)


def select_compact_candidate(
    candidates: Sequence[Candidate], losses: Array, best: int, classifier: str | None = None
) -> int:
    """Return the index of the smallest candidate, of any or of one `classifier`, as good as `best`.

    That is, its mean excess loss on the same samples is within one standard error of 0.
    """
    excess = losses - losses[best].astype(np.float64)
    is_as_good = excess.mean(1) <= _compute_standard_error(excess) + LOSS_TOLERANCE
    eligible = (
        index
        for index, candidate in enumerate(candidates)
        if is_as_good[index] and classifier in (None, candidate.classifier)
    )
    return min(eligible, key=lambda i: (candidates[i].size, i != best, excess[i].mean()))


def _compute_standard_error(losses: FloatArray) -> FloatArray:
    return losses.std(-1) / np.sqrt(losses.shape[-1])


def select_incrementally(
    values: FloatArray,
    y: IntArray,
    ranker: str,
    classifier: str,
    *,
    max_size: int,
    step: int | None,
    fold_count: int,
    seed: int,
    workers: Workers,
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the prefix of a ranking that cross-validates best, the sizes tried, and their MCC."""
    max_size = min(max_size, len(values))
    paths = [CandidatePath(ranker, classifier, build_size_grid(max_size, step))]
    folds = create_stratified_folds(y, fold_count, seed)
    train_sets = [split.train for split in create_splits(folds)]
    rankings = rank_per_training_set(values, y, train_sets, [ranker], max_size, seed, workers)
    scores = cross_validate_paths(values, y, folds, rankings, paths, seed, workers)
    candidates = list_candidates(paths)
    best = candidates[select_best_candidate(candidates, compute_calibrated_losses(scores, y))]
    selected = best.get_features(rank_all_features(values, y, [ranker], max_size, seed, workers))
    mccs = compute_mcc(compute_confusion_matrix(y, scores.argmax(2), int(y.max()) + 1))
    return selected, np.array(paths[0].sizes), mccs
