import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from methylens.models.association import distant_null
from methylens.models.association.adjustment import build_adjustment, normalize_ranks
from methylens.models.association.scan import MIN_DISTANCE, build_locus_design, run_locus_test
from methylens.runtime.parallel import SERIAL

NO_ROWS = np.empty(0, np.int64)


def run_scan(x, y, genes, rows, *, covariates=None, patient_ids=None, distant=False):
    sample_count = x.shape[1]
    adjustment = build_adjustment(
        np.arange(sample_count) if patient_ids is None else patient_ids,
        np.empty((sample_count, 0)) if covariates is None else covariates,
    )
    all_rows = np.arange(len(x))
    design = build_locus_design(
        genes, rows, 2 * MIN_DISTANCE * all_rows, all_rows if distant else NO_ROWS
    )
    assert design.has_distant_null == distant
    return run_locus_test(design, np.float32(x), np.float32(y), adjustment, SERIAL)


def reference_residuals(values, covariates):
    design = np.column_stack([np.ones(len(covariates)), covariates])
    return values - (design @ np.linalg.lstsq(design, values.T)[0]).T


def reference_normal_scores(values):
    counts = np.isfinite(values).sum(axis=1, keepdims=True)
    return stats.norm.ppf((stats.rankdata(values, axis=1, nan_policy="omit") - 0.5) / counts)


@given(st.integers(0, 10_000), st.integers(1, 30))
def test_rank_normalisation_matches_scipy_with_ties_and_nan(seed, column_count):
    rng = np.random.default_rng(seed)
    values = rng.integers(6, size=(4, column_count)).astype(np.float32)
    values[:, 1:][rng.random((4, column_count - 1)) < 0.2] = np.nan
    np.testing.assert_allclose(normalize_ranks(values), reference_normal_scores(values), atol=1e-5)


@given(st.integers(0, 10_000), st.integers(15, 60), st.integers(0, 5))
def test_partial_correlations_match_least_squares(seed, sample_count, covariate_count):
    rng = np.random.default_rng(seed)
    covariates = 100 * rng.normal(size=(sample_count, covariate_count)) + 1e4
    x, y = rng.random((12, sample_count)), rng.normal(size=(5, sample_count))
    genes, rows = np.divmod(rng.permutation(4 * 12)[:20], 12)
    redundant = np.hstack([covariates, covariates[:, :1]])
    actual = run_scan(x, y, genes, rows, covariates=redundant)

    x, y = (reference_residuals(each, covariates) for each in (x, reference_normal_scores(y)))
    r = stats.pearsonr(x[rows], y[genes], axis=1).statistic
    df = sample_count - covariate_count - 2
    np.testing.assert_allclose(actual.correlations, r, atol=1e-5)
    expected_p = 2 * stats.t.sf(abs(r) * np.sqrt(df / (1 - r**2)), df)
    np.testing.assert_allclose(actual.pair_p, expected_p, rtol=1e-3)
    for gene in np.unique(genes):
        lead = np.where(genes == gene, abs(r), -1).argmax()
        assert actual.lead_links[gene] == lead
        sidak = 1 - (1 - actual.pair_p[lead]) ** np.count_nonzero(genes == gene)
        assert 0.999 * actual.pair_p[lead] <= actual.gene_p[gene] <= 1.001 * sidak
    assert np.isnan(actual.gene_p[4]) and actual.lead_links[4] == -1


def test_missing_values_get_the_residuals_of_the_observed_fit():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(100, 3))
    values = 3 * covariates[:, 0] + rng.normal(size=(1, 100))
    values[0, :10] = np.nan
    expected = np.append(np.zeros(10), reference_residuals(values[:, 10:], covariates[10:]))
    actual = build_adjustment(np.arange(100), covariates).compute_residuals(values)[0]
    np.testing.assert_allclose(actual, expected / np.linalg.norm(expected), atol=2e-3)


def test_uninformative_rows_are_not_tested():
    rng = np.random.default_rng(0)
    covariates, x, y = rng.random((30, 1)), rng.random((4, 30)), rng.random((4, 30))
    x[1], y[2], y[3, 3:] = covariates[:, 0], 7, 0
    actual = run_scan(x, y, np.arange(4), np.arange(4), covariates=covariates)
    assert list(np.isnan(actual.gene_p)) == [False, True, True, True]


@pytest.mark.parametrize("factor_count", [0, 1, 4])
@pytest.mark.parametrize(("feature_count", "sample_count"), [(2_000, 60), (150, 400)])
def test_the_factor_count_follows_the_data(factor_count, feature_count, sample_count):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(factor_count, sample_count))
    values = rng.normal(size=(feature_count, factor_count)) @ factors
    values += rng.normal(size=values.shape)
    adjustment = build_adjustment(np.arange(sample_count), factors[:0].T, values, values[:99])
    assert len(adjustment.methylation_factors) == factor_count
    assert len(adjustment.expression_factors) == 0


@pytest.mark.parametrize("correlation", [0, 0.6, 0.95])
def test_gene_p_values_are_calibrated_with_correlated_probes(correlation):
    rng = np.random.default_rng(0)
    genes = np.repeat(np.arange(4_000), 6)
    x = np.sqrt(1 - correlation) * rng.normal(size=(len(genes), 30))
    x += np.sqrt(correlation) * rng.normal(size=(4_000, 30))[genes]
    p = run_scan(x, rng.normal(size=(4_000, 30)), genes, np.arange(len(x)), distant=True).gene_p
    assert 0.033 < (p < 0.05).mean() < 0.06 and (p < 0.002).mean() < 0.004


def test_the_distant_null_absorbs_an_unadjusted_confounder():
    rng = np.random.default_rng(0)
    confounder, links = rng.normal(size=200), np.arange(2_000)
    x, y = 0.4 * rng.normal(size=(2, 2_000, 1)) * confounder + rng.normal(size=(2, 2_000, 200))
    assert (run_scan(x, y, links, links).gene_p < 0.05).mean() > 0.25
    assert (run_scan(x, y, links, links, distant=True).gene_p < 0.05).mean() < 0.06


@pytest.mark.parametrize("distant", [False, True])
@pytest.mark.parametrize("patient_sd", [0, 3])
def test_patients_with_unequal_sample_counts_stay_calibrated(distant, patient_sd):
    rng = np.random.default_rng(0)
    patient_ids = rng.permutation(np.append(np.arange(20), 20 + np.arange(160) // 8))
    x, y = patient_sd * rng.normal(size=(2, 3_000, 40))[..., patient_ids]
    x, y = x + rng.normal(size=x.shape), y + rng.normal(size=y.shape)
    links = np.arange(3_000)
    p = run_scan(x, y, links, links, patient_ids=patient_ids, distant=distant).gene_p
    assert 0.03 < (p < 0.05).mean() < 0.07


def test_the_null_omits_nearby_probes_and_scales_by_the_others():
    correlations = np.random.default_rng(0).normal(0, 0.1, 500).astype(np.float32)
    correlations[10:30] = 0.9
    distant = np.delete(correlations, np.s_[10:30]).astype(float)
    odds, histogram = distant**2 / (1 - distant**2), np.zeros(distant_null.BIN_COUNT, np.int64)
    ranges = np.array([[10, 25], [20, 30]], np.int32)
    assert distant_null.accumulate_null(correlations, ranges, histogram) == pytest.approx(
        odds.mean(), rel=1e-5
    )
    bins = np.sqrt(odds * 479 / (odds.sum() - odds)) * distant_null.BINS_PER_UNIT
    np.testing.assert_array_equal(histogram, np.bincount(bins.astype(int), None, len(histogram)))


def test_null_p_values_extend_beyond_the_null_sample():
    draws = abs(np.random.default_rng(0).standard_t(40, 20_000)) * distant_null.BINS_PER_UNIT
    histogram = np.bincount(draws.astype(int), minlength=distant_null.BIN_COUNT)
    statistics = np.array([0, 1, 2, 3, 4, 5, 6, 8, 100.0])
    actual = distant_null.compute_null_p(statistics, histogram, 40)
    expected = 2 * stats.t.sf(statistics, 40)
    np.testing.assert_allclose(actual[:4], expected[:4], rtol=0.15)
    assert (np.diff(actual) < 0).all() and (actual[4:] > 0.8 * expected[4:]).all()
    assert actual[7] < 1e-7
