"""The background of a test: its genes, their probes, and the gene sets restricted to them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

from methylens.annotation.gene_sets import (
    GeneSets,
    factorize_symbols,
    find_symbols,
    resolve_symbols,
)
from methylens.annotation.intervals import encode_positions
from methylens.annotation.ontology import build_incidence_from_pairs, build_incidence_matrix
from methylens.annotation.species import check_same_species
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import capture_events, log_event, log_items

MIN_MATCH_FRACTION = 0.5


@dataclass(frozen=True, repr=False, eq=False)
class Universe:
    """The background genes. `membership` is the terms of `sets` by `genes`.

    Where probes are known, `link_weights` is `probes` by `genes`: 1/k for a probe on k genes.
    Where positions are known, `coordinates` orders the genes along the genome.
    """

    sets: GeneSets
    genes: pd.Index
    membership: sparse.csr_array
    probes: pl.Series | None = None
    link_weights: sparse.csr_array | None = None
    coordinates: IntArray | None = None

    def get_probe_weights(self) -> FloatArray | None:
        """Return each gene's number of probes, a probe on k genes counting 1/k."""
        return None if self.link_weights is None else self.link_weights.sum(axis=0)

    def compute_gene_counts(self, gene_mask: BoolArray) -> FloatArray:
        """Return each selected gene's count: below 1 where selected genes share its probes.

        One probe among the protocadherins selects 22 genes, and is still one observation.
        """
        counts = gene_mask.astype(np.float64)
        if self.link_weights is not None:
            links = (self.link_weights[:, gene_mask] > 0).astype(np.float64)
            weights, totals = (1 / np.maximum(links.sum(axis=1), 1)) @ links, links.sum(axis=0)
            counts[gene_mask] = np.divide(weights, totals, out=counts[gene_mask], where=totals > 0)
        return counts

    def get_probe_mask(self, probes: Iterable[str]) -> BoolArray:
        """Return which of the universe's probes are among `probes`."""
        if self.probes is None:
            return np.zeros(0, bool)
        return self.probes.is_in(_to_strings(probes).implode()).to_numpy()

    def get_probe_names(self, probe_mask: BoolArray) -> list[str]:
        return [] if self.probes is None else self.probes.filter(probe_mask).to_list()

    def get_gene_mask(self, genes: Iterable[str], source: str) -> BoolArray:
        """Return which of the universe's genes are among `genes`, by any of their names."""
        symbols = resolve_symbols(genes, self.sets.names, source)
        indices = find_symbols(symbols, self.genes)
        log_items("dropped", source, "genes outside the background", symbols.index[indices < 0])
        return np.bincount(indices[indices >= 0], minlength=len(self.genes)) > 0


def build_probe_universe(
    background: Iterable[str] | None,
    sets: GeneSets,
    links: pd.DataFrame,
    gene_positions: pd.DataFrame | None = None,
) -> Universe:
    """Return the genes of the `background` probes, or of all in `links` (columns probe, gene).

    With `gene_positions` (gene, chrom, position), tests count a run of neighbouring genes once.
    """
    pairs = _get_pairs(links)
    if background is not None:
        pairs = pairs.filter(pl.col("probe").is_in(_to_strings(background).implode()))
    if pairs.is_empty():
        raise InputError(
            "No probe of the background lies on a gene of the annotation. Check that the two are "
            "of one platform, and that the annotation names genes."
        )
    probes, genes, weights = _build_link_weights(pairs, sets)
    coordinates = _locate_genes(genes, sets, gene_positions)
    return Universe(sets, genes, restrict_gene_sets(sets, genes), probes, weights, coordinates)


def build_gene_universe(
    background: Iterable[str],
    sets: GeneSets,
    links: pd.DataFrame | None = None,
    gene_positions: pd.DataFrame | None = None,
) -> Universe:
    """Return the `background` genes, with their `links` and positions as for probes."""
    _, genes = factorize_symbols(resolve_symbols(background, sets.names, "the background"))
    membership = restrict_gene_sets(sets, genes)
    coordinates = _locate_genes(genes, sets, gene_positions)
    if links is None:
        return Universe(sets, genes, membership, coordinates=coordinates)
    probes, linked_genes, weights = _build_link_weights(_get_pairs(links), sets)
    indices = find_symbols(genes, linked_genes)
    log_items("matched", "the background", "genes without a probe", genes[indices < 0])
    return Universe(sets, genes, membership, probes, _take_columns(weights, indices), coordinates)


def restrict_gene_sets(sets: GeneSets, genes: pd.Index) -> sparse.csr_array:
    """Return the sets' members among `genes` (current symbols). Each library must have some."""
    check_same_species(sets.genes, "the gene sets", genes, "the background")
    indices = find_symbols(genes, sets.genes)
    membership = _take_columns(sets.membership, indices)
    sizes = pd.Series(np.diff(membership.indptr)).groupby(sets.terms["library"].to_numpy()).sum()
    hint = "" if sets.names.has_gene_info else "give `gene_info` to match other identifiers; "
    for library in sizes.index[sizes == 0]:
        members = sets.membership[sets.terms["library"].eq(library).argmax()].nonzero()[-1]
        raise InputError(
            f"No gene of {library} ({format_examples(sets.genes[members])}) is in the background "
            f"({format_examples(genes)}). Check that both are of one species; {hint}or choose "
            "other gene sets."
        )
    match_count, max_count = int((indices >= 0).sum()), min(len(genes), len(sets.genes))
    message = f"{match_count:,} of {len(genes):,} genes are in a gene set"
    if match_count < max_count and not sets.names.has_gene_info:
        message += "; `gene_info` would also match old symbols and other identifiers"
    is_poor_match = match_count < MIN_MATCH_FRACTION * max_count
    log_event("warning" if is_poor_match else "matched", "the background", message)
    return membership


def _locate_genes(
    genes: pd.Index, sets: GeneSets, positions: pd.DataFrame | None
) -> IntArray | None:
    if positions is None or positions.empty:
        return None
    names = pd.Index(positions["gene"], dtype=object)
    indices = find_symbols(names, genes)
    # The same renames are logged where the background is read.
    with capture_events():
        symbols = sets.names.get_symbols(names[indices < 0], source="the annotation")
    indices[indices < 0] = find_symbols(symbols.fillna(""), genes)
    coordinates = np.full(len(genes), -1)
    np.maximum.at(coordinates, indices[indices >= 0], encode_positions(positions)[indices >= 0])
    return coordinates


def _take_columns(matrix: sparse.csr_array, indices: IntArray) -> sparse.csr_array:
    """Return the columns at `indices`, and an empty one for each -1."""
    valid = np.flatnonzero(indices >= 0)
    return matrix @ build_incidence_matrix(indices[valid], valid, (matrix.shape[1], len(indices)))


def _to_strings(names: Iterable[str]) -> pl.Series:
    column = names if isinstance(names, pd.Series | pd.Index) else pd.Series(list(names))
    return pl.Series(pa.array(column, from_pandas=True)).cast(pl.String)


def _get_pairs(links: pd.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({name: _to_strings(links[name]) for name in ("probe", "gene")}).drop_nulls()


def _build_link_weights(
    pairs: pl.DataFrame, sets: GeneSets
) -> tuple[pl.Series, pd.Index, sparse.csr_array]:
    names = pairs["gene"].unique().sort()
    symbols = resolve_symbols(names.to_list(), sets.names, "the annotation")
    columns, genes = factorize_symbols(symbols)
    pairs = (pairs if pairs["probe"].is_sorted() else pairs.sort("probe")).with_columns(
        row=pl.col("probe").rle_id(), column=pl.col("gene").replace_strict(names, columns)
    )
    probes = pairs["probe"].filter(pairs["row"].diff().fill_null(1) > 0)
    links = build_incidence_from_pairs(pairs["row", "column"], (len(probes), len(genes)))
    counts = np.diff(links.indptr)
    weights = (np.repeat(1 / counts, counts), links.indices, links.indptr)
    return probes, genes, sparse.csr_array(weights, shape=links.shape)
