"""`select_probes`: the genes that follow their own methylation, and the probes that predict it."""

from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from methylens.analyses.probes import studies, tables
from methylens.analyses.probes.config import ProbesConfig
from methylens.analyses.probes.dataset import GeneDataset, build_dataset
from methylens.analyses.probes.inputs import link_probes, load_paired_cohort
from methylens.analyses.probes.loci import (
    build_factor_table,
    build_pair_table,
    find_gene,
    scan_loci,
)
from methylens.analyses.probes.methods import Method, parse_methods, resolve_methods
from methylens.analyses.probes.result import ProbesResult
from methylens.analyses.probes.runner import GeneJob, GeneScores, score_genes
from methylens.analyses.probes.trans import draw_trans_rows
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.genes import load_gene_names
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import ProbeFilters
from methylens.config.types import Names, Scheduler, Source, Sources
from methylens.preprocess.covariates import to_name_list
from methylens.results.probe_selection import ProbeSelection
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, parse_choice
from methylens.runtime.parallel import Workers
from methylens.runtime.seeds import create_rng
from methylens.validation.nested import PROTOCOLS

MIN_CONTROL_GENES, MAX_CONTROL_GENES, CONTROL_VALUE_COUNT = 50, 500, 50_000
"""Control genes are also scored under the other protocol, shuffled, and by every method on distant
probes. An MCC's variance is inverse to the sample count, so genes x samples is held constant."""


@document_parameters(ProbesConfig)
def select_probes(
    methylation: Source,
    expression: Source,
    *,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    samples: Sources | None = None,
    covariate: Names | None = None,
    window: int | None = None,
    method: Names | None = None,
    protocol: str = "nested",
    patient: str | None = None,
    batch: str | None = None,
    ratio: str | None = None,
    loess: bool = False,
    fold_change: float | None = None,
    scale: str | None = None,
    layer: str | None = None,
    expression_scale: str | None = None,
    repeats: int = 0,
    compare: Any = None,
    plot_gene: Names | None = None,
    plot_color: str | None = None,
    sets: Any = None,
    ontology: Source | None = None,
    gene_info: Source | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> ProbesResult:
    """Test each gene's expression against its own probes, and select the probes that predict it.

    Returns
    -------
    ProbesResult
        Its table `genes` has one row for each row of `expression`, in order of p.
    """
    config = ProbesConfig.from_keywords(locals())
    with start_run("probes", config) as context:
        return run_probes(config, context)


@document_parameters(ProbesConfig)
def scan_pairs(
    methylation: Source,
    expression: Source,
    *,
    window: int,
    gene_models: Source,
    annotation: Source | None = None,
    samples: Sources | None = None,
    covariate: Names | None = None,
    patient: str | None = None,
    scale: str | None = None,
    expression_scale: str | None = None,
    gene_info: Source | None = None,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
) -> pd.DataFrame:
    """Test every probe-gene pair within a window, without selecting or scoring probes.

    Returns
    -------
    DataFrame
        The table `pairs` of `select_probes`: probe, gene, distance, partial_correlation, p and q.
    """
    config = ProbesConfig.from_keywords(locals())
    workers, names = Workers(threads, scheduler), load_gene_names(gene_info)
    cohort, covariates = load_paired_cohort(config)
    rows, links = link_probes(cohort, names, config.window)
    return build_pair_table(scan_loci(cohort, covariates, rows, links, workers).links)


def run_probes(config: ProbesConfig, context: RunContext) -> ProbesResult:
    protocol = parse_choice(config.protocol, PROTOCOLS, "protocol")
    method_names = parse_methods(config.method, protocol)
    other_run = None if config.compare is None else studies.load_scored_genes(config.compare)
    names, sets = load_gene_names(config.gene_sets.gene_info), config.gene_sets.sets
    if sets is not None:
        sets = load_gene_sets(sets, ontology=config.gene_sets.ontology, names=names)

    cohort, covariates = load_paired_cohort(config)
    assert cohort.expression is not None and cohort.annotation is not None
    methods = resolve_methods(method_names, cohort.annotation)
    rows, links = link_probes(cohort, names, config.window)
    plotted_genes = [find_gene(rows, links, gene, names) for gene in to_name_list(config.plot_gene)]
    dataset, rows = build_dataset(cohort, rows, links, config.labels)
    _check_first_method(dataset, methods[0])
    if other_run is not None:
        studies.check_shared_genes(dataset.genes, other_run)

    loci = scan_loci(cohort, covariates, rows, links, context.workers)
    model = loci.model
    trans_rows = draw_trans_rows(dataset, model, context.seed)
    gene_scores, shuffled = _score_with_controls(dataset, methods, protocol, trans_rows, context)
    repeats = studies.score_random_halves(dataset, methods, config.repeats, protocol, context)

    scores = tables.build_score_table(dataset, gene_scores, methods, protocol)
    first_scores = scores[: len(dataset.genes)]
    genes = tables.build_gene_table(rows, first_scores, loci.genes, gene_scores, methods[0])
    probes = tables.build_probe_table(dataset, gene_scores)
    selection = ProbeSelection(probes[["gene", "probe", "flipped", "mean_beta"]], methods[0].name)
    return ProbesResult(
        genes=genes,
        probes=probes,
        gene_methylation=selection.compute_gene_methylation(cohort.betas),
        comparison=tables.build_comparison_table(scores, gene_scores, shuffled, protocol),
        scores=scores,
        regions=tables.build_region_table(dataset, probes, genes),
        pairs=None if config.window is None else build_pair_table(loci.links),
        factors=build_factor_table(cohort, model),
        repeats=repeats,
        clustered_repeats=studies.cluster_repeats(repeats),
        overlap=None if other_run is None else studies.build_overlap_table(genes, other_run),
        enrichment=studies.enrich_gene_lists(sets, loci, genes, probes, config.window),
        selection=selection,
        loci=loci,
        plotted_genes=tuple(dict.fromkeys(plotted_genes)),
        mcc_interval=tables.compute_mean_interval(first_scores["mcc"]),
        shuffled_mcc=tables.compute_metrics(shuffled[:, 0, PROTOCOLS.index(protocol)])["mcc"],
        top_points=tables.build_top_gene_points(dataset, genes),
        run=context.finish(
            method=[method.name for method in methods],
            protocol=protocol,
            scale=cohort.betas.scale,
            expression_scale=cohort.expression.scale,
            patients=cohort.patient_count,
            control_genes=len(shuffled),
            null=model.null_name,
            methylation_factors=len(model.adjustment.methylation_factors),
            expression_factors=len(model.adjustment.expression_factors),
        ),
    )


def _check_first_method(dataset: GeneDataset, method: Method) -> None:
    masks = {"upstream-island": dataset.in_upstream_island, "tss": dataset.near_tss}
    if method.selector in masks and not masks[method.selector].any():
        raise InputError(
            f"{method.name} uses {method.description}, and no gene here has such a probe. Put "
            "another method first."
        )


def _score_with_controls(
    dataset: GeneDataset,
    methods: Sequence[Method],
    protocol: str,
    trans_rows: IntArray,
    context: RunContext,
) -> tuple[GeneScores, IntArray]:
    """Return every gene's scores, and the control genes' confusion matrices when shuffled."""
    gene_count = len(dataset.genes)
    control_count = max(CONTROL_VALUE_COUNT // len(dataset.patient_ids), MIN_CONTROL_GENES)
    order = create_rng(context.seed, "controls").permutation(gene_count)
    controls = order[: min(control_count, MAX_CONTROL_GENES)]
    protocols = ("nested",) if protocol == "nested" else PROTOCOLS
    jobs = [GeneJob(gene, protocols, trans_method_count=1) for gene in range(gene_count)]
    for gene in controls.tolist():
        jobs[gene] = GeneJob(gene, PROTOCOLS, trans_method_count=len(methods))
    options: dict[str, Any] = {"seed": context.seed, "workers": context.workers}
    scores = score_genes(
        dataset,
        jobs,
        methods,
        label="Scoring genes",
        selection_protocol=protocol,
        trans_rows=trans_rows,
        **options,
    )
    jobs = [GeneJob(gene, PROTOCOLS, is_shuffled=True) for gene in sorted(controls.tolist())]
    return scores, score_genes(dataset, jobs, methods, label="Scoring controls", **options).counts
