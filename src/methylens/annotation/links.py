"""Links from probes to transcripts, with their regions, derived from gene models."""

from collections.abc import Callable

import numpy as np
import polars as pl

from methylens.annotation.gene_models import GeneModels
from methylens.annotation.intervals import find_overlaps
from methylens.runtime.provenance import log_event, log_items

REGION_LABELS = ("TSS1500", "TSS200", "5'UTR", "1stExon", "Body", "3'UTR")
"""Illumina's labels, most upstream first."""
PROMOTER_BASES, CORE_PROMOTER_BASES = 1500, 200

LINK_SCHEMA = pl.Schema(
    {
        "probe": pl.Int32,
        "gene": pl.String,
        "transcript": pl.String,
        "region": pl.String,
        "tss_distance": pl.Int64,
    }
)
"""Links name a probe by its row in the table of probes, which joins and sorts many times faster."""


def derive_links(probes: pl.DataFrame, models: GeneModels) -> pl.DataFrame:
    """Link each probe to every transcript that it lies on, or at most 1,500 bases upstream of.

    As in Illumina's manifests, 5'UTR and 3'UTR include their introns, a transcript that codes for
    no protein has neither, and a probe can be in both 1stExon and 5'UTR.
    """
    transcripts = get_transcription_starts(models)
    is_forward = pl.col("strand") == "+"
    windows = transcripts.select(
        "chrom",
        start=pl.col("start") - PROMOTER_BASES * is_forward,
        end=pl.col("end") + PROMOTER_BASES * ~is_forward,
    )
    probe_indices, transcript_indices = find_overlaps(
        probes.select("chrom", "position").to_pandas(), windows.to_pandas()
    )
    cds_bounds = [_get_tss_distance(pl.col("cds_start")), _get_tss_distance(pl.col("cds_end") - 1)]
    geometry = transcripts.select(
        *("gene", "transcript", "sign", "tss", "first_exon"),
        coding=pl.col("cds_start") < pl.col("cds_end"),
        cds_first=pl.min_horizontal(cds_bounds),
        cds_last=pl.max_horizontal(cds_bounds),
    )
    pairs = geometry[transcript_indices].with_columns(
        probes["position"][probe_indices], probe=pl.Series(probe_indices, dtype=pl.Int32)
    )
    pairs = pairs.with_columns(tss_distance=_get_tss_distance(pl.col("position") - 1))
    distance, is_coding = pl.col("tss_distance"), pl.col("coding")
    in_first_exon = is_coding & distance.is_between(0, pl.col("first_exon") - 1)
    region = (
        pl.when(distance < 0)
        .then(label_upstream_distance(distance))
        .when(is_coding & (distance < pl.col("cds_first")))
        .then(pl.lit("5'UTR"))
        .when(is_coding & (distance > pl.col("cds_last")))
        .then(pl.lit("3'UTR"))
        .when(~in_first_exon)
        .then(pl.lit("Body"))
    )
    labelled = [
        pairs.with_columns(region=region).drop_nulls("region"),
        pairs.filter(in_first_exon).with_columns(region=pl.lit("1stExon")),
    ]
    return pl.concat(table.select(LINK_SCHEMA.names()) for table in labelled)


def label_upstream_distance(distance: pl.Expr, encode: Callable[[str], object] = str) -> pl.Expr:
    """TSS200 or TSS1500 for a negative distance; null beyond them."""
    return (
        pl.when(distance.is_between(-CORE_PROMOTER_BASES, -1))
        .then(pl.lit(encode("TSS200")))
        .when(distance.is_between(-PROMOTER_BASES, -1))
        .then(pl.lit(encode("TSS1500")))
    )


def complete_links(links: pl.DataFrame, probes: pl.DataFrame, models: GeneModels) -> pl.DataFrame:
    """Fill in the distances and regions that a manifest lacks. Its genes are kept.

    A link takes its own transcript where the models have it. Otherwise it takes, among its gene's
    transcripts, the nearest start of those that give the link's region, or failing that of all.
    """
    derived = derive_links(probes, models)
    links = links.with_row_index("link")
    links = links.join(_match_model_genes(links, derived, models), on="gene", how="left")
    model_links = derived.rename(
        {"gene": "model_gene", "region": "model_region", "tss_distance": "distance"}
    )
    columns = ["link", "region", "model_region", "distance"]
    by_name = links.drop_nulls("transcript")
    if len(by_name):
        by_name, model_links = (
            table.with_columns(_get_accession()) for table in (by_name, model_links)
        )
    by_name = by_name.join(model_links, on=["probe", "transcript"]).select(columns)
    unmatched = links.join(by_name, on="link", how="anti")
    by_gene = unmatched.join(model_links, on=["probe", "model_gene"]).select(columns)
    by_start = _link_outside_probes(
        unmatched.join(by_gene, on="link", how="anti"), probes, models
    ).select(columns)
    candidates = pl.concat([by_name, by_gene, by_start])
    is_other_region = pl.col("region").ne_missing(pl.col("model_region"))
    distance = pl.col("distance")
    # One integer sorts several times faster than its four parts: link, then region, then distance.
    priority = (is_other_region * (1 << 32) + 2 * distance.abs() + (distance > 0)) * 8
    priority += (
        pl.col("model_region").cast(pl.Enum(sorted(REGION_LABELS))).to_physical().fill_null(0)
    )
    best = candidates.sort(pl.col("link").cast(pl.Int64) * (1 << 36) + priority)
    best = best.filter(pl.col("link").ne_missing(pl.col("link").shift())).drop("region")
    filled = links.join(best, on="link", how="left").with_columns(
        pl.col("region").fill_null(pl.col("model_region")),
        pl.col("tss_distance").fill_null(pl.col("distance")),
    )
    unmodelled_genes = (
        filled.group_by("gene").agg(pl.count("tss_distance")).filter(tss_distance=0)["gene"]
    )
    log_items(
        "dropped", models.source, "genes with no model, so no TSS distance", unmodelled_genes.sort()
    )
    return filled.select(LINK_SCHEMA.names())


def _match_model_genes(
    links: pl.DataFrame, derived: pl.DataFrame, models: GeneModels
) -> pl.DataFrame:
    """The models' name for each gene of a manifest.

    Many symbols have changed since the manifests were made, and BED12 has none. Such a gene is the
    one, not named in the manifest, that puts most of its probes in the same regions.
    """
    genes = links.select("gene").unique()
    shared_genes = genes.filter(
        pl.col("gene").is_in(pl.Series(models.transcripts["gene"]).implode())
    )
    manifest_only = (
        links.join(shared_genes, on="gene", how="anti").select("gene", "probe", "region").unique()
    )
    models_only = derived.join(shared_genes, on="gene", how="anti").select(
        "probe", "region", model_gene="gene"
    )
    renamed = (
        manifest_only.with_columns(labels=pl.len().over("gene"))
        .join(models_only.unique(), on=["probe", "region"])
        .group_by("gene", "model_gene")
        .agg(fraction=pl.len() / pl.first("labels"))
        .filter(pl.col("fraction") > 0.5)
        .sort("gene", -pl.col("fraction"), "model_gene")
        .unique("gene", keep="first", maintain_order=True)
        .drop("fraction")
    )
    if len(renamed):
        message = f"genes matched by coordinates, under another name: {len(renamed):,}"
        log_event("matched", models.source, message, (f"{a} -> {b}" for a, b in renamed.rows()))
    return pl.concat([shared_genes.with_columns(model_gene="gene"), renamed])


def _link_outside_probes(
    links: pl.DataFrame, probes: pl.DataFrame, models: GeneModels
) -> pl.DataFrame:
    """Return TSS distances for probes that lie outside every model of their manifest gene."""
    starts = (
        get_transcription_starts(models).select("chrom", "sign", "tss", model_gene="gene").unique()
    )
    return (
        links.with_columns(probes["chrom", "position"][links["probe"]])
        .drop_nulls("position")
        .join(starts, on=["model_gene", "chrom"])
        .with_columns(
            model_region=pl.lit(None, pl.String), distance=_get_tss_distance(pl.col("position") - 1)
        )
    )


def get_transcription_starts(models: GeneModels) -> pl.DataFrame:
    """Return the transcripts with the strand's sign, tss (0-based) and first exon's length."""
    table = pl.from_pandas(models.transcripts)
    lengths = (models.exons["end"] - models.exons["start"]).groupby(models.exons["row"])
    is_forward = table["strand"] == "+"
    return table.with_columns(
        sign=2 * is_forward.cast(pl.Int8) - 1,
        tss=pl.when(is_forward).then("start").otherwise(pl.col("end") - 1),
        first_exon=np.where(is_forward, lengths.first(), lengths.last()),
    )


def _get_tss_distance(offset: pl.Expr) -> pl.Expr:
    """Return the signed distance from the TSS in bases, negative upstream."""
    return (offset - pl.col("tss")) * pl.col("sign")


def _get_accession() -> pl.Expr:
    return pl.col("transcript").str.replace(r"\.\d+(_\d+)?$", "")
