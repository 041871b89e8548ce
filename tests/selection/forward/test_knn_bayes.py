import numpy as np
import pytest
from forward_reference import reference_forward_selection, simulate_gene
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import median_abs_deviation, norm
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from methylens.estimators import ForwardSelector
from methylens.models.bayes.kernel_density import compute_log_odds_terms
from methylens.selection.forward.knn import select_forward_knn
from methylens.selection.forward.nearest import select_forward_1nn
from methylens.selection.forward.registry import CROSS_PREDICTORS, FORWARD_SELECTORS


def build_reference_knn(k):
    def cross_predict(x, y, folds):
        predicted = np.empty_like(y)
        for sample in range(len(y)):
            others = np.flatnonzero(folds != folds[sample])
            distances = ((x[:, others] - x[:, [sample]]) ** 2).sum(0)
            predicted[sample] = y[others[np.argsort(distances, kind="stable")[:k]]].mean() > 0.5
        return predicted

    return cross_predict


def reference_log_odds(x, y, folds):
    odds = np.zeros(len(y))
    for sample in range(len(y)):
        for label, sign in ((0, -1), (1, 1)):
            members = x[:, (folds != folds[sample]) & (y == label)].astype(float)
            odds[sample] += sign * np.log(members.shape[1])
            for feature_values, value in zip(members, x[:, sample], strict=True):
                width = (
                    median_abs_deviation(feature_values)
                    / 0.6745
                    * (4 / 3 / len(feature_values)) ** 0.2
                )
                odds[sample] += sign * logsumexp(
                    norm.logpdf(value, feature_values, width), b=1 / len(feature_values)
                )
    return odds


@pytest.mark.parametrize("k", [1, 3, 5])
@given(st.integers(0, 10_000), st.integers(12, 70), st.integers(1, 8), st.booleans())
def test_neighbours_choose_as_algorithm_one_does(k, seed, samples, probes, tied):
    x, y, folds = simulate_gene(seed, samples, probes)
    # Eighths are exact in floating point, so that equal distances tie in both.
    x = (8 * x).round() / 8 if tied else x
    assert list(FORWARD_SELECTORS[f"{k}nn"](x, y, folds)) == reference_forward_selection(
        build_reference_knn(k), x, y, folds
    )


@pytest.mark.parametrize("k", [1, 3, 5])
def test_neighbours_call_and_choose_as_scikit_learn_does(k):
    x, y, folds = simulate_gene(k, 60, 9)
    peer, split = KNeighborsClassifier(k), PredefinedSplit(folds)
    expected = cross_val_predict(peer, x.T, y, cv=split)
    np.testing.assert_array_equal(CROSS_PREDICTORS[f"{k}nn"](x, y, folds), expected)
    expected_selector = SequentialFeatureSelector(
        peer, tol=1e-9, cv=split, scoring=lambda model, x, y: (model.predict(x) == y).sum()
    )
    selector = ForwardSelector(f"{k}nn", cv=folds).fit(x.T, y)
    np.testing.assert_array_equal(
        selector.get_support(), expected_selector.fit(x.T, y).get_support()
    )


@pytest.mark.parametrize("seed", range(4))
def test_bayes_is_its_formula(seed):
    x, y, folds = simulate_gene(seed, 31, 3)
    expected = reference_log_odds(x, y, folds)
    np.testing.assert_allclose(compute_log_odds_terms(x, y, folds).sum(0), expected, atol=1e-4)
    np.testing.assert_array_equal(CROSS_PREDICTORS["bayes"](x, y, folds), expected > 0)


@given(st.integers(0, 10_000), st.integers(12, 60), st.integers(1, 8), st.integers(0, 4))
def test_bayes_chooses_as_algorithm_one_does(seed, samples, probes, digits):
    x, y, folds = simulate_gene(seed, samples, probes, digits=digits)
    assert list(FORWARD_SELECTORS["bayes"](x, y, folds)) == reference_forward_selection(
        CROSS_PREDICTORS["bayes"], x, y, folds
    )


@settings(max_examples=150)
@given(
    st.integers(0, 10_000),
    st.integers(2, 300),
    st.integers(1, 9),
    st.sampled_from([0, 1, 2, 4]),
    st.sampled_from([2, 10, 300]),
)
def test_the_pruned_search_equals_the_exhaustive_one(seed, samples, probes, digits, fold_count):
    rng = np.random.default_rng(seed)
    y, folds = np.int64(rng.random(samples) < rng.random()), rng.integers(fold_count, size=samples)
    x = (rng.standard_t(3, (probes, samples)) + y) * rng.lognormal(size=(probes, 1))
    x = x.round(digits).astype(np.float32)
    assert list(select_forward_1nn(x, y, folds)) == list(select_forward_knn(x, y, folds, 1))
