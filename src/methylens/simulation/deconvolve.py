"""Simulated mixtures of cell types, with the reference panel that describes them."""

from functools import partial

import numpy as np
import pandas as pd

from methylens.io.writers import write_table
from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import simulate_array
from methylens.simulation.study import Study

MARKERS_PER_CELL_TYPE = 50
NOISE_SD, PANEL_NOISE_SD = 0.3, 0.15
"""On the M scale."""
_CONCENTRATION = 40


def simulate_deconvolve(
    *,
    probes: int = 3_000,
    samples: int = 60,
    cell_types: int = 6,
    effect: float = 0.7,
    missing: float = 0.005,
    seed: int = 0,
) -> Study:
    """Each sample is a mixture of cell types that differ at their marker probes.

    Cases have exp(`effect`) times the controls' odds of the first cell type, and differ in nothing
    else, so every differential probe is explained by composition. `truth` holds the fractions, and
    `reference.tsv` a noisy measurement of the markers in pure cells.
    """
    check_range(cell_types, "cell_types", 2, 50)
    marker_count = MARKERS_PER_CELL_TYPE * cell_types
    check_range(probes, "probes", marker_count)
    rng = create_rng(seed, "simulate deconvolve")
    array = simulate_array(probes // 15, rng, probes=probes)
    profiles = np.tile(array.probes[["mean"]].to_numpy(), cell_types)
    markers = np.sort(rng.choice(probes, marker_count, replace=False))
    shifts = -np.sign(profiles[markers, 0]) * rng.uniform(3, 6, marker_count)
    profiles[markers, rng.permutation(marker_count) % cell_types] += shifts

    is_case = rng.permutation(samples) % 2 == 1
    weights = np.tile(1 / np.arange(1, cell_types + 1), (samples, 1))
    weights[is_case, 0] *= np.exp(effect)
    fractions = rng.gamma(_CONCENTRATION * weights / weights.sum(axis=1, keepdims=True))
    fractions /= fractions.sum(axis=1, keepdims=True)
    betas = (1 / (1 + np.exp2(-profiles))) @ fractions.T
    m_values = np.log2(betas / (1 - betas)) + rng.normal(0, NOISE_SD, betas.shape)
    methylation = array.convert_to_betas(m_values.astype(np.float32), missing, rng)

    names = [f"type{number + 1}" for number in range(cell_types)]
    panel = 1 / (1 + np.exp2(-rng.normal(profiles[markers], PANEL_NOISE_SD)))
    reference = pd.DataFrame(panel.round(4), array.probes.index[markers], names)
    return Study(
        methylation=methylation,
        samples=pd.DataFrame({"status": np.where(is_case, "case", "control")}, methylation.columns),
        annotation=array.build_manifest(),
        gene_models=array.transcripts,
        truth=pd.DataFrame(fractions, methylation.columns, names),
        files={"reference.tsv": partial(write_table, reference)},
    )
