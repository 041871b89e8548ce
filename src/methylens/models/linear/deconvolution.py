"""Reference-based deconvolution: each sample as a mixture of cell-type profiles.

`reference` is probes x cell types, `samples` is samples x probes with NaN for missing values, and
both are float64. A sample whose observed probes do not determine its fractions gets NaN.
"""

import numpy as np

from methylens.runtime.arrays import FloatArray
from methylens.runtime.jit import kernel, vector_kernel

HUBER_THRESHOLD = 1.345
MAX_ITERATIONS, TOLERANCE = 50, 1e-4
_NORMAL_MAD = 0.6745
_MIN_RELATIVE_PIVOT = 1e-10


def fit_robust_fractions(reference: FloatArray, samples: FloatArray) -> FloatArray:
    """Robust partial correlations (Teschendorff et al. 2017). Returns samples x cell types.

    These are the coefficients of a Huber regression with an intercept, clipped at 0 and divided
    by their sum.
    """
    design = np.column_stack([reference - reference.mean(axis=0), np.ones(len(reference))])
    coefficients = _fit_huber_models(np.ascontiguousarray(design), np.ascontiguousarray(samples))
    fractions = coefficients[:, :-1].clip(0)
    with np.errstate(invalid="ignore"):
        return fractions / fractions.sum(axis=1, keepdims=True)


def fit_constrained_fractions(reference: FloatArray, samples: FloatArray) -> FloatArray:
    """Constrained projection (Houseman et al. 2012). Returns samples x cell types.

    This is least squares without an intercept, over fractions >= 0 whose sum is <= 1.
    """
    from scipy.optimize import nnls

    # An all-zero slack profile turns the inequality into a sum of exactly 1. On that simplex the
    # residual is (profiles - sample) @ fractions, whose minimiser is the rescaled NNLS solution.
    profiles = np.column_stack([reference, np.zeros(len(reference))])
    fractions = np.empty((len(samples), reference.shape[1]))
    for index, sample in enumerate(samples):
        is_observed = ~np.isnan(sample)
        system = np.vstack([(profiles - sample[:, None])[is_observed], np.ones(profiles.shape[1])])
        solution = nnls(system, np.append(np.zeros(len(system) - 1), 1))[0]
        fractions[index] = solution[:-1] / solution.sum()
    return fractions


@kernel
def _fit_huber_models(design: FloatArray, samples: FloatArray) -> FloatArray:
    coefficients = np.empty((len(samples), design.shape[1]))
    for index in range(len(samples)):
        observed = np.flatnonzero(~np.isnan(samples[index]))
        # The response is the last row, so one Gram matrix holds both sides of the normal equations.
        variables = np.empty((design.shape[1] + 1, len(observed)))
        for column, probe in enumerate(observed):
            for row in range(design.shape[1]):
                variables[row, column] = design[probe, row]
            variables[-1, column] = samples[index, probe]
        _fit_huber(variables, coefficients[index])
    return coefficients


@kernel
def _fit_huber(variables: FloatArray, coefficients: FloatArray) -> None:
    """Iteratively reweighted least squares, with the scale and stopping rule of MASS's `rlm`."""
    weights, residuals = np.ones(variables.shape[1]), np.zeros(variables.shape[1])
    for iteration in range(MAX_ITERATIONS + 1):
        if not _solve_cholesky(_compute_gram(variables, weights), coefficients):
            coefficients[:] = np.nan
            return
        change = _update_residuals(variables, coefficients, residuals)
        threshold = HUBER_THRESHOLD * np.median(np.abs(residuals)) / _NORMAL_MAD
        if threshold == 0 or (iteration > 0 and change <= TOLERANCE):
            return
        for probe in range(len(weights)):
            weights[probe] = threshold / max(abs(residuals[probe]), threshold)


@vector_kernel
def _compute_gram(variables: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the lower triangle of the weighted Gram matrix of the rows."""
    gram = np.zeros((len(variables), len(variables)))
    for row in range(len(variables)):
        for column in range(row + 1):
            total = 0.0
            for probe in range(len(weights)):
                total += weights[probe] * variables[row, probe] * variables[column, probe]
            gram[row, column] = total
    return gram


@kernel
def _solve_cholesky(gram: FloatArray, coefficients: FloatArray) -> bool:
    """Regress the last variable of `gram` on the others. Returns False if they are collinear."""
    count = len(coefficients)
    for column in range(count):
        diagonal = gram[column, column]
        for row in range(column, count + 1):
            for index in range(column):
                gram[row, column] -= gram[row, index] * gram[column, index]
        if gram[column, column] <= _MIN_RELATIVE_PIVOT * diagonal:
            return False
        pivot = np.sqrt(gram[column, column])
        for row in range(column, count + 1):
            gram[row, column] /= pivot
    for row in range(count - 1, -1, -1):
        total = gram[count, row]
        for index in range(row + 1, count):
            total -= gram[index, row] * coefficients[index]
        coefficients[row] = total / gram[row, row]
    return True


@vector_kernel
def _update_residuals(
    variables: FloatArray, coefficients: FloatArray, residuals: FloatArray
) -> float:
    """Overwrite `residuals`, and return the norm of their change over their previous norm."""
    updated = variables[-1].copy()
    for row in range(len(coefficients)):
        for probe in range(len(updated)):
            updated[probe] -= coefficients[row] * variables[row, probe]
    squared_change, squared_norm = 0.0, 0.0
    for probe in range(len(updated)):
        squared_change += (updated[probe] - residuals[probe]) ** 2
        squared_norm += residuals[probe] ** 2
        residuals[probe] = updated[probe]
    return float(np.sqrt(squared_change / max(squared_norm, 1e-20)))
