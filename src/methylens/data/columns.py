"""Columns of a table: lookup by name, and conversion to text."""

import re
import unicodedata
from collections.abc import Mapping

import pandas as pd
import polars as pl

TEXT_DTYPE = pd.StringDtype("pyarrow")


def normalize_column_name(name: object) -> str:
    """Remove case, spaces and punctuation: `Sample_ID` becomes `sampleid`."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def normalize_unicode(text: str) -> str:
    """Compose accents (NFC) and remove zero-width spaces."""
    return unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")


def find_column(table: pd.DataFrame | Mapping[str, object], *names: str) -> str | None:
    """Return the column for the first of `names` that exists, ignoring case and punctuation."""
    columns = {normalize_column_name(column): column for column in reversed(list(table))}
    matches = (n if n in table else columns.get(normalize_column_name(n)) for n in names)
    return next((column for column in matches if column is not None), None)


def to_text_column(column: pd.Series) -> pd.Series:
    """Format typed values as text: `7`, not `7.0`, and an empty string for missing."""
    text = column.astype(TEXT_DTYPE).fillna("").str.strip()
    return text.str.removesuffix(".0") if pd.api.types.is_float_dtype(column.dtype) else text


def to_pandas_text(series: pl.Series) -> pd.api.extensions.ExtensionArray:
    """Convert to pandas' `str` dtype, without creating a Python string for each value."""
    return pd.array(series.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()), "str")


def list_text_values(column: pd.Series) -> list[str]:
    """Return `to_text_column` as a list, without its overhead of milliseconds on a short column."""
    suffix = ".0" if pd.api.types.is_float_dtype(column.dtype) else ""
    if column.dtype.kind in "Mm":
        return to_text_column(column).tolist()
    # As Python floats, float32 values would gain digits.
    values = column.array if column.dtype in ("float32", "Float32") else column.tolist()
    return [
        "" if is_missing else normalize_unicode(str(value).strip().removesuffix(suffix))
        for value, is_missing in zip(values, pd.isna(column.array), strict=True)
    ]
