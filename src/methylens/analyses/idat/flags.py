"""Flags from the raw intensities."""

import pandas as pd

from methylens.preprocess.intensities.metrics import CONTROL_METRICS
from methylens.quality.flags import Flag, flag_samples

FAILURE_METRIC = "detection_failure_fraction"
POOR_FAILURE_FRACTION, MAX_FAILURE_FRACTION = 0.1, 0.8
MIN_LOG2_INTENSITY = 10.5
"""minfi's limit for the mean of the log2 median methylated and unmethylated intensities."""


def flag_arrays(metrics: pd.DataFrame, array_types: pd.Series) -> list[Flag]:
    failure_fractions = metrics[FAILURE_METRIC]
    usable_fractions = failure_fractions[failure_fractions <= MAX_FAILURE_FRACTION]
    # The limits of intensities and controls are for the Infinium HD chemistry, which 27K predates.
    hd_metrics = metrics[array_types != "27K"]
    flags = [
        *flag_samples("failed", failure_fractions, ">", MAX_FAILURE_FRACTION),
        *flag_samples("poor_detection", usable_fractions, ">", POOR_FAILURE_FRACTION),
        *flag_samples("low_intensity", hd_metrics["log2_intensity"], "<", MIN_LOG2_INTENSITY),
    ]
    for name in metrics.columns.intersection(list(CONTROL_METRICS)):
        flags += flag_samples("control", hd_metrics[name], "<", CONTROL_METRICS[name].minimum)
    return flags
