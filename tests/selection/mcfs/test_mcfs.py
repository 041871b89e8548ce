import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_trees import compute_entropy, simulate_classes

from methylens.runtime.errors import InputError
from methylens.runtime.parallel import Workers
from methylens.selection.mcfs.importance import compute_mcfs_importance, estimate_mcfs_cutoff
from methylens.selection.mcfs.projections import (
    compute_class_quotas,
    count_projections,
    plan_blocks,
)


def test_the_ranking_agrees_with_rmcfs(real_data):
    directory = real_data / "cohorts/methped_brain_tumours"
    betas = pd.read_csv(directory / "beta.tsv.gz", sep="\t", index_col=0)
    labels = pd.read_csv(directory / "samples.tsv", sep="\t", index_col=0)["class"][betas.columns]
    scores = pd.Series(
        compute_mcfs_importance(betas.T.to_numpy(), labels.factorize()[0]).scores, betas.index
    )
    reference = pd.read_csv(real_data / "reference/rmcfs_methped.tsv", sep="\t", index_col=0)
    assert reference.corrwith(scores, method="spearman").min() >= 0.93
    assert scores.mean() == pytest.approx(reference.mean(axis=None), rel=0.05)


def test_scores_of_a_perfect_feature_follow_the_formula():
    y = np.arange(150) % 3
    x = np.column_stack([y, np.zeros(150)])
    # Each class trains 33 samples. The root separates one class, and its child the other two.
    root, child = compute_entropy(y == 0), 2 / 3
    assert compute_mcfs_importance(x, y, paper=True, offers=4).scores == pytest.approx(
        [20 * (root + child), 0]
    )
    ratios = (root - 1 / 99) / root + child
    assert compute_mcfs_importance(x, y, offers=4).scores == pytest.approx([ratios, 0])


@pytest.mark.parametrize("paper", [False, True])
def test_planted_features_lead_and_pass_the_cutoff(paper):
    x, y = simulate_classes(0, 90, 300, shift=0)
    x[:, :6] += 2.5 * (np.arange(6) % 3 == y[:, None])
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    x[:, -1] = np.nan
    scores = compute_mcfs_importance(x, y, paper=paper, offers=20).scores
    passed = np.flatnonzero(scores > estimate_mcfs_cutoff(x, y, paper=paper, offers=20, shuffles=8))
    assert set(np.argsort(-scores)[:6]) == set(range(6)) <= set(passed)
    assert len(passed) <= 7 and scores[-1] == 0


def test_noise_seldom_passes_the_cutoff():
    passed = 0
    for seed in range(40):
        x, y = simulate_classes(seed, 40, 64, 2, shift=0)
        passed += compute_mcfs_importance(
            x, y, offers=8, seed=seed
        ).scores.max() > estimate_mcfs_cutoff(x, y, offers=8, seed=seed)
    assert passed <= 5


def test_the_graph_joins_features_that_only_work_together():
    x, _ = simulate_classes(1, 300, 30, shift=0)
    y = ((x[:, 4] > -0.5) & (x[:, 9] > -0.5)).astype(np.int64)
    result = compute_mcfs_importance(x, y, graph=True)
    assert sorted(result.pairs[:2].tolist()) == [[4, 9], [9, 4]]
    assert (np.diff(result.pair_weights) <= 0).all()
    assert len(compute_mcfs_importance(x, y, offers=1).pairs) == 0


def test_threads_and_a_change_of_scale_change_nothing():
    x, y = simulate_classes(2, 60, 9_000)
    one = compute_mcfs_importance(x, y, offers=2, graph=True, workers=Workers(1))
    two = compute_mcfs_importance(np.exp(x), y, offers=2, graph=True, workers=Workers(2))
    for actual, expected in zip(one, two, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_thirty_uneven_classes_of_a_thousand_samples():
    rng = np.random.default_rng(3)
    y = np.concatenate([np.arange(600) % 30, np.zeros(400, np.int64)])
    x = rng.normal(size=(1_000, 200))
    x[:, :30] += 4 * (np.arange(30) == y[:, None])
    assert set(np.argsort(-compute_mcfs_importance(x, y, offers=10).scores)[:30]) == set(range(30))


@given(st.integers(1, 2_000_000))
def test_every_partition_covers_each_projection_once(n_features):
    count = count_projections(n_features)
    covered = [
        index
        for block in plan_blocks(n_features, 1, 0, 0)
        for index in range(count)[block.projections]
    ]
    assert covered == list(range(count))
    assert n_features / count <= min(1_000, n_features**0.5 + 1)


def test_only_large_or_imbalanced_classes_are_subsampled():
    assert list(compute_class_quotas(np.array([20, 100]))) == [20, 100]
    assert list(compute_class_quotas(np.array([10, 200]))) == [10, 100]
    assert list(compute_class_quotas(np.array([1_000, 1_000]))) == [250, 250]


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 0], [0, 1, 2, 3, 4]])
def test_too_few_samples_to_split_score_zero(y):
    assert not compute_mcfs_importance(np.eye(len(y)), np.array(y), offers=2).scores.any()


def test_invalid_parameters_are_refused():
    with pytest.raises(InputError, match="at most 65,535 samples"):
        compute_mcfs_importance(np.zeros((65_536, 1)), np.arange(65_536) % 2)
    with pytest.raises(InputError, match="offers"):
        compute_mcfs_importance(*simulate_classes(0), offers=0)
    with pytest.raises(InputError, match="shuffles"):
        estimate_mcfs_cutoff(*simulate_classes(0), shuffles=2)
