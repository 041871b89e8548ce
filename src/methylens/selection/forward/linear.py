"""Forward selection of the few features that best approximate a ridge regression on all.

Selecting features to fit the ridge's fitted values, rather than the noisy target, overfits less.
The Gram matrix is formed only for few features, so the time is linear in features and samples.
"""

from typing import Any

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

MAX_FEATURES, DEFAULT_FEATURE_COUNT = 8, 3
RIDGE_PENALTY = 5.0
"""The L2 penalty of the fit on all features, per square root of the feature count."""
SUBSET_PENALTY = 1.0
"""The L2 penalty of the fit on the selected features."""
MIN_RELATIVE_GAIN = 0.03
"""A feature must add this fraction of the variance that the earlier ones explain."""
EXTRA_VARIANCE, EXTRA_GAIN, EXTRA_EXPLAINED = 0.01, 0.3, 4.0
"""Beyond the default count, a feature must explain this fraction of the variance. Its gain and
that of the earlier ones, as sums of squares, must also reach these multiples of log(features)."""
FEATURE_CLIP_LIMIT, TARGET_CLIP_LIMIT = 2.5, 1.5
"""Values are winsorised smoothly to this many SDs, so that no outlier dominates the fit."""
THRESHOLD_RANGE, THRESHOLD_COUNT, THRESHOLD_BANDWIDTH, THRESHOLD_PRIOR_WEIGHT = 1.5, 25, 3.0, 50.0
TOLERANCE = 1e-3
MAX_GRAM_FEATURES = 48
_LANE_COUNT = 32
_ONE, _ZERO = np.float32(1), np.float32(0)


@kernel
def cross_predict_linear(
    x: FloatArray, target: FloatArray, y: IntArray, folds: IntArray, select: bool, refit: bool
) -> tuple[IntArray, IntArray]:
    """Return each sample's cross-validated class, and each fold's features in order of entry.

    `x` is float32 features x samples and may hold NaN. `target` is float32; class 1 of `y` is its
    low end, and class -1 is unlabelled but used in training. Fold -1 is never tested, and is
    predicted as -1. Feature rows are padded with -1; if `refit`, the last is the selection on all
    samples. If `select` is False, all features enter in index order.
    """
    sample_count = len(y)
    column_count = sample_count + -sample_count % _LANE_COUNT
    values = np.full((len(x) + 1, column_count), np.nan, np.float32)
    fold_count = 0
    for sample in range(sample_count):
        fold_count = max(fold_count, folds[sample] + 1)
        values[len(x), sample] = target[sample]
    for feature in range(len(x)):
        for sample in range(sample_count):
            values[feature, sample] = x[feature, sample]
    scaled = np.empty_like(values)
    gram_size = len(x) if 1 < len(x) <= MAX_GRAM_FEATURES else 0
    gram = np.zeros((gram_size, gram_size + -gram_size % 8), np.float32)
    masks = np.zeros((3, column_count), np.float32)
    training, is_high, is_low = masks[0], masks[1], masks[2]
    predicted, orders = np.full(sample_count, -1), np.full((fold_count + 1, MAX_FEATURES), -1)
    for fold in range(fold_count + refit):
        for sample in range(sample_count):
            training[sample] = folds[sample] != fold
            is_high[sample] = (folds[sample] != fold) & (y[sample] == 0)
            is_low[sample] = (folds[sample] != fold) & (y[sample] == 1)
        for row in range(len(values)):
            clip_limit = FEATURE_CLIP_LIMIT if row < len(x) else TARGET_CLIP_LIMIT
            _standardize_row(values, row, training, clip_limit, scaled)
        features = scaled[: len(x)]
        _fill_gram(features, training, gram)
        covariances = _fit_ridge(features, gram, scaled[len(x)], training)
        scores = _select_greedily(features, gram, covariances, training, select, orders[fold])
        threshold = _find_threshold(scores, training, is_high, is_low)
        for sample in range(sample_count):
            if folds[sample] == fold:
                predicted[sample] = scores[sample] < threshold
    return predicted, orders


@vector_kernel
def _standardize_row(
    values: FloatArray, row: int, training: FloatArray, clip_limit: float, scaled: FloatArray
) -> None:
    """Winsorise a row to training mean 0 and variance 1. NaN is imputed by the mean."""
    count, total, squares = _ZERO, _ZERO, _ZERO
    for index in range(len(training)):
        is_observed = values[row, index] == values[row, index]
        count += training[index] if is_observed else _ZERO
        total += training[index] * values[row, index] if is_observed else _ZERO
    mean = total / max(count, _ONE)
    for index in range(len(training)):
        deviation = values[row, index] - mean
        deviation = deviation if deviation == deviation else _ZERO
        scaled[row, index] = deviation
        squares += training[index] * deviation * deviation
    # A row that is constant in training, up to rounding, stays 0.
    scale = np.float32(np.sqrt(count / squares) / clip_limit if squares > 1e-11 * count else 0)
    count, total, squares = _ZERO, _ZERO, _ZERO
    for index in range(len(training)):
        value = scaled[row, index] * scale
        value /= np.sqrt(_ONE + value * value)
        scaled[row, index] = value
        count += training[index]
        total += training[index] * value
        squares += training[index] * value * value
    mean = total / count
    variance = squares / count - mean * mean
    scale = _ONE / np.sqrt(variance) if variance > 0 else _ZERO
    for index in range(len(training)):
        scaled[row, index] = (scaled[row, index] - mean) * scale


@vector_kernel
def _project_rows(
    features: FloatArray, vector: FloatArray, training: FloatArray, out: FloatArray
) -> None:
    """Write each feature's inner product with `vector` over the training samples to `out`."""
    for row in range(len(features)):
        total = _ZERO
        for index in range(len(vector)):
            total += features[row, index] * vector[index] * training[index]
        out[row] = total


@vector_kernel
def _add_rows(rows: FloatArray, weights: FloatArray, out: FloatArray) -> None:
    for row in range(len(rows)):
        weight = weights[row]
        for index in range(len(out)):
            out[index] += weight * rows[row, index]


@vector_kernel
def _fill_gram(features: FloatArray, training: FloatArray, gram: FloatArray) -> None:
    """Write the training inner products, if `gram` has rows, in tiles that fit the registers."""
    last = len(gram) - 1
    for row in range(0, len(gram), 2):
        a, b = np.uint64(row), np.uint64(min(row + 1, last))
        for column in range(0, row + 2, 3):
            c, d = np.uint64(min(column, last)), np.uint64(min(column + 1, last))
            e = np.uint64(min(column + 2, last))
            ac = ad = ae = bc = bd = be = _ZERO
            for index in range(len(training)):
                first = features[a, index] * training[index]
                second = features[b, index] * training[index]
                ac, bc = ac + first * features[c, index], bc + second * features[c, index]
                ad, bd = ad + first * features[d, index], bd + second * features[d, index]
                ae, be = ae + first * features[e, index], be + second * features[e, index]
            gram[a, c], gram[a, d], gram[a, e] = gram[c, a], gram[d, a], gram[e, a] = ac, ad, ae
            gram[b, c], gram[b, d], gram[b, e] = gram[c, b], gram[d, b], gram[e, b] = bc, bd, be


@vector_kernel
def _multiply_gram(
    features: FloatArray,
    gram: FloatArray,
    training: FloatArray,
    vector: FloatArray,
    out: FloatArray,
) -> None:
    """Write the product of the Gram matrix and `vector`, through `features` if it is not stored."""
    if len(gram):
        for row in range(len(gram)):
            total = _ZERO
            for column in range(gram.shape[1]):
                total += gram[row, column] * vector[column]
            out[row] = total
    else:
        combination = np.zeros(len(training), np.float32)
        _add_rows(features, vector, combination)
        _project_rows(features, combination, training, out)


@vector_kernel
def _fit_ridge(
    features: FloatArray, gram: FloatArray, target: FloatArray, training: FloatArray
) -> FloatArray:
    """Return each feature's inner product with the ridge fit, solved by conjugate gradients."""
    count = len(features)
    penalty = np.float32(RIDGE_PENALTY * np.sqrt(count))
    buffers = np.zeros((4, count + 8), np.float32)
    residual, direction, product, covariances = buffers[0], buffers[1], buffers[2], buffers[3]
    _project_rows(features, target, training, residual)
    norm = _ZERO
    for row in range(count):
        direction[row] = residual[row]
        norm += residual[row] * residual[row]
    tolerance = TOLERANCE**2 * norm
    for _ in range(count + 10):
        if norm <= tolerance:
            break
        _multiply_gram(features, gram, training, direction, product)
        quadratic_form = _ZERO
        for row in range(count):
            quadratic_form += (product[row] + penalty * direction[row]) * direction[row]
        step_size, previous_norm, norm = norm / quadratic_form, norm, _ZERO
        for row in range(count):
            covariances[row] += step_size * product[row]
            residual[row] -= step_size * (product[row] + penalty * direction[row])
            norm += residual[row] * residual[row]
        for row in range(count):
            direction[row] = residual[row] + norm / previous_norm * direction[row]
    return covariances


@vector_kernel
def _select_greedily(
    features: FloatArray,
    gram: FloatArray,
    covariances: FloatArray,
    training: FloatArray,
    select: bool,
    order: IntArray,
) -> FloatArray:
    """Write the selected features to `order`, and return each sample's fitted value from them."""
    count, column_count = features.shape
    training_count = _ZERO
    for index in range(column_count):
        training_count += training[index]
    basis = np.zeros((MAX_FEATURES + 1, column_count), np.float32)
    loadings = np.empty((MAX_FEATURES + 2, count + MAX_FEATURES), np.float32)
    scores, norms, projection = basis[-1], loadings[-1], loadings[-2]
    for row in range(count):
        norms[row] = training_count + SUBSET_PENALTY
    explained = 0.0
    for step in range(min(count, MAX_FEATURES)):
        best, gain = step, -1.0
        for row in range(count if select else 0):
            row_gain = covariances[row] * covariances[row] / norms[row]
            # The margin selects the earlier of two identical features regardless of rounding.
            if norms[row] > 0 and row_gain > gain * 1.00001:
                best, gain = row, row_gain
        if (
            select
            and step
            and not _is_gain_sufficient(step, gain, explained, training_count, count)
        ):
            break
        order[step], explained = best, explained + gain
        scale = _ONE / np.sqrt(norms[best])
        coefficient = covariances[best] * scale
        for previous in range(step):
            projection[previous] = -loadings[previous, best] * scale
        for index in range(column_count):
            basis[step, index] = features[best, index] * scale
        _add_rows(basis[:step], projection, basis[step])
        if len(gram):
            for row in range(count):
                loadings[step, row] = gram[best, row] * scale
                for previous in range(step):
                    loadings[step, row] += projection[previous] * loadings[previous, row]
        else:
            _project_rows(features, basis[step], training, loadings[step])
        for row in range(count):
            covariances[row] -= coefficient * loadings[step, row]
            norms[row] -= loadings[step, row] * loadings[step, row]
        norms[best] = -1
        for index in range(column_count):
            scores[index] += coefficient * basis[step, index]
    return scores


@kernel
def _is_gain_sufficient(
    selected_count: int, gain: float, explained: float, training_count: Any, feature_count: int
) -> bool:
    if gain <= MIN_RELATIVE_GAIN * explained:
        return False
    null_gain = np.log(feature_count)
    is_clear_signal = gain >= EXTRA_GAIN * null_gain and explained >= EXTRA_EXPLAINED * null_gain
    return selected_count < DEFAULT_FEATURE_COUNT or (
        is_clear_signal and gain >= EXTRA_VARIANCE * training_count
    )


@vector_kernel
def _find_threshold(
    scores: FloatArray, training: FloatArray, is_high: FloatArray, is_low: FloatArray
) -> float | np.float32:
    """Return the threshold of best smoothed training MCC, shrunk to the class means' midpoint."""
    training_count = squares = high_count = low_count = sum_high = sum_low = _ZERO
    for index in range(len(scores)):
        training_count += training[index]
        squares += training[index] * scores[index] * scores[index]
        high_count += is_high[index]
        sum_high += is_high[index] * scores[index]
        low_count += is_low[index]
        sum_low += is_low[index] * scores[index]
    if high_count == 0 or low_count == 0 or squares == 0:
        return np.inf if low_count > high_count else -np.inf
    standard_deviation = np.sqrt(squares / training_count)
    inverse_bandwidth = np.float32(training_count**0.2 / (THRESHOLD_BANDWIDTH * standard_deviation))
    best_threshold, best_mcc = _ZERO, -np.inf
    for step in range(THRESHOLD_COUNT):
        threshold = np.float32(
            standard_deviation * THRESHOLD_RANGE * (2 * step / (THRESHOLD_COUNT - 1) - 1)
        )
        calls_high, calls_low = _ZERO, _ZERO
        for index in range(len(scores)):
            margin = (scores[index] - threshold) * inverse_bandwidth
            call = margin / np.sqrt(_ONE + margin * margin)
            calls_high += is_high[index] * call
            calls_low += is_low[index] * call
        mean_call = (calls_high + calls_low) / (high_count + low_count)
        smoothed_mcc = (calls_high / high_count - calls_low / low_count) / np.sqrt(
            1 - mean_call * mean_call
        )
        if smoothed_mcc > best_mcc:
            best_threshold, best_mcc = threshold, smoothed_mcc
    midpoint = (sum_high / high_count + sum_low / low_count) / 2
    return (training_count * best_threshold + THRESHOLD_PRIOR_WEIGHT * midpoint) / (
        training_count + THRESHOLD_PRIOR_WEIGHT
    )
