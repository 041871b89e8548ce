import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_r
from scipy.stats import rankdata
from sklearn.impute import KNNImputer

from methylens.preprocess.impute import compute_sample_distances, impute_features
from methylens.preprocess.quantile import match_quantiles, sum_quantiles


def normalize_quantiles(values):
    return match_quantiles(values.T, sum_quantiles(values.T) / values.shape[1]).T


def simulate_matrix(seed, shape, decimals, missing):
    rng = np.random.default_rng(seed)
    values = rng.normal(rng.random(shape[1]), 1, shape).round(decimals).astype(np.float32)
    values[2:][rng.random(shape)[2:] < missing] = np.nan
    return values


def compute_reference_quantiles(values):
    grid = np.linspace(0, 1, len(values))
    columns = [column[~np.isnan(column)] for column in values.T.astype(float)]
    target = np.mean([np.quantile(column, grid) for column in columns], axis=0)
    normalised = values.astype(float)
    for out, column in zip(normalised.T, columns, strict=True):
        out[~np.isnan(out)] = np.interp((rankdata(column) - 1) / (len(column) - 1), grid, target)
    return normalised


@given(
    st.integers(0, 999),
    st.tuples(st.integers(2, 60), st.integers(1, 40)),
    st.integers(0, 3),
    st.sampled_from([0, 0.1, 0.7]),
)
def test_quantiles_equal_the_reference_implementation(seed, shape, decimals, missing):
    values = simulate_matrix(seed, shape, decimals, missing)
    np.testing.assert_allclose(
        normalize_quantiles(values), compute_reference_quantiles(values), atol=1e-6
    )


@pytest.mark.parametrize(("decimals", "missing"), [(6, 0), (1, 0), (6, 0.1), (1, 0.3)])
def test_quantiles_equal_limma(tmp_path, decimals, missing):
    values = simulate_matrix(0, (500, 20), decimals, missing)
    values.astype(float).tofile(tmp_path / "in")
    script = "x <- t(matrix(readBin('in', 'double', 1e4), 20)); x[is.nan(x)] <- NA;"
    run_r(script + "writeBin(c(t(normalizeQuantiles(x))), 'out')", package="limma", cwd=tmp_path)
    expected = np.fromfile(tmp_path / "out").reshape(values.shape)
    np.testing.assert_allclose(normalize_quantiles(values), expected, atol=1e-6)


def test_quantiles_ignore_row_order():
    values = simulate_matrix(1, (300, 50), 2, 0.1)
    np.testing.assert_array_equal(
        normalize_quantiles(values[::-1]), normalize_quantiles(values)[::-1]
    )


@given(st.integers(0, 999), st.integers(1, 7), st.sampled_from([0.05, 0.4]))
def test_imputation_equals_scikit_learn(seed, neighbours, missing):
    samples = simulate_matrix(seed, (40, 25), 6, missing).T
    imputed = samples.copy()
    for sample, distances in zip(imputed, compute_sample_distances(samples, samples), strict=True):
        features = np.flatnonzero(np.isnan(sample))
        sample[features] = impute_features(
            features, distances, lambda d, f: samples[d, f], neighbours
        )
    expected = KNNImputer(n_neighbors=neighbours, weights=lambda distances: distances**-2.0)
    np.testing.assert_allclose(imputed, expected.fit_transform(samples.astype(float)), atol=1e-5)


def test_donors_without_shared_features_come_last_and_unobserved_features_stay_missing():
    samples = np.array([[1, np.nan, np.nan], [np.nan, 2, np.nan], [np.nan, 4, np.nan]])
    distances = compute_sample_distances(samples[:1], samples)[0]
    imputed = impute_features(
        np.array([1, 2]), distances, lambda donor, features: samples[donor, features], 5
    )
    np.testing.assert_array_equal(imputed, [3, np.nan])
