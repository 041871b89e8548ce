"""`methylens differential`."""

from methylens.analyses.differential.config import DifferentialConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "differential",
    DifferentialConfig,
    "differential",
    "Test each probe for a difference between groups, or for a trend, with limma's model.",
)
