"""Random numbers inside kernels (SplitMix64), with the state held by the caller."""

import numpy as np

from methylens.runtime.arrays import Array
from methylens.runtime.jit import kernel


@kernel
def create_rng_state(seed: int) -> Array:
    """The state of a generator that starts from `seed`, as made by `derive_seed`."""
    rng_state = np.empty(1, np.uint64)
    rng_state[0] = seed
    return rng_state


@kernel
def draw_uniform(rng_state: Array) -> float:
    """The next number in [0, 1)."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def draw_integer(rng_state: Array, bound: int) -> int:
    """The next integer in [0, bound)."""
    return int(draw_uniform(rng_state) * bound)


@kernel
def shuffle_in_place(rng_state: Array, items: Array) -> None:
    """Shuffle a one-dimensional array in place."""
    for last in range(len(items) - 1, 0, -1):
        other = draw_integer(rng_state, last + 1)
        items[last], items[other] = items[other], items[last]
