"""`methylens compendium`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from methylens.analyses.compendium.config import CompendiumConfig
from methylens.cli.options import declare_options
from methylens.cli.runner import ConsoleConfig, run_analysis
from methylens.config.base import iterate_options
from methylens.runtime.errors import ParameterError


@dataclass(frozen=True, kw_only=True)
class ReportConfig(ConsoleConfig):
    report: Path | None = None
    """Directory for the report and its tables. Default: beside the store, ending in -report."""
    no_report: bool = False
    """Write the tables and run.json, without the figures and report.html."""


def run_command(*, out: Path, report: Path | None = None, **keywords: Any) -> None:
    """Pool many studies into one checked, imputed and normalised store.

    A study that cannot be used is skipped, with its reason. After an interruption, the same
    command resumes.
    """
    from methylens.analyses.compendium.api import build_compendium

    report = report or out.parent / f"{out.stem}-report"
    store, directory = out.resolve(), report.resolve()
    if directory.is_relative_to(store) or store.is_relative_to(directory):
        raise ParameterError("report", f"is {report}, and `out` is {out}. Put them side by side.")
    studies = keywords.pop("studies")
    run_analysis(
        "compendium",
        lambda **options: build_compendium(studies, out=out, **options),
        {**keywords, "out": report},
        [option.field.name for option in iterate_options(CompendiumConfig)],
    )


run_command = declare_options(CompendiumConfig, ReportConfig)(run_command)
