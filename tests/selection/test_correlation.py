import numpy as np
from binary_classes import simulate_binary_classes

from methylens.selection.filters.correlation import rank_by_correlation


def test_each_step_maximises_halls_score():
    x, y = simulate_binary_classes()
    r = np.abs(np.corrcoef(np.column_stack([x, y]), rowvar=False))

    def compute_score(subset):
        return r[subset, -1].sum() / np.sqrt(r[np.ix_(subset, subset)].sum())

    order = []
    while len(order) < 8:
        order.append(
            max(set(range(12)) - set(order), key=lambda feature: compute_score([*order, feature]))
        )
    assert rank_by_correlation(x, y, 8).tolist() == order
