"""`methylens qc`."""

from methylens.analyses.qc.config import QcConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "qc",
    QcConfig,
    "check_sample_quality",
    "Flag failed, duplicated and mislabelled samples, and find batch effects.",
)
