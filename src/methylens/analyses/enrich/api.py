"""`enrich`: over-representation of gene sets in a list of probes, genes or regions."""

from typing import Any

from methylens.analyses.enrich.config import EnrichConfig
from methylens.analyses.enrich.links import (
    load_gene_positions,
    load_query_annotation,
    parse_regions,
    select_links,
)
from methylens.analyses.enrich.matching import enrich_query
from methylens.analyses.enrich.query import apply_background, read_query
from methylens.analyses.enrich.regions import map_regions_to_genes, map_regions_to_probes
from methylens.analyses.enrich.result import EnrichmentResult
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.genes import load_gene_names
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.types import Names, Scheduler, Source
from methylens.results.result import Result
from methylens.runtime.errors import InputError


@document_parameters(EnrichConfig)
def enrich(
    items: Source | Result,
    sets: Any = None,
    *,
    ontology: Source | None = None,
    gene_info: Source | None = None,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    background: Source | None = None,
    region: Names | None = None,
    test: str = "wallenius",
    min_size: int = 3,
    max_size: int | None = None,
    max_q: float = 0.05,
    top: int | None = None,
    direction: str | None = None,
    q_column: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
) -> EnrichmentResult:
    """Test which gene sets are over-represented in a list. Nothing is random.

    Returns
    -------
    EnrichmentResult
        The tables `terms` (in order of p), `themes`, `clusters` and `genes`.
    """
    config = EnrichConfig.from_keywords(locals())
    with start_run("enrich", config) as context:
        return run_enrichment(config, context)


def run_enrichment(config: EnrichConfig, context: RunContext) -> EnrichmentResult:
    regions, options = parse_regions(config.region), config.test_options
    query = read_query(config.items, config.rows)
    if config.background is not None:
        query = apply_background(query, config.background)
    annotation = load_query_annotation(config.annotation, config.gene_models, query)
    names = load_gene_names(config.gene_sets.gene_info)
    sets = load_gene_sets(config.gene_sets.sets, ontology=config.gene_sets.ontology, names=names)
    links = select_links(annotation, regions)
    positions = load_gene_positions(annotation, config.gene_models)
    if query.regions is not None or query.tested_regions is not None:
        if annotation is None or links is None:
            query, positions = map_regions_to_genes(query)
        else:
            query, eligible_probes = map_regions_to_probes(query, annotation)
            links = links[links["probe"].isin(eligible_probes)]
    enrichment = enrich_query(query, sets, annotation, links, positions, options)
    if enrichment.terms.empty:
        raise InputError(
            f"No gene set has {options.min_size} to {options.max_size or 'any number of'} genes in "
            "the background. Change `min_size` or `max_size`, or give a larger `background`."
        )
    return EnrichmentResult(
        terms=enrichment.terms,
        themes=enrichment.themes,
        clusters=enrichment.clusters,
        genes=enrichment.genes,
        enrichment=enrichment,
        gene_regions=regions,
        run=context.finish(test=enrichment.test),
    )
