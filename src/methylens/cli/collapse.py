"""`methylens collapse`."""

from methylens.analyses.collapse.config import CollapseConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "collapse",
    CollapseConfig,
    "collapse",
    "Summarise probes as one methylation value for each gene and sample.",
)
