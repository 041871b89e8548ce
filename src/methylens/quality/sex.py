"""Predicted against stated sex."""

import numpy as np
import pandas as pd

from methylens.annotation.probes import load_annotation
from methylens.config.types import Source
from methylens.data.columns import find_column, to_text_column
from methylens.quality.flags import Flag, flag_samples
from methylens.remote.resources import MANIFESTS, fetch_resource
from methylens.remote.services import DownloadError
from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.runtime.provenance import capture_events, log_event, log_items

FEMALE, MALE = "female", "male"
X_METRIC, INTENSITY_METRIC = "x_unmethylated_ratio", "y_minus_x_intensity"
LIMITS = {INTENSITY_METRIC: (-2.0, -2.0), X_METRIC: (0.6, 0.8)}
"""By metric, best first: female is below the first limit, and male above the second."""
UNMETHYLATED_BETA = 0.2
MIN_X_PROBES, MIN_EXPECTED_UNMETHYLATED = 20, 5
MIN_Y_PROBES, MAX_MALE_Y_MISSING = 10, 0.5

_SEX_COLUMNS = ("sex", "gender", "sex:ch1", "gender:ch1")
_SPELLINGS = dict.fromkeys(("f", "female", "woman", "w", "xx"), FEMALE) | dict.fromkeys(
    ("m", "male", "man", "xy"), MALE
)


def load_sex_chromosomes(
    annotation: Source | None, sheet: pd.DataFrame, platform: str | None
) -> pd.Series | None:
    """Return chrX or chrY for each probe there, or None if nothing says where probes are.

    The manifest of `platform` is large, so it is fetched only if `sheet` states a sex to check.
    """
    if annotation is None and platform in MANIFESTS and find_column(sheet, *_SEX_COLUMNS):
        try:
            annotation = fetch_resource(str(platform))
        except DownloadError as error:
            log_event("warning", "the annotation", str(error))
    if annotation is None:
        return None
    with capture_events():  # Its warnings are about genes, which are not used here.
        loaded = load_annotation(annotation)
    chromosomes = loaded.probes["chrom"][lambda chrom: chrom.isin(["chrX", "chrY"])]
    log_event("read", loaded.source, "probes on chrX and chrY", count=len(chromosomes))
    return chromosomes


def find_sex_probes(names: pd.Index, chromosomes: pd.Series | None) -> list[BoolArray]:
    """Return the masks of the probes on chrX and on chrY."""
    if chromosomes is None:
        return [np.zeros(len(names), bool)] * 2
    return [names.isin(chromosomes.index[chromosomes == name]) for name in ("chrX", "chrY")]


def compute_sex_metrics(
    x_betas: FloatArray, y_betas: FloatArray, autosomal_betas: FloatArray
) -> dict[str, FloatArray]:
    """Return the metrics that these probes (rows) allow.

    X inactivation methylates one copy of each promoter, so a female has few unmethylated probes
    on chrX, relative to her autosomes, and a male about as many.
    """
    x_counts, autosomal_counts = (np.isfinite(b).sum(axis=0) for b in (x_betas, autosomal_betas))
    rates = (autosomal_betas < UNMETHYLATED_BETA).sum(axis=0) / autosomal_counts.clip(1)
    expected = rates * x_counts
    is_usable = (x_counts >= MIN_X_PROBES) & (expected >= MIN_EXPECTED_UNMETHYLATED)
    metrics: dict[str, FloatArray] = {}
    if is_usable.any():
        observed = (x_betas < UNMETHYLATED_BETA).sum(axis=0)
        metrics[X_METRIC] = observed / np.where(is_usable, expected, np.nan)
    if len(y_betas) >= MIN_Y_PROBES:
        metrics["y_missing_fraction"] = np.isnan(y_betas).mean(axis=0)
    return metrics


def check_sex(metrics: pd.DataFrame, sheet: pd.DataFrame) -> tuple[pd.DataFrame, list[Flag]]:
    """Predict sex from the best metric that each sample has, and compare it with the sheet's."""
    stated = _get_stated_sex(sheet)
    predicted = pd.Series(np.nan, metrics.index, dtype="str")
    is_pending, flags = pd.Series(True, metrics.index), []
    for name in filter(metrics.__contains__, LIMITS):
        values, (female_limit, male_limit) = metrics[name].where(is_pending), LIMITS[name]
        is_pending &= values.isna()
        if name == X_METRIC and "y_missing_fraction" in metrics:
            # A tumour that has lost its inactive X looks male there, but still lacks chrY.
            lacks_y = metrics["y_missing_fraction"] > MAX_MALE_Y_MISSING
            values = values.mask(lacks_y & (values >= male_limit))
        predicted[values < female_limit], predicted[values >= male_limit] = FEMALE, MALE
        details = "stated " + stated + ", predicted " + predicted
        flags += flag_samples("sex_mismatch", values[stated == MALE], "<", female_limit, details)
        flags += flag_samples("sex_mismatch", values[stated == FEMALE], ">=", male_limit, details)
    if stated.notna().any() and is_pending.all():
        reason = f"it needs `annotation`, and at least {MIN_X_PROBES} probes on chrX"
        log_event("warning", "the sample sheet", f"the stated sex is not checked: {reason}")
    table = pd.DataFrame({"stated_sex": stated, "predicted_sex": predicted})
    return table.dropna(axis=1, how="all"), flags


def _get_stated_sex(sheet: pd.DataFrame) -> pd.Series:
    if (column := find_column(sheet, *_SEX_COLUMNS)) is None:
        return pd.Series(np.nan, sheet.index, dtype="str")
    text = to_text_column(sheet[column]).set_axis(sheet.index).str.lower()
    stated = text.map(_SPELLINGS).astype("str")
    # Numeric codes are left alone: 1 is male in some conventions and female in others.
    unrecognized = text[stated.isna() & ~text.isin(["", "unknown", "u"])].unique()
    log_items("warning", f"column {column!r}", "values that are neither M nor F", unrecognized)
    return stated
