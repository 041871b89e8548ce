import numpy as np
from scipy import stats

from methylens.runtime.rng import create_rng_state, draw_integer


def test_kernel_random_numbers_are_uniform():
    rng_state = create_rng_state(7)
    counts = np.bincount([draw_integer(rng_state, 10) for _ in range(5000)])
    assert stats.chisquare(counts).pvalue > 0.001
