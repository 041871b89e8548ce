"""Statistics of each probe between the two groups, and within each.

Samples differ in their genome-wide drift: unmethylated sites gain methylation and methylated ones
lose it. A probe that only follows that drift is less informative about its gene than one that
varies independently, so each probe's correlation with the drift is a feature too.
"""

import numpy as np
import pandas as pd

from methylens.preprocess.m_values import to_m_values
from methylens.runtime.arrays import FloatArray, IntArray, SharedRows
from methylens.runtime.parallel import Workers, split_range
from methylens.stats.metrics import divide_safely

DRIFTS = ("drift_low", "drift_mid", "drift_high")
"""A sample's drift at the probes whose mean beta lies in each third of the scale."""
WITHIN_GROUP = tuple(f"{name}_{group}" for group in "AB" for name in ("sd", "skew", *DRIFTS))

VALUES_PER_BLOCK = 500_000
SD_OFFSET = 0.1
"""On the M scale. It keeps ratios finite at a probe that does not vary."""
PRIOR_SAMPLES = 10
"""Skews and correlations shrink to 0 as if this many more samples showed none."""


def compute_probe_statistics(
    betas: FloatArray, groups: list[IntArray], differences: pd.DataFrame, workers: Workers
) -> pd.DataFrame:
    """Extend each probe's `differences` by statistics of its `betas` in the two column `groups`.

    Unlike t, no statistic grows with the sample count, so a model suits a study of any size.
    """
    blocks = split_range(len(betas), max(1, VALUES_PER_BLOCK // betas.shape[1]))
    shared = {"values": SharedRows(betas), "groups": groups}
    means, drifts = zip(
        *workers.map(_compute_means, blocks, label="Measuring drift", shared=shared), strict=True
    )
    shared["drifts"] = [sum(terms) for terms in zip(*drifts, strict=True)]
    moments = workers.map(_compute_moments, blocks, label="Describing each probe", shared=shared)
    table = pd.DataFrame(
        np.hstack([np.vstack(means), np.vstack(moments)]),
        differences.index,
        ["beta_A", "beta_B", *WITHIN_GROUP],
    )
    sd_a, sd_b = table["sd_A"], table["sd_B"]
    # Rounding error must not give a constant probe a direction.
    log_fc = differences["log_fc"].mask(differences["log_fc"].abs() < 1e-9, 0)
    return table.assign(
        log_fc=log_fc,
        p=differences["p"],
        delta_beta=differences["delta_beta"],
        mean_m=differences["mean"],
        log_sd_ratio=np.log2((sd_a + SD_OFFSET) / (sd_b + SD_OFFSET)),
        effect=log_fc / (np.sqrt((sd_a**2 + sd_b**2) / 2) + SD_OFFSET),
    )


def _compute_means(
    rows: slice, *, values: SharedRows, groups: list[IntArray]
) -> tuple[FloatArray, list[FloatArray]]:
    """Probes x groups of mean betas; and for each group, these probes' term of `DRIFTS` x samples.

    Probes are weighted by their SD, so that the array's many constant probes add no noise.
    """
    block = values.take(rows)
    summaries = [_center_rows(block.take(group, axis=1).astype(np.float64)) for group in groups]
    means = np.column_stack([mean for _, mean, _ in summaries])
    tertile = np.minimum(np.floor(means.mean(axis=1) * len(DRIFTS)), len(DRIFTS) - 1)
    drifts = []
    for centred, _, count in summaries:
        standard_deviation = np.sqrt(np.einsum("ij,ij->i", centred, centred) / count.clip(1))
        drifts.append(((tertile == np.arange(len(DRIFTS))[:, None]) * standard_deviation) @ centred)
    return means, drifts


def _compute_moments(
    rows: slice, *, values: SharedRows, groups: list[IntArray], drifts: list[FloatArray]
) -> FloatArray:
    """Probes x `WITHIN_GROUP`, on the M scale."""
    block, columns = values.take(rows), []
    for group, drift in zip(groups, drifts, strict=True):
        centred, _, count = _center_rows(to_m_values(block.take(group, axis=1)))
        squared = centred * centred
        # Remove the rounding error of a constant probe.
        squares = squared.sum(axis=1).round(12)
        skew = divide_safely(
            np.einsum("ij,ij->i", squared, centred) * count**0.5, squares**1.5, 0.0
        )
        norms = np.sqrt(np.outer((drift * drift).sum(axis=1).round(12), squares))
        df = (count - 2).clip(0)
        shrunk = np.vstack([skew, divide_safely(drift @ centred.T, norms, 0.0)]) * (
            df / (df + PRIOR_SAMPLES)
        )
        columns += [np.sqrt(divide_safely(squares, (count - 1).clip(0))), *shrunk]
    return np.column_stack(columns)


def _center_rows(values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Centre rows in place, with 0 for missing. Also returns their means and counts."""
    missing = np.isnan(values)
    count = values.shape[1] - missing.sum(axis=1)
    np.putmask(values, missing, 0)
    mean = divide_safely(values.sum(axis=1), count)
    values -= mean[:, None]
    np.putmask(values, missing, 0)
    return values, mean, count
