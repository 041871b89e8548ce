"""The out-of-core matrix: float32 values in one file, in column-major order."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError

_ITEM_BYTES = 4


@dataclass(frozen=True)
class DiskMatrix:
    """Features x samples, with each sample contiguous in the file at `path`.

    It holds no open file, so it can be sent to workers that share the file system.
    """

    path: Path
    row_count: int

    @classmethod
    def from_column_blocks(cls, blocks: Iterable[FloatArray], row_count: int) -> Self:
        """Write `blocks` to a temporary file, which is deleted with the returned matrix."""
        directory = Path(tempfile.mkdtemp(prefix="methylens-"))
        matrix = cls(directory / "values", row_count)
        weakref.finalize(matrix, shutil.rmtree, directory, ignore_errors=True)
        for block in blocks:
            try:
                matrix.append_columns(block)
            except OSError as error:
                raise InputError(
                    f"Could not write a temporary file in {directory.parent}: {error.strerror}. "
                    "Set TMPDIR to a directory with more free space."
                ) from error
        return matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, self.path.stat().st_size // (_ITEM_BYTES * self.row_count)

    def append_columns(self, values: FloatArray) -> None:
        """Append `values`, which has `row_count` rows."""
        with self.path.open("ab") as file:
            file.write(np.ascontiguousarray(values.T, np.float32).data)

    def read_columns(self, columns: slice) -> FloatArray:
        """Return a column-major copy of `columns`, which has an explicit start and stop."""
        count = (columns.stop - columns.start) * self.row_count
        byte_offset = _ITEM_BYTES * columns.start * self.row_count
        values = np.fromfile(self.path, np.float32, count, offset=byte_offset)
        return values.reshape(-1, self.row_count).T

    def read_rows(self, rows: slice) -> FloatArray:
        """Return a copy of `rows`. Unlike `map_values`, this leaves no pages resident."""
        columns = np.empty((self.shape[1], rows.stop - rows.start), np.float32)
        with self.path.open("rb", buffering=0) as file:
            for index, column in enumerate(columns):
                file.seek(_ITEM_BYTES * (index * self.row_count + rows.start))
                file.readinto(column.data)
        return np.ascontiguousarray(columns.T)

    def map_values(self) -> FloatArray:
        """Return a read-only memory map of the matrix."""
        return np.memmap(self.path, np.float32, "r", shape=self.shape, order="F")
