"""Weka's ARFF: each instance is a sample, and each numeric attribute a feature."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import polars as pl

from methylens.data.columns import normalize_column_name
from methylens.data.matrix import Matrix, check_matrix_memory, create_matrix, create_name_frame
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.io.text.columns import generate_sample_names
from methylens.io.text.numbers import parse_numbers
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_items

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_FIELD = re.compile(rf"{_QUOTED}|[^,\s]+")
_NUMERIC_TYPES = ("numeric", "real", "integer")
_SAMPLE_COLUMNS = ("sample", "sampleid", "samplename", "id", "name")


def is_arff(file: InputFile) -> bool:
    return re.search(rb"(?im)^[ \t]*@relation\s", file.text_prefix[:100_000]) is not None


def read_arff(file: InputFile, options: ReadOptions) -> Matrix:
    features, values, samples = _parse_file(file)
    if not features:
        raise InputError(
            f"{file.label} has no numeric attribute, only categories such as "
            f"{format_examples(samples.columns)}. Give a file of measurements."
        )
    log_items("read", file.label, "attributes of sample metadata", samples.columns)
    return create_matrix(values.T, create_name_frame(features), samples, file.label)


def read_arff_samples(file: InputFile) -> pd.DataFrame:
    return _parse_file(file)[2].rename_axis("sample")


def _parse_file(file: InputFile) -> tuple[list[str], np.ndarray, pd.DataFrame]:
    source, blocks = file.label, file.iterate_blocks()
    all_lines = (line.strip() for block in blocks for line in block.decode().splitlines())
    lines = ((number, line) for number, line in enumerate(all_lines, 1) if line and line[0] != "%")
    names, types = _parse_attributes(lines, source)
    is_numeric = np.array([name.lower().startswith(_NUMERIC_TYPES) for name in types], bool)
    is_numeric &= [normalize_column_name(name) not in _SAMPLE_COLUMNS for name in names]
    numeric, text = np.flatnonzero(is_numeric), np.flatnonzero(~is_numeric)
    # What a sparse row omits is zero, or a nominal attribute's first value.
    defaults = [_FIELD.findall(t.strip("{}") + " ?")[0] if t[0] == "{" else "0" for t in types]
    rows, metadata = [], []
    for number, line in lines:
        location = f"In {source}, line {number:,}"
        fields = _split_instance(line, defaults, location)
        numeric_fields = pl.Series(fields).gather(numeric).str.strip_chars("'")
        values, is_invalid = parse_numbers(numeric_fields, ".")
        if is_invalid.any():
            index = numeric[is_invalid.arg_true()[0]]
            raise InputError(
                f"{location}, attribute {names[index]!r} holds {fields[index][:80]!r}, which is "
                "not a number. Correct it, or write ? if the value is missing."
            )
        rows.append(values.cast(pl.Float32).to_numpy())
        metadata.append([None if fields[i] == "?" else _remove_quotes(fields[i]) for i in text])
        if len(rows) % 100 == 0:
            check_matrix_memory(2 * len(rows) * len(numeric), source)
    if not rows:
        raise InputError(f"{source} has no rows after @data. Check that it is complete.")
    samples = pd.DataFrame(metadata, columns=[names[index] for index in text], dtype=object)
    return [names[index] for index in numeric], np.array(rows), _index_samples(samples, source)


def _parse_attributes(lines: Iterator[tuple[int, str]], source: str) -> tuple[list[str], list[str]]:
    matches: list[re.Match[str]] = []
    for _, line in lines:
        if line.lower().startswith("@data") and matches:
            return [_remove_quotes(match[1]) for match in matches], [match[2] for match in matches]
        if match := _ATTRIBUTE.fullmatch(line):
            matches.append(match)
    raise InputError(f"{source} is truncated: it lacks @attribute or @data. Copy it again.")


def _split_instance(line: str, defaults: list[str], location: str) -> list[str]:
    line = re.sub(r",\s*\{[\d.]+\}$", "", line) if line.endswith("}") else line  # Its weight.
    if not line.startswith("{"):
        fields = _FIELD.findall(line)
    else:
        fields, tokens = list(defaults), _FIELD.findall(line.strip("{}"))
        indices = [int(token) if token.isdecimal() else len(defaults) for token in tokens[::2]]
        if len(tokens) % 2 or line[-1] != "}" or max(indices, default=0) >= len(defaults):
            raise InputError(f"{location} is not a complete sparse row. Copy the file again.")
        for index, field in zip(indices, tokens[1::2], strict=True):
            fields[index] = field
    if len(fields) != len(defaults):
        raise InputError(
            f"{location} has {len(fields):,} values for {len(defaults):,} attributes. The file may "
            "be truncated; copy it again, or fix the line."
        )
    return fields


def _remove_quotes(field: str) -> str:
    return re.sub(r"\\(.)", r"\1", field[1:-1]) if field[0] in "'\"" else field


def _index_samples(samples: pd.DataFrame, source: str) -> pd.DataFrame:
    samples = samples.loc[:, ~samples.columns.duplicated()]
    key = next((name for name in samples if normalize_column_name(name) in _SAMPLE_COLUMNS), None)
    names = generate_sample_names(len(samples), source) if key is None else samples.pop(key)
    return samples.set_axis(pd.Index(list(names), dtype=object).fillna(""))
