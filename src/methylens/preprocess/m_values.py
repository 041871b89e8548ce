"""Between betas and M-values."""

from collections.abc import Callable

import numpy as np

from methylens.data.matrix import Matrix
from methylens.runtime.arrays import FloatArray

BETA_MARGIN = 0.001
SITE_MARGIN = 0.1
"""The fraction that 0 of 8 reads gives with a pseudocount of 1."""

type Transform = Callable[[FloatArray], FloatArray]


def to_m_values(betas: FloatArray) -> FloatArray:
    """log2(beta / (1 - beta)) in float64, with betas kept within [0.001, 0.999]."""
    odds = betas.astype(np.float64)
    np.clip(odds, BETA_MARGIN, 1 - BETA_MARGIN, out=odds)
    odds /= 1 - odds
    return np.log2(odds, out=odds)


def to_site_m_values(fractions: FloatArray) -> FloatArray:
    """M-values of read fractions rescaled to [0.1, 0.9], so that one read is no large effect."""
    return to_m_values(SITE_MARGIN + (1 - 2 * SITE_MARGIN) * fractions)


def get_m_transform(betas: Matrix) -> Transform:
    """The function that converts the values of `betas` for a linear model."""
    return to_site_m_values if betas.platform == "bisulfite" else to_m_values


def to_betas(m_values: FloatArray) -> FloatArray:
    return 1 / (1 + np.exp2(-m_values))
