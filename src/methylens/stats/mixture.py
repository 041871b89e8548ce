"""Univariate Gaussian mixtures of one to three components, one per row, chosen by BIC."""

from typing import Any, NamedTuple

import numpy as np

from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel, vector_kernel

MAX_COMPONENTS = 3
MAX_ROUNDS, ITERATIONS_PER_ROUND = 12, 5
TOLERANCE = 0.02
"""EM has converged when a round lowers the deviance by less than this."""
PRIOR_COUNT = 2.0
"""Each variance is shrunk to the pooled variance with the weight of this many observations."""

_VECTOR_WIDTH = 16


class Mixtures(NamedTuple):
    """One mixture per row. Arrays are rows x `MAX_COMPONENTS`, by ascending mean, NaN-padded."""

    component_counts: IntArray
    weights: FloatArray
    means: FloatArray
    variances: FloatArray


def fit_mixtures(
    values: FloatArray, min_variance: float, effective_fraction: float = 1.0
) -> Mixtures:
    """Fit mixtures of 1 to `MAX_COMPONENTS` components to each row and keep the lowest BIC.

    EM starts from the least-squares partition of the sorted values, so the fit is deterministic
    and independent of the column order.

    Parameters
    ----------
    values
        Rows x observations. NaN is missing.
    min_variance
        Added to every variance, so that tied values cannot make the likelihood unbounded.
    effective_fraction
        Independent observations per column; below 1 when columns are replicates.

    Returns
    -------
    Mixtures
        A row without observations has a component count of 0.
    """
    parameters = np.full((len(values), 3, MAX_COMPONENTS), np.nan)
    sorted_values = np.sort(np.asarray(values, np.float32, order="C"), axis=1)
    counts = _fit_rows(sorted_values, float(min_variance), float(effective_fraction), parameters)
    return Mixtures(counts, *np.ascontiguousarray(parameters.transpose(1, 0, 2)))


def assign_components(values: FloatArray, mixtures: Mixtures) -> Array:
    """Assign each value to the more probable of the two components whose means enclose it.

    Unlike the maximum posterior over all components, this never gives the low tail to a wide
    component with a high mean.

    Parameters
    ----------
    values
        Rows x observations.
    mixtures
        The mixture of each row.

    Returns
    -------
    numpy.ndarray
        The int8 component index of each value, or -1 for NaN.
    """
    return _assign_components(np.ascontiguousarray(values, np.float32), *mixtures)


@kernel
def _fit_rows(
    sorted_values: FloatArray, min_variance: float, effective_fraction: float, output: FloatArray
) -> IntArray:
    row_count, column_count = sorted_values.shape
    component_counts = np.zeros(row_count, np.int64)
    # Padding with zero weights keeps the E step out of the scalar remainder loop.
    padded_length = -(-column_count // _VECTOR_WIDTH) * _VECTOR_WIDTH
    values, is_observed = np.zeros(padded_length, np.float32), np.zeros(padded_length, np.float32)
    cumulative = np.zeros((2, column_count + 1))
    bounds = np.zeros(MAX_COMPONENTS + 1, np.int64)
    moments, parameters = np.zeros((3, MAX_COMPONENTS)), np.zeros((3, MAX_COMPONENTS))
    for row in range(row_count):
        count = column_count
        while count and np.isnan(sorted_values[row, count - 1]):
            count -= 1
        if not count:
            continue
        median = sorted_values[row, count // 2]
        values[:], is_observed[:] = 0, 0
        for index in range(count):
            values[index], is_observed[index] = sorted_values[row, index] - median, 1
            cumulative[0, index + 1] = cumulative[0, index] + values[index]
            cumulative[1, index + 1] = cumulative[1, index] + values[index] ** 2
        bounds[0], bounds[1] = 0, count
        effective_count, best_bic = count * effective_fraction, np.inf
        for size in range(1, MAX_COMPONENTS + 1):
            parameter_count = 3 * size - 1
            if size > 1 and (
                effective_count <= parameter_count
                or not _split_partition(cumulative[0], bounds, size)
            ):
                break
            for component in range(size):
                start, stop = bounds[component], bounds[component + 1]
                moments[0, component] = stop - start
                moments[1, component] = cumulative[0, stop] - cumulative[0, start]
                moments[2, component] = cumulative[1, stop] - cumulative[1, start]
            penalty = parameter_count * np.log(effective_count)
            target = (best_bic - penalty) / effective_fraction
            deviance = _run_em(values, is_observed, size, min_variance, target, moments, parameters)
            bic = penalty + effective_fraction * deviance
            if bic < best_bic:
                best_bic, component_counts[row] = bic, size
                for component in range(size):
                    rank = 0
                    for other in range(size):
                        rank += (parameters[1, other], other) < (
                            parameters[1, component],
                            component,
                        )
                    output[row, 0, rank] = parameters[0, component]
                    output[row, 1, rank] = parameters[1, component] + median
                    output[row, 2, rank] = parameters[2, component]
    return component_counts


@kernel
def _split_partition(cumulative_sums: FloatArray, bounds: IntArray, size: int) -> bool:
    """Split the interval of `bounds` that most reduces the sum of squares; False if none does."""
    best_gain, best_interval, best_index = 1e-12, -1, 0
    for interval in range(size - 1):
        start, stop = bounds[interval], bounds[interval + 1]
        mean = (cumulative_sums[stop] - cumulative_sums[start]) / (stop - start)
        for index in range(start + 1, stop):
            excess = cumulative_sums[index] - cumulative_sums[start] - mean * (index - start)
            numerator, denominator = excess**2 * (stop - start), (index - start) * (stop - index)
            if numerator > best_gain * denominator:
                best_gain, best_interval, best_index = numerator / denominator, interval, index
    if best_interval < 0:
        return False
    for interval in range(size, best_interval + 1, -1):
        bounds[interval] = bounds[interval - 1]
    bounds[best_interval + 1] = best_index
    return True


@kernel
def _run_em(
    values: FloatArray,
    is_observed: FloatArray,
    size: int,
    min_variance: float,
    target_deviance: float,
    moments: FloatArray,
    parameters: FloatArray,
) -> float:
    """Run EM from `moments` into `parameters`, and return the deviance.

    It also stops when the remaining rounds, at the current rate, would miss `target_deviance`.
    """
    _update_parameters(moments, size, min_variance, parameters)
    deviance = _compute_deviance(values, is_observed, parameters, size)
    for remaining_rounds in range(MAX_ROUNDS - 1 if size > 1 else -1, -1, -1):
        for _ in range(ITERATIONS_PER_ROUND):
            _accumulate_moments(values, is_observed, parameters, size, moments)
            _update_parameters(moments, size, min_variance, parameters)
        previous, deviance = deviance, _compute_deviance(values, is_observed, parameters, size)
        gain = abs(previous - deviance)
        if gain < TOLERANCE or deviance - gain * remaining_rounds > target_deviance:
            break
    return deviance


@kernel
def _update_parameters(
    moments: FloatArray, size: int, min_variance: float, parameters: FloatArray
) -> None:
    """The M step: weights, means and variances from each component's moments 0 to 2."""
    total, pooled_squares = 0.0, 0.0
    for component in range(size):
        total += moments[0, component]
        pooled_squares += moments[2, component] - moments[1, component] ** 2 / moments[0, component]
    for component in range(size):
        count = moments[0, component]
        mean = moments[1, component] / count
        squares = moments[2, component] - count * mean**2 + PRIOR_COUNT * pooled_squares / total
        parameters[0, component], parameters[1, component] = count / total, mean
        parameters[2, component] = max(squares, 0.0) / (count + PRIOR_COUNT) + min_variance


@inline_kernel
def _get_log_density_terms(
    parameters: FloatArray, component: int, size: int
) -> tuple[Any, Any, Any]:
    """(a, b, mean) of the weighted log density a - b (x - mean)², up to a constant; float32."""
    if component >= size:
        return np.float32(-1e30), np.float32(0), np.float32(0)
    weight, variance = parameters[0, component], parameters[2, component]
    return (
        np.float32(0.5 * np.log(weight * weight / variance)),
        np.float32(0.5 / variance),
        np.float32(parameters[1, component]),
    )


@inline_kernel
def _approximate_exp(x: Any) -> Any:
    """exp(x) for x <= 0, to 1e-5, as exp(x / 32) ** 32. Unlike `np.exp`, it vectorises."""
    x = max(x, np.float32(-24)) * np.float32(1 / 32)
    y = np.float32(1 / 6) + x * np.float32(1 / 24)
    y = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * y))
    for _ in range(5):
        y *= y
    return y


@vector_kernel
def _accumulate_moments(
    values: FloatArray,
    is_observed: FloatArray,
    parameters: FloatArray,
    size: int,
    moments: FloatArray,
) -> None:
    """The E step: each component's responsibility-weighted moments 0 to 2, unrolled for SIMD."""
    a0, b0, mean0 = _get_log_density_terms(parameters, 0, size)
    a1, b1, mean1 = _get_log_density_terms(parameters, 1, size)
    a2, b2, mean2 = _get_log_density_terms(parameters, 2, size)
    count0 = count1 = count2 = sum0 = sum1 = sum2 = squares0 = squares1 = squares2 = np.float32(0)
    for index in range(len(values)):
        x = values[index]
        log0 = a0 - b0 * (x - mean0) * (x - mean0)
        log1 = a1 - b1 * (x - mean1) * (x - mean1)
        log2 = a2 - b2 * (x - mean2) * (x - mean2)
        maximum = max(log0, log1, log2)
        p0, p1 = _approximate_exp(log0 - maximum), _approximate_exp(log1 - maximum)
        p2 = _approximate_exp(log2 - maximum)
        scale = is_observed[index] / (p0 + p1 + p2)
        p0, p1, p2 = p0 * scale, p1 * scale, p2 * scale
        count0, sum0, squares0 = count0 + p0, sum0 + p0 * x, squares0 + p0 * x * x
        count1, sum1, squares1 = count1 + p1, sum1 + p1 * x, squares1 + p1 * x * x
        count2, sum2, squares2 = count2 + p2, sum2 + p2 * x, squares2 + p2 * x * x
    moments[0, 0], moments[1, 0], moments[2, 0] = count0, sum0, squares0
    moments[0, 1], moments[1, 1], moments[2, 1] = count1, sum1, squares1
    moments[0, 2], moments[1, 2], moments[2, 2] = count2, sum2, squares2


@vector_kernel
def _compute_deviance(
    values: FloatArray, is_observed: FloatArray, parameters: FloatArray, size: int
) -> float:
    """-2 times the log-likelihood, up to a constant per observation."""
    a0, b0, mean0 = _get_log_density_terms(parameters, 0, size)
    a1, b1, mean1 = _get_log_density_terms(parameters, 1, size)
    a2, b2, mean2 = _get_log_density_terms(parameters, 2, size)
    total = 0.0
    # Each factor is 1 to 3, so a product of 512 fits a float64 and needs only one logarithm.
    for start in range(0, len(values), 512):
        chunk, weights, product = values[start : start + 512], is_observed[start:], 1.0
        for index in range(len(chunk)):
            x = chunk[index]
            log0 = a0 - b0 * (x - mean0) * (x - mean0)
            log1 = a1 - b1 * (x - mean1) * (x - mean1)
            log2 = a2 - b2 * (x - mean2) * (x - mean2)
            maximum = max(log0, log1, log2)
            density = _approximate_exp(log0 - maximum) + _approximate_exp(log1 - maximum)
            density += _approximate_exp(log2 - maximum)
            total += maximum * weights[index]
            product *= density * weights[index] + (np.float32(1) - weights[index])
        total += np.log(product)
    return -2 * total


@kernel
def _assign_components(
    values: FloatArray,
    counts: IntArray,
    weights: FloatArray,
    means: FloatArray,
    variances: FloatArray,
) -> Array:
    components = np.zeros(values.shape, np.int8)
    for row in range(len(values)):
        for lower in range(counts[row] - 1):
            low_mean, high_mean = means[row, lower], means[row, lower + 1]
            low_precision, high_precision = 1 / variances[row, lower], 1 / variances[row, lower + 1]
            log_ratio = 2 * np.log(weights[row, lower + 1] / weights[row, lower])
            log_ratio += np.log(high_precision / low_precision)
            for column in range(values.shape[1]):
                x = values[row, column]
                distance = (x - high_mean) ** 2 * high_precision - (
                    x - low_mean
                ) ** 2 * low_precision
                components[row, column] += (x >= high_mean) | (
                    (x > low_mean) & (distance < log_ratio)
                )
        for column in range(values.shape[1]):
            if np.isnan(values[row, column]):
                components[row, column] = -1
    return components
