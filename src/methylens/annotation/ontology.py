"""The Gene Ontology from an OBO file: names, roots, retired identifiers and ancestors."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from methylens.config.types import Source
from methylens.io.files import read_text, resolve_path
from methylens.io.table_cache import load_cached_tables
from methylens.remote.resources import fetch_resource
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, format_examples

_LINE = re.compile(
    r"^(?:\[(\w+)\]|(id|name|namespace|alt_id|is_a|is_obsolete|replaced_by):[ \t]*(.*)"
    r"|relationship:[ \t]*part_of[ \t]+(.*))",
    re.MULTILINE,
)


@dataclass(frozen=True, repr=False, eq=False)
class Ontology:
    """The terms of an ontology and their hierarchy.

    `terms` has the columns term, name and root. `aliases` (alias, row) maps every identifier,
    current or retired, to a row of `terms`. `ancestors` is terms x terms, with a true diagonal.
    """

    terms: pl.DataFrame
    aliases: pl.DataFrame
    ancestors: sparse.csr_array


def build_incidence_matrix(
    rows: IntArray, columns: IntArray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return a Boolean matrix that is true at each pair. Pairs may repeat."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def build_incidence_from_pairs(pairs: pl.DataFrame, shape: tuple[int, int]) -> sparse.csr_array:
    """`build_incidence_matrix` from a table of two columns."""
    rows, columns = pairs.to_numpy().T
    return build_incidence_matrix(rows, columns, shape)


def load_ontology(source: Source | None) -> Ontology:
    """Read an OBO file, following is_a and part_of. None fetches go-basic.obo once."""
    if source is None:
        source = fetch_resource("ontology")
    tables = load_cached_tables(resolve_path(source), "ontology-1", _parse_obo)
    term_count = len(tables["terms"])
    ancestors = build_incidence_from_pairs(tables["ancestors"], (term_count, term_count))
    return Ontology(tables["terms"], tables["aliases"], ancestors)


def _parse_obo(path: Path) -> dict[str, pl.DataFrame]:
    tags = _read_tags(path)

    def get_values(tag: str) -> pl.DataFrame:
        return tags.filter(tag=tag).select("term", pl.col("value").alias(tag))

    terms = get_values("id").join(
        get_values("is_obsolete").filter(is_obsolete="true"), "term", how="anti"
    )
    for tag in ("name", "namespace"):
        terms = terms.join(get_values(tag), "term", how="left")
    terms = terms.unique("term", keep="first").sort("term")
    terms = terms.select("term", name=pl.coalesce("name", "term"), root=pl.col("namespace"))
    if terms.is_empty():
        raise InputError(
            f"{path.name} holds no [Term], so it is not an ontology. Give go-basic.obo."
        )
    rows = terms.select(alias="term").with_row_index("row")
    merged = get_values("alt_id").join(rows, left_on="term", right_on="alias")
    replaced = get_values("replaced_by").join(rows, left_on="replaced_by", right_on="alias")
    aliases = pl.concat(
        [rows, merged.select("row", alias="alt_id"), replaced.select("row", alias="term")]
    ).unique(maintain_order=True)
    edges = get_values("is_a").join(rows, left_on="term", right_on="alias")
    undefined = edges.join(get_values("id"), left_on="is_a", right_on="id", how="anti")
    if not undefined.is_empty():
        raise InputError(
            f"{path.name} is truncated or incomplete: it names the parent terms "
            f"{format_examples(undefined['is_a'].unique().sort())} and never defines them. "
            "Download it again."
        )
    edges = edges.join(aliases, left_on="is_a", right_on="alias")
    links = build_incidence_from_pairs(edges["row", "row_right"], (len(terms), len(terms)))
    descendants, ancestor_indices = _compute_transitive_closure(links).nonzero()
    ancestors = pl.DataFrame({"term": descendants, "ancestor": ancestor_indices})
    return {"terms": terms.fill_null(""), "aliases": aliases, "ancestors": ancestors}


def _read_tags(path: Path) -> pl.DataFrame:
    """Return the term, tag and value of each relevant line. A part_of is tagged is_a."""
    rows, in_term, term = [], False, ""
    for stanza, tag, value, part_of in _LINE.findall(read_text(path)):
        if stanza:
            in_term = stanza == "Term"
        elif in_term:
            # Identifiers may be followed by a comment or by qualifiers.
            value = value.strip() if tag == "name" else (value or part_of).partition(" ")[0]
            term = value if tag == "id" else term
            rows.append((term, tag or "is_a", value))
    return pl.from_pandas(pd.DataFrame(rows, columns=["term", "tag", "value"], dtype="string"))


def _compute_transitive_closure(links: sparse.csr_array) -> sparse.csr_array:
    """Return the reflexive transitive closure of `links`, which may have cycles."""
    step = links + sparse.eye_array(links.shape[0], dtype=bool, format="csr")
    reached = step
    while (extended := step @ reached).nnz > reached.nnz:
        reached = extended
    return reached
