"""A design fitted to every feature of a matrix, and tested as limma does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from methylens.cohort.design import StudyDesign
from methylens.data.matrix import Matrix
from methylens.preprocess.m_values import Transform, get_m_transform
from methylens.runtime.arrays import BoolArray, FloatArray, SharedRows
from methylens.runtime.errors import InputError, ParameterError
from methylens.runtime.parallel import Workers, split_range
from methylens.runtime.provenance import log_event, log_items
from methylens.stats.empirical_bayes import compute_moderated_f, compute_moderated_t
from methylens.stats.linear_model import LinearFit, fit_rows
from methylens.stats.multiple_testing import SIGNIFICANT_Q, benjamini_hochberg
from methylens.stats.surrogates import estimate_surrogates

VALUES_PER_TASK = 4_000_000
VALUES_PER_CHUNK = 60_000  # Fits in the L2 cache.
MAX_SURROGATE_PROBES = 20_000


@dataclass(frozen=True, eq=False)
class FeatureFits:
    """The fits of all features. Of the coefficients, only the tested ones are kept."""

    fit: LinearFit
    beta_coefficients: FloatArray
    """The tested coefficients of the same design fitted to the betas."""

    @property
    def is_tested(self) -> BoolArray:
        return np.isfinite(self.fit.unscaled_errors).all(axis=1)


def compare_features(
    matrix: Matrix, design: StudyDesign, workers: Workers, *, is_methylation: bool = True
) -> pd.DataFrame:
    """log_fc, delta_beta (for methylation), t or f, p, q and mean, indexed by feature."""
    fits = fit_features(matrix, design, workers, is_methylation=is_methylation)
    columns = summarise_effects(fits.fit.coefficients, fits.beta_coefficients, design)
    is_discrete = matrix.platform == "bisulfite"
    if design.is_f_test:
        columns["f"], p = compute_moderated_f(fits.fit, design.model, is_discrete=is_discrete)
    else:
        columns["t"], p = compute_moderated_t(fits.fit, is_discrete=is_discrete)
    columns |= {"p": p, "q": benjamini_hochberg(p), "mean": fits.fit.mean}
    table = pd.DataFrame(columns, matrix.feature_names, copy=False)
    return table if is_methylation else table.drop(columns="delta_beta")


def fit_features(
    matrix: Matrix, design: StudyDesign, workers: Workers, *, is_methylation: bool = True
) -> FeatureFits:
    """Fit `design` to each row of `matrix`: to the M-values of betas, or to log expression."""
    feature_count, sample_count = matrix.shape
    transform = get_m_transform(matrix) if is_methylation else None
    chunks = workers.map(
        _fit_block,
        split_range(feature_count, max(1, VALUES_PER_TASK // sample_count)),
        label="Fitting linear models",
        shared={"values": SharedRows(matrix.values), "design": design, "transform": transform},
    )
    *fields, beta_coefficients = map(np.concatenate, zip(*chunks, strict=True))
    fits = FeatureFits(LinearFit(*fields), beta_coefficients)
    if not (fits.is_tested & (fits.fit.df > 0)).any():
        raise InputError(
            f"No row of {matrix.source} has enough observed values to estimate the effect of "
            f"{design.phenotype.name!r} with a residual degree of freedom."
        )
    untested = matrix.feature_names[~fits.is_tested]
    log_items("dropped", matrix.source, "rows with too few values to compare", untested)
    return fits


def summarise_effects(
    coefficients: FloatArray, beta_coefficients: FloatArray, design: StudyDesign
) -> dict[str, Any]:
    """log_fc and delta_beta. In an F test they are the highest group minus the lowest."""
    if not design.is_f_test:
        return {"log_fc": coefficients[:, 0], "delta_beta": beta_coefficients[:, 0]}
    m_means, beta_means = (np.pad(x, ((0, 0), (1, 0))) for x in (coefficients, beta_coefficients))
    rows, is_tested = np.arange(len(m_means)), np.isfinite(beta_means).all(axis=1)
    highest, lowest = beta_means.argmax(axis=1), beta_means.argmin(axis=1)
    return {
        "log_fc": np.where(is_tested, m_means[rows, highest] - m_means[rows, lowest], np.nan),
        "delta_beta": np.ptp(beta_means, axis=1),
        "highest_group": pd.Categorical.from_codes(np.where(is_tested, highest, -1), design.levels),
        "lowest_group": pd.Categorical.from_codes(np.where(is_tested, lowest, -1), design.levels),
    }


def call_significant(table: pd.DataFrame, min_delta_beta: float) -> pd.Series:
    return (table["q"] < SIGNIFICANT_Q) & (table["delta_beta"].abs() >= min_delta_beta)


def add_surrogates(
    matrix: Matrix, design: StudyDesign, count: int | str | None
) -> tuple[StudyDesign, pd.DataFrame | None]:
    """The design with `count` surrogate variables (or "auto"), and their value in each sample."""
    if not count:
        return design, None
    df = int(design.model.fit_complete_row().df[0])
    limit = min(df, len(matrix.values)) - 1
    if isinstance(count, int) and count > limit:
        raise ParameterError(
            "surrogates",
            f"must be <= {limit} with {df:,} residual degrees of freedom and "
            f"{len(matrix.values):,} probes, got {count}.",
        )
    rows = matrix.feature_names.argsort()[:: 1 + len(matrix.values) // MAX_SURROGATE_PROBES]
    betas = matrix.values[np.ix_(rows, design.sample_indices)]
    values = design.average_units(get_m_transform(matrix)(betas))
    surrogates = estimate_surrogates(values, design.model, None if count == "auto" else int(count))
    log_event("read", matrix.source, "surrogate variables estimated", count=surrogates.shape[1])
    names = [f"sv{number + 1}" for number in range(surrogates.shape[1])]
    by_sample = surrogates.repeat(np.diff(design.unit_bounds), axis=0)
    table = pd.DataFrame(by_sample, design.phenotype.index.rename("sample"), names)
    return design.add_covariates(surrogates), table.sort_index().reset_index()


def _fit_block(
    rows: slice, *, values: SharedRows, design: StudyDesign, transform: Transform | None
) -> list[FloatArray]:
    block, tested = values.take(rows), slice(-design.model.tested_count, None)
    chunks = []
    for chunk in split_range(len(block), max(1, VALUES_PER_CHUNK // len(design.sample_indices))):
        selected = block[chunk].take(design.sample_indices, axis=1).astype(np.float64)
        fit = beta_fit = fit_rows(design.average_units(selected), design.model)
        if transform is not None:
            fit = fit_rows(design.average_units(transform(selected)), design.model)
        chunks.append((fit.coefficients[:, tested], *fit[1:], beta_fit.coefficients[:, tested]))
    return [np.concatenate(field) for field in zip(*chunks, strict=True)]
