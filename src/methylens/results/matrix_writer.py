"""Writing a matrix in the format that a file's extension selects."""

import gzip
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from methylens.data.labels import infer_column_types
from methylens.data.matrix import Matrix
from methylens.io.formats.anndata import UNS_KEY, build_uns_record
from methylens.io.formats.store_writer import write_store
from methylens.io.formats.stores import CHUNK_SAMPLES
from methylens.io.text.corrections import encode_corrections
from methylens.io.writers import create_output_file, write_table
from methylens.runtime.errors import InputError
from methylens.runtime.parallel import split_range
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import Event

STORE_EXTENSIONS = (".h5ad", ".zarr")
EXTENSIONS = (*STORE_EXTENSIONS, ".parquet", ".tsv", ".tsv.gz")


def get_output_format(path: Path) -> str:
    for extension in EXTENSIONS:
        if path.name.lower().endswith(extension):
            return extension
    raise InputError(
        f"The name {path.name!r} does not select a format. End it in {', '.join(EXTENSIONS)}."
    )


def list_output_paths(matrix: Matrix, path: Path) -> list[Path]:
    """Return `path` and, beside a table whose samples have metadata, NAME.samples.tsv."""
    extension = get_output_format(path)
    if extension in STORE_EXTENSIONS or matrix.samples.columns.empty:
        return [path]
    return [path, path.with_name(path.name[: -len(extension)] + ".samples.tsv")]


def save_matrix(
    matrix: Matrix, path: Path, events: Iterable[Event] = (), *, overwrite: bool = False
) -> list[Path]:
    """Write the matrix and its sample metadata atomically, and return the files written."""
    paths = list_output_paths(matrix, path)
    with ExitStack() as stack, show_progress(f"Writing {path.name}"):
        targets = [stack.enter_context(create_output_file(p, overwrite=overwrite)) for p in paths]
        _write_matrix(matrix, targets[0], events, get_output_format(path))
        for target in targets[1:]:
            write_table(matrix.samples.rename_axis("sample"), target)
    return paths


def _write_matrix(matrix: Matrix, path: Path, events: Iterable[Event], extension: str) -> None:
    if extension in STORE_EXTENSIONS:
        uns = {UNS_KEY: build_uns_record(matrix, events)}
        samples = infer_column_types(matrix.samples)
        with write_store(path, matrix.features, uns=uns) as store:
            for block in split_range(matrix.shape[1], CHUNK_SAMPLES):
                store.append(matrix.values[:, block].T, samples[block])
        return
    label = matrix.feature_names.name
    label = "ID_REF" if label is None or label in matrix.sample_names else label
    if extension != ".parquet":  # Parquet stores the DataFrame's `attrs`.
        label = encode_corrections(label, matrix.batch_corrections)
    table = matrix.to_frame().rename_axis(index=label, columns=None)
    if extension == ".parquet":
        table.to_parquet(path, use_dictionary=False)
    elif extension == ".tsv":
        write_table(table, path)
    else:
        write_table(table, uncompressed := path.with_name(f"{path.name}.text"))
        with uncompressed.open("rb") as text, gzip.GzipFile(path, "wb", 1, mtime=0) as compressed:
            shutil.copyfileobj(text, compressed, 1 << 22)
        uncompressed.unlink()
