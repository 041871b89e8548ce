import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from methylens.validation.calibration import fit_calibration


@given(st.integers(0, 10**6), st.floats(0.05, 20))
def test_calibration_corrects_a_wrong_temperature(seed, factor):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (3_000, 3))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    actual = fit_calibration(factor * logits, y).predict_probabilities(factor * logits)
    assert np.abs(actual - softmax(logits, 1)).mean() < 0.02


def test_uninformative_scores_become_the_class_frequencies():
    rng = np.random.default_rng(0)
    y, scores = rng.choice(3, 4_000, p=[0.7, 0.2, 0.1]), rng.normal(size=(4_000, 3))
    actual = fit_calibration(scores, y).predict_probabilities(scores)
    assert np.abs(actual - [0.7, 0.2, 0.1]).mean() < 0.02
