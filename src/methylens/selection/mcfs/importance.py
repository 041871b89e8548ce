"""Monte Carlo feature selection (Draminski et al. 2008; Draminski and Koronacki 2018)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from methylens.models.tree.presorted import MAX_SAMPLES
from methylens.models.tree.ranks import rank_features
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError, check_range
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import SERIAL, Workers, split_range
from methylens.runtime.seeds import create_rng
from methylens.selection.mcfs.projections import (
    TREES_PER_PROJECTION,
    ProjectionBlock,
    SplitRecords,
    compute_min_ranks,
    grow_projection_block,
    plan_blocks,
)

MAX_PAIRS = 10_000


class Importance(NamedTuple):
    """Each feature's relative importance, and the strongest edges of the graph of feature pairs.

    A row of `pairs` holds a feature and one that splits directly below it. Its weight sums, over
    trees, the lower split's criterion times its fraction of the upper one's samples. Descending.
    """

    scores: FloatArray
    pairs: IntArray
    pair_weights: FloatArray


def compute_mcfs_importance(
    x: FloatArray,
    y: IntArray,
    *,
    paper: bool = False,
    offers: int = 100,
    graph: bool = False,
    seed: int = 0,
    workers: Workers = SERIAL,
) -> Importance:
    """Score the features of `x` (samples x features) for the classes `y`, integers from 0.

    Features are partitioned at random into projections of sqrt(d), `offers` times over. A
    projection grows a pruned C4.5 tree on each of 5 stratified 66% splits. A feature's score is

        sum over its splits of (tree's mean test recall) x (gain ratio) x (node's sample fraction)

    divided by the number of trees that could use it. With `paper` (Pan et al. 2019), trees grow
    on bootstraps by information gain and are tested out of bag, and the sum is not divided.
    Pairs are kept only with `graph`. NaN is imputed with the feature's median.
    """
    min_ranks, labels = _encode_inputs(x, y, offers)
    blocks = plan_blocks(len(min_ranks), offers, seed, permutation=0)
    sums = np.zeros(len(min_ranks))
    edges, edge_weights = [np.empty(0, np.int64)], [np.empty(0)]
    for splits in _grow_blocks(
        blocks, min_ranks, labels[None], paper, workers, "Monte Carlo feature selection"
    ):
        np.add.at(sums, splits.feature, splits.importance)
        if graph:
            is_edge = (splits.parent_feature >= 0) & (splits.parent_feature != splits.feature)
            edges.append(splits.parent_feature[is_edge] * len(min_ranks) + splits.feature[is_edge])
            edge_weights.append(splits.edge_weight[is_edge])
    distinct, edge = np.unique(np.concatenate(edges), return_inverse=True)
    weights = np.bincount(edge, np.concatenate(edge_weights))
    strongest = np.argsort(-weights, kind="stable")[:MAX_PAIRS]
    pairs = np.column_stack(np.divmod(distinct[strongest], len(min_ranks)))
    return Importance(_normalise_scores(sums, offers, paper), pairs, weights[strongest])


def estimate_mcfs_cutoff(
    x: FloatArray,
    y: IntArray,
    *,
    shuffles: int = 20,
    paper: bool = False,
    offers: int = 100,
    seed: int = 0,
    workers: Workers = SERIAL,
) -> float:
    """The score that the best feature exceeds in about 5% of runs on shuffled labels.

    This is Student's upper prediction limit for the top score of one more shuffle, so it widens
    when `shuffles` are few. Each shuffle costs as much as a ranking.
    """
    from scipy.special import stdtrit

    check_range(shuffles, "shuffles", 3)
    min_ranks, labels = _encode_inputs(x, y, offers)
    shuffled = np.array(
        [create_rng(seed, "shuffle", n).permutation(labels) for n in range(shuffles)]
    )
    blocks = [
        block for n in range(shuffles) for block in plan_blocks(len(min_ranks), offers, seed, n)
    ]
    sums = np.zeros((shuffles, len(min_ranks)))
    results = _grow_blocks(
        blocks, min_ranks, shuffled, paper, workers, "Ranking with shuffled labels"
    )
    for block, splits in zip(blocks, results, strict=True):
        np.add.at(sums[block.permutation], splits.feature, splits.importance)
    maxima = _normalise_scores(sums.max(1), offers, paper)
    margin = stdtrit(shuffles - 1, 0.95) * maxima.std(ddof=1) * math.sqrt(1 + 1 / shuffles)
    return float(maxima.mean() + margin)


def _encode_inputs(x: FloatArray, y: IntArray, offers: int) -> tuple[IntArray, IntArray]:
    """Minimum ranks (features x samples), and the classes numbered consecutively."""
    n_samples, n_features = x.shape
    check_range(offers, "offers", 1)
    if n_samples > MAX_SAMPLES:
        raise InputError(
            f"Monte Carlo feature selection takes at most {MAX_SAMPLES:,} samples, and there are "
            f"{n_samples:,}. Check that the matrix is not transposed, or use another ranker."
        )
    check_available_memory(2 * x.size, "Monte Carlo feature selection", "Use fewer probes.")
    min_ranks = np.empty((n_features, n_samples), np.uint16)
    for columns in split_range(n_features, 1 + (1 << 20) // n_samples):
        compute_min_ranks(*rank_features(x[:, columns]), min_ranks[columns])
    return min_ranks, np.unique(y, return_inverse=True)[1].astype(np.int64)


def _grow_blocks(
    blocks: list[ProjectionBlock],
    min_ranks: IntArray,
    labels: IntArray,
    paper: bool,
    workers: Workers,
    label: str,
) -> Iterator[SplitRecords]:
    shared = {"min_ranks": min_ranks, "labels": labels, "paper": paper}
    return workers.stream(grow_projection_block, blocks, label=label, shared=shared)


def _normalise_scores(sums: FloatArray, offers: int, paper: bool) -> FloatArray:
    return sums if paper else sums / (offers * TREES_PER_PROJECTION)
