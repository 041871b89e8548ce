"""The two-class classifiers against scikit-learn."""

import numpy as np
import pytest
from binary_classes import simulate_binary_classes
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from methylens.models.protocol import predict_log_odds
from methylens.models.registry import BINARY_CLASSIFIERS
from methylens.models.tree import boosting
from methylens.stats.metrics import compute_auc


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("logistic", LogisticRegression(alpha=12, tol=1e-8)),
        ("svm-linear", SVC(kernel="poly", degree=1, gamma=1 / 12)),
        ("svm-polynomial", SVC(kernel="poly", degree=2, gamma=1 / 12, coef0=1)),
        ("svm-gaussian", SVC(gamma=1 / 12)),
        ("bayes", GaussianNB(var_smoothing=0.01)),
        ("knn", KNeighborsClassifier(15)),
    ],
)
def test_classifiers_agree_with_scikit_learn(name, peer):
    (x, y), new = simulate_binary_classes(), simulate_binary_classes(seed=1)[0]
    actual = predict_log_odds(BINARY_CLASSIFIERS[name].fit(x, y, 2, 0), new)
    peer.fit(x, y)
    if hasattr(peer, "decision_function"):
        np.testing.assert_allclose(actual, peer.decision_function(new), atol=0.02)
    else:
        expected = peer.predict_proba(new)[:, 1]
        expected = (15 * expected + 0.5) / 16 if name == "knn" else expected
        np.testing.assert_allclose(expit(actual), expected, atol=1e-4)


def test_boosting_learns_an_interaction_as_well_as_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 8))
    y = (x[:, 0] * (x[:, 1] > 0) + x[:, 2] ** 2 + rng.normal(size=3000) > 1).astype(int)
    actual = predict_log_odds(boosting.fit_boosting(x[:1500], y[:1500], 0), x[1500:])
    with threadpool_limits(1):
        peer = HistGradientBoostingClassifier().fit(x[:1500], y[:1500]).decision_function(x[1500:])
    assert compute_auc(y[1500:], actual) > compute_auc(y[1500:], peer) - 0.01 > 0.75
    assert expit(actual).mean() == pytest.approx(y.mean(), abs=0.03)


def test_a_boosting_split_maximises_the_gain():
    rng = np.random.default_rng(0)
    bins = rng.integers(boosting.BIN_COUNT, size=(5, 300), dtype=np.uint8)
    node, derivatives = (
        rng.integers(1, 3, 300),
        np.column_stack([rng.normal(size=300), rng.random(300)]),
    )
    features, split_bins = np.zeros(3, np.int64), np.zeros(3, np.int64)
    boosting._split_level(
        bins, np.arange(5), np.arange(300), node, derivatives, 2, features, split_bins
    )

    def compute_gain(mask, feature, split_bin):
        sums = [
            derivatives[mask & ((bins[feature] > split_bin) == side)].sum(axis=0) for side in (0, 1)
        ]
        return sum(gradient**2 / (hessian + boosting.L2_PENALTY) for gradient, hessian in sums)

    for index in (1, 2):
        best = max(
            compute_gain(node == index, f, split_bin)
            for f in range(5)
            for split_bin in range(boosting.BIN_COUNT)
        )
        assert compute_gain(node == index, features[index], split_bins[index]) == pytest.approx(
            best
        )
