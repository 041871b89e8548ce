"""Histone and conservation features, from the tracks that the user names."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.annotation.builds import normalize_chromosome
from methylens.annotation.intervals import read_bed
from methylens.annotation.segments import SEGMENTS, Segments
from methylens.config.tracks import TrackSources
from methylens.features.build_checks import BuildChecker
from methylens.features.table import FeatureBlock, FeatureInput
from methylens.io.files import resolve_path
from methylens.io.tracks.coverage import (
    count_reads,
    detect_track_format,
    read_bam_sizes,
    read_bigwig_header,
    sum_signal,
)
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.errors import InputError, ParameterError
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_event
from methylens.stats.metrics import divide_safely

PER_KILOBASE_PER_MILLION = 1e9


@dataclass(frozen=True)
class Track:
    """A checked file. `sizes` has its chromosomes as named in it; a BED file has `peaks`."""

    path: Path
    format: str
    sizes: Mapping[str, float]
    total: float = np.nan
    peaks: pd.DataFrame | None = None


type Tracks = dict[str, list[list[Track]]]
"""For each name, its replicates; for each replicate, its one or two conditions."""


def parse_track_option(
    option: TrackSources, parameter: str, max_file_count: int
) -> dict[str, list[list[Path]]]:
    """The files of each name, in order of name. A name that is given again adds a replicate."""
    if isinstance(option, Mapping):
        entries = [(str(name), _to_list(files)) for name, files in option.items()]
    else:
        entries = [_parse_entry(text) for text in _to_list(option or [])]
    paths_by_name: dict[str, list[list[Path]]] = {}
    for name, files in sorted(entries, key=str):
        replicates = paths_by_name.setdefault(name, [])
        replicates.append([resolve_path(file) for file in files])
        if not 1 <= len(files) <= max_file_count or len(files) != len(replicates[0]):
            form = "one file, or two for groups A and B," if max_file_count == 2 else "one file"
            raise ParameterError(
                parameter, f"{name} has {len(files)} files. Give {form} each time."
            )
    return paths_by_name


def _to_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _parse_entry(text: Any) -> tuple[str, list[Any]]:
    if not isinstance(text, str) or Path(text).is_file():
        return Path(text).name.partition(".")[0], [text]
    name, _, files = text.partition("=") if "=" in text else ("", "", text)
    return name.strip() or Path(files.split(",")[0]).name.partition(".")[0], files.split(",")


def open_tracks(paths_by_name: dict[str, list[list[Path]]], checker: BuildChecker) -> Tracks:
    """Check every file's format, index and build, before any is read in full."""
    return {
        name: [[_open_track(path, checker) for path in files] for files in replicates]
        for name, replicates in paths_by_name.items()
    }


def _open_track(path: Path, checker: BuildChecker) -> Track:
    file_format = detect_track_format(path)
    if file_format == "BED":
        peaks = read_bed(path)
        checker.check_build(path.name, peaks.attrs["build"])
        total = ((peaks["end"] - peaks["start"]) * peaks["signal"]).sum()
        track = Track(
            path, file_format, dict.fromkeys(peaks["chrom"].dropna(), np.inf), total, peaks
        )
    else:
        sizes, signal = (
            (read_bam_sizes(path), {}) if file_format == "BAM" else read_bigwig_header(path)
        )
        checker.check_track(path.name, sizes)
        # Log ratios have no library size to divide by.
        total = signal["sum"] if signal.get("min", -1) >= 0 else PER_KILOBASE_PER_MILLION
        track = Track(path.resolve(), file_format, sizes, total)
    checker.check_coverage(path.name, track.sizes)
    log_event("read", path.name, f"{file_format} track on {len(track.sizes):,} chromosomes")
    return track


def iterate_histone_blocks(
    segments: Segments, marks: Tracks, workers: Workers
) -> Iterator[FeatureBlock]:
    """Each condition's reads per kb per million, and their difference over their mean."""
    for mark, replicates in marks.items():
        densities = np.mean(
            [[_compute_density(segments, track, workers) for track in pair] for pair in replicates],
            axis=0,
        )
        measures, reversals = [mark], {}
        if len(densities) == 2:
            measures = a, b, difference = [f"{mark}_A", f"{mark}_B", f"{mark}_change"]
            reversals = {a: (1, b), b: (1, a), difference: (-1, difference)}
            change = divide_safely(
                densities[0] - densities[1], np.abs(densities).mean(axis=0), default=0.0
            )
            densities = np.concatenate([densities, [change]])
        source = FeatureInput("histone", f"{mark}={'FILE_A,FILE_B' if measures[1:] else 'FILE'}")
        for index, segment in enumerate(SEGMENTS):
            yield FeatureBlock(
                "histone", source, segment, measures, densities[:, :, index].T, reversals
            )


def iterate_conservation_blocks(
    segments: Segments, tracks: Tracks, workers: Workers
) -> Iterator[FeatureBlock]:
    """The mean score of each segment's bases that have one."""
    for name, replicates in tracks.items():
        sums, covered = np.sum(
            [measure_track(segments, t, workers)[:2] for (t,) in replicates], axis=0
        )
        means = divide_safely(
            segments.sum_intervals(np.nan_to_num(sums)),
            segments.sum_intervals(np.nan_to_num(covered)),
        )
        source = FeatureInput("conservation", f"{name}=FILE")
        for index, segment in enumerate(SEGMENTS):
            yield FeatureBlock("conservation", source, segment, [name], means[:, index : index + 1])


def _compute_density(segments: Segments, track: Track, workers: Workers) -> FloatArray:
    amounts, _, total = measure_track(segments, track, workers)
    if not total > 0:
        raise InputError(f"{track.path.name} holds no reads or signal. Check the file.")
    return (
        segments.sum_intervals(amounts) / segments.get_lengths() / total * PER_KILOBASE_PER_MILLION
    )


def measure_track(
    segments: Segments, track: Track, workers: Workers
) -> tuple[FloatArray, FloatArray, float]:
    """Return each interval's reads or summed signal, its covered bases, and the track's total.

    Intervals that the track does not cover are NaN.
    """
    starts, ends = (segments.intervals[edge].to_numpy() for edge in ("start", "end"))
    indices_by_chromosome, no_indices = segments.group_by_chromosome(), np.empty(0, np.int64)
    covered_indices = {}
    for chrom, size in track.sizes.items():
        indices = indices_by_chromosome.get(normalize_chromosome(chrom) or "", no_indices)
        if len(indices) or track.format == "BAM":
            covered_indices[chrom] = indices[starts[indices] < size]
    tasks = [(chrom, starts[indices], ends[indices]) for chrom, indices in covered_indices.items()]
    if track.peaks is not None:
        peaks = dict(list(track.peaks.groupby("chrom")))
        outputs = [_sum_peaks(peaks[chrom], *edges) for chrom, *edges in tasks]
    else:
        shared = {"path": track.path, "is_bam": track.format == "BAM"}
        label = f"Reading {track.path.name}"
        outputs = workers.map(_read_chromosome, tasks, label=label, shared=shared)
    measurements = np.full((2, len(starts)), np.nan)
    for indices, (amounts, covered, _) in zip(covered_indices.values(), outputs, strict=True):
        measurements[:, indices] = amounts, covered
    if not np.nan_to_num(measurements[0]).any():
        log_event("warning", track.path.name, "no signal on any gene; check its genome build")
    total = sum(reads for *_, reads in outputs) if track.format == "BAM" else track.total
    return measurements[0], measurements[1], total


def _read_chromosome(
    task: tuple[str, IntArray, IntArray], path: Path, is_bam: bool
) -> tuple[Array, Array, int]:
    if not is_bam:
        return *sum_signal(path, *task), 0
    counts, read_count = count_reads(path, *task)
    return counts, task[2] - task[1], read_count


def _sum_peaks(peaks: pd.DataFrame, starts: IntArray, ends: IntArray) -> tuple[Array, Array, int]:
    """The signal is a step function, so its integral is linear between the peaks' edges."""
    edges = np.concatenate([peaks["start"], peaks["end"]])
    steps = np.concatenate([peaks["signal"], -peaks["signal"]])
    order = np.lexsort((steps, edges))
    edges, height = edges[order], np.cumsum(steps[order])
    # Rounding must not leave a trace of signal between peaks.
    height[np.cumsum(np.where(order < len(peaks), 1, -1)) == 0] = 0
    area = np.append(0, np.cumsum(height[:-1] * np.diff(edges)))
    return np.interp(ends, edges, area) - np.interp(starts, edges, area), ends - starts, 0
