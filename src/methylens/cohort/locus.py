"""A paired cohort prepared for the locus test: covariates, latent factors and distant probes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.cohort.loading import Cohort
from methylens.config.types import Names
from methylens.models.association.adjustment import (
    MAX_FACTOR_FEATURES,
    MIN_RESIDUAL_DF,
    Adjustment,
    build_adjustment,
    sample_evenly,
)
from methylens.models.association.scan import MIN_DISTANCE, LocusDesign, build_locus_design
from methylens.preprocess.batch import get_corrected_batches
from methylens.preprocess.covariates import encode_covariates, parse_covariates
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items
from methylens.stats.correlation import find_variable_rows

MIN_NULL_LOCI = 50
"""With fewer genes on the array, neither factors nor the distant-probe null are used."""
_CHROMOSOME_STRIDE = 1 << 32


@dataclass(frozen=True, eq=False)
class LocusModel:
    """The inputs of `run_locus_test`, and the probes from which its null is drawn.

    `coordinates` has each row of the betas on one axis; see `build_locus_design`.
    `null_candidates` has the variable probes that belong to any gene, sorted by coordinate.
    """

    design: LocusDesign
    adjustment: Adjustment
    coordinates: IntArray
    null_candidates: IntArray

    @property
    def null_name(self) -> str:
        return "distant" if self.design.has_distant_null else "parametric"


def load_covariates(cohort: Cohort, names: Names | None) -> tuple[Cohort, FloatArray]:
    """Return the cohort of the samples that have every covariate, and samples x predictors.

    Batches that an earlier correction recorded in either matrix are covariates too.
    """
    frames = [parse_covariates(cohort.sample_metadata, names), get_corrected_batches(cohort.betas)]
    if cohort.expression is not None:
        frames.append(get_corrected_batches(cohort.expression))
    covariates = pd.concat(frames, axis=1)
    if len(empty := covariates.columns[covariates.isna().all()]):
        raise InputError(
            f"The sample sheet has no value of {format_examples(empty)} for any sample of "
            f"{cohort.betas.source}. Fill the column, or omit it from `covariate`."
        )
    is_complete = covariates.notna().all(axis=1).to_numpy()
    incomplete = covariates.index[~is_complete]
    log_items("dropped", cohort.betas.source, "samples that lack a covariate", incomplete)
    patient_ids = cohort.patient_ids[is_complete]
    predictors = encode_covariates(covariates[is_complete])
    if covariates.shape[1] and (
        not is_complete.any()
        or build_adjustment(patient_ids, predictors).residual_df < MIN_RESIDUAL_DF
    ):
        raise InputError(
            f"There are too few samples for the covariates {format_examples(covariates, 10)}: "
            f"{len(np.unique(patient_ids)):,} patients have values for them all, and with "
            f"{predictors.shape[1]:,} predictors at least "
            f"{predictors.shape[1] + MIN_RESIDUAL_DF + 2:,} are needed. Omit a `covariate`, or "
            "merge its rare categories."
        )
    return cohort.select_samples(is_complete), predictors


def build_locus_model(
    cohort: Cohort, covariates: FloatArray, genes: IntArray, rows: IntArray
) -> LocusModel:
    """Decide on the null, and estimate the latent factors if the panel is large enough for it.

    Parameters
    ----------
    cohort
        With expression. Without an annotation, each row of the betas is a locus of its own.
    covariates
        Samples x predictors, from `load_covariates`.
    genes, rows
        Each link's row in the expression and in the betas.

    Returns
    -------
    LocusModel
    """
    betas, expression = cohort.betas, cohort.expression
    assert expression is not None
    coordinates, loci, is_candidate = _locate_probes(cohort)
    is_candidate[rows] = True
    order = np.argsort(coordinates, kind="stable")
    order = order[find_variable_rows(betas.values)[order]]
    candidates = order[is_candidate[order]]
    is_large_panel = np.count_nonzero(np.bincount(loci[candidates])) >= MIN_NULL_LOCI
    null_candidates = candidates if is_large_panel else candidates[:0]
    design = build_locus_design(genes, rows, coordinates, null_candidates)
    if design.has_distant_null:
        probe_rows = order[np.unique(loci[order], return_index=True)[1]]
        gene_rows = expression.feature_names.argsort()
        gene_rows = gene_rows[find_variable_rows(expression.values)[gene_rows]]
        adjustment = build_adjustment(
            cohort.patient_ids,
            covariates,
            betas.values[sample_evenly(probe_rows, MAX_FACTOR_FEATURES)],
            expression.values[sample_evenly(gene_rows, MAX_FACTOR_FEATURES)],
            betas.values[sample_evenly(_select_sex_rows(cohort, probe_rows), MAX_FACTOR_FEATURES)],
        )
        for matrix, factors in (
            (betas, adjustment.methylation_factors),
            (expression, adjustment.expression_factors),
        ):
            log_event("matched", matrix.source, "latent factors", count=len(factors))
    else:
        adjustment = build_adjustment(cohort.patient_ids, covariates)
        message = (
            "the panel is too small for latent factors and distant probes, so p is parametric and "
            "adjusted for `covariate` alone; an associated gene may only share a subtype or purity "
            "effect with its probes"
        )
        log_event("warning", betas.source, message)
    return LocusModel(design, adjustment, coordinates, candidates)


def _select_sex_rows(cohort: Cohort, rows: IntArray) -> IntArray:
    if cohort.annotation is None:
        return rows[:0]
    is_sex = cohort.annotation.probes["chrom"].isin(["chrX", "chrY"]).to_numpy()
    return rows[np.isin(rows, cohort.probe_rows[is_sex])]


def _locate_probes(cohort: Cohort) -> tuple[IntArray, IntArray, BoolArray]:
    """Return each probe's coordinate, its locus, and whether it has a gene.

    A locus is the probe's first gene, or else the probe. Probes without a position are spaced
    beyond `MIN_DISTANCE`, in order of locus and name. Nothing depends on the order of the rows.
    """
    names, annotation = cohort.betas.feature_names, cohort.annotation
    ranks, positions, genes = np.full((3, len(names)), -1)
    if annotation is not None:
        indices = np.flatnonzero(cohort.probe_rows >= 0)
        rows, probes = cohort.probe_rows[indices], annotation.probes
        chromosomes = pd.factorize(probes["chrom"], sort=True)[0]
        offsets = probes["position"].to_numpy(np.int64, na_value=-1)
        is_located = (chromosomes >= 0) & (offsets >= 0)
        coordinates = np.where(is_located, chromosomes * _CHROMOSOME_STRIDE + offsets, -1)
        positions[rows] = coordinates[indices]
        link_probes = annotation.link_probe_indices
        is_first, first_genes = np.diff(link_probes, prepend=-1) > 0, np.full(len(probes), -1)
        gene_codes = pd.factorize(annotation.links["gene"][is_first], sort=True)[0]
        first_genes[link_probes[is_first]] = gene_codes
        ranks[rows], genes[rows] = np.arange(len(rows)), first_genes[indices]
    unlisted = np.flatnonzero(ranks < 0)
    ranks[unlisted[names[unlisted].argsort()]] = np.arange(len(names) - len(unlisted), len(names))
    loci = np.where(genes < 0, ranks, len(names) + genes)
    unlocated = np.flatnonzero(positions < 0)
    unlocated = unlocated[np.lexsort([ranks[unlocated], loci[unlocated]])]
    positions[unlocated] = positions.max() + 2 * MIN_DISTANCE * np.arange(1, len(unlocated) + 1)
    return positions, loci, genes >= 0
