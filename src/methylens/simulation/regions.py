"""Simulated cases and controls that differ in runs of neighbouring probes."""

import numpy as np
import pandas as pd

from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import simulate_array
from methylens.simulation.study import Study

MAX_GAP = 500


def simulate_regions(
    *,
    probes: int = 6_000,
    samples: int = 30,
    regions: int = 20,
    effect: float = 1.0,
    missing: float = 0.005,
    seed: int = 0,
) -> Study:
    """Equal groups, in the column `status`, that differ in `regions` runs of 4 to 10 probes.

    `effect` is the shift in M-value. `truth` lists the regions.
    """
    rng = create_rng(seed, "simulate regions")
    array = simulate_array(max(1, probes // 15), rng, probes=probes)
    m_values, is_case = array.draw_m_values(samples, rng), np.arange(samples) % 2 == 0
    truth = add_regions(m_values, array.probes, is_case, rng, count=regions, effect=effect)
    betas = array.convert_to_betas(m_values, missing, rng)
    return Study(
        methylation=betas,
        samples=pd.DataFrame({"status": np.where(is_case, "case", "control")}, betas.columns),
        annotation=array.build_manifest(),
        gene_models=array.transcripts,
        truth=truth,
    )


def add_regions(
    m_values: FloatArray,
    probes: pd.DataFrame,
    phenotype: BoolArray | FloatArray,
    rng: np.random.Generator,
    *,
    count: int,
    effect: float,
    lengths: tuple[int, int] = (4, 10),
) -> pd.DataFrame:
    """Add `effect` x `phenotype`, of either sign, to `count` windows of `m_values`, in place.

    `probes` has the chrom and position of each row, in genome order. Each window lies in its own
    run of neighbours, and has from `lengths[0]` to `lengths[1]` probes. Returns the windows.
    """
    chrom, positions = probes["chrom"].to_numpy(), probes["position"].to_numpy()
    is_break = (np.diff(positions) > MAX_GAP) | (chrom[1:] != chrom[:-1])
    bounds = np.flatnonzero(np.concatenate([[True], is_break, [True]]))
    sizes = np.diff(bounds)
    eligible = np.flatnonzero(sizes >= lengths[0])
    check_range(count, "regions", 0, len(eligible))
    runs = np.sort(rng.choice(eligible, count, replace=False))
    probe_counts = rng.integers(lengths[0], np.minimum(sizes[runs], lengths[1]), endpoint=True)
    starts = bounds[runs] + rng.integers(sizes[runs] - probe_counts, endpoint=True)
    shifts = effect * rng.choice([-1, 1], count)
    for start, probe_count, shift in zip(starts, probe_counts, shifts, strict=True):
        m_values[start : start + probe_count] += shift * phenotype
    return pd.DataFrame(
        {
            "chrom": chrom[starts],
            "start": positions[starts],
            "end": positions[starts + probe_counts - 1],
            "n_probes": probe_counts,
            "log_fc": shifts,
        }
    )
