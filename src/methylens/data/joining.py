"""Joining several matrices, each with its own samples, into one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from methylens.data.features import merge_duplicate_features
from methylens.data.matrix import Matrix, Scale, check_matrix_memory, check_unique_samples
from methylens.data.platforms import are_probe_ids
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import Action, log_event


def join_samples(matrices: Iterable[Matrix], source: str) -> Matrix:
    """Return the union of the features; a feature is missing in the matrices that lack it."""
    # A block keeps no feature names, which would outweigh the values of a single sample.
    blocks: list[tuple[IntArray | slice, Matrix]] = []
    features = pd.DataFrame()
    for matrix in matrices:
        features = features if blocks else matrix.features
        rows: IntArray | slice = slice(matrix.shape[0])
        if not matrix.feature_names.equals(features.index):
            if not features.index.is_unique:
                merged = (_merge_rows(replace(block, features=features)) for _, block in blocks)
                blocks = [(slice(block.shape[0]), _drop_features(block)) for block in merged]
                features = features[~features.index.duplicated()]
            matrix = _merge_rows(matrix)
            features, rows = _extend_features(features, matrix, source)
        blocks.append((rows, _drop_features(matrix)))
        check_matrix_memory(len(features) * sum(block.shape[1] for _, block in blocks), source)
    return _concatenate_blocks(blocks, features, source)


def _concatenate_blocks(
    blocks: list[tuple[IntArray | slice, Matrix]], features: pd.DataFrame, source: str
) -> Matrix:
    matrices = [matrix for _, matrix in blocks]
    samples = pd.concat([matrix.samples for matrix in matrices])
    check_unique_samples(samples.index, source)
    values = np.full((len(features), len(samples)), np.nan, np.float32)
    block_counts, start = np.zeros(len(features), np.int32), 0
    for rows, matrix in blocks:
        values[rows, start : start + matrix.shape[1]] = matrix.values
        block_counts[rows] += 1
        start += matrix.shape[1]
    platforms, scales = {m.platform for m in matrices}, {m.scale for m in matrices}
    if (shared_count := int((block_counts == len(blocks)).sum())) < len(features):
        action: Action = "read" if platforms == {"bisulfite"} else "warning"
        description = (
            f"{shared_count:,} of {len(features):,} rows are in every file; the others are "
            "missing for some samples, and `max_missing` can drop them"
        )
        log_event(action, source, description)
    return Matrix(
        values,
        features,
        samples,
        source,
        scale=None if None in scales else scales.pop() if len(scales) == 1 else Scale.MIXED,
        platform=platforms.pop() if len(platforms) == 1 else None,
        build=_get_common_build(matrices, source),
        state=matrices[0].state,
        batch_corrections=tuple(item for m in matrices for item in m.batch_corrections),
    )


def _merge_rows(matrix: Matrix) -> Matrix:
    return merge_duplicate_features(matrix, add_counts=not are_probe_ids(matrix.feature_names))


def _drop_features(matrix: Matrix) -> Matrix:
    return replace(matrix, features=pd.DataFrame())


def _extend_features(
    features: pd.DataFrame, matrix: Matrix, source: str
) -> tuple[pd.DataFrame, IntArray]:
    """Append the new features of `matrix`, and return the index of each of its rows."""
    rows = features.index.get_indexer(matrix.feature_names).astype(np.int32)
    is_new = rows < 0
    if is_new.all() and matrix.platform != "bisulfite":
        raise InputError(
            f"{matrix.source} has no row in common with the rest of {source}: it has "
            f"{format_examples(matrix.feature_names[:3])}, and they have "
            f"{format_examples(features.index[:3])}. Join only data of one type."
        )
    rows[is_new] = len(features) + np.arange(is_new.sum())
    return (pd.concat([features, matrix.features[is_new]]) if is_new.any() else features), rows


def _get_common_build(matrices: list[Matrix], source: str) -> str | None:
    sources = {matrix.build: matrix.source for matrix in matrices if matrix.build}
    if len(sources) > 1:
        details = ", ".join(f"{name} is on {build}" for build, name in sources.items())
        raise InputError(f"Cannot join {source}: {details}. Lift them to one genome build first.")
    return next(iter(sources), None)
