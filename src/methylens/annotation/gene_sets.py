"""Gene sets from any number of libraries, as one sparse matrix over current gene symbols."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from methylens.annotation.gene_set_formats import GO_TERM, read_members
from methylens.annotation.genes import GeneNames, load_gene_names
from methylens.annotation.ontology import (
    Ontology,
    build_incidence_from_pairs,
    build_incidence_matrix,
    load_ontology,
)
from methylens.annotation.species import check_human
from methylens.config.types import Source
from methylens.io.tables import get_source_name, is_path
from methylens.remote.resources import fetch_resource
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items

_REMOTE_LIBRARIES = {"go": "GO", "kegg": "KEGG"}
_EXTENSIONS = re.compile(r"(\.(gz|zip|bz2|xz|gmt|gaf|txt|tsv|csv|xlsx?|parquet))+$", re.IGNORECASE)


@dataclass(frozen=True, repr=False, eq=False)
class GeneSets:
    """`membership` is a Boolean matrix of `terms` (term, name, library, root) by `genes`.

    GO terms hold the genes of their descendants, and `root` is their branch of GO ("" elsewhere).
    Every term has a gene, and every gene a term. Terms and genes are in order of name.
    """

    terms: pd.DataFrame
    genes: pd.Index
    membership: sparse.csr_array
    names: GeneNames

    def __repr__(self) -> str:
        return f"GeneSets: {len(self.terms):,} terms over {len(self.genes):,} genes"


def load_gene_sets(
    sets: Any, *, ontology: Source | None = None, names: GeneNames | None = None
) -> GeneSets:
    """Load gene sets, to test many lists against them.

    Parameters
    ----------
    sets
        One library or a list of them: paths, dicts of genes, DataFrames, or "go" and "kegg",
        which are downloaded once.
    ontology
        The OBO file that goes with a GAF. Default: download go-basic.obo once.
    names
        The result of `load_gene_names`. Default: NCBI's gene_info for "go" and "kegg", else none.

    Returns
    -------
    GeneSets
        The sets over current gene symbols, to pass as `sets`.
    """
    if isinstance(sets, GeneSets):
        if ontology is not None or (names and names.has_gene_info and names is not sets.names):
            log_event(
                "warning", "the gene sets", "already loaded, so they keep their own gene names"
            )
        return sets
    sources = list(sets) if isinstance(sets, list | tuple) else [sets]
    if sets is None or not sources:
        raise InputError("No gene sets were given. Pass `sets` with a GAF or GMT file, go or kegg.")
    names = names or GeneNames()
    # Fetched first, so that the error when offline names the sets and not gene_info.
    downloads = [fetch_resource(name) for name in map(_get_remote_title, sources) if name]
    if downloads and not names.has_gene_info:
        names = load_gene_names("ncbi")
    read_ontology = functools.cache(lambda: load_ontology(ontology))
    libraries = [
        _load_library(source, title, names, read_ontology, has_ontology=ontology is not None)
        for title, source in _assign_titles(sources).items()
    ]
    return libraries[0] if len(libraries) == 1 else _merge_libraries(libraries)


def resolve_symbols(genes: Iterable[str], names: GeneNames, source: str) -> pd.Series:
    """`names.get_symbols`, except that an ambiguous name is kept and matches only itself."""
    input_names = list(genes)
    if names.has_gene_info:
        check_human(input_names, source)
    resolved = names.get_symbols(input_names, source=source)
    return resolved.where(resolved.notna(), resolved.index.astype(str).to_numpy())


def find_symbols(symbols: pd.Series | pd.Index, genes: pd.Index) -> IntArray:
    """Return the index in `genes` of each of `symbols`, or -1, ignoring letter case."""
    return genes.str.upper().get_indexer(symbols.str.upper())


def _get_remote_title(source: Any) -> str | None:
    return _REMOTE_LIBRARIES.get(os.fspath(source).lower()) if is_path(source) else None


def _assign_titles(sources: list[Any]) -> dict[str, Any]:
    """Give each library a unique title. A file given twice counts once."""
    by_title: dict[str, Any] = {}
    for source in sources:
        if is_path(source) and any(is_path(seen) and seen == source for seen in by_title.values()):
            continue
        stem = _EXTENSIONS.sub("", get_source_name(source, "")) if is_path(source) else "gene sets"
        title = _get_remote_title(source) or stem
        by_title[f"{title} {len(by_title) + 1}" if title in by_title else title] = source
    return by_title


def _load_library(
    source: Any,
    title: str,
    names: GeneNames,
    read_ontology: Callable[[], Ontology],
    *,
    has_ontology: bool,
) -> GeneSets:
    name = get_source_name(source, "gene sets")
    if _get_remote_title(source):
        source = fetch_resource(str(source).lower())
    members = read_members(source)
    input_names = members["gene"].unique().sort().to_list()
    columns, genes = factorize_symbols(resolve_symbols(input_names, names, name))
    members = members.join(pl.DataFrame({"gene": input_names, "column": columns}), "gene")
    terms = members.group_by("term").agg(pl.col("name").max()).sort("term")
    # A GAF needs its ontology; other lists of GO terms may be propagated already.
    is_go = terms["term"].str.contains(GO_TERM).all()
    if is_go and (has_ontology or members["name"].has_nulls()):
        terms, membership = _propagate_terms(members, len(genes), read_ontology(), name)
    else:
        members = members.join(terms.select("term").with_row_index("row"), "term")
        membership = build_incidence_from_pairs(members["row", "column"], (len(terms), len(genes)))
        terms = terms.select(
            "term", name=pl.coalesce(pl.col("name").replace("", None), "term"), root=pl.lit("")
        )
    has_genes, has_terms = membership.sum(axis=1) > 0, membership.sum(axis=0) > 0
    table = terms.filter(has_genes).select("term", "name", pl.lit(title).alias("library"), "root")
    log_event("read", name, f"{len(table):,} gene sets over {has_terms.sum():,} genes")
    membership = membership[has_genes][:, has_terms].sorted_indices()
    return GeneSets(table.to_pandas(), genes[has_terms], membership, names)


def _propagate_terms(
    members: pl.DataFrame, gene_count: int, ontology: Ontology, name: str
) -> tuple[pl.DataFrame, sparse.csr_array]:
    mapped = members.join(ontology.aliases, left_on="term", right_on="alias")
    input_terms = set(members["term"].unique())
    unknown = sorted(input_terms - set(mapped["term"].unique()))
    if 2 * len(unknown) > len(input_terms):
        raise InputError(
            f"The ontology lacks {len(unknown):,} of the {len(input_terms):,} terms in {name}, "
            f"such as {format_examples(unknown)}. Give the complete go-basic.obo, not a slim, as "
            "`ontology`."
        )
    log_items("dropped", name, "terms that are obsolete or not in the ontology", unknown)
    retired = sorted(input_terms.difference(unknown, ontology.terms["term"].to_list()))
    log_items("renamed", name, "retired terms mapped to their successors", retired)
    shape = (len(ontology.terms), gene_count)
    direct = build_incidence_from_pairs(mapped["row", "column"], shape)
    return ontology.terms, ontology.ancestors.T.tocsr() @ direct


def factorize_symbols(symbols: pd.Series) -> tuple[IntArray, pd.Index]:
    """Return each symbol's index among the distinct symbols, ignoring case, and those symbols."""
    indices, _ = pd.factorize(symbols.str.upper(), sort=True)
    first_rows = np.unique(indices, return_index=True)[1]
    return indices, pd.Index(symbols.to_numpy()[first_rows], name="gene")


def _merge_libraries(libraries: list[GeneSets]) -> GeneSets:
    libraries = sorted(libraries, key=lambda library: library.terms["library"].iloc[0])
    symbols = pd.concat(library.genes.to_series() for library in libraries)
    indices, genes = factorize_symbols(symbols)
    ends = np.cumsum([len(library.genes) for library in libraries])
    blocks = [
        library.membership
        @ build_incidence_matrix(np.arange(len(columns)), columns, (len(columns), len(genes)))
        for library, columns in zip(libraries, np.split(indices, ends[:-1]), strict=True)
    ]
    terms = pd.concat([library.terms for library in libraries], ignore_index=True)
    membership = sparse.vstack(blocks, format="csr").sorted_indices()
    return GeneSets(terms, genes, membership, libraries[0].names)
