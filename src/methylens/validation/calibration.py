"""Probability calibration of classifier scores, and measures of its quality."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from methylens.models.softmax import apply_softmax
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel
from methylens.stats.metrics import divide_safely

MIN_FREQUENCY_GAIN = 0.02
"""The fall in mean log loss that justifies a weight for class frequency.

That weight changes the predicted classes, mostly in favour of large ones, which lowers the MCC.
"""

_SCORE_PENALTY, _COUNT_PENALTY = 1e-3, 1.0
_MAX_ITERATIONS, _TOLERANCE = 100, 5e-5
_ROUNDING_ERROR = 1e-6


class Calibration(NamedTuple):
    """Probabilities `softmax(inverse_temperature * scores + offsets)`."""

    inverse_temperature: float
    offsets: FloatArray

    def predict_probabilities(self, scores: FloatArray) -> FloatArray:
        """Return samples x classes of probabilities for `scores` of the same shape."""
        return softmax(self.inverse_temperature * scores.astype(np.float64) + self.offsets, -1)


def fit_calibration(scores: FloatArray, y: IntArray) -> Calibration:
    """Fit a calibration to held-out scores by maximum likelihood.

    This is temperature scaling (Guo et al. 2017) with a second parameter, the weight of the log
    class frequencies, so that uninformative scores give those frequencies. The targets are smoothed
    as by Platt (1999), so that error-free scores do not give probabilities of 1.

    Parameters
    ----------
    scores
        Samples x classes of uncalibrated logits.
    y
        Classes, counted from 0.

    Returns
    -------
    Calibration
        Its inverse temperature is never negative.
    """
    log_counts = np.log(np.bincount(y, minlength=scores.shape[1]) + 0.5)
    centered = np.array(scores.T, np.float32, order="C")
    centered -= centered.mean(0)
    scale = float(np.sqrt(np.vdot(centered, centered) / centered.size)) or 1.0
    centered /= scale
    terms = (centered, (log_counts - log_counts.mean()).astype(np.float32))
    score_weight, count_weight = _fit_weights(*terms, np.array(y, np.int64))
    if score_weight <= 0:
        return Calibration(0.0, log_counts)
    return Calibration(score_weight / scale, count_weight * log_counts)


@kernel
def _fit_weights(scores: FloatArray, log_counts: FloatArray, y: IntArray) -> tuple[float, float]:
    """Newton's method, first for the scores alone. Both terms have mean 0 over the classes."""
    smoothing = 1 / (len(y) + 2)
    score_target, count_target = 0.0, 0.0
    for sample in range(len(y)):
        score_target += (1 - smoothing) * scores[y[sample], sample]
        count_target += (1 - smoothing) * log_counts[y[sample]]
    score_weight, count_weight, score_step, count_step = 1.0, 0.0, 0.0, 0.0
    min_loss, uses_counts = np.inf, False
    for _ in range(_MAX_ITERATIONS):
        trial_score, trial_count = score_weight - score_step, count_weight - count_step
        loss, score_sum, count_sum, score_hessian, count_hessian, cross_hessian = _compute_moments(
            scores, log_counts, trial_score, trial_count
        )
        loss += trial_score * (_SCORE_PENALTY * trial_score / 2 - score_target)
        loss += trial_count * (_COUNT_PENALTY * trial_count / 2 - count_target)
        if loss > min_loss + _ROUNDING_ERROR * len(y):
            score_step, count_step = score_step / 2, count_step / 2
            continue
        score_weight, count_weight, min_loss = trial_score, trial_count, loss
        score_gradient = score_sum - score_target + _SCORE_PENALTY * score_weight
        count_gradient = count_sum - count_target + _COUNT_PENALTY * count_weight
        score_hessian, count_hessian = (
            score_hessian + _SCORE_PENALTY,
            count_hessian + _COUNT_PENALTY,
        )
        determinant = score_hessian * count_hessian - cross_hessian**2
        score_step = (count_hessian * score_gradient - cross_hessian * count_gradient) / determinant
        count_step = (score_hessian * count_gradient - cross_hessian * score_gradient) / determinant
        expected_gain = (score_gradient * score_step + count_gradient * count_step) / 2
        if uses_counts:
            if expected_gain < _TOLERANCE:
                break
        elif score_gradient**2 / score_hessian / 2 >= _TOLERANCE:
            score_step, count_step = score_gradient / score_hessian, 0.0
        elif expected_gain >= MIN_FREQUENCY_GAIN * len(y):
            uses_counts = True
        else:
            break
    return score_weight, count_weight


@vector_kernel
def _compute_moments(
    scores: FloatArray, log_counts: FloatArray, score_weight: float, count_weight: float
) -> tuple[float, ...]:
    """Sum over samples: the log-sum-exp, and both terms' means, variances and covariance."""
    class_count, sample_count = scores.shape
    probabilities = np.empty_like(scores)
    for label in range(class_count):
        offset = np.float32(count_weight * log_counts[label])
        for sample in range(sample_count):
            probabilities[label, sample] = np.float32(score_weight) * scores[label, sample] + offset
    log_sum = apply_softmax(probabilities)
    score_means = np.zeros(sample_count, np.float32)
    count_means = np.zeros(sample_count, np.float32)
    for label in range(class_count):
        log_count = log_counts[label]
        for sample in range(sample_count):
            score_means[sample] += probabilities[label, sample] * scores[label, sample]
            count_means[sample] += probabilities[label, sample] * log_count
    score_variance = count_variance = covariance = np.float32(0)
    for label in range(class_count):
        for sample in range(sample_count):
            score = scores[label, sample] - score_means[sample]
            count = log_counts[label] - count_means[sample]
            score_variance += probabilities[label, sample] * score * score
            count_variance += probabilities[label, sample] * count * count
            covariance += probabilities[label, sample] * score * count
    score_sum, count_sum = 0.0, 0.0
    for sample in range(sample_count):
        score_sum += score_means[sample]
        count_sum += count_means[sample]
    return (
        log_sum,
        score_sum,
        count_sum,
        float(score_variance),
        float(count_variance),
        float(covariance),
    )


def compute_brier_losses(probabilities: FloatArray, y: IntArray) -> FloatArray:
    """Return half of each sample's squared error, which lies between 0 and 1."""
    squares = np.einsum("ij,ij->i", probabilities, probabilities)
    return (squares + 1) / 2 - probabilities[np.arange(len(y)), y]


def compute_reliability(
    confidence: FloatArray, is_correct: BoolArray, edges: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the prediction count, mean confidence and accuracy in each bin of `confidence`."""
    bins, bin_count = np.digitize(confidence, edges[1:-1]), len(edges) - 1
    counts = np.bincount(bins, minlength=bin_count)
    return (
        counts,
        divide_safely(np.bincount(bins, confidence, bin_count), counts),
        divide_safely(np.bincount(bins, is_correct, bin_count), counts),
    )
