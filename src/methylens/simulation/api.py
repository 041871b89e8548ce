"""`methylens.simulate`."""

import pkgutil
from typing import Any

from methylens.runtime.errors import parse_choice
from methylens.simulation.study import Study

ANALYSES = (
    "idat",
    "probes",
    "signature",
    "regulation",
    "function",
    "deconvolve",
    "enrich",
    "regions",
)


def simulate(analysis: str = "probes", *, seed: int = 0, **options: Any) -> Study:
    """A simulated study for one analysis, with planted truth. The same seed gives the same study.

    Parameters
    ----------
    analysis : str
        The analysis to simulate inputs for, by its command's name.
    seed : int
        Seed of every random choice.
    **options
        Sizes and effects: see `methylens.simulation.<analysis>.simulate_<analysis>`.

    Returns
    -------
    Study
        The inputs as DataFrames, and the planted `truth`. Its `save` writes them as files.
    """
    analysis = parse_choice(analysis, ANALYSES, "simulated study")
    simulator = pkgutil.resolve_name(f"methylens.simulation.{analysis}:simulate_{analysis}")
    return simulator(seed=seed, **options)
