"""Covariates and latent factors projected out of two matrices, with one value per patient."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special
from threadpoolctl import threadpool_limits

from methylens.models.pca import fit_pca
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

MIN_RESIDUAL_DF = 5
MIN_FACTOR_FEATURES, MAX_FACTOR_FEATURES = 100, 5_000
"""Below the minimum, a principal component would largely be the feature under test."""
MIN_SEX_FEATURES = 20
MAX_FACTORS, MIN_DF_PER_FACTOR = 100, 6
"""Limits for each of the two matrices."""
_IMPUTATION_SWEEPS = 3
_MIN_RESIDUAL_FRACTION = 1e-8
"""A row that keeps less of its variance is explained by the basis, up to float32 rounding."""


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The nuisance space of a cohort. Every array has one column per patient.

    Attributes
    ----------
    patient_indices
        Each sample's column, numbered by first appearance.
    basis
        Orthonormal rows that span the intercept, the covariates and the factors.
    methylation_factors, expression_factors
        The latent factors of each matrix, strongest first.
    """

    patient_indices: IntArray
    basis: FloatArray
    methylation_factors: FloatArray
    expression_factors: FloatArray

    @property
    def residual_df(self) -> int:
        """The degrees of freedom of a partial correlation."""
        return self.basis.shape[1] - len(self.basis) - 1

    def average_patients(self, values: FloatArray) -> FloatArray:
        """Reduce features x samples to features x patients, ignoring NaN."""
        return average_patients(values, self.patient_indices)

    def compute_residuals(self, values: FloatArray) -> FloatArray:
        """Return the residuals of features x patients, each row scaled to unit norm.

        The inner product of two rows is their partial correlation. A missing value is imputed by
        its fitted value, and a row with no residual variance is all zeros.
        """
        return _residualize_rows(values, self.basis)


def build_adjustment(
    patient_ids: IntArray,
    covariates: FloatArray,
    methylation: FloatArray | None = None,
    expression: FloatArray | None = None,
    sex_methylation: FloatArray | None = None,
) -> Adjustment:
    """Estimate the latent factors that the covariates leave, and combine the two.

    Parameters
    ----------
    patient_ids
        An integer per sample. The samples of a patient are averaged.
    covariates
        Samples x predictors, with no intercept and no NaN. Redundant columns are ignored.
    methylation, expression
        Features x samples from which to estimate factors, or None for no factors. Pass at most
        `MAX_FACTOR_FEATURES` rows and one probe per gene, so that no locus can become a factor.
        Expression is rank-normalised here.
    sex_methylation
        Likewise, from chrX and chrY. Sex explains too little of a whole array to become a factor,
        so the first component that the other factors leave in these rows is one more.

    Returns
    -------
    Adjustment
        Check its `residual_df` against `MIN_RESIDUAL_DF`.
    """
    _, first_samples, codes = np.unique(patient_ids, return_index=True, return_inverse=True)
    patient_indices = np.argsort(np.argsort(first_samples))[codes]
    intercept = np.ones((1, len(first_samples)))
    centered = (covariates - covariates.mean(axis=0)).T
    # The BLAS thread count changes rounding, and results must not depend on it.
    with threadpool_limits(1):
        basis = _orthonormalize_rows(intercept, average_patients(centered, patient_indices))
        factors = [basis[:0], basis[:0]]
        if methylation is not None:
            factors[0] = _estimate_factors(average_patients(methylation, patient_indices), basis)
        if expression is not None:
            ranks = normalize_ranks(average_patients(expression, patient_indices))
            factors[1] = _estimate_factors(ranks, basis)
        if sex_methylation is not None:
            values = average_patients(sex_methylation, patient_indices)
            sex = _estimate_factors(values, _orthonormalize_rows(basis, *factors), MIN_SEX_FEATURES)
            factors[0] = np.vstack([factors[0], sex[:1]])
        return Adjustment(patient_indices, _orthonormalize_rows(basis, *factors), *factors)


def sample_evenly(values: IntArray, max_count: int) -> IntArray:
    """Return at most `max_count` evenly spaced elements of `values`."""
    count = min(len(values), max_count)
    return values[np.arange(count) * len(values) // max(count, 1)]


def normalize_ranks(values: FloatArray) -> FloatArray:
    """Replace each row by the normal quantiles of its ranks. Ties share a rank; NaN stays."""
    order = np.argsort(values, axis=1)
    return special.ndtri(_compute_rank_fractions(np.array(values, np.float32, order="C"), order))


@kernel
def _compute_rank_fractions(values: FloatArray, order: IntArray) -> FloatArray:
    """Overwrite `values` by (mid-rank - 1/2) / observed count. `order` sorts NaN last."""
    for row in range(len(values)):
        observed_count = start = 0
        for value in values[row]:
            observed_count += value == value
        while start < observed_count:
            stop, value = start + 1, values[row, order[row, start]]
            while stop < observed_count and values[row, order[row, stop]] == value:
                stop += 1
            for rank in range(start, stop):
                values[row, order[row, rank]] = (start + stop) / (2 * observed_count)
            start = stop
    return values


def average_patients(values: FloatArray, patient_indices: IntArray) -> FloatArray:
    """Reduce features x samples to features x patients, which are numbered from 0."""
    sizes = np.bincount(patient_indices)
    if len(sizes) == len(patient_indices):
        return values
    grouped = values[:, np.argsort(patient_indices, kind="stable")]
    is_observed, starts = ~np.isnan(grouped), np.cumsum(sizes) - sizes
    totals = np.add.reduceat(np.where(is_observed, grouped, 0), starts, axis=1)
    with np.errstate(invalid="ignore"):
        return totals / np.add.reduceat(is_observed, starts, axis=1, dtype=totals.dtype)


def _orthonormalize_rows(*blocks: FloatArray) -> FloatArray:
    rows = np.vstack(blocks, dtype=np.float64)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    scaled = rows / np.where(norms > 0, norms, 1)
    return np.ascontiguousarray(linalg.orth(scaled.T, rcond=1e-6).T, np.float32)


def _estimate_factors(
    values: FloatArray, basis: FloatArray, min_feature_count: int = MIN_FACTOR_FEATURES
) -> FloatArray:
    """Return the leading principal components of the standardised residuals, as rows.

    A component is kept if it explains log(df) times the mean variance per degree of freedom, and
    so lowers the average feature's BIC, and if it clears the Marchenko-Pastur edge of pure noise.
    """
    residuals = _residualize_rows(values, basis)
    residuals = residuals[residuals.any(axis=1)]
    feature_count, df = len(residuals), basis.shape[1] - len(basis)
    max_count = min(MAX_FACTORS, df // MIN_DF_PER_FACTOR, feature_count // 10)
    if feature_count < min_feature_count or max_count < 1:
        return basis[:0]
    components = fit_pca(residuals, max_count)
    threshold = max(np.log(df), 1.1 * (1 + np.sqrt(df / feature_count)) ** 2)
    return components.axes[components.variances * df > threshold]


def _residualize_rows(values: FloatArray, basis: FloatArray) -> FloatArray:
    values = np.require(values, np.float32, ["C", "W"])
    residuals = np.empty_like(values)
    sums_of_squares, missing_counts = _center_rows(values, residuals)
    coefficients = residuals @ basis.T
    _impute_rows(values, missing_counts, np.ascontiguousarray(basis.T), coefficients, residuals)
    _normalize_residuals(residuals, coefficients @ basis, sums_of_squares)
    return residuals


@vector_kernel
def _center_rows(values: FloatArray, centered: FloatArray) -> tuple[FloatArray, IntArray]:
    """Write each row less its mean, with 0 for NaN. Return sums of squares and NaN counts."""
    row_count, column_count = values.shape
    sums_of_squares, missing_counts = np.empty(row_count), np.empty(row_count, np.int64)
    for row in range(row_count):
        total, count = 0.0, 0
        for column in range(column_count):
            value = values[row, column]
            total += value if value == value else 0.0
            count += value == value
        mean, squares = np.float32(total / max(count, 1)), np.float32(0)
        for column in range(column_count):
            deviation = values[row, column] - mean
            deviation = deviation if deviation == deviation else np.float32(0)
            centered[row, column] = deviation
            squares += deviation * deviation
        sums_of_squares[row], missing_counts[row] = squares, column_count - count
    return sums_of_squares, missing_counts


@vector_kernel
def _impute_rows(
    values: FloatArray,
    missing_counts: IntArray,
    loadings: FloatArray,
    coefficients: FloatArray,
    centered: FloatArray,
) -> None:
    """Move each missing entry of `centered` to its fitted value, by Gauss-Seidel sweeps."""
    missing_columns = np.empty(values.shape[1] + 1, np.int64)
    for row in range(len(values)):
        count = 0
        for column in range(values.shape[1] if missing_counts[row] else 0):
            missing_columns[count] = column
            count += values[row, column] != values[row, column]
        for _ in range(_IMPUTATION_SWEEPS):
            for column in missing_columns[:count]:
                change = -centered[row, column]
                for component in range(loadings.shape[1]):
                    change += loadings[column, component] * coefficients[row, component]
                centered[row, column] += change
                for component in range(loadings.shape[1]):
                    coefficients[row, component] += change * loadings[column, component]


@vector_kernel
def _normalize_residuals(values: FloatArray, fitted: FloatArray, totals: FloatArray) -> None:
    for row in range(len(values)):
        squares = np.float32(0)
        for column in range(values.shape[1]):
            values[row, column] -= fitted[row, column]
            squares += values[row, column] * values[row, column]
        has_variance = squares > _MIN_RESIDUAL_FRACTION * totals[row]
        scale = np.float32(1 / np.sqrt(squares) if has_variance else 0)
        for column in range(values.shape[1]):
            values[row, column] *= scale
