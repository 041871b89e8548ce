"""The preprocessing that `convert` offers, in its order: filters, loess, batch removal."""

from collections.abc import Sequence
from typing import Any

from methylens.annotation.probes import load_optional_annotation
from methylens.config.types import Source
from methylens.data import scales
from methylens.data.matrix import Matrix, Scale
from methylens.preprocess.batch import remove_batch
from methylens.preprocess.filters import filter_probes
from methylens.preprocess.loess import normalise_ratios
from methylens.runtime.errors import InputError, ParameterError


def preprocess_matrix(
    matrix: Matrix,
    annotation: Source | None,
    *,
    batch: str | None,
    keep: Sequence[str] | None,
    ratios: bool,
    **filters: Any,
) -> Matrix:
    if keep and batch is None:
        raise ParameterError("keep", "names what batch removal keeps. Give `batch` too.")
    matrix = filter_probes(matrix, load_optional_annotation(annotation, matrix=matrix), **filters)
    if ratios:
        if not (matrix.values < 0).any():
            raise InputError(
                f"No value in {matrix.source} is below 0, so they are not log ratios. Take their "
                "log2 first, or omit `normalise_ratios`."
            )
        matrix = normalise_ratios(matrix)
    if batch is None:
        return matrix
    is_beta = scales.is_beta_scale(matrix)
    if not (is_beta or ratios) and matrix.scale in (Scale.COUNTS, Scale.LINEAR, None):
        matrix = scales.to_log2(matrix, matrix.scale)
        return scales.annotate_scale(remove_batch(matrix, batch, keep=keep))
    return remove_batch(matrix, batch, keep=keep, betas=is_beta)
