"""sesame's default pipeline, QCDPB (Zhou et al. 2018, Nucleic Acids Res 46:e123).

Masked probes take part in every step. Each step is monotonic in a channel's raw intensity, so the
steps compose into one lookup table a channel.
"""

from collections.abc import Sequence

import numpy as np

from methylens.annotation.array_design import ProbeLayout
from methylens.preprocess.intensities.noob import replace_zeros, subtract_background
from methylens.preprocess.intensities.signals import (
    GREEN,
    MISSING,
    RED,
    Calls,
    Signals,
    look_up_minimum,
    merge_types,
)
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.stats.histogram import Histogram

MAX_DETECTION_P = 0.05
MAX_DISTORTION, BRIGHTEST_COUNT = 10, 20
MIN_BACKGROUND_COUNT = 100
BACKGROUND_IQR_LIMIT = 10
DEFAULT_BACKGROUND = np.arange(1, 1001)


def call_sesame(signals: Signals, layout: ProbeLayout) -> Calls:
    """Infer channels, correct dye bias, test detection (pOOBAH) and subtract the background."""
    is_red_brighter, is_informative = signals.channel_comparison
    is_red = np.where(is_informative, is_red_brighter, layout.is_red)
    in_band_masks = (~is_red, is_red)
    is_distorted = not _compute_distortion(signals, is_red) <= MAX_DISTORTION
    tables = np.stack([signals.levels, signals.levels])
    if not is_distorted:
        _correct_dye_bias(signals, in_band_masks, tables)
    snp_betas = signals.compute_betas(is_red, tables, layout.merge_order[layout.snp_rows])

    background_counts, foreground_counts = [], []
    for channel, is_in_band in enumerate(in_band_masks):
        type_one, is_unique = signals.type_one[channel], layout.is_unique_type_one
        background_counts.append(signals.count_levels(type_one, ~is_in_band & is_unique))
        foreground_counts.append(
            signals.count_levels(type_one, is_in_band & is_unique)
            + signals.count_levels(signals.type_two[channel], layout.is_unique_type_two)
        )

    detection_p = _test_detection(signals, layout, tables, background_counts)
    _correct_background(tables, foreground_counts, background_counts)
    betas = signals.compute_betas(is_red, tables, layout.merge_order)
    is_masked = layout.is_masked | signals.is_unmeasured | (detection_p > MAX_DETECTION_P)
    if is_distorted:
        is_masked |= merge_types(layout, ~is_red, np.zeros(signals.type_two.shape[1], bool))
    return Calls(betas, detection_p, is_masked, snp_betas)


def _compute_distortion(signals: Signals, is_red: BoolArray) -> float:
    """The red-to-green ratio of the brightest probes, over that of the median probes."""
    methylated, unmethylated = signals.get_in_band(is_red)
    totals, is_complete = methylated + unmethylated, np.minimum(methylated, unmethylated) != MISSING
    ratios = np.empty(2)
    with np.errstate(divide="ignore", invalid="ignore"):
        for channel, is_in_band in enumerate((~is_red, is_red)):
            counts = np.bincount(totals.compress(is_in_band & is_complete))
            histogram = Histogram(np.arange(len(counts)), counts)
            rank = histogram.size - (min(BRIGHTEST_COUNT, histogram.size) + 1) / 2
            ratios[channel] = histogram.get_order_statistics(rank) / histogram.median
        return float(ratios[RED] / ratios[GREEN])


def _correct_dye_bias(
    signals: Signals, in_band_masks: tuple[BoolArray, BoolArray], tables: FloatArray
) -> None:
    """Map each channel's in-band type I distribution to the mean of both channels' quantiles."""
    histograms = [
        signals.build_histogram(signals.type_one[channel], is_in_band)
        for channel, is_in_band in enumerate(in_band_masks)
    ]
    if any(histogram.size < 2 or histogram.values[-1] <= 0 for histogram in histograms):
        return
    for table, source, opposite in zip(tables, histograms, histograms[::-1], strict=True):
        mean_ranks = source.cumulative_counts - (source.counts + 1) / 2
        quantiles = opposite.get_order_statistics(
            mean_ranks / (source.size - 1) * (opposite.size - 1)
        )
        targets = (source.values + quantiles) / 2
        low, high = int(source.values[0]), int(source.values[-1])
        table[low : high + 1] = np.interp(table[low : high + 1], source.values, targets)
        table[high + 1 :] += targets[-1] - high
        table[:low] *= targets[0] / max(low, 1)


def _test_detection(
    signals: Signals, layout: ProbeLayout, tables: FloatArray, background_counts: Sequence[IntArray]
) -> FloatArray:
    """The smaller of the two channels' empirical tail probabilities under the background."""
    tails = []
    for table, counts in zip(tables, background_counts, strict=True):
        background = Histogram(table, counts)
        if background.size <= MIN_BACKGROUND_COUNT:
            background = Histogram(DEFAULT_BACKGROUND, np.ones_like(DEFAULT_BACKGROUND))
        tails.append(background.compute_upper_tail(table))
    return look_up_minimum(signals.type_one, signals.type_two, np.stack(tails), layout.merge_order)


def _correct_background(
    tables: FloatArray, foreground_counts: Sequence[IntArray], background_counts: Sequence[IntArray]
) -> None:
    for table, counts in zip(tables, background_counts, strict=True):
        if counts[table > 0].sum() < MIN_BACKGROUND_COUNT:
            return
    for channel, table in enumerate(tables):
        values, counts = replace_zeros(table), background_counts[channel]
        uncapped = Histogram(values, counts)
        iqr = uncapped.get_quantile(0.75) - uncapped.get_quantile(0.25)
        is_below_cap = values < uncapped.median + BACKGROUND_IQR_LIMIT * iqr
        foreground = Histogram(values, foreground_counts[channel])
        table[:] = subtract_background(table, foreground, Histogram(values, counts * is_below_cap))
