"""Random forest (Breiman 2001) with Weka's defaults."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from methylens.models.tree.builder import LEAF, Tree, allocate_tree, get_node_size, grow_tree
from methylens.models.tree.ranks import RankedFeatures, rank_features, summarise_features
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.errors import check_range
from methylens.runtime.jit import kernel
from methylens.runtime.parallel import SERIAL, Workers, split_range
from methylens.runtime.rng import draw_integer
from methylens.runtime.seeds import derive_seed

BLOCK_ROWS = 5_000
# Keys of model format 1, in the order of the fields.
STORED_KEYS = ("roots", "feature", "threshold", "child", "counts", "importance", "fill")


class Forest(NamedTuple):
    """A fitted forest.

    The trees' nodes are concatenated, starting at `roots`. `child` is relative to the tree's root,
    and `counts` has each node's training samples by class. `importance` is each feature's fraction
    of the information gain, and `fill` replaces missing values.
    """

    roots: IntArray
    feature: IntArray
    threshold: FloatArray
    child: IntArray
    counts: IntArray
    importance: FloatArray
    fill: FloatArray

    def to_arrays(self) -> dict[str, Array]:
        return dict(zip(STORED_KEYS, self, strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(*(arrays[key] for key in STORED_KEYS))


def fit_forest(
    x: FloatArray,
    y: IntArray,
    *,
    n_classes: int | None = None,
    n_trees: int = 100,
    max_features: int | None = None,
    seed: int = 0,
    workers: Workers = SERIAL,
) -> Forest:
    """Grow unpruned information-gain trees on bootstraps of `x` (samples x features).

    Classes `y` are integers from 0. A node evaluates `max_features` random features, by default
    log2(d) + 1. NaN is imputed with the feature's training median, here and in prediction.
    """
    n_samples, n_features = x.shape
    max_features = n_features.bit_length() if max_features is None else max_features
    check_range(n_trees, "n_estimators", 1)
    check_range(max_features, "max_features", 1)
    labels = np.array(y, np.int64)
    seeds = np.random.default_rng(derive_seed(seed, "forest")).integers(1 << 62, size=n_trees)
    blocks = [seeds[block] for block in split_range(n_trees, 1 + BLOCK_ROWS // n_samples)]
    ranked = rank_features(x)
    shared = {
        **ranked._asdict(),
        "labels": labels,
        "n_classes": n_classes or int(labels.max()) + 1,
        "max_features": max_features,
    }
    trees = workers.map(_grow_block, blocks, label="Growing the forest", shared=shared)
    sizes, feature, threshold, child, criterion, counts = map(
        np.concatenate, zip(*trees, strict=True)
    )
    is_split = feature != LEAF
    gains = np.bincount(
        feature[is_split], criterion[is_split] * counts[is_split].sum(1), n_features
    )
    return Forest(
        roots=np.cumsum(sizes) - sizes,
        feature=feature,
        threshold=np.where(is_split, threshold, np.float32(0)),
        child=np.where(is_split, child, np.int32(0)),
        counts=counts,
        importance=gains / (gains.sum() or 1),
        fill=summarise_features(*ranked)[0],
    )


def predict_forest_probabilities(forest: Forest, x: FloatArray) -> FloatArray:
    """Samples x classes: the mean over trees of the class fractions in the leaf reached."""
    imputed = np.ascontiguousarray(np.where(np.isnan(x), forest.fill, x), np.float32)
    votes = np.zeros((len(imputed), forest.counts.shape[1]))
    _accumulate_votes(forest, imputed, votes)
    return votes / len(forest.roots)


def _grow_block(
    seeds: IntArray,
    *,
    values: FloatArray,
    ranks: IntArray,
    labels: IntArray,
    n_classes: int,
    max_features: int,
) -> tuple[IntArray, ...]:
    n_features, n_samples = values.shape
    tree = allocate_tree(n_samples, n_features, n_classes, max_features=max_features)
    ranked = RankedFeatures(values, ranks)
    features, weights = np.empty(n_features, np.int64), np.empty(n_samples, np.int64)
    nodes = (tree.feature, tree.threshold, tree.child, tree.criterion, tree.counts)
    sizes, trees = [], []
    for seed in seeds:
        tree.rng_state[0] = seed
        size = _grow_on_bootstrap(tree, ranked, features, labels, weights)
        sizes.append(size)
        trees.append([field[:size].copy() for field in nodes])
    return np.array(sizes), *map(np.concatenate, zip(*trees, strict=True))


@kernel
def _grow_on_bootstrap(
    tree: Tree, ranked: RankedFeatures, features: IntArray, labels: IntArray, weights: IntArray
) -> int:
    for feature in range(len(features)):
        features[feature] = feature
    for sample in range(len(weights)):
        weights[sample] = 0
    for _ in range(len(weights)):
        weights[draw_integer(tree.rng_state, len(weights))] += 1
    return grow_tree(tree, ranked, features, labels, weights)


@kernel
def _accumulate_votes(forest: Forest, x: FloatArray, votes: FloatArray) -> None:
    feature, threshold, child, counts = forest[1:5]
    for root in forest.roots:
        for sample in range(len(x)):
            node = root
            while feature[node] != LEAF:
                node = root + child[node] + (x[sample, feature[node]] > threshold[node])
            total = get_node_size(counts, node)
            for label in range(counts.shape[1]):
                votes[sample, label] += counts[node, label] / total
