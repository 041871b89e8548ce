"""Probe-count bias: the probability that a gene is selected grows with its number of probes."""

import numpy as np
import pandas as pd

from methylens.runtime.arrays import FloatArray

KNOT_COUNT = 8
SLOPE_PENALTY = 10.0
"""The precision of the prior on each change of slope. Long lists bend the curve; short ones not."""
BIN_COUNT = 20
_EPSILON = 1e-9


def fit_selection_probability(weights: FloatArray, hits: FloatArray) -> FloatArray:
    """Return each gene's selection probability, smoothed against its probe weight.

    Fits log(-log(1 - probability)) as a penalised linear spline of log weight. For randomly drawn
    probes that relation is linear, so the fit holds for the few genes with hundreds of probes,
    which a moving average underestimates.
    """
    min_weight = weights[weights > 0].min(initial=1.0)
    levels, level_indices, gene_counts = np.unique(
        np.log(np.maximum(weights, min_weight)).round(2), return_inverse=True, return_counts=True
    )
    mean = np.clip(hits.mean(), _EPSILON, 1 - _EPSILON)
    if len(levels) == 1 or not _EPSILON < mean < 1 - _EPSILON:
        return np.full(len(hits), mean)
    knots = np.linspace(levels[0], levels[-1], KNOT_COUNT + 2)[1:-1]
    centred = levels - np.average(levels, weights=gene_counts)
    design = np.column_stack(
        [np.ones(len(levels)), centred, np.maximum(levels[:, None] - knots, 0)]
    )
    penalty = np.diag([0.0, 1.0, *[SLOPE_PENALTY] * KNOT_COUNT])
    hit_fractions = np.bincount(level_indices, hits) / gene_counts
    coefficients = np.r_[np.log(-np.log1p(-mean)), np.zeros(KNOT_COUNT + 1)]
    for _ in range(100):
        rate = np.exp(np.clip(design @ coefficients, -20, 3))
        probability = -np.expm1(-rate)
        gradient = (
            design.T @ (gene_counts * rate / probability * (hit_fractions - probability))
            - penalty @ coefficients
        )
        information = gene_counts * rate**2 * np.exp(-rate) / probability
        step = np.linalg.solve((design.T * information) @ design + penalty, gradient)
        change = np.abs(design @ step).max()
        if change < 1e-8:
            break
        coefficients += step / max(1.0, change)
    return probability[level_indices]


def compute_term_odds(inside: FloatArray, outside: FloatArray) -> FloatArray:
    """Return Wallenius' odds from the mean selection probabilities inside and outside a term.

    A ball of weight w is drawn with probability 1 - exp(-w t), so the weights that reproduce both
    means are in the ratio of their -log(1 - probability). The ratio of the means is too near 1 for
    long lists.
    """
    low, high = (np.log1p(-np.clip(mean, _EPSILON, 1 - _EPSILON)) for mean in (outside, inside))
    return high / low


def build_bias_curve(
    weights: FloatArray, hits: FloatArray, probability: FloatArray
) -> pd.DataFrame:
    """Return the observed and fitted fractions of selected genes, in bins of probe weight."""
    genes = pd.DataFrame({"probes": weights, "observed": hits, "fitted": probability})[weights > 0]
    # The last bins are narrow, since the bias is strongest in the few largest genes.
    edges = np.r_[np.arange(1, BIN_COUNT) / BIN_COUNT, 0.98, 0.995]
    bins = np.searchsorted(genes["probes"].quantile(edges), genes["probes"])
    grouped = genes.groupby(bins)
    return grouped.mean().assign(genes=grouped.size()).reset_index(drop=True)
