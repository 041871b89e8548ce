"""The intensities of one array, arranged by probe.

Intensities are 16-bit integers, so each step is a histogram or a lookup table indexed by raw
intensity. `MISSING` is -1, which indexes a table's last entry: that entry is NaN.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from methylens.annotation.array_design import ProbeLayout
from methylens.io.idat.parser import IdatFile
from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.stats.histogram import Histogram

MISSING = -1
GREEN, RED = 0, 1
BACKGROUND_QUANTILE = 0.95
_STATUS = 2
_MEASURED, _NO_BEADS, _ABSENT = range(3)


@dataclass(frozen=True, eq=False)
class Signals:
    """Raw intensities, with the channel on the first axis.

    `type_one` is channels x alleles (methylated, unmethylated) x probes. In `type_two`, green is
    methylated and red unmethylated. `is_unmeasured` marks probes that lack an address or beads.
    `levels` is the identity table: every intensity up to the largest, then NaN.
    """

    type_one: IntArray
    type_two: IntArray
    controls: IntArray
    is_unmeasured: BoolArray
    levels: FloatArray

    def count_levels(self, intensities: IntArray, keep_mask: BoolArray) -> IntArray:
        """Count each raw intensity in the columns of `keep_mask`. `MISSING` counts 0."""
        counts = np.zeros(len(self.levels), np.int64)
        _add_counts(np.atleast_2d(intensities), keep_mask, counts)
        counts[MISSING] = 0
        return counts

    def build_histogram(self, intensities: IntArray, keep_mask: BoolArray) -> Histogram:
        return Histogram(self.levels, self.count_levels(intensities, keep_mask))

    def get_in_band(self, is_red: BoolArray) -> IntArray:
        """Return alleles x type I probes, each in its own channel."""
        green, red = self.type_one
        return green + is_red * (red - green)  # Faster than np.where on an irregular mask.

    @cached_property
    def channel_comparison(self) -> tuple[BoolArray, BoolArray]:
        """Whether each type I probe is brighter in red, and whether it exceeds the background."""
        green, red = np.maximum(self.type_one[:, 0], self.type_one[:, 1])
        is_complete = np.minimum(*self.type_one[GREEN]) != MISSING
        is_red_brighter = red > green
        out_of_band = self.build_histogram(self.get_in_band(~is_red_brighter), is_complete)
        limit = out_of_band.get_quantile(BACKGROUND_QUANTILE)
        return is_red_brighter, is_complete & (np.maximum(red, green) >= limit)

    def compute_betas(self, is_red: BoolArray, tables: FloatArray, indices: IntArray) -> FloatArray:
        """Return betas through `tables` (channels x levels), at `indices` of `merge_order`."""
        return _look_up_betas(self.type_one, self.type_two, is_red, tables, indices)


class Calls(NamedTuple):
    """Unmasked betas and detection p-values, and which betas to mask, in the manifest's order.

    `snp_betas` are those of `snp_rows`, corrected for dye bias only, as the genotype model expects.
    """

    betas: FloatArray
    detection_p: FloatArray
    is_masked: BoolArray
    snp_betas: FloatArray


def gather_signals(green: IdatFile, red: IdatFile, layout: ProbeLayout) -> Signals:
    """Look up each probe's intensities by address."""
    # One row an address, so that a probe's three values are one memory access.
    records = np.empty((len(layout.addresses), 3), np.uint16)
    bead_counts = np.minimum(green.bead_counts, red.bead_counts)
    _join_addresses(layout.addresses, green.addresses, green.means, red.means, bead_counts, records)
    type_one, is_type_one_unmeasured = _gather_records(records, layout.type_one_addresses.ravel())
    type_two, is_type_two_unmeasured = _gather_records(records, layout.type_two_addresses)
    is_type_one_unmeasured = np.logical_or(*is_type_one_unmeasured.reshape(2, -1))
    return Signals(
        type_one=type_one.reshape(2, 2, -1),
        type_two=type_two,
        controls=_gather_records(records, layout.control_addresses)[0],
        is_unmeasured=merge_types(layout, is_type_one_unmeasured, is_type_two_unmeasured),
        levels=np.append(np.arange(int(max(green.means.max(), red.means.max())) + 1), np.nan),
    )


def merge_types(layout: ProbeLayout, type_one: Array, type_two: Array) -> Array:
    """Merge the values of type I and type II probes into the manifest's order."""
    return np.concatenate([type_one, type_two]).take(layout.merge_order)


@kernel
def look_up_minimum(
    type_one: IntArray, type_two: IntArray, tables: FloatArray, indices: IntArray
) -> FloatArray:
    """Look up each channel's brighter allele, and return the smaller of the two entries."""
    values, type_one_count = np.empty(len(indices)), type_one.shape[2]
    for row, index in enumerate(indices):
        if index < type_one_count:
            green = max(type_one[GREEN, 0, index], type_one[GREEN, 1, index])
            red = max(type_one[RED, 0, index], type_one[RED, 1, index])
        else:
            green = type_two[GREEN, index - type_one_count]
            red = type_two[RED, index - type_one_count]
        # An address is missing from both channels or from neither.
        values[row] = min(tables[GREEN, green], tables[RED, red])
    return values


@kernel
def _look_up_betas(
    type_one: IntArray, type_two: IntArray, is_red: BoolArray, tables: FloatArray, indices: IntArray
) -> FloatArray:
    betas, type_one_count = np.empty(len(indices), np.float32), len(is_red)
    for row, index in enumerate(indices):
        if index < type_one_count:
            channel = np.int64(is_red[index])
            methylated = tables[channel, type_one[channel, 0, index]]
            unmethylated = tables[channel, type_one[channel, 1, index]]
        else:
            methylated = tables[GREEN, type_two[GREEN, index - type_one_count]]
            unmethylated = tables[RED, type_two[RED, index - type_one_count]]
        total = methylated + unmethylated
        betas[row] = np.nan if np.isnan(total) else max(methylated, 1.0) / max(total, 2.0)
    return betas


@kernel
def _add_counts(intensities: IntArray, keep_mask: BoolArray, counts: IntArray) -> None:
    for row in range(len(intensities)):
        for column in range(len(keep_mask)):
            counts[intensities[row, column]] += keep_mask[column]


@kernel
def _join_addresses(
    addresses: IntArray,
    file_addresses: IntArray,
    green_means: Array,
    red_means: Array,
    bead_counts: Array,
    records: Array,
) -> None:
    """Merge join of two ascending address vectors, into green, red and a status."""
    row = 0
    for index in range(len(addresses)):
        while row < len(file_addresses) - 1 and file_addresses[row] < addresses[index]:
            row += 1
        status = _MEASURED if bead_counts[row] else _NO_BEADS
        records[index, GREEN], records[index, RED] = green_means[row], red_means[row]
        records[index, _STATUS] = status if file_addresses[row] == addresses[index] else _ABSENT


@kernel
def _gather_records(records: Array, indices: IntArray) -> tuple[IntArray, BoolArray]:
    means, is_unmeasured = np.empty((2, len(indices)), np.int32), np.empty(len(indices), np.bool_)
    for column, index in enumerate(indices):
        is_absent = records[index, _STATUS] == _ABSENT
        for channel in (GREEN, RED):
            means[channel, column] = MISSING if is_absent else np.int32(records[index, channel])
        is_unmeasured[column] = records[index, _STATUS] != _MEASURED
    return means, is_unmeasured
