"""`methylens probes`."""

from methylens.analyses.probes.config import ProbesConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "probes",
    ProbesConfig,
    "select_probes",
    "Find the genes that follow their own methylation, and select the probes that predict them.",
)
