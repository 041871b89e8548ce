"""Genomic regions as a query: the probes that they hold, and a background of comparable probes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from methylens.analyses.enrich.query import Query
from methylens.annotation.builds import check_same_build
from methylens.annotation.intervals import encode_positions, find_overlaps, is_in_intervals
from methylens.annotation.probes import ProbeAnnotation
from methylens.runtime.arrays import BoolArray
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event

SPACING_QUANTILE, MIN_SPACING_BASES = 0.95, 500
MIN_MATCHED_FRACTION = 0.5


def map_regions_to_probes(query: Query, annotation: ProbeAnnotation) -> tuple[Query, pd.Index]:
    """Return the query with its regions replaced by their probes, and the eligible probes."""
    probes = annotation.probes
    is_selected = np.zeros(len(probes), bool)
    if query.regions is not None:
        is_selected = _find_probes(query.regions, query.source, annotation)
        query = replace(query, names=probes.index[is_selected].tolist())
    if query.tested_regions is not None:
        return query, probes.index[is_in_intervals(probes, query.tested_regions)]
    is_eligible = _match_spacing(probes, is_selected)
    message = "probes as closely spaced as those of the regions"
    log_event("matched", "the background", message, count=int(is_eligible.sum()))
    return query, probes.index[is_eligible]


def map_regions_to_genes(query: Query) -> tuple[Query, pd.DataFrame]:
    """Without an annotation: return the query by the table's own genes, and their positions."""
    selected, tested = query.regions, query.tested_regions
    if selected is None or tested is None or "genes" not in tested or not _has_genes(selected):
        raise InputError(
            f"The regions of {query.source} need the probes or sites that were measured. Give the "
            "array's manifest as `annotation`, or the matrix of sequenced sites as `background` "
            "with `gene_models`."
        )
    selected, tested = (
        table.assign(gene=table["genes"].str.split(";")).explode("gene").query("gene != ''")
        for table in (selected, tested)
    )
    counts = tested.groupby("gene")["n_probes"].sum()
    positions = tested.drop_duplicates("gene").rename(columns={"end": "position"})
    background = query.tested or list(counts.index)
    return Query(query.source, list(selected["gene"].unique()), background, counts), positions


def _has_genes(regions: pd.DataFrame) -> bool:
    return "genes" in regions and (regions["genes"] != "").any()


def _find_probes(regions: pd.DataFrame, source: str, annotation: ProbeAnnotation) -> BoolArray:
    if not annotation.has_positions:
        raise InputError(
            f"{annotation.source} has no probe positions, which the regions of {source} need. Give "
            "the array's manifest as `annotation`."
        )
    check_same_build({source: regions.attrs["build"], annotation.source: annotation.build})
    probe_rows, region_rows = find_overlaps(annotation.probes, regions)
    match_count = len(np.unique(region_rows))
    message = f"{match_count:,} of {len(regions):,} regions hold a probe of {annotation.source}"
    is_poor_match = match_count < MIN_MATCHED_FRACTION * len(regions)
    # Regions that were called from probes all hold some; peaks and enhancers need not.
    if not match_count or (is_poor_match and "n_probes" in regions):
        raise InputError(f"In {source}, {message}. Check that both are on one genome build.")
    hint = "; check that both are on one genome build" if is_poor_match else ""
    log_event("warning" if is_poor_match else "matched", source, message + hint)
    return np.bincount(probe_rows, minlength=len(annotation.probes)) > 0


def _match_spacing(probes: pd.DataFrame, is_selected: BoolArray) -> BoolArray:
    """Return the probes whose nearest neighbour is as close as those of the selected probes are.

    Regions are called where probes are dense, mostly at CpG islands. Against every probe, the
    terms of genes with islands would be enriched in any list of regions.
    """
    coordinates = encode_positions(probes)
    order = np.argsort(coordinates)
    gaps = np.diff(coordinates[order].astype(float), prepend=-np.inf, append=np.inf)
    distances = np.empty(len(probes))
    distances[order] = np.minimum(gaps[:-1], gaps[1:])
    limit = np.quantile(distances[is_selected], SPACING_QUANTILE, method="higher")
    return is_selected | ((distances <= max(limit, MIN_SPACING_BASES)) & (coordinates >= 0))
