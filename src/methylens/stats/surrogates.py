"""Surrogate variables: unmeasured factors that affect many features at once."""

import numpy as np

from methylens.runtime.arrays import FloatArray
from methylens.stats.linear_model import BlockDesign, compute_residuals, fit_rows

MAX_AUTO_COUNT = 20
BISQUARE_CONSTANT = 4.685
MAD_TO_SD = 1.4826
ROBUST_ITERATIONS = 30


def estimate_surrogates(values: FloatArray, design: BlockDesign, count: int | None) -> FloatArray:
    """Estimate `count` factors (samples x factors) from `values` (features x samples).

    The factors' loadings are the principal components of the standardised residuals. Residuals
    are orthogonal to the tested predictors, so each factor's association with them is recovered
    by regressing the tested coefficients on the loadings. That regression is robust: features
    with a true effect are its outliers. With `count=None`, the components above the noise
    threshold of Gavish and Donoho (2014) are kept.
    """
    fit = fit_rows(values, design)
    effects = fit.coefficients[:, -design.tested_count :]
    is_usable = (fit.variance > 0) & np.isfinite(effects).all(axis=1)
    if not is_usable.any():
        return np.empty((values.shape[1], 0))
    deviations = np.sqrt(fit.variance[is_usable, None])
    residuals = compute_residuals(values[is_usable], design) / deviations
    eigenvalues, axes = np.linalg.eigh(residuals.T @ residuals)
    short_side, long_side = sorted([len(residuals), int(design.fit_complete_row().df[0])])
    if count is None:
        singular_values = np.sqrt(eigenvalues[-short_side:].clip(0))
        threshold_ratio = np.polyval([0.56, -0.95, 1.82, 1.43], short_side / long_side)
        is_signal = singular_values > threshold_ratio * np.median(singular_values)
        count = min(int(is_signal.sum()), MAX_AUTO_COUNT)
    scores = axes[:, ::-1][:, :count]
    if count == 0:
        return scores
    loadings = residuals @ scores
    slopes = [_fit_robustly(loadings, effect) for effect in (effects[is_usable] / deviations).T]
    surrogates = scores + design.centred[-design.tested_count :].T @ np.array(slopes)
    signs = np.sign(surrogates[np.abs(surrogates).argmax(axis=0), np.arange(count)])
    return surrogates * signs / surrogates.std(axis=0)


def _fit_robustly(predictors: FloatArray, response: FloatArray) -> FloatArray:
    """Regression through the origin, by iteratively reweighted least squares (Tukey's bisquare)."""
    weights = np.ones(len(response))
    for _ in range(ROBUST_ITERATIONS):
        weighted = predictors.T * weights
        slopes = np.linalg.lstsq(weighted @ predictors, weighted @ response)[0]
        errors = np.abs(response - predictors @ slopes)
        limit = BISQUARE_CONSTANT * MAD_TO_SD * np.median(errors) or 1.0
        weights = (1 - np.minimum(errors / limit, 1) ** 2) ** 2
    return slopes
