"""From probe fits and positions to tested regions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from methylens.analyses.regions.sites import Sites
from methylens.annotation.intervals import expand_ranges
from methylens.cohort.design import StudyDesign
from methylens.cohort.feature_tests import FeatureFits
from methylens.config.context import RunContext
from methylens.data.matrix import Matrix
from methylens.preprocess.m_values import Transform, get_m_transform
from methylens.runtime.arrays import FloatArray, IntArray, SharedRows
from methylens.runtime.provenance import log_event
from methylens.runtime.seeds import create_rng
from methylens.stats.empirical_bayes import moderate_variance
from methylens.stats.linear_model import compute_residuals
from methylens.stats.multiple_testing import SIGNIFICANT_Q, benjamini_hochberg
from methylens.stats.permutation import draw_null_directions
from methylens.stats.region_scan import BIN_COUNT, Windows, compute_pooled_p, scan_segments

# Segments x permutations. The minimum keeps the q-value of a single region resolvable.
POOLED_NULL_SIZE = 600_000
MIN_PERMUTATIONS, MAX_PERMUTATIONS = 500, 20_000
MIN_VARIANCE = 1e-12
MIN_POWERED_DF = 3
VALUES_PER_TASK = 1_000_000


class Regions(NamedTuple):
    """Half-open ranges of the position-sorted sites."""

    starts: IntArray
    stops: IntArray
    p: FloatArray
    q: FloatArray


def search_regions(
    betas: Matrix, sites: Sites, fits: FeatureFits, design: StudyDesign, context: RunContext
) -> tuple[Regions, int]:
    """Test every segment of `sites`. Returns the regions by p, and the permutation count."""
    if (df := int(design.model.fit_complete_row().df[0])) < MIN_POWERED_DF:
        problem = (
            f"the design has {df} residual degrees of freedom, so few regions can be significant"
        )
        log_event("warning", betas.source, f"{problem}; `methylens differential` has more power")
    windows, histogram = [], np.zeros(BIN_COUNT, np.int64)
    count = min(max(POOLED_NULL_SIZE // len(sites.segments), MIN_PERMUTATIONS), MAX_PERMUTATIONS)
    bases = draw_null_directions(design.model, count, create_rng(context.seed, "regions"))
    for block_windows, block_histogram in _scan_genome(betas, sites, fits, design, bases, context):
        windows.append(block_windows)
        histogram += block_histogram
    joined = Windows(*map(np.concatenate, zip(*windows, strict=True)))
    p, order = compute_pooled_p(joined, histogram), np.argsort(joined.starts)
    regions = _adjust_regions(joined.starts[order], joined.stops[order], p[order], sites)
    regions = _merge_regions(regions, sites, fits)
    order = np.argsort(regions.p, kind="stable")
    return Regions._make(field[order] for field in regions), count


def average_sites(values: FloatArray, sites: Sites, regions: Regions) -> FloatArray:
    """The mean of `values`, which has the matrix's rows, over each region's sites."""
    sizes = regions.stops - regions.starts
    members = values[sites.rows[expand_ranges(regions.starts, regions.stops)]]
    return np.add.reduceat(members, np.cumsum(sizes) - sizes) / sizes[:, None]


def _scan_genome(
    betas: Matrix,
    sites: Sites,
    fits: FeatureFits,
    design: StudyDesign,
    bases: FloatArray,
    context: RunContext,
) -> Iterator[tuple[Windows, IntArray]]:
    fit, tested_count = fits.fit, design.model.tested_count
    # Weights come from the null model, so that they are the same under every permutation.
    null_df = fit.df[sites.rows] + tested_count
    null_squares = (np.nan_to_num(fit.variance * fit.df) + fit.tested_squares)[sites.rows]
    is_discrete = betas.platform == "bisulfite"
    variances, _ = moderate_variance(null_squares / null_df, null_df, is_discrete=is_discrete)
    values_per_site = tested_count * len(bases) + 4 * len(design.sample_indices)
    task_ids = np.cumsum(np.diff(sites.segments)) // max(1, VALUES_PER_TASK // values_per_site)
    return context.workers.stream(
        _scan_block,
        np.split(sites.segments, np.flatnonzero(np.diff(task_ids)) + 1),
        label="Scanning regions",
        shared={
            "betas": SharedRows(betas.values),
            "transform": get_m_transform(betas),
            "rows": sites.rows,
            "variances": variances.clip(MIN_VARIANCE),
            "design": design,
            "directions": np.ascontiguousarray(bases.transpose(1, 0, 2), np.float32),
        },
    )


def _merge_regions(regions: Regions, sites: Sites, fits: FeatureFits) -> Regions:
    """Join significant regions of one run and direction that at most one site separates."""
    starts, stops, p, q = regions
    effects = average_sites(fits.fit.coefficients, sites, regions)
    is_joined = (
        (np.maximum(q[1:], q[:-1]) < SIGNIFICANT_Q)
        & (starts[1:] - stops[:-1] <= 1)
        & (np.diff(sites.run_ids[starts]) == 0)
        & ((effects[1:] * effects[:-1]).sum(axis=1) > 0)
    )
    first = np.flatnonzero(np.append(True, ~is_joined))
    merged_stops, merged_p = np.maximum.reduceat(stops, first), np.minimum.reduceat(p, first)
    return _adjust_regions(starts[first], merged_stops, merged_p, sites)


def _adjust_regions(starts: IntArray, stops: IntArray, p: FloatArray, sites: Sites) -> Regions:
    """A segment is one test, however many regions it holds: each is judged by its whole null."""
    q = benjamini_hochberg(p) * (len(sites.segments) / len(p))
    return Regions(starts, stops, p, q.clip(p, 1))


def _scan_block(
    segments: IntArray,
    *,
    betas: SharedRows,
    transform: Transform,
    rows: IntArray,
    variances: FloatArray,
    design: StudyDesign,
    directions: FloatArray,
) -> tuple[Windows, IntArray]:
    bounds, sites = np.append(0, np.cumsum(np.diff(segments))), expand_ranges(*segments.T)
    m_values = transform(betas.take(rows[sites]).take(design.sample_indices, axis=1))
    null_design = design.model.null_design
    residuals = compute_residuals(design.average_units(m_values), null_design)
    df = null_design.fit_complete_row().df[0]
    windows, histogram = scan_segments(residuals, variances[sites], bounds, directions, df)
    starts, stops = sites[windows.starts], sites[windows.stops - 1] + 1
    return windows._replace(starts=starts, stops=stops), histogram
