"""The top of a matrix in text: its header, and the rows of sample metadata below it."""

import itertools
import re
from dataclasses import dataclass, replace

import pandas as pd

from methylens.data import platforms
from methylens.data.columns import normalize_column_name
from methylens.data.matrix import Matrix
from methylens.io.text import layout
from methylens.io.text.columns import IDENTIFIERS, ColumnLayout
from methylens.io.text.layout import Rows, is_numeric_text
from methylens.io.text.numbers import is_missing
from methylens.io.text.roles import Role, parse_role
from methylens.io.writers import unescape_field
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_items


@dataclass(frozen=True)
class Header:
    names: list[str]
    metadata_rows: Rows
    """Rows between the header and the values, such as each sample's group."""
    preview: Rows
    first_data_row: int


def parse_header(rows: Rows, source: str) -> Header:
    index = layout.find_header(rows, IDENTIFIERS)
    body = itertools.takewhile(lambda row: not layout.is_table_end(row), rows[index + 1 :])
    data = [row for row in body if any(row[1:]) and not layout.is_comment(row)]
    has_probes = platforms.are_array_ids([row[0] for row in data])
    if index < len(rows) and _is_data_row(rows[index], has_probes):
        if any(rows[index][2:]):
            raise InputError(
                f"{source} has no header: its first row starts with {rows[index][0][:80]!r} and "
                "holds numbers. Add a line above it that names the samples."
            )
        preview = [[*row[:2], ""] for row in [rows[index], *data]]
        return Header(["ID_REF", "VALUE"], [], preview, index)
    if not data:
        raise InputError(
            f"{source} holds no table of numbers. Give a matrix with a row for each probe or gene "
            "and a column for each sample."
        )
    titles = filter(None, map(layout.summarize_row, rows[:index]))
    log_items("dropped", source, "lines above the table", titles)
    names = layout.get_column_names(rows[index], data)
    names = [unescape_field(" ".join(name.splitlines())) for name in names]
    count = len(list(itertools.takewhile(lambda row: _is_metadata_row(row, has_probes), data)))
    count = count if count < len(data) else 0
    first_data_row = (rows.index(data[count - 1], index + 1) if count else index) + 1
    padded = [row + [""] * (len(names) - len(row)) for row in data]
    for row in padded[:count]:
        # TCGA's merged files name each sample several times, and below that each measure.
        if any(parse_role(field)[1] is not Role.UNLABELED for field in row[1:10]):
            names = [names[0], *map(_join_measure_name, names[1:], row[1:], strict=False)]
    return Header(names, padded[:count], padded[count:], first_data_row)


def add_header_metadata(matrix: Matrix, header: Header, columns: ColumnLayout) -> Matrix:
    rows = {row[0] or f"line {index + 2}": row for index, row in enumerate(header.metadata_rows)}
    log_items("dropped", matrix.source, "header lines that are not measurements", rows)
    if not rows or columns.is_transposed or columns.measures.columns:
        return matrix
    metadata = {name: [row[index] for index in columns.numeric] for name, row in rows.items()}
    return replace(matrix, samples=pd.DataFrame(metadata, index=matrix.sample_names))


def _join_measure_name(sample: str, measure: str) -> str:
    return measure if parse_role(measure)[1] is Role.UNLABELED else f"{sample} {measure}"


def _is_data_row(row: list[str], has_probes: bool) -> bool:
    """Whether the table's first row holds values, where a header should be."""
    if re.fullmatch(r"chr[\dXYM]+", row[0]):
        return True
    fields = [field for field in row[1:200] if not is_missing(field)]
    if not all(map(is_numeric_text, fields)) or not row[0]:
        return False
    if platforms.are_probe_ids(row[:1]) or platforms.are_gene_ids(row[:1]):
        return True
    has_keyword = normalize_column_name(row[0]) in map(normalize_column_name, IDENTIFIERS)
    return not (has_keyword or has_probes or all(map(str.isdigit, fields)))


def _is_metadata_row(row: list[str], has_probes: bool) -> bool:
    """Whether a row describes the samples. Above probes, numbers can too, as ages do."""
    if has_probes and re.fullmatch(r"\D+", row[0]) and not re.match(platforms.CONTROL, row[0]):
        return True
    if any(map(is_numeric_text, row[1:])) or platforms.are_probe_ids(row[:1]):
        return False
    return 2 * sum(not is_missing(field) for field in row[1:200]) > len(row[1:200])
