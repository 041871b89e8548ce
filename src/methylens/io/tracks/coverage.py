"""Reads (BAM) and signal (bigWig) over intervals, which are 0-based and half-open."""

import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from methylens.io.files import read_prefix
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, import_extra
from methylens.runtime.jit import kernel

HAS_PYBIGWIG = find_spec("pyBigWig") is not None
BATCH_RECORDS = 1 << 16
# A query costs about as much as reading this many bases, so shorter gaps are read through.
MIN_SKIPPED_BASES = 4_096
DUPLICATE_OR_FAILED = 0x400 | 0x200

TrackFormat = Literal["BAM", "bigWig", "BED"]

_FORMATS: dict[bytes, TrackFormat] = {
    b"BAM\1": "BAM",
    b"\x26\xfc\x8f\x88": "bigWig",
    b"\x88\x8f\xfc\x26": "bigWig",
}
_UNSUPPORTED = {
    b"CRAM": "CRAM. Convert it with `samtools view -b`",
    b"@HD\t": "SAM. Convert it with `samtools sort -o FILE.bam`",
    b"\xeb\xf2\x89\x87": "bigBed. Convert it with UCSC's bigBedToBed",
}


def detect_track_format(path: Path) -> TrackFormat:
    """The format of a track, by its content."""
    magic = read_prefix(path, 4)
    if magic in _UNSUPPORTED:
        raise InputError(f"{path.name} is {_UNSUPPORTED[magic]}, as tracks are BAM, bigWig or BED.")
    return _FORMATS.get(magic, "BED")


def read_bam_sizes(path: Path) -> dict[str, int]:
    with _open_bam(path) as bam:
        return dict(zip(bam.references, bam.lengths, strict=True))


def count_reads(path: Path, chrom: str, starts: IntArray, ends: IntArray) -> tuple[IntArray, int]:
    """The reads that overlap each interval, and the mapped reads on the chromosome.

    As in `bedtools multicov`, duplicates and reads that failed quality control do not count.
    """
    read_starts, read_ends = array("q"), array("q")
    unmapped = 0
    with _open_bam(path) as bam:
        for read in bam.fetch(chrom):
            if not read.flag & DUPLICATE_OR_FAILED:
                left, right = read.reference_start, read.reference_end
                read_starts.append(left)
                # An unmapped read is stored at its mate's position, and covers that one base.
                read_ends.append(right or left + 1)
                unmapped += right is None
    started = np.searchsorted(np.sort(read_starts), ends, side="left")
    return started - np.searchsorted(np.sort(read_ends), starts, side="right"), len(
        read_starts
    ) - unmapped


@contextmanager
def _open_bam(path: Path) -> Iterator[Any]:
    pysam = import_extra("pysam", "bam", f"Reading {path.name}")
    pysam.set_verbosity(0)
    try:
        with pysam.AlignmentFile(str(path), "rb") as bam:
            if not bam.has_index():
                raise InputError(
                    f"{path.name} has no index (.bai or .csi) beside it. Make one with "
                    f"`samtools index {path.name}`, after `samtools sort` if it is not sorted."
                )
            yield bam
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path.name} or its index is truncated or corrupt ({error}). Copy the file again, and "
            "run `samtools index` on it."
        ) from error


def read_bigwig_header(path: Path) -> tuple[dict[str, int], dict[str, float]]:
    """The chromosome lengths, and the `sum` and `min` of the signal over the whole file."""
    with _open_bigwig(path) as scanner, path.open("rb") as file:
        # oxbow does not expose the total summary, whose offset is at byte 44 of the header.
        byte_order = "<" if file.read(44).startswith(b"\x26") else ">"
        (summary_offset,) = struct.unpack(f"{byte_order}Q", file.read(8))
        file.seek(summary_offset)
        _, minimum, _, total = struct.unpack(f"{byte_order}Qddd", file.read(32))
        summary = {"min": minimum, "sum": total} if summary_offset else {}
        return dict(scanner.chrom_sizes()), summary


def sum_signal(
    path: Path, chrom: str, starts: IntArray, ends: IntArray
) -> tuple[FloatArray, FloatArray]:
    """The sum of the signal over each interval's bases, and how many of those have a value.

    Each base is read once, however many intervals hold it, and long gaps are skipped.
    """
    edges, first, last, is_covered = index_interval_edges(starts, ends)
    spans = edges[np.flatnonzero(np.diff(is_covered, prepend=False))]
    is_short_gap = spans[2::2] - spans[1:-1:2] < MIN_SKIPPED_BASES
    spans = np.delete(spans, 1 + np.flatnonzero(is_short_gap.repeat(2)))
    totals = np.zeros((len(edges), 2))
    with _open_bigwig(path) as scanner:
        size = dict(scanner.chrom_sizes())[chrom]
        ranges = [(a, b) for a, b in spans.clip(0, size).reshape(-1, 2).tolist() if a < b]
        for start, end, records in _iterate_records(scanner, path, chrom, ranges):
            _accumulate_records(*records, start, end, edges, totals)
    cumulative = totals.cumsum(axis=0)
    sums, covered = (cumulative[last] - cumulative[first]).T
    return sums, covered


def _iterate_records(
    scanner: Any, path: Path, chrom: str, ranges: list[tuple[int, int]]
) -> Iterator[tuple[int, int, tuple[Any, Any, Any]]]:
    """Yield each range with batches of its starts, ends and values.

    pyBigWig reads per-base scores ten times as fast as oxbow, but has wheels only for Linux.
    """
    if not HAS_PYBIGWIG:
        for start, end in ranges:
            for batch in scanner.scan_query(f"{chrom}:[{start},{end})", batch_size=BATCH_RECORDS):
                lefts, rights, values = (batch[x].to_numpy() for x in ("start", "end", "value"))
                yield start, end, (lefts, rights, values)
        return
    import pyBigWig

    with pyBigWig.open(str(path.absolute())) as file:
        for start, end in ranges:
            for left in range(start, end, BATCH_RECORDS):
                bounds = np.arange(left, min(left + BATCH_RECORDS, end) + 1, dtype=np.uint32)
                values = file.values(chrom, left, int(bounds[-1]), numpy=bool(pyBigWig.numpy))
                yield start, end, (bounds[:-1], bounds[1:], np.asarray(values, np.float32))


def index_interval_edges(
    starts: IntArray, ends: IntArray
) -> tuple[IntArray, IntArray, IntArray, BoolArray]:
    """Return the sorted distinct edges, the edge index of each start and of each end, and
    whether any interval covers the bases after each edge.
    """
    edges, inverse = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    first, last = inverse.reshape(2, -1)
    opened, closed = (np.bincount(side, minlength=len(edges)) for side in (first, last))
    return edges, first, last, np.cumsum(opened - closed) > 0


@kernel
def _accumulate_records(
    starts: IntArray,
    ends: IntArray,
    values: FloatArray,
    low: int,
    high: int,
    edges: IntArray,
    totals: FloatArray,
) -> None:
    """Add each base in [`low`, `high`), as its value and a count, to the next edge's row."""
    edge = -1
    for record in range(len(values)):
        position = np.maximum(np.int64(starts[record]), low)
        end = np.minimum(np.int64(ends[record]), high)
        while position < end and abs(values[record]) < np.inf:
            if edge < 1 or not edges[edge - 1] <= position < edges[edge]:
                edge = int(np.searchsorted(edges, position, side="right"))
            length = min(end, edges[edge]) - position
            totals[edge, 0] += length * np.float64(values[record])
            totals[edge, 1] += length
            position += length


@contextmanager
def _open_bigwig(path: Path) -> Iterator[Any]:
    from oxbow.oxbow import PyBigWigScanner

    try:
        yield PyBigWigScanner(str(path), fields=["start", "end", "value"])
    except BaseException as error:
        # oxbow raises plain `Exception`, or a Rust panic, which is only a `BaseException`.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{path.name} is truncated, corrupt or compressed twice ({error}). "
            "Download or unpack it again."
        ) from error
