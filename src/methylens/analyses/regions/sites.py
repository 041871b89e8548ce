"""The tested sites in genome order, and their grouping into segments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.annotation.intervals import CHROM_STRIDE, encode_positions
from methylens.annotation.probes import ProbeAnnotation
from methylens.runtime.arrays import BoolArray, IntArray
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_items
from methylens.stats.region_scan import split_segments


@dataclass(frozen=True, eq=False)
class Sites:
    """Each array but `segments` has one entry per site."""

    annotation: ProbeAnnotation

    rows: IntArray
    """The site's row in the matrix."""
    annotation_rows: IntArray
    coordinates: IntArray
    """From `encode_positions`."""
    run_ids: IntArray
    """Equal for sites that are linked by gaps of at most `max_gap`."""
    segments: IntArray

    def get_positions(self, indices: IntArray | slice) -> IntArray:
        return self.coordinates[indices] % CHROM_STRIDE + 1


def check_positions(annotation: ProbeAnnotation) -> None:
    if not (annotation.has_positions and annotation.probes["chrom"].notna().any()):
        raise InputError(
            f"{annotation.source} has no probe positions, which define regions. Give the array's "
            "manifest as `annotation`, or a table with the columns probe, chromosome and position."
        )


def order_sites(
    names: pd.Index, is_tested: BoolArray, annotation: ProbeAnnotation, max_gap: int
) -> Sites:
    """Sort the tested probes among `names` by position, and at one position by name."""
    probes = annotation.probes
    matches = names.get_indexer(probes.index)
    coordinates = encode_positions(probes)
    is_present, is_located = (matches >= 0) & is_tested[matches], coordinates >= 0
    unlocated = probes.index[is_present & ~is_located]
    log_items("dropped", annotation.source, "probes without a position", unlocated)
    selected = np.flatnonzero(is_present & is_located)
    order = selected[np.argsort(coordinates[selected], kind="stable")]
    gaps = np.diff(coordinates[order])
    segments = split_segments(gaps, max_gap)
    if not len(segments):
        raise InputError(
            f"No two of {len(order):,} tested probes are within {max_gap:,} bases of each other "
            f"in {annotation.source}, so there is no candidate region. Give all probes of the "
            "array, not a selection, or raise `max_gap`."
        )
    run_ids = np.append(0, np.cumsum(gaps > max_gap))
    return Sites(annotation, matches[order], order, coordinates[order], run_ids, segments)
