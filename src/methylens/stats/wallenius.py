"""Upper tails of Wallenius' and the plain hypergeometric distribution, as natural logarithms."""

import math

import numpy as np
from numpy.typing import ArrayLike

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel

MIN_P_VALUE = float(np.finfo(np.float64).tiny)
_LOG_CUTOFF = 30.0
"""Points of the integrand this far below its peak, in natural logarithms, are left out."""


def log_wallenius_tail(
    overlap: ArrayLike, size: ArrayLike, total: ArrayLike, drawn: ArrayLike, odds: ArrayLike
) -> FloatArray:
    """ln P(X >= overlap) for each element, where X counts the marked among `drawn` balls, taken
    one by one from `total` of which `size` are marked and weigh `odds` times as much.

    Assign each ball an exponential arrival time whose rate is its weight (Wallenius 1963). Then
    X >= x exactly when the x-th marked arrival precedes the (drawn - x + 1)-th of the others, so
    the tail is one integral: the density of the latter time, multiplied by a binomial tail. The
    integrand is log-concave in log time, where the trapezoid rule converges geometrically.
    """
    *counts, weights = np.broadcast_arrays(overlap, size, total, drawn, odds)
    x, marked, balls, n = (np.array(count, np.int64).ravel() for count in counts)
    w = np.array(weights, np.float64).ravel()
    if not np.all((w > 0) & np.isfinite(w) & (np.minimum(marked, n) >= 0)):
        raise ValueError("`odds` must be positive and finite, and `size` and `drawn` >= 0.")
    if np.any(np.maximum(marked, n) > balls):
        raise ValueError("`size` and `drawn` must be <= `total`.")
    return _compute_log_tails(x, marked, balls - marked, n, w).reshape(weights.shape)


def exp_log_p(log_p: FloatArray) -> FloatArray:
    """Return exp(`log_p`), clipped at the smallest normal float so that it is never 0."""
    return np.maximum(np.exp(log_p), MIN_P_VALUE)


@kernel
def _compute_log_tails(
    x: IntArray, marked: IntArray, others: IntArray, drawn: IntArray, odds: FloatArray
) -> FloatArray:
    tails = np.empty(len(x))
    for index in range(len(x)):
        if x[index] <= max(0, drawn[index] - others[index]):
            tails[index] = 0.0
        elif x[index] > min(marked[index], drawn[index]):
            tails[index] = -np.inf
        else:
            tails[index] = min(
                0.0,
                _compute_log_tail(
                    x[index], marked[index], others[index], drawn[index], odds[index]
                ),
            )
    return tails


@kernel
def _compute_log_tail(x: int, marked: int, others: int, drawn: int, odds: float) -> float:
    rank = drawn - x + 1
    log_combinations = _log_choose(marked, x)
    start = math.log(math.log((others + 0.5) / (others - rank + 0.5)))
    # The second derivative of the log integrand is at most about 1.4 (drawn + 1).
    step = 0.6 / math.sqrt(drawn + 2.0)
    peak, area = -np.inf, 0.0
    for direction in range(2):
        step_index, value = 0, np.inf
        while value >= peak - _LOG_CUTOFF:
            log_time = start + step * (step_index if direction == 0 else -1 - step_index)
            time = math.exp(log_time)
            value = log_time + (rank - 1) * _log_exponential_cdf(time) - (others - rank + 1) * time
            value += _log_binomial_tail(x, marked, odds * time, log_combinations)
            if value > peak:
                peak, area = value, area * math.exp(peak - value) + 1.0
            else:
                area += math.exp(value - peak)
            step_index += 1
    return peak + math.log(area * step * rank) + _log_choose(others, rank)


@kernel
def _log_binomial_tail(x: int, variable_count: int, time: float, log_combinations: float) -> float:
    """ln P(at least x unit exponential variables are below `time`), summed away from the mode."""
    log_first = log_combinations + x * _log_exponential_cdf(time) - (variable_count - x) * time
    ratio, term = math.expm1(time), 1.0
    if (variable_count - x) * ratio < x + 1:
        total = 1.0
        while x < variable_count and term > 1e-14 * total:
            term *= ratio * (variable_count - x) / (x + 1)
            total += term
            x += 1
        return log_first + math.log(total)
    if x == variable_count:
        return log_first
    total = 0.0
    while x > 0 and term > 1e-14 * total:
        term *= x / (ratio * (variable_count - x + 1))
        total += term
        x -= 1
    return math.log1p(-math.exp(log_first) * total)


@kernel
def _log_exponential_cdf(time: float) -> float:
    return math.log(-math.expm1(-time))


@kernel
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1.0) - math.lgamma(k + 1.0) - math.lgamma(n - k + 1.0)
