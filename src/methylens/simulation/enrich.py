"""A simulated list of probes, with one theme of gene sets planted in it and one decoy."""

import numpy as np
import pandas as pd

from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import simulate_array
from methylens.simulation.gene_sets import simulate_gene_sets, simulate_theme
from methylens.simulation.study import Study

SAMPLE_COUNT = 12
PLANTED_FRACTION, DECOY_FRACTION = 0.02, 0.05


def simulate_enrich(
    *, genes: int = 2_000, listed: int = 600, planted: int = 70, seed: int = 0
) -> Study:
    """A list of `listed` random probes, and `planted` more (0: noise) on the genes of one theme.

    A decoy theme holds the genes with the most probes, which only the plain test finds enriched.
    `truth` is the list, and `save` writes it as `probes.txt`. Its probes differ between the
    samples' two groups, `case` and `control`.
    """
    check_range(genes, "genes", 100)
    rng = create_rng(seed, "simulate enrich")
    array = simulate_array(genes, rng)
    gene_by_probe = array.probes["gene"]
    theme_genes = pd.Index(rng.permutation(array.genes)[: round(PLANTED_FRACTION * genes)])
    check_range(listed, "listed", 1, len(gene_by_probe))
    check_range(planted, "planted", 0, gene_by_probe.isin(theme_genes).sum())
    planted_indices = rng.permutation(np.flatnonzero(gene_by_probe.isin(theme_genes)))[:planted]
    rows = np.union1d(planted_indices, rng.permutation(len(gene_by_probe))[:listed])
    truth = gene_by_probe.iloc[rows].reset_index().assign(planted=np.isin(rows, planted_indices))

    m_values, is_case = array.draw_m_values(SAMPLE_COUNT, rng), np.arange(SAMPLE_COUNT) % 2 == 0
    m_values[rows] -= 4 * np.sign(m_values[rows].mean(axis=1, keepdims=True)) * is_case
    betas = array.convert_to_betas(m_values, 0, rng)
    decoy_genes = gene_by_probe.value_counts().index[: round(DECOY_FRACTION * genes)]
    gene_sets = [
        simulate_gene_sets(array.genes, theme_genes, rng),
        simulate_theme("decoy theme of large genes", decoy_genes, array.genes, rng),
    ]
    return Study(
        methylation=betas,
        samples=pd.DataFrame({"group": np.where(is_case, "case", "control")}, betas.columns),
        annotation=array.build_manifest(),
        gene_models=array.transcripts,
        gene_sets=pd.concat(gene_sets, ignore_index=True),
        truth=truth,
        files={"probes.txt": lambda path: truth["probe"].to_csv(path, header=False, index=False)},
    )
