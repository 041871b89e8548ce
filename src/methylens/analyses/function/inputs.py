"""Gene-level methylation, from a matrix of genes or of probes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from methylens.analyses.function.config import FunctionConfig
from methylens.annotation.gene_models import GeneModels, load_gene_models
from methylens.annotation.probes import ProbeAnnotation, load_annotation
from methylens.cohort.duplicates import MAX_PROBES
from methylens.cohort.loading import Cohort, load_cohort
from methylens.config.shared import CohortConfig, ProbeFilterConfig
from methylens.data.matrix import Matrix
from methylens.io.loading import get_feature_type
from methylens.preprocess.collapse import (
    ProbeGroups,
    group_probes,
    iterate_collapsed_blocks,
    join_column_blocks,
)
from methylens.preprocess.collapse_rules import CollapseRule, ProbeLayout, load_layout
from methylens.preprocess.streaming import BetaSource, open_betas
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.parallel import Workers
from methylens.stats.group_summaries import compute_group_means

MIN_ANNOTATED_FRACTION = 0.05
"""Rows with unrecognised names are probes if the annotation lists this fraction of them."""


@dataclass(frozen=True, eq=False)
class ProbeInputs:
    """The probes behind a gene-level matrix, whose samples are those of `cohort`."""

    betas: BetaSource
    layout: ProbeLayout
    rule: CollapseRule
    groups: ProbeGroups
    cohort: Cohort

    def collapse_groups(self, groups: ProbeGroups, workers: Workers) -> FloatArray:
        shape = (len(groups.genes), len(self.betas.samples))
        values = join_column_blocks(iterate_collapsed_blocks(self.betas, groups, workers), shape)
        columns = self.betas.samples.index.get_indexer(self.cohort.betas.sample_names)
        return _average_replicates(values.take(columns, axis=1), self.cohort.replicate_ids)


@dataclass(frozen=True, eq=False)
class FunctionInputs:
    """`links` (probe, gene) and `loci` (gene, chrom, start, end) are None if no input has them."""

    matrix: Matrix
    probes: ProbeInputs | None
    links: pd.DataFrame | None
    loci: pd.DataFrame | None
    gene_positions: pd.DataFrame | None
    """For the enrichment of clusters."""


def load_inputs(config: FunctionConfig, workers: Workers) -> FunctionInputs:
    rule, summary = CollapseRule.from_config(config.gene_summary), config.gene_summary
    betas = open_betas(config.source, max_missing=config.filters.max_missing)
    head = betas.head
    if get_feature_type(head) not in ("probe", "site"):
        annotation = None if summary.annotation is None else load_annotation(summary.annotation)
        probe_names = [] if annotation is None else annotation.probes.index
        if head.feature_names.isin(probe_names).mean() < MIN_ANNOTATED_FRACTION:
            return _load_gene_inputs(head, annotation, rule, config)

    layout = load_layout(head, summary, config.filters)
    groups = group_probes(layout, rule, head)
    # Duplicate arrays are detected on probes, since gene means shrink all distances.
    rows = np.arange(0, head.shape[0], -(-head.shape[0] // MAX_PROBES))
    sampled = betas.read_probes(rows, workers)
    cohort = load_cohort(CohortConfig(methylation=sampled, samples=config.samples), betas=sampled)
    probes = ProbeInputs(betas, layout, rule, groups, cohort)
    values, features = probes.collapse_groups(groups, workers), groups.genes.to_frame()[[]]
    matrix = replace(head, values=values, features=features, samples=_list_specimens(cohort))
    names = head.feature_names[groups.rows]
    links = pd.DataFrame({"probe": names, "gene": groups.genes.repeat(groups.sizes)})
    loci = _locate_probes(links, layout.annotation)
    if layout.gene_models is not None:
        # Probes may not span their gene, inside which another gene can lie.
        loci = pd.concat([loci, _locate_transcripts(layout.gene_models)])
    return FunctionInputs(matrix, probes, links, loci, layout.annotation.get_gene_positions())


def _load_gene_inputs(
    matrix: Matrix, annotation: ProbeAnnotation | None, rule: CollapseRule, config: FunctionConfig
) -> FunctionInputs:
    if rule != CollapseRule() or config.filters.drop_sex or config.filters.mask is not None:
        raise InputError(
            f"The rows of {matrix.source} ({format_examples(matrix.feature_names)}) are genes "
            "already, so `region`, `cut`, `bed`, `summary`, `mask` and `drop_sex` cannot apply. "
            "Omit them, or give the probes."
        )
    filters = ProbeFilterConfig(max_missing=config.filters.max_missing)
    cohort_config = CohortConfig(methylation=matrix, samples=config.samples, filters=filters)
    cohort = load_cohort(cohort_config, betas=matrix)
    values = _average_replicates(cohort.betas.values, cohort.replicate_ids)
    matrix = replace(cohort.betas, values=values, samples=_list_specimens(cohort))
    links = None if annotation is None or annotation.links.empty else annotation.links
    loci = positions = None
    if config.gene_summary.gene_models is not None:
        gene_models = load_gene_models(config.gene_summary.gene_models)
        loci, positions = _locate_transcripts(gene_models), gene_models.get_gene_positions()
    elif annotation is not None:
        loci, positions = (
            _locate_probes(annotation.links, annotation),
            annotation.get_gene_positions(),
        )
    return FunctionInputs(matrix, None, links, loci, positions)


def _list_specimens(cohort: Cohort) -> pd.DataFrame:
    """Return the metadata of the first array of each set of replicates."""
    return cohort.sample_metadata.iloc[np.unique(cohort.replicate_ids, return_index=True)[1]]


def _average_replicates(values: FloatArray, replicate_ids: IntArray) -> FloatArray:
    offsets = np.append(0, np.cumsum(np.bincount(replicate_ids)))
    if len(offsets) > len(replicate_ids):
        return values
    arrays = np.ascontiguousarray(values.T[np.argsort(replicate_ids, kind="stable")])
    return np.ascontiguousarray(compute_group_means(arrays, offsets).T)


def _locate_probes(links: pd.DataFrame, annotation: ProbeAnnotation) -> pd.DataFrame:
    probes = annotation.probes[["chrom", "position"]].reindex(links["probe"])
    end = probes.pop("position").astype(float)
    return probes.assign(gene=links["gene"].to_numpy(), start=end - 1, end=end)


def _locate_transcripts(gene_models: GeneModels) -> pd.DataFrame:
    return gene_models.transcripts[["gene", "chrom", "start", "end"]]
