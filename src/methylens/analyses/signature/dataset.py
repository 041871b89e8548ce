"""The labelled samples and candidate probes, validated and sorted by name."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.cohort.loading import Cohort
from methylens.config.types import Names, Source
from methylens.data.labels import get_labels
from methylens.data.matrix import Matrix
from methylens.data.platforms import normalize_site_names, strip_replicate_suffix
from methylens.io.tables import read_list
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, ParameterError, format_examples, parse_choice
from methylens.runtime.provenance import log_event, log_items

MIN_CLASS_SIZE = 3
"""One sample to test, one to select the model with, and one to train on."""
MAX_CLASS_COUNT = 200
BACKGROUND_PROBE_COUNT = 2_000


@dataclass(frozen=True)
class SignatureDataset:
    """`values` is probes x samples, both sorted by name. `y` indexes `classes`.

    `background` has evenly spaced probes of the whole array, selected without the labels: a
    signature's own probes cannot see a class that they were not selected for.
    """

    values: FloatArray
    probes: pd.Index
    samples: pd.Index
    y: IntArray
    classes: tuple[str, ...]
    patient_ids: IntArray
    label: str
    platform: str | None
    background: Matrix


def build_dataset(
    cohort: Cohort, label: str, classes: Names | None, probes: Source | Iterable[str] | None
) -> SignatureDataset:
    """Keep the labelled samples of `cohort`, and those of `probes` that vary among them."""
    matrix = cohort.betas
    labels = _select_classes(matrix, label, classes)
    is_labelled = labels.notna().to_numpy()
    y, class_names = pd.factorize(labels[is_labelled], sort=True)
    patient_ids = pd.factorize(cohort.patient_ids[is_labelled])[0]
    _check_classes(y, list(class_names), patient_ids, label)

    maxima = np.fmax.reduce(matrix.values, axis=1, where=is_labelled, initial=-np.inf)
    is_variable = maxima > np.fmin.reduce(matrix.values, axis=1, where=is_labelled, initial=np.inf)
    if not is_variable.any():
        raise InputError(f"No probe of {matrix.source} varies among the labelled samples.")
    constant = matrix.feature_names[~is_variable]
    log_items("dropped", matrix.source, "probes that are constant or always missing", constant)
    order = matrix.feature_names.astype("string[pyarrow]").argsort()
    order = order[is_variable[order]]
    positions = np.linspace(0, len(order) - 1, min(len(order), BACKGROUND_PROBE_COUNT))
    background = matrix.take(order[positions.round().astype(int)], is_labelled)
    if probes is not None:
        order = order[_match_probe_list(matrix.feature_names[order], probes, matrix.source)]
    matrix = matrix.take(order, is_labelled)
    return SignatureDataset(
        values=matrix.values,
        probes=matrix.feature_names,
        samples=matrix.sample_names,
        y=y.astype(np.int64),
        classes=tuple(class_names),
        patient_ids=patient_ids,
        label=label,
        platform=matrix.platform,
        background=background,
    )


def _match_probe_list(names: pd.Index, probes: Source | Iterable[str], source: str) -> BoolArray:
    requested = pd.Index(read_list(probes, "probe list"))
    requested = normalize_site_names(strip_replicate_suffix(requested)).unique()
    is_listed = names.isin(requested)
    if not is_listed.any():
        raise ParameterError(
            "probes",
            f"lists {format_examples(requested)}, and none is a usable probe of {source}, which "
            f"has {format_examples(names[:3])}. Use the same type of probe identifier.",
        )
    unusable = requested[~requested.isin(names)]
    log_items("dropped", "the probe list", f"probes absent from {source}, or filtered", unusable)
    log_event("matched", source, "candidate probes on the probe list", count=int(is_listed.sum()))
    return is_listed


def _select_classes(matrix: Matrix, label: str, classes: Names | None) -> pd.Series:
    labels = get_labels(matrix.samples, label)
    if classes is None:
        return labels
    available = sorted(labels.dropna().unique())
    requested = [classes] if isinstance(classes, str) else classes
    keep_mask = labels.isin(
        [parse_choice(str(name), available, f"class of {label!r} named") for name in requested]
    )
    excluded = labels.index[labels.notna() & ~keep_mask]
    log_items("dropped", matrix.source, "samples of other classes", excluded)
    return labels.where(keep_mask)


def _check_classes(y: IntArray, names: list[str], patient_ids: IntArray, label: str) -> None:
    if len(names) < 2:
        raise InputError(
            f"Column {label!r} needs at least two classes, and has {format_examples(names)}. "
            "Check `label` and `classes`."
        )
    sizes = pd.Series(patient_ids).groupby(y).nunique().to_numpy()
    if len(names) > MAX_CLASS_COUNT or (len(names) > 10 and np.median(sizes) == 1):
        raise InputError(
            f"Column {label!r} has {len(names):,} different values in {len(y):,} samples "
            f"({format_examples(names)}). `label` must name a column of at most {MAX_CLASS_COUNT} "
            "classes, each of several samples."
        )
    if len(too_small := np.flatnonzero(sizes < MIN_CLASS_SIZE)):
        unit = "sample" if patient_ids.max() + 1 == len(y) else "patient"
        details = ", ".join(f"{names[index]!r} has {sizes[index]}" for index in too_small[:10])
        raise InputError(
            f"A class of column {label!r} is too small for the folds: {details}, and each needs at "
            f"least {MIN_CLASS_SIZE} {unit}s. Merge it with another, blank its labels, or name "
            "the classes to keep with `classes`."
        )
