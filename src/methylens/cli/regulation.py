"""`methylens regulation`."""

from methylens.analyses.regulation.config import RegulationConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "regulation",
    RegulationConfig,
    "predict_regulation",
    "Predict which genes go up or down between two groups, from their epigenomic features.",
)
