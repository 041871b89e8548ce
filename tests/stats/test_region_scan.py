import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from methylens.stats import region_scan
from methylens.stats.linear_model import BlockDesign, compute_residuals, fit_rows
from methylens.stats.permutation import draw_null_directions


def compute_reference_scores(residuals, variances, bases, df):
    """For each basis, the best window's score."""
    r_squared = []
    for start, last in itertools.combinations(range(len(residuals)), 2):
        weights = 1 / variances[start : last + 1]
        summed = weights @ residuals[start : last + 1]
        total = summed @ summed + region_scan.PRIOR_DF * weights.sum()
        r_squared.append(((bases @ summed) ** 2).sum(axis=1) / total)
    return df / (2 / np.max(r_squared, axis=0) - 1)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(1, 3))
def test_scan_equals_reference_implementation(seed, site_count, tested_count):
    rng = np.random.default_rng(seed)
    design = BlockDesign.from_predictors(rng.normal(size=(14, 4)), None, tested_count)
    bases = draw_null_directions(design, 50, rng)
    residuals = compute_residuals(rng.normal(size=(site_count, 14)), design.null_design)
    variances = rng.uniform(0.5, 2, site_count)
    directions = np.ascontiguousarray(bases.transpose(1, 0, 2), np.float32)
    windows, histogram = region_scan.scan_segments(
        residuals, variances, np.array([0, site_count]), directions, 10.0
    )
    observed, *null = compute_reference_scores(residuals, variances, bases, 10)
    assert windows.scores[0] == pytest.approx(observed - np.mean(null), abs=1e-3)
    exceedances = max(np.sum(null >= observed) - region_scan.CHANCE_EXCEEDANCES, 0)
    assert windows.segment_p[0] == pytest.approx(exceedances / 50)
    lower_edges = np.repeat(np.arange(len(histogram)), histogram) * region_scan.BIN_WIDTH
    expected = np.sort(null) - np.mean(null) - region_scan.MIN_SCORE
    np.testing.assert_allclose(lower_edges, expected, atol=1.1 * region_scan.BIN_WIDTH)
    members = np.concatenate([*map(np.arange, windows.starts, windows.stops, strict=True)])
    assert len(set(members)) == len(members) and (windows.stops - windows.starts >= 2).all()


@given(st.integers(0, 10**6), st.integers(0, 300), st.integers(1, 110))
def test_segments_cover_exactly_the_sites_with_a_neighbour(seed, gap_count, max_gap):
    gaps = np.random.default_rng(seed).integers(0, 100, gap_count)
    segments = region_scan.split_segments(gaps, max_gap)
    has_neighbour = np.append(gaps <= max_gap, False) | np.append(False, gaps <= max_gap)
    assert [site for pair in segments for site in range(*pair)] == [*np.flatnonzero(has_neighbour)]
    for start, stop in segments:
        assert 2 <= stop - start <= region_scan.MAX_SEGMENT_SITES
        assert gaps[start : stop - 1].max() <= max_gap


@pytest.mark.parametrize("block_ids", [None, np.arange(12) // 3])
def test_null_directions_are_orthonormal_and_free_of_nuisance_terms(block_ids):
    rng = np.random.default_rng(0)
    design = BlockDesign.from_predictors(rng.normal(size=(12, 3)), block_ids, 2)
    bases, values = draw_null_directions(design, 100, rng), rng.normal(size=(5, 12))
    np.testing.assert_allclose(bases @ bases.transpose(0, 2, 1), [np.eye(2)] * 101, atol=1e-9)
    flat = bases.reshape(-1, 12)
    np.testing.assert_allclose(compute_residuals(flat, design.null_design), flat, atol=1e-9)
    explained = ((values @ bases[0].T) ** 2).sum(axis=1)
    np.testing.assert_allclose(explained, fit_rows(values, design).tested_squares)


def test_four_against_four_uses_each_other_split_once_and_then_rotations():
    design = BlockDesign.from_predictors(np.arange(8)[:, None] % 2, None, 1)
    bases = draw_null_directions(design, 500, np.random.default_rng(0))[:, 0]
    assert len(bases) == 501 and np.isclose(np.abs(bases), 8**-0.5).all(axis=1).sum() == 35
    assert np.abs(bases[1:] @ bases[0]).max() < 0.999
