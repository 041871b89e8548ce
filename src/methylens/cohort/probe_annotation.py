"""The annotation columns of a table of probes or regions."""

import re

import numpy as np
import pandas as pd
import polars as pl

from methylens.annotation.genes import load_gene_names
from methylens.annotation.probes import ProbeAnnotation
from methylens.config.types import Source
from methylens.runtime.arrays import IntArray


def get_current_links(annotation: ProbeAnnotation, gene_info: Source | None) -> pd.DataFrame:
    """One row for each probe and gene; with `gene_info`, under the gene's current symbol."""
    links = annotation.get_gene_links()
    if gene_info is None:
        return links
    symbols = load_gene_names(gene_info).get_symbols(
        links["gene"].unique(), source=annotation.source
    )
    links["gene"] = links["gene"].map(symbols).fillna(links["gene"])
    return links.drop_duplicates(["probe", "gene"])


def join_by_row(rows: IntArray, values: pd.Series, row_count: int) -> pd.Series:
    """For each of `row_count` rows, its `values` in order as `A;B`, or an empty string."""
    table = pl.DataFrame({"row": rows, "value": pl.from_pandas(values.astype("str").fillna(""))})
    joined = table.filter(pl.col("row") >= 0).group_by("row").agg(pl.col("value").str.join(";"))
    column = pl.repeat("", row_count, eager=True).scatter(joined["row"], joined["value"])
    return column.to_pandas()


def rank_chromosomes(chrom: pd.Series) -> IntArray:
    """Each chromosome's index in the order 1, 2, ..., 10, ..., X, Y, others; -1 if missing."""

    def build_sort_key(name: str) -> tuple[bool, str]:
        is_primary = re.fullmatch(r"chr(\d+|X|Y)", name) is not None
        return not is_primary, re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)

    codes, names = pd.factorize(chrom)
    order = sorted(range(len(names)), key=lambda index: build_sort_key(names[index]))
    return np.append(np.argsort(order), -1).astype(np.int64)[codes]
