"""Methylation and expression, joined gene by gene for scoring."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from methylens.analyses.probes.config import ExpressionConfig
from methylens.analyses.probes.labels import BASELINE, DOWN, UP, assign_labels, subtract_medians
from methylens.annotation.gene_regions import PROMOTER_LABELS
from methylens.cohort.loading import Cohort
from methylens.data.matrix import Matrix
from methylens.models.association.adjustment import MIN_RESIDUAL_DF
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError
from methylens.runtime.jit import kernel
from methylens.runtime.provenance import log_items

MIN_CLASS_SIZE = 5
MIN_PATIENTS = MIN_RESIDUAL_DF + 2
OK = "ok"
MAX_TSS_DISTANCE = 2_500


@dataclass(frozen=True, eq=False)
class GeneDataset:
    """The genes that can be scored, in order of name.

    `links` has a row per gene and probe: gene, probe, row (in `betas`), region, island and
    tss_distance. Gene g has the links from `starts[g]` to `starts[g + 1]`. `log_fold_changes` and
    `labels` are genes x samples; a sample that a gene cannot use has a NaN log fold change.
    """

    genes: pd.Index
    links: pd.DataFrame
    starts: IntArray
    betas: Matrix
    log_fold_changes: FloatArray
    labels: IntArray
    patient_ids: IntArray

    @property
    def probe_counts(self) -> IntArray:
        return np.diff(self.starts)

    @property
    def link_genes(self) -> IntArray:
        """Each link's index in `genes`."""
        return np.repeat(np.arange(len(self.genes)), self.probe_counts)

    @property
    def minority_class_sizes(self) -> IntArray:
        return np.minimum((self.labels == UP).sum(axis=1), (self.labels == DOWN).sum(axis=1))

    @property
    def in_upstream_island(self) -> BoolArray:
        in_island = self.links["island"].isin(["Island"])
        return (in_island & self.links["region"].isin(PROMOTER_LABELS)).to_numpy(bool)

    @property
    def near_tss(self) -> BoolArray:
        return (self.links["tss_distance"].abs() <= MAX_TSS_DISTANCE).fillna(False).to_numpy(bool)

    def mask_samples(self, keep_mask: BoolArray) -> Self:
        """Return the dataset in which only the samples in `keep_mask` are usable."""
        return replace(
            self,
            log_fold_changes=np.where(keep_mask, self.log_fold_changes, np.float32("nan")),
            labels=np.where(keep_mask, self.labels, BASELINE),
        )


def check_cohort_size(cohort: Cohort, expression_source: str) -> None:
    """Refuse a cohort that is too small for two classes, or to be partitioned into folds."""
    sample_count = len(cohort.patient_ids)
    if sample_count < 2 * MIN_CLASS_SIZE:
        raise InputError(
            f"{cohort.betas.source} and {expression_source} share only {sample_count} samples, and "
            f"at least {2 * MIN_CLASS_SIZE} are needed. Check that the sample names agree."
        )
    if cohort.patient_count < MIN_PATIENTS:
        raise InputError(
            f"The {sample_count:,} samples come from only {cohort.patient_count} patients. A "
            f"patient counts once, so at least {MIN_PATIENTS} are needed. Check `patient`."
        )


def build_dataset(
    cohort: Cohort,
    rows: pd.DataFrame,
    links: pd.DataFrame,
    config: ExpressionConfig,
) -> tuple[GeneDataset, pd.DataFrame]:
    """Return the dataset, and `rows` with the columns status, n_probes, n_up and n_down."""
    betas, expression = cohort.betas, cohort.expression
    assert expression is not None
    link_genes = rows.index.get_indexer(links["gene"])
    probe_counts = np.bincount(link_genes, minlength=len(rows))

    log_fold_changes = expression.values[rows["row"]]
    if not config.ratio:
        log_fold_changes = subtract_medians(log_fold_changes)
    starts = np.append(0, np.cumsum(probe_counts))
    _mask_unmeasured(log_fold_changes, betas.values, links["row"].to_numpy(copy=True), starts)
    labels = assign_labels(log_fold_changes, config.threshold)
    up_counts, down_counts = (labels == UP).sum(axis=1), (labels == DOWN).sum(axis=1)
    too_few = f"fewer than {MIN_CLASS_SIZE} samples"
    reasons = {
        "no probes": ~rows["has_probes"].to_numpy(),
        "no probe varies": probe_counts == 0,
        f"{too_few} up and down": np.maximum(up_counts, down_counts) < MIN_CLASS_SIZE,
        f"{too_few} up": up_counts < MIN_CLASS_SIZE,
        f"{too_few} down": down_counts < MIN_CLASS_SIZE,
    }
    status = np.select(list(reasons.values()), list(reasons), OK)
    for reason in reasons:
        names = rows.index[status == reason]
        suffix = ", which get no MCC" if reason.startswith(too_few) else ""
        log_items("dropped", expression.source, f"genes with {reason}{suffix}", names)
    is_scored = status == OK
    if not is_scored.any():
        raise InputError(
            f"No gene of {expression.source} has a probe that varies and {MIN_CLASS_SIZE} samples "
            f"both up and down by over {config.threshold:g}-fold, among {betas.shape[1]:,} "
            f"samples. The scale was taken as {expression.scale}: check `expression_scale`, or "
            "lower `fold_change`."
        )
    dataset = GeneDataset(
        genes=rows.index[is_scored],
        links=links[is_scored[link_genes]].reset_index(drop=True),
        starts=np.append(0, np.cumsum(probe_counts[is_scored])),
        betas=betas,
        log_fold_changes=log_fold_changes[is_scored],
        labels=labels[is_scored],
        patient_ids=cohort.patient_ids,
    )
    counts = {"n_probes": probe_counts, "n_up": up_counts, "n_down": down_counts}
    return dataset, rows.assign(status=status, **counts)


@kernel
def _mask_unmeasured(
    values: FloatArray, betas: FloatArray, rows: IntArray, starts: IntArray
) -> None:
    """Set `values` to NaN for the samples in which all of a gene's probes are missing."""
    for gene in range(len(values)):
        start, stop = starts[gene], starts[gene + 1]
        for sample in range(values.shape[1] if stop > start else 0):
            link = start
            while link < stop and np.isnan(betas[rows[link], sample]):
                link += 1
            if link == stop:
                values[gene, sample] = np.nan
