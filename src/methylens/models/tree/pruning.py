"""C4.5's pessimistic pruning (Quinlan 1993), at its default confidence of 0.25."""

import math

from methylens.models.tree.builder import LEAF, Tree, get_majority_class, get_node_size
from methylens.runtime.arrays import FloatArray
from methylens.runtime.jit import kernel

CONFIDENCE = 0.25
Z = 0.6744897501960817  # the normal quantile of 1 - CONFIDENCE


@kernel
def prune_tree(tree: Tree, n_nodes: int, errors: FloatArray) -> None:
    """Collapse every subtree that does not lower the estimated error. No subtree raising.

    Unreachable nodes become leaves too. `errors` is a nodes x 2 work buffer.
    """
    counts = tree.counts
    for node in range(n_nodes - 1, -1, -1):
        total = get_node_size(counts, node)
        error_count = total - counts[node, get_majority_class(counts, node)]
        observed, expected = float(error_count), _compute_error_bound(total, error_count)
        if tree.feature[node] != LEAF:
            child = tree.child[node]
            subtree_observed = errors[child, 0] + errors[child + 1, 0]
            subtree_expected = errors[child, 1] + errors[child + 1, 1]
            if subtree_observed >= observed or expected <= subtree_expected + 0.1:
                tree.feature[node] = LEAF
            else:
                expected = subtree_expected
            observed = subtree_observed
        errors[node, 0], errors[node, 1] = observed, expected

    errors[0, 0] = 1.0
    for node in range(1, n_nodes):
        errors[node, 0] = 0.0
    # The first column now marks the nodes that are reachable from the root.
    for node in range(n_nodes):
        if not errors[node, 0]:
            tree.feature[node] = LEAF
        elif tree.feature[node] != LEAF:
            errors[tree.child[node], 0] = errors[tree.child[node] + 1, 0] = 1.0


@kernel
def _compute_error_bound(total: int, error_count: int) -> float:
    """The upper confidence limit of a leaf's errors, given `error_count` among `total` samples."""
    if error_count == 0:
        return total * (1 - CONFIDENCE ** (1 / total))
    rate = (error_count + 0.5) / total
    margin = Z * math.sqrt(rate * (1 - rate) / total + (Z / (2 * total)) ** 2)
    return total * (rate + Z * Z / (2 * total) + margin) / (1 + Z * Z / total)
