"""The two float32 matrix products of a multinomial gradient.

With few classes BLAS spends most of its time copying the design matrix, so plain loops over four
features at a time are about twice as fast.
"""

import numpy as np

from methylens.runtime.arrays import FloatArray
from methylens.runtime.jit import vector_kernel

_MIN_BLAS_CLASSES = 10


@vector_kernel
def compute_logits(design: FloatArray, weights: FloatArray) -> FloatArray:
    """Return `weights.T @ design`, for features x classes and features x samples."""
    feature_count, class_count = weights.shape
    tail = (feature_count - 1) // 4 * 4 if class_count < _MIN_BLAS_CLASSES else 0
    logits = np.dot(weights[tail:].T, design[tail:])
    for start in range(0, tail, 4):
        x0, x1, x2, x3 = design[start], design[start + 1], design[start + 2], design[start + 3]
        # Two classes share each load of the features.
        for label in range(1, class_count, 2):
            v0, v1, v2, v3 = weights[start : start + 4, label - 1]
            w0, w1, w2, w3 = weights[start : start + 4, label]
            previous_row, row = logits[label - 1], logits[label]
            for index in range(len(row)):
                a0, a1, a2, a3 = x0[index], x1[index], x2[index], x3[index]
                previous_row[index] += v0 * a0 + v1 * a1 + v2 * a2 + v3 * a3
                row[index] += w0 * a0 + w1 * a1 + w2 * a2 + w3 * a3
        if class_count % 2:
            w0, w1, w2, w3 = weights[start : start + 4, -1]
            row = logits[-1]
            for index in range(len(row)):
                row[index] += w0 * x0[index] + w1 * x1[index] + w2 * x2[index] + w3 * x3[index]
    return logits


@vector_kernel
def compute_gradient(design: FloatArray, residuals: FloatArray) -> FloatArray:
    """Return `design @ residuals.T`, for features x samples and classes x samples."""
    feature_count, class_count = len(design), len(residuals)
    tail = (feature_count - 1) // 4 * 4 if class_count < _MIN_BLAS_CLASSES else 0
    gradient = np.empty((feature_count, class_count), np.float32)
    np.dot(design[tail:], residuals.T, gradient[tail:])
    for start in range(0, tail, 4):
        x0, x1, x2, x3 = design[start], design[start + 1], design[start + 2], design[start + 3]
        for label in range(class_count):
            g0 = g1 = g2 = g3 = np.float32(0)
            row = residuals[label]
            for index in range(len(row)):
                g0 += x0[index] * row[index]
                g1 += x1[index] * row[index]
                g2 += x2[index] * row[index]
                g3 += x3[index] * row[index]
            gradient[start, label], gradient[start + 1, label] = g0, g1
            gradient[start + 2, label], gradient[start + 3, label] = g2, g3
    return gradient
