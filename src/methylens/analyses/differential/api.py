"""Differential methylation of single probes (Ritchie et al. 2015, Nucleic Acids Res 43:e47)."""

from typing import Unpack

import pandas as pd
import polars as pl

from methylens.analyses.differential.config import DifferentialConfig
from methylens.analyses.differential.result import DifferentialResult
from methylens.annotation.probes import ProbeAnnotation
from methylens.cohort.design import build_design
from methylens.cohort.feature_tests import add_surrogates, call_significant, compare_features
from methylens.cohort.loading import load_cohort
from methylens.cohort.probe_annotation import get_current_links, join_by_row
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import ProbeFilters
from methylens.config.types import Contrast, Names, Scheduler, Source, Sources
from methylens.runtime.arrays import IntArray
from methylens.runtime.provenance import log_event

TOP_PROBE_COUNT = 12


@document_parameters(DifferentialConfig)
def differential(
    methylation: Source,
    *,
    samples: Sources | None = None,
    group: str | None = None,
    contrast: Contrast | None = None,
    continuous: str | None = None,
    pair: str | None = None,
    patient: str | None = None,
    covariate: Names | None = None,
    surrogates: int | str | None = None,
    min_delta_beta: float = 0.0,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    gene_info: Source | None = None,
    scale: str | None = None,
    layer: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> DifferentialResult:
    """Test each probe by a linear model of its M-values, with limma's moderated t or F.

    Returns
    -------
    DifferentialResult
        Its table `probes` has one row for each probe, in ascending order of p.
    """
    config = DifferentialConfig.from_keywords(locals())
    with start_run("differential", config) as context:
        return run_differential(config, context)


def run_differential(config: DifferentialConfig, context: RunContext) -> DifferentialResult:
    cohort = load_cohort(config.cohort, group=config.design.group)
    design = build_design(cohort.betas, cohort.patient_ids, config.design)
    design, surrogates = add_surrogates(cohort.betas, design, config.design.surrogates)
    table = compare_features(cohort.betas, design, context.workers)
    table = table.rename(columns={"mean": "mean_m"}).rename_axis("probe")
    if cohort.annotation is not None:
        table = _annotate_probes(table, cohort.annotation, config.findings.gene_info)
    elif config.findings.gene_info is not None:
        log_event("warning", "`gene_info`", "not used, because no `annotation` names any genes")
    table["significant"] = call_significant(table, config.findings.min_delta_beta)
    order = _rank_probes(table)
    return DifferentialResult(
        run=context.finish(),
        design=design,
        is_sequenced=cohort.betas.platform == "bisulfite",
        probes=table.iloc[order].reset_index(),
        surrogates=surrogates,
        top_betas=cohort.betas.take(order[:TOP_PROBE_COUNT], design.sample_indices).to_frame(),
    )


def _annotate_probes(
    table: pd.DataFrame, annotation: ProbeAnnotation, gene_info: Source | None
) -> pd.DataFrame:
    links, locations = get_current_links(annotation, gene_info), annotation.probes
    rows = table.index.get_indexer(links["probe"])
    locations = locations.reindex(table.index)
    return table.assign(
        genes=join_by_row(rows, links["gene"], len(table)).array,
        chrom=locations["chrom"],
        position=locations["position"],
        region=join_by_row(rows, links["region"], len(table)).array
        if annotation.has_regions
        else "",
        island=locations["island"],
    )


def _rank_probes(table: pd.DataFrame) -> IntArray:
    """Row indices by p, then by the statistic, for p-values that underflow, then by name."""
    statistic = table["t" if "t" in table else "f"].abs().to_numpy()
    keys = {"p": table["p"].to_numpy(), "statistic": -statistic, "name": pl.Series(table.index)}
    return pl.DataFrame(keys).select(pl.arg_sort_by(*keys)).to_series().to_numpy()
