"""Sample sheets, and joining them to a matrix. Values stay text until they are used as numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd
import polars as pl

from methylens.config.types import Source, Sources, list_sources
from methylens.data import platforms
from methylens.data.columns import find_column, list_text_values
from methylens.data.labels import MISSING_LABELS, describe_rounded_ids
from methylens.data.matching import derive_sample_name, match_names
from methylens.data.matrix import Matrix, check_unique_samples
from methylens.data.pairing import log_matches
from methylens.io.formats import gdc
from methylens.io.formats.anndata import is_anndata, load_frame
from methylens.io.sources import read_embedded_samples
from methylens.io.tables import get_source_name, is_path, list_column_names, read_table
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event, log_items

_UNNAMED = "column 1"
_KEY_COLUMNS = (
    *("sample", "sample name", "sample id", "samples", "geo_accession", *gdc.CLINICAL_KEYS),
    *(_UNNAMED, "barcode", "Basename", "id", "name"),
)
SLIDE_COLUMNS = ("Sentrix_ID", "SentrixBarcode_A", "Sentrix barcode", "Slide")
POSITION_COLUMNS = ("Sentrix_Position", "SentrixPosition_A", "Array")
_ID_COLUMN = re.compile(r"(?i)(id|patient|subject|donor|case|animal|mouse)$")
_CHIP_KEY = "chip and position"


@dataclass(frozen=True)
class _Sheet:
    """A sheet's columns as lists of text, which for a few hundred rows is faster than pandas."""

    source: str
    columns: dict[str, list[str]]
    categorical: frozenset[str]

    def iterate_keys(self) -> Iterator[tuple[str, list[str]]]:
        """Yield each way in which the sheet could name its samples, the likeliest first."""
        columns, chips = self.columns, self._build_chip_positions()
        named = [
            c for name in _KEY_COLUMNS if (c := find_column(columns, name)) and any(columns[c])
        ]
        others = [name for name in columns if name != _UNNAMED]
        if _UNNAMED in named and self.has_row_numbers():
            # Integers are the row numbers of R or pandas, unless nothing else can be a name.
            named.remove(_UNNAMED)
            others.insert(bool(others) and _is_key(columns[others[0]]), _UNNAMED)
        primary = next(iter([*named, *others]), _UNNAMED)
        names = [name for name, chip in zip(columns[primary], chips, strict=False) if chip]
        if chips and not (named and all(names) and _is_key(names)):
            yield _CHIP_KEY, chips
        yield primary, columns[primary]
        if chips:
            yield _CHIP_KEY, chips
        for name, values in columns.items():
            # Small numbers, such as ages, could match numbered samples by chance.
            is_numeric = all(re.fullmatch(r"[-+.,\d]*", value) for value in values)
            if not is_numeric or (name == _UNNAMED and not named) or _ID_COLUMN.search(name):
                basenames = [re.sub(r"^.*[/\\]", "", value) for value in values]
                for keys in (values, basenames, list(map(derive_sample_name, basenames))):
                    if _is_key(keys):
                        yield name, keys

    def has_row_numbers(self) -> bool:
        return all(map(str.isdigit, self.columns.get(_UNNAMED, [""])))

    def to_frame(self, names: list[str], omitted: str) -> pd.DataFrame:
        """Return the rows that have a name, without the column `omitted`."""
        rows = [i for i, name in enumerate(names) if name and not re.match(platforms.SUMMARY, name)]
        unnamed = sorted({*range(len(names))} - {*rows})
        log_items("dropped", self.source, "rows without a sample name", (i + 1 for i in unnamed))
        check_unique_samples((names[row] for row in rows), self.source)
        columns = {}
        for name, values in self.columns.items():
            if name != omitted and not (name == _UNNAMED and self.has_row_numbers()):
                fields = [None if values[i].lower() in MISSING_LABELS else values[i] for i in rows]
                array = pd.array(fields, dtype="str")
                columns[name] = pd.Categorical(array) if name in self.categorical else array
        index = pd.Index([names[row] for row in rows], dtype="str", name="sample")
        return pd.DataFrame(columns, index=index)

    def _build_chip_positions(self) -> list[str]:
        """Return names such as `5723646052_R02C02`, from an Illumina sheet's two columns."""
        chip = find_column(self.columns, *SLIDE_COLUMNS)
        position = find_column(self.columns, *POSITION_COLUMNS)
        if chip is None or position is None:
            return []
        pairs = zip(self.columns[chip], self.columns[position], strict=True)
        names = [f"{a}_{b}" if a and b[:1].isalpha() else "" for a, b in pairs]
        return names if _is_key(names) else []


def load_sample_sheet(source: Sources) -> pd.DataFrame:
    """Read a sample sheet, indexed by sample name. Values are text or categories; blanks are NA.

    Further sheets add columns to the samples of the first.
    """
    first, *others = list_sources(source) or [source]
    sheet = _read_sheet(first)
    key, names = next(sheet.iterate_keys())
    return _add_columns(sheet.to_frame(names, omitted=key), sheet.source, others)


def join_sample_metadata(matrix: Matrix, samples: Sources | None) -> Matrix:
    """Restrict `matrix` to the sheet's samples, sorted by name, with the sheet as `.samples`.

    Further sheets add columns. Without a sheet, every sample is kept with its own metadata.
    """
    if not (sources := list_sources(samples)):
        return matrix.take(columns=matrix.sample_names.argsort())
    first, *others = sources
    metadata = _match_sheet(_read_sheet(first), list(matrix.sample_names), matrix.source)
    matrix = matrix.take(columns=matrix.sample_names.get_indexer(metadata.index))
    metadata = _add_columns(metadata.set_axis(matrix.sample_names), matrix.source, others)
    if embedded := [c for c in matrix.samples if find_column(metadata, str(c)) is None]:
        metadata = metadata.join(matrix.samples[embedded])
    return replace(matrix, samples=metadata)


def _match_sheet(sheet: _Sheet, names: list[str], source: str) -> pd.DataFrame:
    """Return the sheet's rows for `names`, sorted and indexed by those."""
    candidates = sheet.iterate_keys()
    key, keys = next(candidates)
    primary = key
    sources = f"{source} and {sheet.source}"
    pairs = match_names(names, list(filter(None, set(keys))), sources)
    # The sheet's own names stand if any is exact. Their inexact matches yield only to exact ones,
    # since a column of patients would also match the patients' other samples.
    is_row_number = key == _UNNAMED and sheet.has_row_numbers()
    has_exact_match = not is_row_number and any(name == match for name, match in pairs.items())
    if len(pairs) < len(names) and not has_exact_match:
        is_exact_only = bool(pairs)
        for other_key, other_keys in candidates:
            usable = set(other_keys) & set(names) if is_exact_only else filter(None, other_keys)
            other_pairs = match_names(names, list(usable), sources)
            if len(other_pairs) > len(pairs):
                key, keys, pairs = other_key, other_keys, other_pairs
    if not pairs and (problem := _find_rounded_ids(sheet)):
        raise InputError(f"{sources} have no sample in common. In {sheet.source}, {problem}")
    if key != primary or key == _CHIP_KEY:
        log_event("matched", sheet.source, f"samples are named by {key!r}")
    table = sheet.to_frame(keys, omitted=key if key == primary else "sample")
    log_matches(pairs, names, table.index, (source, sheet.source))
    matched = sorted(pairs)
    rows = table.index.get_indexer([pairs[name] for name in matched])
    return table.take(rows).set_axis(pd.Index(matched, dtype=object))


def _add_columns(metadata: pd.DataFrame, source: str, others: list[Source]) -> pd.DataFrame:
    """Add each sheet's columns. A column that exists already only has its blanks filled."""
    for sheet in map(_read_sheet, others):
        table = _match_sheet(sheet, list(metadata.index), source).reindex(metadata.index)
        for name, column in table.items():
            if (existing := find_column(metadata, name)) is not None:
                name, current = existing, metadata[existing].astype("str")
                conflicts = current.notna() & column.notna() & (current != column.astype("str"))
                description = (
                    f"samples whose {name!r} differs from the earlier sheet, which is used"
                )
                log_items("warning", sheet.source, description, metadata.index[conflicts])
                column = current.fillna(column.astype("str"))
            metadata = metadata.assign(**{name: column})
    return metadata


def _read_sheet(source: Source) -> _Sheet:
    label = get_source_name(source, "sample sheet")
    if is_anndata(source):
        table = load_frame(source.obs).rename_axis("sample")
    elif isinstance(source, pd.DataFrame | pl.DataFrame):
        table = source.to_pandas() if isinstance(source, pl.DataFrame) else source
    elif not is_path(source) or (table := read_embedded_samples(source)) is None:
        table = read_table(source, "sample sheet", header_words=(*_KEY_COLUMNS, *SLIDE_COLUMNS))
    table = gdc.reduce_to_samples(table, label)
    if not len(table):
        raise InputError(f"{label} lists no samples. Give a header, then one row a sample.")
    has_index = not table.index.equals(pd.RangeIndex(len(table))) or table.index.name is not None
    if has_index and table.index.name not in table.columns:
        is_unnamed = table.index.names == [None]
        table = table.reset_index(names=_UNNAMED if is_unnamed else None, allow_duplicates=True)
    columns = dict(zip(list_column_names(table), (c for _, c in table.items()), strict=True))
    categorical = frozenset(name for name, column in columns.items() if column.dtype == "category")
    sheet = _Sheet(label, {name: list_text_values(c) for name, c in columns.items()}, categorical)
    if problem := _find_rounded_ids(sheet):
        log_event("warning", label, problem)
    return sheet


def _find_rounded_ids(sheet: _Sheet) -> str | None:
    problems = (describe_rounded_ids(name, values) for name, values in sheet.columns.items())
    return next(filter(None, problems), None)


def _is_key(values: list[str]) -> bool:
    """Whether the values that are not blank are unique."""
    names = [value for value in values if value.lower() not in MISSING_LABELS]
    return len(set(names)) == len(names) > 0
