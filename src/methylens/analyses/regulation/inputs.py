"""From a study's files to its feature table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.analyses.regulation.config import StudyConfig
from methylens.annotation.gene_models import GeneModels
from methylens.annotation.genes import GeneNames, load_gene_names
from methylens.annotation.probes import ProbeAnnotation
from methylens.cohort.design import StudyDesign, build_design
from methylens.cohort.feature_tests import compare_features
from methylens.cohort.loading import load_cohort
from methylens.data.matrix import Matrix
from methylens.features import methylation, sequence, tracks
from methylens.features.build_checks import BuildChecker
from methylens.features.layout import FeatureLayout, build_layout, list_candidate_rows
from methylens.features.probe_statistics import compute_probe_statistics
from methylens.features.table import FeatureBlock, FeatureTable
from methylens.io.files import resolve_path
from methylens.io.tracks.genome import check_genome
from methylens.preprocess.filters import filter_probes
from methylens.runtime.arrays import BoolArray
from methylens.runtime.errors import InputError
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import Workers, split_range

BYTES_PER_ROW = 20_000
"""Peak memory of a row with k-mer frequencies and a few tracks."""


@dataclass(frozen=True)
class RegulationInputs:
    """A study's validated inputs, and the statistics of each probe in its two groups."""

    contrast: tuple[str, str]
    sample_metadata: pd.DataFrame
    patient_ids: pd.Series
    sample_count: int
    probes: pd.DataFrame
    annotation: ProbeAnnotation
    gene_models: GeneModels | None
    gene_names: GeneNames
    checker: BuildChecker | None
    genome: Path | None
    histone: tracks.Tracks
    conservation: tracks.Tracks

    def list_rows(self, level: str) -> pd.DataFrame:
        """Return every gene or transcript."""
        return list_candidate_rows(self.annotation, self.gene_models, level)

    def count_probes_per_gene(self) -> pd.Series:
        """Return the number of measured probes of each gene that has any."""
        links = self.annotation.links[["probe", "gene"]].drop_duplicates()
        return links.loc[links["probe"].isin(self.probes.index), "gene"].value_counts().sort_index()

    def build_features(
        self, rows: pd.DataFrame, workers: Workers
    ) -> tuple[FeatureTable, FeatureLayout]:
        """Return the features and the layout of `rows`, a subset of `list_rows`."""
        if self.genome:
            hint = "Set `level` to gene, or omit `genome`."
            check_available_memory(len(rows) * BYTES_PER_ROW, "The feature table", hint)
        probes = self.probes.index
        layout = build_layout(rows, probes, self.annotation, self.gene_models, self.gene_names)
        return FeatureTable.from_blocks(layout.rows, self._iterate_blocks(layout, workers)), layout

    def _iterate_blocks(self, layout: FeatureLayout, workers: Workers) -> Iterator[FeatureBlock]:
        yield from methylation.iterate_methylation_blocks(layout, self.probes)
        if layout.segments is None or self.checker is None:
            return
        yield from sequence.iterate_length_blocks(layout.segments)
        if self.genome:
            yield from sequence.iterate_composition_blocks(
                layout.segments, self.genome, self.checker
            )
        yield from tracks.iterate_histone_blocks(layout.segments, self.histone, workers)
        yield from tracks.iterate_conservation_blocks(layout.segments, self.conservation, workers)


def load_inputs(
    config: StudyConfig, workers: Workers, model_filters: Mapping[str, Any] | None = None
) -> RegulationInputs:
    """Read and validate the inputs. Tracks and the genome are only opened, so errors come early."""
    genome = config.tracks.genome
    histone = tracks.parse_track_option(config.tracks.histone, "histone", 2)
    conservation = tracks.parse_track_option(config.tracks.conservation, "conservation", 1)
    if genome:
        check_genome(genome)
    cohort = load_cohort(config.cohort, require_annotation=True, group=config.group)
    annotation, models = cohort.annotation, cohort.gene_models
    betas = filter_probes(cohort.betas, annotation, **model_filters or {})
    assert annotation is not None
    design = build_design(betas, cohort.patient_ids, config.design)
    if models is None and annotation.links.empty:
        raise InputError(f"{annotation.source} names no genes. Give `gene_models`.")
    checker = BuildChecker(models, {annotation.source: annotation.build}) if models else None
    histone_tracks = tracks.open_tracks(histone, checker) if checker else {}
    conservation_tracks = tracks.open_tracks(conservation, checker) if checker else {}
    statistics = _describe_probes(betas, design, workers)
    return RegulationInputs(
        contrast=(design.levels[1], design.levels[0]),
        patient_ids=pd.Series(cohort.patient_ids, betas.sample_names),
        sample_metadata=betas.samples,
        sample_count=len(design.sample_indices),
        probes=annotation.probes.join(statistics).dropna(subset="log_fc"),
        annotation=annotation,
        gene_models=models,
        gene_names=load_gene_names(config.gene_info),
        checker=checker,
        genome=resolve_path(genome) if genome else None,
        histone=histone_tracks,
        conservation=conservation_tracks,
    )


def _describe_probes(betas: Matrix, design: StudyDesign, workers: Workers) -> pd.DataFrame:
    """The statistics of each probe, in which the samples of a patient and group count once."""
    values, columns = betas.values, design.sample_indices
    if design.unit_count < len(columns):
        blocks = split_range(len(values), 10_000)
        means = [design.average_units(values[rows, columns]).astype(np.float32) for rows in blocks]
        values, columns = np.vstack(means), np.arange(design.unit_count)
    is_first = get_first_group_mask(design)
    differences = compare_features(betas, design, workers)
    groups = [columns[is_first], columns[~is_first]]
    return compute_probe_statistics(values, groups, differences, workers)


def get_first_group_mask(design: StudyDesign) -> BoolArray:
    """Return, for each unit of `design`, whether it is in group A."""
    return design.phenotype.to_numpy()[design.unit_bounds[:-1]] == design.levels[1]
