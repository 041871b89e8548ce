"""Normal-exponential background correction from out-of-band signal (Triche et al. 2013)."""

import numpy as np
from scipy.special import log_ndtr

from methylens.runtime.arrays import FloatArray
from methylens.stats.histogram import Histogram

OFFSET = 15
MIN_SIGNAL_MEAN, MIN_SIGNAL = 10, 1e-6


def subtract_background(
    values: FloatArray, foreground: Histogram, background: Histogram
) -> FloatArray:
    """Return the expected signal given each of `values`, plus `OFFSET`.

    A background without variance, as on a blank scan, leaves `values` unchanged.
    """
    mean, sd = background.estimate_huber_location(), background.robust_sd
    if not sd > 0:
        return values
    signal_mean = max(foreground.estimate_huber_location() - mean, MIN_SIGNAL_MEAN)
    z = (values - mean - sd**2 / signal_mean) / sd
    inverse_mills_ratio = np.exp(-(z**2 + np.log(2 * np.pi)) / 2 - log_ndtr(z))
    return np.maximum(sd * (z + inverse_mills_ratio), MIN_SIGNAL) + OFFSET


def replace_zeros(values: FloatArray) -> FloatArray:
    return np.where(values == 0, 1, values)
