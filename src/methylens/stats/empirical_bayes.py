"""Empirical Bayes moderated t and F tests (Smyth 2004, Stat Appl Genet Mol Biol 3:3)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from methylens.runtime.arrays import FloatArray
from methylens.stats.linear_model import BlockDesign, LinearFit, compute_residuals

# Variances below this fraction of the median, as of constant probes, would dominate the prior.
VARIANCE_FLOOR = 1e-5
ZERO_VARIANCE = 1e-9
MAX_F_APPROXIMATION_RATIO = 1.5
MAX_DF = 1e10
MIN_P = np.finfo(np.float64).tiny


class VariancePrior(NamedTuple):
    variance: float
    df: float


class ModeratedTest(NamedTuple):
    statistic: FloatArray
    p: FloatArray


def compute_moderated_t(fit: LinearFit, *, is_discrete: bool = False) -> ModeratedTest:
    """The two-sided test of each row's single tested coefficient."""
    variance, df = moderate_variance(fit.variance, fit.df, is_discrete=is_discrete)
    with np.errstate(invalid="ignore", divide="ignore"):
        t = fit.coefficients[:, -1] / fit.unscaled_errors[:, -1] / np.sqrt(variance)
    p = 2 * special.stdtr(np.minimum(df, fit.df.sum()), -np.abs(t))
    return ModeratedTest(t, np.maximum(p, MIN_P))


def compute_moderated_f(
    fit: LinearFit, design: BlockDesign, *, is_discrete: bool = False
) -> ModeratedTest:
    """The test that all of a row's tested coefficients are zero.

    As in limma, the t statistics are combined with their correlation in the complete design, which
    is exact for a row without missing values. Where that approximation exceeds the exact F by more
    than MAX_F_APPROXIMATION_RATIO, the exact F is used.
    """
    count = design.tested_count
    adjusted = compute_residuals(design.centred[-count:], design.null_design)
    error_ratios = design.fit_complete_row().unscaled_errors / fit.unscaled_errors
    scaled = fit.coefficients[:, -count:] * error_ratios
    squares = (scaled @ (adjusted @ adjusted.T) * scaled).sum(axis=1)
    is_inflated = squares > MAX_F_APPROXIMATION_RATIO * fit.tested_squares
    variance, df = moderate_variance(fit.variance, fit.df, is_discrete=is_discrete)
    with np.errstate(invalid="ignore", divide="ignore"):
        f = np.where(is_inflated, fit.tested_squares, squares) / count / variance
    return ModeratedTest(f, np.maximum(special.fdtrc(count, np.minimum(df, MAX_DF), f), MIN_P))


def moderate_variance(
    variance: FloatArray, df: FloatArray, *, is_discrete: bool = False
) -> tuple[FloatArray, FloatArray]:
    """The posterior variances (d0 s0² + d s²) / (d0 + d), and their degrees of freedom d0 + d.

    With `is_discrete`, as for read fractions, variances of 0 arise by chance and do not enter the
    prior: they would reduce d0 to nearly 0.
    """
    prior = estimate_variance_prior(
        variance, df * (variance > ZERO_VARIANCE) if is_discrete else df
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        weight = df / (df + prior.df)
    return weight * np.nan_to_num(variance) + (1 - weight) * prior.variance, df + prior.df


def estimate_variance_prior(variance: FloatArray, df: FloatArray) -> VariancePrior:
    """Fit a scaled F distribution to the mean and variance of the log variances."""
    variance, df = variance[df > 0], df[df > 0].astype(np.int64)
    if len(variance) < 2:
        return VariancePrior(float(variance.sum()), 0.0)
    variance = np.maximum(variance, VARIANCE_FLOOR * (np.median(variance) or 1))
    half_df = np.arange(1, df.max() + 1) / 2
    logs = np.log(variance) - (special.digamma(half_df) - np.log(half_df))[df - 1]
    excess = logs.var(ddof=1) - special.polygamma(1, half_df)[df - 1].mean()
    if excess <= 0:
        return VariancePrior(float(variance.mean()), np.inf)
    half_prior = _invert_trigamma(excess)
    scale = np.exp(logs.mean() + special.digamma(half_prior)) / half_prior
    return VariancePrior(scale, 2 * half_prior)


def _invert_trigamma(value: float) -> float:
    """Bisection on the log scale. Trigamma is the Hurwitz zeta function at 2, and decreasing."""
    low, high = -30.0, 60.0
    for _ in range(60):
        middle = (low + high) / 2
        if special.zeta(2, np.exp(middle)) > value:
            low = middle
        else:
            high = middle
    return float(np.exp(low))
