import numpy as np
import pytest
from scipy import stats

from methylens.validation.bootstrap import ConfidenceInterval, compute_bootstrap_interval

VALUES = np.random.default_rng(0).exponential(size=80)


def test_the_interval_equals_scipys():
    actual = compute_bootstrap_interval(lambda rows: VALUES[rows].mean(), np.arange(80), seed=0)
    expected = stats.bootstrap([VALUES], np.mean, method="percentile", rng=0).confidence_interval
    assert actual == pytest.approx(tuple(expected), abs=0.03)


def test_copies_within_a_group_do_not_narrow_the_interval():
    expected = compute_bootstrap_interval(lambda rows: VALUES[rows].mean(), np.arange(80), seed=0)
    copies, groups = np.tile(VALUES, 5), np.tile(np.arange(80), 5)
    actual = compute_bootstrap_interval(lambda rows: copies[rows].mean(), groups, seed=0)
    assert actual == pytest.approx(expected)


def test_an_undefined_component_has_no_bounds():
    low, high = compute_bootstrap_interval(lambda rows: [1, np.nan], np.arange(5), seed=0)
    np.testing.assert_array_equal([low, high], [[1, np.nan]] * 2)
    assert f"{ConfidenceInterval(0.5, 0.75):.2f}" == "95% CI 0.50 to 0.75"
