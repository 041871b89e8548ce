"""AnnData on disk, as h5ad or Zarr, read in blocks of samples."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.data.matrix import Matrix, check_matrix_memory
from methylens.data.platforms import are_probe_ids
from methylens.io.files import record_source, resolve_path
from methylens.io.formats.anndata import UNS_KEY, assemble_matrix, select_layer, to_dense_array
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import get_path_label, log_event

STORE_FORMAT = 1
CHUNK_COUNTS_KEY = "methylens-chunks"
CHUNK_SAMPLES, CHUNK_FEATURES = 32, 16_384
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_BLOCK_VALUES = 1 << 24


@dataclass(frozen=True)
class Store:
    """An open h5ad file or Zarr store. Its values stay on disk until they are requested."""

    source: str
    samples: pd.DataFrame
    features: pd.DataFrame
    uns: dict[str, Any]
    x: Any
    """Samples x features, as h5py, Zarr or AnnData's sparse reader gives it."""

    def read_samples(self, start: int, stop: int) -> FloatArray:
        """Return these samples x all features, as float32."""
        with _explain_read_errors(self.source):
            return np.asarray(to_dense_array(self.x[start:stop]), np.float32)

    def iterate_blocks(self, size: int = CHUNK_SAMPLES) -> Iterator[Matrix]:
        """Yield raw matrices of `size` samples, which `load_methylation` accepts."""
        for start in range(0, len(self.samples), size):
            values = self.read_samples(start, start + size)
            samples = self.samples[start : start + size]
            yield assemble_matrix(values, samples, self.features, self.uns, self.source)

    def to_matrix(self) -> Matrix:
        sample_count, feature_count = len(self.samples), len(self.features)
        check_matrix_memory(sample_count * feature_count, self.source)
        values = np.empty((feature_count, sample_count), np.float32).T
        size = CHUNK_SAMPLES * max(1, _BLOCK_VALUES // max(1, CHUNK_SAMPLES * feature_count))
        for start in range(0, sample_count, size):
            values[start : start + size] = self.read_samples(start, start + size)
        return assemble_matrix(values, self.samples, self.features, self.uns, self.source)


def is_store(path: Path) -> bool:
    """Whether a path is an h5ad file or a Zarr store, by its content."""
    if path.is_dir():
        return any((path / name).exists() for name in ("zarr.json", ".zgroup"))
    with _explain_read_errors(path.name), path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def read_store(file: InputFile, options: ReadOptions) -> Matrix:
    with open_store(file.path, options.layer) as store:
        return store.to_matrix()


def read_store_samples(file: InputFile) -> pd.DataFrame:
    from anndata.io import read_elem

    with _open_root(file.path, file.label) as root, _explain_read_errors(file.label):
        return read_elem(root["obs"]).rename_axis("sample")


@contextmanager
def open_store(source: str | Path, layer: str | None = None) -> Iterator[Store]:
    """Open X, or `layer`, of an h5ad file or a Zarr store without reading its values."""
    from anndata.io import read_elem, sparse_dataset

    path = resolve_path(source)
    label = get_path_label(path)
    with _open_root(path, label) as root:
        with _explain_read_errors(label):
            has_x = "X" in root and root["X"].attrs.get("encoding-type") != "null"
            layer = select_layer(layer, has_x, sorted(root.get("layers", ())), label)
            element = root["X" if layer is None else f"layers/{layer}"]
            is_dense = hasattr(element, "shape")
            x = element if is_dense else sparse_dataset(element)
            uns = read_elem(root["uns"]) if "uns" in root else {}
            store = Store(label, read_elem(root["obs"]), read_elem(root["var"]), uns, x)
            if tuple(x.shape) != (len(store.samples), len(store.features)):
                raise ValueError("X does not have the shape of obs and var")
            if path.is_dir():
                _check_chunks(element if is_dense else element["data"], store)
        if uns.get(UNS_KEY, {}).get("format", STORE_FORMAT) > STORE_FORMAT:
            raise InputError(f"{label} was written by a newer methylens. Upgrade methylens.")
        yield store


@contextmanager
def _open_root(path: Path, label: str) -> Iterator[Any]:
    with ExitStack() as stack:
        with _explain_read_errors(label):
            if path.is_dir():
                import zarr

                root = zarr.open_group(path, mode="r")
                # Zarr reads an absent chunk as fill values, so our stores list their chunks.
                for name, count in root.attrs.get(CHUNK_COUNTS_KEY, {}).items():
                    if (path / name).is_dir() and count_chunks(path / name) < count:
                        raise ValueError(f"chunks of {name} are missing")
            else:
                import h5py

                root = stack.enter_context(h5py.File(path, "r"))
            record_source(path)
        yield root


def count_chunks(directory: Path) -> int:
    return sum(1 for _ in directory.glob("[0-9]*"))


def _check_chunks(array: Any, store: Store) -> None:
    """Other writers and 0.1.0 omit chunks of only the fill value. Refuse if that is unlikely."""
    if not array.size or not (count := array.nchunks - array.nchunks_initialized):
        return
    if np.isnan(array.fill_value):
        # Joining inputs with different rows, which 0.1.0 noted, leaves blocks of missing values.
        record = store.uns.get(UNS_KEY, {})
        is_joined = any("rows are in every file" in note for note in record.get("notes", ()))
        is_incomplete = "format" in record and not is_joined
    else:
        is_incomplete = are_probe_ids(store.features.index)
    if is_incomplete:
        raise InputError(
            f"{store.source} is not a complete AnnData store: chunks are missing, and would read "
            f"as {array.fill_value} ({count:,} of {array.nchunks:,}). Copy it again or, if those "
            "values are right, convert it with anndata.read_zarr and write_h5ad."
        )
    description = f"absent chunks, read as {array.fill_value}; check that the copy is complete"
    log_event("warning", store.source, description, count=count)


@contextmanager
def _explain_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # HDF5, Zarr, their codecs and AnnData share no error type.
        raise InputError(
            f"{name} is not a complete AnnData file or store ({error}). Copy or write it again."
        ) from error
