"""The reference panel: loading it, and restricting it to a cohort's probes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from methylens.config.types import Source
from methylens.data.matrix import Matrix
from methylens.io.loading import load_methylation
from methylens.io.tables import is_path
from methylens.remote.resources import PANELS, fetch_resource
from methylens.runtime.errors import InputError, ParameterError, format_examples
from methylens.runtime.provenance import log_event, log_items

MIN_PROBES_PER_CELL_TYPE = 5
_NULL_SINGULAR_VALUE = 1e-6
"""Relative to the largest. Betas are float32, so an exact dependency is not exactly singular."""


def get_panel_name(reference: Source) -> str | None:
    """Return the panel that `reference` names. A file of that name takes precedence."""
    if not is_path(reference) or Path(reference).is_file():
        return None
    if (name := str(reference).lower()) in PANELS:
        return name
    if not Path(reference).expanduser().exists():
        raise ParameterError(
            "reference",
            f"is {str(reference)!r}, which is neither a file nor one of the panels "
            f"{format_examples(PANELS, len(PANELS))}.",
        )
    return None


def load_reference(reference: Source) -> Matrix:
    """Return probes x cell types, without missing values."""
    if name := get_panel_name(reference):
        panel = replace(load_methylation(fetch_resource(name)), source=f"the {name} panel")
    else:
        panel = load_methylation(reference)
        panel = panel if is_path(reference) else replace(panel, source="the reference table")
    if panel.shape[1] < 2 or "sample" in panel.sample_names:
        raise InputError(
            f"The cell types of {panel.source} are {format_examples(panel.sample_names, 10)}. "
            "`reference` requires a column of betas for each of two or more, none named 'sample'."
        )
    is_incomplete = np.isnan(panel.values).any(axis=1)
    incomplete = panel.feature_names[is_incomplete]
    log_items("dropped", panel.source, "probes that lack a beta for some cell type", incomplete)
    return panel.take(~is_incomplete)


def select_shared_probes(panel: Matrix, betas: Matrix) -> Matrix:
    """Restrict `panel` to the probes of `betas`, sorted by name, if those determine fractions."""
    names = panel.feature_names.intersection(betas.feature_names).sort_values()
    minimum = MIN_PROBES_PER_CELL_TYPE * panel.shape[1]
    if len(names) < minimum:
        raise InputError(
            f"{betas.source} ({format_examples(betas.feature_names, 2)}) has {len(names):,} of the "
            f"{panel.shape[0]:,} probes of {panel.source} "
            f"({format_examples(panel.feature_names, 2)}), and {panel.shape[1]:,} cell types "
            f"require at least {minimum:,}. Give unfiltered betas, and a `reference` for the same "
            "array."
        )
    log_event("matched", panel.source, f"{len(names):,} of its {panel.shape[0]:,} probes")
    shared = panel.take(panel.feature_names.get_indexer(names))
    profiles = shared.values.astype(np.float64)
    _, singular_values, axes = np.linalg.svd(profiles - profiles.mean(axis=0), full_matrices=False)
    if singular_values[-1] <= _NULL_SINGULAR_VALUE * singular_values[0]:
        dependent = format_examples(panel.sample_names[np.abs(axes[-1]) > 0.01], 10)
        raise InputError(
            f"In {panel.source}, the profiles of {dependent} are constant or collinear on the "
            "shared probes, so their fractions are not identifiable. Remove or merge a column."
        )
    return shared
