"""Probe filters. A new one is an entry of PROBE_FILTERS and a field of ProbeFilterConfig."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from methylens.annotation.probes import ProbeAnnotation, load_annotation
from methylens.config.shared import ProbeFilterConfig
from methylens.config.types import Source
from methylens.data.columns import find_column
from methylens.data.matrix import Matrix
from methylens.data.platforms import normalize_site_names, strip_replicate_suffix
from methylens.io.tables import LIST_HEADERS, is_path, read_list, read_table
from methylens.runtime.arrays import BoolArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_items

SEX_CHROMOSOMES = ("chrX", "chrY")
MASK_FLAGS = ("MASK_general", "M_general")

type ProbeFilter = Callable[[Matrix, ProbeAnnotation | None, Any], tuple[str, BoolArray]]
"""From the matrix, its annotation and the option's value: a description and the rows to drop."""


def filter_probes(
    matrix: Matrix, annotation: ProbeAnnotation | None = None, **options: Any
) -> Matrix:
    """Return `matrix` without the probes that the `options` of ProbeFilterConfig exclude."""
    config = ProbeFilterConfig(**options)
    keep_mask, descriptions = np.ones(matrix.shape[0], bool), []
    for name, find_excluded in PROBE_FILTERS.items():
        if (value := getattr(config, name)) is None or value is False:
            continue
        description, is_excluded = find_excluded(matrix, annotation, value)
        excluded_names = matrix.feature_names[is_excluded & keep_mask]
        log_items("dropped", matrix.source, description, excluded_names)
        keep_mask &= ~is_excluded
        descriptions.append(description)
    if not keep_mask.any():
        raise InputError(
            f"No probe of {matrix.source} remains after dropping {' and '.join(descriptions)}. "
            "Relax the filters."
        )
    return matrix.take(keep_mask)


def _find_incomplete(
    matrix: Matrix, _: ProbeAnnotation | None, max_missing: float
) -> tuple[str, BoolArray]:
    description = f"probes missing in over {100 * max_missing:g}% of samples"
    return description, np.isnan(matrix.values).mean(axis=1) > max_missing


def read_mask(mask: Source | Iterable[str]) -> list[str]:
    """Return the probe names of `mask`: a list, or a table with a flag column."""
    if is_path(mask) or isinstance(mask, pd.DataFrame):
        # The Zhou lab's tables list every probe, and flag those to mask.
        table = read_table(mask, "mask list", header_words=(*LIST_HEADERS, *MASK_FLAGS))
        if (flag := find_column(table, *MASK_FLAGS)) is not None:
            mask = table[table[flag].str.upper().isin(["TRUE", "1"])]
    return read_list(mask, "mask list")


def _find_masked(
    matrix: Matrix, _: ProbeAnnotation | None, mask: Source | Iterable[str]
) -> tuple[str, BoolArray]:
    names = read_mask(mask)
    normalised = normalize_site_names(strip_replicate_suffix(pd.Index(names)))
    is_masked = matrix.feature_names.isin(normalised.append(pd.Index(names)))
    if not is_masked.any():
        log_items("warning", "the mask list", f"names, none of them in {matrix.source}", names)
    return "probes on the mask list", is_masked


def _find_sex_linked(
    matrix: Matrix, annotation: ProbeAnnotation | None, _: bool
) -> tuple[str, BoolArray]:
    annotation = annotation or load_annotation(None, matrix=matrix, require_genes=False)
    chrom = annotation.probes["chrom"]
    if chrom.isna().all():
        raise InputError(
            f"{annotation.source} has no chromosomes for {format_examples(chrom.index, 2)}, which "
            "`drop_sex` requires. Give the array's manifest as `annotation`."
        )
    is_sex_linked = matrix.feature_names.isin(chrom.index[chrom.isin(SEX_CHROMOSOMES)])
    return "probes on the sex chromosomes", is_sex_linked


PROBE_FILTERS: dict[str, ProbeFilter] = {
    "max_missing": _find_incomplete,
    "mask": _find_masked,
    "drop_sex": _find_sex_linked,
}
