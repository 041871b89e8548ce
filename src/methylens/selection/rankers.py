"""Feature rankings, computed separately in each of many training sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from methylens.models.scaling import BETA_NOISE, fit_standard_scaler, impute_means
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray, SharedRows
from methylens.runtime.parallel import Workers, split_range
from methylens.runtime.progress import show_progress
from methylens.runtime.seeds import derive_seed
from methylens.selection.elimination import rank_by_elimination
from methylens.selection.filters.anova import compute_anova_scores, rank_by_anova
from methylens.selection.mcfs.importance import compute_mcfs_importance, estimate_mcfs_cutoff
from methylens.selection.nonredundant import select_nonredundant

RANKERS = {
    "anova": "analysis of variance",
    "nonredundant": "non-redundant forward selection",
    "rfe": "recursive elimination",
    "mcfs": "Monte Carlo feature selection",
    "mcfs-paper": "Monte Carlo feature selection on bootstraps",
}
MCFS_RANKERS = ("mcfs", "mcfs-paper")
MCFS_DRAWS_PER_FEATURE = 100

MAX_FORWARD_STEPS = 100
"""`nonredundant` selects at most this many features; the rest follow by `anova`."""
POOL_SIZE = 2_000
"""`nonredundant` and `rfe` select from this many features, the best by `anova`."""

_FORWARD_STEPS_PER_CLASS = 10
_VALUES_PER_BLOCK = 2_000_000


class Ranking(NamedTuple):
    """Feature indices, best first, with their descending scores; and the MCFS graph of pairs."""

    order: IntArray
    scores: FloatArray
    pairs: IntArray | None = None
    pair_weights: FloatArray | None = None


def rank_per_training_set(
    values: FloatArray,
    y: IntArray,
    train_sets: Sequence[IntArray],
    rankers: Sequence[str],
    max_size: int,
    seed: int,
    workers: Workers,
    *,
    is_complete: bool = False,
    draw_counts: Sequence[int] | None = None,
) -> list[dict[str, Ranking]]:
    """Return each ranker's `max_size` best features for each set of sample indices.

    `values` is features x samples, NaN allowed; ties go to the earlier feature. With `is_complete`,
    the other features follow and the graph is kept. `draw_counts` is each set's MCFS effort.
    """
    length = len(values) if is_complete else max_size
    if rankers[0] in MCFS_RANKERS:
        (name,) = rankers
        draw_counts, rankings = draw_counts or [MCFS_DRAWS_PER_FEATURE] * len(train_sets), []
        with show_progress(RANKERS[name], sum(draw_counts)) as advance:
            for index, (train, draw_count) in enumerate(zip(train_sets, draw_counts, strict=True)):
                scores, pairs, pair_weights = compute_mcfs_importance(
                    values.take(train, axis=1).T,
                    y[train],
                    paper=name == "mcfs-paper",
                    offers=draw_count,
                    graph=is_complete,
                    seed=derive_seed(seed, "ranking", index),
                    workers=workers,
                )
                order = np.argsort(-scores, kind="stable")[:length]
                rankings.append({name: Ranking(order, scores[order], pairs, pair_weights)})
                advance(draw_count)
        return rankings
    blocks = list(zip(train_sets, *_screen_features(values, y, train_sets, workers), strict=True))
    shared = {"values": SharedRows(values), "y": y, "rankers": rankers, "max_size": max_size}
    shared["length"] = length
    return workers.map(_rank_training_set, blocks, label="Ranking probes", shared=shared)


def rank_all_features(
    values: FloatArray,
    y: IntArray,
    rankers: Sequence[str],
    max_size: int,
    seed: int,
    workers: Workers,
) -> dict[str, Ranking]:
    """Return each ranker's order of every feature, from all samples."""
    train_sets, seed = [np.arange(len(y))], derive_seed(seed, "all samples")
    return rank_per_training_set(
        values, y, train_sets, rankers, max_size, seed, workers, is_complete=True
    )[0]


def estimate_importance_threshold(
    values: FloatArray, y: IntArray, ranker: str, shuffle_count: int, seed: int, workers: Workers
) -> float:
    """Return the score of an MCFS `ranker` that permuted labels rarely reach.

    Permutations get a tenth of the draws. Noisier scores peak higher, which is conservative.
    """
    is_paper = ranker == "mcfs-paper"
    threshold = estimate_mcfs_cutoff(
        values.T,
        y,
        shuffles=shuffle_count,
        paper=is_paper,
        offers=MCFS_DRAWS_PER_FEATURE // 10,
        seed=seed,
        workers=workers,
    )
    # The paper's score is a sum over draws, and the other a mean.
    return 10 * threshold if is_paper else threshold


def _screen_features(
    values: FloatArray, y: IntArray, train_sets: Sequence[IntArray], workers: Workers
) -> tuple[FloatArray, IntArray]:
    """Apply `compute_anova_scores` to blocks of features."""
    blocks = split_range(len(values), 1 + _VALUES_PER_BLOCK // len(y))
    masks = np.array([np.isin(np.arange(len(y)), train) for train in train_sets])
    shared = {"values": SharedRows(values), "y": y, "masks": masks}
    outputs = workers.map(_screen_block, blocks, label="Screening probes", shared=shared)
    scores, marker_classes = zip(*outputs, strict=True)
    return np.hstack(scores), np.hstack(marker_classes)


def _screen_block(
    rows: slice, *, values: SharedRows, y: IntArray, masks: BoolArray
) -> tuple[FloatArray, IntArray]:
    return compute_anova_scores(values.take(rows), y, masks)


def _rank_training_set(
    block: tuple[IntArray, FloatArray, IntArray],
    *,
    values: SharedRows,
    y: IntArray,
    rankers: Sequence[str],
    max_size: int,
    length: int,
) -> dict[str, Ranking]:
    train, anova_scores, marker_classes = block
    order, scores = rank_by_anova(anova_scores, marker_classes)
    rankings = {"anova": Ranking(order[:length].copy(), scores[:length].copy())}
    pool = order[: np.clip(np.count_nonzero(scores), 1, POOL_SIZE)]
    if all(name == "anova" for name in rankers):
        return rankings
    x, y = impute_means(values.take(pool).take(train, axis=1, mode="clip").T), y[train]
    x = fit_standard_scaler(x, BETA_NOISE).transform(x).astype(np.float32, copy=False)

    def promote_features(selected: IntArray, selected_scores: FloatArray) -> Ranking:
        """Move `selected` to the front. Adding 1 sets their scores above every ANOVA score."""
        return Ranking(
            np.concatenate([order[selected], np.delete(order, selected)])[:length].copy(),
            np.concatenate([1 + selected_scores, np.delete(scores, selected)])[:length].copy(),
        )

    if "nonredundant" in rankers:
        is_small = max_size <= MAX_FORWARD_STEPS
        step_count = max_size if is_small else _FORWARD_STEPS_PER_CLASS * (int(y.max()) + 1)
        step_count = min(step_count, MAX_FORWARD_STEPS, 1 + len(y) // 2)
        selection = select_nonredundant(x, y, step_count, exchange=is_small)
        rankings["nonredundant"] = promote_features(*selection)
    if "rfe" in rankers:
        reciprocal_ranks = 1 / np.arange(1, len(pool) + 1)
        rankings["rfe"] = promote_features(rank_by_elimination(x, y), reciprocal_ranks)
    return {name: rankings[name] for name in rankers}
