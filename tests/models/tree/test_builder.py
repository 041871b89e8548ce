import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_weka
from reference_trees import grow_reference_tree, simulate_classes, write_arff
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier

from methylens.models.tree.builder import LEAF, allocate_tree, grow_tree
from methylens.models.tree.presorted import allocate_presorted, grow_presorted_tree, load_presorted
from methylens.models.tree.pruning import prune_tree
from methylens.models.tree.ranks import rank_features, summarise_features
from methylens.stats.information import build_integer_n_log_n_table, build_n_log_n_table

SEEDS = st.integers(0, 10_000)


def fit_tree(x, y, weights=None, **settings):
    tree = allocate_tree(*x.shape, y.max() + 1, **settings)
    weights = np.ones_like(y) if weights is None else weights
    return tree, grow_tree(tree, rank_features(x), np.arange(x.shape[1]), y, weights)


def draw_weights(seed, size, bootstrap):
    rng = np.random.default_rng(seed)
    if bootstrap:
        return np.bincount(rng.integers(size, size=size), minlength=size)
    return (rng.random(size) < 0.7).astype(np.int64)


def assert_same(tree, node, reference):
    assert list(tree.counts[node]) == list(
        np.bincount(reference.labels, minlength=tree.counts.shape[1])
    )
    assert tree.feature[node] == reference.feature
    if reference.children:
        assert tree.threshold[node] == pytest.approx(reference.threshold, abs=1e-6)
        assert tree.criterion[node] == pytest.approx(reference.criterion)
        for side, child in enumerate(reference.children):
            assert_same(tree, tree.child[node] + side, child)


@given(SEEDS, st.integers(2, 5), st.integers(0, 2), st.integers(1, 3), st.booleans(), st.booleans())
def test_tree_equals_reference_implementation(
    seed, classes, digits, min_leaf, gain_ratio, bootstrap
):
    x, y = simulate_classes(seed, 70, 4, classes, digits, shift=2)
    weights = draw_weights(seed, len(y), bootstrap)
    settings = {"min_parent": 2 + seed % 9, "min_leaf": min_leaf, "gain_ratio": gain_ratio}
    reference = grow_reference_tree(x.repeat(weights, 0), y.repeat(weights), classes, **settings)
    assert_same(fit_tree(x, y, weights, **settings)[0], 0, reference)


@given(
    SEEDS, st.integers(2, 300), st.integers(1, 40), st.integers(2, 30), st.booleans(), st.booleans()
)
def test_presorted_builder_gives_the_same_tree(
    seed, samples, features, classes, gain_ratio, bootstrap
):
    x, y = simulate_classes(seed, samples, features, min(classes, samples), seed % 3, shift=2)
    min_ranks = np.ascontiguousarray(rankdata(x, "min", axis=0).T - 1, np.uint16)
    weights = draw_weights(seed, samples, bootstrap)
    settings = {"min_leaf": 1 + seed % 2, "gain_ratio": gain_ratio}
    expected_tree, size = fit_tree(min_ranks.T, y, weights, **settings)

    presorted = allocate_presorted(samples, features, y.max() + 1)
    presorted_tree = allocate_tree(samples, len(presorted.values), y.max() + 1, **settings)
    load_presorted(presorted, min_ranks, np.arange(features))
    assert grow_presorted_tree(presorted_tree, presorted, y, weights) == size
    for field in ("feature", "threshold", "child", "criterion", "counts"):
        np.testing.assert_array_equal(
            getattr(presorted_tree, field)[:size], getattr(expected_tree, field)[:size]
        )


@pytest.mark.parametrize("seed", range(3))
def test_splits_are_those_of_scikit_learn(seed):
    x, y = simulate_classes(seed, 400, digits=4)
    tree, size = fit_tree(x, y, min_parent=60, min_leaf=10)
    peer = DecisionTreeClassifier(criterion="entropy", min_samples_split=60, min_samples_leaf=10)
    expected = peer.fit(x, y).tree_
    # Two features may gain the same, and scikit-learn draws between them, so compare the gains.
    bits, inner = expected.impurity * expected.n_node_samples, expected.feature >= 0
    gains = (
        bits - bits[expected.children_left] - bits[expected.children_right]
    ) / expected.n_node_samples
    assert sorted(tree.criterion[:size][tree.feature[:size] != LEAF]) == pytest.approx(
        sorted(gains[inner])
    )
    assert (tree.feature[0], tree.threshold[0]) == pytest.approx(
        (expected.feature[0], expected.threshold[0])
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_pruned_tree_is_wekas_j48(seed, tmp_path):
    x, y = simulate_classes(seed, 300, 9, digits=4)
    tree, size = fit_tree(x, y, min_leaf=2, gain_ratio=True)
    unpruned = np.count_nonzero(tree.feature[:size] != LEAF)
    prune_tree(tree, size, np.empty((size, 2)))

    def list_leaf_sizes(node):
        if tree.feature[node] == LEAF:
            return [tree.counts[node].sum()]
        return list_leaf_sizes(tree.child[node]) + list_leaf_sizes(tree.child[node] + 1)

    data = write_arff(tmp_path / "t.arff", x, y)
    output = run_weka("weka.classifiers.trees.J48", "-S", "-no-cv", "-t", data)
    assert list_leaf_sizes(0) == [int(count) for count in re.findall(r": \d \((\d+)\.0", output)]
    assert len(list_leaf_sizes(0)) - 1 == np.count_nonzero(tree.feature[:size] != LEAF) < unpruned


def test_adjacent_floats_are_separated():
    low = np.float32(0.3)
    x = np.array([[low], [np.nextafter(low, np.float32(1))]])
    tree, _ = fit_tree(x, np.array([0, 1]))
    assert tree.counts[1:3].tolist() == [[1, 0], [0, 1]]


@given(SEEDS, st.integers(1, 200), st.floats(0, 1))
def test_ranking_imputes_medians_and_sorts(seed, samples, missing):
    x, _ = simulate_classes(seed, samples, digits=1)
    x[np.random.default_rng(seed).random(x.shape) < missing] = np.nan
    expected = np.ma.median(np.ma.masked_invalid(x), axis=0).filled(0)
    values, ranks = rank_features(x)
    np.testing.assert_allclose(values.T, np.where(np.isnan(x), expected, x), atol=1e-6)
    ordered = np.take_along_axis(values, np.argsort(ranks), 1)
    assert (np.diff(ordered) >= 0).all() and (np.sort(ranks) == np.arange(samples)).all()
    medians, distinct = summarise_features(values, ranks)
    np.testing.assert_allclose(medians, expected, atol=1e-6)
    assert distinct == sum(len(set(row)) for row in values.tolist())


@pytest.mark.parametrize("largest", [2, 7, 8, 1_000, 65_535])
def test_integer_entropy_table_is_accurate_with_free_low_bits(largest):
    integer_table = build_integer_n_log_n_table(largest)
    np.testing.assert_allclose(
        integer_table / (integer_table[2] / 2), build_n_log_n_table(largest), atol=1e-6
    )
    assert not (integer_table & ((1 << largest.bit_length()) - 1)).any()
    assert integer_table[-1] < 1 << 59
