"""A vectorised softmax for kernels, which cannot call SciPy's."""

import numpy as np

from methylens.runtime.arrays import FloatArray
from methylens.runtime.jit import vector_kernel

_MIN_EXPONENT = -30.0


@vector_kernel
def apply_softmax(logits: FloatArray) -> float:
    """Turn float32 `logits` (classes x samples) into probabilities in place.

    Returns the sum over samples of the log-sum-exp. The absolute error of a probability is below
    1e-5: `exp(x)` is a Taylor polynomial of `x / 32` squared five times, because a call to the
    library's `exp` would prevent SIMD.
    """
    class_count, sample_count = logits.shape
    maxima, totals = logits[0].copy(), np.zeros(sample_count, np.float32)
    for label in range(1, class_count):
        for sample in range(sample_count):
            maxima[sample] = max(maxima[sample], logits[label, sample])
    one = np.float32(1)
    for label in range(class_count):
        row = logits[label]
        for sample in range(sample_count):
            x = max(row[sample] - maxima[sample], np.float32(_MIN_EXPONENT)) * np.float32(1 / 32)
            value = np.float32(1 / 24) + x * (np.float32(1 / 120) + x * np.float32(1 / 720))
            value = one + x * (one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * value)))
            for _ in range(5):
                value *= value
            row[sample] = value
            totals[sample] += value
    log_sum = 0.0
    for sample in range(sample_count):
        log_sum += np.float64(maxima[sample]) + np.log(totals[sample])
        totals[sample] = one / totals[sample]
    for label in range(class_count):
        row = logits[label]
        for sample in range(sample_count):
            row[sample] *= totals[sample]
    return log_sum
