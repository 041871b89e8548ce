import numpy as np
import pytest
from forward_reference import simulate_gene
from hypothesis import given
from hypothesis import strategies as st

from methylens.selection.forward import linear


def winsorize_row(values, train, clip_limit):
    z = np.nan_to_num(values - np.nanmean(values[train]))
    z = z / np.nanstd(values[train]) / clip_limit
    z = z / np.sqrt(1 + z * z)
    return (z - z[train].mean()) / z[train].std()


def fit_ridge(x, target, train, penalty):
    """Every sample's fitted value, and the sum of squares that the fit explains."""
    covariances = x[:, train] @ target[train]
    weights = np.linalg.solve(x[:, train] @ x[:, train].T + penalty * np.eye(len(x)), covariances)
    return weights @ x, weights @ covariances


def reference_selection(x, target, train):
    x = np.array([winsorize_row(row, train, linear.FEATURE_CLIP_LIMIT) for row in x.astype(float)])
    target = winsorize_row(target, train, linear.TARGET_CLIP_LIMIT)
    fitted, _ = fit_ridge(x, target, train, linear.RIDGE_PENALTY * np.sqrt(len(x)))
    selected, explained, null_gain = [], 0.0, np.log(len(x))
    while len(selected) < min(len(x), linear.MAX_FEATURES):
        candidates = [row for row in range(len(x)) if row not in selected]
        fits = [
            fit_ridge(x[[*selected, row]], fitted, train, linear.SUBSET_PENALTY)[1]
            for row in candidates
        ]
        gain = max(fits) - explained
        is_clear_signal = (
            gain >= max(linear.EXTRA_GAIN * null_gain, linear.EXTRA_VARIANCE * train.sum())
            and explained >= linear.EXTRA_EXPLAINED * null_gain
        )
        is_within_default = len(selected) < linear.DEFAULT_FEATURE_COUNT
        if selected and (
            gain <= linear.MIN_RELATIVE_GAIN * explained
            or not (is_within_default or is_clear_signal)
        ):
            break
        selected, explained = [*selected, candidates[np.argmax(fits)]], max(fits)
    return selected, fit_ridge(x[selected], fitted, train, linear.SUBSET_PENALTY)[0]


def simulate_regression(seed, samples, probes):
    x, y, folds = simulate_gene(seed, samples, probes)
    rng = np.random.default_rng(seed)
    x[1:][rng.random(x[1:].shape) < 0.05] = np.nan
    return x, (rng.normal(size=samples) - 2 * y).astype(np.float32), y, folds


@pytest.mark.parametrize(("samples", "probes"), [(25, 18), (60, 1), (99, 12), (200, 30)])
def test_each_fold_chooses_and_calls_as_the_reference(samples, probes):
    x, target, y, folds = simulate_regression(samples, samples, probes)
    predicted, orders = linear.cross_predict_linear(x, target, y, folds, True, True)
    for fold, order in enumerate(orders):
        selected, scores = reference_selection(x, target, folds != fold)
        assert list(order[order >= 0]) == selected
        predictions = predicted[folds == fold][np.argsort(scores[folds == fold])]
        assert list(predictions) == sorted(predictions, reverse=True)


@given(st.integers(0, 10_000), st.integers(20, 70), st.integers(1, 10))
def test_a_folds_expression_never_reaches_its_calls(seed, samples, probes):
    x, target, y, folds = simulate_regression(seed, samples, probes)
    tested = folds == 0
    before = linear.cross_predict_linear(x, target, y, folds, True, True)[0]
    target[tested], y[tested] = 5 - target[tested], 1 - y[tested]
    after = linear.cross_predict_linear(x, target, y, folds, True, True)[0]
    np.testing.assert_array_equal(before[tested], after[tested])
