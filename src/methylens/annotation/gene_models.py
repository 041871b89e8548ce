"""Gene models from GTF, GFF3, genePred (refFlat, refGene) or BED12."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import polars as pl

from methylens.annotation.builds import normalize_chromosomes, parse_build, resolve_build
from methylens.annotation.gtf import read_gtf
from methylens.annotation.records import get_field, parse_integer, raise_if_any_row, to_records
from methylens.config.types import Source
from methylens.io.files import is_workbook, iterate_line_blocks, read_prefix, resolve_path
from methylens.io.table_cache import load_cached_tables
from methylens.io.tables import get_source_name, is_path, read_table
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event, log_items

_DESCRIPTION = "gene models"
PREFIX_BYTES = 1 << 16
STRANDS = ("+", "-")
COLUMNS = ("transcript", "gene", "chrom", "strand", "start", "end", "cds_start", "cds_end")
FORMAT_HINT = "Give a GTF, GFF3, genePred (refFlat, refGene) or BED12 file."
_GTF_ROW = re.compile(r"^(?:[^\t\n]*\t){3}\d+\t\d+\t[^\t\n]*\t[-+.?]\t[012.]\t([^\n]*)", re.M)


@dataclass(frozen=True, eq=False)
class GeneModels:
    """Transcripts and their exons, 0-based and half-open.

    `transcripts` has transcript, gene, chrom, strand, start, end, cds_start and cds_end (equal if
    it codes for no protein), in order of gene and transcript. `exons` has row (the transcript's row
    number), start and end, in order of row and start.
    """

    transcripts: pd.DataFrame
    exons: pd.DataFrame
    build: str | None
    source: str

    def get_gene_positions(self) -> pd.DataFrame:
        """Return gene, chrom and position: the midpoint of each gene's first transcript."""
        # Sorted by name, a primary chromosome precedes its alternative haplotypes.
        rows = self.transcripts.sort_values(["gene", "chrom"]).drop_duplicates("gene")
        return rows[["gene", "chrom"]].assign(position=(rows["start"] + rows["end"]) // 2 + 1)


def load_gene_models(source: Source) -> GeneModels:
    """Read gene models from a file, or from a DataFrame whose columns are in a file's order."""
    if isinstance(source, GeneModels):
        return source
    label, prefix = get_source_name(source, _DESCRIPTION), _read_text_prefix(source)
    if is_path(source):
        tables = load_cached_tables(resolve_path(source), "gene-models-3", _parse_gene_models)
    else:
        tables = _parse_gene_models(source)
    transcripts = tables["transcripts"]
    comments = " ".join(re.findall(r"^#.*", prefix, re.M))
    build = resolve_build(transcripts, "end", parse_build(comments) or parse_build(label), label)
    counts = f"{len(transcripts):,} transcripts of {transcripts['gene'].n_unique():,} genes"
    log_event("read", label, f"{counts}, on {build or 'an unknown build'}")
    return GeneModels(transcripts.to_pandas(), tables["exons"].to_pandas(), build, label)


def _read_text_prefix(source: Source) -> str:
    """Return the start of a text file; empty for a workbook, Parquet or a DataFrame."""
    if not is_path(source) or is_workbook(magic := read_prefix(source)) or magic[:4] == b"PAR1":
        return ""
    return next(iterate_line_blocks(source), b"")[:PREFIX_BYTES].decode("utf-8", "replace")


def _parse_gene_models(source: Source) -> dict[str, pl.DataFrame]:
    label = get_source_name(source, _DESCRIPTION)
    if is_path(source) and (row := _GTF_ROW.search(_read_text_prefix(source))):
        return _split_transcripts(
            read_gtf(Path(source), gff3=bool(re.match(r"\w+=", row[1]))), label
        )
    records = to_records(read_table(source, _DESCRIPTION, header=False), label)
    return _split_transcripts(_parse_records(records, label), label)


def _parse_records(records: pl.DataFrame, source: str) -> pl.DataFrame:
    """Parse genePred or BED12, told apart by the index of the strand column."""
    strand_index = (
        pl.col("fields").list.eval(pl.element().is_in(list(STRANDS)).arg_true()).list.first()
    )
    strand_indices = records.select(strand_index).to_series()
    index = strand_indices.drop_nulls().mode().min()
    if index not in (2, 3, 5):
        raise InputError(f"{source} does not hold gene models: no column of strands. {FORMAT_HINT}")
    return records.select(
        "line_number",
        **(_get_bed12_columns() if index == 5 else _get_genepred_columns(records, index == 3)),
    )


def _parse_integer_list(index: int) -> pl.Expr:
    return (
        get_field(index)
        .str.strip_chars_end(",")
        .str.split(",")
        .list.eval(parse_integer(pl.element()))
    )


def _get_bed12_columns() -> dict[str, pl.Expr]:
    bounds = {"start": 1, "end": 2, "cds_start": 6, "cds_end": 7}
    starts = _parse_integer_list(11) + parse_integer(get_field(1))
    sizes = _parse_integer_list(10)
    return {
        "transcript": get_field(3),
        "gene": get_field(3),
        "chrom": get_field(0),
        "strand": get_field(5),
        **{name: parse_integer(get_field(index)) for name, index in bounds.items()},
        "exon_starts": starts,
        "exon_ends": starts + pl.when(sizes.list.len() == starts.list.len()).then(sizes),
    }


def _get_genepred_columns(records: pl.DataFrame, has_leading_column: bool) -> dict[str, pl.Expr]:
    """refFlat puts the gene first. refGene puts an index there, and the gene after the score."""
    offset = int(has_leading_column)
    is_extended = records.select((parse_integer(get_field(offset + 10)).is_not_null()).all()).item()
    gene = get_field(offset + 11) if is_extended else get_field(0)
    bounds = ("start", "end", "cds_start", "cds_end")
    return {
        "transcript": get_field(offset),
        "gene": gene,
        "chrom": get_field(offset + 1),
        "strand": get_field(offset + 2),
        **{name: parse_integer(get_field(offset + 3 + index)) for index, name in enumerate(bounds)},
        "exon_starts": _parse_integer_list(offset + 8),
        "exon_ends": _parse_integer_list(offset + 9),
    }


def _split_transcripts(table: pl.DataFrame, source: str) -> dict[str, pl.DataFrame]:
    """Validate genePred's columns, and split them into transcripts and exons."""
    is_unstranded = pl.col("strand").is_in([".", "?"]).fill_null(False)
    log_items(
        "dropped", source, "transcripts with no strand", table.filter(is_unstranded)["transcript"]
    )
    table = table.filter(~is_unstranded)
    starts, ends = pl.col("exon_starts").list, pl.col("exon_ends").list
    is_valid = pl.all_horizontal(
        pl.col("strand").is_in(list(STRANDS)),
        pl.col("start") >= 0,
        pl.col("start") < pl.col("end"),
        pl.col("cds_start") <= pl.col("cds_end"),
        starts.len() == starts.drop_nulls().list.len(),
        starts.len() == ends.drop_nulls().list.len(),
        starts.min() == pl.col("start"),
        ends.max() == pl.col("end"),
    )
    raise_if_any_row(
        table.filter(~is_valid.fill_null(False)),
        source,
        "is not a complete transcript with a strand, coordinates and exons that span it",
        f"{FORMAT_HINT} A spreadsheet may have changed the lists of exons.",
    )
    if table.is_empty():
        raise InputError(f"{source} holds no transcripts with exons. {FORMAT_HINT}")
    table = (
        table.drop("line_number")
        .with_columns(
            normalize_chromosomes(table["chrom"]),
            gene=pl.col("gene").replace("", None).fill_null(pl.col("transcript")),
        )
        .unique()
        .sort("gene", *(column for column in COLUMNS if column != "gene"), "exon_starts")
    )
    exons = table.select(row=pl.int_range(pl.len()), start="exon_starts", end="exon_ends").explode(
        "start", "end"
    )
    return {"transcripts": table.select(COLUMNS), "exons": exons.sort("row", "start")}
