"""Islands and gene regions for the Zhou lab's GENCODE v41 manifests, which have only distances."""

from pathlib import Path

import polars as pl

from methylens.annotation.encoding import (
    AnnotationTables,
    encode_names,
    fill_regions_from_distances,
)
from methylens.annotation.gene_models import GeneModels, load_gene_models
from methylens.annotation.intervals import is_in_intervals, read_bed
from methylens.annotation.links import REGION_LABELS, derive_links
from methylens.io.table_cache import load_cached_tables
from methylens.remote.resources import MANIFESTS, fetch_resource
from methylens.remote.services import DownloadError
from methylens.runtime.provenance import compute_sha256, log_event, record_input

ISLAND_MARGINS = {"Island": 0, "Shore": 2000, "Shelf": 4000}
"""Illumina's relations, by the largest distance in bases from a CpG island."""
UTR5_ESTIMATE_BASES = 500
"""Up to this far downstream of a TSS, most 450K probes are in a 5' UTR or first exon."""


def complete_manifest(
    tables: AnnotationTables, path: Path, label: str, *, add_regions: bool
) -> AnnotationTables:
    """Add islands and regions from UCSC's hg38 tables, if the manifest at `path` lacks both."""
    probes, links = tables["probes"], tables["links"]
    build, platform = tables["about"].row(0)
    if (
        build != "hg38"
        or platform not in MANIFESTS
        or links["tss_distance"].count() == 0
        or probes["position"].count() == 0
        or probes["island"].count() + links["region"].count() > 0
    ):
        return tables
    try:
        sources = [fetch_resource(name) for name in ("hg38-islands", "hg38")[: 1 + add_regions]]
    except DownloadError:
        problem = "UCSC's tables could not be downloaded, so it has no islands"
        if add_regions:
            problem += f", and the first {UTR5_ESTIMATE_BASES} bases of a transcript count as 5'UTR"
            tables = tables | {"links": _estimate_utr5(links)}
        hint = "run `methylens fetch annotation hg38 hg38-islands`"
        log_event("warning", label, f"{problem}; {hint}")
        return tables

    def derive_tables(_: Path) -> AnnotationTables:
        derived = {"probes": probes.with_columns(island=label_islands(probes, sources[0]))}
        if add_regions:
            links = _label_downstream_links(tables, load_gene_models(sources[1]))
            derived["links"] = fill_regions_from_distances(links)
        return derived

    for source in sources:
        record_input(source)
    log_event("read", label, f"completed from {' and '.join(source.name for source in sources)}")
    key = "-".join(["completion-2", *(compute_sha256(source)[:12] for source in sources)])
    return tables | load_cached_tables(path, key, derive_tables)


def label_islands(probes: pl.DataFrame, source: Path) -> pl.Expr:
    """Return each probe's relation to the CpG islands of a BED-like file."""
    islands, points = read_bed(source), probes["chrom", "position"].to_pandas()
    relations = []
    for relation, margin in ISLAND_MARGINS.items():
        windows = islands.assign(start=islands["start"] - margin, end=islands["end"] + margin)
        is_within = pl.Series(is_in_intervals(points, windows))
        relations.append(pl.when(is_within).then(pl.lit(relation)))
    return pl.coalesce(*relations, pl.when(pl.col("position") > 0).then(pl.lit("OpenSea")))


def _estimate_utr5(links: pl.DataFrame) -> pl.DataFrame:
    """Without exons, this keeps the downstream part of a promoter out of the gene body."""
    is_near = pl.col("tss_distance").is_between(0, UTR5_ESTIMATE_BASES - 1)
    label = pl.when(is_near).then(REGION_LABELS.index("5'UTR"))
    return links.with_columns(pl.col("region").fill_null(label))


def _label_downstream_links(tables: AnnotationTables, models: GeneModels) -> pl.DataFrame:
    """Give each link that is downstream of its TSS the regions that its gene's models give."""
    genes = tables["gene"].with_columns(gene_index=pl.int_range(pl.len(), dtype=pl.Int32))
    is_downstream = pl.col("tss_distance") >= 0
    derived = derive_links(tables["probes"], models).filter(is_downstream).join(genes, on="gene")
    labels = derived.select(
        "probe",
        gene="gene_index",
        is_downstream=True,
        region=encode_names(derived["region"], pl.Series(REGION_LABELS)),
    )
    links = tables["links"].drop("region").with_columns(is_downstream=is_downstream)
    keys = ["probe", "gene", "is_downstream"]
    links = links.join(labels.unique().sort(pl.all()), keys, "left", maintain_order="left_right")
    return links.select(tables["links"].columns)
