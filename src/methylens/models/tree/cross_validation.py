"""Cross-validated predictions of a two-class tree, with minimum parent size 10 and leaf size 1."""

import numpy as np

from methylens.models.tree.builder import SAMPLE, Tree, allocate_tree, find_leaf, grow_tree
from methylens.models.tree.ranks import RankedFeatures, rank_features
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel

MIN_PARENT = 10


def cross_predict_tree(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return each sample's cross-validated class, or -1 in fold -1, which is never tested.

    `x` is float32 features x samples with no NaN; `y` (0 or 1) and `folds` are int64.
    """
    predicted = np.full(len(y), -1)
    tree = allocate_tree(len(y), len(x), 2, min_parent=MIN_PARENT)
    features = np.arange(len(x))
    count_tree_errors(
        tree, rank_features(x.T), features, y, build_training_weights(folds), len(y), predicted
    )
    return predicted


def build_training_weights(folds: IntArray) -> IntArray:
    """Return folds x samples: 1 for a training sample."""
    return (folds != np.arange(folds.max() + 1)[:, None]).astype(np.int64)


@kernel
def count_tree_errors(
    tree: Tree,
    ranked: RankedFeatures,
    features: IntArray,
    y: IntArray,
    weights: IntArray,
    error_limit: int,
    predicted: IntArray,
) -> int:
    """Write each fold's predictions to `predicted` and count the errors, up to `error_limit`.

    A tied leaf takes the class of its earliest sample.
    """
    counts, members, spans = tree.counts, tree.members, tree.spans
    error_count = 0
    for fold in range(len(weights)):
        grow_tree(tree, ranked, features, y, weights[fold])
        for sample in range(len(y)):
            if weights[fold, sample]:
                continue
            leaf = find_leaf(tree, ranked.values, sample)
            prediction = np.int64(counts[leaf, 1] > counts[leaf, 0])
            if counts[leaf, 1] == counts[leaf, 0] > 0:
                earliest = len(y)
                for index in range(spans[leaf, 0], spans[leaf, 1]):
                    earliest = min(earliest, members[SAMPLE, index])
                prediction = y[earliest]
            predicted[sample] = prediction
            error_count += prediction != y[sample]
        if error_count >= error_limit:
            break
    return error_count
