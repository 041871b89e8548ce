from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from reference_trees import simulate_classes

from methylens.selection.nonredundant import RIDGE, select_nonredundant


def reference_error_bound(x, y, features):
    one_hot = np.eye(y.max() + 1)[y]
    sizes, gram = one_hot.sum(0), x @ x.T
    smoothed = gram @ np.linalg.solve(gram + x.shape[1] * np.eye(len(x)), one_hot)
    means = (smoothed.T @ x / sizes[:, None])[:, features]
    within = np.cov((x - one_hot @ (one_hot.T @ x / sizes[:, None])).T, bias=True)
    covariance = (within + RIDGE * within.diagonal().mean() * np.eye(len(within)))[features][
        :, features
    ]
    return sum(
        np.sqrt(sizes[a] * sizes[b])
        * np.exp(-(means[a] - means[b]) @ np.linalg.solve(covariance, means[a] - means[b]) / 8)
        for a, b in combinations(range(len(sizes)), 2)
    )


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_each_step_minimises_the_bound_and_exchanges_never_raise_it(seed, class_count):
    x, y = simulate_classes(seed, 60, 12, class_count)
    x = (x - x.mean(0)) / x.std(0)
    selected = list(select_nonredundant(x, y, 4)[0])
    for step in range(4):
        others = set(range(12)) - set(selected[:step])
        expected = min(reference_error_bound(x, y, [*selected[:step], j]) for j in others)
        assert reference_error_bound(x, y, selected[: step + 1]) <= 1.001 * expected
    exchanged = select_nonredundant(x, y, 4, exchange=True)[0]
    assert reference_error_bound(x, y, exchanged) <= 1.001 * reference_error_bound(x, y, selected)
