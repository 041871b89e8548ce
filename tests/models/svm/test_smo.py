import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

from methylens.models.svm.smo import TOLERANCE, compute_decision_value, solve_svm


def simulate_problem(seed, samples=80, features=5):
    rng = np.random.default_rng(seed)
    x = rng.random((samples, features))
    signs = np.where(x[:, 0] + rng.normal(0, 0.3, samples) > 0.5, 1.0, -1.0)
    signs[:2] = 1, -1
    return x @ x.T, signs, rng


def compute_decisions(gram, rows, weights, bias):
    return np.array([compute_decision_value(row, rows, weights, bias) for row in gram])


@pytest.mark.parametrize(("samples", "features"), [(80, 5), (60, 400), (600, 20)])
def test_decision_values_match_scikit_learn_on_a_subset_with_own_costs(samples, features):
    gram, signs, rng = simulate_problem(0, samples, features)
    rows = rng.permutation(samples)[: samples * 3 // 4]
    costs, weights = rng.uniform(0.2, 3, len(rows)), np.zeros(len(rows))
    bias = solve_svm(gram, rows, signs[rows], costs, weights, 1e-7)
    reference = SVC(kernel="precomputed", tol=1e-7).fit(
        gram[np.ix_(rows, rows)], signs[rows], costs
    )
    expected = reference.decision_function(gram[:, rows])
    np.testing.assert_allclose(compute_decisions(gram, rows, weights, bias), expected, atol=1e-3)


def test_a_warm_start_reaches_the_same_solution():
    gram, signs, _ = simulate_problem(1)
    rows, costs, cold, warm = np.arange(80), np.ones(80), np.zeros(80), np.zeros(80)
    solve_svm(simulate_problem(2)[0], rows, signs, costs, warm, TOLERANCE)
    first, second = (
        compute_decisions(gram, rows, weights, solve_svm(gram, rows, signs, costs, weights, 1e-8))
        for weights in (cold, warm)
    )
    np.testing.assert_allclose(first, second, atol=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(1, 8), st.booleans())
def test_solutions_meet_the_optimality_conditions(seed, samples, features, tied):
    gram, signs, rng = simulate_problem(seed, samples, features)
    gram = np.ones_like(gram) if tied else gram
    rows, costs, weights = np.arange(samples), rng.uniform(0.1, 10, samples), np.zeros(samples)
    bias = solve_svm(gram, rows, signs, costs, weights, TOLERANCE)
    alphas, margins = weights * signs, signs * (gram @ weights + bias)
    assert abs(weights.sum()) < 1e-9
    assert ((alphas >= 0) & (alphas <= costs)).all()
    assert (margins[alphas < costs] > 1 - 2 * TOLERANCE).all()
    assert (margins[alphas > 0] < 1 + 2 * TOLERANCE).all()


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_one_class_alone_is_always_predicted(sign):
    weights = np.zeros(4)
    bias = solve_svm(np.eye(4), np.arange(4), np.full(4, sign), np.ones(4), weights, TOLERANCE)
    assert bias == sign
    assert not weights.any()
