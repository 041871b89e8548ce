"""`methylens deconvolve`."""

from methylens.analyses.deconvolve.config import DeconvolveConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "deconvolve",
    DeconvolveConfig,
    "estimate_cell_fractions",
    "Estimate each sample's cell-type fractions from a reference panel, for use as covariates.",
)
