"""The one reading path: detect a source's format by its content, and dispatch to its reader."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import polars as pl

from methylens.config.types import Source
from methylens.data.matrix import Matrix
from methylens.io import archives
from methylens.io.files import resolve_path
from methylens.io.formats import (
    arff,
    delimited,
    directories,
    gdc,
    geo_series,
    miniml,
    parquet,
    r_data,
    sequencing,
    stores,
    unsupported,
)
from methylens.io.formats.anndata import is_anndata, read_anndata
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.io.formats.collection import SampleCollection
from methylens.io.formats.frames import read_frame
from methylens.io.formats.unsupported import raise_unsupported
from methylens.runtime.errors import ParameterError


@dataclass(frozen=True)
class Format:
    """A row of the table of formats."""

    matches: Callable[[InputFile], bool]
    read: Callable[[InputFile, ReadOptions], Matrix | pd.DataFrame | SampleCollection]
    read_samples: Callable[[InputFile], pd.DataFrame | None] | None = None
    """Reads the sample metadata, for a format that is more than a table of text."""


def _open_directory(file: InputFile, options: ReadOptions) -> SampleCollection:
    def read_member(path: Path) -> Matrix:
        member = InputFile(path)
        return read_file(member, detect_format(member), options)

    return directories.open_directory(file, options, read_member)


STORE = Format(lambda f: stores.is_store(f.path), stores.read_store, stores.read_store_samples)
DIRECTORY = Format(lambda f: f.path.is_dir(), _open_directory, directories.read_directory_samples)
R_DATA = Format(r_data.is_r_file, r_data.read_r_table, r_data.read_r_table)
MINIML = Format(miniml.is_miniml, miniml.open_miniml, miniml.read_miniml_samples)
SERIES = Format(geo_series.is_series, geo_series.read_series, geo_series.read_series_samples)
DELIMITED = Format(lambda f: True, delimited.read_delimited)
FORMATS = (
    STORE,
    DIRECTORY,
    Format(parquet.is_parquet, parquet.read_parquet, parquet.read_parquet),
    R_DATA,
    Format(unsupported.is_unsupported_binary, raise_unsupported),
    MINIML,
    Format(gdc.is_cart, raise_unsupported, gdc.read_cart),
    # The formats below decode the file as text.
    SERIES,
    Format(arff.is_arff, arff.read_arff, arff.read_arff_samples),
    Format(sequencing.has_calls, sequencing.read_calls),
    Format(unsupported.is_unsupported_text, raise_unsupported),
    DELIMITED,
)
"""The first format that matches reads the file."""


def detect_format(file: InputFile) -> Format:
    return next(candidate for candidate in FORMATS if candidate.matches(file))


@contextmanager
def open_input(source: Source) -> Iterator[tuple[InputFile, Format]]:
    """Yield a path's content and format. An archive is extracted until the block ends."""
    file = InputFile(resolve_path(source))
    with ExitStack() as stack:
        if file.path.is_file() and archives.is_archive(file.path, file.prefix):
            directory = stack.enter_context(archives.open_archive(file.path))
            directory = next(filter(stores.is_store, directory.glob("*/")), directory)
            file = InputFile(directory, archive=file.path)
        yield file, detect_format(file)


def read_source(source: Source, options: ReadOptions) -> Matrix:
    """Return the raw matrix in a source, before any row is merged or dropped."""
    if isinstance(source, pd.DataFrame | pl.DataFrame):
        _raise_if_layer(options, "a DataFrame")
        frame = source.to_pandas() if isinstance(source, pl.DataFrame) else source
        return read_frame(frame, f"the {options.data_type} table", options.min_coverage)
    if is_anndata(source):
        return read_anndata(source, f"the {options.data_type} AnnData", options.layer)
    with open_input(source) as (file, file_format):
        return read_file(file, file_format, options)


def read_file(file: InputFile, file_format: Format, options: ReadOptions) -> Matrix:
    if file_format not in (STORE, R_DATA, DIRECTORY):
        _raise_if_layer(options, file.label)
    content = file_format.read(file, options)
    if isinstance(content, pd.DataFrame):
        return read_frame(content, file.label, options.min_coverage)
    return content.to_matrix() if isinstance(content, SampleCollection) else content


def read_embedded_samples(source: Source) -> pd.DataFrame | None:
    """Return the sample metadata in a file that is more than a table of text; else None."""
    with open_input(source) as (file, file_format):
        return file_format.read_samples(file) if file_format.read_samples else None


def _raise_if_layer(options: ReadOptions, source: str) -> None:
    if options.layer is not None:
        raise ParameterError("layer", f"applies to AnnData and R files, not to {source}.")
