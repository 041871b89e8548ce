"""The one decision tree, for forward selection, Monte Carlo feature selection and the forest.

`allocate_tree` allocates once; `grow_tree` and `find_leaf` allocate nothing, so a kernel can refit
the same tree millions of times.
"""

from typing import Any, NamedTuple

import numpy as np

from methylens.models.tree.criterion import (
    BY_CLASS,
    BY_SIZE,
    CRITERION,
    GAIN,
    MIN_GAIN,
    NO_SPLIT,
    THRESHOLD,
    allocate_terms,
    evaluate_split,
    get_left_size,
    select_best_split,
    tabulate_terms,
)
from methylens.models.tree.ranks import (
    RankedFeatures,
    allocate_bitset,
    compute_midpoint,
    order_samples,
    prefetch_samples,
)
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel
from methylens.runtime.rng import draw_integer

LEAF = -1
# Not a literal, for which Numba would compile each callee a second time.
ROOT: Any = np.int64(0)

# Rows of `Tree.members`.
SAMPLE, LABEL, WEIGHT, ORDERED, POSITION_BY_WEIGHT = range(5)


class Tree(NamedTuple):
    """A tree's nodes, its settings and its work buffers. Node 0 is the root.

    A sample goes to `child[node]` if its value of `feature[node]` is at most `threshold[node]`,
    and otherwise to the node after that one. Children come after their parents.
    """

    feature: IntArray
    threshold: FloatArray
    child: IntArray
    criterion: FloatArray
    counts: IntArray
    min_parent: int
    min_leaf: int
    max_features: int
    gain_ratio: bool
    rng_state: Array
    spans: IntArray
    members: IntArray
    cursors: IntArray
    terms: IntArray
    bitset: Array
    candidates: FloatArray


def allocate_tree(
    n_samples: int,
    n_features: int,
    n_classes: int,
    *,
    min_parent: int = 2,
    min_leaf: int = 1,
    max_features: int = 0,
    gain_ratio: bool = False,
) -> Tree:
    """Allocate a tree for `n_samples` samples and at most `n_features` candidate features.

    Splits maximise information gain, or with `gain_ratio` follow C4.5 release 8 (Quinlan 1996).
    A node draws `max_features` random features (0: it takes all), and more until one has a gain.
    """
    n_nodes = 2 * n_samples + 1
    return Tree(
        feature=np.empty(n_nodes, np.int32),
        threshold=np.zeros(n_nodes, np.float32),
        child=np.zeros(n_nodes, np.int32),
        criterion=np.zeros(n_nodes),
        counts=np.empty((n_nodes, n_classes), np.int32),
        min_parent=int(max(min_parent, 2 * min_leaf)),
        min_leaf=int(min_leaf),
        max_features=int(max_features),
        gain_ratio=bool(gain_ratio),
        rng_state=np.zeros(1, np.uint64),
        spans=np.empty((n_nodes, 2), np.int64),
        members=np.empty((5, n_samples + 1), np.uint32),
        cursors=np.empty(n_classes, np.uint32),
        terms=allocate_terms(n_samples, n_classes),
        bitset=allocate_bitset(n_samples),
        candidates=np.empty((n_features, 3)),
    )


@kernel
def grow_tree(
    tree: Tree, ranked: RankedFeatures, features: IntArray, labels: IntArray, weights: IntArray
) -> int:
    """Grow `tree` on the rows `features` of `ranked`, and return its number of nodes.

    `weights` are the samples' multiplicities, and sum to at most `n_samples`. Ties go to the
    earlier feature and the lower threshold. With `max_features`, `features` is permuted in place.
    """
    initialize_root(tree, labels, weights)
    node, n_nodes = ROOT, ROOT + 1
    while node < n_nodes:
        tree.feature[node] = LEAF
        if can_split(tree.counts, node, tree.min_parent):
            slot = select_best_split(
                tree.candidates, _evaluate_features(tree, ranked, features, node), tree.gain_ratio
            )
            if slot >= 0:
                split_node(tree, ranked.values, node, features[slot], slot, n_nodes)
                n_nodes += 2
        node += 1
    return n_nodes


@inline_kernel
def find_leaf(tree: Tree, values: FloatArray, sample: int) -> int:
    """The leaf that a column of `values` reaches; `tree.counts[leaf]` holds its classes."""
    node = 0
    while tree.feature[node] != LEAF:
        node = tree.child[node] + (values[tree.feature[node], sample] > tree.threshold[node])
    return node


@inline_kernel
def get_majority_class(counts: IntArray, node: int) -> int:
    """The most frequent class of a node; the lowest label on a tie."""
    best = 0
    for label in range(1, counts.shape[1]):
        if counts[node, label] > counts[node, best]:
            best = label
    return best


@inline_kernel
def get_node_size(counts: IntArray, node: int) -> int:
    total = 0
    for label in range(counts.shape[1]):
        total += counts[node, label]
    return total


@inline_kernel
def initialize_root(tree: Tree, labels: IntArray, weights: IntArray) -> None:
    """Assign the samples with nonzero weight to the root."""
    members, counts = tree.members, tree.counts
    for label in range(counts.shape[1]):
        counts[0, label] = 0
    size = 0
    for sample in range(len(labels)):
        members[SAMPLE, size] = sample
        members[LABEL, sample] = labels[sample]
        members[WEIGHT, sample] = weights[sample]
        counts[0, labels[sample]] += weights[sample]
        size += weights[sample] > 0
    tree.spans[0, 0], tree.spans[0, 1] = 0, size


@inline_kernel
def can_split(counts: IntArray, node: int, min_parent: int) -> bool:
    """Whether a node is large enough to split, and holds more than one class."""
    total, largest = 0, 0
    for label in range(counts.shape[1]):
        total += counts[node, label]
        largest = max(largest, counts[node, label])
    return largest < total and total >= min_parent


@inline_kernel
def _evaluate_features(tree: Tree, ranked: RankedFeatures, features: IntArray, node: int) -> int:
    """Write each evaluated feature's best split to `tree.candidates`, and return their number."""
    members, terms, cursors, candidates = tree.members, tree.terms, tree.cursors, tree.candidates
    values = ranked.values
    start, stop = tree.spans[node, 0], tree.spans[node, 1]
    total = get_node_size(tree.counts, node)
    tabulate_terms(terms, tree.counts, node, total, tree.min_leaf, tree.gain_ratio)
    has_gain, drawn_count = False, min(tree.max_features, len(features))
    for slot in range(drawn_count):
        _draw_feature(tree.rng_state, features, slot)
        prefetch_samples(ranked, features[slot], members[SAMPLE], start, stop)
    for slot in range(len(features)):
        if slot >= drawn_count > 0:
            if has_gain:
                return slot
            _draw_feature(tree.rng_state, features, slot)
        feature = features[slot]
        order_samples(
            ranked.ranks, feature, members[SAMPLE], start, stop, tree.bitset, members[ORDERED]
        )
        offset = 0
        for label in range(len(cursors)):
            cursors[label] = offset
            offset += tree.counts[node, label] + 1
        score, threshold_count = _scan_splits(
            values, feature, members, stop - start, cursors, terms
        )
        gain, criterion = evaluate_split(terms, score, threshold_count, total, tree.gain_ratio)
        candidates[slot, GAIN], candidates[slot, CRITERION] = gain, criterion
        if threshold_count:
            index = members[POSITION_BY_WEIGHT, get_left_size(terms, score)]
            low, high = members[ORDERED, index - 1], members[ORDERED, index]
            candidates[slot, THRESHOLD] = compute_midpoint(
                values[feature, low], values[feature, high]
            )
            has_gain |= gain > MIN_GAIN
    return len(features)


@inline_kernel
def _draw_feature(rng_state: Array, features: IntArray, slot: int) -> None:
    """One step of a Fisher-Yates shuffle."""
    swap_index = slot + draw_integer(rng_state, len(features) - slot)
    features[slot], features[swap_index] = features[swap_index], features[slot]


@inline_kernel
def _scan_splits(
    values: FloatArray,
    feature: int,
    members: IntArray,
    size: int,
    cursors: IntArray,
    terms: IntArray,
) -> tuple[int, int]:
    """Scan the ordered samples. Returns the best score and the number of valid thresholds."""
    row = np.uint64(feature)
    best, threshold_count, by_class, left = NO_SPLIT, 0, 0, np.uint64(0)
    sample = members[ORDERED, 0]
    value = values[row, sample]
    for index in range(np.uint64(1), np.uint64(size)):
        label, weight = members[LABEL, sample], members[WEIGHT, sample]
        cursor = cursors[label]
        cursors[label] = cursor + weight
        by_class += terms[BY_CLASS, cursor + weight] - terms[BY_CLASS, cursor]
        left += weight
        members[POSITION_BY_WEIGHT, left] = index
        sample = members[ORDERED, index]
        score = by_class + terms[BY_SIZE, left] + (NO_SPLIT if values[row, sample] == value else 0)
        value = values[row, sample]
        best = max(best, score)
        threshold_count += score > NO_SPLIT // 2
    return best, threshold_count


@inline_kernel
def split_node(
    tree: Tree, values: FloatArray, node: int, feature: int, slot: int, child: int
) -> None:
    """Apply the candidate in `slot`: partition a node's samples into `child` and `child + 1`."""
    members, spans, counts = tree.members, tree.spans, tree.counts
    threshold = np.float32(tree.candidates[slot, THRESHOLD])
    tree.feature[node], tree.threshold[node] = feature, threshold
    tree.criterion[node], tree.child[node] = tree.candidates[slot, CRITERION], child
    start, stop = spans[node, 0], spans[node, 1]
    for label in range(counts.shape[1]):
        counts[child, label] = 0
    middle = start
    for index in range(start, stop):
        sample = members[SAMPLE, index]
        goes_left = values[feature, sample] <= threshold
        members[SAMPLE, index] = members[SAMPLE, middle]
        members[SAMPLE, middle] = sample
        middle += goes_left
        counts[child, members[LABEL, sample]] += members[WEIGHT, sample] * goes_left
    for label in range(counts.shape[1]):
        counts[child + 1, label] = counts[node, label] - counts[child, label]
    spans[child, 0], spans[child, 1] = start, middle
    spans[child + 1, 0], spans[child + 1, 1] = middle, stop
