"""A genetic algorithm that selects features for nearest neighbours (Baur and Bozdag 2016)."""

import numpy as np

from methylens.models.neighbors.subsets import (
    SubsetWorkspace,
    count_subset_errors,
    create_subset_workspace,
)
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel
from methylens.runtime.rng import create_rng_state, draw_integer, draw_uniform

POPULATION_SIZE = 50
GENERATION_COUNT = 100
ELITE_COUNT = 2
CROSSOVER_COUNT = round(0.8 * (POPULATION_SIZE - ELITE_COUNT))
MUTATION_RATE = 0.1

BITS_PER_WORD = 48
"""Features in each word of a genome; one random number fills a word."""

_SLOT_BITS = 13


def select_genetic_knn(x: FloatArray, y: IntArray, groups: IntArray, k: int, seed: int) -> IntArray:
    """Minimise errors / (unselected features + 1), and return the selected features, ascending.

    `x` is float32 features x samples; `y` (0 or 1) and `groups` are int64. A sample's `k` nearest
    neighbours come from other groups. With empty `groups` they include itself, as in the paper.

    Each generation keeps 2 elites. Parents win a tournament of 2; 80% of the children come from
    uniform crossover, and the others from mutating each of a parent's bits with probability 0.1.
    """
    return _evolve_population(create_subset_workspace(x, y, groups, k), create_rng_state(seed))


@kernel
def _evolve_population(workspace: SubsetWorkspace, rng_state: Array) -> IntArray:
    feature_count = len(workspace.x)
    # Even and odd generations alternate between the two halves.
    genomes = np.empty((2 * POPULATION_SIZE, -(-feature_count // BITS_PER_WORD)), np.int64)
    costs, features = np.empty(2 * POPULATION_SIZE), np.empty(feature_count, np.int64)
    keys, cached_costs = np.zeros(1 << _SLOT_BITS, np.uint64), np.empty(1 << _SLOT_BITS)
    unevaluated_count = (1 << min(feature_count, BITS_PER_WORD)) - 1
    for individual in range(POPULATION_SIZE):
        _draw_genome(genomes, individual, feature_count, rng_state)
    best = 0
    for generation in range(GENERATION_COUNT + 1):
        offset = generation % 2 * POPULATION_SIZE
        best, second_best = offset, offset + 1
        for individual in range(offset, offset + POPULATION_SIZE):
            key = _hash_genome(genomes, individual)
            slot = key >> np.uint64(64 - _SLOT_BITS)
            while keys[slot] != key and keys[slot] != 0:
                slot = (slot + np.uint64(1)) & np.uint64(len(keys) - 1)
            if key != keys[slot]:
                size = _list_features(genomes, individual, feature_count, features)
                keys[slot] = key
                cached_costs[slot] = count_subset_errors(workspace, features, size) / (
                    feature_count - size + 1
                )
                unevaluated_count -= 1
            costs[individual] = cached_costs[slot] if key else np.inf
            if costs[individual] < costs[best]:
                best, second_best = individual, best
            elif individual != best and costs[individual] < costs[second_best]:
                second_best = individual
        # Only a lower cost displaces the best, so stopping here changes nothing.
        if costs[best] == 0 or unevaluated_count == 0 or generation == GENERATION_COUNT:
            break
        _breed_generation(genomes, costs, offset, best, second_best, feature_count, rng_state)
    return features[: _list_features(genomes, best, feature_count, features)]


@inline_kernel
def _draw_genome(genomes: IntArray, individual: int, feature_count: int, rng_state: Array) -> None:
    """Draw a non-empty random subset."""
    drawn = 0
    while not drawn:
        for word in range(genomes.shape[1]):
            genomes[individual, word] = draw_integer(
                rng_state, 1 << min(BITS_PER_WORD, feature_count - word * BITS_PER_WORD)
            )
            drawn |= genomes[individual, word]


@kernel
def _breed_generation(
    genomes: IntArray,
    costs: FloatArray,
    offset: int,
    best: int,
    second_best: int,
    feature_count: int,
    rng_state: Array,
) -> None:
    """Fill the other half of `genomes` from the generation that starts at `offset`."""
    child_offset = POPULATION_SIZE - offset
    for word in range(genomes.shape[1]):
        genomes[child_offset, word], genomes[child_offset + 1, word] = (
            genomes[best, word],
            genomes[second_best, word],
        )
    for child in range(child_offset + ELITE_COUNT, child_offset + ELITE_COUNT + CROSSOVER_COUNT):
        first_parent, second_parent = (
            _run_tournament(costs, offset, rng_state),
            _run_tournament(costs, offset, rng_state),
        )
        for word in range(genomes.shape[1]):
            crossover_mask = draw_integer(rng_state, 1 << BITS_PER_WORD)
            genomes[child, word] = (
                genomes[first_parent, word] & crossover_mask
                | genomes[second_parent, word] & ~crossover_mask
            )
    for child in range(
        child_offset + ELITE_COUNT + CROSSOVER_COUNT, child_offset + POPULATION_SIZE
    ):
        parent = _run_tournament(costs, offset, rng_state)
        for word in range(genomes.shape[1]):
            flips = 0
            for bit in range(min(BITS_PER_WORD, feature_count - word * BITS_PER_WORD)):
                flips |= int(draw_uniform(rng_state) < MUTATION_RATE) << bit
            genomes[child, word] = genomes[parent, word] ^ flips


@inline_kernel
def _run_tournament(costs: FloatArray, offset: int, rng_state: Array) -> int:
    first, second = (
        offset + draw_integer(rng_state, POPULATION_SIZE),
        offset + draw_integer(rng_state, POPULATION_SIZE),
    )
    return first + (second - first) * (costs[second] < costs[first])


@inline_kernel
def _hash_genome(genomes: IntArray, individual: int) -> np.uint64:
    """Return a 64-bit hash, exact for one word; 0 for the empty subset."""
    key = np.uint64(0)
    for word in range(genomes.shape[1]):
        key ^= key >> np.uint64(29)
        key = (key + np.uint64(genomes[individual, word])) * np.uint64(0x9E3779B97F4A7C15)
    return key


@inline_kernel
def _list_features(
    genomes: IntArray, individual: int, feature_count: int, features: IntArray
) -> int:
    size = 0
    for word in range(genomes.shape[1]):
        for bit in range(min(BITS_PER_WORD, feature_count - word * BITS_PER_WORD)):
            features[size] = word * BITS_PER_WORD + bit
            size += genomes[individual, word] >> bit & 1
    return size
