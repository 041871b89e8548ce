"""Methylation that may not fit in memory, a block of samples at a time."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.config.types import Source
from methylens.data.joining import join_samples
from methylens.data.matrix import Matrix
from methylens.io import sources
from methylens.io.disk_matrix import DiskMatrix
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.io.formats.collection import SampleCollection
from methylens.io.formats.delimited import parse_delimited
from methylens.io.formats.geo_series import open_series
from methylens.io.formats.stores import open_store
from methylens.io.loading import load_methylation
from methylens.io.tables import is_path
from methylens.runtime.errors import InputError
from methylens.runtime.parallel import split_range
from methylens.runtime.provenance import log_items

BLOCK_SAMPLES = 64
MAX_IN_MEMORY_BYTES, CHUNK_BYTES = 600_000_000, 200_000_000
"""Text is read at once up to the first size, and otherwise in row chunks of the second."""

_COMPRESSION_RATIO = 3
_MAX_HEADER_BLOCKS = 8
_FIRST_PROBE = re.compile(rb'^("?\d+"?[\t,; ])?"?(cg|ch\.|rs)[\dXY]', re.M)
_OPTIONS = ReadOptions("methylation")


def iterate_methylation_blocks(source: Source, work_directory: Path) -> Iterator[Matrix]:
    """Yield what `load_methylation` returns, in blocks of samples that have the same probes.

    Stores, directories, archives and text with probes in rows are never held in memory at once.
    Large text passes through a temporary directory in `work_directory`.
    """
    if not is_path(source):
        yield from _split_samples(source)
        return
    with sources.open_input(source) as (file, file_format):
        if file_format is sources.STORE:
            with open_store(file.path) as store:
                yield from _load_blocks(store.iterate_blocks(BLOCK_SAMPLES))
        elif (chunks := _open_row_chunks(file, file_format)) is not None:
            with tempfile.TemporaryDirectory(dir=work_directory) as directory:
                yield from _load_blocks(_transpose_chunks(chunks, Path(directory)))
        elif file_format in (sources.DIRECTORY, sources.MINIML):
            collection = file_format.read(file, _OPTIONS)
            assert isinstance(collection, SampleCollection)
            if len(collection.names) > BLOCK_SAMPLES:
                yield from _load_blocks(_batch_samples(collection))
            else:
                yield from _split_samples(collection.to_matrix())
        else:
            yield from _split_samples(sources.read_file(file, file_format, _OPTIONS))


def _split_samples(source: Source) -> Iterator[Matrix]:
    matrix = load_methylation(source)
    del source
    for block in split_range(matrix.shape[1], BLOCK_SAMPLES):
        yield replace(matrix, values=matrix.values[:, block], samples=matrix.samples[block])


def _load_blocks(blocks: Iterator[Matrix]) -> Iterator[Matrix]:
    """The first block determines the scale and the probes."""
    first = load_methylation(next(blocks))
    scale, features = first.scale, first.features
    yield first
    del first
    for block in map(load_methylation, blocks):
        if block.scale != scale:
            raise InputError(
                f"{block.source} starts on the {scale} scale, and is on the {block.scale} scale "
                f"from about {block.sample_names[0]!r}. Put every sample on one scale."
            )
        if not block.feature_names.equals(features.index):
            extra = block.feature_names.difference(features.index)
            log_items("dropped", block.source, "probes that its first samples lack", extra)
            values = block.to_frame().reindex(features.index).to_numpy()
            block = replace(block, values=np.ascontiguousarray(values), features=features)
        yield block


def _batch_samples(collection: SampleCollection) -> Iterator[Matrix]:
    matrices = collection.iterate_matrices()
    for first in matrices:
        yield join_samples(chain([first], islice(matrices, BLOCK_SAMPLES - 1)), collection.source)


def _open_row_chunks(file: InputFile, file_format: sources.Format) -> Iterator[Matrix] | None:
    """Return the row chunks of large text; None unless a line near its top starts with a probe."""
    if file_format not in (sources.SERIES, sources.DELIMITED):
        return None
    with file.path.open("rb") as stream:
        ratio = 1 if stream.read(len(file.prefix)) == file.prefix else _COMPRESSION_RATIO
    if file.path.stat().st_size * ratio <= MAX_IN_MEMORY_BYTES:
        return None
    file = InputFile(file.path)  # The caller's blocks stay unread, in case this returns None.
    series = open_series(file) if file_format is sources.SERIES else None
    blocks, header = series.iterate_table() if series else file.iterate_blocks(), b""
    for block in islice(blocks, _MAX_HEADER_BLOCKS):
        if match := _FIRST_PROBE.search(block):
            header += block[: match.start()]
            blocks = chain([block[match.start() :]], blocks)
            chunks = _parse_chunks(header, blocks, file.label, series.line_offset if series else 0)
            return map(series.add_metadata, chunks) if series else chunks
        header += block
    return None


def _parse_chunks(
    header: bytes, blocks: Iterator[bytes], source: str, line_offset: int
) -> Iterator[Matrix]:
    """Each chunk is parsed as if it followed the header."""
    chunk = _take_blocks(blocks, CHUNK_BYTES)
    while chunk:
        following = _take_blocks(blocks, CHUNK_BYTES // 10)
        if sum(map(len, following)) < CHUNK_BYTES // 10:  # Too few rows to classify the columns.
            chunk, following = chunk + following, []
        lines = chain([header], chunk)
        yield parse_delimited(lines, source, line_offset=line_offset, is_transposed=False)
        line_offset += sum(block.count(b"\n") for block in chunk)
        chunk.clear()
        chunk = following + _take_blocks(blocks, CHUNK_BYTES)


def _take_blocks(blocks: Iterator[bytes], size: int) -> list[bytes]:
    chunk = []
    while size > 0 and (block := next(blocks, b"")):
        chunk.append(block)
        size -= len(block)
    return chunk


def _transpose_chunks(chunks: Iterator[Matrix], directory: Path) -> Iterator[Matrix]:
    """Turn chunks of rows into blocks of samples, by way of the disk."""
    names, disk_matrices, template = [], [], None
    for index, chunk in enumerate(chunks):
        template = template or replace(chunk, values=np.empty((0, 0), np.float32))
        if not chunk.sample_names.equals(template.sample_names):
            raise InputError(
                f"In {chunk.source}, the numeric columns change from about row "
                f"{chunk.feature_names[0]!r}. Check that the file is one table."
            )
        names.append(chunk.features[[]])
        disk_matrices.append(DiskMatrix(directory / str(index), chunk.shape[0]))
        disk_matrices[-1].append_columns(chunk.values)
    assert template is not None
    features = pd.concat(names)
    for block in split_range(len(template.samples), BLOCK_SAMPLES):
        values = np.ascontiguousarray(np.vstack([m.read_columns(block) for m in disk_matrices]))
        yield replace(template, values=values, features=features, samples=template.samples[block])
