"""Ward's agglomerative clustering without a distance matrix."""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

_AXES_PER_PASS = 4
"""Distances are summed over this many axes in registers, before they are stored."""


def compute_ward_merges(points: FloatArray) -> IntArray:
    """Return each merge as one point of either cluster, in order of increasing cost."""
    centroids = np.pad(points.T, ((0, -points.shape[1] % _AXES_PER_PASS), (0, 0)))
    pairs, costs = _run_neighbor_chain(np.ascontiguousarray(centroids, np.float32))
    return pairs[np.argsort(costs, kind="stable")]


def cut_tree(merges: IntArray, cluster_count: int) -> IntArray:
    """Return each point's cluster, numbered from 0 in order of decreasing size."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    point_count = len(merges) + 1
    edges = merges[: point_count - cluster_count]
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(point_count, point_count))
    labels = connected_components(graph, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


@kernel
def _run_neighbor_chain(centroids: FloatArray) -> tuple[IntArray, FloatArray]:
    """The nearest-neighbour chain (Murtagh 1983): merge reciprocal nearest neighbours.

    `centroids` has a column for each cluster, of which the first `count` are active.
    """
    count = centroids.shape[1]
    pairs, costs = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    sizes, point = np.ones(count, np.float32), np.arange(count)
    distances, chain, depth = np.empty(count, np.float32), np.zeros(count + 1, np.int64), 1
    while count > 1:
        current = chain[depth - 1]
        _compute_merge_costs(centroids, sizes, current, distances[:count])
        # Ties go to the previous cluster of the chain, which prevents cycles.
        nearest = chain[depth - 2] if depth > 1 else int(current == 0)
        minimum = distances[nearest]
        for other in range(count):
            if distances[other] < minimum:
                nearest, minimum = other, distances[other]
        if depth == 1 or nearest != chain[depth - 2]:
            # Rounding can select a cluster that is already in the chain: truncate the chain there.
            for index in range(depth):
                if chain[index] == nearest:
                    depth = index
                    break
            chain[depth] = nearest
            depth += 1
            continue
        target, source = min(current, nearest), max(current, nearest)
        count -= 1
        pairs[-count, 0], pairs[-count, 1], costs[-count] = point[target], point[source], minimum
        fraction = sizes[source] / (sizes[target] + sizes[source])
        for row in centroids:
            row[target] += fraction * (row[source] - row[target])
            row[source] = row[count]
        sizes[target] += sizes[source]
        sizes[source], point[source] = sizes[count], point[count]
        depth -= 2
        if depth == 0:
            chain[0], depth = target, 1
        for index in range(depth):
            if chain[index] == count:
                chain[index] = source
    return pairs, costs


@vector_kernel
def _compute_merge_costs(
    centroids: FloatArray, sizes: FloatArray, cluster: int, costs: FloatArray
) -> None:
    costs[:] = 0
    for axis in range(0, len(centroids), _AXES_PER_PASS):
        rows = centroids[axis : axis + _AXES_PER_PASS]
        center = (rows[0, cluster], rows[1, cluster], rows[2, cluster], rows[3, cluster])
        for other in range(len(costs)):
            total = costs[other]
            for index in range(_AXES_PER_PASS):
                difference = rows[index, other] - center[index]
                total += difference * difference
            costs[other] = total
    size = sizes[cluster]
    for other in range(len(costs)):
        costs[other] *= size * sizes[other] / (size + sizes[other])
    costs[cluster] = np.inf
