"""Donor identity from the SNP probes (Heiss and Just 2018, Clin Epigenetics 10:73)."""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import betaln

from methylens.quality.flags import Flag, flag_samples
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import format_examples

GENOTYPE_SHAPES = np.array([(2.206479, 38.043029), (80.830012, 84.411900), (40.640821, 3.315509)])
GENOTYPE_PRIORS = np.array([0.2818387, 0.4330363, 0.2851250])
OUTLIER_PRIOR = 0.06646095
BETA_RANGE = (0.02, 0.96)
"""Background correction moves homozygous SNPs beyond the model's modes; they are not outliers."""
SAME_DONOR_AGREEMENT = 0.9
MIN_SNP_COUNT = 20
MAX_OUTLIER_FRACTION = 1 / 3
"""Above this, as after a failed conversion or contamination, the genotypes are not used."""
MIN_HOMOZYGOUS_FRACTION = 0.25
"""A failed array reads 0.5 everywhere, so two of them would agree. A genome has about 0.57."""


def compute_agreement(snp_betas: FloatArray) -> FloatArray:
    """Return the weighted fraction of equal genotypes for each pair of rows (samples).

    It is NaN where the pair has under `MIN_SNP_COUNT` usable SNPs in common.
    """
    betas = snp_betas.astype(np.float64).clip(*BETA_RANGE)[..., None]
    a, b = GENOTYPE_SHAPES.T
    log_densities = (a - 1) * np.log(betas) + (b - 1) * np.log1p(-betas) - betaln(a, b)
    joint = (1 - OUTLIER_PRIOR) * GENOTYPE_PRIORS * np.exp(log_densities)
    # The probability of each genotype, times that of not being an outlier.
    posteriors = np.nan_to_num(joint / (joint.sum(axis=2, keepdims=True) + OUTLIER_PRIOR))
    totals = posteriors.sum(axis=1)
    usable_counts, observed_counts = totals.sum(axis=1), np.isfinite(snp_betas).sum(axis=1)
    posteriors[totals[:, 0] + totals[:, 2] < MIN_HOMOZYGOUS_FRACTION * usable_counts] = 0
    posteriors[usable_counts < (1 - MAX_OUTLIER_FRACTION) * observed_counts] = 0
    weights, flattened = posteriors.sum(axis=2), posteriors.reshape(len(posteriors), -1)
    shared_weights = weights @ weights.T
    return (
        flattened @ flattened.T / np.where(shared_weights >= MIN_SNP_COUNT, shared_weights, np.nan)
    )


def check_identity(
    agreement: FloatArray, samples: pd.Index, patient_ids: IntArray, is_suspect: BoolArray
) -> tuple[pd.DataFrame, list[Flag]]:
    """Resolve the samples into donors, and flag where those contradict `patient_ids`.

    A patient identifier of -1 means that the sample's donor is not stated. A contradiction flags
    both samples, unless other evidence makes only one of them `is_suspect`.
    """
    is_genotyped = np.isfinite(agreement.diagonal())
    agreement = np.where(np.eye(len(samples), dtype=bool), np.nan, agreement)
    _, components = connected_components(agreement > SAME_DONOR_AGREEMENT, directed=False)
    donors = pd.array(pd.factorize(np.where(is_genotyped, components, np.nan))[0] + 1, "Int64")
    donors[~is_genotyped] = pd.NA
    table = pd.DataFrame({"donor": donors, "max_snp_agreement": np.fmax.reduce(agreement)}, samples)

    is_stated = patient_ids >= 0
    is_same_patient = (patient_ids[:, None] == patient_ids) & is_stated
    is_other_patient = ~is_same_patient & is_stated & is_stated[:, None]
    conflicts = is_same_patient & (agreement < SAME_DONOR_AGREEMENT)
    # A sample that agrees with most of its patient's samples is not the one that is mislabelled.
    match_counts = 1 + (is_same_patient & (agreement >= SAME_DONOR_AGREEMENT)).sum(axis=1)
    conflicts[match_counts > conflicts.sum(axis=1)] = False
    matches = is_other_patient & (agreement > SAME_DONOR_AGREEMENT)

    def summarize_pairs(pairs: np.ndarray, reduce: np.ufunc) -> tuple[pd.Series, pd.Series]:
        pairs = pairs & (is_suspect[:, None] | ~is_suspect)
        values = reduce.reduce(np.where(pairs, agreement, np.nan), axis=1)
        others = [f"with {format_examples(samples[row])}" if row.any() else "" for row in pairs]
        return pd.Series(values, samples, name="snp_agreement"), pd.Series(others, samples)

    lowest, conflicting = summarize_pairs(conflicts, np.fmin)
    highest, matching = summarize_pairs(matches, np.fmax)
    return table, [
        *flag_samples("donor_mismatch", lowest, "<", SAME_DONOR_AGREEMENT, conflicting),
        *flag_samples("unexpected_donor_match", highest, ">", SAME_DONOR_AGREEMENT, matching),
    ]
