"""`load_cohort`: read, join the sample sheet, annotate, identify patients and filter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from methylens.annotation.gene_models import GeneModels, load_gene_models
from methylens.annotation.probes import ProbeAnnotation, load_annotation, load_optional_annotation
from methylens.cohort.duplicates import find_replicates, merge_identifiers
from methylens.config.shared import CohortConfig
from methylens.data.labels import get_column
from methylens.data.matrix import Matrix
from methylens.data.pairing import get_patient_ids, pair_samples
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import join_sample_metadata
from methylens.preprocess.filters import filter_probes
from methylens.runtime.arrays import BoolArray, IntArray
from methylens.runtime.errors import format_examples
from methylens.runtime.provenance import log_event


@dataclass(frozen=True, eq=False)
class Cohort:
    """Betas with their sample metadata, in order of sample name.

    Identifiers count from 0. `replicate_ids` are equal for copies and technical replicates of one
    specimen, and `patient_ids` for those and for all other samples of one patient.
    """

    betas: Matrix
    expression: Matrix | None
    annotation: ProbeAnnotation | None
    gene_models: GeneModels | None
    patient_ids: IntArray
    replicate_ids: IntArray

    @property
    def sample_metadata(self) -> pd.DataFrame:
        return self.betas.samples

    @property
    def patient_count(self) -> int:
        return int(self.patient_ids.max()) + 1

    @cached_property
    def probe_rows(self) -> IntArray:
        """The row in `betas` of each probe of the annotation; -1 if it was filtered out."""
        assert self.annotation is not None
        indices = self.annotation.get_probe_indices(self.betas.feature_names)
        rows = np.full(len(self.annotation.probes), -1)
        rows[indices[indices >= 0]] = np.flatnonzero(indices >= 0)
        return rows

    def select_samples(self, keep_mask: BoolArray) -> Self:
        """Return the cohort of the samples in `keep_mask`."""
        return replace(
            self,
            betas=self.betas.take(columns=keep_mask),
            expression=self.expression and self.expression.take(columns=keep_mask),
            patient_ids=np.unique(self.patient_ids[keep_mask], return_inverse=True)[1],
            replicate_ids=np.unique(self.replicate_ids[keep_mask], return_inverse=True)[1],
        )


def load_cohort(
    config: CohortConfig,
    *,
    require_annotation: bool = False,
    betas: Matrix | None = None,
    expression: Matrix | None = None,
    group: str | None = None,
) -> Cohort:
    """Load the cohort that `config` describes.

    With `require_annotation`, a missing manifest is downloaded. `betas` replaces reading
    `config.methylation`. With `expression`, both matrices are restricted to their shared samples.
    `group` is the column of the conditions compared, if any: see `find_replicates`.
    """
    if betas is None:
        betas = load_methylation(config.methylation, scale=config.scale, layer=config.layer)
    betas = join_sample_metadata(betas, config.samples)
    if expression is not None:
        betas, expression = pair_samples(betas, expression)
        metadata = betas.samples.combine_first(expression.samples)
        betas, expression = replace(betas, samples=metadata), replace(expression, samples=metadata)
    _warn_of_flagged_samples(betas)
    patient_ids = get_patient_ids(betas.samples, config.patient)
    replicate_ids = _identify_replicates(betas, group)
    patient_ids = merge_identifiers(patient_ids, replicate_ids)
    gene_models = None if config.gene_models is None else load_gene_models(config.gene_models)
    load = load_annotation if require_annotation else load_optional_annotation
    annotation = load(config.annotation, gene_models=gene_models, matrix=betas)
    betas = filter_probes(betas, annotation, **config.filters.to_keywords())
    return Cohort(betas, expression, annotation, gene_models, patient_ids, replicate_ids)


def _warn_of_flagged_samples(betas: Matrix) -> None:
    """Flags come with the output of `idat`, or with the table of `qc` given as a sheet."""
    if "flags" in betas.samples:
        flags = betas.samples["flags"].dropna().astype(str)
        if len(flagged := flags.index[flags != ""]):
            description = (
                f"{len(flagged):,} samples have quality flags and are used all the same: "
                f"{format_examples(flagged)}. To exclude them, omit them from `samples`."
            )
            log_event("warning", betas.source, description, flagged)


def _identify_replicates(betas: Matrix, group: str | None) -> IntArray:
    group_ids = None if group is None else pd.factorize(get_column(betas.samples, group))[0]
    first_indices = find_replicates(betas.values, group_ids)
    _, replicate_ids, counts = np.unique(first_indices, return_inverse=True, return_counts=True)
    if sets := [
        " = ".join(betas.sample_names[replicate_ids == index])
        for index in np.flatnonzero(counts > 1)
    ]:
        description = (
            f"{counts[counts > 1].sum():,} arrays are duplicates or technical replicates, and each "
            f"set counts as one patient: {format_examples(sets)}"
        )
        log_event("warning", betas.source, description, sets)
    return replicate_ids
