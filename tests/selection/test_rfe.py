import numpy as np
import pytest
from reference_trees import simulate_classes
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from methylens.models.svm.cross_validation import cross_predict_gaussian_svm
from methylens.selection.rfe import rank_by_svm_rfe


def simulate_gene(seed, samples, probes, shift=1.0):
    x, y = simulate_classes(seed, samples, probes, 2, 4, shift)
    y[: samples // 5] = 0
    return np.ascontiguousarray(x.T), y


def reference_rfe(x, y, retain_groups=True):
    z, gamma = scale(x.T.astype(np.float64)), 1 / len(x)
    is_correlated = np.abs(np.corrcoef(x)) > 0.9
    remaining, dropped = list(range(len(x))), []
    while len(remaining) > 1:
        svm = SVC(gamma=gamma, class_weight="balanced", tol=1e-9).fit(z[:, remaining], y)
        duals, vectors = svm.dual_coef_[0], z[svm.support_]
        norms = {
            probe: duals
            @ rbf_kernel(vectors[:, np.setdiff1d(remaining, probe)], gamma=gamma)
            @ duals
            for probe in remaining
        }
        ranking = sorted(remaining, key=norms.get)
        count = max(60, -(-len(remaining) // 2)) if len(remaining) > 60 else len(remaining) - 1
        remaining, batch = ranking[:count], ranking[count:]
        for probe in batch:
            if (
                retain_groups
                and is_correlated[probe, batch].sum() > 1
                and not is_correlated[probe, remaining].any()
            ):
                remaining.append(probe)
        dropped = [probe for probe in batch if probe not in remaining] + dropped
    return remaining + dropped


@pytest.mark.parametrize("seed", range(6))
def test_the_ranking_is_that_of_a_loop_over_scikit_learn(seed):
    x, y = simulate_gene(seed, 20 + 8 * seed, 2 + 3 * seed)
    assert list(rank_by_svm_rfe(x, y)) == reference_rfe(x, y)


def test_a_batch_retains_one_of_a_correlated_group():
    x, y = simulate_gene(1, 30, 130)
    noise = np.random.default_rng(0).normal(size=(80, 30))
    x[50:] = x[50:70].repeat(4, axis=0) + 0.1 * noise
    assert (
        list(rank_by_svm_rfe(x, y))
        == reference_rfe(x, y)
        != reference_rfe(x, y, retain_groups=False)
    )


def test_a_probe_that_no_line_can_use_comes_first_and_constant_ones_last():
    x, _ = simulate_gene(2, 150, 6, shift=0)
    x[1] = 0.3
    ranking = rank_by_svm_rfe(x, (np.abs(x[4]) > 0.7).astype(np.int64))
    assert (ranking[0], ranking[-1]) == (4, 1)


@pytest.mark.parametrize("probes", [1, 2, 200])
def test_constant_and_duplicated_probes_keep_their_order(probes):
    x, y = simulate_gene(3, 20, 1)
    assert list(rank_by_svm_rfe(np.zeros((probes, 20), np.float32), y)) == list(range(probes))
    assert list(rank_by_svm_rfe(x.repeat(probes, axis=0), y)) == list(range(probes))
    assert sorted(rank_by_svm_rfe(x.repeat(probes, axis=0), 0 * y)) == list(range(probes))


def test_held_out_calls_are_at_chance_on_noise():
    recalls = []
    for seed in range(150):
        x, y = simulate_gene(seed, 60, 12, shift=0)
        selected = rank_by_svm_rfe(x[:, :30].copy(), y[:30])[:2]
        predictions = cross_predict_gaussian_svm(
            x[selected], y, np.where(np.arange(60) < 30, -1, 0)
        )[30:]
        recalls += [np.mean(predictions[y[30:] == label] == label) for label in (0, 1)]
    assert np.mean(recalls) == pytest.approx(0.5, abs=0.025)
