"""A download from the Genomic Data Commons: one file a sample, named in a sample sheet."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from methylens.data.columns import find_column, list_text_values
from methylens.data.labels import MISSING_LABELS
from methylens.data.matching import derive_sample_name, parse_barcode
from methylens.data.matrix import Matrix
from methylens.io.files import iterate_line_blocks, read_text
from methylens.io.formats.base import InputFile
from methylens.io.formats.collection import SampleCollection
from methylens.io.formats.delimited import parse_delimited
from methylens.io.tables import read_table
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event, log_items

CLINICAL_KEYS = (
    *("samples.submitter_id", "sample_submitter_id", "cases.submitter_id", "case_submitter_id"),
)

_CLINICAL_PLACEHOLDERS = MISSING_LABELS | {"not reported", "unknown", "not allowed to collect"}
_FILE, _SAMPLE, _CASE = "File Name", "Sample ID", "Case ID"
_FILE_PATTERNS = {
    "methylation": re.compile(r"(level3betas|HumanMethylation.*gdc_hg38)\.txt(\.gz)?$"),
    "expression": re.compile(r"(star_gene_counts\.tsv|htseq\.counts)(\.gz)?$"),
}
_SHEET_GLOBS = ("gdc_sample_sheet*", "metadata*.json*")


@dataclass
class _Download:
    """The files of one data type, by sample."""

    samples: pd.DataFrame
    paths: dict[str, Path]
    longest: Matrix | None = None

    def read_sample(self, sample: str) -> Matrix:
        path = self.paths[sample]
        matrix = parse_delimited(iterate_line_blocks(path), path.name, is_transposed=False)
        if matrix.shape[1] > 1:
            raise InputError(f"{path.name} does not have the GDC's layout. Download it again.")
        shorter, longer = sorted([matrix, self.longest or matrix], key=lambda item: item.shape[0])
        start = longer.feature_names[: shorter.shape[0]]
        if shorter.shape[0] < longer.shape[0] and start.equals(shorter.feature_names):
            raise InputError(
                f"{shorter.source} is truncated: it has the first {shorter.shape[0]:,} of the "
                f"{longer.shape[0]:,} rows of {longer.source}. Download it again."
            )
        self.longest = longer
        return replace(matrix, samples=self.samples.loc[[sample]])


def is_gdc_file(path: Path) -> bool:
    return any(pattern.search(path.name) for pattern in _FILE_PATTERNS.values())


def open_download(
    source: str, paths: list[Path], sheet_directories: list[Path], data_type: str
) -> SampleCollection:
    """Name `paths` by the sample sheets in the first of `sheet_directories` that lists them."""
    by_type = {
        name: matches
        for name, pattern in _FILE_PATTERNS.items()
        if (matches := {path.name: path for path in paths if pattern.search(path.name)})
    }
    if data_type not in by_type:
        if len(by_type) > 1:
            log_event(
                "warning", source, "read its methylation; set `data` to expression for counts"
            )
        data_type = next(iter(by_type))
    files = by_type[data_type]
    sheet = _find_sheet(sheet_directories, list(files))
    sheet = sheet[sheet[_FILE].map(_FILE_PATTERNS[data_type].search).notna()]
    is_present = sheet[_FILE].isin(files)
    absent = sheet[_FILE][~is_present]
    log_items("warning", source, "files in the sample sheet but not here", absent)
    unlisted = sorted(set(files) - set(sheet[_FILE]))
    description = "files named by their identifiers, as no gdc_sample_sheet.tsv here lists them"
    log_items("warning", source, description, unlisted)
    extra = pd.DataFrame(
        {_FILE: unlisted, _SAMPLE: map(derive_sample_name, unlisted)}, dtype=object
    )
    sheet = pd.concat([sheet[is_present].astype(object), extra])
    samples = _select_first_files(sheet, source).set_index(_SAMPLE)
    download = _Download(samples, {name: files[file] for name, file in samples[_FILE].items()})
    return SampleCollection(source, list(samples.index), download.read_sample)


def is_gdc_sheet(table: pd.DataFrame) -> bool:
    return {_FILE, _SAMPLE, _CASE} <= set(table.columns)


def reduce_to_samples(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Return one row a sample or case of a GDC sample sheet or clinical file; others unchanged."""
    if is_gdc_sheet(table):
        return _select_first_files(table, source)
    if (key := find_column(table, *CLINICAL_KEYS)) is None:
        return table
    # A clinical file has one row for each treatment of a case.
    cases: dict[str, list[set[str]]] = {}
    columns = [list_text_values(column) for _, column in table.items()]
    for name, *row in zip(list_text_values(table[key]), *columns, strict=True):
        fields = cases.setdefault(name, [set() for _ in row])
        for values, value in zip(fields, row, strict=True):
            if value.lower() not in _CLINICAL_PLACEHOLDERS:
                values.add(value)
    if count := len(table) - len(cases):
        description = f"rows merged with another of the same {key!r}, values joined by '; '"
        log_event("converted", source, description, count=count)
    rows = [["; ".join(sorted(values)) for values in fields] for fields in cases.values()]
    return pd.DataFrame(rows, columns=table.columns)


def _select_first_files(sheet: pd.DataFrame, source: str) -> pd.DataFrame:
    """Reduce a sheet of files to one row a sample: that of its first file by name."""
    sheet = sheet.assign(**{_SAMPLE: sheet[_SAMPLE].str.split(",").str[0]})
    sheet = sheet.sort_values([_SAMPLE, _FILE])
    is_extra = sheet[_SAMPLE].duplicated() & (sheet[_SAMPLE] != "")
    log_items("dropped", source, "files after a sample's first by name", sheet[_FILE][is_extra])
    return sheet[~is_extra].reset_index(drop=True)


def is_cart(file: InputFile) -> bool:
    """Whether a file is the JSON metadata of a cart."""
    return file.prefix.lstrip().startswith(b"[") and b'"associated_entities"' in file.prefix


def read_cart(file: InputFile) -> pd.DataFrame:
    """Return a cart's metadata, with the columns of a sample sheet."""
    try:
        entries = [
            (entry["file_name"], entry["associated_entities"][0]["entity_submitter_id"])
            for entry in json.loads(read_text(file.path))
        ]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{file.label} is not a cart's complete metadata. Download it, or the sample sheet, "
            "again."
        ) from error
    rows = [(path, name, (parse_barcode(name) or [""])[0]) for path, name in entries]
    return pd.DataFrame(rows, columns=[_FILE, _SAMPLE, _CASE])


def _find_sheet(directories: list[Path], names: list[str]) -> pd.DataFrame:
    for pattern in _SHEET_GLOBS:
        for directory in directories:
            tables = [
                _read_sheet(path) for path in sorted(directory.glob(pattern)) if path.is_file()
            ]
            if matches := [s for s in tables if is_gdc_sheet(s) and s[_FILE].isin(names).any()]:
                return pd.concat(matches).drop_duplicates(_FILE)
    return pd.DataFrame({_FILE: [], _SAMPLE: []}, dtype=object)


def _read_sheet(path: Path) -> pd.DataFrame:
    if ".json" in path.suffixes:
        return read_cart(InputFile(path))
    return read_table(path, "sample sheet", header_words=[_FILE])
