"""Each IDAT pair to betas, as one task, and the join of array types on their shared probes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylens.analyses.idat.config import MINFI_NOOB, SESAME
from methylens.analyses.idat.flags import FAILURE_METRIC, MAX_FAILURE_FRACTION
from methylens.annotation.array_design import ArrayDesign, ProbeLayout
from methylens.data.platforms import strip_replicate_suffix
from methylens.io.idat.pairs import IdatPair
from methylens.preprocess.intensities import minfi, sesame
from methylens.preprocess.intensities.metrics import (
    compute_control_metrics,
    compute_intensity_metrics,
)
from methylens.preprocess.intensities.signals import Signals, gather_signals
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_event, log_items

PIPELINES = {SESAME: sesame.call_sesame, MINFI_NOOB: minfi.call_minfi_noob}
MAX_DETECTION_P = {SESAME: sesame.MAX_DETECTION_P, MINFI_NOOB: minfi.MAX_DETECTION_P}
MIN_INFORMATIVE_COUNT, MIN_INFORMATIVE_FRACTION = 100, 0.4
MIN_CHANNEL_AGREEMENT = 0.3


@dataclass(frozen=True, eq=False)
class ProcessedArrays:
    """`metrics` and `locations` have a row for every array, the matrices for `usable_samples`."""

    probe_ids: pd.Index
    usable_samples: pd.Index
    betas: FloatArray
    detection_p: FloatArray
    snp_betas: FloatArray
    metrics: pd.DataFrame
    locations: pd.DataFrame


@dataclass(frozen=True, eq=False)
class _ProbeSelection:
    """A design's `rows` that are output (default: all), and their `columns`."""

    column_count: int
    rows: IntArray | None = None
    columns: IntArray | None = None

    def select_probes(self, values: FloatArray) -> FloatArray:
        """Return the output columns; replicates give the mean of their values that are not NaN."""
        if self.rows is None or self.columns is None:
            return values[: self.column_count].astype(np.float32, copy=False)
        selected = values.take(self.rows)
        if len(selected) == self.column_count:
            return selected.astype(np.float32, copy=False)
        counts = np.bincount(self.columns, np.isfinite(selected))
        sums = np.bincount(self.columns, np.nan_to_num(selected))
        return (sums / np.where(counts > 0, counts, np.nan)).astype(np.float32)


class _ArrayOutput(NamedTuple):
    betas: FloatArray
    detection_p: FloatArray
    snp_betas: FloatArray
    metrics: dict[str, float]
    location: dict[str, str | None]


def process_arrays(
    tasks: Sequence[tuple[IdatPair, int]],
    samples: pd.Index,
    designs: Sequence[ArrayDesign],
    method: str,
    workers: Workers,
) -> ProcessedArrays:
    """Process each pair with the design of its index. A failed array yields metrics only."""
    probe_ids, selections = _join_designs(designs)
    shape = (len(tasks), len(probe_ids))
    check_available_memory(
        8 * shape[0] * shape[1],
        f"Processing {len(tasks):,} arrays",
        "Process them in batches: an array's betas do not depend on the other arrays.",
    )
    betas, detection_p = np.empty(shape, np.float32), np.empty(shape, np.float32)
    shared = {
        "method": method,
        "layouts": [design.layout for design in designs],
        "selections": selections,
        "snp_columns": np.flatnonzero(probe_ids.str.match(r"rs\d")),
    }
    snp_rows: list[FloatArray] = []
    metric_rows, locations = [], []
    for output in workers.stream(_process_array, tasks, label="Processing arrays", shared=shared):
        metric_rows.append(output.metrics)
        locations.append(output.location)
        if output.metrics[FAILURE_METRIC] <= MAX_FAILURE_FRACTION:
            betas[len(snp_rows)], detection_p[len(snp_rows)] = output.betas, output.detection_p
            snp_rows.append(output.snp_betas)

    metrics = pd.DataFrame(metric_rows, samples)
    is_failed = (metrics[FAILURE_METRIC] > MAX_FAILURE_FRACTION).to_numpy()
    reason = f"over {MAX_FAILURE_FRACTION:.0%} of probes fail detection"
    if is_failed.all():
        raise InputError(
            f"There are no betas: {reason} on every array "
            f"({format_examples(pair.green_path.name for pair, _ in tasks)}). The arrays failed, "
            "or the manifest is not theirs."
        )
    log_items("dropped", "the IDAT files", f"arrays on which {reason}", samples[is_failed])
    return ProcessedArrays(
        probe_ids=probe_ids,
        usable_samples=samples[~is_failed],
        betas=betas[: len(snp_rows)],
        detection_p=detection_p[: len(snp_rows)],
        snp_betas=np.stack(snp_rows),
        metrics=metrics,
        locations=pd.DataFrame(locations, samples, dtype="str").dropna(axis=1, how="all"),
    )


def _join_designs(designs: Sequence[ArrayDesign]) -> tuple[pd.Index, list[_ProbeSelection]]:
    """Return the output's probes: those of the one design, or those that all designs share."""
    if len(designs) == 1:
        return designs[0].probe_ids, [_ProbeSelection(len(designs[0].probe_ids))]
    names = [strip_replicate_suffix(design.probe_ids) for design in designs]
    shared = reduce(pd.Index.intersection, names).unique().sort_values().astype("str")
    sources = format_examples(design.source for design in designs)
    if shared.empty:
        raise InputError(f"The arrays ({sources}) share no probes. Process each type separately.")
    log_event("converted", sources, "array types joined on shared probes", count=len(shared))
    selections = []
    for columns in map(shared.get_indexer, names):
        rows = np.flatnonzero(columns >= 0)
        rows = rows[np.argsort(columns[rows], kind="stable")]
        selections.append(_ProbeSelection(len(shared), rows, columns[rows]))
    return shared.rename("probe"), selections


def _process_array(
    task: tuple[IdatPair, int],
    *,
    method: str,
    layouts: Sequence[ProbeLayout],
    selections: Sequence[_ProbeSelection],
    snp_columns: IntArray,
) -> _ArrayOutput:
    pair, design_index = task
    layout, selection = layouts[design_index], selections[design_index]
    green, red = pair.read_channels()
    signals = gather_signals(green, red, layout)
    _raise_if_channels_are_exchanged(signals, layout, pair)
    calls = PIPELINES[method](signals, layout)

    probe_p = calls.detection_p[: layout.probe_count]
    detected_count = int((probe_p <= MAX_DETECTION_P[method]).sum())
    # A channel that was not scanned has a constant background, under which every p-value is 0.
    if any(
        signals.build_histogram(channel, layout.is_unique_type_one).robust_sd == 0
        for channel in signals.type_one
    ):
        detected_count = 0
    metrics = {FAILURE_METRIC: float(1 - detected_count / max(1, np.isfinite(probe_p).sum()))}
    metrics |= compute_intensity_metrics(signals, layout) | compute_control_metrics(signals, layout)

    detection_p = selection.select_probes(calls.detection_p)
    snp_betas = np.full(layout.probe_count, np.nan, np.float32)
    snp_betas[layout.snp_rows] = calls.snp_betas
    snp_betas = selection.select_probes(snp_betas)[snp_columns]
    snp_betas[~(detection_p[snp_columns] <= MAX_DETECTION_P[method])] = np.nan
    betas = selection.select_probes(np.where(calls.is_masked, np.float32("nan"), calls.betas))
    location = {"slide": green.barcode or None, "position": green.position or None}
    return _ArrayOutput(betas, detection_p, snp_betas, metrics, location)


def _raise_if_channels_are_exchanged(signals: Signals, layout: ProbeLayout, pair: IdatPair) -> None:
    """Channel inference would hide the exchange, and every type II beta would be inverted."""
    is_red_brighter, is_informative = signals.channel_comparison
    minimum = max(MIN_INFORMATIVE_COUNT, MIN_INFORMATIVE_FRACTION * len(is_informative))
    if is_informative.sum() < minimum:
        return  # A failed array, which its detection p-values report.
    # The mean over both channels is 0.5 on noise, whichever channel has the higher background.
    agreement = 0.0
    for is_red in (False, True):
        is_correct = is_red_brighter[is_informative & (layout.is_red == is_red)] == is_red
        agreement += is_correct.sum() / max(1, len(is_correct)) / 2
    if agreement < MIN_CHANNEL_AGREEMENT:
        raise InputError(
            f"{pair.green_path.name} and {pair.red_path.name} have their channels exchanged: only "
            f"{agreement:.0%} of type I probes are in the manifest's channel. Exchange their names."
        )
