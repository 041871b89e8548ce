"""Imputing, normalising and storing a compendium, in blocks of samples with a checkpoint each."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.analyses.compendium.checkpoints import (
    check_visible,
    list_files,
    remove_stale_entries,
    verify_checkpoint,
    write_checkpoint,
)
from methylens.analyses.compendium.plan import CompendiumPlan, get_row_map_path
from methylens.analyses.compendium.studies import StudyInput
from methylens.io.disk_matrix import DiskMatrix
from methylens.io.formats.store_writer import write_store
from methylens.preprocess.impute import compute_sample_distances, impute_features
from methylens.preprocess.quantile import match_quantiles, sum_quantiles
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.atomic import write_atomically
from methylens.runtime.parallel import Workers, split_range

STORE_NAME = "store.zarr"
SKETCH_PROBES = 4096
"""Distances between samples are computed on this many evenly spaced probes."""
PANEL_SAMPLES, ADJACENT_SAMPLES = 512, 256
"""A sample's donors are a panel from the whole compendium and the samples on either side of it,
which are mostly from its study. This keeps the time linear in the sample count."""


@dataclass(frozen=True)
class BuildLayout:
    """The study and column of each compendium sample, and the directory of the block files."""

    directory: Path
    studies: list[DiskMatrix]
    study_indices: IntArray
    columns: IntArray
    probe_count: int
    block_size: int
    neighbor_count: int

    @property
    def store(self) -> Path:
        return self.directory / STORE_NAME

    @property
    def blocks(self) -> list[slice]:
        return split_range(len(self.columns), self.block_size)

    def get_path(self, step: str, block: slice, suffix: str = ".npz") -> Path:
        return self.directory / f"{step}-{block.start}{suffix}"

    def load_row_map(self, sample: int) -> IntArray:
        betas = self.studies[self.study_indices[sample]]
        return np.asarray(np.memmap(get_row_map_path(betas), np.int32, "r"))

    def read_sample(self, sample: int) -> FloatArray:
        """Return a sample's betas on the compendium's probes, before imputation."""
        betas, column = self.studies[self.study_indices[sample]], int(self.columns[sample])
        values = betas.read_columns(slice(column, column + 1))
        return np.append(values, np.float32("nan"))[self.load_row_map(sample)]

    def read_probes(self, sample: int, probes: IntArray) -> FloatArray | None:
        """Return a sample's betas at a few `probes`; None if its study has none of them."""
        rows = self.load_row_map(sample)[probes]
        if rows.max() < 0:
            return None
        values = self.studies[self.study_indices[sample]].map_values()[rows, self.columns[sample]]
        return np.where(rows < 0, np.float32("nan"), values)

    def load_arrays(self, step: str, key: str, blocks: list[slice] | None = None) -> Iterator[Any]:
        for block in blocks or self.blocks:
            with np.load(self.get_path(step, block)) as arrays:
                yield arrays[key]

    def save_arrays(self, step: str, block: slice, **arrays: Any) -> list[Path]:
        with write_atomically(path := self.get_path(step, block)) as temporary:
            np.savez(temporary, **arrays)
        return [path]


def create_layout(
    directory: Path, studies: list[StudyInput], plan: CompendiumPlan, neighbor_count: int
) -> BuildLayout:
    """Lay out the plan's samples, with an empty store for them unless an intact one exists."""
    import zarr

    samples, store = plan.retained_samples, directory / STORE_NAME
    if not verify_checkpoint(checkpoint := directory / "store.json"):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        with write_store(store, plan.probes.to_frame()[[]]) as writer:
            writer.x.resize((len(samples), len(plan.probes)))
        write_checkpoint(checkpoint, list_files(store))
    remove_stale_entries(directory.parent, {directory.name})
    return BuildLayout(
        directory=directory,
        studies=[study.open_betas() for study in studies],
        study_indices=pd.Index([study.name for study in studies]).get_indexer(samples["study"]),
        columns=samples["column"].to_numpy(),
        probe_count=len(plan.probes),
        # A block is one row of chunks, so that no two tasks write to one file.
        block_size=zarr.open_array(store / "X", mode="r").chunks[0],
        neighbor_count=neighbor_count,
    )


def impute_samples(layout: BuildLayout, workers: Workers) -> tuple[FloatArray, FloatArray]:
    """Save the imputed values.

    Returns each sample's imputed fraction, and its correlation with the median sample.
    """
    _run_step(_sketch_block, "sketch", "Comparing samples", layout, workers)
    panel = _load_sketches(layout, _sample_evenly(len(layout.columns), PANEL_SAMPLES))
    median = np.ma.median(np.ma.masked_invalid(panel), axis=0).filled(np.nan)
    _run_step(_impute_block, "imputed", "Imputing", layout, workers, panel=panel, median=median)
    counts = np.hstack(list(layout.load_arrays("imputed", "missing_counts")))
    return counts / layout.probe_count, np.hstack(list(layout.load_arrays("imputed", "agreement")))


def store_samples(layout: BuildLayout, workers: Workers, *, normalize: bool) -> None:
    """Write the imputed samples into the store's X."""
    sums = layout.load_arrays("imputed", "quantiles")
    target = sum(sums) / len(layout.columns) if normalize else None
    _run_step(_store_block, "stored", "Normalising and storing", layout, workers, target=target)


def _run_step(
    task: Callable[..., list[Path]],
    step: str,
    label: str,
    layout: BuildLayout,
    workers: Workers,
    **inputs: Any,
) -> None:
    shared = {"task": task, "step": step, "layout": layout, **inputs}
    workers.map(_run_block, layout.blocks, label=label, shared=shared)


def _run_block(
    block: slice, task: Callable[..., list[Path]], step: str, layout: BuildLayout, **inputs: Any
) -> None:
    check_visible(layout.directory)
    if not verify_checkpoint(checkpoint := layout.get_path(step, block, ".json")):
        write_checkpoint(checkpoint, task(block, layout, **inputs))


def _sample_evenly(count: int, maximum: int) -> IntArray:
    return np.arange(min(count, maximum)) * count // min(count, maximum)


def _sketch_block(block: slice, layout: BuildLayout) -> list[Path]:
    probes = _sample_evenly(layout.probe_count, SKETCH_PROBES)
    betas = [layout.read_sample(sample)[probes] for sample in range(block.start, block.stop)]
    return layout.save_arrays("sketch", block, betas=betas)


def _load_sketches(layout: BuildLayout, samples: IntArray) -> FloatArray:
    """Return the sketches of `samples`, which are in ascending order."""
    block_indices, rows = np.divmod(samples, layout.block_size)
    required, blocks = np.unique(block_indices), layout.blocks
    sketches = layout.load_arrays("sketch", "betas", [blocks[index] for index in required])
    pairs = zip(required, sketches, strict=True)
    return np.vstack([betas[rows[block_indices == index]] for index, betas in pairs])


def _impute_block(
    block: slice, layout: BuildLayout, panel: FloatArray, median: FloatArray
) -> list[Path]:
    all_samples = np.arange(len(layout.columns))
    adjacent = all_samples[max(0, block.start - ADJACENT_SAMPLES) : block.stop + ADJACENT_SAMPLES]
    panel_samples = _sample_evenly(len(all_samples), PANEL_SAMPLES)
    is_distant = ~np.isin(panel_samples, adjacent)
    donors = np.concatenate([adjacent, panel_samples[is_distant]])
    donor_sketches = np.vstack([_load_sketches(layout, adjacent), panel[is_distant]])
    sketches = donor_sketches[all_samples[block] - adjacent[0]]
    distances = compute_sample_distances(sketches, donor_sketches)
    imputed, quantiles = [], np.zeros(layout.probe_count)
    for row, sample in enumerate(all_samples[block]):
        betas = layout.read_sample(sample)
        missing = np.flatnonzero(np.isnan(betas))
        # Probes that the study does not have need donors from other studies.
        is_absent = layout.load_row_map(sample)[missing] < 0
        for probes in (missing[~is_absent], missing[is_absent]):
            reader = partial(_read_donor, layout, donors, set())
            betas[probes] = impute_features(probes, distances[row], reader, layout.neighbor_count)
        imputed.append(betas[missing])
        quantiles += sum_quantiles(betas[None])
    return layout.save_arrays(
        "imputed",
        block,
        values=np.concatenate(imputed),
        missing_counts=list(map(len, imputed)),
        quantiles=quantiles,
        agreement=[_correlate_observed(sketch, median) for sketch in sketches],
    )


def _read_donor(
    layout: BuildLayout, donors: IntArray, exhausted: set[int], donor: int, probes: IntArray
) -> FloatArray | None:
    """A study with none of the pending `probes` is not read again, since that set only shrinks."""
    study = int(layout.study_indices[donors[donor]])
    values = None if study in exhausted else layout.read_probes(donors[donor], probes)
    if values is None:
        exhausted.add(study)
    return values


def _correlate_observed(first: FloatArray, second: FloatArray) -> float:
    is_shared = ~np.isnan(first + second)
    if is_shared.sum() < 3 or not (np.ptp(first[is_shared]) and np.ptp(second[is_shared])):
        return np.nan
    return float(np.corrcoef(first[is_shared], second[is_shared])[0, 1])


def _store_block(block: slice, layout: BuildLayout, target: FloatArray | None) -> list[Path]:
    import zarr

    betas = np.empty((block.stop - block.start, layout.probe_count), np.float32)
    for row in range(len(betas)):
        betas[row] = layout.read_sample(block.start + row)
    betas[np.isnan(betas)] = next(layout.load_arrays("imputed", "values", [block]))
    if target is not None:
        betas = match_quantiles(betas, target)
    zarr.open_array(layout.store / "X", mode="r+")[block] = betas
    return list((layout.store / "X").glob(f"{block.start // layout.block_size}.*"))
