"""`assess_samples`: every check of a beta matrix, as tables of metrics and flags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from methylens.cohort.duplicates import find_replicates, merge_identifiers
from methylens.config.quality import QualityConfig
from methylens.data.labels import get_column, get_labels
from methylens.data.matrix import Matrix
from methylens.data.pairing import get_patient_ids
from methylens.models.pca import fit_pca
from methylens.quality import identity, sex, similarity
from methylens.quality.associations import compute_associations, select_variables
from methylens.quality.flags import Flag, flag_samples, join_flags
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import split_range

MAX_MISSING_FRACTION = 0.1
MAX_PROBES, MIN_PROBES = 20_000, 20
COMPONENT_COUNT = 10
DENSITY_BIN_COUNT = 50
_BLOCK_SIZE = 8_192


@dataclass(frozen=True, kw_only=True, eq=False)
class Assessment:
    """`metrics`, `components` and `variables` (the sheet's testable columns) have a row a sample.

    `densities` has a column a sample, and is indexed by the bins' midpoints.
    """

    metrics: pd.DataFrame
    flags: Sequence[Flag]
    components: pd.DataFrame
    explained_variance: pd.Series
    associations: pd.DataFrame
    confounding: pd.DataFrame
    variables: pd.DataFrame
    labels: pd.Series | None
    color_columns: list[str]
    densities: pd.DataFrame
    snp_agreement: FloatArray | None
    outlier_thresholds: dict[str, float]
    probe_count: int

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that a result saves."""
        samples = pd.concat([join_flags(self.flags, self.metrics.index), self.metrics], axis=1)
        flags = pd.DataFrame(self.flags, columns=list(Flag._fields))
        return {
            "samples": samples.rename_axis("sample").reset_index(),
            "flags": flags.sort_values("sample", kind="stable", ignore_index=True),
            "components": self.components.rename_axis("sample").reset_index(),
            "associations": self.associations.rename(columns={"response": "component"}),
            "confounding": self.confounding.drop(columns="response"),
        }


def validate_columns(sheet: pd.DataFrame, config: QualityConfig) -> list[str]:
    """Refuse a column that `sheet` lacks, and return the names of those in `config.color_by`."""
    for name in filter(None, (config.group, config.patient)):
        get_column(sheet, name)
    names = [config.color_by] if isinstance(config.color_by, str) else config.color_by or []
    return [str(get_column(sheet, name).name) for name in names]


# The number of BLAS threads changes rounding.
@threadpool_limits.wrap(limits=1)
def assess_samples(
    betas: Matrix,
    snp_betas: FloatArray,
    sex_chromosomes: pd.Series | None,
    config: QualityConfig,
    intensity_metrics: pd.DataFrame | None = None,
) -> Assessment:
    """Check the samples of `betas` against one another and against their sheet.

    `snp_betas` is samples x SNP probes. `sex_chromosomes` is chrX or chrY by probe name.
    """
    sheet, samples = betas.samples, betas.sample_names
    check_available_memory(
        32 * len(samples) ** 2, "Comparing all samples", "Check them in batches."
    )
    color_columns = validate_columns(sheet, config)
    labels = None if config.group is None else get_labels(sheet, config.group)
    patient_ids = get_patient_ids(sheet, config.patient)

    is_measured, missing_fractions = _measure_missingness(betas.values)
    is_x, is_y = is_measured & sex.find_sex_probes(betas.feature_names, sex_chromosomes)
    if is_y.any():  # Masked chrY probes are no fault of a female sample.
        y_missing_counts = np.isnan(betas.values[is_y]).sum(axis=0)
        missing_counts = missing_fractions * is_measured.sum() - y_missing_counts
        missing_fractions = (missing_counts / max(1, (is_measured & ~is_y).sum())).clip(0)
    autosomal = _sample_probes(betas, is_measured & ~is_x & ~is_y)
    metrics = pd.DataFrame({"missing_fraction": missing_fractions}, samples)
    flags = flag_samples("missing", metrics["missing_fraction"], ">", MAX_MISSING_FRACTION)

    probe_means = np.nanmean(autosomal, axis=1, keepdims=True)
    centered = np.nan_to_num(autosomal - probe_means).T
    group_ids = None if labels is None else pd.factorize(labels)[0]
    replicate_ids = (
        find_replicates(autosomal, group_ids) if len(autosomal) else np.arange(len(sheet))
    )
    similarity_table, similarity_flags, outlier_thresholds = _check_similarity(
        centered, probe_means, samples, labels, replicate_ids
    )

    metrics = metrics.assign(
        **sex.compute_sex_metrics(betas.values[is_x], betas.values[is_y], autosomal)
    )
    metrics = pd.concat([intensity_metrics, metrics, similarity_table], axis=1)
    sex_table, sex_flags = sex.check_sex(metrics, sheet)
    metrics, flags = metrics.join(sex_table), flags + similarity_flags + sex_flags

    snp_agreement = None
    if snp_betas.shape[1] >= identity.MIN_SNP_COUNT:
        snp_agreement = identity.compute_agreement(snp_betas)
        stated_ids = np.where(_is_patient_stated(sheet, patient_ids, config), patient_ids, -1)
        is_suspect = samples.isin([flag.sample for flag in similarity_flags + sex_flags])
        identity_table, identity_flags = identity.check_identity(
            snp_agreement, samples, stated_ids, is_suspect
        )
        metrics, flags = metrics.join(identity_table), flags + identity_flags

    components, explained_variance = _compute_components(centered, samples)
    variables = select_variables(sheet)
    group = pd.DataFrame(index=samples)
    if labels is not None:
        group[labels.name] = variables[labels.name] = labels.astype("str")
    patient_ids = merge_identifiers(patient_ids, replicate_ids)
    return Assessment(
        metrics=metrics,
        flags=flags,
        components=components,
        explained_variance=explained_variance,
        associations=compute_associations(variables, components, patient_ids),
        confounding=compute_associations(variables, group, patient_ids),
        variables=variables.assign(
            **{n: sheet[n].astype("str") for n in color_columns if n not in variables}
        ),
        labels=labels,
        color_columns=color_columns,
        densities=_compute_densities(autosomal, samples),
        snp_agreement=snp_agreement,
        outlier_thresholds=outlier_thresholds,
        probe_count=len(autosomal),
    )


def _measure_missingness(values: FloatArray) -> tuple[BoolArray, FloatArray]:
    """Return which probes any sample has, and each sample's missing fraction of those.

    A probe that no sample has was masked by design, which says nothing about a sample.
    """
    is_measured, observed_counts = np.empty(len(values), bool), np.zeros(values.shape[1])
    for rows in split_range(len(values), _BLOCK_SIZE):
        is_observed = np.isfinite(values[rows])
        is_measured[rows] = is_observed.any(axis=1)
        observed_counts += is_observed.sum(axis=0)
    return is_measured, 1 - observed_counts / (is_measured.sum() or np.nan)


def _sample_probes(betas: Matrix, keep_mask: BoolArray) -> FloatArray:
    """Return evenly spaced probes in order of name, so that the file's row order has no effect."""
    rows = np.flatnonzero(keep_mask)
    if not betas.feature_names.is_monotonic_increasing:
        rows = rows[betas.feature_names[rows].astype("str").argsort()]
    return np.ascontiguousarray(betas.values[rows[:: 1 + len(rows) // MAX_PROBES]])


def _check_similarity(
    centered: FloatArray,
    probe_means: FloatArray,
    samples: pd.Index,
    labels: pd.Series | None,
    replicate_ids: IntArray,
) -> tuple[pd.DataFrame, list[Flag], dict[str, float]]:
    table = pd.DataFrame(index=samples)
    thresholds: dict[str, float] = {}
    if len(samples) < 2 or centered.shape[1] < MIN_PROBES:
        return table, [], thresholds
    distances = similarity.compute_distances(centered)
    table["nearest_sample"] = samples[distances.argmin(axis=1)]
    table["nearest_distance"] = distances.min(axis=1).round(4)
    flags = similarity.flag_duplicates(table, replicate_ids)
    if len(samples) >= similarity.MIN_SAMPLES_FOR_OUTLIERS:
        outlier_table, outlier_flags, thresholds = similarity.check_outliers(
            centered + probe_means.T, distances, samples
        )
        table, flags = table.join(outlier_table), flags + outlier_flags
        if labels is not None:  # An outlier resembles no group, whoever its neighbours are.
            labels = labels.mask(samples.isin([flag.sample for flag in outlier_flags]))
    if labels is not None:
        group_table, group_flags = similarity.check_groups(distances, labels, replicate_ids)
        table, flags = table.join(group_table), flags + group_flags
    return table, flags, thresholds


def _is_patient_stated(
    sheet: pd.DataFrame, patient_ids: IntArray, config: QualityConfig
) -> BoolArray:
    if config.patient is not None:
        return get_column(sheet, config.patient).notna().to_numpy()
    return np.bincount(patient_ids)[patient_ids] > 1  # By their TCGA barcodes.


def _compute_components(centered: FloatArray, samples: pd.Index) -> tuple[pd.DataFrame, pd.Series]:
    """Return the scores, and each component's fraction of the variance."""
    if not centered.any():
        return pd.DataFrame(index=samples), pd.Series(dtype=float)
    scores = centered @ fit_pca(centered, min(COMPONENT_COUNT, len(samples) - 1)).axes.T
    names = [f"PC{number}" for number in range(1, scores.shape[1] + 1)]
    fractions = (scores**2).sum(axis=0) / (centered**2).sum(dtype=np.float64)
    return pd.DataFrame(scores, samples, names), pd.Series(fractions, names)


def _compute_densities(betas: FloatArray, samples: pd.Index) -> pd.DataFrame:
    edges = np.linspace(0, 1, DENSITY_BIN_COUNT + 1)
    counts = np.stack([np.histogram(column, DENSITY_BIN_COUNT, (0, 1))[0] for column in betas.T], 1)
    densities = DENSITY_BIN_COUNT * counts / counts.sum(axis=0).clip(1)
    return pd.DataFrame(densities, (edges[1:] + edges[:-1]) / 2, samples)
