"""Detecting the scale of a matrix. The typical sample decides, and the others must agree."""

import warnings

import numpy as np

from methylens.data import platforms
from methylens.data.matrix import Matrix, Scale
from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.runtime.errors import InputError, format_examples

MAX_LOG2 = 40
MAX_OUTSIDE_FRACTION = 0.02
"""Normalisation can push this fraction of a typical sample's betas beyond 0 or 1."""

_MAX_SAMPLE_OUTSIDE_FRACTION = 0.1
_MIN_M_VALUE_RMS = 1.25
"""Z-scores have a root mean square of 1, and the M-values of an array one of about 3."""
_MAX_BETA_ROW_FRACTION = 1 / 3
"""Few rows of M-values lie wholly from 0 to 1. More than this are betas stacked on M-values."""
_MAX_TYPICAL_M = 7
"""A beta of 0.992. A column wholly above it holds log intensities, or is no sample."""
_MAX_OBSERVED_LOG2 = 25
_MIN_VALUES, _MIN_GENES, _MIN_HIGH_GENES = 100, 10, 5
_SUBSAMPLE_VALUES, _MIN_SUBSAMPLE_ROWS = 250_000, 500


def detect_methylation_scale(matrix: Matrix) -> Scale | None:
    """Return beta, M or percent; None if the typical sample fits none of them.

    Log expression can look just like M-values, so those need the names of probes or sites.
    """
    values = _subsample_rows(matrix.values)
    counts = np.isfinite(values).sum(axis=0)

    def get_typical_fraction(mask: BoolArray) -> float:
        return float(np.median(mask.sum(axis=0)[counts > 0] / counts[counts > 0]))

    is_outside = (values < 0) | (values > 1)
    is_single_outlier = is_outside.sum() == 1 and counts.sum() > 3
    if get_typical_fraction(is_outside) <= MAX_OUTSIDE_FRACTION or is_single_outlier:
        return Scale.BETA
    has_probes = platforms.are_probe_ids(matrix.feature_names)
    high_fraction = get_typical_fraction(np.abs(values) > MAX_LOG2)
    if get_typical_fraction((values < 0) | (values > 100)) <= MAX_OUTSIDE_FRACTION:
        if has_probes:
            is_percent = high_fraction >= 0.02 and not _may_be_read_counts(matrix)
        else:
            is_percent = high_fraction >= 0.2 and len(values) >= _MIN_GENES
        return Scale.PERCENT if is_percent else None
    is_logit = get_typical_fraction(values < 0) >= 0.02 and high_fraction <= MAX_OUTSIDE_FRACTION
    is_beta_row = ~is_outside.any(axis=1)[np.isfinite(values).any(axis=1)]
    has_beta_rows = len(is_beta_row) >= _MIN_VALUES and is_beta_row.mean() > _MAX_BETA_ROW_FRACTION
    if has_probes and is_logit and not has_beta_rows and not _are_standardized(values):
        return Scale.M
    return None


def check_samples_on_scale(matrix: Matrix, scale: Scale, *, is_stated: bool) -> None:
    """Refuse columns whose values cannot be on the methylation `scale` of the others."""
    values = _subsample_rows(matrix.values)
    counts = np.isfinite(values).sum(axis=0)
    low, high = {Scale.M: (-MAX_LOG2, MAX_LOG2), Scale.PERCENT: (0, 100)}.get(scale, (0, 1))
    outside_counts = ((values < low) | (values > high)).sum(axis=0)
    is_invalid = outside_counts > np.maximum(2, _MAX_SAMPLE_OUTSIDE_FRACTION * counts)
    is_invalid &= not is_stated
    if scale in (Scale.M, Scale.PERCENT):
        minima, maxima = np.fmin.reduce(matrix.values), np.fmax.reduce(matrix.values)
        is_positive = (maxima > 0) & (minima >= 0)
        is_beta = is_positive & (maxima <= 1)
        if len(values) >= (5 if is_beta.mean() >= 0.5 else 20) and not is_beta.all():
            is_invalid |= is_beta
        if scale is Scale.M and len(values) >= 20:
            is_invalid |= is_positive & ~(values % 1 > 0).any(axis=0)
            is_invalid |= (minima > _MAX_TYPICAL_M) & (not is_stated)
    if is_invalid.any():
        column = matrix.values[:, is_invalid.argmax()]
        raise InputError(
            f"In {matrix.source}, most samples are on the {scale} scale, but these columns are "
            f"not: {format_examples(matrix.sample_names[is_invalid], 8)} (the first runs from "
            f"{np.nanmin(column):.4g} to {np.nanmax(column):.4g}). Put every sample on one scale, "
            "and remove columns that are not samples."
        )


def detect_expression_scale(matrix: Matrix) -> Scale:
    """Return log2, counts or linear, or raise an error if the evidence conflicts.

    Log10 looks like log2, so it has to be stated.
    """
    values = matrix.values
    is_high = values > MAX_LOG2
    if not is_high.any():
        if np.fmin.reduce(values, axis=None) < -MAX_LOG2:
            raise _build_outlier_error(matrix, np.nanargmin(values))
        if _may_be_low_linear(values):
            problem = "are small like logs, but distributed like counts"
            raise _build_expression_error(matrix, problem)
        return Scale.LOG2
    if are_counts(values):
        return Scale.COUNTS
    high_counts = is_high.sum(axis=0)
    is_linear = high_counts > 0
    if not is_linear.all() and np.median(high_counts[is_linear]) >= _MIN_HIGH_GENES:
        linear, logged = (matrix.sample_names[mask] for mask in (is_linear, ~is_linear))
        problem = (
            f"look linear in {format_examples(linear)} and like log2 in {format_examples(logged)}"
        )
        raise _build_expression_error(matrix, problem)
    is_signed = (values < 0).sum() > max(int(is_high.sum()), 0.02 * values.size)
    is_rare = is_linear.mean() <= 0.5 or is_high.any(axis=1).mean() < 0.005
    if is_rare or is_signed or _are_high_values_isolated(values):
        raise _build_outlier_error(matrix, np.nanargmax(values))
    return Scale.LINEAR


def are_counts(values: FloatArray) -> bool:
    subsample = _subsample_rows(values)
    return not ((subsample < 0) | (subsample % 1 > 0)).any()


def describe_cell(matrix: Matrix, flat_index: np.integer) -> str:
    row, column = np.unravel_index(flat_index, matrix.shape)
    return (
        f"row {matrix.feature_names[row]!r}, column {matrix.sample_names[column]!r} holds "
        f"{matrix.values[row, column]:g}"
    )


def _subsample_rows(values: FloatArray) -> FloatArray:
    """Return evenly spaced rows, with NaN for infinite values."""
    step = min(values.size // _SUBSAMPLE_VALUES, len(values) // _MIN_SUBSAMPLE_ROWS)
    rows = values[:: max(1, step)]
    rows = rows if np.isfinite(rows).any() else values
    return np.where(np.isfinite(rows), rows, np.nan)


def _may_be_read_counts(matrix: Matrix) -> bool:
    """Sequenced percentages reach exactly 100; read counts do so only by coincidence."""
    values = matrix.values
    if values.size < _MIN_VALUES or matrix.platform != "bisulfite":
        return False
    return are_counts(values) and np.fmax.reduce(values, axis=None) != 100


def _are_standardized(values: FloatArray) -> bool:
    """Whether signed values are z-scores, differences or centred rows rather than M-values."""
    values = values[:: max(1, len(values) // _MIN_SUBSAMPLE_ROWS)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Rows of only NaN.
        if np.nanmedian(np.sqrt(np.nanmean(values**2, axis=0))) < _MIN_M_VALUE_RMS:
            return True
        # Centring leaves the rows' centres far closer to 0 than their standard error.
        standard_error = np.nanmedian(np.nanstd(values, axis=1)) / np.sqrt(values.shape[1])
        centers = np.abs([np.nanmean(values, axis=1), np.nanmedian(values, axis=1)])
        return len(values) >= 5 and np.nanmedian(centers, axis=1).min() < 0.1 * standard_error


def _may_be_low_linear(values: FloatArray) -> bool:
    """Whether values below `MAX_LOG2` are integers, or have a tail that no log scale has."""
    subsample = _subsample_rows(values)
    positive = subsample[subsample > 0]
    if len(positive) < _MIN_VALUES or (subsample < 0).any():
        return False
    has_tail = np.sort(positive)[-3] > max(_MAX_OBSERVED_LOG2, 8 * np.median(positive))
    return bool(has_tail) or are_counts(subsample)


def _are_high_values_isolated(values: FloatArray) -> bool:
    """Whether a gap separates a minority above `MAX_LOG2`, such as a code 9999, from the rest."""
    high_count = int(np.count_nonzero(values > MAX_LOG2))
    middle_count = int(np.count_nonzero(values > _MAX_OBSERVED_LOG2)) - high_count
    return len(values) >= _MIN_VALUES and 100 * middle_count < high_count < 0.2 * values.size


def _build_outlier_error(matrix: Matrix, flat_index: np.integer) -> InputError:
    cell = describe_cell(matrix, flat_index)
    return _build_expression_error(matrix, f"look like logs, but {cell}")


def _build_expression_error(matrix: Matrix, problem: str) -> InputError:
    return InputError(
        f"The scale of {matrix.source} is ambiguous: its values {problem}. Correct the values, or "
        "set `expression_scale` to log2, log10, linear or counts."
    )
