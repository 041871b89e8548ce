"""The mixture kernel against a slow EM, scikit-learn and planted components."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from methylens.stats.mixture import PRIOR_COUNT, assign_components, fit_mixtures

MIN_VARIANCE = 1e-4


def simulate_mixture(seed, sizes, spacing=0.4):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    deviations = rng.uniform(0.03, 0.05, len(sizes))
    return rng.normal(0.3 + spacing * labels, deviations[labels]), labels


def fit_reference_mixture(values, labels):
    responsibilities = np.eye(labels.max() + 1)[labels]
    for _ in range(200):
        counts = responsibilities.sum(axis=0)
        means = values @ responsibilities / counts
        squares = (responsibilities * (values[:, None] - means) ** 2).sum(axis=0)
        prior_squares = PRIOR_COUNT * squares.sum() / len(values)
        variances = (squares + prior_squares) / (counts + PRIOR_COUNT) + MIN_VARIANCE
        log_densities = np.log(counts) + norm.logpdf(values[:, None], means, np.sqrt(variances))
        responsibilities = softmax(log_densities, axis=1)
    return counts / len(values), means, variances


@pytest.mark.parametrize("sizes", [[90], [97, 3], [30, 45], [20, 50, 30], [400, 300, 500]])
@pytest.mark.parametrize("spacing", [0.2, 0.4])
def test_parameters_equal_the_reference_implementation(sizes, spacing):
    values, labels = simulate_mixture(1, sizes, spacing)
    count, *actual = fit_mixtures(values[None], MIN_VARIANCE)
    assert count.tolist() == [len(sizes)]
    expected = fit_reference_mixture(values, labels)
    np.testing.assert_allclose(np.vstack(actual)[:, : len(sizes)], expected, rtol=0.03)


def test_component_counts_and_assignments_agree_with_scikit_learn():
    for seed, sizes in enumerate([[300], [200, 100], [100, 120, 80]]):
        values = simulate_mixture(seed, sizes, spacing=0.18)[0][:, None]
        peers = [
            GaussianMixture(count, reg_covar=MIN_VARIANCE, random_state=0).fit(values)
            for count in (1, 2, 3)
        ]
        peer = min(peers, key=lambda model: model.bic(values))
        expected = peer.means_[:, 0].argsort().argsort()[peer.predict(values)]
        mixtures = fit_mixtures(values.T, MIN_VARIANCE)
        assert mixtures.component_counts[0] == peer.n_components
        assert (assign_components(values.T, mixtures)[0] == expected).mean() > 0.98


@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([0, 1, 6]))
def test_assignments_are_monotonic_and_ignore_order_and_missing_values(seed, count, decimals):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.beta(0.4, 0.7, (8, count)).round(decimals), axis=1)
    mixtures = fit_mixtures(values, MIN_VARIANCE)
    components = assign_components(values, mixtures)
    assert (np.diff(components) >= 0).all()
    assert (components.max(axis=1) < mixtures.component_counts).all()
    np.testing.assert_allclose(np.nansum(mixtures.weights, axis=1), 1, atol=1e-5)
    padded = rng.permuted(np.hstack([values, np.full((8, 5), np.nan)]), axis=1)
    np.testing.assert_allclose(fit_mixtures(padded, MIN_VARIANCE).means, mixtures.means, atol=1e-3)
    assert ((assign_components(padded, mixtures) < 0) == np.isnan(padded)).all()


def test_constant_and_empty_rows():
    mixtures = fit_mixtures(np.array([[0.5] * 20, [np.nan] * 20]), MIN_VARIANCE)
    assert mixtures.component_counts.tolist() == [1, 0]
    assert mixtures.means[0, 0] == 0.5


def test_replicated_columns_add_no_components():
    values = np.random.default_rng(0).normal(0.7, 0.1, (500, 30))
    expected = fit_mixtures(values, MIN_VARIANCE).component_counts.mean()
    replicated = np.tile(values, 4)
    assert fit_mixtures(replicated, MIN_VARIANCE).component_counts.mean() > expected + 0.3
    assert fit_mixtures(replicated, MIN_VARIANCE, 1 / 4).component_counts.mean() < expected + 0.05
