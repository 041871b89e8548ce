"""minfi's single-sample noob and detection p-values (Fortin et al. 2017, Bioinformatics 33:558)."""

import numpy as np
from scipy.special import ndtr

from methylens.annotation.array_design import ProbeLayout
from methylens.preprocess.intensities.noob import replace_zeros, subtract_background
from methylens.preprocess.intensities.signals import (
    GREEN,
    MISSING,
    Calls,
    Signals,
    merge_types,
)
from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.stats.histogram import Histogram

MAX_DETECTION_P = 0.01
NEGATIVE_TYPES = ("NEGATIVE",)
NORMALIZATION_TYPES = (
    ("NORMC", "NORMG", "NORMALIZATIONGREEN"),
    ("NORMA", "NORMT", "NORMALIZATIONRED"),
)
"""Control types of the green and of the red channel. The last of each is the 27K array's."""


def call_minfi_noob(signals: Signals, layout: ProbeLayout) -> Calls:
    """Subtract the background, then scale red by the normalisation controls. Nothing is masked."""
    tables, control_means = np.empty((2, len(signals.levels))), np.empty(2)
    for channel, is_in_band in enumerate((~layout.is_red, layout.is_red)):
        type_one, is_cytosine = signals.type_one[channel], layout.is_cytosine_type_one
        counts = signals.count_levels(type_one, is_in_band & is_cytosine)
        counts += signals.count_levels(signals.type_two[channel], layout.is_cytosine_type_two)
        foreground = Histogram(replace_zeros(signals.levels), counts)
        background = signals.build_histogram(type_one, ~is_in_band & is_cytosine)
        table = subtract_background(signals.levels, foreground, background)
        is_normalization = _select_controls(layout, NORMALIZATION_TYPES[channel])
        controls = table[signals.controls[channel, is_normalization]]
        control_means[channel] = np.nansum(controls) / max(1, np.isfinite(controls).sum())
        table[0] = table[min(1, len(table) - 1)]  # An in-band 0 counts as 1.
        tables[channel] = table
    with np.errstate(divide="ignore", invalid="ignore"):
        dye_factors = control_means[GREEN] / control_means[:, None]
        snp_indices = layout.merge_order[layout.snp_rows]
        snp_betas = signals.compute_betas(layout.is_red, dye_factors * signals.levels, snp_indices)
        betas = signals.compute_betas(layout.is_red, dye_factors * tables, layout.merge_order)
        return Calls(betas, _test_detection(signals, layout), np.zeros(len(betas), bool), snp_betas)


def has_required_controls(layout: ProbeLayout) -> bool:
    required = (NEGATIVE_TYPES, *NORMALIZATION_TYPES)
    return all(_select_controls(layout, control_types).any() for control_types in required)


def _select_controls(layout: ProbeLayout, control_types: tuple[str, ...]) -> BoolArray:
    return np.isin(layout.control_types, control_types)


def _test_detection(signals: Signals, layout: ProbeLayout) -> FloatArray:
    """The upper normal tail of the total raw intensity, under the negative controls."""
    is_negative = _select_controls(layout, NEGATIVE_TYPES)
    green, red = (signals.build_histogram(channel, is_negative) for channel in signals.controls)
    type_one, type_two = (
        np.where(np.minimum(*alleles) == MISSING, np.nan, np.add(*alleles))
        for alleles in (signals.get_in_band(layout.is_red), signals.type_two)
    )
    type_one -= 2 * np.where(layout.is_red, red.median, green.median)
    type_one /= 2 * np.where(layout.is_red, red.robust_sd, green.robust_sd)
    type_two = (type_two - red.median - green.median) / (red.robust_sd + green.robust_sd)
    return ndtr(-merge_types(layout, type_one, type_two))
