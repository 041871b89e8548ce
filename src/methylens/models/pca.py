"""Exact principal component analysis, through the smaller Gram matrix."""

from typing import NamedTuple

import numpy as np

from methylens.runtime.arrays import FloatArray

_MIN_RELATIVE_VARIANCE = 1e-9


class PrincipalComponents(NamedTuple):
    """Unit `axes` (components x features), and the `variances` along them in descending order."""

    axes: FloatArray
    variances: FloatArray


def fit_pca(centered: FloatArray, component_count: int | None = None) -> PrincipalComponents:
    """Find the leading principal components.

    Parameters
    ----------
    centered
        Samples x features, with column means of 0 and no NaN.
    component_count
        The maximum number of components. Default: all.

    Returns
    -------
    PrincipalComponents
        In float64, with the sample count as the divisor of variances. Components of zero variance
        are dropped. The largest entry of each axis is positive, as in scikit-learn.
    """
    x = centered.astype(np.float64, copy=False)
    is_wide = x.shape[1] > len(x)
    eigenvalues, eigenvectors = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    is_nonzero = eigenvalues > _MIN_RELATIVE_VARIANCE * max(eigenvalues[-1], 0)
    leading = np.flatnonzero(is_nonzero)[::-1][:component_count]
    axes, eigenvalues = eigenvectors.T[leading], eigenvalues[leading]
    if is_wide:
        axes = axes @ x / np.sqrt(eigenvalues)[:, None]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])[:, None]
    return PrincipalComponents(axes, eigenvalues / len(x))
