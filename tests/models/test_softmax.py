import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from methylens.models.linear.products import compute_gradient, compute_logits
from methylens.models.softmax import apply_softmax


@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(0.01, 100))
def test_softmax_equals_scipys(seed, class_count, scale):
    logits = np.random.default_rng(seed).normal(0, scale, (class_count, 37)).astype(np.float32)
    actual = logits.copy()
    assert apply_softmax(actual) == pytest.approx(logsumexp(logits, 0).sum(), rel=1e-5, abs=1e-3)
    np.testing.assert_allclose(actual, softmax(logits.astype(float), 0), atol=1e-5)


@given(st.integers(1, 14), st.integers(1, 12), st.integers(1, 70))
def test_gradient_products_equal_numpys(feature_count, class_count, sample_count):
    rng = np.random.default_rng(0)
    design = rng.random((feature_count, sample_count), np.float32)
    weights = rng.random((feature_count, class_count), np.float32)
    logits = compute_logits(design, weights)
    np.testing.assert_allclose(logits, weights.T @ design, rtol=1e-5)
    np.testing.assert_allclose(compute_gradient(design, logits), design @ logits.T, rtol=1e-5)
