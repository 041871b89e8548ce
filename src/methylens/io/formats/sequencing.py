"""Methylation calls from sequencing, one sample a file. Sites are named `chr1:10469`, 1-based."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl

from methylens.data.columns import to_pandas_text
from methylens.data.matching import derive_sample_name
from methylens.data.matrix import Matrix, Scale, create_matrix, create_name_frame
from methylens.data.platforms import NON_CPG_CONTEXT
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.memory import check_available_memory
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_event, log_items

LOW_COVERAGE = 5
BYTES_PER_SITE = 250

_NOT_DATA = r"^(#|```|track\b|browser\b|chrBase\b|(?i:chr|chrom|chromosome)\W+[A-Za-z]|[\s,;]*$)"
_CHROM = r"(?:chr\S+|\d{1,2}|[XYZW]|MT?|[A-Z]{2}_?\d{6}\.\d\d?)"
_DATA_LINE = r'\w"?[\s,;]+"?\d[\d.eE+]*"?[\s,;]+\S.*[\s,;]"?-?(\d|inf)'
_CALL_START = rf'(?m)^([^\s,;]+[\t ,;]+)?\W*{_CHROM}"?[\t ,;]+"?\d'.encode()
_METHYL_CYTOSINE = ("m", "C", "5mC")
# MethylDackel states the context and the metric in its track line and in the file's name.
_UNUSABLE = {
    "holds calls that are not in CpG context": (
        r"\b(CHG|CHH)( merged)? (methylation|logit)",
        r"_(CHG|CHH)(\.\w+)?\.(bedGraph|methylKit)|^(CHG|CHH|Non_CpG)_(context|C?T?O[TB])_|\.GpC[._]",
    ),
    "holds coverage, not methylation": (r"methylation counts", r"_CpG\.counts\.bedGraph"),
}
_LOGIT = (r"logit transformed", r"\.logit\.bedGraph")


@dataclass(frozen=True)
class _CallFormat:
    """The pattern of a line, and the index of the field that holds each part of a call."""

    name: str
    line: str
    columns: dict[str, int]
    is_generic: bool = False
    """Whether other tables match `line` too, so that only consistent numbers identify it."""

    def build_pattern(self, chromosome: str) -> str:
        # R writes 100000 as 1e+05.
        line = self.line.replace(_CHROM, chromosome).replace(r"\d+", r"\d+(\.\d+)?([eE]\+?\d+)?")
        return f"^{line}$"


_BED = rf"{_CHROM} \d+ \d+ \S+ \d+ [-+.] \d+ \d+ [\d,]+ \d+ \S+"
_INTERVAL = {"chrom": 0, "start": 1, "end": 2}
_COVERAGE = rf"{_CHROM} \d+ \d+ [\d.eE+-]+ \d+ \d+"
_COUNTS = {**_INTERVAL, "percent": 3, "methylated": 4, "unmethylated": 5}
_FORMATS = (
    _CallFormat(
        "bedMethyl", rf"{_BED}( \d+){{7}}", {**_INTERVAL, "code": 3, "reads": 9, "methylated": 11}
    ),
    _CallFormat(
        "bedMethyl", rf"{_BED}( \S+)*", {**_INTERVAL, "context": 3, "reads": 9, "percent": 10}
    ),
    _CallFormat("coverage", _COVERAGE, _COUNTS),
    _CallFormat("coverage", rf"{_COVERAGE}( \S+)+", {**_COUNTS, "context": 6}, is_generic=True),
    _CallFormat(
        "cytosine report",
        rf"{_CHROM} \d+ [-+] \d+ \d+ C[pGHN][GHN]?( \w+)*",
        {"chrom": 0, "start": 1, "methylated": 3, "unmethylated": 4, "context": 5},
    ),
    _CallFormat(
        "methylKit",
        rf"\S+ {_CHROM} \d+ [FR+-] \d+ [\d.]+ [\d.]+",
        {"chrom": 1, "start": 2, "reads": 4, "percent": 5},
    ),
    _CallFormat("bedGraph", rf"{_CHROM} \d+ \d+ ([\d.eE+-]+|-?inf)", {**_INTERVAL, "value": 3}),
)


def has_calls(file: InputFile) -> bool:
    return _detect_format(file.text_prefix) is not None


def find_unusable_reason(file: InputFile) -> str | None:
    """Return why a file of calls holds no CpG methylation, if its track line or name says so."""
    return next((reason for reason, marks in _UNUSABLE.items() if _is_marked(file, *marks)), None)


def read_calls(file: InputFile, options: ReadOptions) -> Matrix:
    source, call_format = file.label, _detect_format(file.text_prefix)
    assert call_format is not None
    if reason := find_unusable_reason(file):
        raise InputError(f"{source} {reason}. Give the file of CpG methylation levels.")
    chunks: list[pl.DataFrame] = []
    line_count = site_count = 0
    with show_progress(f"Reading {source}"):
        for block in file.iterate_blocks():
            lines = pl.Series([block.decode().removesuffix("\n")]).str.split("\n")[0]
            start = 0 if chunks else lines.str.contains(_DATA_LINE).arg_max() or 0
            log_items("dropped", source, "lines above the table", filter(None, lines[:start]))
            chunks.append(_parse_calls(lines[start:], call_format, source, line_count + start))
            line_count, site_count = line_count + len(lines), site_count + len(chunks[-1])
            hint = "Restrict it to the regions that you need."
            check_available_memory(site_count * BYTES_PER_SITE, f"Reading {source}", hint)
    calls = pl.concat(chunks)
    if not _has_merged_positions(file, call_format, calls):
        calls = calls.with_columns(pl.col("position") + (pl.col("span") > 0))  # BED is 0-based.
    calls = _select_cpg_methylation(calls, source)
    scale = None if "value" in call_format.columns else Scale.READ_COUNTS
    if scale is None and _is_marked(file, *_LOGIT):
        log_event("converted", source, "natural logits to betas")
        calls = calls.with_columns(value=1 / (1 + (-pl.col("value")).exp()))
        scale = Scale.READ_COUNTS
    calls = _filter_coverage(calls, source, options.min_coverage)
    log_event("read", source, f"methylation calls in {call_format.name} layout")
    aliases = {str(name): f"chr{name}" for name in [*range(1, 23), "X", "Y", "M"]} | {"MT": "chrM"}
    names = calls["chrom"].replace(aliases) + ":" + calls["position"].cast(pl.String)
    samples = create_name_frame([derive_sample_name(file.path.name)])
    features = pd.DataFrame(index=pd.Index(to_pandas_text(names)))
    matrix = create_matrix(calls["value"].to_numpy().reshape(-1, 1), features, samples, source)
    return replace(matrix, platform="bisulfite", scale=scale)


def _is_marked(file: InputFile, track_pattern: str, name_pattern: str) -> bool:
    """The track line decides if there is one with a description, and else the file's name."""
    prefix = file.prefix[:1000].replace(b"\0", b"").decode("ascii", errors="ignore")
    if track := re.search(r"track\b.*description.*methylation.*", prefix):
        return re.search(track_pattern, track[0]) is not None
    return re.search(name_pattern, file.path.name) is not None


def _has_merged_positions(file: InputFile, call_format: _CallFormat, calls: pl.DataFrame) -> bool:
    """Whether start and end are the 1-based cytosines of a CpG, as in Bismark's merged files.

    In a 0-based file of single cytosines, end is start + 1 too. But only there can two calls be
    adjacent, and only the merged files have percentages with six decimals.
    """
    if call_format.name != "coverage" or not (calls["span"] == 1).all():
        return False
    is_adjacent = (calls["position"].diff() == 1) & (calls["chrom"] == calls["chrom"].shift())
    if is_adjacent.any() or b"track" in file.text_prefix[:1000]:
        return False
    lines = _read_data_lines(file.text_prefix, 1000)
    decimals = lines.str.extract(r"^\S+ \S+ \S+ \d+\.(\d+) ").str.len_bytes().max()
    if isinstance(decimals, int) and decimals >= 6:
        return decimals == 6
    # Rounding has removed the evidence, which leaves only the file's name.
    if "merged_CpG" in file.path.name and "zero" not in file.path.name:
        return True
    description = (
        "starts are taken as 0-based; if this is the 1-based output of Bismark's --merge_CpG, "
        "put merged_CpG in its name"
    )
    log_event("warning", file.label, description)
    return False


def _read_data_lines(prefix: bytes, count: int) -> pl.Series:
    text = prefix[: 400 * count].decode(errors="ignore")
    lines = pl.Series(text.splitlines()[:count], dtype=pl.String)
    return _normalize_separators(lines.filter(~lines.str.contains(_NOT_DATA)))


def _detect_format(prefix: bytes) -> _CallFormat | None:
    """Return the format of most of the first lines, if they are calls at single sites."""
    if not re.search(_CALL_START, prefix[:20_000]):
        return None
    data = _read_data_lines(prefix, 50)
    # A table of positions with a header of sample names can have the same form.
    has_header = re.match(rb'(?i)[#"]?(chr|chrom|chromosome|seqnames)\W', prefix) is not None
    for call_format in _FORMATS:
        matches = data.filter(data.str.contains(call_format.build_pattern(_CHROM)))
        if 2 * len(matches) > len(data) and not (has_header and "value" in call_format.columns):
            check = _is_consistent if has_header or call_format.is_generic else _is_single_site
            if check(_split_fields(matches, call_format)).all():
                return call_format
    return None


def _normalize_separators(lines: pl.Series) -> pl.Series:
    """Separate fields by one space, and replace decimal commas by points."""
    lines = lines.str.strip_chars(" \t,;").str.replace_all('"', "", literal=True)
    if not lines.head(50).str.contains(r"[\t;]|\d \d").any():
        return lines.str.replace_all(", *", " ")
    return lines.str.replace_all(r"[\s;]+", " ").str.replace_all(r" (\d+),(\d+)( |$)", " $1.$2$3")


def _split_fields(lines: pl.Series, call_format: _CallFormat) -> pl.DataFrame:
    fields = lines.str.split_exact(" ", max(call_format.columns.values())).struct.unnest()
    return fields.select(
        pl.nth(index)
        .cast(pl.String if name in ("chrom", "code", "context") else pl.Float64, strict=False)
        .alias(name)
        for name, index in call_format.columns.items()
    )


def _is_single_site(calls: pl.DataFrame) -> pl.Series:
    return _get_span(calls).is_between(0, 3)


def _get_span(calls: pl.DataFrame) -> pl.Series:
    return calls.get_column("end", default=calls["start"]) - calls["start"]


def _is_consistent(calls: pl.DataFrame) -> pl.Series:
    """Return which lines hold every number, with a percentage that agrees with their counts."""
    checks = [pl.col(pl.Float64).is_not_null()]
    if "percent" in calls:
        checks.append(pl.col("percent").is_between(0, 100) | pl.col("percent").is_nan())
    if {"percent", "unmethylated"} <= set(calls.columns):
        expected = 100 * pl.col("methylated") / (pl.col("methylated") + pl.col("unmethylated"))
        checks.append(((expected - pl.col("percent")).abs() <= 1.01) | expected.is_nan())
    return calls.select(pl.all_horizontal(checks)).to_series() & _is_single_site(calls)


def _parse_calls(
    lines: pl.Series, call_format: _CallFormat, source: str, line_offset: int
) -> pl.DataFrame:
    indices = (~lines.str.contains(_NOT_DATA)).arg_true()
    data = _normalize_separators(lines.gather(indices))
    calls = _split_fields(data, call_format)
    is_valid = _is_consistent(calls) & data.str.contains(call_format.build_pattern(r"\S+"))
    if len(invalid := indices.filter(~is_valid.fill_null(False))):
        raise InputError(
            f"In {source}, line {line_offset + invalid[0] + 1:,} ({lines[invalid[0]][:80]!r}) is "
            f"not a call at one site in {call_format.name} layout. The file may be truncated; "
            "copy it again, or fix the line."
        )
    if "unmethylated" in calls:
        calls = calls.with_columns(reads=pl.col("methylated") + pl.col("unmethylated"))
    if "methylated" in calls:
        calls = calls.with_columns(value=pl.col("methylated") / pl.col("reads"))
    elif "percent" in calls:
        calls = calls.with_columns(value=pl.col("percent") / 100)
    return calls.select(
        "chrom",
        pl.col("start").cast(pl.Int64).alias("position"),
        _get_span(calls).cast(pl.Int8).alias("span"),
        pl.col("value").cast(pl.Float32),
        *(name for name in ("reads", "code", "context") if name in calls),
    )


def _select_cpg_methylation(calls: pl.DataFrame, source: str) -> pl.DataFrame:
    for column, is_cpg in (("code", _is_cpg_code), ("context", _is_cpg_context)):
        if column in calls:
            others = sorted(label for label in calls[column].unique() if not is_cpg(label))
            calls = calls.filter(~pl.col(column).is_in(others)) if others else calls
            if calls.is_empty():
                raise InputError(
                    f"{source} has no calls of CpG methylation, only {format_examples(others)}. "
                    "Give the file that has."
                )
            log_items("dropped", source, "types of call other than CpG methylation", others)
    return calls


def _is_cpg_code(code: str) -> bool:
    """modkit writes the modification, and optionally a motif and the base's offset: `m,CG,0`."""
    modification, _, motif = code.partition(",")
    match = re.fullmatch(r"(\w+),(\d+)", motif)
    return modification in _METHYL_CYTOSINE and (
        not match or match[1].startswith("CG", int(match[2]))
    )


def _is_cpg_context(context: str) -> bool:
    return re.match(NON_CPG_CONTEXT, context) is None


def _filter_coverage(calls: pl.DataFrame, source: str, min_coverage: int) -> pl.DataFrame:
    if "reads" not in calls:
        return calls
    covered = calls.filter(pl.col("reads") >= min_coverage)
    if covered.is_empty():
        raise InputError(
            f"No site in {source} has {min_coverage:,} or more reads. Lower `min_coverage`."
        )
    if count := len(calls) - len(covered):
        log_event("dropped", source, f"sites with under {min_coverage:,} reads", count=count)
    count = int(np.count_nonzero(covered["reads"].to_numpy() < LOW_COVERAGE))
    if count > len(covered) / 10:
        description = (
            f"sites with under {LOW_COVERAGE} reads (`min_coverage` of convert drops them)"
        )
        log_event("warning", source, description, count=count)
    return covered
