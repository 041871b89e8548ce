"""Checks of each sample against its nearest neighbours: outliers, duplicates and swapped groups.

`values` is samples x probes, with missing betas imputed.
"""

import numpy as np
import pandas as pd

from methylens.cohort.duplicates import COPY_DISTANCE, REPLICATE_LIMITS
from methylens.quality.flags import Flag, flag_samples
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats.histogram import MAD_TO_SD

MIN_SAMPLES_FOR_OUTLIERS = 4
MAX_ROBUST_Z, MIN_DISTANCE_RATIO = 5, 1.5
"""An outlier's distance exceeds the median by this many robust SDs, and by this factor."""
MIN_CORRELATION_RATIO = 0.25
"""In a cohort too heterogeneous for that test, this fraction of the median still finds noise."""
MAX_OUTLIER_CORRELATION, MIN_OUTLIER_DISTANCE = 0.95, 0.1
"""In a cohort of near copies, these keep an ordinary sample from being an outlier."""
NEIGHBOR_COUNT = 10
MIN_GROUP_SIZE = 3
MIN_OTHER_GROUP_FRACTION = 0.7


def compute_distances(centered: FloatArray) -> FloatArray:
    """Return the root-mean-square differences between rows, and infinity on the diagonal."""
    products = centered @ centered.T / centered.shape[1]
    norms = products.diagonal()
    distances = np.sqrt((norms[:, None] + norms - 2 * products).clip(0))
    np.fill_diagonal(distances, np.inf)
    return distances


def check_outliers(
    values: FloatArray, distances: FloatArray, samples: pd.Index
) -> tuple[pd.DataFrame, list[Flag], dict[str, float]]:
    """Return the metrics, flags and thresholds of two tests against the second nearest sample.

    The nearest may be a duplicate. Correlation finds noise in a cohort of any heterogeneity.
    Distance finds shifted or compressed betas, which correlation does not see.
    """
    standardized = values - values.mean(axis=1, keepdims=True)
    standardized /= np.linalg.norm(standardized, axis=1, keepdims=True).clip(1e-12)
    similarities = standardized @ standardized.T
    np.fill_diagonal(similarities, -np.inf)
    correlations = np.partition(similarities, -2, axis=1)[:, -2].clip(-1, 1)
    neighbor_distances = np.partition(distances, 1, axis=1)[:, 1]
    min_correlation = max(
        min(1 - _compute_upper_limit(np.sqrt(1 - correlations)) ** 2, MAX_OUTLIER_CORRELATION),
        MIN_CORRELATION_RATIO * float(np.median(correlations)),
    )
    max_distance = max(_compute_upper_limit(neighbor_distances), MIN_OUTLIER_DISTANCE)
    table = pd.DataFrame(
        {"neighbor_correlation": correlations, "neighbor_distance": neighbor_distances}, samples
    )
    flags = flag_samples("outlier", table["neighbor_correlation"], "<", min_correlation)
    is_correlated = correlations >= min_correlation
    flags += flag_samples("outlier", table["neighbor_distance"][is_correlated], ">", max_distance)
    thresholds = {"neighbor_correlation": min_correlation, "neighbor_distance": max_distance}
    return table, flags, thresholds


def _compute_upper_limit(distances: FloatArray) -> float:
    median = np.median(distances)
    robust_sd = MAD_TO_SD * np.median(np.abs(distances - median))
    return float(max(median + MAX_ROBUST_Z * robust_sd, MIN_DISTANCE_RATIO * median))


def flag_duplicates(nearest: pd.DataFrame, replicate_ids: IntArray) -> list[Flag]:
    """Flag every member of each set of replicates, with the tightest limit that it meets."""
    limits = np.array([COPY_DISTANCE, *(distance for distance, _ in REPLICATE_LIMITS)])
    members = nearest[np.bincount(replicate_ids)[replicate_ids] > 1]
    return [
        Flag(
            *(str(sample), "duplicate", "nearest_distance", distance, "<="),
            threshold=float(limits[min(limits.searchsorted(distance), len(limits) - 1)]),
            detail=f"of {other}",
        )
        for sample, other, distance in members[["nearest_sample", "nearest_distance"]].itertuples()
    ]


def check_groups(
    distances: FloatArray, labels: pd.Series, replicate_ids: IntArray
) -> tuple[pd.DataFrame, list[Flag]]:
    """Flag samples whose nearest neighbours are mostly of one other group.

    Only a group that methylation separates is tested: its typical member's fraction of neighbours
    in the group is at least halfway from its null expectation to 1.
    """
    is_labeled = labels.notna().to_numpy()
    codes, names = pd.factorize(labels[is_labeled], sort=True)
    if len(names) < 2:
        return pd.DataFrame(index=labels.index), []
    sample_count, sizes = len(codes), np.bincount(codes)
    distances, replicate_ids = distances[np.ix_(is_labeled, is_labeled)], replicate_ids[is_labeled]
    distances[replicate_ids[:, None] == replicate_ids] = np.inf
    neighbor_codes = codes[np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOR_COUNT]]

    # A small group cannot supply more neighbours than it has members.
    fractions = np.empty((sample_count, len(names)))
    for code, size in enumerate(sizes):
        count = np.clip(size - 1, 1, NEIGHBOR_COUNT)
        fractions[:, code] = (neighbor_codes[:, :count] == code).mean(axis=1)
    fractions[:, sizes < MIN_GROUP_SIZE] = 0
    own_fractions = pd.Series(fractions[np.arange(sample_count), codes])
    expected_fractions = (sizes - 1) / (sample_count - 1)
    median_fractions = own_fractions.groupby(codes).median().to_numpy()
    is_separated = median_fractions >= (1 + expected_fractions) / 2
    fractions[np.arange(sample_count), codes] = -1

    table = pd.DataFrame(
        {"other_group": names[fractions.argmax(axis=1)], "other_group_fraction": fractions.max(1)},
        labels.index[is_labeled],
    )
    is_tested = is_separated[codes] & (own_fractions.to_numpy() < 0.5)
    details = "labelled " + labels[is_labeled].astype(str) + ", resembles " + table["other_group"]
    metric = table.loc[is_tested, "other_group_fraction"]
    flags = flag_samples("group_mismatch", metric, ">=", MIN_OTHER_GROUP_FRACTION, details)
    table.loc[table["other_group_fraction"] == 0, "other_group"] = None
    return table.reindex(labels.index), flags
