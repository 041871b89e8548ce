"""`methylens states`."""

from methylens.analyses.states.config import StatesConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "states",
    StatesConfig,
    "call_methylation_states",
    "Call each sample hyper- or hypomethylated at each probe or gene, and test the effect on "
    "expression.",
)
