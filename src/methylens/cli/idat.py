"""`methylens idat`."""

from methylens.analyses.idat.config import IdatConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "idat",
    IdatConfig,
    "process_idats",
    "Turn raw IDAT files into masked betas, and check every sample.",
)
