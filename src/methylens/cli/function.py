"""`methylens function`."""

from methylens.analyses.function.config import FunctionConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "function",
    FunctionConfig,
    "predict_function",
    "Predict gene function from the co-methylation of genes across samples.",
)
