"""A presorted tree builder, several times faster where every node evaluates dozens of features.

Each feature has a column that lists the samples in ascending order. A node owns a range of rows
and scans them once for all features, so that the inner loop vectorises and small nodes are cheap.
An entry has the sample in its low 16 bits and its minimum rank in the high 16.
"""

from typing import NamedTuple

import numpy as np

from methylens.models.tree.builder import (
    LABEL,
    LEAF,
    ROOT,
    SAMPLE,
    Tree,
    can_split,
    get_node_size,
    initialize_root,
    split_node,
)
from methylens.models.tree.criterion import (
    BY_CLASS,
    BY_SIZE,
    CRITERION,
    GAIN,
    NO_SPLIT,
    THRESHOLD,
    evaluate_split,
    get_left_size,
    select_best_split,
    tabulate_terms,
)
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel

MAX_SAMPLES = 65_535
LANES = 4

_SAMPLE_BITS = np.uint32(0xFFFF)
_ONE = np.uint64(1)

# Rows of `PresortedFeatures.sums`.
CLASS_TERM, BEST_SCORE, SPLIT_COUNT = range(3)


class PresortedFeatures(NamedTuple):
    """The loaded features, and the builder's work buffers.

    `values` and `ordered` are features x samples: minimum ranks, and entries in ascending order.
    Nodes at even and odd depths use the two halves of `rows`, starting at their `row_offsets`.
    """

    values: FloatArray
    ordered: IntArray
    rows: IntArray
    row_offsets: IntArray
    sample_buffer: IntArray
    cursors: IntArray
    steps: IntArray
    sums: IntArray


def allocate_presorted(n_samples: int, n_features: int, n_classes: int) -> PresortedFeatures:
    """Allocate for `n_features` features, padded to LANES. The tree needs the padded number."""
    width = -(-n_features // LANES) * LANES
    return PresortedFeatures(
        values=np.empty((width, n_samples), np.float32),
        ordered=np.empty((width, n_samples), np.uint32),
        rows=np.empty((2 * n_samples, width), np.uint32),
        row_offsets=np.zeros(2 * n_samples + 1, np.int64),
        sample_buffer=np.empty(n_samples, np.uint32),
        cursors=np.empty(n_classes * width, np.uint32),
        steps=np.empty(n_samples + n_classes, np.int64),
        sums=np.empty((3, width), np.int64),
    )


@kernel
def load_presorted(presorted: PresortedFeatures, min_ranks: IntArray, features: IntArray) -> None:
    """Load the rows `features` of `min_ranks`. A minimum rank counts the row's lower values.

    Padding columns get a constant, which no tree can split.
    """
    next_position, values, ordered = presorted.sample_buffer, presorted.values, presorted.ordered
    for slot in range(len(values)):
        for rank in range(len(next_position)):
            next_position[rank] = rank
        for sample in range(np.uint64(len(next_position))):
            min_rank = np.uint64(min_ranks[features[slot], sample] if slot < len(features) else 0)
            values[slot, sample] = min_rank
            ordered[slot, next_position[min_rank]] = min_rank << np.uint64(16) | sample
            next_position[min_rank] += 1


@kernel
def grow_presorted_tree(
    tree: Tree, presorted: PresortedFeatures, labels: IntArray, weights: IntArray
) -> int:
    """`grow_tree` on every row of `presorted.values`, for a tree without `max_features`."""
    rows, offsets, buffer = presorted.rows, presorted.row_offsets, presorted.sample_buffer
    cursors, steps, sums, terms = presorted.cursors, presorted.steps, presorted.sums, tree.terms
    counts, candidates, min_parent = tree.counts, tree.candidates, tree.min_parent
    initialize_root(tree, labels, weights)
    _fill_root(presorted.ordered, weights, rows)
    node, n_nodes = ROOT, ROOT + 1
    while node < n_nodes:
        tree.feature[node] = LEAF
        if can_split(counts, node, min_parent):
            total, start = get_node_size(counts, node), offsets[node]
            tabulate_terms(terms, counts, node, total, tree.min_leaf, tree.gain_ratio)
            _initialize_scan(tree, presorted, node)
            _scan_splits(rows, start, total, buffer, cursors, steps, terms, sums)
            for slot in range(len(candidates)):
                candidates[slot, GAIN], candidates[slot, CRITERION] = evaluate_split(
                    terms, sums[BEST_SCORE, slot], sums[SPLIT_COUNT, slot], total, tree.gain_ratio
                )
            slot = select_best_split(candidates, len(candidates), tree.gain_ratio)
            if slot >= 0:
                left, child = get_left_size(terms, sums[BEST_SCORE, slot]), n_nodes
                low, high = rows[start + left - 1, slot] >> 16, rows[start + left, slot] >> 16
                candidates[slot, THRESHOLD] = (low + high) / 2
                split_node(tree, presorted.values, node, slot, slot, child)
                offsets[child] = (start + len(rows) // 2) % len(rows)
                offsets[child + 1] = offsets[child] + left
                if can_split(counts, child, min_parent) or can_split(counts, child + 1, min_parent):
                    _partition_rows(rows, start, total, slot, offsets[child], left, buffer)
                n_nodes += 2
        node += 1
    return n_nodes


@kernel
def _fill_root(ordered: IntArray, weights: IntArray, rows: IntArray) -> None:
    """Repeat each sample by its weight. Writing before counting saves a branch."""
    max_weight = 1
    for weight in weights:
        max_weight = max(max_weight, weight)
    for slot in range(len(ordered)):
        row = np.uint64(0)
        for rank in range(ordered.shape[1]):
            entry = ordered[slot, rank]
            rows[row, slot] = entry
            if max_weight > 1:
                for copy in range(row, row + np.uint64(max_weight)):
                    rows[copy, slot] = entry
            row += np.uint64(weights[entry & _SAMPLE_BITS])


@inline_kernel
def _initialize_scan(tree: Tree, presorted: PresortedFeatures, node: int) -> None:
    """Point each sample at its class's cursors, and those at the class's first step."""
    terms, members, cursors, sums = tree.terms, tree.members, presorted.cursors, presorted.sums
    width, offset = sums.shape[1], 0
    for index in range(tree.spans[node, 0], tree.spans[node, 1]):
        sample = members[SAMPLE, index]
        presorted.sample_buffer[sample] = members[LABEL, sample] * width
    for label in range(tree.counts.shape[1]):
        count = tree.counts[node, label]
        if count:
            for index in range(np.uint64(label * width), np.uint64(label * width + width)):
                cursors[index] = offset
            for step in range(offset, offset + count):
                presorted.steps[step] = terms[BY_CLASS, step + 1] - terms[BY_CLASS, step]
        offset += count + 1
    for slot in range(width):
        sums[CLASS_TERM, slot], sums[BEST_SCORE, slot], sums[SPLIT_COUNT, slot] = 0, NO_SPLIT, 0


@kernel
def _scan_splits(
    rows: IntArray,
    start: int,
    total: int,
    sample_buffer: IntArray,
    cursors: IntArray,
    steps: IntArray,
    terms: IntArray,
    sums: IntArray,
) -> None:
    """Scan each column's samples, keeping its best score and counting its valid thresholds."""
    width = np.uint64(rows.shape[1])
    for left in range(1, total):
        row = np.uint64(start + left - 1)
        for slot in range(width):
            index = sample_buffer[rows[row, slot] & _SAMPLE_BITS] + slot
            cursor = cursors[index]
            cursors[index] = cursor + _ONE
            sums[CLASS_TERM, slot] += steps[cursor]
        by_size = terms[BY_SIZE, left]
        if by_size != NO_SPLIT:
            for slot in range(width):
                is_distinct = (rows[row, slot] ^ rows[row + _ONE, slot]) > _SAMPLE_BITS
                score = sums[CLASS_TERM, slot] + by_size if is_distinct else NO_SPLIT
                sums[BEST_SCORE, slot] = max(sums[BEST_SCORE, slot], score)
                sums[SPLIT_COUNT, slot] += is_distinct


@kernel
def _partition_rows(
    rows: IntArray,
    start: int,
    total: int,
    split_slot: int,
    child_offset: int,
    left: int,
    strides: IntArray,
) -> None:
    """Stable partition of each column of a node's entries into its children."""
    width, entries = np.uint64(rows.shape[1]), rows.ravel()
    for index in range(total):
        strides[rows[start + index, split_slot] & _SAMPLE_BITS] = rows.shape[1] * (index < left)
    for slot in range(width):
        source = np.uint64(start) * width + slot
        to_left = np.uint64(child_offset) * width + slot
        to_right = to_left + np.uint64(left) * width
        for _ in range(total):
            entry = entries[source]
            stride = np.uint64(strides[entry & _SAMPLE_BITS])
            entries[to_left if stride else to_right] = entry
            source, to_left, to_right = source + width, to_left + stride, to_right + width - stride
