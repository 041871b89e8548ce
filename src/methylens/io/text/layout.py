"""Locating the table in a file: its separator, and its header below titles and sections."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, pairwise

from methylens.data.columns import normalize_column_name
from methylens.runtime.errors import InputError

type Rows = list[list[str]]

PREVIEW_ROWS = 400
TABLE_END = r"(?i)^(\[[a-z][a-z _]+\]|!\w+_table_end)$"

_SEPARATORS = "\t;,| "
"""In order of priority: a decimal comma or a space in a name can split every line evenly too."""
_TABLE_START = re.compile(
    r"\[(\w*_?data|assay|(sample|group) \w+ profile|samples table)\]|!\w+_table_begin", re.I
)
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s?%?")
_CBIOPORTAL_TYPES = {"STRING", "NUMBER", "BOOLEAN"}
_MAX_TITLE_ROWS = 60
_MAX_FIELD_LENGTH = 1 << 26
_PREVIEW_LINE_LENGTH = 20_000


def is_numeric_text(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def split_rows(text: str, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the offset in `text` at which each row ends, and its stripped fields."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD_LENGTH))
    stream = io.StringIO(text)
    lines = (line.strip() + "\n" for line in stream) if separator == " " else stream
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            yield stream.tell(), [field.strip() for field in row]
    except csv.Error as error:
        raise InputError(
            f"{name} is not a table ({error}). Check that it is the right file."
        ) from error


def detect_separator(text: str) -> str:
    """Return the separator that splits most lines into the same number of fields."""
    lines = text.split("\n", PREVIEW_ROWS)[:PREVIEW_ROWS]
    lines = [line[:_PREVIEW_LINE_LENGTH] for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(("# ", "##"))] or lines
    # Quoted text hides separators. Truncated lines count as equally wide.
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    votes = {}
    for separator in _SEPARATORS:
        counts = [
            1 if len(original) == _PREVIEW_LINE_LENGTH else count
            for line, original in zip(unquoted, lines, strict=True)
            if (count := len(line.split()) - 1 if separator == " " else line.count(separator))
        ]
        if 2 * len(counts) >= len(lines) > 0:
            votes[separator] = max(Counter(counts).values())
            if separator == "\t":  # A title can add votes for another separator, never for a tab.
                return separator
    if common := [separator for separator in votes if separator in ";,"]:
        return max(common, key=votes.__getitem__)
    return next((separator for separator in votes if _is_separator(unquoted, separator)), "\t")


def _is_separator(lines: list[str], separator: str) -> bool:
    """Whether a rare separator is more than a part of names such as `TP53|7157`."""
    return (
        separator in lines[0].strip()
        or all(line.strip().count(separator) > 1 for line in lines[-2:])
        or (is_numeric_text(lines[-1].rpartition(" ")[2]) and separator == " ")
        # Two quoted fields, as R's write.table saves one column.
        or (lines[-1].strip() == "x x" and separator == " ")
    )


def find_header(rows: Rows, keywords: Collection[str] = ()) -> int:
    """Return the index of the table's first row; `len(rows)` if there is none.

    A row that holds one of `keywords` is preferred to one that is merely as wide as the table.
    """
    start = next((i + 1 for i, row in enumerate(rows) if row and _TABLE_START.fullmatch(row[0])), 0)
    # cBioPortal describes each column in rows that start with `#`, one of them its data type.
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if "#" in "".join(row) and sum(f.lstrip("#") in _CBIOPORTAL_TYPES for f in row) > 1:
            below = (i for i in range(index, len(rows)) if any(rows[i]))
            return next((i for i in below if not any(f[:1] == "#" for f in rows[i])), len(rows))
    end = next((i for i in range(start, len(rows)) if start and is_table_end(rows[i])), len(rows))
    widths = {i: width for i in range(start, end) if (width := sum(map(bool, rows[i])))}
    widths = {i: width for i, width in widths.items() if not is_comment(rows[i])} or widths
    if not widths:
        return len(rows)
    counts = Counter(widths.values())
    table_width = max(counts, key=lambda width: (counts[width] * width, width))
    wide_rows = [index for index, width in widths.items() if width >= table_width - 1]
    expected = {normalize_column_name(keyword) for keyword in keywords}
    min_width = max(table_width - 1, min(2, table_width))
    for index in range(start, min(end, wide_rows[0] + _MAX_TITLE_ROWS)):
        if sum(map(bool, rows[index])) >= min_width and _has_keyword(rows, index, expected):
            return index
        if index in wide_rows[1:] and sum(map(is_numeric_text, rows[index][:50])) > 1:
            break
    for index, following in pairwise(wide_rows):
        if widths[index] >= table_width or not _is_title(rows[index], rows[following], table_width):
            return index
    return wide_rows[-1]


def _has_keyword(rows: Rows, index: int, keywords: set[str]) -> bool:
    """Whether a row holds a keyword that is not just a repeated value of its column."""
    return any(
        normalize_column_name(field) in keywords
        and sum(row[column : column + 1] == [field] for row in islice(rows, index, None)) == 1
        for column, field in enumerate(rows[index][:100])
    )


def _is_title(row: list[str], following: list[str], width: int) -> bool:
    """Whether a row with one field too few is a title, not a header with a blank first field."""
    if not row[0] or width > 3:
        return False
    return not any(map(is_numeric_text, following[1:])) or (width == 2 and " " in row[0])


def is_comment(row: list[str]) -> bool:
    first = row[0] if row else ""
    is_single = first.startswith(("#", "!", "```")) and not any(row[1:])
    return is_single or first.startswith(("# ", "##", "!Series_", "!Sample_"))


def is_table_end(row: list[str]) -> bool:
    is_marker = bool(row) and re.match(TABLE_END, row[0]) is not None
    return is_marker and (row[0].startswith("!") or not any(row[1:]))


def get_column_names(header: list[str], body: Rows) -> list[str]:
    """Return the header's names. R omits the field above the row names, which is added blank."""
    rows = [row for row in body if any(row) and not is_comment(row) and not is_table_end(row)]
    width = max((index + 1 for index, field in enumerate(header) if field), default=0)
    names = [header[0].removeprefix("#").strip(), *header[1:width]]
    longer_rows = [row for row in rows if len(row) > width]
    filled_count = sum(bool(row[width]) for row in longer_rows)
    is_always_longer = filled_count and len(longer_rows) == len(rows) and len(header) == width
    if 2 * filled_count > len(rows) or is_always_longer:
        return ["", *names] if header[0] else [*names, ""]
    return names


def summarize_row(row: list[str]) -> str:
    """Shorten a line that is not data, for the run's record."""
    return " ".join(filter(None, row[:10]))[:100]
