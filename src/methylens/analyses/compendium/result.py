"""The description of a compendium: in its result, in its events and in its store."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.analyses.compendium.labels import LABELS
from methylens.analyses.compendium.plan import MIN_PROBE_COVERAGE, CompendiumPlan
from methylens.analyses.compendium.studies import BETA_BINS, StudyRecord
from methylens.data.matrix import CORRECTIONS_KEY
from methylens.io.formats.anndata import UNS_KEY, to_anndata_frame
from methylens.io.formats.store_writer import record_chunk_counts
from methylens.io.formats.stores import STORE_FORMAT
from methylens.results.result import UNSAVED, Result
from methylens.runtime.provenance import Run, log_event, log_items

MAX_AGREEMENT_DEFICIT = 0.5
"""How far below the median a sample's agreement may be. Tissues differ by far less."""

type StudyRecords = Mapping[str, StudyRecord]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CompendiumResult(Result):
    """A compendium that has been written.

    Attributes
    ----------
    path : Path
        The Zarr store.
    studies : DataFrame
        Each input study's status, with the reasons for any exclusions.
    samples : DataFrame
        The rows of the store, in order.
    dropped_samples : DataFrame
        The excluded samples, each with its reason.
    """

    path: Path
    n_probes: int
    studies: pd.DataFrame
    samples: pd.DataFrame
    dropped_samples: pd.DataFrame
    densities: pd.DataFrame = field(metadata=UNSAVED)
    """Beta bins x retained studies, before normalisation."""

    @property
    def n_studies(self) -> int:
        return int((self.studies["status"] == "kept").sum())

    def summary(self) -> list[str]:
        counts = ", ".join(f"{name} for {self.samples[name].count():,}" for name in LABELS)
        return [
            f"{len(self.samples):,} samples x {self.n_probes:,} probes, from {self.n_studies:,} of "
            f"{len(self.studies):,} studies; {self.samples['imputed'].mean():.2%} imputed",
            f"Known: {counts}",
            f"Store: {self.path}",
        ]


def build_study_table(
    names: list[str], records: StudyRecords, failures: Mapping[str, str], plan: CompendiumPlan
) -> pd.DataFrame:
    """Return a row for each input study, with the reasons for its exclusions."""
    reasons_by_study = dict(list(plan.samples.groupby("study")["reason"]))
    rows = []
    for name in names:
        counts = reasons_by_study.get(name, pd.Series()).value_counts().sort_index().to_dict()
        read_count, retained_count = sum(counts.values()), counts.pop("", 0)
        exclusions = (f"{n:,} of {read_count:,} samples: {reason}" for reason, n in counts.items())
        record = records.get(name)
        rows.append(
            {
                "study": name,
                "status": "kept" if retained_count else "skipped",
                "n_read": read_count,
                "n_kept": retained_count,
                "n_probes": record.probe_count if record else 0,
                "platform": record.platform if record else None,
                "scale": record.scale if record else None,
                "reason": failures.get(name, "; ".join(exclusions)),
            }
        )
    return pd.DataFrame(rows)


def compute_beta_densities(records: StudyRecords, studies: pd.DataFrame) -> pd.DataFrame:
    names = studies.loc[studies["status"] == "kept", "study"]
    bin_centers = pd.Index((np.arange(BETA_BINS) + 0.5) / BETA_BINS, name="beta")
    counts = pd.DataFrame({name: records[name].histogram for name in names}, bin_centers)
    return counts / counts.sum() * BETA_BINS


def log_exclusions(studies: pd.DataFrame, plan: CompendiumPlan, samples: pd.DataFrame) -> None:
    """Record the excluded studies, samples and probes, and the outlying samples."""
    for study in studies[studies["reason"] != ""].itertuples():
        if study.status == "skipped":
            log_event("warning", study.study, f"skipped. {study.reason}")
        else:
            log_event("dropped", study.study, study.reason)
    description = f"probes that under {MIN_PROBE_COVERAGE:.0%} of the samples have"
    log_items("dropped", "the compendium", description, plan.rare_probes.sort_values())
    deficit = samples["agreement"].fillna(1).median() - samples["agreement"]
    outliers = samples.index[deficit > MAX_AGREEMENT_DEFICIT]
    description = "outlying samples (check their scale and the order of their rows)"
    log_items("warning", "the compendium", description, outliers)


def collect_corrections(records: StudyRecords, samples: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the studies' batch corrections, keyed by the samples' names in the store."""
    corrections = []
    for study, names in samples.groupby("study")["name"]:
        for record in records[study].batch_corrections:
            batches = names.map(record["batches"]).dropna().to_dict()
            keep = {
                key: names.map(labels).dropna().to_dict() for key, labels in record["keep"].items()
            }
            corrections.append({**record, "batches": batches, "keep": keep})
    return corrections


def write_store_metadata(
    store: Path,
    samples: pd.DataFrame,
    studies: pd.DataFrame,
    records: StudyRecords,
    corrections: list[dict[str, Any]],
    run: Run,
) -> None:
    """Write the store's obs, and the record of the build into its uns."""
    from anndata.io import write_elem
    from zarr import open_group

    retained = [records[name] for name in samples["study"].unique()]
    metadata: dict[str, object] = {"format": STORE_FORMAT}
    for key in ("platform", "build"):
        if len(values := {getattr(record, key) for record in retained} - {None}) == 1:
            metadata[key] = values.pop()
    if corrections:
        metadata[CORRECTIONS_KEY] = json.dumps(corrections)
    record = json.dumps({key: value for key, value in run.to_json().items() if key != "notes"})
    compendium = {"run": record, "studies": to_anndata_frame(studies.set_index("study"))}
    root = open_group(store, mode="r+")
    with warnings.catch_warnings(action="ignore"):  # Zarr's notices about its own formats.
        write_elem(root, "obs", to_anndata_frame(samples))
        write_elem(root, "uns", {UNS_KEY: metadata, "compendium": compendium})
    record_chunk_counts(store)
