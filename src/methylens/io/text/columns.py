"""Classifying the columns of a table as identifiers, samples or annotation."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from methylens.data import platforms
from methylens.data.columns import normalize_column_name, to_pandas_text
from methylens.data.matching import derive_sample_name
from methylens.data.matrix import (
    Matrix,
    check_matrix_memory,
    create_matrix,
    create_name_frame,
)
from methylens.io.text.corrections import decode_corrections
from methylens.io.text.measures import Measures, build_measures
from methylens.io.text.roles import Role, infer_roles, parse_role
from methylens.io.text.statistics import find_result_columns
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items

type Preview = Callable[[int], list[str]]
"""Returns the first fields of the column with this index."""

TEXT, SKIP = -1, -2
"""Instead of an index into a row of values: a column kept as text, and one that is skipped."""

IDENTIFIERS = (
    *("ID_REF", "TargetID", "IlmnID", "Composite Element REF", "Hybridization REF"),
    *("probe", "probe id", "cpg"),
    *("gene id", "gene", "gene symbol", "symbol", "gene name", "Hugo_Symbol"),
    *("sample", "sample id", "sample name", "id", "name"),
)
_CHROMOSOME = ("chr", "chrom", "chromosome", "seqnames")
_POSITION = ("pos", "position", "start", "chromstart", "mapinfo", "base")
_ROW_NUMBER = {"", "index", "x", "1", "no", "row", "rownumber", "unnamed0", "column1"}
_KEYS = frozenset([*_CHROMOSOME, *map(normalize_column_name, IDENTIFIERS)])
_ANNOTATION_NAMES = """
    index end chromend stop width length strand genomiccoordinate coordinate genomebuild addressa
    addressb addressaid addressbid probeida probeidb chromosome36 coordinate36 chr37 mapinfo37
    chrhg38 starthg38 endhg38 cpgbeg cpgend probemaf cpgmaf sbemaf positiontotss disttotss
    distancetotss entrez entrezid entrezgeneid description strandedfirst strandedsecond
    tpmunstranded fpkmunstranded fpkmuqunstranded gweight mean average avg median sd stdev variance
    snpminorallelefrequency snpdistance total sum qualitymask std var min max iqr mad rho auc holm
"""
_ANNOTATION = frozenset([*_KEYS, *_POSITION, *_ANNOTATION_NAMES.split()])
_INTEGER_KEY = r"id$|entrez|gene|probe|feature|site|cluster|^(patient|subject|case)$"
_SAMPLE_COLUMNS = ("sample", "sampleid", "samplename")
_NAME_COLUMNS = ("genename", "genesymbol", "symbol", "description", *_SAMPLE_COLUMNS)
_INTERVAL_COLUMNS = (*_POSITION, "end", "chromend")
_SINGLE_SAMPLE_COLUMNS = {"unstranded", "normalizedcount"}


@dataclass
class ColumnLayout:
    """The classified columns of a table, as indices into its header."""

    source: str
    names: list[str]
    identifier: int | None
    text: list[int]
    """The identifier, and the other text that is kept."""
    skipped: list[int]
    numeric: list[int]
    measures: Measures
    is_transposed: bool
    """Whether samples are in rows."""
    batch_corrections: tuple[dict[str, Any], ...]


def classify_columns(
    names: list[str],
    is_text: Sequence[bool],
    preview: Preview,
    source: str,
    is_transposed: bool | None = None,
) -> ColumnLayout:
    """Classify the columns from their names and, for a few, their first fields."""
    names, corrections = decode_corrections(names, source)
    keys = [normalize_column_name(name) for name in names]
    is_text = [flag and not _has_bounds(names[i], preview(i)) for i, flag in enumerate(is_text)]
    identifier = _find_identifier(names, keys, is_text, preview)
    rows = [] if identifier is None else preview(identifier)
    others = [name for i, name in enumerate(names) if i != identifier and not is_text[i]]
    if is_transposed is None:
        is_transposed = platforms.is_transposed(rows, others)
    if identifier is None and not is_transposed:
        raise InputError(
            f"In {source}, the first column holds numbers such as {format_examples(preview(0), 1)},"
            " not names. Put the names of the probes or genes in the first column, or in the index."
        )
    is_excluded = np.array(is_text)
    if not is_transposed:
        is_excluded |= [key in _ANNOTATION for key in keys]
        is_excluded |= find_result_columns(names)
    elif platforms.are_array_ids(others):
        is_excluded = ~platforms.match_pattern(names, f"{platforms.PROBE}|{platforms.SNP}")
    for index, name in enumerate(names):
        is_empty = not name and (_are_integers(preview(index)) or not any(preview(index)))
        is_excluded[index] |= is_empty or index == identifier
    numeric = np.flatnonzero(~is_excluded).tolist()
    if not numeric:
        raise InputError(
            f"{source} has no column of measurements: its columns are {format_examples(names, 6)}. "
            "Give a matrix with a row for each probe or gene and a column for each sample."
        )
    if unnamed := [index for index in numeric if not names[index]]:
        raise InputError(f"In {source}, column {unnamed[0] + 1} has no name. Name it.")
    measures = Measures([names[index] for index in numeric])
    has_positions = keys[identifier or 0] in _CHROMOSOME
    if not is_transposed:
        measures = _find_measures(
            measures.samples, lambda i: preview(numeric[i]), rows, has_positions, source
        )
    numeric = [numeric[index] for index in measures.select_columns()]
    # Other text is skipped: all of a manifest's columns would fill the memory.
    metadata_keys = ("context", *(_INTERVAL_COLUMNS if has_positions else _NAME_COLUMNS))
    excluded = np.flatnonzero(is_excluded).tolist()
    text = [i for i in excluded if is_transposed or i == identifier or keys[i] in metadata_keys]
    skipped = sorted(set(range(len(names))) - {*numeric, *text})
    return ColumnLayout(
        source, names, identifier, text, skipped, numeric, measures, is_transposed, corrections
    )


def _has_bounds(name: str, fields: list[str]) -> bool:
    """Whether a column holds p-values such as `<1E-16`."""
    return parse_role(name)[1] is Role.P_VALUE and any(field[:1] in set("<≤>") for field in fields)


def _find_measures(
    names: list[str], preview: Preview, rows: list[str], has_positions: bool, source: str
) -> Measures:
    file_sample = derive_sample_name(Path(source).name)
    if len(names) == 1 and normalize_column_name(names[0]) in _SINGLE_SAMPLE_COLUMNS:
        return Measures([file_sample])

    @functools.cache
    def preview_numbers(index: int) -> FloatArray:
        fields = [field.replace(",", ".").lstrip("<") for field in preview(index)]
        return pd.to_numeric(np.array(fields, object), errors="coerce").astype(float)

    has_genes = platforms.are_gene_ids(rows)
    roles = infer_roles(names, preview_numbers, has_genes=has_genes)
    if has_genes:  # On expression arrays a high p-value means "not expressed", which is no failure.
        roles = [(sample, Role.EXTRA if role is Role.P_VALUE else role) for sample, role in roles]
    has_sites = has_positions or platforms.have_site_syntax(rows)
    return build_measures(names, roles, source, file_sample=file_sample, has_sites=has_sites)


def _find_identifier(
    names: list[str], keys: list[str], is_text: Sequence[bool], preview: Preview
) -> int | None:
    text = [index for index in range(len(names)) if is_text[index]]
    if (index := next((i for i in text if platforms.are_probe_ids(preview(i))), None)) is not None:
        return index
    if not any(preview(0)) or (keys[0] in _ROW_NUMBER and _are_integers(preview(0))):
        return next((index for index in text if index == 1 or keys[index] in _KEYS), 0)
    if is_text[0] or keys[0] in _KEYS:
        return 0
    # Integers can be names, as Entrez genes are, but they can be a sample's counts too.
    is_integer = _are_integers(list(filter(None, preview(0))))
    has_key_name = re.search(_INTEGER_KEY, keys[0]) or platforms.are_probe_ids(names[1:])
    if is_integer and has_key_name and not platforms.are_probe_ids(names[:1]):
        return 0
    genes = (index for index in text if platforms.are_gene_ids(preview(index)))
    return next((index for index in text if keys[index] in _KEYS), next(genes, None))


def _are_integers(fields: list[str]) -> bool:
    return all(map(str.isdigit, fields))


def build_matrix(columns: ColumnLayout, values: FloatArray, text: list[pl.Series]) -> Matrix:
    """Build the matrix from a table's combined measurements and its text columns."""
    source, measures = columns.source, columns.measures
    labels = [name or f"column {index + 1}" for index, name in enumerate(columns.names)]
    fields = dict(zip(columns.text, text, strict=True))
    if columns.identifier is None:
        names = pl.Series(generate_sample_names(len(values), source))
    else:
        sites = _build_site_names(columns, fields)
        names = fields.pop(columns.identifier) if sites is None else sites
    metadata = {
        labels[i]: to_pandas_text(field) for i, field in fields.items() if (field != "").any()
    }
    rows = pd.DataFrame(metadata, index=pd.Index(to_pandas_text(names)))
    header = create_name_frame(measures.samples)
    if columns.is_transposed:
        log_items("read", source, "columns of sample metadata", metadata)
        log_event("read", source, "samples are in rows")
        is_summary = platforms.match_pattern(rows.index, platforms.SUMMARY)
        log_items("dropped", source, "summary rows", rows.index[is_summary])
        matrix = create_matrix(values.T, header, rows, source).take(columns=~is_summary)
        return replace(matrix, batch_corrections=columns.batch_corrections)
    sample_columns = [name for name in metadata if normalize_column_name(name) in _SAMPLE_COLUMNS]
    if sample_columns and len(header) == 1:
        samples = pd.Index(metadata.pop(sample_columns[0]))
        values, rows, header = _pivot_long_table(values, rows.index, samples, source)
    dropped = [*metadata, *(labels[index] for index in columns.skipped)]
    log_items("dropped", source, "columns that are not samples", dropped)
    matrix = create_matrix(values, rows, header, source)
    measures.log_conversions(source)
    return replace(matrix, scale=measures.scale, batch_corrections=columns.batch_corrections)


def generate_sample_names(count: int, source: str) -> list[str]:
    log_event("warning", source, "the samples have no names, so they are numbered by row")
    return [f"row{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _pivot_long_table(
    values: FloatArray, features: pd.Index, samples: pd.Index, source: str
) -> tuple[FloatArray, pd.DataFrame, pd.DataFrame]:
    """Turn one row for each sample and feature into one column a sample."""
    rows, row_names = features.factorize()
    columns, column_names = samples.factorize()
    if (is_duplicate := pd.Index(rows * len(column_names) + columns).duplicated()).any():
        raise InputError(
            f"{source} has several rows for {features[is_duplicate][0]!r} in sample "
            f"{samples[is_duplicate.argmax()]!r}. Keep one of them."
        )
    check_matrix_memory(len(row_names) * len(column_names), source)
    wide = np.full((len(row_names), len(column_names)), np.nan, np.float32)
    wide[rows, columns] = values[:, 0]
    log_event("read", source, "one row for each sample and feature")
    return wide, pd.DataFrame(index=row_names), pd.DataFrame(index=column_names)


def _build_site_names(columns: ColumnLayout, fields: dict[int, pl.Series]) -> pl.Series | None:
    """Return `chr1:100` for rows keyed by chromosome and position. A BED start is 0-based."""
    by_key = {normalize_column_name(columns.names[i]): column for i, column in fields.items()}
    chrom = normalize_column_name(columns.names[columns.identifier or 0])
    starts = next((by_key[key] for key in _POSITION if key in by_key), None)
    ends = by_key.get("end", by_key.get("chromend"))
    if chrom not in _CHROMOSOME or starts is None:
        return None
    chroms, positions = by_key[chrom], _parse_positions(starts)
    is_invalid = positions.is_null() & (chroms != "") & ~chroms.str.contains(platforms.SUMMARY)
    if is_invalid.any():
        row = is_invalid.arg_true()[0]
        raise InputError(
            f"In {columns.source}, row {row + 1:,} of the table has the position "
            f"{starts[row][:80]!r}, which is not an integer. Correct it, or remove the row."
        )
    shift = int(ends is not None and (positions != _parse_positions(ends)).all())
    names = chroms + ":" + (positions + shift).cast(pl.String)
    return names.zip_with(names.is_not_null() & ~chroms.str.contains(platforms.SUMMARY), chroms)


def _parse_positions(fields: pl.Series) -> pl.Series:
    """Parse integers, also as `1e+05`, `100000.0` or `100,000`; null for anything else."""
    is_grouped = fields.str.contains(r"^\d{1,3}([.,'\u2019\s]\d{3})+$")
    digits = fields.str.replace_all(r"\D", "").zip_with(is_grouped, fields.str.replace(",", "."))
    numbers = digits.cast(pl.Float64, strict=False)
    return numbers.set((numbers % 1 != 0).fill_null(False), None).cast(pl.Int64, strict=False)
