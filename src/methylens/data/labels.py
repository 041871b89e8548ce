"""Columns of a sample sheet, and the class labels in them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from methylens.data.columns import find_column, list_text_values
from methylens.runtime.errors import InputError, parse_choice
from methylens.runtime.provenance import log_items

MISSING_LABELS = frozenset(
    [
        *("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "'--", "--"),
        # The placeholders of TCGA and cBioPortal.
        *("[not available]", "[not applicable]", "[not evaluated]", "[not reported]"),
        *("[not submitted]", "[unknown]", "[discrepancy]", "[pending]", "[completed]"),
    ]
)
"""Unlike for a missing number, `None` and `-` are not among them: they can be classes."""

_IDENTIFIER_NAME = re.compile(r"(?i)sentrix|slide|chip|barcode|batch|plate|array|sample|id$")
_ROUNDED_ID = re.compile(r"\d([.,]\d{1,5})?[eE]\+(09|1\d)")
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d{0,14})(?:[.,](\d+))?(?:[eE][-+]\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def get_column(sheet: pd.DataFrame, name: str) -> pd.Series:
    """Return the column called `name`, in any case and with any punctuation."""
    if sheet.columns.empty:
        raise InputError(
            f"There is no column {name!r}: the samples have no metadata. Give a sample sheet "
            "as `samples`."
        )
    description = "column in the sample sheet called"
    column = sheet[find_column(sheet, name) or parse_choice(name, [*map(str, sheet)], description)]
    if problem := describe_rounded_ids(str(column.name), map(str, column.tolist())):
        raise InputError(f"In the sample sheet, {problem}")
    return column


def get_labels(sheet: pd.DataFrame, name: str) -> pd.Series:
    """Return a column as class labels, NA where blank.

    Spellings that differ only in case, spacing or a full stop become the most frequent one.
    """
    column = get_column(sheet, name)
    texts = [" ".join(text.split()) for text in list_text_values(column)]
    counts = Counter(texts)
    keys = {
        text: unicodedata.normalize("NFKC", text).casefold().removesuffix(".") for text in counts
    }
    canonical = dict.fromkeys(MISSING_LABELS, "")
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        canonical.setdefault(keys[text], text)
    merges = [
        f"{t} = {label}" for t in sorted(counts) if (label := canonical[keys[t]]) not in ("", t)
    ]
    values = [canonical[keys[text]] or math.nan for text in texts]
    labels = pd.Series(values, column.index, dtype=object, name=column.name)
    source = f"column {column.name!r}"
    log_items("renamed", source, "labels merged with another spelling", merges)
    log_items("dropped", source, "samples without a label", sheet.index[labels.isna().to_numpy()])
    return labels


def describe_rounded_ids(name: str, values: Iterable[str]) -> str | None:
    """Describe the damage if a spreadsheet rounded a column of barcodes, as in `2.05E+11`."""
    if not _IDENTIFIER_NAME.search(name):
        return None
    example = next(filter(_ROUNDED_ID.fullmatch, values), None)
    return example and (
        f"column {name!r} was rounded to scientific notation ({example}), as Excel does to long "
        "numbers, so its digits are lost. Restore it from the original sheet, formatted as text."
    )


def infer_column_types(table: pd.DataFrame) -> pd.DataFrame:
    """Convert columns of text to numbers where that loses nothing, for a user's own analysis."""
    columns = {}
    for name, column in table.items():
        if column.dtype.kind == "O" and column.dtype != "category":
            texts = [None if t.lower() in MISSING_LABELS else t for t in list_text_values(column)]
            column = pd.Series(texts, table.index, dtype="str")
            if _are_numbers(set(filter(None, texts))):
                column = column.str.replace(",", ".").astype(float)
                is_integer = (column % 1 == 0).all() and column.abs().max() < 1e15
                column = column.astype("int64") if is_integer else column
        columns[name] = column
    return pd.DataFrame(columns, index=table.index)


def _are_numbers(texts: set[str]) -> bool:
    matches = [match for text in texts if (match := _NUMBER.fullmatch(text))]
    if not texts or len(matches) < len(texts) or any(map(_ROUNDED_ID.fullmatch, texts)):
        return False
    with_commas = [text for text in texts if "," in text]
    if with_commas and all(map(_AMBIGUOUS_NUMBER.fullmatch, with_commas)):
        return False
    # Programs write a fixed number of decimals or no trailing zero. 3.10 beside 3.2 is a label.
    decimals = {match[1] for match in matches if match[1] and match[0][0] != "0"}
    return len(set(map(len, decimals))) <= 1 or not any(d[1:].endswith("0") for d in decimals)
