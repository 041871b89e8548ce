import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_trees import simulate_classes

from methylens.models.scaling import BETA_NOISE
from methylens.runtime.parallel import SERIAL
from methylens.selection.filters.anova import compute_anova_scores
from methylens.selection.rankers import RANKERS, rank_all_features, rank_per_training_set
from methylens.validation.incremental import build_size_grid


@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from([0, 0.2]))
def test_anova_scores_are_the_fraction_of_variance_between_classes(seed, classes, missing):
    rng = np.random.default_rng(seed)
    x, y = simulate_classes(seed, 60, 5, classes)
    x[rng.random(x.shape) < missing] = np.nan
    masks = rng.random((3, 60)) < 0.8
    scores, _ = compute_anova_scores(np.ascontiguousarray(x.T), y, masks)
    for samples, actual in zip(masks, scores, strict=True):
        centered, labels = np.nan_to_num(x[samples] - np.nanmean(x[samples], 0)), y[samples]
        between = sum((labels == c).sum() * centered[labels == c].mean(0) ** 2 for c in set(labels))
        expected = between / ((centered**2).sum(0) + len(labels) * BETA_NOISE**2)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("ranker", RANKERS)
def test_planted_features_come_first(ranker):
    x, y = simulate_classes(0, 90, 60, shift=0)
    for label, feature in enumerate((41, 7, 23)):
        x[y == label, feature] += 4
    ranking = rank_all_features(np.ascontiguousarray(x.T), y, [ranker], 60, 0, SERIAL)[ranker]
    assert set(ranking.order[:2]) < {41, 7, 23}
    assert sorted(ranking.order) == list(range(60))
    assert (np.diff(ranking.scores) <= 1e-6).all()


@pytest.mark.parametrize("ranker", RANKERS)
def test_a_ranking_never_sees_its_test_samples(ranker):
    x, y = simulate_classes(1, 60, 30)
    train_sets = [np.arange(45)]
    other_x, other_y = x.copy(), y.copy()
    other_x[45:], other_y[45:] = -x[45:], y[45:][::-1]
    first, second = (
        rank_per_training_set(
            np.ascontiguousarray(values.T), labels, train_sets, [ranker], 30, 0, SERIAL
        )[0][ranker].order
        for values, labels in ((x, y), (other_x, other_y))
    )
    np.testing.assert_array_equal(first, second)


def test_copies_of_one_marker_do_not_fill_a_nonredundant_signature():
    x, y = simulate_classes(2, 120, 40, shift=0)
    x[:, :10] = (x[:, 0] + 6 * (y == 0))[:, None]
    x[:, 10] += 3 * (y == 1)
    actual = rank_all_features(np.ascontiguousarray(x.T), y, ["nonredundant"], 2, 0, SERIAL)
    assert 10 in actual["nonredundant"].order[:2]


def test_grids_end_at_the_largest_size():
    assert build_size_grid(35, 10) == (10, 20, 30, 35)
    assert build_size_grid(120) == (1, 2, 3, 5, 10, 15, 20, 30, 50, 120)
    assert build_size_grid(1) == (1,)
