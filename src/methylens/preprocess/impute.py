"""kNN imputation, as fancyimpute's `KNN` and scikit-learn's `KNNImputer`.

Troyanskaya et al. (2001), Bioinformatics 17:520. The distance between two samples is the mean
squared difference over their shared features. A missing value becomes the inverse-distance
weighted mean of the nearest samples in which the feature is observed.
"""

from collections.abc import Callable

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray

_MIN_DISTANCE = 1e-9


def compute_sample_distances(samples: FloatArray, donors: FloatArray) -> FloatArray:
    """Return mean squared differences between rows; infinite where no feature is shared."""
    (left, left_mask), (right, right_mask) = _fill_zeros(samples), _fill_zeros(donors)
    squares = left**2 @ right_mask.T + left_mask @ (right**2).T - 2 * left @ right.T
    shared_counts = left_mask @ right_mask.T
    return np.where(shared_counts > 0, squares.clip(0) / shared_counts.clip(1), np.inf)


def impute_features(
    features: IntArray,
    distances: FloatArray,
    read_donor: Callable[[int, IntArray], FloatArray | None],
    neighbor_count: int,
) -> FloatArray:
    """Return a value for each of one sample's missing `features`; NaN if no donor has it.

    `read_donor(donor, features)` returns a donor's values, or None if it has none. Donors are read
    in stable order of distance, and only for pending features, so they can stay on disk.
    """
    totals, weight_sums, donor_counts = np.zeros((3, len(features)))
    # Donors at infinite distance come last, with equal weights.
    weights = 1 / distances.clip(_MIN_DISTANCE, 1 / _MIN_DISTANCE)
    pending, requested = np.arange(len(features)), features
    for donor in np.argsort(distances, kind="stable"):
        if not len(pending):
            break
        if (values := read_donor(int(donor), requested)) is None:
            continue
        is_observed = ~np.isnan(values)
        updated = pending[is_observed]
        totals[updated] += weights[donor] * values[is_observed]
        weight_sums[updated] += weights[donor]
        donor_counts[updated] += 1
        pending = pending[donor_counts[pending] < neighbor_count]
        requested = features[pending]
    with np.errstate(invalid="ignore"):
        return (totals / weight_sums).astype(np.float32)


def _fill_zeros(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the values and their mask as float64, since near samples cause cancellation."""
    is_observed = ~np.isnan(values)
    return np.where(is_observed, values, 0).astype(np.float64), is_observed.astype(np.float64)
