"""Matrices ready for analysis, from any source."""

from dataclasses import replace

import numpy as np

from methylens.config.types import Source, Sources, list_sources
from methylens.data import platforms, scales
from methylens.data.features import clean_features, get_feature_type, merge_duplicate_features
from methylens.data.joining import join_samples
from methylens.data.matrix import LoadState, Matrix, Scale
from methylens.data.scale_detection import MAX_LOG2, detect_methylation_scale
from methylens.io.formats.base import ReadOptions
from methylens.io.sources import read_source
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError, ParameterError, check_range, parse_choice
from methylens.runtime.provenance import log_event, log_items

DATA_TYPES = ("methylation", "expression", "ratios")


def load_methylation(
    source: Sources, *, scale: str | None = None, layer: str | None = None
) -> Matrix:
    """Load betas from betas, M-values, percentages or signals; `scale` overrides the detection.

    Controls and SNP probes are dropped and replicate probes averaged. Several sources make one
    matrix. `layer` selects a layer of an AnnData or an object of an R file.
    """
    if isinstance(source, Matrix) and source.state is LoadState.BETAS:
        return source
    return _use_object_names(load_any(source, data="methylation", scale=scale, layer=layer))


def load_expression(
    source: Sources, *, scale: str | None = None, layer: str | None = None
) -> Matrix:
    """Load expression as log2. The result's `scale` is the one that the source was on."""
    scale = scale and parse_choice(scale, scales.EXPRESSION_SCALES, "expression scale")
    if isinstance(source, Matrix) and source.state is LoadState.LOG2:
        return source
    return scales.to_log2(load_matrix(source, "expression", layer=layer), scale)


def load_matrix(source: Sources, data_type: str, *, layer: str | None = None) -> Matrix:
    """Load values unchanged, such as counts or ratios. `data_type` names them in messages."""
    if isinstance(source, Matrix):
        return source
    matrices = (read_clean_matrix(item, data_type, layer=layer) for item in list_sources(source))
    return _use_object_names(_join_matrices([finalize_numbers(m, data_type) for m in matrices]))


def load_any(
    sources: Sources,
    *,
    data: str | None = None,
    scale: str | None = None,
    layer: str | None = None,
    min_coverage: int = 1,
) -> Matrix:
    """Load betas where `data`, `scale` or the rows' names mean methylation; else raw values."""
    data = data and parse_choice(data, DATA_TYPES, "data type")
    scale = scale and parse_choice(scale, scales.METHYLATION_SCALES, "methylation scale")
    check_range(min_coverage, "min_coverage", 1)
    if scale and data not in (None, "methylation"):
        raise ParameterError("scale", f"applies to methylation, not to {data}. Leave it out.")
    matrices = []
    for source in list_sources(sources):
        matrix = read_clean_matrix(source, data or "data", layer=layer, min_coverage=min_coverage)
        if data == "methylation" or (not data and (scale or _is_methylation(matrix))):
            matrix = matrix if matrix.scale else scales.to_betas(matrix, scale)
            matrix = merge_duplicate_features(matrix, add_counts=False)
            matrices.append(_log_shape(replace(matrix, state=LoadState.BETAS)))
        else:
            matrices.append(scales.annotate_scale(finalize_numbers(matrix, data or "data")))
    if len({scales.is_beta_scale(matrix) or matrix.scale for matrix in matrices}) > 1:
        details = ", ".join(f"{matrix.source} is {matrix.scale}" for matrix in matrices[:5])
        raise InputError(f"The inputs are on different scales: {details}. Convert them one by one.")
    return _join_matrices(matrices)


def read_clean_matrix(
    source: Source, data_type: str, *, layer: str | None = None, min_coverage: int = 1
) -> Matrix:
    """Read a source's values without the rows and samples that hold nothing to analyse."""
    if not isinstance(source, Matrix):
        source = read_source(source, ReadOptions(data_type, min_coverage, layer))
    return _clean_values(clean_features(source), data_type in ("methylation", "data"))


def finalize_numbers(matrix: Matrix, data_type: str = "data") -> Matrix:
    """Merge the duplicate rows of values that are not methylation."""
    names = matrix.feature_names
    if data_type == "expression" and platforms.are_array_ids(names):
        raise InputError(
            f"{matrix.source} was given as expression, but its rows are methylation probes such as "
            f"{names[0]!r}. Check the order of the files: methylation comes first."
        )
    state = LoadState.NUMBERS if matrix.state is LoadState.RAW else matrix.state
    return _log_shape(replace(merge_duplicate_features(matrix, add_counts=True), state=state))


def _use_object_names(matrix: Matrix) -> Matrix:
    """Names are read as Arrow strings. Analyses look them up, which is faster on Python's."""
    return replace(matrix, features=matrix.features.set_axis(matrix.feature_names.astype(object)))


def _is_methylation(matrix: Matrix) -> bool:
    if matrix.scale or platforms.are_probe_ids(matrix.feature_names):
        return True
    return scales.fits_beta_range(matrix.values) and detect_methylation_scale(matrix) is Scale.BETA


def _join_matrices(matrices: list[Matrix]) -> Matrix:
    if not matrices:
        raise InputError("There is no input. Give a path or a DataFrame.")
    if len(matrices) == 1:
        return matrices[0]
    joined = join_samples(matrices, f"{matrices[0].source} and {len(matrices) - 1:,} more")
    return _log_shape(clean_features(joined) if joined.platform == "bisulfite" else joined)


def _clean_values(matrix: Matrix, may_be_methylation: bool) -> Matrix:
    """Replace infinite values, and drop samples without any value."""
    values, source = matrix.values, matrix.source
    maxima = _get_column_maxima(values)
    if np.isinf(maxima).any() or np.isinf(np.fmin.reduce(values, axis=None)):
        count = int(np.isinf(values).sum())
        can_detect = may_be_methylation and np.isfinite(values).any()
        if can_detect and detect_methylation_scale(matrix) is Scale.M:
            log_event("converted", source, "infinite M-values to 0 or 1", count=count)
            values = values.clip(-MAX_LOG2, MAX_LOG2)
        else:
            log_event("converted", source, "infinite values to missing", count=count)
            values = np.where(np.isinf(values), np.float32("nan"), values)
        return _clean_values(replace(matrix, values=values), may_be_methylation)
    is_empty = np.isnan(maxima)
    if is_empty.all():
        raise InputError(f"Every value in {source} is missing. Check how it was made.")
    log_items("dropped", source, "samples without any value", matrix.sample_names[is_empty])
    matrix = matrix.take(columns=~is_empty)
    return scales.drop_count_columns(matrix, maxima[~is_empty]) if may_be_methylation else matrix


def _get_column_maxima(values: FloatArray) -> FloatArray:
    """NumPy reduces short rows slowly, so groups of rows are reduced as long ones first."""
    group_size = max(1, 1024 // values.shape[1])
    end = len(values) // group_size * group_size
    groups = values[:end].reshape(-1, group_size * values.shape[1])
    partial = np.fmax.reduce(groups, axis=0, initial=np.nan).reshape(group_size, -1)
    return np.fmax.reduce(np.vstack([partial, values[end:]]), axis=0)


def _log_shape(matrix: Matrix) -> Matrix:
    """Log what was read, and name the axes."""
    feature_type, (rows, columns) = get_feature_type(matrix), matrix.shape
    platform = f" ({matrix.platform})" if matrix.platform else ""
    log_event("read", matrix.source, f"{rows:,} {feature_type}s{platform} x {columns:,} samples")
    features = matrix.features.rename_axis(feature_type)
    return replace(matrix, features=features, samples=matrix.samples.rename_axis("sample"))
