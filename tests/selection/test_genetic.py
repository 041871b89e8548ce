from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_trees import simulate_classes
from sklearn.neighbors import KNeighborsClassifier

from methylens.models.neighbors import subsets as knn_subsets
from methylens.models.neighbors.knn import cross_predict_knn
from methylens.models.neighbors.subsets import count_subset_errors, create_subset_workspace
from methylens.runtime.rng import create_rng_state, draw_integer, draw_uniform
from methylens.selection.genetic import select_genetic_knn

NO_GROUPS = np.empty(0, np.int64)
KS = st.sampled_from([1, 3, 5])


def simulate_gene(seed, samples, probes, digits=4, shift=0.5):
    x, y = simulate_classes(seed, samples, probes, 2, digits, shift)
    return np.ascontiguousarray(x.T), y


def compute_cost(x, y, k, selected):
    if not len(selected):
        return np.inf
    errors = (cross_predict_knn(x[list(selected)], y, np.arange(len(y)), k) != y).sum()
    return errors / (len(x) - len(selected) + 1)


def reference_evolution(x, y, k, seed):
    """All 100 generations on Boolean masks, with no memory and no early stop."""
    rng_state = create_rng_state(seed)
    words = [range(first, min(first + 48, len(x))) for first in range(0, len(x), 48)]

    def draw_bits(full):
        drawn = [draw_integer(rng_state, 1 << (48 if full else len(word))) for word in words]
        return np.array([drawn[index // 48] >> index % 48 & 1 for index in range(len(x))], np.bool_)

    def run_tournament(population, costs):
        return population[
            min(draw_integer(rng_state, 50), draw_integer(rng_state, 50), key=costs.__getitem__)
        ]

    population = []
    while len(population) < 50:
        population += [mask for mask in [draw_bits(False)] if mask.any()]
    for _ in range(101):
        costs = [compute_cost(x, y, k, np.flatnonzero(mask)) for mask in population]
        children = [population[index] for index in np.argsort(costs, kind="stable")[:2]]
        for _ in range(38):
            first_parent, second_parent = (
                run_tournament(population, costs),
                run_tournament(population, costs),
            )
            children.append(np.where(draw_bits(True), first_parent, second_parent))
        for _ in range(10):
            children.append(
                run_tournament(population, costs) ^ [draw_uniform(rng_state) < 0.1 for _ in x]
            )
        population = children
    return list(np.flatnonzero(population[0]))


@given(st.integers(0, 10_000), st.integers(2, 50), st.integers(1, 9), st.integers(0, 2), KS)
def test_errors_are_those_of_nearest_neighbours_from_other_groups(seed, samples, probes, digits, k):
    x, y = simulate_gene(seed, samples, probes, digits)
    rng = np.random.default_rng(seed)
    groups = rng.integers(samples, size=samples)
    selected = np.unique(rng.integers(probes, size=probes))
    expected = (cross_predict_knn(x[selected], y, groups, k) != y).sum()
    for stored in (0, 3, probes):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(knn_subsets, "MAX_CACHED_DIFFERENCES", stored * samples**2)
            assert (
                count_subset_errors(
                    create_subset_workspace(x, y, groups, k), selected, len(selected)
                )
                == expected
            )


@pytest.mark.parametrize("k", [1, 3, 5])
def test_resubstitution_errors_are_scikit_learns(k):
    x, y = simulate_gene(k, 60, 4)
    expected = (KNeighborsClassifier(k).fit(x.T, y).predict(x.T) != y).sum()
    assert (
        count_subset_errors(create_subset_workspace(x, y, NO_GROUPS, k), np.arange(4), 4)
        == expected
    )


@pytest.mark.parametrize(("probes", "k"), [(1, 1), (4, 3), (18, 1), (18, 5), (70, 3)])
def test_evolution_is_the_reference(probes, k):
    x, y = simulate_gene(probes, 25, probes, shift=0.2)
    assert list(select_genetic_knn(x, y, np.arange(25), k, 7)) == reference_evolution(x, y, k, 7)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_of_all_subsets_is_selected(seed):
    x, y = simulate_gene(seed, 30, 8)
    subsets = [subset for size in range(1, 9) for subset in combinations(range(8), size)]
    min_cost = min(compute_cost(x, y, 3, subset) for subset in subsets)
    assert compute_cost(x, y, 3, select_genetic_knn(x, y, np.arange(30), 3, seed)) == min_cost


def test_constant_probes_and_a_single_class_still_give_a_probe():
    x, y = np.zeros((3, 12), np.float32), np.arange(12) % 2
    assert len(select_genetic_knn(x, y, np.arange(12), 5, 0)) == 1
    assert len(select_genetic_knn(x, 0 * y, NO_GROUPS, 1, 0)) >= 1


def test_held_out_calls_find_signal_and_are_at_chance_on_noise():
    def measure_accuracy(seed, shift):
        x, y = simulate_gene(seed, 60, 12, shift=0)
        x[7] += shift * y
        selected = select_genetic_knn(x[:, :30].copy(), y[:30], np.arange(30), 1, seed)
        predictions = cross_predict_knn(x[selected], y, np.where(np.arange(60) < 30, -1, 0), 1)[30:]
        return np.mean(predictions == y[30:])

    assert np.mean([measure_accuracy(seed, 0) for seed in range(150)]) == pytest.approx(
        0.5, abs=0.025
    )
    assert np.mean([measure_accuracy(seed, 5) for seed in range(10)]) > 0.9
