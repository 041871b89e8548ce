"""The trees of Monte Carlo feature selection: blocks of projections in, weighted splits out."""

import math
from typing import Any, NamedTuple

import numpy as np

from methylens.models.tree.builder import (
    LEAF,
    ROOT,
    Tree,
    allocate_tree,
    find_leaf,
    get_majority_class,
    get_node_size,
)
from methylens.models.tree.presorted import (
    PresortedFeatures,
    allocate_presorted,
    grow_presorted_tree,
    load_presorted,
)
from methylens.models.tree.pruning import prune_tree
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.runtime.parallel import split_range
from methylens.runtime.rng import draw_integer
from methylens.runtime.seeds import derive_seed

TREES_PER_PROJECTION = 5
TRAINING_FRACTION = 0.66
MAX_PROJECTION_SIZE = 1000
MAX_SPLIT_SAMPLES = 500
MAX_IMBALANCE = 5
BLOCK_FEATURES = 8192


class ProjectionBlock(NamedTuple):
    """Some `projections` of one random partition of all the features, for one row of the labels."""

    permutation: int
    seed: int
    projections: slice


class SplitRecords(NamedTuple):
    """Each split's feature and importance; its parent's feature (or -1) and that edge's weight."""

    feature: IntArray
    parent_feature: IntArray
    importance: FloatArray
    edge_weight: FloatArray


def count_projections(n_features: int) -> int:
    """The projections in one partition, each of about sqrt(d) features."""
    width = min(round(math.sqrt(n_features)), MAX_PROJECTION_SIZE)
    return -(-n_features // width)


def plan_blocks(n_features: int, offers: int, seed: int, permutation: int) -> list[ProjectionBlock]:
    count = count_projections(n_features)
    ranges = split_range(count, BLOCK_FEATURES * count // n_features)
    seeds = [derive_seed(seed, "deal", permutation, repeat) for repeat in range(offers)]
    return [
        ProjectionBlock(permutation, repeat_seed, projections)
        for repeat_seed in seeds
        for projections in ranges
    ]


def compute_class_quotas(sizes: IntArray) -> IntArray:
    """How many samples of each class a split draws, for training and test together.

    A class over five times the smallest shrinks to the geometric mean of its size and that bound.
    Then all shrink in proportion until they total about 500 at most.
    """
    quotas = np.minimum(sizes, np.sqrt(sizes * MAX_IMBALANCE * sizes.min()))
    quotas *= min(1, MAX_SPLIT_SAMPLES / quotas.sum())
    return np.ceil(quotas).astype(np.int64)


def grow_projection_block(
    block: ProjectionBlock, *, min_ranks: IntArray, labels: IntArray, paper: bool
) -> SplitRecords:
    """Grow, prune and test the trees of a block."""
    n_features, n_samples = min_ranks.shape
    labels = labels[block.permutation].copy()
    sizes = np.bincount(labels)
    quotas = compute_class_quotas(sizes)
    order = np.random.default_rng(block.seed).permutation(n_features)
    count = count_projections(n_features)
    edges = np.arange(block.projections.start, block.projections.stop + 1) * n_features // count
    width = -(-n_features // count)

    presorted = allocate_presorted(n_samples, width, len(sizes))
    tree = allocate_tree(
        n_samples, len(presorted.values), len(sizes), min_leaf=2, gain_ratio=not paper
    )
    tree.rng_state[0] = derive_seed(block.seed, block.projections.start)
    capacity = (len(edges) - 1) * TREES_PER_PROJECTION * (quotas.sum() // 2 + 1)
    splits = SplitRecords(*np.empty((2, capacity), np.int64), *np.empty((2, capacity)))
    by_class = np.argsort(labels, kind="stable")
    split_count = _grow_projections(
        tree,
        presorted,
        min_ranks,
        order,
        edges,
        labels,
        by_class,
        sizes,
        quotas,
        paper,
        splits,
    )
    return SplitRecords._make(column[:split_count].copy() for column in splits)


@kernel
def compute_min_ranks(values: FloatArray, ranks: IntArray, min_ranks: IntArray) -> None:
    """Write to `min_ranks` how many values of its row lie below each value."""
    order = np.empty(values.shape[1], np.int64)
    for row in range(len(values)):
        for sample in range(len(order)):
            order[ranks[row, sample]] = sample
        min_rank = 0
        for rank in range(len(order)):
            if values[row, order[rank]] != values[row, order[min_rank]]:
                min_rank = rank
            min_ranks[row, order[rank]] = min_rank


@kernel
def _grow_projections(
    tree: Tree,
    presorted: PresortedFeatures,
    min_ranks: IntArray,
    order: IntArray,
    edges: IntArray,
    labels: IntArray,
    by_class: IntArray,
    sizes: IntArray,
    quotas: IntArray,
    bootstrap: bool,
    splits: SplitRecords,
) -> int:
    weights = np.empty(len(labels), np.int64)
    errors = np.empty((len(tree.feature), 2))
    split_count: Any = np.int64(0)
    for projection in range(len(edges) - 1):
        features = order[edges[projection] : edges[projection + 1]]
        load_presorted(presorted, min_ranks, features)
        for _ in range(TREES_PER_PROJECTION):
            _draw_training(tree.rng_state, by_class, sizes, quotas, bootstrap, weights)
            n_nodes = grow_presorted_tree(tree, presorted, labels, weights)
            prune_tree(tree, n_nodes, errors)
            recall = _compute_mean_recall(tree, presorted.values, by_class, sizes, quotas, weights)
            split_count = _record_splits(tree, n_nodes, features, recall, splits, split_count)
    return split_count


@kernel
def _draw_training(
    rng_state: IntArray,
    by_class: IntArray,
    sizes: IntArray,
    quotas: IntArray,
    bootstrap: bool,
    weights: IntArray,
) -> None:
    """Sample each class's quota to the start of its range in `by_class`; set training weights."""
    for sample in range(len(weights)):
        weights[sample] = 0
    offset = 0
    for label in range(len(sizes)):
        quota = quotas[label]
        for index in range(offset, offset + quota):
            swap_index = index + draw_integer(rng_state, offset + sizes[label] - index)
            by_class[index], by_class[swap_index] = by_class[swap_index], by_class[index]
        for index in range(quota if bootstrap else int(TRAINING_FRACTION * quota + 0.5)):
            position = draw_integer(rng_state, quota) if bootstrap else index
            weights[by_class[offset + position]] += 1
        offset += sizes[label]


@kernel
def _compute_mean_recall(
    tree: Tree,
    values: FloatArray,
    by_class: IntArray,
    sizes: IntArray,
    quotas: IntArray,
    weights: IntArray,
) -> float:
    """The weighted accuracy of the tree on the samples that were drawn but did not train."""
    offset, recalls, n_tested = 0, 0.0, 0
    for label in range(len(sizes)):
        correct, tested = 0, 0
        for index in range(offset, offset + quotas[label]):
            if weights[by_class[index]] == 0:
                correct += (
                    get_majority_class(tree.counts, find_leaf(tree, values, by_class[index]))
                    == label
                )
                tested += 1
        if tested:
            recalls += correct / tested
            n_tested += 1
        offset += sizes[label]
    return recalls / max(n_tested, 1)


@kernel
def _record_splits(
    tree: Tree,
    n_nodes: int,
    features: IntArray,
    recall: float,
    splits: SplitRecords,
    split_count: int,
) -> int:
    """Append the tree's splits to `splits`, and return its new length."""
    for node in range(-1, n_nodes):
        if node >= 0 and tree.feature[node] == LEAF:
            continue
        # Node -1 is a virtual parent of the root.
        offset, stop = (0, 1) if node < 0 else (tree.child[node], tree.child[node] + 2)
        for child in range(offset, stop):
            if tree.feature[child] != LEAF:
                weight = tree.criterion[child] * get_node_size(tree.counts, child)
                splits.feature[split_count] = features[tree.feature[child]]
                splits.parent_feature[split_count] = (
                    features[tree.feature[node]] if node >= 0 else -1
                )
                splits.importance[split_count] = recall * weight / get_node_size(tree.counts, ROOT)
                splits.edge_weight[split_count] = weight / get_node_size(tree.counts, max(node, 0))
                split_count += 1
    return split_count
