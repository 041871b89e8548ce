"""Gradient-boosted trees for two classes, as plain arrays.

Each tree takes a Newton step on the logistic loss (Friedman 2002, Comput Stat Data Anal 38:367),
from histograms of a random half of the rows and a random third of the features.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from methylens.models.protocol import compute_prior_log_odds, to_binary_scores
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.runtime.rng import create_rng_state, draw_uniform, shuffle_in_place

TREE_COUNT = 120
LEARNING_RATE = 0.05
BIN_COUNT = 32
L2_PENALTY = 5.0
"""On leaf values, in units of the Hessian: about 20 rows."""

_QUANTILE_ROWS = 4_000


class BoostedTrees(NamedTuple):
    """Complete binary trees, one a row. Node `i` sends values above its threshold to `2i + 2`."""

    features: IntArray
    thresholds: FloatArray
    leaves: FloatArray

    def predict_scores(self, x: FloatArray) -> FloatArray:
        return to_binary_scores(_sum_leaves(np.ascontiguousarray(x, np.float32), *self))

    def to_arrays(self) -> dict[str, Array]:
        return {"features": self.features, "thresholds": self.thresholds, "leaves": self.leaves}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["features"], arrays["thresholds"], arrays["leaves"])


def fit_boosting(x: FloatArray, y: IntArray, seed: int) -> BoostedTrees:
    """Fit to `x` (rows x features, no NaN) and `y` (0 or 1). More rows get deeper trees."""
    x = np.ascontiguousarray(x, np.float32)
    sorted_x = np.sort(x[:: 1 + len(x) // _QUANTILE_ROWS], axis=0)
    edges = np.ascontiguousarray(sorted_x[np.arange(1, BIN_COUNT) * len(sorted_x) // BIN_COUNT].T)
    depth = int(np.clip(np.log2(len(x) / 50), 2, 5))
    prior = compute_prior_log_odds(y)
    model = BoostedTrees(
        np.zeros((TREE_COUNT, 2**depth - 1), np.int64),
        np.full((TREE_COUNT, 2**depth - 1), np.inf, np.float32),
        np.zeros((TREE_COUNT, 2**depth)),
    )
    _fit_trees(
        _bin_features(x, edges),
        edges,
        np.array(y, np.float64),
        np.full(len(y), prior),
        seed,
        *model,
    )
    model.leaves[0] += prior
    return model


@kernel
def _bin_features(x: FloatArray, edges: FloatArray) -> Array:
    """Features x rows: how many of the feature's edges lie below each value."""
    bins = np.empty((x.shape[1], x.shape[0]), np.uint8)
    for row in range(x.shape[0]):
        for feature in range(x.shape[1]):
            count = 0
            for edge in range(BIN_COUNT - 1):
                count += edges[feature, edge] < x[row, feature]
            bins[feature, row] = count
    return bins


@kernel
def _fit_trees(
    bins: Array,
    edges: FloatArray,
    y: FloatArray,
    scores: FloatArray,
    seed: int,
    features: IntArray,
    thresholds: FloatArray,
    leaves: FloatArray,
) -> None:
    feature_count, row_count = bins.shape
    rng_state, candidate_features = create_rng_state(seed), np.arange(feature_count)
    internal_node_count = features.shape[1]
    sample, nodes = np.empty(row_count, np.int64), np.empty(row_count, np.int64)
    split_bins = np.empty(internal_node_count, np.int64)
    derivatives = np.empty((row_count, 2))
    for tree in range(len(leaves)):
        shuffle_in_place(rng_state, candidate_features)
        sampled_count = 0
        for row in range(row_count):
            nodes[row] = 0
            if draw_uniform(rng_state) < 0.5:
                probability = 1 / (1 + np.exp(-scores[row]))
                sample[sampled_count] = row
                derivatives[sampled_count, 0] = y[row] - probability
                derivatives[sampled_count, 1] = probability * (1 - probability)
                sampled_count += 1
        level_size, rows = 1, sample[:sampled_count]
        features_tried = candidate_features[: (feature_count + 2) // 3]
        while level_size <= internal_node_count:
            _split_level(
                bins,
                features_tried,
                rows,
                nodes,
                derivatives,
                level_size,
                features[tree],
                split_bins,
            )
            for index in range(level_size - 1, 2 * level_size - 1):
                if split_bins[index] < BIN_COUNT - 1:
                    thresholds[tree, index] = edges[features[tree, index], split_bins[index]]
            for row in range(row_count):
                index = nodes[row]
                nodes[row] = 2 * index + 1 + (bins[features[tree, index], row] > split_bins[index])
            level_size *= 2
        sums = np.zeros((level_size, 2))
        for index in range(sampled_count):
            sums[nodes[sample[index]] - internal_node_count, 0] += derivatives[index, 0]
            sums[nodes[sample[index]] - internal_node_count, 1] += derivatives[index, 1]
        for leaf in range(level_size):
            leaves[tree, leaf] = LEARNING_RATE * sums[leaf, 0] / (sums[leaf, 1] + L2_PENALTY)
        for row in range(row_count):
            scores[row] += leaves[tree, nodes[row] - internal_node_count]


@kernel
def _split_level(
    bins: Array,
    candidate_features: IntArray,
    sample: IntArray,
    nodes: IntArray,
    derivatives: FloatArray,
    level_size: int,
    features: IntArray,
    split_bins: IntArray,
) -> None:
    """Give each of a level's nodes the split that maximises Σ gradient² / Hessian."""
    best_gains, totals = np.zeros(level_size), np.zeros((level_size, 2))
    histogram_offsets = np.empty(len(sample), np.uint64)
    for index in range(len(sample)):
        slot = nodes[sample[index]] - (level_size - 1)
        histogram_offsets[index] = slot * BIN_COUNT
        totals[slot, 0] += derivatives[index, 0]
        totals[slot, 1] += derivatives[index, 1]
    for slot in range(level_size):
        best_gains[slot] = totals[slot, 0] ** 2 / (totals[slot, 1] + L2_PENALTY) + 1e-9
        split_bins[level_size - 1 + slot] = BIN_COUNT - 1
    histogram = np.zeros((level_size * BIN_COUNT, 2))
    for feature in candidate_features:
        column = bins[feature]
        for index in range(len(sample)):
            bin_index = histogram_offsets[index] + column[np.uint64(sample[index])]
            histogram[bin_index, 0] += derivatives[index, 0]
            histogram[bin_index, 1] += derivatives[index, 1]
        for slot in range(level_size):
            gradient, hessian = 0.0, 0.0
            for split_bin in range(BIN_COUNT):
                index = slot * BIN_COUNT + split_bin
                gradient += histogram[index, 0]
                hessian += histogram[index, 1]
                histogram[index, 0], histogram[index, 1] = 0.0, 0.0
                right_gradient = totals[slot, 0] - gradient
                left_hessian = hessian + L2_PENALTY
                right_hessian = totals[slot, 1] - hessian + L2_PENALTY
                gain = gradient * gradient * right_hessian
                gain += right_gradient * right_gradient * left_hessian
                if gain > best_gains[slot] * left_hessian * right_hessian:
                    best_gains[slot] = gain / (left_hessian * right_hessian) + 1e-12
                    features[level_size - 1 + slot] = feature
                    split_bins[level_size - 1 + slot] = split_bin


@kernel
def _sum_leaves(
    x: FloatArray, features: IntArray, thresholds: FloatArray, leaves: FloatArray
) -> FloatArray:
    scores = np.zeros(len(x))
    internal_node_count = features.shape[1]
    for row in range(len(x)):
        for tree in range(len(leaves)):
            node = 0
            while node < internal_node_count:
                node = 2 * node + 1 + (x[row, features[tree, node]] > thresholds[tree, node])
            scores[row] += leaves[tree, node - internal_node_count]
    return scores
