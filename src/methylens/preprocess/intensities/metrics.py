"""Quality metrics of one array's raw intensities.

The control metrics and their limits are Illumina's, as in ewastools (Heiss and Just 2018).
"""

import re
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from methylens.annotation.array_design import ProbeLayout
from methylens.preprocess.intensities.signals import GREEN, MISSING, RED, Signals, merge_types
from methylens.stats.histogram import Histogram

BACKGROUND_OFFSET = 3_000


class Controls(NamedTuple):
    """The controls whose `TYPE:NAME` matches `pattern`, in one channel, plus `offset`."""

    channel: int
    pattern: str
    offset: int = 0


class ControlMetric(NamedTuple):
    """The smallest of `numerator` over the largest of `denominator`. It fails below `minimum`."""

    minimum: float
    numerator: Controls
    denominator: Controls


_GREEN, _RED = partial(Controls, GREEN), partial(Controls, RED)
_EXTENSION, _NON_POLYMORPHIC = "EXTENSION:EXTENSION", "NONPOLYMORPHIC:NP"
_HYBRIDIZATION, _TARGET_REMOVAL = "HYBRIDIZATION:HYB", "TARGETREMOVAL:TARGETREMOVAL"
_BISULFITE_1, _BISULFITE_2 = "BISULFITECONVERSIONI:BSCONVERSIONI", "BISULFITECONVERSIONII:.*"
_SPECIFICITY_1, _SPECIFICITY_2 = "SPECIFICITYI:GTMISMATCH", "SPECIFICITYII:.*"
# A background is always the largest of its controls.
_GREEN_BACKGROUND = Controls(GREEN, f"{_EXTENSION}[AT]", BACKGROUND_OFFSET)
_RED_BACKGROUND = Controls(RED, f"{_EXTENSION}[CG]", BACKGROUND_OFFSET)

# fmt: off
CONTROL_METRICS = {name: ControlMetric(*definition) for name, definition in {
    "restoration": (0, _GREEN("RESTORATION:.*"), _GREEN_BACKGROUND),
    "staining_green": (5, _GREEN("STAINING:BIOTINHIGH"), _GREEN("STAINING:BIOTINBKG")),
    "staining_red": (5, _RED("STAINING:DNPHIGH"), _RED("STAINING:DNPBKG")),
    "extension_green": (5, _GREEN(f"{_EXTENSION}[CG]"), _GREEN(f"{_EXTENSION}[AT]")),
    "extension_red": (5, _RED(f"{_EXTENSION}[AT]"), _RED(f"{_EXTENSION}[CG]")),
    "hybridization_high_medium":
        (1, _GREEN(f"{_HYBRIDIZATION}HIGH"), _GREEN(f"{_HYBRIDIZATION}MEDIUM")),
    "hybridization_medium_low":
        (1, _GREEN(f"{_HYBRIDIZATION}MEDIUM"), _GREEN(f"{_HYBRIDIZATION}LOW")),
    "target_removal_1": (1, _GREEN_BACKGROUND, _GREEN(f"{_TARGET_REMOVAL}1")),
    "target_removal_2": (1, _GREEN_BACKGROUND, _GREEN(f"{_TARGET_REMOVAL}2")),
    "bisulfite_conversion_i_green":
        (1, _GREEN(f"{_BISULFITE_1}C[12]"), _GREEN(f"{_BISULFITE_1}U[12]")),
    "bisulfite_conversion_i_green_bkg": (1, _GREEN_BACKGROUND, _GREEN(f"{_BISULFITE_1}U[12]")),
    "bisulfite_conversion_i_red": (1, _RED(f"{_BISULFITE_1}C[45]"), _RED(f"{_BISULFITE_1}U[45]")),
    "bisulfite_conversion_i_red_bkg": (1, _RED_BACKGROUND, _RED(f"{_BISULFITE_1}U[45]")),
    "bisulfite_conversion_ii": (1, _RED(_BISULFITE_2), _GREEN(_BISULFITE_2)),
    "bisulfite_conversion_ii_bkg": (1, _GREEN_BACKGROUND, _GREEN(_BISULFITE_2)),
    "specificity_i_green":
        (1, _GREEN(f"{_SPECIFICITY_1}[123]PM"), _GREEN(f"{_SPECIFICITY_1}[123]MM")),
    "specificity_i_red": (1, _RED(f"{_SPECIFICITY_1}[456]PM"), _RED(f"{_SPECIFICITY_1}[456]MM")),
    "specificity_ii": (1, _RED(_SPECIFICITY_2), _GREEN(_SPECIFICITY_2)),
    "specificity_ii_bkg": (1, _GREEN_BACKGROUND, _GREEN(_SPECIFICITY_2)),
    "non_polymorphic_green":
        (5, _GREEN(f"{_NON_POLYMORPHIC}[CG]"), _GREEN(f"{_NON_POLYMORPHIC}[AT]")),
    "non_polymorphic_red": (5, _RED(f"{_NON_POLYMORPHIC}[AT]"), _RED(f"{_NON_POLYMORPHIC}[CG]")),
}.items()}
# fmt: on


def compute_control_metrics(signals: Signals, layout: ProbeLayout) -> dict[str, float]:
    """Return each metric of `CONTROL_METRICS` whose controls the array has."""
    labels = np.strings.add(np.strings.add(layout.control_types, ":"), layout.control_names)
    indices_by_pattern = _match_controls(tuple(labels.tolist()))

    def get_intensities(controls: Controls) -> list[int]:
        values = signals.controls[controls.channel, indices_by_pattern[controls.pattern]].tolist()
        return [value + controls.offset for value in values if value != MISSING]

    metrics = {}
    for name, (_, numerator, denominator) in CONTROL_METRICS.items():
        above, below = get_intensities(numerator), get_intensities(denominator)
        if above and below:
            metrics[name] = (max(above) if numerator.offset else min(above)) / max(*below, 1)
    return metrics


@cache
def _match_controls(labels: tuple[str, ...]) -> dict[str, list[int]]:
    return {
        controls.pattern: [
            i for i, label in enumerate(labels) if re.fullmatch(controls.pattern, label)
        ]
        for _, *control_sets in CONTROL_METRICS.values()
        for controls in control_sets
    }


def compute_intensity_metrics(signals: Signals, layout: ProbeLayout) -> dict[str, float]:
    """Return the log2 median raw intensities, and their difference between chrY and chrX."""
    type_one = signals.get_in_band(layout.is_red)
    metrics = {}
    for allele, name in enumerate(("log2_methylated", "log2_unmethylated")):
        counts = signals.count_levels(type_one[allele], layout.is_cytosine_type_one)
        counts += signals.count_levels(signals.type_two[allele], layout.is_cytosine_type_two)
        metrics[name] = float(np.log2(max(Histogram(signals.levels, counts).median, 1)))
    metrics["log2_intensity"] = sum(metrics.values()) / 2
    if len(layout.x_rows) and len(layout.y_rows):
        totals = merge_types(layout, np.add(*type_one), np.add(*signals.type_two))
        x_totals, y_totals = (
            totals[rows[~signals.is_unmeasured[rows]]] for rows in (layout.x_rows, layout.y_rows)
        )
        if len(x_totals) and len(y_totals):
            x_median, y_median = (np.median(np.log2(t.clip(1))) for t in (x_totals, y_totals))
            metrics["y_minus_x_intensity"] = float(y_median - x_median)
    return metrics
