"""Loess normalisation between samples, as limma's `normalizeCyclicLoess` does it."""

import warnings
from dataclasses import replace

import numpy as np

from methylens.data.matrix import Matrix
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_event
from methylens.stats.lowess import Lowess

SPAN = 0.7
CYCLES = 3


def normalise_ratios(matrix: Matrix) -> Matrix:
    """Remove each sample's smooth trend away from the average sample. The values are logs."""
    values = matrix.values.T.astype(np.float64, order="C")
    with show_progress("Loess normalisation", CYCLES * len(values)) as advance:
        for _ in range(CYCLES):
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                average = np.nanmean(values, axis=0)
            smoother, smoother_mask = None, np.zeros(0, bool)
            for sample in values:
                is_observed = ~np.isnan(sample)
                if is_observed.any():
                    if smoother is None or not np.array_equal(is_observed, smoother_mask):
                        smoother, smoother_mask = Lowess(average[is_observed], SPAN), is_observed
                    sample[is_observed] -= smoother.fit(sample[is_observed] - average[is_observed])
                advance(1)
    log_event("converted", matrix.source, "normalised between samples by cyclic loess")
    return replace(matrix, values=values.T.astype(np.float32, order="C"))
