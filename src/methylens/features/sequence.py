"""Sequence features: each segment's length, and its k-mer frequencies for k = 1, 2 and 3."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.annotation.builds import normalize_chromosome
from methylens.annotation.segments import SEGMENTS, Segments
from methylens.features.build_checks import BuildChecker
from methylens.features.table import FeatureBlock, FeatureInput
from methylens.io.tracks.coverage import index_interval_edges
from methylens.io.tracks.genome import BASES, UNKNOWN, read_chromosomes
from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.runtime.progress import show_progress
from methylens.stats.metrics import divide_safely

KMERS = tuple("".join(kmer) for size in (1, 2, 3) for kmer in product(BASES, repeat=size))
LENGTH_INPUT = FeatureInput("gene_models")

_ALPHABET = UNKNOWN + 1
_COMPLEMENT = str.maketrans(BASES, BASES[::-1])
_REVERSE_COMPLEMENTS = [KMERS.index(kmer.translate(_COMPLEMENT)[::-1]) for kmer in KMERS]


def iterate_length_blocks(segments: Segments) -> Iterator[FeatureBlock]:
    for segment, lengths in zip(SEGMENTS, segments.get_lengths().T, strict=True):
        yield FeatureBlock("sequence", LENGTH_INPUT, segment, ["length"], lengths[:, None])


def iterate_composition_blocks(
    segments: Segments, genome: Path, checker: BuildChecker
) -> Iterator[FeatureBlock]:
    """K-mers are read on the transcript's strand. None contains N or spans two intervals."""
    shape = (segments.transcript_count, len(SEGMENTS), len(KMERS))
    frequencies = np.full(shape, np.nan, np.float32)
    pending, sizes = segments.group_by_chromosome(), {}
    with show_progress(f"Reading {genome.name}", len(segments.intervals)) as advance:
        for name, codes in read_chromosomes(genome):
            sizes[name] = len(codes)
            checker.check_sequence(genome.name, name, len(codes))
            if (indices := pending.pop(normalize_chromosome(name) or "", None)) is not None:
                rows, values = _compute_frequencies(codes, segments.intervals.iloc[indices])
                is_reverse = ~segments.forward[rows]
                values[is_reverse] = values[is_reverse][:, :, _REVERSE_COMPLEMENTS]
                frequencies[rows] = values
                advance(len(indices))
    checker.check_coverage(genome.name, sizes)
    for index, segment in enumerate(SEGMENTS):
        yield FeatureBlock(
            "sequence", FeatureInput("genome"), segment, KMERS, frequencies[:, index]
        )


def _compute_frequencies(codes: Array, intervals: pd.DataFrame) -> tuple[IntArray, FloatArray]:
    """The rows on one chromosome, and their rows x segments x k-mers on the forward strand."""
    rows, row = np.unique(intervals["row"], return_inverse=True)
    slot = row * len(SEGMENTS) + intervals["segment"].to_numpy()
    starts, ends = (intervals[edge].to_numpy().clip(max=len(codes)) for edge in ("start", "end"))
    edges, first, last, is_covered = index_interval_edges(starts, np.maximum(starts, ends - 2))
    differences = sparse.csr_array(
        (
            np.repeat(np.array([1, -1], np.int32), len(slot)),
            (np.tile(slot, 2), np.append(last, first)),
        ),
        (len(rows) * len(SEGMENTS), len(edges)),
    )
    trimers = differences @ _accumulate_trimers(codes, edges, is_covered)
    trimers = trimers.reshape(-1, _ALPHABET, _ALPHABET, _ALPHABET)
    # An interval's last two bases start no 3-mer; padded with N, they count as shorter k-mers.
    mask = ends - starts >= 1
    np.add.at(trimers, (slot[mask], codes[ends[mask] - 1], UNKNOWN, UNKNOWN), 1)
    mask = ends - starts >= 2
    np.add.at(trimers, (slot[mask], codes[ends[mask] - 2], codes[ends[mask] - 1], UNKNOWN), 1)
    dimers = trimers.sum(axis=3)
    counts = (
        kmers.reshape(len(trimers), -1)
        for kmers in (dimers.sum(axis=2)[:, :4], dimers[:, :4, :4], trimers[:, :4, :4, :4])
    )
    frequencies = [divide_safely(kmers, kmers.sum(axis=1, keepdims=True)) for kmers in counts]
    return rows, np.hstack(frequencies, dtype=np.float32).reshape(len(rows), len(SEGMENTS), -1)


@kernel
def _accumulate_trimers(codes: Array, edges: IntArray, is_covered: BoolArray) -> IntArray:
    """Edges x 3-mers: the count of each 3-mer that starts in a covered base before each edge."""
    cumulative = np.zeros((len(edges), _ALPHABET**3), np.int32)
    for edge in range(1, len(edges)):
        counts = cumulative[edge]
        for trimer in range(_ALPHABET**3):
            counts[trimer] = cumulative[edge - 1, trimer]
        if is_covered[edge - 1]:
            bases = codes[edges[edge - 1] : edges[edge] + 2]
            for index in range(len(bases) - 2):
                code = (bases[index] * _ALPHABET + bases[index + 1]) * _ALPHABET + bases[index + 2]
                counts[np.uint64(code)] += 1
    return cumulative
