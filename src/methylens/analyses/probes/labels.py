"""From expression to each sample's log fold change, and to the labels up and down."""

from dataclasses import replace

import numpy as np

from methylens.analyses.probes.config import ExpressionConfig
from methylens.data.matrix import Matrix, Scale
from methylens.io.loading import load_expression, load_matrix
from methylens.preprocess.loess import normalise_ratios
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError, parse_choice
from methylens.runtime.provenance import log_event, log_items

UP, DOWN, BASELINE = 0, 1, -1
RATIO_SCALES = ("log2", "log10", "linear")


def load_log_expression(config: ExpressionConfig) -> Matrix:
    """Load log2 expression or, for ratios, log2 of treated over control."""
    if config.ratio is None:
        return load_expression(config.expression, scale=config.expression_scale)
    matrix = load_matrix(config.expression, "expression")
    scale = config.expression_scale or _detect_ratio_scale(matrix)
    scale = parse_choice(scale, RATIO_SCALES, "scale of ratios")
    if scale == "linear":
        if np.count_nonzero(matrix.values < 0):
            raise InputError(
                f"{matrix.source} holds negative values, so they are not linear ratios. Set "
                "`expression_scale` to log2 or log10."
            )
        is_zero = matrix.values == 0
        rows = matrix.feature_names[is_zero.any(axis=1)]
        log_items("converted", matrix.source, "rows with a ratio of 0, taken as missing", rows)
        logs = np.log2(np.where(is_zero, np.float32("nan"), matrix.values))
    else:
        logs = matrix.values * np.float32(np.log2(10) if scale == "log10" else 1)
    conversion = f"{scale} ratios of {config.ratio} to log2 of treated/control"
    log_event("converted", matrix.source, conversion)
    direction = 1 if config.ratio == "treated/control" else -1
    matrix = replace(matrix, values=direction * logs, scale=Scale(scale))
    if config.loess:
        matrix = normalise_ratios(matrix.take(matrix.feature_names.argsort()))
    return matrix


def _detect_ratio_scale(matrix: Matrix) -> str:
    median = np.nanmedian(matrix.values)
    if abs(median) > 3:
        raise InputError(
            f"The median of {matrix.source} is {median:.3g}, which suggests expression levels, not "
            "ratios. Omit `ratio`, or set `expression_scale` if they are ratios."
        )
    if not np.count_nonzero(matrix.values < 0):
        return "linear"
    message = "ratios taken as log2; set `expression_scale` to log10 if they are log10"
    log_event("warning", matrix.source, message)
    return "log2"


def subtract_medians(log_expression: FloatArray) -> FloatArray:
    """Return each row less the median of its observed values."""
    counts = np.count_nonzero(~np.isnan(log_expression), axis=1)[:, None]
    middle_ranks = np.hstack([(counts - 1) // 2, counts // 2])
    middle_values = np.take_along_axis(np.sort(log_expression, axis=1), middle_ranks, axis=1)
    return log_expression - middle_values.mean(axis=1, keepdims=True)


def assign_labels(log_fold_changes: FloatArray, fold_change: float) -> IntArray:
    limit = np.log2(fold_change)
    conditions = [log_fold_changes > limit, log_fold_changes < -limit]
    return np.select(conditions, [np.int8(UP), np.int8(DOWN)], np.int8(BASELINE))
