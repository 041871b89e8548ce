"""Matrices in DataFrames."""

import functools

import numpy as np
import pandas as pd
import polars as pl

from methylens.data.columns import list_text_values, to_text_column
from methylens.data.matrix import Matrix, restore_corrections
from methylens.io.formats.workbook import format_cell
from methylens.io.tables import move_index_to_column, parse_numeric_column
from methylens.io.text.columns import build_matrix, classify_columns
from methylens.io.text.layout import PREVIEW_ROWS, is_numeric_text
from methylens.io.text.measures import resolve_bound
from methylens.io.text.numbers import is_missing
from methylens.runtime.errors import InputError


def read_frame(frame: pd.DataFrame, source: str, min_coverage: int = 1) -> Matrix:
    """Return the matrix in a DataFrame. Float32 values are not copied if their order allows."""
    if frame.empty:
        raise InputError(f"{source} holds no values. Check that it is the right table.")
    labels = move_index_to_column(frame.iloc[:, :0])
    offset = labels.shape[1]
    names = [format_cell(name) for name in (*labels.columns, *frame.columns)]

    def get_column(index: int) -> pd.Series:
        return labels.iloc[:, index] if index < offset else frame.iloc[:, index - offset]

    @functools.cache
    def get_preview(index: int) -> list[str]:
        return list_text_values(get_column(index).iloc[:PREVIEW_ROWS])

    is_typed = [False] * offset + [dtype.kind in "fiu" for dtype in frame.dtypes]
    is_text = [
        index < offset or (not is_typed[index] and _are_words(get_preview(index)))
        for index in range(len(names))
    ]
    columns = classify_columns(names, is_text, get_preview, source)
    columns.measures.min_coverage = min_coverage
    if not all(is_typed[index] for index in columns.numeric):
        fields = [get_column(index) for index in columns.numeric]
        for index in columns.measures.p_value_columns:
            fields[index] = to_text_column(fields[index]).map(resolve_bound)
        numbers = pd.concat([parse_numeric_column(f, source=source) for f in fields], axis=1)
    elif len(columns.numeric) < frame.shape[1]:
        numbers = frame.iloc[:, [index - offset for index in columns.numeric]]
    else:
        numbers = frame
    if not all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in set(numbers.dtypes)):
        numbers = numbers.astype(np.float32)
    text = [pl.Series(to_text_column(get_column(index))) for index in columns.text]
    matrix = build_matrix(columns, columns.measures.combine_columns(numbers.to_numpy()), text)
    return restore_corrections(matrix, frame.attrs)


def _are_words(fields: list[str]) -> bool:
    return not any(map(is_numeric_text, fields)) and not all(map(is_missing, fields))
