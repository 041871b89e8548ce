"""Transcripts from GTF and GFF3."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from methylens.annotation.records import parse_integer, raise_if_any_row
from methylens.io.files import iterate_line_blocks

# GTF excludes the stop codon from the CDS, and genePred includes it.
CODING_FEATURES = ("CDS", "start_codon", "stop_codon")
FIELDS = ("chrom", "program", "feature", "start", "end", "score", "strand", "frame", "attributes")


def read_gtf(path: Path, *, gff3: bool) -> pl.DataFrame:
    """Return one row for each transcript, in genePred's columns."""
    features = pl.concat(
        _parse_features(lines, path.name, gff3) for lines in _iterate_numbered_lines(path)
    )
    children = features.filter(pl.col("feature").is_in(["exon", *CODING_FEATURES]))
    if gff3:
        children = _resolve_parents(children, features)
    raise_if_any_row(
        children.filter(pl.col("transcript").is_null()),
        path.name,
        "names no transcript",
        "Give each exon and CDS a transcript_id (GTF) or a Parent (GFF3).",
    )
    is_exon = pl.col("feature") == "exon"
    return (
        children.sort("start")
        .group_by("transcript", "chrom", "strand")
        .agg(
            pl.min("line_number"),
            pl.min("gene"),
            pl.min("start"),
            pl.max("end"),
            cds_start=pl.col("start").filter(~is_exon).min(),
            cds_end=pl.col("end").filter(~is_exon).max(),
            exon_starts=pl.col("start").filter(is_exon),
            exon_ends=pl.col("end").filter(is_exon),
        )
        .filter(pl.col("exon_starts").list.len() > 0)
        .with_columns(pl.col("cds_start", "cds_end").fill_null(pl.col("end")))
    )


def _iterate_numbered_lines(path: Path) -> Iterator[pl.DataFrame]:
    """Yield blocks of numbered lines: a whole-genome GTF is over a gigabyte of text."""
    line_count = 0
    for block in iterate_line_blocks(path):
        text = pl.Series("text", block.decode("utf-8", "replace").splitlines(), pl.String)
        yield text.to_frame().with_row_index("line_number", line_count + 1)
        line_count += len(text)


def _parse_features(lines: pl.DataFrame, source: str, gff3: bool) -> pl.DataFrame:
    fields = pl.col("text").str.splitn("\t", len(FIELDS)).struct.rename_fields(FIELDS)
    table = (
        lines.filter(~pl.col("text").str.contains(r"^(#|track\s|browser\s|\s*$)"))
        .select("line_number", fields)
        .unnest("text")
        .with_columns(start=parse_integer(pl.col("start")) - 1, end=parse_integer(pl.col("end")))
    )
    raise_if_any_row(
        table.filter(pl.any_horizontal(pl.col("start", "end", "attributes").is_null())),
        source,
        "lacks an integer start and end, or some of GTF's nine columns",
        "If the file is truncated, download it again.",
    )
    extract = partial(_extract_attribute, gff3=gff3)
    gene_keys = ("gene_name", "gene") if gff3 else ("gene_name", "gene", "gene_id")
    names = {"gene": pl.coalesce(map(extract, gene_keys)), "transcript": extract("transcript_id")}
    if gff3:
        names |= {key.lower(): extract(key) for key in ("ID", "Parent", "Name", "gene_id")}
    return table.select("line_number", "chrom", "feature", "start", "end", "strand", **names)


def _extract_attribute(key: str, gff3: bool) -> pl.Expr:
    value = "=([^;]+)" if gff3 else r' +"*([^";]+)'
    return pl.col("attributes").str.extract(rf'(?:^"?|;) *{key}{value}')


def _resolve_parents(children: pl.DataFrame, features: pl.DataFrame) -> pl.DataFrame:
    """GFF3 names an exon's transcript on its parent, and its gene there or on the grandparent."""
    parents = features.drop_nulls("id").unique("id", keep="first")
    # Ensembl prefixes each ID with its type, and gives many genes no Name.
    plain_id = pl.col("id").str.replace("^(gene|transcript):", "")
    genes = parents.select(parent="id", gene_name=pl.coalesce("gene", "name", "gene_id", plain_id))
    transcripts = parents.join(genes, on="parent", how="left").select(
        parent="id",
        transcript=pl.coalesce("transcript", plain_id),
        gene=pl.coalesce("gene", "gene_name", "gene_id", "name"),
    )
    return (
        children.drop("transcript", "gene")
        .with_columns(pl.col("parent").str.split(","))
        .explode("parent")
        .join(transcripts, on="parent", how="left")
        .with_columns(pl.col("transcript").fill_null(pl.col("parent")))
    )
