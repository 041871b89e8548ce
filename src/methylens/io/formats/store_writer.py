"""Writing AnnData as h5ad or Zarr, in blocks of samples."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.io.formats.anndata import UNS_KEY, to_anndata_frame
from methylens.io.formats.stores import (
    CHUNK_COUNTS_KEY,
    CHUNK_FEATURES,
    CHUNK_SAMPLES,
    STORE_FORMAT,
    count_chunks,
)
from methylens.runtime.arrays import FloatArray


@dataclass
class StoreWriter:
    """Appends samples to a new store. `uns` and `features` may be changed until it closes."""

    x: Any
    features: pd.DataFrame
    uns: dict[str, Any]
    sample_blocks: list[pd.DataFrame] = field(default_factory=list)

    def append(self, values: FloatArray, samples: pd.DataFrame) -> None:
        """Add `values` (samples x features), with their metadata in `samples`."""
        start, feature_count = self.x.shape
        self.x.resize((start + len(values), feature_count))
        self.x[start:] = np.ascontiguousarray(values, np.float32)
        self.sample_blocks.append(samples)


@contextmanager
def write_store(
    path: Path, features: pd.DataFrame, *, uns: Mapping[str, Any] | None = None
) -> Iterator[StoreWriter]:
    """Write AnnData's layout: h5ad if `path` ends so, else Zarr. `path` should be temporary."""
    from anndata.io import write_elem

    is_hdf5 = path.suffix.lower() == ".h5ad"
    shape, chunks = (0, len(features)), (CHUNK_SAMPLES, min(CHUNK_FEATURES, len(features)))
    with _create_hdf5(path) if is_hdf5 else _create_zarr(path) as root:
        if is_hdf5:
            x = root.create_dataset("X", shape, "f4", chunks=chunks, maxshape=(None, shape[1]))
        else:
            x = root.create_array("X", shape=shape, chunks=chunks, dtype="f4", fill_value=np.nan)
        x.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        writer = StoreWriter(x, features, dict(uns or {}))
        yield writer
        record = {**writer.uns.get(UNS_KEY, {}), "format": STORE_FORMAT}
        samples = pd.concat(writer.sample_blocks or [pd.DataFrame()])
        with warnings.catch_warnings(action="ignore"):  # Zarr's notices about its own formats.
            write_elem(root, "obs", to_anndata_frame(samples))
            write_elem(root, "var", to_anndata_frame(writer.features))
            write_elem(root, "uns", {**writer.uns, UNS_KEY: record})
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})


def write_h5ad(data: Any, path: Path) -> None:
    """Write an AnnData. Unlike with its own method, a full disk raises an OSError."""
    from anndata.io import write_elem

    data.strings_to_categoricals()
    with _create_hdf5(path) as root:
        write_elem(root, "/", data)


@contextmanager
def _create_zarr(path: Path) -> Iterator[Any]:
    import zarr

    # Format 2 is the one that every AnnData reader supports.
    with zarr.config.set({"array.write_empty_chunks": True}):
        yield zarr.open_group(path, mode="w", zarr_format=2)
    record_chunk_counts(path)


def record_chunk_counts(path: Path) -> None:
    """Record how many chunks each array of a finished Zarr store has, to detect their loss."""
    import zarr

    arrays = sorted(file.parent for file in path.rglob(".zarray"))
    counts = {array.relative_to(path).as_posix(): count_chunks(array) for array in arrays}
    zarr.open_group(path, mode="r+").attrs[CHUNK_COUNTS_KEY] = counts


@contextmanager
def _create_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    with _DeferredErrorFile(path, "w+") as file:
        try:
            with h5py.File(file, "w") as root:
                yield root
        finally:
            if file.error:
                raise file.error


class _DeferredErrorFile(io.FileIO):
    """Keeps the first write error for later. HDF5 crashes the process after a failed write."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        with self._defer_error():
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        return size

    def truncate(self, size: int | None = None) -> int:
        with self._defer_error():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _defer_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error
