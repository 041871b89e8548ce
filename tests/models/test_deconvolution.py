import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_r
from scipy.optimize import minimize

from methylens.models.linear.deconvolution import fit_constrained_fractions, fit_robust_fractions

problems = st.tuples(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([0, 0.3]))


def simulate_mixtures(seed, cell_type_count, missing):
    """Mixtures with heavy-tailed noise, and totals on either side of 1."""
    rng = np.random.default_rng(seed)
    reference = rng.beta(0.4, 0.4, (120, cell_type_count))
    fractions = rng.dirichlet([0.4] * cell_type_count, 4) * rng.uniform(0.7, 1.3, (4, 1))
    samples = fractions @ reference.T + 0.02 * rng.standard_t(2, (4, 120))
    samples[rng.random(samples.shape) < missing] = np.nan
    return reference, samples


def fit_reference_huber(reference, sample):
    x, y = (
        np.column_stack([reference, np.ones(len(sample))])[sample == sample],
        sample[sample == sample],
    )
    coefficients = np.linalg.lstsq(x, y)[0]
    for _ in range(50):
        residuals = y - x @ coefficients
        scale = np.median(np.abs(residuals)) / 0.6745
        roots = np.sqrt(np.minimum(1, 1.345 * scale / np.abs(residuals)))
        coefficients = np.linalg.lstsq(x * roots[:, None], y * roots)[0]
        if np.linalg.norm(y - x @ coefficients - residuals) <= 1e-4 * np.linalg.norm(residuals):
            break
    return coefficients[:-1].clip(0) / coefficients[:-1].clip(0).sum()


@given(problems)
def test_robust_fractions_equal_the_reference_implementation(problem):
    reference, samples = simulate_mixtures(*problem)
    expected = [fit_reference_huber(reference, sample) for sample in samples]
    np.testing.assert_allclose(fit_robust_fractions(reference, samples), expected, atol=1e-9)


def test_robust_fractions_equal_rlm(tmp_path):
    reference, samples = simulate_mixtures(0, 5, 0.2)
    np.savetxt(tmp_path / "x", reference)
    np.savetxt(tmp_path / "y", samples)
    script = (
        "x <- as.matrix(read.table('x')); y <- as.matrix(read.table('y', na.strings='nan'));"
        "writeBin(c(apply(y, 1, function(b) coef(rlm(b ~ x, maxit=50))[-1])), 'out')"
    )
    run_r(script, package="MASS", cwd=tmp_path)
    expected = np.fromfile(tmp_path / "out").reshape(4, 5).clip(0)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fit_robust_fractions(reference, samples), expected, atol=1e-9)


@given(problems)
def test_constrained_fractions_equal_a_general_solver(problem):
    reference, samples = simulate_mixtures(*problem)
    x, y = reference[~np.isnan(samples[0])], samples[0][~np.isnan(samples[0])]
    expected = minimize(
        lambda fractions: ((x @ fractions - y) ** 2).mean(),
        np.zeros(x.shape[1]),
        bounds=[(0, 1)] * x.shape[1],
        constraints={"type": "ineq", "fun": lambda fractions: 1 - fractions.sum()},
        tol=1e-14,
    ).x
    np.testing.assert_allclose(
        fit_constrained_fractions(reference, samples)[0], expected, atol=1e-5
    )


@pytest.mark.parametrize("fit", [fit_robust_fractions, fit_constrained_fractions])
def test_pure_cell_types_are_recovered_exactly(fit):
    reference = simulate_mixtures(0, 4, 0)[0]
    np.testing.assert_allclose(fit(reference, reference.T), np.eye(4), atol=1e-9)
