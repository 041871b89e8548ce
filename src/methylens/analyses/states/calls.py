"""From betas to states: a mixture per feature, with each component compared to the reference."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from methylens.models.association.adjustment import average_patients
from methylens.runtime.arrays import Array, FloatArray, IntArray, SharedRows
from methylens.runtime.parallel import Workers, split_range
from methylens.stats.metrics import divide_safely
from methylens.stats.mixture import assign_components, fit_mixtures

HYPER, HYPO, MISSING_STATE = 1, -1, -128
STATE_NAMES = {HYPER: "hyper", HYPO: "hypo", 0: "normal"}
MIN_SAMPLES = 6
"""A mixture of two components has five parameters."""
MIN_VARIANCE = 0.02**2
"""On the arcsine-root scale: a technical SD of 0.02 at a beta of 0.5."""
VALUES_PER_BLOCK = 500_000


class StateCalls(NamedTuple):
    """`states` is features x samples, int8. `summary` has one row per feature."""

    states: Array
    summary: pd.DataFrame


def call_states(
    betas: FloatArray,
    columns: IntArray,
    reference_columns: IntArray,
    *,
    patient_ids: IntArray,
    min_delta_beta: float,
    workers: Workers,
) -> StateCalls:
    """Call each sample hypermethylated, hypomethylated or neither at each feature.

    Parameters
    ----------
    betas
        Features x samples, with NaN for missing.
    columns
        The samples to call.
    reference_columns
        The reference samples. If empty, each feature's largest component is its reference.
    patient_ids
        Of each sample of `betas`. A patient counts once in the BIC and in the reference.
    min_delta_beta
        A component is aberrant if its mean differs from the reference by more than this.
    workers
        Where the blocks run.

    Returns
    -------
    StateCalls
        A feature with under `MIN_SAMPLES` values, or no reference value, has only missing states.
    """
    shared = {
        "betas": SharedRows(betas),
        "columns": columns,
        "reference_columns": reference_columns,
        "patient_ids": patient_ids,
        "min_delta_beta": min_delta_beta,
    }
    blocks = split_range(len(betas), max(1, VALUES_PER_BLOCK // betas.shape[1]))
    outputs = workers.map(_call_block, blocks, label="Fitting mixtures", shared=shared)
    states, summaries = zip(*outputs, strict=True)
    return StateCalls(np.concatenate(states), pd.concat(summaries, ignore_index=True))


def _call_block(
    rows: slice,
    *,
    betas: SharedRows,
    columns: IntArray,
    reference_columns: IntArray,
    patient_ids: IntArray,
    min_delta_beta: float,
) -> StateCalls:
    block = betas.take(rows)
    values = block.take(columns, axis=1)
    angles = np.arcsin(np.sqrt(values.clip(0, 1)))
    weights = 1 / np.bincount(patient_ids[columns])[patient_ids[columns]]
    mixtures = fit_mixtures(angles, MIN_VARIANCE, weights.mean())
    components = assign_components(angles, mixtures)
    # The expectation of sin² under each Gaussian.
    variances = mixtures.variances - MIN_VARIANCE
    means = (1 - np.cos(2 * mixtures.means) * np.exp(-2 * variances)) / 2
    if len(reference_columns):
        patients = np.unique(patient_ids[reference_columns], return_inverse=True)[1]
        normals = average_patients(block.take(reference_columns, axis=1), patients)
        residuals = values - np.take_along_axis(means, components.clip(0), axis=1)
        reference, margin = _estimate_reference(normals, residuals)
    else:
        sizes = [(components == index) @ weights for index in range(means.shape[1])]
        largest = np.argmax(np.round(sizes, 6), axis=0)
        reference, margin = means[np.arange(len(means)), largest], np.zeros(len(means))
    differences = means - reference[:, None]
    is_aberrant = np.abs(differences) > np.fmax(margin, min_delta_beta)[:, None]
    component_states = np.where(is_aberrant, np.sign(differences), 0).astype(np.int8)
    states = np.take_along_axis(component_states, components.clip(0), axis=1)
    # The tail of a wide component can cross the reference mean.
    states *= (values > reference[:, None]) == (states == HYPER)
    is_missing = components < 0
    is_called = ((~is_missing).sum(axis=1) >= MIN_SAMPLES) & ~np.isnan(reference)
    states[is_missing | ~is_called[:, None]] = MISSING_STATE
    summary = _summarize_states(states, values - reference.astype(np.float32)[:, None])
    summary.insert(0, "component_count", np.where(is_called, mixtures.component_counts, 0))
    return StateCalls(states, summary.assign(reference_beta=reference.astype(np.float32)))


def _summarize_states(states: Array, differences: FloatArray) -> pd.DataFrame:
    """Each aberrant state's prevalence, and its mean difference in beta from the reference."""
    call_counts, prevalences, deltas = (states != MISSING_STATE).sum(axis=1), {}, {}
    for code in (HYPER, HYPO):
        name, mask = STATE_NAMES[code], states == code
        counts, totals = mask.sum(axis=1), np.where(mask, differences, 0).sum(axis=1)
        prevalences[f"{name}_prevalence"] = divide_safely(counts, call_counts)
        deltas[f"{name}_delta_beta"] = divide_safely(totals, counts).astype(np.float32)
    return pd.DataFrame(prevalences | deltas)


def _estimate_reference(values: FloatArray, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each row's mean, and the half-width of its 95% confidence interval.

    A single value takes its variance from the called samples' `residuals` within components.
    """
    counts = (~np.isnan(values)).sum(axis=1)
    means = divide_safely(np.nansum(values, axis=1, dtype=np.float64), counts)
    squares = np.nansum((values - means[:, None]) ** 2, axis=1)
    quantiles = stdtrit(np.arange(values.shape[1] + 1) - 1, 0.975)
    margins = quantiles[counts] * np.sqrt(divide_safely(squares, counts * (counts - 1)))
    single = residuals[counts == 1]
    variances = divide_safely(np.nansum(single**2, axis=1), (~np.isnan(single)).sum(axis=1))
    margins[counts == 1] = ndtri(0.975) * np.sqrt(variances)
    return means, margins
