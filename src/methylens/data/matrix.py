"""The in-memory form of every matrix that is read."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import Any, Self

import numpy as np
import pandas as pd

from methylens.data.columns import normalize_unicode
from methylens.runtime.arrays import Array, FloatArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.memory import check_available_memory

CORRECTIONS_KEY = "batch_corrections"
"""The key of their JSON text in `DataFrame.attrs` and in an AnnData's record."""
_TRANSPOSE_ROWS = 512


class Scale(StrEnum):
    """The scale that a source's values were on. The values of the members are stored."""

    BETA = "beta"
    M = "m"
    PERCENT = "percent"
    CENTRED = "centred"
    SIGNALS = "signals"
    READ_COUNTS = "read counts"
    MIXED = "mixed"
    """Methylation joined from sources on different scales."""
    LOG2 = "log2"
    LOG10 = "log10"
    LINEAR = "linear"
    COUNTS = "counts"


class LoadState(Enum):
    """What the values of a matrix are now."""

    RAW = auto()
    """As parsed: not converted, and with control rows and duplicate features."""
    NUMBERS = auto()
    """One row a feature, with the source's own values."""
    BETAS = auto()
    LOG2 = auto()


@dataclass(frozen=True, eq=False)
class Matrix:
    """Features (probes, sites or genes) in rows and samples in columns.

    `values` is C-ordered float32 with NaN for missing; it may be the caller's own memory, so it is
    never written to. `features` and `samples` have one row for each row and column of `values`,
    indexed by unique names, and hold the source's metadata.
    """

    values: FloatArray
    features: pd.DataFrame
    samples: pd.DataFrame
    source: str
    """Its name in messages: the file's name, or "the methylation table"."""
    scale: Scale | None = None
    platform: str | None = None
    """`27K`, `450K`, `EPIC`, `EPICv2` or `bisulfite`, where the identifiers determine it."""
    build: str | None = None
    """`hg19` or `hg38`, where the source has positions and states it."""
    state: LoadState = LoadState.RAW
    batch_corrections: tuple[dict[str, Any], ...] = ()
    """The record of each batch correction that `values` has had."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def feature_names(self) -> pd.Index:
        return self.features.index

    @property
    def sample_names(self) -> pd.Index:
        return self.samples.index

    def take(self, rows: Array | None = None, columns: Array | None = None) -> Self:
        """Select by indices or masks, copying the values at most once."""
        rows, columns = _to_indices(rows, self.shape[0]), _to_indices(columns, self.shape[1])
        if rows is not None and columns is not None:
            values = self.values[np.ix_(rows, columns)]
        elif rows is not None:
            values = self.values.take(rows, axis=0)
        elif columns is not None:
            values = self.values.take(columns, axis=1)
        else:
            return self
        return replace(
            self,
            values=values,
            features=self.features if rows is None else self.features.iloc[rows],
            samples=self.samples if columns is None else self.samples.iloc[columns],
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a view of the values. Its `attrs` carry the batch corrections."""
        frame = pd.DataFrame(self.values, self.feature_names, self.sample_names, copy=False)
        if self.batch_corrections:
            frame.attrs[CORRECTIONS_KEY] = json.dumps(self.batch_corrections)
        return frame


def create_matrix(
    values: Array, features: pd.DataFrame, samples: pd.DataFrame, source: str
) -> Matrix:
    """Validate the sample names and build a raw matrix."""
    if not values.size:
        raise InputError(
            f"{source} holds no values. Check that it is the right file, and complete."
        )
    names = pd.Index(map(normalize_unicode, samples.index), dtype=object, name=samples.index.name)
    samples = samples.set_axis(names)
    if "" in samples.index:
        raise InputError(f"A sample in {source} has no name. Name it, or remove it.")
    check_unique_samples(samples.index, source)
    if values.dtype != np.float32 or not values.flags.c_contiguous:
        check_matrix_memory(values.size, source)
        original, values = values, np.empty(values.shape, np.float32)
        # Chunks keep a transposing copy within the processor's cache.
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(values), _TRANSPOSE_ROWS):
                values[start : start + _TRANSPOSE_ROWS] = original[start : start + _TRANSPOSE_ROWS]
    return Matrix(values, features, samples, source)


def restore_corrections(matrix: Matrix, attributes: Mapping[Any, Any]) -> Matrix:
    """Add the batch corrections that are stored in `attributes`."""
    stored = tuple(json.loads(attributes.get(CORRECTIONS_KEY, "[]")))
    return replace(matrix, batch_corrections=matrix.batch_corrections + stored)


def create_name_frame(names: Iterable[str] | Array) -> pd.DataFrame:
    """Return metadata that has only an index of names."""
    return pd.DataFrame(index=pd.Index(names, dtype=object))


def check_matrix_memory(value_count: float, source: str) -> None:
    hint = "Give fewer samples at a time, or use a machine with more memory."
    check_available_memory(4 * value_count, f"Reading {source}", hint)


def check_unique_samples(names: Iterable[str], source: str) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has duplicate sample names: {format_examples(duplicates)}. "
            "Rename the duplicates, or remove them."
        )


def _to_indices(selection: Array | None, count: int) -> Array | None:
    """Return the indices of a selection, or None if it keeps everything in order."""
    if selection is None:
        return None
    all_indices = np.arange(count)
    indices = all_indices[np.asarray(selection)] if len(selection) else all_indices[:0]
    return None if np.array_equal(indices, all_indices) else indices
