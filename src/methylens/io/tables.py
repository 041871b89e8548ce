"""Tables and lists of text, in any layout."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TypeIs

import pandas as pd
import polars as pl

from methylens.config.types import Source
from methylens.data.columns import (
    TEXT_DTYPE,
    find_column,
    list_text_values,
    normalize_unicode,
    to_text_column,
)
from methylens.io.files import (
    MAX_IN_MEMORY_BYTES,
    MAX_LINE_BYTES,
    PathLike,
    check_size,
    is_workbook,
    iterate_line_blocks,
    join_blocks,
    resolve_path,
)
from methylens.io.formats import parquet, r_data, unsupported
from methylens.io.formats.base import InputFile
from methylens.io.formats.workbook import format_cell, read_workbook_rows
from methylens.io.text import layout
from methylens.io.text.layout import Rows, is_numeric_text
from methylens.io.text.numbers import (
    AMBIGUOUS_NUMBER,
    MISSING_TOKENS,
    detect_decimal_mark,
    parse_numbers,
)
from methylens.io.writers import unescape_field
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import get_path_label, log_items

LIST_HEADERS = (
    *("probe", "probes", "probe id", "IlmnID", "ID_REF", "TargetID", "cpg", "cpg id", "cpgs"),
    *("gene", "genes", "symbol", "gene symbol", "gene name", "gene id", "hgnc symbol"),
    *("id", "name", "identifier", "feature", "x"),
)
_LARGE_TEXT_LENGTH = 2_000_000
_MAX_SHORT_COLUMN = 3000
"""Up to this length, Python parses plain numbers faster than Polars compiles its patterns."""
_PLAIN_NUMBER = re.compile(r"(-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?)?")


def is_path(source: object) -> TypeIs[PathLike]:
    return isinstance(source, str | os.PathLike)


def get_source_name(source: object, description: str) -> str:
    """Return an input's name in messages: its file's name, or "the sample sheet"."""
    return get_path_label(Path(source)) if is_path(source) else f"the {description}"


def read_table(
    source: Source,
    description: str,
    *,
    header_words: Collection[str] = (),
    header: bool = True,
    select_columns: Callable[[str], bool] | None = None,
) -> pd.DataFrame:
    """Read any table as stripped strings; a blank field is `""`, never NA.

    Titles, comments, empty rows and other sections are skipped. `header_words` are column names
    that help to find the header. A column without a name, such as R's row names, is called
    `column 1`. Without `header`, the columns are numbered from 0 and every row is data.
    A DataFrame's index becomes its first column, unless it only numbers the rows. Large text
    is read in blocks, without the columns after the first whose names fail `select_columns`.
    """
    if isinstance(source, pd.DataFrame | pl.DataFrame):
        return _convert_frame(source)
    file = InputFile(resolve_path(source))
    if parquet.is_parquet(file):
        return _convert_frame(parquet.read_parquet(file))
    if r_data.is_r_file(file):
        return _convert_frame(r_data.read_r_table(file))
    if unsupported.is_unsupported_binary(file):
        unsupported.raise_unsupported(file)
    if is_workbook(file.prefix):
        return _convert_rows(read_workbook_rows(file.path), file.label, header_words, header)
    return _parse_text(file, header_words, header, select_columns if header else None)


def read_list(source: Source | Iterable[str], description: str = "list") -> list[str]:
    """Read distinct names in order: one a line, all on one line, or a table's identifiers."""
    if isinstance(source, str | os.PathLike | pd.DataFrame | pl.DataFrame):
        table = read_table(source, description, header_words=LIST_HEADERS, header=False)
        names = _select_list_column(table)
    else:
        names = [format_cell(name) for name in source if not pd.isna(name)]  # type: ignore[union-attr]
    distinct = list(dict.fromkeys(name for name in names if name.lower() not in MISSING_TOKENS))
    if not distinct:
        raise InputError(
            f"There are no names in {get_source_name(source, description)}. Give one a line."
        )
    return distinct


def is_blank(column: pd.Series) -> pd.Series:
    """Return which fields are empty or hold `NA`, `null` or the like."""
    return to_text_column(column).str.lower().isin(MISSING_TOKENS).astype(bool)


def parse_numeric_column(
    column: pd.Series, *, source: str = "the table", strict: bool = True
) -> pd.Series:
    """Return a column as float64, NaN where missing. Other text is an error if `strict`, or NaN."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column.astype("float64")
    if len(column) <= _MAX_SHORT_COLUMN:
        texts = list_text_values(column)
        decimals = [text for text in texts if "." in text]
        is_ambiguous = decimals and all(re.match(AMBIGUOUS_NUMBER, text) for text in decimals)
        if not is_ambiguous and all(map(_PLAIN_NUMBER.fullmatch, texts)):
            return pd.Series(
                [float(text or "nan") for text in texts], column.index, float, column.name
            )
    fields = pl.Series(to_text_column(column))
    marked = fields.filter(fields.str.contains(r"^[-+]?\d*[.,][\d.,]+$"))
    values, is_invalid = parse_numbers(fields, detect_decimal_mark(marked.head(1000), source))
    if strict and is_invalid.any():
        row = is_invalid.arg_true()[0]
        raise InputError(
            f"In {source}, row {row + 1:,} of column {column.name!r} holds {fields[row][:80]!r}, "
            "which is not a number. Correct it, or leave the cell empty."
        )
    return pd.Series(values.to_numpy(writable=True), index=column.index, name=column.name)


def move_index_to_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the index the first column, unless it only numbers the rows."""
    is_unnamed = frame.index.names == [None]
    is_row_number = is_unnamed and pd.api.types.is_integer_dtype(frame.index.dtype)
    is_duplicate = not is_unnamed and frame.index.name in frame.columns
    frame = frame.rename_axis("column 1") if is_unnamed else frame
    return frame.reset_index(drop=is_row_number or is_duplicate, allow_duplicates=True)


def list_column_names(frame: pd.DataFrame) -> list[str]:
    return _make_unique([format_cell(column) for column in frame.columns])


def _select_list_column(table: pd.DataFrame) -> list[str]:
    if isinstance(table.columns[0], str):
        return list(table[find_column(table, *LIST_HEADERS) or table.columns[0]])
    first_row = list(table.iloc[0])
    with_header = table.iloc[1:].set_axis(_make_unique(first_row), axis=1)
    if (column := find_column(with_header, *LIST_HEADERS)) is not None:
        return list(with_header[column])
    if len(table) == 1:
        return first_row
    is_numeric = [table[index].iloc[1:51].map(is_numeric_text).all() for index in table.columns]
    has_header = any(
        numeric and not is_numeric_text(field)
        for numeric, field in zip(is_numeric, first_row, strict=True)
    )
    index = is_numeric.index(False) if False in is_numeric else 0
    return list(table[index].iloc[1 if has_header and len(first_row) > 1 else 0 :])


def _convert_frame(frame: pd.DataFrame | pl.DataFrame) -> pd.DataFrame:
    frame = move_index_to_column(frame.to_pandas() if isinstance(frame, pl.DataFrame) else frame)
    names = list_column_names(frame)
    return pd.DataFrame({name: to_text_column(frame.iloc[:, i]) for i, name in enumerate(names)})


def _parse_text(
    file: InputFile, keywords: Collection[str], header: bool, select: Callable[[str], bool] | None
) -> pd.DataFrame:
    name, blocks = file.label, _check_manifest_complete(iterate_line_blocks(file.path), file.label)
    prefix = next(blocks, b"")
    separator = layout.detect_separator(text := prefix.decode())
    if len(prefix) <= _LARGE_TEXT_LENGTH or separator == " ":
        text = join_blocks(chain([prefix], blocks), name).decode()
        rows = [row for _, row in layout.split_rows(text, separator, name)]
        return _convert_rows(rows, name, keywords, header)
    preview = list(islice(layout.split_rows(text, separator, name), layout.PREVIEW_ROWS))
    names, first = _parse_header([row for _, row in preview], name, keywords, header)
    selected = [i for i, column in enumerate(names) if not (i and select) or select(column)]
    # The last column and the excess fields are needed for the checks.
    column_keys = [str(index) for index in sorted({*selected, len(names) - 1, len(names)})]
    chunks, size = [], 0.0
    body = chain([text[preview[first - 1][0] if first else 0 :].encode()], blocks)
    for block in _join_quoted_lines(body):
        fields = _parse_block(block, separator, len(names) + 1, name).select(column_keys)
        fields, has_ended = _filter_rows(
            fields.select(pl.all().fill_null("").str.strip_chars()), name
        )
        chunks.append(fields)
        check_size(size := size + fields.estimated_size(), MAX_IN_MEMORY_BYTES, name)
        if has_ended:
            break
    deque(blocks, maxlen=0)  # Reading to the end proves a compressed file complete.
    return _build_table(pl.concat(chunks), names, selected, header)


def _join_quoted_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Join a block that may end inside a quoted field to the next one."""
    for block in filter(None, blocks):
        while block.count(b'"') % 2 and len(block) < MAX_LINE_BYTES and (more := next(blocks, b"")):
            block += more
        yield block


def _parse_block(block: bytes, separator: str, width: int, name: str) -> pl.DataFrame:
    try:
        return pl.read_csv(
            block,
            has_header=False,
            separator=separator,
            schema={str(index): pl.String for index in range(width)},
            quote_char='"' if b'"' in block and re.search(rb'(^|[\n\t;,|])"', block) else None,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{name} has a quotation mark that is never closed, or is truncated. Save it again."
        ) from error


def _check_manifest_complete(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Illumina's heading counts the probes, and its controls follow the last of them."""
    prefix = next(blocks, b"")
    heading = re.search(rb"(?ms)^Loci Count\W+(\d+).*?^\[Assay\]", prefix[:5_000])
    probe_count = -2 - prefix.count(b"\n", 0, heading.end()) if heading else 0
    for block in chain([prefix], blocks):
        if heading and b"[Controls]" in block:
            heading = None
        probe_count += block.count(b"\n") if heading else 0
        yield block
    if heading and probe_count < int(heading[1]):
        raise InputError(
            f"{name} is truncated: its heading counts {int(heading[1]):,} probes, and it has "
            f"{probe_count:,}. Download it again or, if you shortened it, delete the heading."
        )


def _parse_header(
    rows: Rows, name: str, keywords: Collection[str], header: bool
) -> tuple[list[str], int]:
    """Return the column names, and the index of the first row of data."""
    index = layout.find_header(rows, keywords)
    if index == len(rows):
        raise InputError(f"{name} holds no table. Check that it is the right file.")
    titles = filter(None, map(layout.summarize_row, rows[:index]))
    log_items("read", name, "lines above the table", titles)
    body = rows[index + 1 :]
    body = body[: next((end for end, row in enumerate(body) if layout.is_table_end(row)), None)]
    if header:
        return layout.get_column_names(rows[index], body), index + 1
    return [""] * max(len(row) for row in [rows[index], *body]), index


def _convert_rows(rows: Rows, name: str, keywords: Collection[str], header: bool) -> pd.DataFrame:
    names, first = _parse_header(rows[: layout.PREVIEW_ROWS], name, keywords, header)
    body = rows[first:]
    width = len(names) if header else max(map(len, body))
    columns = [[row[i] if i < len(row) else "" for row in body] for i in range(width)]
    columns.append(["".join(row[width:]) for row in body])
    fields = pl.DataFrame(pl.Series(str(i), column, pl.String) for i, column in enumerate(columns))
    names = names if header else [""] * width
    return _build_table(_filter_rows(fields, name)[0], names, range(width), header)


def _filter_rows(fields: pl.DataFrame, name: str) -> tuple[pl.DataFrame, bool]:
    """Return the rows of data, and whether the table ends. The last column holds excess fields."""
    first, is_single = pl.first(), pl.all_horizontal(pl.exclude("0") == "")
    ends = fields.select(first.str.contains(layout.TABLE_END) & is_single).to_series().arg_true()
    fields = fields.head(ends[0]) if len(ends) else fields
    is_comment = first.str.starts_with("# ") | (first.str.contains("^(#|```|$)") & is_single)
    fields = fields.filter(~is_comment)
    if len(invalid := fields.filter(pl.last() != "")):
        raise InputError(
            f"In {name}, the row that starts with {format_examples(invalid['0'], 1)} has more "
            "fields than the header. Name every column, and quote text that holds the separator."
        )
    has_open_quote = pl.any_horizontal(pl.all().str.contains(r"[\t;,].*\n.*[\t;,]"))
    if len(invalid := fields.filter(pl.nth(-2) == "").filter(has_open_quote)):
        raise InputError(
            f"In {name}, the row that starts with {format_examples(invalid['0'], 1)} opens a "
            "quotation mark and never closes it. Close or remove it."
        )
    return fields, len(ends) > 0


def _build_table(
    fields: pl.DataFrame, names: list[str], selected: Iterable[int], header: bool
) -> pd.DataFrame:
    table, labels = {}, _make_unique(names)
    for index in selected:
        label, column = labels[index], fields[str(index)].str.normalize("NFC")
        if column.str.starts_with("'").any():
            column = pl.Series([unescape_field(field) for field in column])
        if names[index] or (column != "").any():
            table[label] = pd.array(
                column.to_arrow(compat_level=pl.CompatLevel.oldest()), TEXT_DTYPE
            )
    return pd.DataFrame(table if header else dict(enumerate(table.values())))


def _make_unique(names: list[str]) -> list[str]:
    """Number blank names, and give a duplicate `.1`, `.2`, as R and pandas do."""
    unique: dict[str, None] = {}
    for index, original in enumerate(names):
        name = base = normalize_unicode(unescape_field(original)) or f"column {index + 1}"
        count = 0
        while name in unique:
            count += 1
            name = f"{base}.{count}"
        unique[name] = None
    return list(unique)
