"""Two simulated classes with informative, redundant and noise features."""

import numpy as np


def simulate_binary_classes(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    x = rng.normal(size=(rows, 12))
    x[:, :3] += 1.2 * y[:, None]
    x[:, 3] += 2 * x[:, 0]
    return (x / x.std(axis=0)).astype(np.float32), y
