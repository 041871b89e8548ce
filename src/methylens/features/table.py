"""The feature table, and the blocks that each family contributes to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples

FAMILIES = ("methylation", "histone", "sequence", "conservation")


@dataclass(frozen=True)
class FeatureInput:
    """The parameter that supplies a feature and, for a track, its form: `H3K4me3=FILE_A,FILE_B`."""

    parameter: str
    argument: str = ""


class FeatureBlock(NamedTuple):
    """Features of one segment: `values` is rows x `measures`.

    `reversals` says what a measure becomes when groups A and B are exchanged: a sign times another
    measure of the segment. Measures that it omits do not depend on the order of the groups.
    """

    family: str
    input: FeatureInput
    segment: str
    measures: Sequence[str]
    values: FloatArray
    reversals: Mapping[str, tuple[int, str]] = {}


class ContrastReversal(NamedTuple):
    """Maps the features of A against B to those of B against A."""

    columns: IntArray
    signs: FloatArray

    def stack_contrasts(self, x: FloatArray, columns: IntArray) -> FloatArray:
        """Return 2 x rows x `columns`, for A against B and B against A. `x` has every feature."""
        reverse = x.take(self.columns[columns], axis=1) * self.signs[columns]
        return np.array([x.take(columns, axis=1), reverse])


@dataclass(frozen=True)
class FeatureTable:
    """Rows x features, as float32 with NaN for missing.

    `rows` has gene and, given gene models, transcript. `columns` has feature, family, input and
    segment. Saved models refer to features by name, so the names are part of the model format.
    """

    rows: pd.DataFrame
    columns: pd.DataFrame
    values: FloatArray
    reversal: ContrastReversal

    @classmethod
    def from_blocks(cls, rows: pd.DataFrame, blocks: Iterable[FeatureBlock]) -> Self:
        """Join `blocks` side by side, naming each feature SEGMENT_MEASURE."""
        blocks = list(blocks)
        columns = pd.DataFrame(
            [
                (f"{block.segment}_{measure}", block.family, block.input, block.segment)
                for block in blocks
                for measure in block.measures
            ],
            columns=["feature", "family", "input", "segment"],
        )
        if len(duplicates := columns["feature"][columns["feature"].duplicated()]):
            raise InputError(
                f"Two features would be named {format_examples(duplicates, 1)}. Give the track "
                "another name, as in NAME=FILE."
            )
        values = np.concatenate([block.values for block in blocks], axis=1, dtype=np.float32)
        signs, names = [], []
        for block in blocks:
            for measure in block.measures:
                sign, counterpart = block.reversals.get(measure, (1, measure))
                signs.append(sign)
                names.append(f"{block.segment}_{counterpart}")
        indices = pd.Index(columns["feature"]).get_indexer(pd.Index(names))
        reversal = ContrastReversal(indices, np.array(signs, np.float32))
        return cls(rows.reset_index(drop=True), columns, values, reversal)

    def take_rows(self, mask: BoolArray) -> FeatureTable:
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        return replace(self, rows=self.rows[mask].reset_index(drop=True), values=self.values[mask])

    def get_column_indices(self, features: Iterable[str]) -> IntArray:
        """Return the column index of each of `features`, or -1."""
        return pd.Index(self.columns["feature"]).get_indexer(pd.Index(features))

    def find_observed_rows(self) -> dict[FeatureInput, BoolArray]:
        """Return, for each input, the mask of rows in which any of its features is observed."""
        is_observed, inputs = ~np.isnan(self.values), self.columns["input"].to_numpy()
        return {key: is_observed[:, inputs == key].any(axis=1) for key in dict.fromkeys(inputs)}

    def to_frame(self, **extra_columns: pd.Series) -> pd.DataFrame:
        """Return the row names, then `extra_columns`, then the features."""
        frame = pd.DataFrame(self.values, columns=list(self.columns["feature"]), copy=False)
        for index, (name, column) in enumerate(self.rows.assign(**extra_columns).items()):
            frame.insert(index, name, column)
        return frame
