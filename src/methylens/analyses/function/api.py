"""Gene function from co-methylation, after Methylation Array Network Analysis (MANA)."""

from typing import Any, Unpack

import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from methylens.analyses.function import tables
from methylens.analyses.function.candidates import (
    Shortlists,
    build_candidate_table,
    build_shortlists,
)
from methylens.analyses.function.comparisons import Comparisons, select_rules
from methylens.analyses.function.config import FunctionConfig
from methylens.analyses.function.dataset import FunctionDataset, build_dataset
from methylens.analyses.function.evaluation import Evaluation, evaluate_scorer
from methylens.analyses.function.expression import correlate_with_expression, load_gene_expression
from methylens.analyses.function.inputs import load_inputs
from methylens.analyses.function.loci import build_neighbor_graph, group_by_locus, locate_genes
from methylens.analyses.function.network import (
    build_neighbor_table,
    cluster_genes,
    find_genes,
    start_clustering,
)
from methylens.analyses.function.result import FunctionResult
from methylens.analyses.function.scorers import DEFAULT_MODELS, NAIVE, SCORER_BUILDERS
from methylens.analyses.function.strata import plan_strata
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.genes import load_gene_names
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import ProbeFilters
from methylens.config.types import Names, Scheduler, Source, Sources
from methylens.enrichment.universe import build_gene_universe
from methylens.runtime.errors import parse_choices
from methylens.runtime.parallel import Workers

DEFAULT_QUERY_GENES = 200


@document_parameters(FunctionConfig)
def predict_function(
    methylation: Source,
    sets: Any,
    *,
    ontology: Source | None = None,
    gene_info: Source | None = None,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    samples: Sources | None = None,
    expression: Source | None = None,
    model: Names | None = None,
    min_size: int = 10,
    max_size: int = 100,
    region: str | None = None,
    cut: Names | None = None,
    bed: Source | None = None,
    summary: str = "mean",
    compare: Names | None = None,
    strata: Names | None = None,
    quick: bool = False,
    candidates: int = 10,
    clusters: int | None = None,
    cluster_sets: Any = None,
    neighbours: Names | None = None,
    scale: str | None = None,
    layer: str | None = None,
    expression_scale: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> FunctionResult:
    """Predict each term of `sets` from the co-methylation of genes across samples.

    `methylation` holds genes, or probes, which are collapsed as by `collapse`.

    Returns
    -------
    FunctionResult
        Held-out scores for each term and model, candidates, comparisons and gene clusters.
    """
    config = FunctionConfig.from_keywords(locals())
    with start_run("function", config) as context, threadpool_limits(1):
        return run_function(config, context)


def run_function(config: FunctionConfig, context: RunContext) -> FunctionResult:
    workers, ontology = context.workers, config.gene_sets.ontology
    models = parse_choices(config.model, SCORER_BUILDERS, "model") or list(DEFAULT_MODELS)
    names = load_gene_names(config.gene_sets.gene_info)
    libraries = [load_gene_sets(config.gene_sets.sets, ontology=ontology, names=names)]
    names = libraries[0].names
    if config.cluster_sets is not None:
        libraries.append(load_gene_sets(config.cluster_sets, ontology=ontology, names=names))
    inputs = load_inputs(config, workers)
    matrix, probes = inputs.matrix, inputs.probes
    dataset, terms = build_dataset(matrix, libraries[0], config)
    rules = select_rules(config, probes)
    strata = plan_strata(matrix.samples, config)
    query_genes = find_genes(config.neighbours, dataset.genes, names, matrix.source)

    merges = start_clustering(dataset, workers)
    expression = load_gene_expression(config, dataset, names, matrix.source)
    spearman = expression and correlate_with_expression(dataset, matrix, expression)
    universes = [
        build_gene_universe(dataset.genes, sets, inputs.links, inputs.gene_positions)
        for sets in libraries
    ]
    spans = locate_genes(inputs, dataset.genes, names)
    neighbors = build_neighbor_graph(dataset, spans, inputs.links, workers)
    evaluations, shortlists = _evaluate_models(models, dataset, spans, neighbors, config, workers)
    genes = tables.build_gene_table(dataset, evaluations[models[0]])
    genes["chromosome"] = spans["chrom"]
    compared_model = next((name for name in models if name != NAIVE), None)
    comparisons = Comparisons(compared_model or NAIVE, dataset, workers)
    if compared_model is not None:
        if not config.quick:
            comparisons.add_controls(evaluations[compared_model], genes["chromosome"], probes)
        if probes is not None:
            comparisons.add_regions(probes, rules)
        comparisons.add_strata(strata)
        if expression is not None:
            comparisons.add_expression(expression)
    if spearman is not None:
        genes["spearman"] = spearman

    terms["auc"] = evaluations[models[0]].auc
    candidates = build_candidate_table(shortlists, dataset, terms, config.candidates)
    if query_genes is None:
        query_genes = dataset.genes.get_indexer(candidates["gene"].unique()[:DEFAULT_QUERY_GENES])
    clusters = cluster_genes(dataset, merges.result(), universes, config.clusters)
    cluster_table = pd.DataFrame({"gene": dataset.genes, "cluster": clusters.labels})
    term_table = tables.build_term_table(terms, evaluations, comparisons.term_aucs)
    return FunctionResult(
        terms=term_table,
        models=tables.build_model_table(terms, evaluations, dataset, neighbors),
        comparisons=comparisons.build_table(),
        correlations=tables.build_correlation_table(term_table, list(evaluations)),
        candidates=candidates,
        genes=genes.sort_values("gene", ignore_index=True),
        clusters=cluster_table.sort_values(["cluster", "gene"], ignore_index=True),
        cluster_summary=clusters.summary,
        cluster_terms=clusters.terms,
        neighbours=build_neighbor_table(dataset, query_genes, workers),
        cluster_heatmap=clusters.heatmap,
        densities=pd.DataFrame(comparisons.densities),
        n_annotated=dataset.annotated_count,
        n_samples=matrix.shape[1],
        rule=None if probes is None else probes.rule.description,
        region_ranges="; ".join(
            dict.fromkeys(f"{rule.region.name}: probes {rule.region.description}" for rule in rules)
        ),
        run=context.finish(model=models, compared_model=compared_model),
    )


def _evaluate_models(
    models: list[str],
    dataset: FunctionDataset,
    spans: pd.DataFrame,
    neighbors: sparse.csr_array,
    config: FunctionConfig,
    workers: Workers,
) -> tuple[dict[str, Evaluation], Shortlists]:
    """Evaluate `models` and `naive`, and shortlist candidates with the first model."""
    evaluations = {}
    for name in dict.fromkeys([*models, NAIVE]):
        scorer = SCORER_BUILDERS[name](dataset, workers)
        evaluations[name] = evaluate_scorer(scorer, dataset, workers, blend=name != NAIVE)
        if name == models[0]:
            # No gene is scored as a candidate by a model that was trained on a nearby gene.
            if (groups := group_by_locus(spans, dataset.annotated_count)) is not None:
                scorer = SCORER_BUILDERS[name](dataset.group_folds(groups), workers)
            shortlists = build_shortlists(scorer, dataset, neighbors, config.candidates, workers)
    return evaluations, shortlists
