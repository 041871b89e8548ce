"""Converting values to betas or to log2."""

from dataclasses import replace

import numpy as np

from methylens.data import platforms
from methylens.data.matrix import LoadState, Matrix, Scale
from methylens.data.scale_detection import (
    MAX_LOG2,
    MAX_OUTSIDE_FRACTION,
    are_counts,
    check_samples_on_scale,
    describe_cell,
    detect_expression_scale,
    detect_methylation_scale,
)
from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import Action, log_event, log_items

METHYLATION_SCALES = ("beta", "m", "percent", "centred")
EXPRESSION_SCALES = ("log2", "log10", "linear", "counts")

MAX_OVERSHOOT = 0.5
"""Normalisation can push a few betas this far beyond 0 and 1."""
_MIN_GENES_FOR_SIZE_FACTORS = 200


def to_betas(matrix: Matrix, scale: str | None) -> Matrix:
    """Convert from `scale`, or from the detected scale."""
    source, values, is_stated = matrix.source, matrix.values, bool(scale)
    low, high = get_value_range(values)
    if scale in (None, Scale.BETA) and low >= 0 and high <= 1:
        return replace(matrix, scale=Scale.BETA)
    scale = Scale(scale) if scale else detect_methylation_scale(matrix)
    if scale is None:
        raise InputError(
            f"{source} does not look like methylation: its values run from {low:.4g} to "
            f"{high:.4g}, in rows such as {matrix.feature_names[0]!r}. Z-scores, differences and "
            "read counts cannot be converted; for expression, check the order of the files. "
            "Otherwise set `scale` to beta, m, percent or centred (beta - 0.5)."
        )
    check_samples_on_scale(matrix, scale, is_stated=is_stated)
    if scale is Scale.M:
        if not is_stated and max(-low, high) > MAX_LOG2:
            raise _build_outlier_error(matrix, np.abs(values) > MAX_LOG2, scale)
        log_event("converted", source, "M-values to betas, as 2^M / (2^M + 1)")
        values = np.negative(values)
        with np.errstate(over="ignore"):
            np.exp2(values, out=values)
        np.reciprocal(np.add(values, 1, out=values), out=values)
    elif scale is Scale.PERCENT:
        log_event("converted", source, "percentages to betas")
        values = values / np.float32(100)
    elif scale is Scale.CENTRED:
        log_event("converted", source, "centred values to betas, by adding 0.5")
        values = values + np.float32(0.5)
    return replace(matrix, values=_clip_betas(values, matrix, scale), scale=scale)


def _clip_betas(betas: FloatArray, matrix: Matrix, scale: Scale) -> FloatArray:
    low, high = get_value_range(betas)
    if not (low < 0 or high > 1):  # Both are NaN if every value is missing.
        return betas
    if not fits_beta_range(betas):
        is_outlier = (betas < -MAX_OVERSHOOT) | (betas >= 1 + MAX_OVERSHOOT)
        raise _build_outlier_error(matrix, is_outlier, scale)
    count = int(np.count_nonzero(betas < 0) + np.count_nonzero(betas > 1))
    action: Action = "warning" if count > max(1, MAX_OUTSIDE_FRACTION * betas.size) else "converted"
    log_event(action, matrix.source, "betas beyond 0 or 1, clipped", count=count)
    return np.clip(betas, 0, 1)


def fits_beta_range(values: FloatArray) -> bool:
    low, high = get_value_range(values)
    return low >= -MAX_OVERSHOOT and high < 1 + MAX_OVERSHOOT


def _build_outlier_error(matrix: Matrix, is_outlier: BoolArray, scale: Scale) -> InputError:
    cell = describe_cell(matrix, is_outlier.argmax())
    return InputError(
        f"In {matrix.source}, {cell}, which is not on the {scale} scale of the rest. Correct it, "
        "write NA if it is missing, or remove the column if it is not a sample."
    )


def drop_count_columns(matrix: Matrix, maxima: FloatArray) -> Matrix:
    """Drop a minority of integer columns, such as bead counts, from among the betas of probes."""
    is_count = maxima >= 1 + MAX_OVERSHOOT
    if not 0 < is_count.mean() < 0.5 or not platforms.are_probe_ids(matrix.feature_names):
        return matrix
    for index in np.flatnonzero(is_count):
        is_count[index] = are_counts(matrix.values[:, index])
    description = "columns of integers among betas, dropped as not samples"
    log_items("warning", matrix.source, description, matrix.sample_names[is_count])
    return matrix.take(columns=~is_count)


def is_beta_scale(matrix: Matrix) -> bool:
    """Whether the values of a loaded matrix are betas, whatever scale its source was on."""
    return matrix.state is LoadState.BETAS


def annotate_scale(matrix: Matrix) -> Matrix:
    """Set the detected scale of values that are not methylation; None where it is ambiguous."""
    try:
        return replace(matrix, scale=detect_expression_scale(matrix))
    except InputError:
        return replace(matrix, scale=None)


def to_log2(matrix: Matrix, scale: str | None) -> Matrix:
    """Convert expression from `scale`, or from the detected scale."""
    source, values = matrix.source, matrix.values
    if scale is None and detect_methylation_scale(matrix) is Scale.BETA:
        log_event("warning", source, "values lie from 0 to 1; check that they are not methylation")
    scale = Scale(scale) if scale else detect_expression_scale(matrix)
    if scale is Scale.LOG10:
        log_event("converted", source, "log10 to log2")
        values = values * np.float32(np.log2(10))
    elif scale is not Scale.LOG2:
        if count := int(np.count_nonzero(values < 0)):
            log_event("converted", source, "negative values to 0", count=count)
        values = np.maximum(values, 0)
        description = f"{'counts' if scale is Scale.COUNTS else 'linear values'} to log2(x + 1)"
        if scale is Scale.COUNTS and (size_factors := _compute_size_factors(values)) is not None:
            values /= size_factors
            description += ", after dividing by each sample's size factor"
        np.log2(np.add(values, 1, out=values), out=values)
        log_event("converted", source, description)
    return replace(matrix, values=values, scale=scale, state=LoadState.LOG2)


def _compute_size_factors(counts: FloatArray) -> FloatArray | None:
    """Median-of-ratios size factors (Anders and Huber 2010); None with too few genes."""
    is_expressed = (counts > 0).all(axis=1)
    if is_expressed.sum() < _MIN_GENES_FOR_SIZE_FACTORS:
        return None
    logs = np.log(counts[is_expressed], dtype=np.float64)
    return np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)).astype(np.float32)


def get_value_range(values: FloatArray) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
