"""`methylens signature`."""

from methylens.analyses.signature.config import SignatureConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "signature",
    SignatureConfig,
    "find_signature",
    "Find the few probes that discriminate subtypes, score them held out, and save a model.",
)
