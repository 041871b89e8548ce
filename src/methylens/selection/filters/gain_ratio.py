"""Gain ratio (Quinlan 1993) of features binned by minimum description length."""

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats.discretise import compute_mutual_information, discretise_features


def compute_gain_ratio(x: FloatArray, y: IntArray) -> FloatArray:
    """(H(class) - H(class | feature)) / H(feature) for each column of `x`, which may hold NaN."""
    feature_count = x.shape[1]
    mutual, _, entropy = compute_mutual_information(
        discretise_features(x, y), feature_count, np.arange(feature_count)
    )
    return np.divide(mutual, entropy, out=np.zeros(feature_count), where=entropy > 1e-6)
