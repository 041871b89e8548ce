"""Matrices in delimited text, read block by block."""

import itertools
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import polars as pl

from methylens.data.matrix import Matrix, check_matrix_memory
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.io.text import layout
from methylens.io.text.columns import SKIP, TEXT, build_matrix, classify_columns
from methylens.io.text.header import Header, add_header_metadata, parse_header
from methylens.io.text.layout import is_numeric_text
from methylens.io.text.measures import resolve_bound
from methylens.io.text.numbers import detect_decimal_mark, is_missing, parse_numbers
from methylens.io.writers import unescape_field
from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.runtime.errors import InputError
from methylens.runtime.parallel import THREAD_LIMIT
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_items

type _ScannedBlock = tuple[FloatArray, pl.Series, dict[int, str]]
"""The values, the text fields, and the irregular lines by row."""

_MAX_THREADS = 4
_MIN_PREVIEW_LINES = 5
_DECIMAL_MARK_FIELDS = 4000
_MEMORY_CHECK_BYTES = 1 << 28


def read_delimited(file: InputFile, options: ReadOptions) -> Matrix:
    return parse_delimited(file.iterate_blocks(), file.label, min_coverage=options.min_coverage)


def parse_delimited(
    blocks: Iterator[bytes],
    source: str,
    *,
    line_offset: int = 0,
    is_transposed: bool | None = None,
    min_coverage: int = 1,
) -> Matrix:
    """Parse the matrix in `blocks` of lines, which follow `line_offset` others in their file."""
    prefix = b""
    while prefix.count(b"\n") < _MIN_PREVIEW_LINES and (block := next(blocks, b"")):
        prefix += block
    text = prefix.decode()
    separator = layout.detect_separator(text)
    rows = list(itertools.islice(layout.split_rows(text, separator, source), layout.PREVIEW_ROWS))
    header = parse_header([row for _, row in rows], source)
    header_text = text[: rows[header.first_data_row - 1][0] if header.first_data_row else 0]
    parser = _RowParser(header, separator, source, is_transposed)
    parser.columns.measures.min_coverage = min_coverage
    parser.line_count = line_offset + header_text.count("\n")
    with show_progress(f"Reading {source}"):
        parser.parse_blocks(itertools.chain([prefix[len(header_text.encode()) :]], blocks))
    return add_header_metadata(parser.to_matrix(), header, parser.columns)


class _RowParser:
    """Accumulates the rows of a table."""

    def __init__(
        self, header: Header, separator: str, source: str, is_transposed: bool | None
    ) -> None:
        rows = header.preview
        is_text = [
            not any(is_numeric_text(row[index]) for row in rows)
            and not all(is_missing(row[index]) or "inf" in row[index][:4].lower() for row in rows)
            for index in range(len(header.names))
        ]
        self.columns = columns = classify_columns(
            header.names, is_text, lambda index: [row[index] for row in rows], source, is_transposed
        )
        width = max(1, _DECIMAL_MARK_FIELDS // len(rows))
        fields = (row[index] for row in rows for index in columns.numeric[:width])
        self.mark = detect_decimal_mark(
            filter(is_numeric_text, fields), source, separator=separator
        )
        self.source, self.separator = source, separator
        self.slots = np.full(len(columns.names), SKIP)
        self.slots[columns.text] = TEXT
        self.slots[columns.numeric] = np.arange(len(columns.numeric))
        self.is_p_value = np.isin(self.slots, columns.measures.p_value_columns)
        self.line_count, self.has_ended = 0, False
        self.values = bytearray()  # Grows in place, so that the matrix is never held twice.
        self.text = pl.Series(dtype=pl.String)
        self.skipped_lines: list[str] = []

    def parse_blocks(self, blocks: Iterator[bytes]) -> None:
        """Scan in threads, while this one reads, decompresses and collects the results in order."""
        thread_count = min(_MAX_THREADS, THREAD_LIMIT.get() or pl.thread_pool_size())
        pending: deque[Future[_ScannedBlock]] = deque()
        with ThreadPoolExecutor(thread_count) as executor:
            # Blocks after the table's end are still read, which proves a compressed file complete.
            for block in filter(None, blocks):
                pending.append(executor.submit(self._scan_block, block))
                if len(pending) > 2 * thread_count:
                    self._append_block(pending.popleft())
            for future in pending:
                self._append_block(future)

    def _scan_block(self, block: bytes) -> _ScannedBlock:
        from methylens.io.text.scanner import scan_lines  # Other formats need no Numba.

        block = block if block.endswith(b"\n") else block + b"\n"
        data, separator, mark = np.frombuffer(block, np.uint8), ord(self.separator), ord(self.mark)
        line_count = np.count_nonzero(data == ord("\n"))
        if line_count * len(self.slots) > 4 * len(block) + 1e6:
            raise InputError(
                f"In {self.source}, most lines have far fewer fields than the header's "
                f"{len(self.slots):,}. Check that the file is one table."
            )
        values = np.empty((line_count, len(self.columns.numeric)), np.float32)
        text = np.empty(len(block) + line_count * len(self.columns.text), np.uint8)
        irregular = np.empty((line_count, 3), np.int64)
        _, size, count = scan_lines(
            data, separator, mark, self.slots, self.is_p_value, values, text, irregular
        )
        lines = {row: block[start:end].decode() for row, start, end in irregular[:count].tolist()}
        fields = pl.Series([text[:size].tobytes()]).cast(pl.String).str.split("\n")[0]
        return values, fields[:-1], lines

    def _append_block(self, future: Future[_ScannedBlock]) -> None:
        if self.has_ended:
            return
        values, fields, lines = future.result()
        line_count, text_count = len(values), len(self.columns.text)
        if lines:
            text = fields.to_list()
            keep_mask = self._parse_irregular_lines(lines, values, text)
            values = values[keep_mask]
            fields = pl.Series(text, dtype=pl.String).filter(keep_mask.repeat(text_count))
        previous_size = len(self.values)
        self.values += self.columns.measures.combine_columns(values).data
        self.text.append(fields)
        self.line_count += line_count
        if len(self.values) // _MEMORY_CHECK_BYTES > previous_size // _MEMORY_CHECK_BYTES:
            check_matrix_memory(len(self.values) / 4, self.source)

    def to_matrix(self) -> Matrix:
        columns, lines = self.columns, filter(None, self.skipped_lines)
        log_items("dropped", self.source, "lines that are not rows of the table", lines)
        values = np.frombuffer(self.values, np.float32).reshape(-1, len(columns.measures.samples))
        count = len(columns.text)
        text = [self.text.gather_every(count, index) for index in range(count)]
        return build_matrix(columns, values, text)

    def _parse_irregular_lines(
        self, lines: dict[int, str], values: FloatArray, text: list[str]
    ) -> BoolArray:
        """Fill in the rows of `lines`, or raise an error. Returns the mask of rows with data."""
        columns, keep_mask = self.columns, np.ones(len(values), bool)
        rows: dict[int, list[str]] = {}
        for row, line in lines.items():
            _, fields = next(layout.split_rows(line, self.separator, self.source), (0, []))
            if layout.is_table_end(fields):
                keep_mask[row:], self.has_ended = False, True
                break
            if self._is_skipped(fields):
                keep_mask[row] = False
                self.skipped_lines.append(layout.summarize_row(fields))
                continue
            self._check_width(fields, row)
            for index in np.flatnonzero(self.is_p_value):
                fields[index] = resolve_bound(fields[index])
            rows[row] = fields
            span = slice(row * len(columns.text), (row + 1) * len(columns.text))
            text[span] = [unescape_field(fields[index]) for index in columns.text]
        numeric_fields = [fields[index] for fields in rows.values() for index in columns.numeric]
        numbers, is_invalid = parse_numbers(pl.Series(numeric_fields, dtype=pl.String), self.mark)
        if is_invalid.any():
            row_index, index = divmod(is_invalid.arg_true()[0], len(columns.numeric))
            (row, fields), column = list(rows.items())[row_index], columns.numeric[index]
            raise InputError(
                f"{self._format_location(fields, row)}, column {columns.names[column]!r} holds "
                f"{fields[column][:80]!r}, which is not a number. Correct it, or write NA if the "
                "value is missing."
            )
        values[list(rows)] = numbers.cast(pl.Float32).to_numpy().reshape(-1, values.shape[1])
        return keep_mask

    def _is_skipped(self, fields: list[str]) -> bool:
        """Whether a line is blank, a sentence, a comment or a repeated header."""
        first = "".join(fields[:1])
        if not any(fields[1:]) and (re.search(r"\w:? \w", first) or not re.search(r"\w", first)):
            return True
        return layout.is_comment(fields) or fields[1:] == self.columns.names[1:]

    def _check_width(self, fields: list[str], row: int) -> None:
        width = len(self.slots)
        if len(fields) < width or any(fields[width:]):
            cause = (
                "is truncated, or has a line break" if len(fields) < width else "has a separator"
            )
            raise InputError(
                f"{self._format_location(fields, row)} has {len(fields):,} fields and the header "
                f"has {width:,}. Perhaps the file {cause} inside a field; copy it again, or fix "
                "the line."
            )

    def _format_location(self, fields: list[str], row: int) -> str:
        name = fields[min(self.columns.identifier or 0, len(fields) - 1)]
        return f"In {self.source}, line {self.line_count + row + 1:,} ({name[:80]!r})"
