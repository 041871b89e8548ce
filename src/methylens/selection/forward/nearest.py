"""Forward selection with one nearest neighbour, without comparing every pair of samples.

The first step is one-dimensional, so sorting finds each neighbour. Later steps order the samples
spatially in the selected features, and compare a tile of queries with chunks of neighbours,
nearest chunk first. A candidate only adds to a distance, so the search stops at the first chunk
whose distance without it exceeds every query's best. The result is that of the exhaustive search.
"""

from typing import NamedTuple

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel
from methylens.runtime.simd import (
    LANE_COUNT,
    Vector,
    broadcast_scalar,
    compare_less,
    count_lanes,
    load_vector,
    reduce_minimum,
    store_vector,
    take_minimum,
)
from methylens.selection.forward.search import (
    advance_search,
    create_search,
    get_best_error_count,
    get_candidates,
    get_selected,
    submit_candidate,
)

CHUNK_SIZE = 8
_ALL_LANES = (1 << LANE_COUNT) - 1
_INFINITY = np.float32(np.inf)
_NO_NEIGHBOR = int(_INFINITY.view(np.int32)) << 32
_WINDOW = 3
"""In the first step, this many samples on each side are compared without branching."""
_CLASS_PENALTIES = np.array([[0, np.inf], [np.inf, 0]], np.float32)


class _Workspace(NamedTuple):
    """`queries` and `neighbors` are sample indices, padded by repetition to full tiles and chunks.

    A chunk holds one class. `neighbor_values` has a row per feature. For the current tile,
    `distances` is neighbours x lanes over the selected features, `bounds` has each chunk's
    minimum, and `schedule` sorts the chunks by it, through `keys`.
    `fold_masks` is folds x lanes.
    """

    queries: IntArray
    neighbors: IntArray
    neighbor_values: FloatArray
    query_values: FloatArray
    fold_masks: FloatArray
    distances: FloatArray
    bounds: FloatArray
    keys: IntArray
    schedule: IntArray


@kernel
def select_forward_1nn(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return the selected features in order of entry."""
    feature_count, sample_count = x.shape
    orders = np.empty(x.shape, np.int64)
    search = create_search(feature_count)
    if advance_search(search):
        for feature in range(feature_count):
            _argsort_into(x[feature], orders[feature])
            error_count = _count_univariate_errors(x[feature], orders[feature], y, folds)
            submit_candidate(search, feature, error_count)

    capacity, fold_count = sample_count + 2 * LANE_COUNT, 0
    for fold in folds:
        fold_count = max(fold_count, fold + 1)
    workspace = _Workspace(
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int64),
        np.empty((feature_count, capacity), np.float32),
        np.empty(feature_count * LANE_COUNT, np.float32),
        np.zeros(fold_count * LANE_COUNT, np.float32),
        np.empty(capacity * LANE_COUNT, np.float32),
        np.empty(capacity, np.float32),
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int64),
    )
    while advance_search(search):
        selected, candidates = get_selected(search), get_candidates(search)
        _order_queries(x, orders, selected, workspace.queries)
        chunk_count = _fill_chunks(x, y, workspace)
        error_counts = np.zeros(feature_count, np.int64)
        for start in range(0, sample_count, LANE_COUNT):
            _prepare_tile(x, folds, selected, start, chunk_count, workspace)
            limit = get_best_error_count(search)
            _score_tile(y, candidates, start, chunk_count, limit, workspace, error_counts)
        for feature in candidates:
            submit_candidate(search, feature, error_counts[feature])
    return get_selected(search)


@kernel
def _argsort_into(values: FloatArray, order: IntArray) -> None:
    """A stable bucket sort, which is linear unless most values crowd into a few buckets."""
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    bucket_count = 4 * len(values)
    scale = (bucket_count - 1) / (np.float64(high) - low) if high > low else 0.0
    buckets, offsets = np.empty(len(values), np.uint32), np.zeros(bucket_count + 1, np.uint32)
    for sample in range(len(values)):
        buckets[sample] = min((np.float64(values[sample]) - low) * scale, bucket_count - 1)
    for bucket in buckets:
        offsets[bucket + np.uint32(1)] += 1
    total = 0
    for index in range(bucket_count):
        total += offsets[index]
        offsets[index] = total
    for sample in range(len(values)):
        order[offsets[buckets[sample]]] = sample
        offsets[buckets[sample]] += 1
    for stop in range(1, len(order)):
        item, rank = order[stop], stop
        while rank and values[np.uint64(order[np.uint64(rank - 1)])] > values[np.uint64(item)]:
            order[np.uint64(rank)] = order[np.uint64(rank - 1)]
            rank -= 1
        order[np.uint64(rank)] = item


@inline_kernel
def _encode_neighbor(distance: float, sample: int) -> int:
    """An integer that orders neighbours by distance, then by index."""
    return int(np.float32(distance).view(np.int32)) << 32 | sample


@inline_kernel
def _decode_label(key: int, y: IntArray) -> int:
    """The class of an encoded neighbour; 0 at infinite distance, where there is none."""
    return y[np.uint32(key)] if key < _NO_NEIGHBOR else 0


@kernel
def _count_univariate_errors(
    values: FloatArray, order: IntArray, y: IntArray, folds: IntArray
) -> int:
    count, error_count = len(order), 0
    # Infinite padding ends every scan, so that the vector loop needs no bounds.
    padded_values = np.full(count + 2 * _WINDOW + 2, _INFINITY)
    padded_samples = np.zeros(len(padded_values), np.int64)
    padded_folds = np.zeros(len(padded_values), np.int64)
    for rank in range(count):
        sample, index = np.uint64(order[rank]), rank + _WINDOW + 1
        padded_values[index], padded_samples[index] = values[sample], sample
        padded_folds[index] = folds[sample]
    padded, keys = (padded_values, padded_samples, padded_folds), np.empty(count, np.int64)
    for rank in range(count):
        best, index = _NO_NEIGHBOR, rank + _WINDOW + 1
        for lag in range(1, _WINDOW + 1):
            best = min(best, _compare_pair(padded, index, index - lag))
            best = min(best, _compare_pair(padded, index, index + lag))
        keys[rank] = best
    for rank in range(count):
        best, index = keys[rank], rank + _WINDOW + 1
        for direction in (-1, 1):
            other = index + direction * (_WINDOW + 1)
            while _is_within(padded_values, index, other, best):
                best, other = min(best, _compare_pair(padded, index, other)), other + direction
        error_count += _decode_label(best, y) != y[np.uint64(order[rank])]
    return error_count


@inline_kernel
def _compare_pair(padded: tuple[FloatArray, IntArray, IntArray], query: int, other: int) -> int:
    values, samples, folds = padded
    first, second = np.uint64(query), np.uint64(other)
    difference = values[second] - values[first]
    key = _encode_neighbor(difference * difference, samples[second])
    return key if folds[first] != folds[second] else _NO_NEIGHBOR


@inline_kernel
def _is_within(values: FloatArray, query: int, other: int, key: int) -> bool:
    """Whether `other` is a sample, and no further from `query` than the encoded neighbour."""
    difference = values[np.uint64(other)] - values[np.uint64(query)]
    return _encode_neighbor(difference * difference, 0) <= min(key, _NO_NEIGHBOR - 1)


@kernel
def _order_queries(x: FloatArray, orders: IntArray, selected: IntArray, queries: IntArray) -> None:
    """Cut the samples into slabs along the widest selected feature, sorted by the second widest."""
    count = x.shape[1]
    first = second = selected[0]
    first_range = second_range = 0.0
    for feature in selected:
        order = orders[feature]
        value_range = x[feature, order[count - 1 - count // 8]] - x[feature, order[count // 8]]
        if value_range > first_range:
            second, second_range = first if first_range else feature, first_range
            first, first_range = feature, value_range
        elif value_range > second_range:
            second, second_range = feature, value_range
    tiles_per_slab = np.sqrt(count / LANE_COUNT * second_range / first_range) if first_range else 0
    slab_size = LANE_COUNT * max(1, round(tiles_per_slab))
    slabs, offsets = np.empty(count, np.int64), np.arange(0, count, slab_size)
    for rank in range(count):
        slabs[orders[first, rank]] = rank // slab_size
    for sample in orders[second]:
        queries[offsets[slabs[sample]]] = sample
        offsets[slabs[sample]] += 1
    for index in range(count, len(queries)):
        queries[index] = queries[count - 1]


@kernel
def _fill_chunks(x: FloatArray, y: IntArray, workspace: _Workspace) -> int:
    """Group the samples into chunks of one class, in spatial order. Return the chunk count."""
    neighbors, size = workspace.neighbors, 0
    for label in range(2):
        for sample in workspace.queries[: len(y)]:
            neighbors[size] = sample
            size += y[sample] == label
        while size % CHUNK_SIZE:
            neighbors[size] = neighbors[size - 1]
            size += 1
    for feature in range(len(x)):
        for index in range(size):
            workspace.neighbor_values[feature, index] = x[feature, np.uint64(neighbors[index])]
    return size // CHUNK_SIZE


@inline_kernel
def _add_feature(distance: Vector, query: Vector, value: float) -> Vector:
    difference = query - broadcast_scalar(value)
    return distance + difference * difference


@kernel
def _prepare_tile(
    x: FloatArray,
    folds: IntArray,
    selected: IntArray,
    start: int,
    chunk_count: int,
    workspace: _Workspace,
) -> None:
    queries, neighbors, values, query_values, fold_masks, distances, bounds, keys, schedule = (
        workspace
    )
    for lane in range(LANE_COUNT):
        sample = np.uint64(queries[start + lane])
        fold_masks[folds[sample] * LANE_COUNT + lane] = _INFINITY
        for feature in range(len(x)):
            query_values[feature * LANE_COUNT + lane] = x[feature, sample]
    for chunk in range(chunk_count):
        first, minimum = chunk * CHUNK_SIZE, broadcast_scalar(_INFINITY)
        for offset in range(CHUNK_SIZE):
            fold = folds[np.uint64(neighbors[np.uint64(first + offset)])]
            distance = load_vector(fold_masks, fold * LANE_COUNT)
            store_vector(distances, (first + offset) * LANE_COUNT, distance)
        for step in range(len(selected)):
            query = load_vector(query_values, selected[step] * LANE_COUNT)
            row, minimum = np.uint64(selected[step]), broadcast_scalar(_INFINITY)
            for offset in range(CHUNK_SIZE):
                distance = load_vector(distances, (first + offset) * LANE_COUNT)
                distance = _add_feature(distance, query, values[row, np.uint64(first + offset)])
                store_vector(distances, (first + offset) * LANE_COUNT, distance)
                minimum = take_minimum(minimum, distance)
        bounds[chunk] = reduce_minimum(minimum)
        keys[chunk] = _encode_neighbor(bounds[chunk], chunk)
    # Sorting by counting has no unpredictable branch.
    for chunk in range(chunk_count):
        rank = 0
        for other in range(chunk_count):
            rank += keys[other] < keys[chunk]
        schedule[rank] = chunk
    for lane in range(LANE_COUNT):
        fold_masks[folds[queries[start + lane]] * LANE_COUNT + lane] = 0


@kernel
def _score_tile(
    y: IntArray,
    candidates: IntArray,
    start: int,
    chunk_count: int,
    error_limit: int,
    workspace: _Workspace,
    error_counts: IntArray,
) -> None:
    """Add the tile's errors to the count of each candidate that is still below `error_limit`."""
    queries, neighbors, values, query_values, _, distances, bounds, _, schedule = workspace
    valid_lanes, labels = (1 << min(LANE_COUNT, len(y) - start)) - 1, 0
    for lane in range(LANE_COUNT):
        labels |= y[queries[start + lane]] << lane
    for candidate in candidates:
        feature = np.uint64(candidate)
        if error_counts[feature] >= error_limit:
            continue
        query = load_vector(query_values, candidate * LANE_COUNT)
        nearest_zero = nearest_one = broadcast_scalar(_INFINITY)
        visited_count = 0
        while visited_count < chunk_count:
            chunk = np.uint64(schedule[np.uint64(visited_count)])
            nearest = take_minimum(nearest_zero, nearest_one)
            if compare_less(nearest, broadcast_scalar(bounds[chunk])) == _ALL_LANES:
                break
            first, minimum = np.int64(chunk) * CHUNK_SIZE, broadcast_scalar(_INFINITY)
            for offset in range(CHUNK_SIZE):
                distance = load_vector(distances, (first + offset) * LANE_COUNT)
                value = values[feature, np.uint64(first + offset)]
                minimum = take_minimum(minimum, _add_feature(distance, query, value))
            # Adding infinity for the other class avoids an unpredictable branch.
            label = np.uint64(y[np.uint64(neighbors[np.uint64(first)])])
            zero_penalty = broadcast_scalar(_CLASS_PENALTIES[0, label])
            one_penalty = broadcast_scalar(_CLASS_PENALTIES[1, label])
            nearest_zero = take_minimum(nearest_zero, minimum + zero_penalty)
            nearest_one = take_minimum(nearest_one, minimum + one_penalty)
            visited_count += 1
        zeros = compare_less(nearest_zero, nearest_one)
        ones = compare_less(nearest_one, nearest_zero)
        ties = valid_lanes & ~(zeros | ones)
        for lane in range(LANE_COUNT if ties else 0):
            if ties >> lane & 1:
                ones |= _break_tie(y, candidate, lane, visited_count, workspace) << lane
        error_counts[feature] += count_lanes((ones ^ labels) & valid_lanes)


@kernel
def _break_tie(
    y: IntArray, feature: int, lane: int, chunk_count: int, workspace: _Workspace
) -> int:
    """Return the class of the earliest of a query's nearest neighbours."""
    best, query = _NO_NEIGHBOR, workspace.query_values[feature * LANE_COUNT + lane]
    for chunk in workspace.schedule[:chunk_count]:
        for index in range(chunk * CHUNK_SIZE, (chunk + 1) * CHUNK_SIZE):
            difference = query - workspace.neighbor_values[feature, index]
            distance = workspace.distances[index * LANE_COUNT + lane] + difference * difference
            best = min(best, _encode_neighbor(distance, workspace.neighbors[index]))
    return _decode_label(best, y)
