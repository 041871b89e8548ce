"""`methylens regions`."""

from methylens.analyses.regions.config import RegionsConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "regions",
    RegionsConfig,
    "find_regions",
    "Find differentially methylated regions, with a permutation test of neighbouring probes.",
)
