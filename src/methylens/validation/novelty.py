"""Calibration of each class's distance limit on held-out samples."""

import numpy as np

from methylens.models.novelty import NoveltyModel, fit_class_profiles
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.validation.nested import concatenate_folds, create_splits

ACCEPTANCE_RATE = 0.975
"""The fraction of held-out samples that lie within the limit of their own class."""
MIN_PROFILE_COUNT = 3
"""The stored mean and variance of fewer values would disclose the values themselves."""

_MIN_Z_LIMIT = 1.96
_POOLED_WEIGHT = 10
_MIN_LOG_VARIANCE = 0.05**2


def fit_novelty_model(
    x: FloatArray, y: IntArray, folds: IntArray
) -> tuple[NoveltyModel, FloatArray]:
    """Fit class profiles to `x` (samples x probes, NaN allowed), and limits to held-out distances.

    A class's limit is the mean of its held-out log distances plus a multiple of their standard
    deviation. All classes share the multiple, so that a small class borrows the others' tail.
    Returns the model and each sample's held-out novelty with respect to its own class.
    """
    class_count, outputs = int(y.max()) + 1, []
    for _, train, test in create_splits(folds):
        profiles = fit_class_profiles(x[train], y[train], class_count)
        outputs.append(np.array(profiles.compute_log_distances(x[test], y[test])))
    log_distances, sampling_variances = concatenate_folds(folds, outputs)

    is_defined = ~np.isnan(log_distances)
    labels, values = y[is_defined], log_distances[is_defined]
    sizes = np.maximum(np.bincount(labels, minlength=class_count), 1)
    means = np.bincount(labels, values, class_count) / sizes
    residuals = values - means[labels]
    sums = np.bincount(labels, residuals**2, class_count)
    pooled = sums.sum() / max(len(values) - class_count, 1)
    variances = (sums + _POOLED_WEIGHT * pooled) / (sizes - 1 + _POOLED_WEIGHT) + _MIN_LOG_VARIANCE
    z_scores = np.append(residuals / np.sqrt(variances[labels]), 0)
    z_limit = max(_MIN_Z_LIMIT, float(np.quantile(z_scores, ACCEPTANCE_RATE)))
    profiles = fit_class_profiles(x, y, class_count, MIN_PROFILE_COUNT)
    # The last factor allows for the error of the class's mean.
    model = NoveltyModel(profiles, means, variances * (1 + 1 / sizes), z_limit)
    return model, model.divide_by_limits(log_distances, sampling_variances, y)
