import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from methylens.stats.empirical_bayes import compute_moderated_f
from methylens.stats.linear_model import BlockDesign, compute_residuals, fit_rows


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 4), st.floats(0, 0.4))
def test_row_fits_equal_least_squares(seed, block_count, predictor_count, missing):
    rng = np.random.default_rng(seed)
    blocks, x = np.sort(np.arange(40) % block_count), rng.normal(size=(40, predictor_count))
    values = np.where(rng.random((5, 40)) < missing, np.nan, rng.normal(size=(5, 40)))
    tested_count = 1 + seed % predictor_count
    design = BlockDesign.from_predictors(x, blocks, tested_count)
    fit, residuals = fit_rows(values, design), compute_residuals(values, design)
    for index, row in enumerate(values):
        is_observed = ~np.isnan(row)
        full, y = np.hstack([np.eye(block_count)[blocks], x])[is_observed], row[is_observed]
        solution, _, rank, _ = np.linalg.lstsq(full, y)
        np.testing.assert_allclose(fit.coefficients[index], solution[block_count:], atol=1e-9)
        np.testing.assert_allclose(residuals[index, is_observed], y - full @ solution, atol=1e-9)
        assert not residuals[index, ~is_observed].any()
        assert fit.df[index] == is_observed.sum() - rank
        squares = ((y - full @ solution) ** 2).sum()
        assert fit.variance[index] == pytest.approx(squares / fit.df[index])
        expected_variances = np.diag(np.linalg.pinv(full.T @ full))[-tested_count:]
        assert fit.unscaled_errors[index] ** 2 == pytest.approx(expected_variances)
        null = full[:, :-tested_count]
        null_squares = ((y - null @ np.linalg.lstsq(null, y)[0]) ** 2).sum()
        assert fit.tested_squares[index] == pytest.approx(null_squares - squares, abs=1e-9)


def test_f_stays_calibrated_where_missing_values_unbalance_the_groups():

    groups = np.repeat(np.arange(3), [4, 60, 60])
    values = np.random.default_rng(0).normal(size=(4000, len(groups)))
    values[:, 6:64] = np.nan
    design = BlockDesign.from_predictors(np.eye(3)[groups, 1:], None, 2)
    assert (compute_moderated_f(fit_rows(values, design), design).p < 0.05).mean() < 0.1
