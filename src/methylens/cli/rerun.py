"""`methylens rerun`."""

from typing import Any

from methylens.cli.options import declare_options
from methylens.cli.runner import OutputConfig, run_analysis
from methylens.rerun import RerunConfig, read_run_record, rerun_analysis


@declare_options(RerunConfig, OutputConfig)
def run_command(**keywords: Any) -> None:
    """Repeat a recorded run, after checking its inputs' checksums."""
    record = read_run_record(keywords["run_json"])
    run_analysis(record["analysis"], rerun_analysis, keywords, record["parameters"])
