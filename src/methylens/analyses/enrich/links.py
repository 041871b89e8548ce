"""The annotation that a list needs, and its links from probes to genes, by gene region."""

import numpy as np
import pandas as pd

from methylens.analyses.enrich.query import Query
from methylens.annotation.gene_models import load_gene_models
from methylens.annotation.gene_regions import ILLUMINA_SPELLINGS, GeneRegion, parse_gene_region
from methylens.annotation.probes import ProbeAnnotation, load_annotation, load_site_annotation
from methylens.config.types import Names, Source
from methylens.data.platforms import (
    are_probe_ids,
    detect_platform,
    have_site_syntax,
    normalize_site_names,
)
from methylens.preprocess.covariates import to_name_list
from methylens.remote.resources import MANIFESTS, fetch_resource
from methylens.runtime.errors import InputError


def parse_regions(names: Names | None) -> tuple[GeneRegion, ...]:
    """Parse gene regions given in a list or joined by commas."""
    words = ",".join(to_name_list(names)).split(",")
    return tuple(parse_gene_region(word, ILLUMINA_SPELLINGS) for word in words if word.strip())


def load_query_annotation(
    source: Source | None, gene_models: Source | None, query: Query
) -> ProbeAnnotation | None:
    """Load the annotation `source`; for probes without one, that of their platform."""
    names, tested = query.names, query.tested
    probes = next((items for items in (tested, names) if items and are_probe_ids(items)), None)
    if source is not None:
        return load_annotation(source, gene_models=gene_models)
    if probes is None:
        return None
    if not have_site_syntax(probes):
        platform = detect_platform(probes) or (detect_platform(names) if names else None)
        manifest = fetch_resource(platform) if platform in MANIFESTS else None
        return load_annotation(manifest, gene_models=gene_models)
    if probes is not tested:
        raise InputError("A list of bisulfite sites needs the tested sites as `background`.")
    return load_site_annotation(
        pd.DataFrame(index=normalize_site_names(probes).unique()), "the background", gene_models
    )


def load_gene_positions(
    annotation: ProbeAnnotation | None, gene_models: Source | None
) -> pd.DataFrame | None:
    """Return the genes' positions from the annotation, or else from the gene models."""
    if annotation is not None and annotation.has_positions:
        return annotation.get_gene_positions()
    return None if gene_models is None else load_gene_models(gene_models).get_gene_positions()


def select_links(
    annotation: ProbeAnnotation | None, regions: tuple[GeneRegion, ...]
) -> pd.DataFrame | None:
    """Return the links whose probe lies in one of `regions` of any transcript."""
    if not regions:
        return None if annotation is None else annotation.links
    if annotation is None or not annotation.has_regions:
        raise InputError(
            "`region` needs an annotation that gives gene regions. Give a manifest as "
            "`annotation`, or add `gene_models`."
        )
    masks = [region.get_link_mask(annotation.links) for region in regions]
    for region, mask in zip(regions, masks, strict=True):
        if not np.any(masks) or (region.max_tss_distance and not mask.any()):
            raise InputError(
                f"No probe of {annotation.source} is known to lie in {region.name}. Choose another "
                "`region`, or add `gene_models`."
            )
    return annotation.links[np.any(masks, axis=0)]
