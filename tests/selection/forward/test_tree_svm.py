import numpy as np
import pytest
from forward_reference import reference_forward_selection, simulate_gene
from hypothesis import given
from hypothesis import strategies as st
from reference_trees import grow_reference_tree
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from methylens.models.svm.cross_validation import cross_predict_gaussian_svm, cross_predict_svm
from methylens.models.tree.cross_validation import cross_predict_tree
from methylens.selection.forward.svm import select_forward_svm
from methylens.selection.forward.tree import select_forward_tree
from methylens.validation.folds import create_stratified_folds

PAIRS = pytest.mark.parametrize(
    ("forward", "cross_predict"),
    [(select_forward_tree, cross_predict_tree), (select_forward_svm, cross_predict_svm)],
)


@PAIRS
@given(seed=st.integers(0, 10_000), samples=st.integers(12, 60), probes=st.integers(1, 8))
def test_the_search_is_algorithm_one(forward, cross_predict, seed, samples, probes):
    x, y, folds = simulate_gene(seed, samples, probes)
    assert list(forward(x, y, folds)) == reference_forward_selection(cross_predict, x, y, folds)


@pytest.mark.parametrize("seed", range(8))
def test_tree_calls_are_those_of_the_reference_tree(seed):
    x, y, folds = simulate_gene(seed, 36, 3, digits=seed % 3)
    expected = np.empty_like(y)
    for fold in set(folds):
        root = grow_reference_tree(x.T[folds != fold], y[folds != fold], 2, min_parent=10)
        for sample in np.flatnonzero(folds == fold):
            labels = root.find_leaf(x[:, sample]).labels
            expected[sample] = labels[0] if labels.mean() == 0.5 else labels.mean() > 0.5
    np.testing.assert_array_equal(cross_predict_tree(x, y, folds), expected)


@pytest.mark.parametrize("seed", range(8))
def test_linear_svm_calls_are_scikit_learns(seed):
    x, y, folds = simulate_gene(seed, probes=1 + seed)
    peer = SVC(kernel="linear", tol=1e-8)
    for scheme in (folds, np.arange(len(y))):
        expected = cross_val_predict(peer, x.T, y, cv=PredefinedSplit(scheme))
        np.testing.assert_array_equal(cross_predict_svm(x, y, scheme), expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_svm_search_is_scikit_learns(seed):
    x, y, _ = simulate_gene(seed)
    # Folds of one size make the mean accuracy a count of errors.
    folds = np.arange(len(y)) % 8
    peer = SVC(kernel="linear", tol=1e-8)
    selector = SequentialFeatureSelector(
        peer, tol=1e-9, cv=PredefinedSplit(folds), scoring=lambda m, x, y: sum(m.predict(x) == y)
    )
    assert sorted(select_forward_svm(x, y, folds)) == list(
        selector.fit(x.T, y).get_support(indices=True)
    )


@pytest.mark.parametrize("seed", range(6))
def test_gaussian_svm_calls_are_scikit_learns(seed):
    x, y, _ = simulate_gene(seed, 60, 1 + seed)
    y[:15] = 0
    peer = SVC(gamma="auto", class_weight="balanced", tol=1e-8)
    folds = np.where(np.arange(60) < 35, -1, 0)
    expected = make_pipeline(StandardScaler(), peer).fit(x.T[:35], y[:35]).predict(x.T[35:])
    assert list(cross_predict_gaussian_svm(x, y, folds)) == [-1] * 35 + list(expected)
    leave_one_out = PredefinedSplit(np.arange(60))
    expected = cross_val_predict(peer, StandardScaler().fit_transform(x.T), y, cv=leave_one_out)
    np.testing.assert_array_equal(cross_predict_gaussian_svm(x, y, np.arange(60)), expected)


@pytest.mark.parametrize("scale", [1, 0.1])
def test_a_folds_calls_ignore_its_own_labels(scale):
    for seed in range(30):
        x, y, folds = simulate_gene(seed, 20, 1, shift=0)
        x *= scale
        flipped = np.where(folds == 0, 1 - y, y)
        before, after = (cross_predict_svm(x, labels, folds)[folds == 0] for labels in (y, flipped))
        np.testing.assert_array_equal(before, after)


@PAIRS
def test_held_out_calls_find_signal_and_are_at_chance_on_noise(forward, cross_predict):
    def measure_accuracy(seed, shift):
        x, y, _ = simulate_gene(seed, 60, 12, shift=0)
        x[7] += shift * y
        selected = forward(x[:, :30].copy(), y[:30], create_stratified_folds(y[:30], 10, seed))
        predictions = cross_predict(x[selected], y, np.where(np.arange(60) < 30, -1, 0))[30:]
        return np.mean([np.mean(predictions[y[30:] == label] == label) for label in (0, 1)])

    assert np.mean([measure_accuracy(seed, 0) for seed in range(150)]) == pytest.approx(
        0.5, abs=0.025
    )
    assert np.mean([measure_accuracy(seed, 1) for seed in range(10)]) > 0.95


@pytest.mark.parametrize(
    "cross_predict", [cross_predict_tree, cross_predict_svm, cross_predict_gaussian_svm]
)
@pytest.mark.parametrize("first", [0, 1])
def test_ties_and_single_classes_favour_neither_class(cross_predict, first):
    x, folds = np.full((1, 5), 0.4, np.float32), np.array([-1, -1, -1, -1, 0])
    other = 1 - first
    assert cross_predict(x, np.array([first, other, first, other, 0]), folds)[-1] == first
    assert cross_predict(x, np.array([first, first, first, first, other]), folds)[-1] == first


@PAIRS
def test_of_duplicates_only_the_first_is_taken(forward, cross_predict):
    _, y, folds = simulate_gene(0)
    assert list(forward(np.array([0 * y, y, y], np.float32), y, folds)) == [1]
