"""NCBI's gene_info table, reduced to one look-up from any name to the current symbol."""

import pandas as pd
import polars as pl

from methylens.annotation.species import HUMAN_TAXON, create_species_error
from methylens.config.types import Source
from methylens.data.columns import find_column
from methylens.io.files import resolve_path
from methylens.io.table_cache import load_cached_tables
from methylens.io.tables import get_source_name, is_path, read_table
from methylens.runtime.errors import InputError, format_examples

_DESCRIPTION = "gene_info table"
_COLUMNS = {
    "taxon": "tax_id",
    "entrez": "GeneID",
    "symbol": "Symbol",
    "synonyms": "Synonyms",
    "references": "dbXrefs",
    "official": "Symbol_from_nomenclature_authority",
}


def read_gene_info(source: Source) -> dict[str, str]:
    """Map each upper-case name to its current symbol, or to several joined by `|`."""
    if is_path(source):
        table = load_cached_tables(resolve_path(source), "gene-info-1", _parse_gene_info)["names"]
    else:
        table = _parse_gene_info(source)["names"]
    return dict(zip(table["name"].to_list(), table["symbol"].to_list(), strict=True))


def _parse_gene_info(source: Source) -> dict[str, pl.DataFrame]:
    label = get_source_name(source, _DESCRIPTION)
    genes = _select_human_genes(
        read_table(source, _DESCRIPTION, header_words=_COLUMNS.values()), label
    )
    # In order of priority: a current symbol is never read as another gene's old one.
    identifier_lists = [
        pl.col("current").str.split("|"),
        pl.col("entrez").str.split("|"),
        pl.col("references").str.extract_all(r"ENSG\d{11}|HGNC:\d+"),
        pl.col("symbol").str.split("|"),
        pl.col("synonyms").str.split("|"),
    ]
    names = pl.concat(
        genes.select(name=identifiers, symbol="current", priority=pl.lit(priority)).explode("name")
        for priority, identifiers in enumerate(identifier_lists)
    )
    names = names.with_columns(pl.col("name").str.to_uppercase()).drop_nulls().unique()
    preferred = names.filter(pl.col("priority") == pl.col("priority").min().over("name"))
    joined = preferred.sort("symbol").group_by("name").agg("symbol")
    return {"names": joined.with_columns(pl.col("symbol").list.join("|"))}


def _select_human_genes(table: pd.DataFrame, label: str) -> pl.DataFrame:
    columns = {key: find_column(table, header) for key, header in _COLUMNS.items()}
    if not (columns["entrez"] and columns["symbol"]) or table.empty:
        raise InputError(
            f"{label} is not NCBI's gene_info: it needs rows under the columns GeneID and "
            f"Symbol, and has {format_examples(table.columns)}. Give Homo_sapiens.gene_info.gz, "
            "or `ncbi`."
        )
    values = {key: table[column] if column else "" for key, column in columns.items()}
    genes = pl.from_pandas(pd.DataFrame(values)).with_columns(pl.all().replace(["", "-"], None))
    genes = genes.with_columns(pl.col("taxon", "entrez").str.strip_suffix(".0"))
    human = genes.filter(pl.col("taxon").fill_null(HUMAN_TAXON) == HUMAN_TAXON)
    if human.is_empty():
        raise create_species_error(label, genes["taxon"][0], "Homo_sapiens.gene_info.gz")
    return human.with_columns(current=pl.coalesce("official", "symbol"))
