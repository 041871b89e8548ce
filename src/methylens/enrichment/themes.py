"""Themes: groups of terms that are enriched through largely the same genes."""

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.runtime.arrays import IntArray

MIN_COSINE = 0.5
COLUMNS = ["theme", "term", "name", "library", "size", "overlap", "fold", "p", "log10_p", "q"]


def find_leading_terms(membership: sparse.csr_array) -> IntArray:
    """For each row of terms x listed genes, best first, the row that leads its theme.

    The best term without a theme leads the next, and takes all such terms whose cosine with it,
    shared / sqrt(a b), is at least 0.5. Every member resembles its leader, so themes do not chain.
    """
    counts = membership.astype(np.float64)
    by_gene = counts.T.tocsr()
    sizes = np.diff(counts.indptr).astype(np.float64)
    leaders = np.full(len(sizes), -1)
    for row in range(len(sizes)):
        if leaders[row] < 0:
            genes = counts.indices[counts.indptr[row] : counts.indptr[row + 1]]
            shared = np.bincount(by_gene[genes].indices, minlength=len(sizes))
            leaders[(leaders < 0) & (shared**2 >= MIN_COSINE**2 * sizes * sizes[row])] = row
    return leaders


def build_theme_table(terms: pd.DataFrame) -> pd.DataFrame:
    """One row a theme: its best term, and the names of the others."""
    themed = terms[terms["theme"].notna()]
    names = themed.groupby("theme")["name"]
    best = themed.drop_duplicates("theme")
    return (
        best[COLUMNS]
        .assign(
            n_terms=names.size().to_numpy(),
            other_terms=["; ".join(group.iloc[1:]) for _, group in names],
            genes=best["genes"],
        )
        .reset_index(drop=True)
    )
