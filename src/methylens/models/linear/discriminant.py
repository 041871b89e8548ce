"""A shrunken linear discriminant, and its blend with the elastic net."""

from collections.abc import Iterator, Sequence

import numpy as np

from methylens.models.linear.elastic_net import fit_elastic_net, score_elastic_net_path
from methylens.models.linear.model import LinearModel, solve_ridge
from methylens.models.scaling import BETA_NOISE, fit_standard_scaler
from methylens.runtime.arrays import FloatArray, IntArray

SHRINKAGE = 0.1
"""Added to each feature's within-class variance, as a fraction of the mean over features."""

_BLEND_WEIGHT = 0.5


def fit_discriminant(x: FloatArray, y: IntArray, class_count: int) -> LinearModel:
    """Fit the logits of Gaussian classes that share one covariance matrix."""
    scaler = fit_standard_scaler(x, BETA_NOISE)
    scaled, one_hot = scaler.transform(x).astype(np.float64), y[:, None] == np.arange(class_count)
    class_sizes = one_hot.sum(0)
    means = one_hot.T @ scaled / np.maximum(class_sizes, 1)[:, None]
    residuals = (scaled - means[y]) / np.sqrt(len(x))
    penalty = SHRINKAGE * max((residuals**2).sum(0).mean(), 1e-3)
    coefficients = solve_ridge(residuals, penalty, means.T)
    intercepts = np.log(class_sizes + 1e-6) - (means.T * coefficients).sum(0) / 2
    return LinearModel.from_scaled(coefficients, intercepts, scaler)


def fit_blend(x: FloatArray, y: IntArray, class_count: int) -> LinearModel:
    """Add half of the discriminant's logits, which are the larger, to the elastic net's.

    Regression learns from the samples near a decision boundary and the discriminant from all, so
    the blend has less variance where classes overlap or labels are noisy.
    """
    regression = fit_elastic_net(x, y, class_count)
    discriminant = fit_discriminant(x, y, class_count)
    return LinearModel(
        regression.coefficients + discriminant.coefficients * _BLEND_WEIGHT,
        regression.intercepts + discriminant.intercepts * _BLEND_WEIGHT,
    )


def score_blend_path(
    x: FloatArray, y: IntArray, x_test: FloatArray, sizes: Sequence[int], class_count: int
) -> Iterator[FloatArray]:
    """Yield the blend's logits of `x_test` for each size, with a warm-started elastic net."""
    regression_scores = score_elastic_net_path(x, y, x_test, sizes, class_count)
    for size, scores in zip(sizes, regression_scores, strict=True):
        discriminant = fit_discriminant(x[:, :size], y, class_count)
        yield scores + discriminant.predict_scores(x_test[:, :size]) * _BLEND_WEIGHT
