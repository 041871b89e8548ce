import numpy as np
import pytest
from reference_trees import simulate_classes
from sklearn.ensemble import RandomForestClassifier

from methylens.models.tree.builder import LEAF
from methylens.models.tree.forest import Forest, fit_forest, predict_forest_probabilities
from methylens.runtime.errors import InputError
from methylens.runtime.parallel import Workers


def test_probabilities_are_close_to_scikit_learns():
    x, y = simulate_classes(0, 500, 20, 4)
    actual = fit_forest(x[:300], y[:300], n_trees=400)
    peer = RandomForestClassifier(400, criterion="entropy", max_features=5, random_state=0)
    expected = peer.fit(x[:300], y[:300]).predict_proba(x[300:])
    assert np.abs(predict_forest_probabilities(actual, x[300:]) - expected).mean() < 0.025
    np.testing.assert_allclose(actual.importance, peer.feature_importances_, atol=0.015)


def test_votes_equal_reference_traversal():
    x, y = simulate_classes(1)
    forest = fit_forest(x, y, n_trees=7)

    def compute_leaf_fractions(root, row):
        node = root
        while forest.feature[node] != LEAF:
            node = root + forest.child[node] + (row[forest.feature[node]] > forest.threshold[node])
        return forest.counts[node] / forest.counts[node].sum()

    expected = [
        np.mean([compute_leaf_fractions(root, row) for root in forest.roots], axis=0) for row in x
    ]
    np.testing.assert_allclose(predict_forest_probabilities(forest, x), expected)


def test_noise_scores_at_chance():
    x, y = simulate_classes(2, 1_100, 200, 2, shift=0)
    predicted = predict_forest_probabilities(fit_forest(x[:100], y[:100]), x[100:]).argmax(1)
    assert np.mean(predicted == y[100:]) == pytest.approx(0.5, abs=0.05)


def test_thirty_classes_with_missing_values_are_identical_on_two_threads():
    x, y = simulate_classes(3, 1_300, 60, 30, shift=2)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    x[:, -1] = np.nan
    one, two = (fit_forest(x[:1_000], y[:1_000], workers=Workers(n)) for n in (1, 2))
    for actual, expected in zip(one, two, strict=True):
        np.testing.assert_array_equal(actual, expected)
    restored = Forest.from_arrays(one.to_arrays())
    assert np.mean(predict_forest_probabilities(restored, x[1_000:]).argmax(1) == y[1_000:]) > 0.95


def test_single_informative_feature_among_constant_ones():
    x = np.zeros((40, 300), np.float32)
    x[:, 17] = y = np.arange(40) % 2
    assert (predict_forest_probabilities(fit_forest(x, y), x)[:, 1] == y).all()


def test_a_class_without_samples_keeps_its_column():
    x, y = simulate_classes(4, classes=2)
    assert predict_forest_probabilities(fit_forest(x, y, n_classes=3), x)[:, 2].max() == 0


@pytest.mark.parametrize("option", ["n_trees", "max_features"])
def test_counts_below_one_are_refused(option):
    with pytest.raises(InputError, match=">= 1"):
        fit_forest(*simulate_classes(0), **{option: 0})
