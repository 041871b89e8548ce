"""The segments of a transcript, named by its own strand."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.runtime.arrays import BoolArray, FloatArray, IntArray

SEGMENTS = (
    "TSS1500",
    "TSS200",
    "UTR5",
    "CDS",
    "UTR3",
    "transcript",
    "exons",
    "introns",
    "first_exon",
    "last_exon",
    "single_exon",
    "first_intron",
    "last_intron",
    "single_intron",
)

type _Intervals = tuple[IntArray, IntArray, IntArray]


@dataclass(frozen=True)
class Segments:
    """Each segment of each transcript, as genomic intervals.

    `intervals` has row (of the transcript), segment (index in `SEGMENTS`), chrom, start and end,
    0-based and half-open. A segment that a transcript lacks has no interval.
    """

    intervals: pd.DataFrame
    forward: BoolArray

    @property
    def transcript_count(self) -> int:
        return len(self.forward)

    def get_intervals(self, segment: str) -> pd.DataFrame:
        return self.intervals[self.intervals["segment"] == SEGMENTS.index(segment)]

    def group_by_chromosome(self) -> dict[str, IntArray]:
        """Return the row indices in `intervals` of each chromosome."""
        return dict(self.intervals.groupby("chrom", observed=True).indices)

    def sum_intervals(self, values: FloatArray) -> FloatArray:
        """Sum a value of each interval into transcripts x segments; NaN for an absent segment."""
        flat_indices = (
            self.intervals["row"].to_numpy() * len(SEGMENTS) + self.intervals["segment"].to_numpy()
        )
        size = self.transcript_count * len(SEGMENTS)
        sums = np.where(
            np.bincount(flat_indices, minlength=size),
            np.bincount(flat_indices, values, size),
            np.nan,
        )
        return sums.reshape(self.transcript_count, len(SEGMENTS))

    def get_lengths(self) -> FloatArray:
        return self.sum_intervals((self.intervals["end"] - self.intervals["start"]).to_numpy())


def build_segments(
    transcripts: pd.DataFrame, row: IntArray, starts: IntArray, ends: IntArray
) -> Segments:
    """Split `transcripts` (chrom, strand, start, end, cds_start, cds_end) into `SEGMENTS`.

    `row`, `starts` and `ends` give each exon's transcript and range. TSS200 is the 200 bases before
    the start and TSS1500 the 1,300 before those, as on Illumina's arrays. UTR5, CDS and UTR3 are
    exonic, and a non-coding transcript has none of them. An only exon or intron is also the first
    and the last.
    """
    order = np.lexsort((starts, row))
    exons = tuple(np.asarray(array, np.int64)[order] for array in (row, starts, ends))
    forward = (transcripts["strand"] != "-").to_numpy(bool)
    by_segment = dict(_iterate_segments(transcripts, forward, (exons[0], exons[1], exons[2])))
    rows, low, high = (
        np.concatenate([by_segment[name][index] for name in SEGMENTS]) for index in range(3)
    )
    segment = np.repeat(np.arange(len(SEGMENTS)), [len(by_segment[name][0]) for name in SEGMENTS])
    low = low.clip(0)
    keep_mask = high > low
    intervals = pd.DataFrame(
        {
            "row": rows[keep_mask],
            "segment": segment[keep_mask],
            "chrom": pd.Categorical(transcripts["chrom"])[rows[keep_mask]],
            "start": low[keep_mask],
            "end": high[keep_mask],
        }
    )
    return Segments(intervals, forward)


def _iterate_segments(
    transcripts: pd.DataFrame, forward: BoolArray, exons: _Intervals
) -> Iterator[tuple[str, _Intervals]]:
    start, end, cds_start, cds_end = (
        transcripts[name].to_numpy(np.int64) for name in ("start", "end", "cds_start", "cds_end")
    )
    transcript_indices = np.arange(len(transcripts))
    for name, near, far in (("TSS1500", 200, 1500), ("TSS200", 0, 200)):
        low = np.where(forward, start - far, end + near)
        yield name, (transcript_indices, low, low + far - near)
    yield "transcript", (transcript_indices, start, end)

    coding = _filter_intervals(exons, (cds_end > cds_start)[exons[0]])
    yield "CDS", _clip_intervals(coding, cds_start, cds_end)
    for name, on_left in (("UTR5", forward), ("UTR3", ~forward)):
        low, high = np.where(on_left, start, cds_end), np.where(on_left, cds_start, end)
        yield name, _clip_intervals(coding, low, high)

    row, exon_starts, exon_ends = exons
    is_intron = (row[1:] == row[:-1]) & (exon_starts[1:] > exon_ends[:-1])
    for name, intervals in (
        ("exon", exons),
        ("intron", _filter_intervals((row[1:], exon_ends[:-1], exon_starts[1:]), is_intron)),
    ):
        interval_rows = intervals[0]
        leftmost, rightmost = (
            np.diff(interval_rows, prepend=-1) != 0,
            np.diff(interval_rows, append=-1) != 0,
        )
        yield f"{name}s", intervals
        yield (
            f"first_{name}",
            _filter_intervals(intervals, np.where(forward[interval_rows], leftmost, rightmost)),
        )
        yield (
            f"last_{name}",
            _filter_intervals(intervals, np.where(forward[interval_rows], rightmost, leftmost)),
        )
        yield f"single_{name}", _filter_intervals(intervals, leftmost & rightmost)


def _filter_intervals(intervals: _Intervals, keep_mask: BoolArray) -> _Intervals:
    return intervals[0][keep_mask], intervals[1][keep_mask], intervals[2][keep_mask]


def _clip_intervals(intervals: _Intervals, low: IntArray, high: IntArray) -> _Intervals:
    row, starts, ends = intervals
    return row, np.maximum(starts, low[row]), np.minimum(ends, high[row])
