"""BED files, and overlaps of points with intervals.

Intervals are 0-based and half-open, as in BED. Points are 1-based, as in a manifest.
"""

import numpy as np
import pandas as pd
import polars as pl

from methylens.annotation.builds import normalize_chromosomes, parse_build, resolve_build
from methylens.annotation.records import get_field, parse_integer, raise_if_any_row, to_records
from methylens.config.types import Source
from methylens.data.columns import find_column, to_text_column
from methylens.io.tables import get_source_name, parse_numeric_column, read_table
from methylens.runtime.arrays import Array, BoolArray, IntArray
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event

CHROM_STRIDE = 1 << 40
COORDINATE_COLUMNS = (
    ("chrom", "chr", "chromosome", "seqnames"),
    ("start", "chromStart"),
    ("end", "chromEnd", "stop"),
)
_ONE_BASED_MARKERS = ("n_probes", "seqnames", "width", "p", "p value", "q")
"""Tables of tested regions, and those of R's GRanges, are 1-based and inclusive."""
MAX_REGION_Q = 0.05


def read_bed(source: Source) -> pd.DataFrame:
    """Return the chrom, start, end, name and signal of each row of a BED-like file or DataFrame.

    The signal is a peak file's signalValue or a bedGraph's value, and otherwise 1. Of the table of
    `methylens regions`, the significant rows are read. `.attrs["build"]` is the build, where the
    chromosome ends or the file's name tell.
    """
    label = get_source_name(source, "intervals")
    table = named = read_table(source, "intervals", header=False)
    if len(table) and not isinstance(table.columns[0], str):
        named = table.iloc[1:].set_axis(list(table.iloc[0]), axis=1)
    if not (find_coordinate_columns(named) and find_column(named, *_ONE_BASED_MARKERS)):
        return _parse_intervals(to_records(table, label), label)
    if find_column(named, "n_probes") and (q_column := find_column(named, "q")):
        q = parse_numeric_column(named[q_column], source=label)
        named = named[(q < MAX_REGION_Q) & is_marked_significant(named)]
        if named.empty:
            raise InputError(f"{label} has no significant region. Give a BED file of those to use.")
        log_event("read", label, "significant regions", count=len(named))
    return extract_intervals(named, label)


def is_marked_significant(table: pd.DataFrame) -> pd.Series | bool:
    """Return the column `significant`, in which our tables add a threshold on delta beta to q."""
    column = find_column(table, "significant")
    if not (column and find_column(table, "q")):
        return True
    return ~to_text_column(table[column]).str.lower().isin(["false", "0"])


def find_coordinate_columns(table: pd.DataFrame) -> list[str] | None:
    """Return the table's columns of chromosome, start and end, if it has all three."""
    columns = [column for names in COORDINATE_COLUMNS if (column := find_column(table, *names))]
    return columns if len(columns) == len(COORDINATE_COLUMNS) else None


def extract_intervals(table: pd.DataFrame, label: str) -> pd.DataFrame:
    """Return the interval of each row of a table with coordinate columns, as `read_bed` does."""
    coordinates = table[find_coordinate_columns(table)].astype(str)
    intervals = _parse_intervals(to_records(coordinates, label), label)
    if find_column(table, *_ONE_BASED_MARKERS) and not find_column(table, "chromStart"):
        intervals["start"] = (intervals["start"] - 1).clip(lower=0)
    return intervals


def _parse_intervals(records: pl.DataFrame, label: str) -> pd.DataFrame:
    last_record = records["fields"][-1].to_list()
    # Tables from UCSC's database start with an index column called `bin`.
    offset = int(
        len(last_record) > 3 and last_record[0].isdigit() and last_record[1].startswith("chr")
    )
    chrom, start, end, name = (get_field(offset + index) for index in range(4))
    table = records.select(
        "line_number",
        chrom=chrom,
        start=parse_integer(start),
        end=parse_integer(end),
        name=name,
        signal=_get_signal(records, len(last_record)),
    )
    is_valid = (pl.col("start") >= 0) & (pl.col("end") >= pl.col("start"))
    raise_if_any_row(
        table.filter(~is_valid.fill_null(False)),
        label,
        "does not give a chromosome, a start and an end that is no smaller",
        "Give a BED file, whose coordinates have no thousands separators.",
    )
    table = table.with_columns(normalize_chromosomes(table["chrom"])).drop("line_number")
    intervals = table.to_pandas()
    intervals.attrs["build"] = resolve_build(table, "end", parse_build(label), label)
    return intervals


def _get_signal(records: pl.DataFrame, width: int) -> pl.Expr:
    value = get_field(3 if width == 4 else 6).cast(pl.Float64, strict=False)
    # BED9 is as wide as broadPeak, but its seventh field is a position in the interval.
    is_thick_start = value.is_between(
        parse_integer(get_field(1)), parse_integer(get_field(2))
    ).all()
    is_signal = records.select(value.is_not_null().all() & ~is_thick_start).item()
    return value if width in (4, 9, 10) and is_signal else pl.lit(1.0)


def find_overlaps(points: pd.DataFrame, intervals: pd.DataFrame) -> tuple[IntArray, IntArray]:
    """Return the row indices of each overlapping point and interval, in order of interval.

    `points` has chrom and position, and `intervals` has chrom, start and end. Points with no
    position overlap nothing.
    """
    order, start_indices, stop_indices = _locate_intervals(points, intervals)
    interval_indices = np.repeat(np.arange(len(intervals)), stop_indices - start_indices)
    return order[expand_ranges(start_indices, stop_indices)], interval_indices


def expand_ranges(starts: IntArray, stops: IntArray) -> IntArray:
    """Return the concatenated indices of half-open ranges."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)


def is_in_intervals(points: pd.DataFrame, intervals: pd.DataFrame) -> BoolArray:
    """Whether each point lies in any interval. The columns are as for `find_overlaps`."""
    order, start_indices, stop_indices = _locate_intervals(points, intervals)
    bin_count = len(points) + 1
    depth = np.cumsum(
        np.bincount(start_indices, minlength=bin_count)
        - np.bincount(stop_indices, minlength=bin_count)
    )
    is_covered = np.empty(len(points), bool)
    is_covered[order] = depth[:-1] > 0
    return is_covered


def _locate_intervals(
    points: pd.DataFrame, intervals: pd.DataFrame
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the genomic order of the points, and each interval's index range in that order."""
    chroms, keys = np.sort(points["chrom"].dropna().unique()), encode_positions(points)
    order = np.argsort(keys)
    keys = keys[order]
    chrom_codes = pd.Index(chroms).get_indexer(intervals["chrom"])
    chrom_codes[chrom_codes < 0] = len(chroms)
    start_indices, stop_indices = (
        np.searchsorted(keys, _combine_codes(chrom_codes, intervals[bound].to_numpy(np.int64)))
        for bound in ("start", "end")
    )
    return order, start_indices, np.maximum(start_indices, stop_indices)


def encode_positions(points: pd.DataFrame) -> IntArray:
    """Return one integer for each chrom and position, in genomic order; -1 where one is missing."""
    codes = pd.factorize(points["chrom"], sort=True)[0]
    position = points["position"].to_numpy(float, na_value=np.nan)
    coordinates = _combine_codes(codes, np.nan_to_num(position) - 1)
    return np.where((codes < 0) | np.isnan(position), -1, coordinates)


def _combine_codes(codes: IntArray, offsets: Array) -> IntArray:
    return codes.astype(np.int64) * CHROM_STRIDE + offsets.clip(0).astype(np.int64)
