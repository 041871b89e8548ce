"""Random streams named after the item they serve, so results do not depend on work order."""

import hashlib

import numpy as np


def derive_seed(seed: int, *names: object) -> int:
    """A 63-bit seed made from the run's seed and an item's names."""
    key = "\x1f".join(map(str, (seed, *names))).encode()
    return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest(), "little") >> 1


def create_rng(seed: int, *names: object) -> np.random.Generator:
    """A NumPy generator for one named item."""
    return np.random.default_rng(derive_seed(seed, *names))
