"""Which samples and probes a compendium keeps, and the reason for each exclusion."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.analyses.compendium.studies import StudyInput
from methylens.io.disk_matrix import DiskMatrix
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.parallel import Workers

MIN_PROBE_COVERAGE = 0.9
"""The fraction of samples in which a probe must be observed."""
MIN_COMMON_FRACTION = 1 / 3
"""A study with fewer of the common probes, such as a 27K study, would shrink the compendium."""
MAX_IMPUTED_FRACTION = 0.2

FLAT_REASON = "values too alike to be methylation"
DUPLICATE_REASON = "given already"


@dataclass(frozen=True)
class CompendiumPlan:
    """`samples` has a row for each sample that was read; `reason` is empty for those retained."""

    samples: pd.DataFrame
    probes: pd.Index
    rare_probes: pd.Index

    @property
    def retained_samples(self) -> pd.DataFrame:
        return self.samples[self.samples["reason"] == ""]


def get_row_map_path(betas: DiskMatrix) -> Path:
    """Return the file that holds the study's row for each compendium probe, or -1, as int32."""
    return betas.path.with_name("row_map")


def build_plan(
    studies: list[StudyInput], max_missing: float, requested: list[str] | None, workers: Workers
) -> CompendiumPlan:
    """Screen the samples, select the probes, and exclude studies that have too few of them."""
    samples = _screen_samples(studies, max_missing)
    columns = samples[samples["reason"] == ""].groupby("study")["column"].agg(list)
    studies = [study for study in studies if study.name in columns.index]
    tasks = [(study.open_betas(), columns[study.name]) for study in studies]
    workers.map(_count_observations, tasks, label="Counting probes")
    coverage = _ProbeCoverage(studies, columns.map(len).to_dict(), requested)
    common = coverage.select_probes(0.5)
    coverage.exclude_studies(common, MIN_COMMON_FRACTION, "that most samples have")
    selected = coverage.select_probes(MIN_PROBE_COVERAGE)
    coverage.exclude_studies(selected, 1 - MAX_IMPUTED_FRACTION, "of the compendium")
    rare = np.setdiff1d(np.flatnonzero(coverage.count_samples()), selected, assume_unique=True)
    selected = selected[coverage.names[selected].argsort()]
    for study in coverage.studies:
        coverage.map_rows(study)[selected].tofile(get_row_map_path(study.open_betas()))
    reasons = samples["study"].map(lambda name: coverage.reasons.get(name, ""))
    samples["reason"] = samples["reason"].where(samples["reason"] != "", reasons)
    return CompendiumPlan(samples, coverage.names[selected].rename("probe"), coverage.names[rare])


def _screen_samples(studies: list[StudyInput], max_missing: float) -> pd.DataFrame:
    """Return every sample, sorted by study and name, with any reason to exclude it."""
    tables = [study.load_samples().rename_axis("name").reset_index() for study in studies]
    samples = pd.concat(tables, keys=[study.name for study in studies], names=["study", "column"])
    samples = samples.reset_index().sort_values(["study", "name"], ignore_index=True)
    conditions = [samples.pop("is_flat"), samples["missing"] > max_missing]
    reasons = np.select(conditions, [FLAT_REASON, f"over {100 * max_missing:g}% missing"], "")
    reasons, valid = reasons.astype(object), samples[reasons == ""]
    # GEO lists a sample in each series that uses it, and some are submitted twice.
    is_relisted = valid["name"].str.fullmatch(r"GSM\d+") & valid["name"].duplicated()
    reasons[valid.index[is_relisted | valid["digest"].duplicated()]] = DUPLICATE_REASON
    return samples.drop(columns="digest").assign(reason=reasons)


def _count_observations(task: tuple[DiskMatrix, list[int]]) -> None:
    betas, columns = task
    counts = np.full(betas.row_count, len(columns), np.int32)
    for column in columns:
        counts -= np.isnan(betas.read_columns(slice(column, column + 1))[:, 0])
    np.save(betas.path.with_name("counts.npy"), counts)


class _ProbeCoverage:
    """The number of samples that have each probe. The per-study counts stay on disk."""

    def __init__(
        self, studies: list[StudyInput], sizes: dict[str, int], requested: list[str] | None
    ) -> None:
        self.studies, self.sizes = studies, sizes
        self.names = pd.Index(requested or [], dtype=object)
        self.reasons: dict[str, str] = {}
        for study in studies:
            probes = study.load_probes()
            indices = self.names.get_indexer(probes)
            if requested is None and (is_new := indices < 0).any():
                indices[is_new] = len(self.names) + np.arange(is_new.sum())
                self.names = self.names.append(probes[is_new])
            np.save(study.directory / "indices.npy", indices.astype(np.int32))

    def _load_counts(self, study: StudyInput) -> tuple[IntArray, IntArray, IntArray]:
        """Return the study's observed rows, their indices in `names`, and their sample counts."""
        indices, counts = (np.load(study.directory / f"{n}.npy") for n in ("indices", "counts"))
        rows = np.flatnonzero((indices >= 0) & (counts > 0))
        return rows, indices[rows], counts[rows]

    def map_rows(self, study: StudyInput) -> IntArray:
        rows, indices, _ = self._load_counts(study)
        row_map = np.full(len(self.names), -1, np.int32)
        row_map[indices] = rows
        return row_map

    def count_samples(self) -> IntArray:
        totals = np.zeros(len(self.names), np.int64)
        for _, indices, counts in map(self._load_counts, self.studies):
            totals[indices] += counts
        return totals

    def select_probes(self, fraction: float) -> IntArray:
        """Return the indices of the probes that at least `fraction` of the samples have."""
        minimum = fraction * sum(self.sizes[study.name] for study in self.studies)
        selected = np.flatnonzero(self.count_samples() >= minimum)
        if self.studies and not len(selected):
            raise InputError(
                f"No probe is measured in {fraction:.0%} of the samples of "
                f"{format_examples(study.name for study in self.studies)}. Give studies that "
                "share their probes, and check `probes` if it is set."
            )
        return selected

    def exclude_studies(self, probes: IntArray, min_fraction: float, description: str) -> None:
        """Exclude the studies that have less than `min_fraction` of `probes`."""
        for study in self.studies:
            count = np.count_nonzero(self.map_rows(study)[probes] >= 0)
            if count < min_fraction * len(probes):
                self.reasons[study.name] = (
                    f"the study has only {count:,} of the {len(probes):,} probes {description} "
                    "(`probes` can restrict those)"
                )
        self.studies = [study for study in self.studies if study.name not in self.reasons]
