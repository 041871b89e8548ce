"""Methylation features: summaries of the probe statistics in each segment."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.annotation.intervals import CHROM_STRIDE
from methylens.annotation.segments import Segments
from methylens.features.layout import GENE, PROMOTER, FeatureLayout
from methylens.features.probe_statistics import WITHIN_GROUP
from methylens.features.table import FeatureBlock, FeatureInput
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats.metrics import divide_safely

METHYLATION_INPUT = FeatureInput("annotation")
BASELINE_FEATURE = f"{GENE}_log_fc"
"""The feature that is the baseline: the mean change in M over all of a row's probes."""

PAPER_MEANS = ("mean_m", "log_fc")
POOLED_MEANS = ("delta_beta", "beta_A", "beta_B", "log_sd_ratio", "effect", *WITHIN_GROUP)
CONTEXTS = {"Island": "island", "Shore": "shore", "Shelf": "shelf", "OpenSea": "open_sea"}
SUMMARIES = ("min", "mean", "max")

_NEGATED = ("log_fc", "delta_beta", "log_sd_ratio", "effect")
_EXCHANGED = [
    ("n_hyper", "n_hypo"),
    *((name, f"{name[:-1]}B") for name in POOLED_MEANS if name.endswith("_A")),
    *((f"{s}_hyper_to_{side}", f"{s}_hypo_to_{side}") for s in SUMMARIES for side in "53"),
]
_REVERSALS = {
    **{name: (-1, name) for name in (*_NEGATED, *(f"{c}_log_fc" for c in CONTEXTS.values()))},
    **{name: (1, other) for pair in _EXCHANGED for name, other in (pair, pair[::-1])},
    "min_log_fc": (-1, "max_log_fc"),
    "max_log_fc": (-1, "min_log_fc"),
}


def iterate_methylation_blocks(
    layout: FeatureLayout, probes: pd.DataFrame
) -> Iterator[FeatureBlock]:
    """`probes` has a row for each probe of the layout: its means, position and island."""
    log_fc = probes["log_fc"].to_numpy()
    directions = {"hyper": log_fc > 0, "hypo": log_fc < 0}
    for segment, members in layout.members.items():
        means = PAPER_MEANS + (POOLED_MEANS if segment in (GENE, PROMOTER) else ())
        yield _create_block(segment, means, _compute_means(members, probes[list(means)].to_numpy()))
        counts = members @ np.column_stack(list(directions.values())).astype(np.float32)
        counts[np.diff(members.indptr) == 0] = np.nan
        yield _create_block(segment, ("n_hyper", "n_hypo"), counts)

    gene_members = layout.members[GENE]
    row, probe = gene_members.nonzero()
    minima, _, maxima = _summarize_rows(row, log_fc[probe], gene_members.shape[0]).T
    yield _create_block(GENE, ("min_log_fc", "max_log_fc"), np.column_stack([minima, maxima]))
    if probes["island"].notna().any():
        yield from _iterate_context_blocks(gene_members, probes)
    if layout.segments is not None and "transcript" in layout.members:
        row, probe = layout.members["transcript"].nonzero()
        base = probes["position"].to_numpy(float, na_value=np.nan)[probe].astype(np.int64) - 1
        for side, distances in _measure_junction_distances(layout.segments, row, base).items():
            for direction, in_direction in directions.items():
                mask = in_direction[probe] & ~np.isnan(distances)
                measures = [f"{summary}_{direction}_to_{side}" for summary in SUMMARIES]
                values = _summarize_rows(row[mask], distances[mask], gene_members.shape[0])
                yield _create_block("transcript", measures, values)


def _create_block(segment: str, measures: Sequence[str], values: FloatArray) -> FeatureBlock:
    return FeatureBlock("methylation", METHYLATION_INPUT, segment, measures, values, _REVERSALS)


def _compute_means(members: sparse.csr_array, values: FloatArray) -> FloatArray:
    is_observed = np.isfinite(values)
    sums = members @ np.where(is_observed, values, 0.0)
    return divide_safely(sums, members @ is_observed.astype(np.float64))


def _iterate_context_blocks(
    gene_members: sparse.csr_array, probes: pd.DataFrame
) -> Iterator[FeatureBlock]:
    """The level and change of the probes in each island context, and their fraction."""
    for label, context in CONTEXTS.items():
        in_context = probes["island"].isin([label]).to_numpy(bool)[:, None]
        values = np.hstack([np.where(in_context, probes[list(PAPER_MEANS)], np.nan), in_context])
        measures = [f"{context}_{measure}" for measure in (*PAPER_MEANS, "share")]
        yield _create_block(GENE, measures, _compute_means(gene_members, values))


def _summarize_rows(row: IntArray, values: FloatArray, row_count: int) -> FloatArray:
    """Rows x `SUMMARIES` of each row's values."""
    summary = pd.Series(values).groupby(row).agg(list(SUMMARIES))
    return summary.reindex(range(row_count)).to_numpy()


def _measure_junction_distances(
    segments: Segments, row: IntArray, base: IntArray
) -> dict[str, FloatArray]:
    """Bases between each site and its transcript's nearest splice site on the 5' and 3' side."""
    introns = segments.get_intervals("introns")
    sites = introns[["start", "end"]].to_numpy() + CHROM_STRIDE * introns[["row"]].to_numpy()
    sentinel = CHROM_STRIDE * (segments.transcript_count + 1)
    sites = np.sort(np.append(sites, [-sentinel, sentinel]))
    keys = base + CHROM_STRIDE * row.astype(np.int64)
    next_site = np.searchsorted(sites, keys, side="right")
    left, right = keys - sites[next_site - 1], sites[next_site] - 1 - keys
    # A site that far away belongs to another transcript.
    left, right = (np.where(side < CHROM_STRIDE // 2, side, np.nan) for side in (left, right))
    is_forward = segments.forward[row]
    return {"5": np.where(is_forward, left, right), "3": np.where(is_forward, right, left)}
