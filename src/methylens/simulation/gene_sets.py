"""Simulated gene sets: themes of overlapping terms, one of them planted."""

import numpy as np
import pandas as pd

from methylens.runtime.arrays import Array

THEME_COUNT, TERMS_PER_THEME = 12, 6
PLANTED_GENES = 40
"""The planted theme takes at least this many if it can, so that a short signature finds it."""


def simulate_gene_sets(
    genes: pd.Index, planted: pd.Index, rng: np.random.Generator
) -> pd.DataFrame:
    """Terms and their genes. The first theme draws on `planted`, and the others on all genes."""
    size = int(np.clip(len(genes) // 15, 5, 80))
    themes = []
    for theme in range(THEME_COUNT):
        if theme == 0 and len(planted) > 0:
            title, core_genes = (
                "planted theme",
                rng.permutation(planted)[: max(size, PLANTED_GENES)],
            )
        else:
            title, core_genes = f"random theme {theme}", rng.permutation(genes)[:size]
        themes.append(simulate_theme(title, core_genes, genes, rng))
    return pd.concat(themes, ignore_index=True)


def simulate_theme(
    title: str, core_genes: Array | pd.Index, genes: pd.Index, rng: np.random.Generator
) -> pd.DataFrame:
    """Terms that each hold most of `core_genes`, and a few other `genes`."""
    rows = []
    for term in range(TERMS_PER_THEME):
        members = {
            *core_genes[rng.random(len(core_genes)) < 0.8],
            *rng.choice(genes, len(core_genes) // 4),
        }
        rows += [(f"simulated {title}, term {term + 1}", gene) for gene in sorted(members)]
    return pd.DataFrame(rows, columns=["term", "gene"])
