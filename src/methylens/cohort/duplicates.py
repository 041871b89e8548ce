"""Copies and technical replicates of an array, found from the betas alone.

Distances are root-mean-square differences in beta. A few arrays are replicates if they are close
in absolute terms and much closer to one another than any of them is to another array.
"""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.parallel import limit_blas_threads, split_range

MAX_PROBES = 4096
MAX_REPLICATES = 6
MIN_PROBES_FOR_COPIES, MIN_PROBES_FOR_REPLICATES = 20, 100
MIN_SPECIMENS = 4
"""With fewer, sets of similar arrays are more likely the conditions of an experiment."""
COPY_DISTANCE, COPY_RATIO = 0.002, 0.1
"""Copies differ by rounding only, and by this fraction of the cohort's typical distance."""
REPLICATE_LIMITS = ((0.03, 0.6), (0.08, 0.3))
"""Largest distance within a set, and its largest ratio to the distance to any other array.

Up to 0.03 is the technical noise of an array; a larger distance needs a clearer separation.
"""
_BLOCK_SIZE = 512


def find_replicates(
    betas: FloatArray, group_ids: IntArray | None = None, *, only_copies: bool = False
) -> IntArray:
    """Return an identifier for each column of `betas`: the index of its first replicate.

    Similar arrays that make up one entire group of `group_ids` are the study's replicates of a
    condition, such as cultures of a cell line. They stay distinct unless they are copies.
    """
    sample_count = betas.shape[1]
    copy_ids = np.arange(sample_count)
    values = _sample_probes(betas)
    if sample_count < 2 or values.shape[1] < MIN_PROBES_FOR_COPIES:
        return copy_ids
    copy_limit = min(COPY_DISTANCE, COPY_RATIO * np.sqrt(2 * np.nanmean(values**2)))
    with limit_blas_threads():
        neighbors, distances = _find_neighbors(values)
    for sample, rank in zip(*np.nonzero(distances <= copy_limit), strict=True):
        _merge_sets(copy_ids, np.array([sample, neighbors[sample, rank]]))
    if only_copies or values.shape[1] < MIN_PROBES_FOR_REPLICATES:
        return copy_ids

    replicate_ids = copy_ids.copy()
    for members in _list_isolated_sets(neighbors, distances):
        if group_ids is None or not _is_entire_group(members, group_ids):
            _merge_sets(replicate_ids, members)
    return replicate_ids if len(np.unique(replicate_ids)) >= MIN_SPECIMENS else copy_ids


def merge_identifiers(patient_ids: IntArray, replicate_ids: IntArray) -> IntArray:
    """Return patient identifiers from 0, with patients that share an array merged."""
    merged_ids = patient_ids.copy()
    for replicate_id in np.flatnonzero(np.bincount(replicate_ids) > 1):
        _merge_sets(merged_ids, np.flatnonzero(replicate_ids == replicate_id))
    return np.unique(merged_ids, return_inverse=True)[1]


def _sample_probes(betas: FloatArray) -> FloatArray:
    """Return samples x evenly spaced probes that vary, centred to keep float32 accurate."""
    values = betas[:: -(-len(betas) // MAX_PROBES)]
    values = values[np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)]
    return np.ascontiguousarray((values - np.nanmean(values, axis=1, keepdims=True)).T)


def _find_neighbors(values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return each sample's nearest others and their distances, over the probes that both have."""
    sample_count, probe_count = values.shape
    neighbor_count = min(MAX_REPLICATES, sample_count - 1)
    is_missing = np.isnan(values)
    observed = (~is_missing).astype(values.dtype) if is_missing.any() else None
    values = np.where(is_missing, 0, values)
    squares = values**2
    norms = squares.sum(axis=1)
    neighbors = np.empty((sample_count, neighbor_count), np.int64)
    distances = np.empty((sample_count, neighbor_count))
    for block in split_range(sample_count, _BLOCK_SIZE):
        sums = -2 * (values[block] @ values.T)
        if observed is None:
            mean_squares = (sums + norms[block, None] + norms) / probe_count
        else:
            sums += squares[block] @ observed.T + observed[block] @ squares.T
            counts = observed[block] @ observed.T
            is_comparable = counts >= max(MIN_PROBES_FOR_COPIES, probe_count / 10)
            mean_squares = np.where(is_comparable, sums / np.maximum(counts, 1), np.inf)
        np.fill_diagonal(mean_squares[:, block], np.inf)
        nearest = np.argpartition(mean_squares, neighbor_count - 1, axis=1)[:, :neighbor_count]
        nearest_squares = np.take_along_axis(mean_squares, nearest, axis=1)
        order = np.argsort(nearest_squares, axis=1)
        neighbors[block] = np.take_along_axis(nearest, order, axis=1)
        distances[block] = np.sqrt(np.take_along_axis(nearest_squares, order, axis=1).clip(0))
    return neighbors, distances


def _list_isolated_sets(neighbors: IntArray, distances: FloatArray) -> list[IntArray]:
    """List the sets in which each member's nearest neighbours are the others, before a gap."""
    inner, outer = distances[:, :-1], distances[:, 1:]
    has_gap = np.zeros(inner.shape, bool)
    for max_distance, max_ratio in REPLICATE_LIMITS:
        has_gap |= (inner <= max_distance) & (inner <= max_ratio * outer)
    sets = []
    for sample, rank in zip(*np.nonzero(has_gap & np.isfinite(outer)), strict=True):
        members = np.array([sample, *neighbors[sample, : rank + 1]])
        is_mutual = np.isin(neighbors[members, : rank + 1], members).all()
        if sample == members.min() and is_mutual and has_gap[members, rank].all():
            sets.append(members)
    return sets


def _is_entire_group(members: IntArray, group_ids: IntArray) -> bool:
    return np.array_equal(np.sort(members), np.flatnonzero(group_ids == group_ids[members[0]]))


def _merge_sets(set_ids: IntArray, members: IntArray) -> None:
    set_ids[np.isin(set_ids, set_ids[members])] = set_ids[members].min()
