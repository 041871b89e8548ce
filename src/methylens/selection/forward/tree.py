"""Forward selection with a decision tree."""

import numpy as np

from methylens.models.tree.builder import Tree, allocate_tree
from methylens.models.tree.cross_validation import (
    MIN_PARENT,
    build_training_weights,
    count_tree_errors,
)
from methylens.models.tree.ranks import RankedFeatures, rank_features
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.selection.forward.search import (
    advance_search,
    create_search,
    get_best_error_count,
    get_candidates,
    get_selected,
    submit_candidate,
)


def select_forward_tree(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return the selected features in order of entry."""
    tree = allocate_tree(len(y), len(x), 2, min_parent=MIN_PARENT)
    return _run_search(tree, rank_features(x.T), y, build_training_weights(folds))


@kernel
def _run_search(tree: Tree, ranked: RankedFeatures, y: IntArray, weights: IntArray) -> IntArray:
    features, predicted = np.empty(len(ranked.values), np.int64), np.empty(len(y), np.int64)
    search = create_search(len(features))
    while advance_search(search):
        selected_count = len(get_selected(search))
        if selected_count:
            features[selected_count - 1] = get_selected(search)[-1]
        for feature in get_candidates(search):
            features[selected_count] = feature
            error_limit = get_best_error_count(search)
            error_count = count_tree_errors(
                tree, ranked, features[: selected_count + 1], y, weights, error_limit, predicted
            )
            submit_candidate(search, feature, error_count)
    return get_selected(search)
