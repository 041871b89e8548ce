"""Matching a list of probes or genes to its background, and testing it."""

import numpy as np
import pandas as pd

from methylens.analyses.enrich.query import Query
from methylens.annotation.gene_sets import GeneSets
from methylens.annotation.genes import match_genes
from methylens.annotation.probes import ProbeAnnotation
from methylens.annotation.species import check_same_species
from methylens.config.enrichment import EnrichmentTestConfig
from methylens.data.platforms import (
    are_probe_ids,
    have_site_syntax,
    normalize_site_names,
    strip_replicate_suffix,
)
from methylens.enrichment.overrepresentation import Enrichment, enrich_genes, enrich_probes
from methylens.enrichment.universe import Universe, build_gene_universe, build_probe_universe
from methylens.runtime.arrays import BoolArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items

MAX_PROBES_PER_GENE = 2000


def enrich_query(
    query: Query,
    sets: GeneSets,
    annotation: ProbeAnnotation | None,
    links: pd.DataFrame | None,
    positions: pd.DataFrame | None,
    config: EnrichmentTestConfig,
) -> Enrichment:
    """Test the query's names against its background. Each may be probes or genes."""
    tested = query.tested
    if config.test == "wallenius" and (positions is None or positions.empty):
        problem = "its genes have no positions, so neighbours count separately"
        log_event("warning", query.source, f"{problem}; give a manifest or `gene_models`")
    probes = pd.Index([]) if annotation is None else annotation.probes.index
    tested_are_probes = tested is not None and _are_probes(tested, probes)
    if links is not None and _are_probes(query.names, probes):
        if tested is not None and not tested_are_probes:
            genes = pd.Index(links["gene"].unique())
            sources = ("the annotation", "the background")
            is_tested = match_genes(genes, tested, sets.names, sources=sources) >= 0
            links, tested = links[links["gene"].isin(genes[is_tested])], None
        names = _get_annotated_probes(query, probes)
        background = None if tested is None else _normalize_probes(tested)
        universe = build_probe_universe(background, sets, links, positions)
        return enrich_probes(universe, _match_probes(names, query.source, universe), config)
    if links is not None and tested is not None and tested_are_probes:
        links, tested = links[links["probe"].isin(_normalize_probes(tested))], None
    names = _split_gene_lists(query.names)
    check_same_species(names, query.source, sets.genes, "the gene sets")
    if links is None and query.probe_counts is not None:
        counts = query.probe_counts.fillna(0).clip(0, MAX_PROBES_PER_GENE)
        genes = counts.index.repeat(counts)
        links = pd.DataFrame({"probe": np.arange(len(genes)), "gene": genes})
    if tested is None and links is None:
        log_event("warning", "the background", "none was given, so it is every gene of the sets")
    if tested is None:
        tested = list(sets.genes if links is None else links["gene"].unique())
    if links is None and config.test == "wallenius":
        problem = "without `annotation` the test cannot correct for probes per gene"
        log_event("warning", query.source, problem)
    universe = build_gene_universe(_split_gene_lists(tested), sets, links, positions)
    return enrich_genes(universe, _match_genes(names, query.source, universe), config)


def _normalize_probes(names: list[str]) -> pd.Index:
    return (
        normalize_site_names(names)
        if have_site_syntax(names)
        else strip_replicate_suffix(pd.Index(names))
    )


def _are_probes(names: list[str], probes: pd.Index) -> bool:
    return are_probe_ids(names) or probes.isin(names[:100]).sum() > min(len(names), 100) / 2


def _get_annotated_probes(query: Query, probes: pd.Index) -> pd.Index:
    names = _normalize_probes(query.names).unique()
    absent = names.difference(probes[probes.isin(names)])
    if len(absent) == len(names):
        raise InputError(
            f"No probe of {query.source} ({format_examples(names)}) is in the annotation "
            f"({format_examples(probes[:3])}). Give the manifest of the array that was used."
        )
    log_items("dropped", query.source, "probes that the annotation does not list", absent)
    if len(absent) > len(names) / 4:
        log_event("warning", query.source, "many probes are not in the annotation: check its array")
    return names[~names.isin(absent)]


def _match_probes(names: pd.Index, source: str, universe: Universe) -> BoolArray:
    probe_mask = universe.get_probe_mask(names)
    if not probe_mask.any():
        raise InputError(
            f"No probe of {source} ({format_examples(names)}) is both in the background and on a "
            "gene. Check `background` and `region`."
        )
    _raise_if_whole_background(probe_mask, source)
    unused = names.difference(universe.get_probe_names(probe_mask))
    log_items("dropped", source, "probes on no gene, or outside the background or region", unused)
    log_event("matched", source, f"{probe_mask.sum():,} of {len(names):,} probes lie on a gene")
    return probe_mask


def _match_genes(names: list[str], source: str, universe: Universe) -> BoolArray:
    gene_mask = universe.get_gene_mask(names, source)
    if not gene_mask.any():
        raise InputError(
            f"No name in {source} ({format_examples(names)}) matches a gene of the background "
            f"({format_examples(universe.genes)}). Check the species; for Entrez or Ensembl "
            "identifiers or old symbols give `gene_info`, and for probes `annotation`."
        )
    _raise_if_whole_background(gene_mask, source)
    message = f"{gene_mask.sum():,} of {len(names):,} names are genes of the background"
    log_event("warning" if gene_mask.sum() < len(names) / 2 else "matched", source, message)
    return gene_mask


def _split_gene_lists(fields: list[str]) -> list[str]:
    """A column copied from a manifest holds `A;A;B`."""
    names = (name.strip() for field in fields for name in field.split(";"))
    return list(dict.fromkeys(filter(None, names)))


def _raise_if_whole_background(mask: BoolArray, source: str) -> None:
    if mask.all():
        raise InputError(
            f"{source} holds the whole background, so nothing can be enriched. Select its best "
            "rows with `top`, or give all that was tested as `background`."
        )
