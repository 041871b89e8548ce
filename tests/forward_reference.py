"""A reference implementation of forward selection, and simulated genes for its tests."""

import numpy as np
from reference_trees import simulate_classes

from methylens.validation.folds import create_stratified_folds


def simulate_gene(seed, samples=40, probes=5, shift=1.0, digits=4):
    x, y = simulate_classes(seed, samples, probes, 2, digits, shift)
    y[: seed % 4] = 0
    return np.ascontiguousarray(0.5 + x.T / 5), y, create_stratified_folds(y, 10, seed)


def reference_forward_selection(cross_predict, x, y, folds):
    selected, min_errors = [], np.inf
    while candidates := [probe for probe in range(len(x)) if probe not in selected]:
        errors = [
            (cross_predict(x[[*selected, probe]], y, folds) != y).sum() for probe in candidates
        ]
        if min(errors) >= min_errors:
            break
        selected, min_errors = [*selected, candidates[np.argmin(errors)]], min(errors)
    return selected
