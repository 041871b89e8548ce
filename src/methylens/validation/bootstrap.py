"""Confidence intervals of held-out scores, by the cluster bootstrap."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.seeds import create_rng

CONFIDENCE_LEVEL = 0.95
RESAMPLE_COUNT = 1_000


class ConfidenceInterval(NamedTuple):
    """Floats, or arrays for a vector statistic. `f"{interval:.3f}"` gives "95% CI 0.1 to 0.2"."""

    low: Any
    high: Any

    def __format__(self, format_spec: str) -> str:
        if np.isnan(self.low):
            return f"no {CONFIDENCE_LEVEL:.0%} CI"
        return f"{CONFIDENCE_LEVEL:.0%} CI {self.low:{format_spec}} to {self.high:{format_spec}}"


def compute_bootstrap_interval(
    statistic: Callable[[IntArray], Any],
    groups: Array,
    *,
    seed: int,
    resample_count: int = RESAMPLE_COUNT,
) -> ConfidenceInterval:
    """Compute the 95% percentile interval of a statistic, resampling whole groups of rows.

    Parameters
    ----------
    statistic
        Maps row indices, with repeats, to a number or an array. NaN results are left out.
    groups
        Each row's cluster, such as its patient; `np.arange(n)` for independent rows.
    seed
        The seed of the run.
    resample_count
        The number of bootstrap resamples.

    Returns
    -------
    ConfidenceInterval
        Bounds with the shape of the statistic; NaN where it is never defined.
    """
    rows = np.arange(len(groups))
    resamples = draw_resamples(groups, seed, resample_count)
    estimates = [statistic(np.repeat(rows, multiplicities)) for multiplicities in resamples]
    return compute_percentile_interval(np.array(estimates, np.float64))


def draw_resamples(
    groups: Array, seed: int, resample_count: int = RESAMPLE_COUNT
) -> Iterator[IntArray]:
    """Yield each row's multiplicity in each bootstrap resample of `groups`."""
    rng = create_rng(seed, "bootstrap")
    group_names, group_indices = np.unique(groups, return_inverse=True)
    group_count = len(group_names)
    for _ in range(resample_count):
        draws = rng.integers(group_count, size=group_count)
        yield np.bincount(draws, minlength=group_count)[group_indices]


def compute_percentile_interval(values: FloatArray) -> ConfidenceInterval:
    """Return the 95% interval of `values` along the first axis, ignoring NaN."""
    is_undefined = np.isnan(values).all(0)
    tail = (1 - CONFIDENCE_LEVEL) / 2
    bounds = np.nanquantile(np.where(is_undefined, 0, values), [tail, 1 - tail], axis=0)
    return ConfidenceInterval(*np.where(is_undefined, np.nan, bounds))
