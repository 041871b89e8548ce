"""Matching the rows of a sample sheet to the prefixes of IDAT files."""

from collections.abc import Iterator, Sequence

import pandas as pd

from methylens.config.types import Source
from methylens.data.columns import find_column, to_text_column
from methylens.data.labels import get_column
from methylens.io.sample_sheets import POSITION_COLUMNS, SLIDE_COLUMNS, load_sample_sheet
from methylens.io.tables import get_source_name
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items

# GEO puts its accession before the scanner's prefix: GSM1_5723646052_R02C02.
_PREFIX_PATTERNS = (r"(\d{10,12}_(?:R\d\dC\d\d|[A-L]))(?:_|$)", r"^(GSM\d+)", r"^GSM\d+_(.+)")
_DIRECTORY_AND_SUFFIX = r"(?i)^.*[/\\]|_(grn|red)\.idat(\.\w+)?$"


def match_sample_sheet(arrays: pd.DataFrame, sources: Sequence[Source]) -> pd.DataFrame:
    """Return the `arrays` that the first sheet lists, under its sample names, with all columns.

    `arrays["idat"]` holds the file prefixes. The pair of keys that matches most rows is used.
    """
    sheet, label = load_sample_sheet(sources), get_source_name(sources[0], "sample sheet")
    array_key_sets = [arrays["idat"], arrays.index.to_series()]
    array_key_sets += [arrays["idat"].str.extract(p, expand=False) for p in _PREFIX_PATTERNS]
    candidates = (
        (description, sheet_keys, _match_keys(sheet_keys, array_keys))
        for description, sheet_keys in _iterate_sheet_keys(sheet)
        for array_keys in array_key_sets
    )
    description, keys, matches = max(candidates, key=lambda candidate: len(candidate[2]))
    if matches.empty:
        if (slide := find_column(sheet, *SLIDE_COLUMNS)) is not None:
            get_column(sheet, slide)  # Names the cause if a spreadsheet rounded the barcodes.
        raise InputError(
            f"No row of {label} ({format_examples(sheet.index)}) matches an IDAT file "
            f"({format_examples(arrays['idat'])}). It needs the columns Sentrix_ID and "
            "Sentrix_Position, with every digit, or a column of file names such as Basename."
        )
    is_repeated = keys.duplicated(keep=False) & keys.isin(pd.concat(array_key_sets).dropna())
    if is_repeated.any():
        raise InputError(
            f"In {label}, the samples {format_examples(keys.index[is_repeated])} repeat the arrays "
            f"{format_examples(keys[is_repeated].unique())}. List each array once."
        )
    log_event("matched", label, f"IDAT pairs, by {description}", count=len(matches))
    log_items("warning", label, "samples without IDAT files", sheet.index.difference(matches.index))
    log_items("dropped", label, "IDAT pairs that it does not list", arrays["idat"].drop(matches))
    matched_arrays = arrays.loc[matches].set_axis(matches.index)
    columns = sheet.loc[matches.index].drop(columns=arrays.columns, errors="ignore")
    table = matched_arrays.join(columns)
    # A sheet may name its samples only by the paths of their files, as in minfi's Basename.
    is_path = table.index.str.contains(r"[/\\]").all()
    return table.set_axis(pd.Index(table["idat"] if is_path else table.index, name="sample"))


def _match_keys(sheet_keys: pd.Series, array_keys: pd.Series) -> pd.Series:
    """Map sheet rows to arrays, through keys that are unique on both sides."""
    left, right = (
        keys.dropna().str.casefold().drop_duplicates(keep=False)
        for keys in (sheet_keys, array_keys)
    )
    return left.map(dict(zip(right, right.index, strict=True))).dropna()


def _iterate_sheet_keys(sheet: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    slide, position = find_column(sheet, *SLIDE_COLUMNS), find_column(sheet, *POSITION_COLUMNS)
    if slide is not None and position is not None:
        barcodes = to_text_column(sheet[slide]).str.replace(r"\.0+$", "", regex=True)
        keys = barcodes + "_" + to_text_column(sheet[position])
        yield "slide and position", keys.set_axis(sheet.index)
    named_columns = [(f"column {name!r}", sheet[name].astype("str")) for name in sheet]
    for description, column in [("sample name", sheet.index.to_series()), *named_columns]:
        yield description, column.str.replace(_DIRECTORY_AND_SUFFIX, "", regex=True)
