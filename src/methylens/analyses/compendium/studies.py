"""Reading each study once, into an on-disk matrix with a table of its samples."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.analyses.compendium.checkpoints import check_visible, list_files, write_checkpoint
from methylens.analyses.compendium.labels import parse_labels
from methylens.config.types import Source
from methylens.data.matrix import Matrix
from methylens.data.platforms import are_probe_ids
from methylens.io.disk_matrix import DiskMatrix
from methylens.io.sample_blocks import iterate_methylation_blocks
from methylens.io.writers import write_json
from methylens.preprocess.quantile import transpose_in_blocks
from methylens.runtime.arrays import FloatArray
from methylens.runtime.atomic import write_atomically
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import record_run

BETA_BINS = 40
MIN_BETA_SD, MIN_BETA_SD_FROM_M = 0.1, 0.18
"""Limits on the standard deviation of a sample's betas. An array's is near 0.35, that of detection
p-values near 0, and that of z-scores read as M-values 0.16."""
CHECKPOINT_FILENAME = "checkpoint.json"

_SAMPLED_PROBES = 20_000
_MAX_EVENT_ITEMS = 100


@dataclass(frozen=True)
class StudyRecord:
    """What reading a study established. It is a temporary file, not a stored format."""

    scale: str | None
    platform: str | None
    build: str | None
    probe_count: int
    histogram: list[int]
    """Counts of betas in `BETA_BINS` bins, before normalisation."""
    inputs: list[dict[str, Any]]
    events: list[dict[str, Any]]
    batch_corrections: list[dict[str, Any]]


@dataclass(frozen=True)
class StudyInput:
    """One input, and the directory that holds it once it has been read."""

    name: str
    source: Source
    directory: Path

    def load_record(self) -> StudyRecord:
        return StudyRecord(**json.loads((self.directory / "record.json").read_bytes()))

    def load_samples(self) -> pd.DataFrame:
        """Return age, sex, tissue, missing, is_flat and digest, in the order of the columns."""
        return pd.read_parquet(self.directory / "samples.parquet")

    def load_probes(self) -> pd.Index:
        return pd.read_parquet(self.directory / "probes.parquet").index

    def open_betas(self) -> DiskMatrix:
        return DiskMatrix(self.directory / "betas", self.load_record().probe_count)


def read_study(study: StudyInput) -> str | None:
    """Write the study's directory. Returns the reason if the study cannot be used."""
    check_visible(study.directory.parent)
    if isinstance(study.source, Path):
        check_visible(study.source)
    try:
        with write_atomically(study.directory, is_directory=True) as directory:
            _convert_study(study.source, directory)
            write_checkpoint(directory / CHECKPOINT_FILENAME, list_files(directory))
    except InputError as error:
        return str(error)
    return None


def _convert_study(source: Source, directory: Path) -> None:
    tables, histogram, is_measured = [], np.zeros(BETA_BINS, np.int64), np.zeros(1, bool)
    with record_run("compendium", {}) as recorder:
        for block in iterate_methylation_blocks(source, directory):
            _check_probe_ids(block)
            betas = transpose_in_blocks(block.values)
            DiskMatrix(directory / "betas", block.shape[0]).append_columns(betas.T)
            is_observed = ~np.isnan(betas)
            is_measured = is_measured | is_observed.any(axis=0)
            sampled = betas[:, :: max(1, betas.shape[1] // _SAMPLED_PROBES)]
            histogram += np.histogram(sampled, BETA_BINS, (0, 1))[0]
            tables.append(
                parse_labels(block.samples).assign(
                    observed_count=[np.count_nonzero(sample) for sample in is_observed],
                    is_flat=_detect_flat_samples(sampled, block.scale),
                    digest=[hashlib.sha256(sample.data).hexdigest() for sample in betas],
                )
            )
    samples = pd.concat(tables)
    # A probe that the submitter masked in every sample says nothing about a sample's quality.
    samples["missing"] = 1 - samples.pop("observed_count") / is_measured.sum()
    samples.to_parquet(directory / "samples.parquet")
    pd.DataFrame(index=block.feature_names).to_parquet(directory / "probes.parquet")
    events = [
        {**event.to_json(), "items": event.items[:_MAX_EVENT_ITEMS]}
        for event in dict.fromkeys(recorder.events)
    ]
    inputs = list(recorder.inputs.values())
    record = StudyRecord(
        block.scale,
        block.platform,
        block.build,
        block.shape[0],
        histogram.tolist(),
        inputs,
        events,
        list(block.batch_corrections),
    )
    write_json(vars(record), directory / "record.json")


def _check_probe_ids(block: Matrix) -> None:
    if not are_probe_ids(block.feature_names[:: 1 + block.shape[0] // 100]):
        examples = format_examples(block.feature_names[:2])
        raise InputError(f"The rows of {block.source} ({examples}) are not probes.")


def _detect_flat_samples(betas: FloatArray, scale: str | None) -> list[bool]:
    minimum = MIN_BETA_SD_FROM_M if scale == "m" else MIN_BETA_SD
    observed = (sample[~np.isnan(sample)] for sample in betas)
    return [len(values) > 0 and bool(values.std() < minimum) for values in observed]
