"""What every analysis command does: check the output directory, call, save and print."""

import contextlib
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from methylens.cli.options import Command, declare_options, render_flags
from methylens.config.base import Config, iterate_options
from methylens.config.shared import RunConfig

if TYPE_CHECKING:
    from methylens.results.result import Result
    from methylens.runtime.provenance import Run

MAX_EVENTS_PRINTED = 8


@dataclass(frozen=True, kw_only=True)
class ConsoleConfig(Config):
    HELP_GROUP = RunConfig.HELP_GROUP

    quiet: bool = False
    """Print only warnings and errors."""
    config: Path | None = None
    """TOML file of options, such as seed = 1. The command line overrides it."""


@dataclass(frozen=True, kw_only=True)
class OutputConfig(ConsoleConfig):
    out: Path | None = None
    """Output directory. Default: methylens-COMMAND."""
    no_report: bool = False
    """Write the tables and run.json, without the figures and report.html."""


def build_command(name: str, config_class: type[Config], function: str, summary: str) -> Command:
    """Build the command `name`, which calls `methylens.<function>` with the config's options."""

    def run_command(**keywords: Any) -> None:
        flags = [option.field.name for option in iterate_options(config_class)]
        run_analysis(name, pkgutil.resolve_name(f"methylens:{function}"), keywords, flags)

    run_command.__doc__ = summary
    return declare_options(config_class, OutputConfig)(run_command)


def run_analysis(
    name: str,
    analysis: Callable[..., Result],
    keywords: Mapping[str, Any],
    flags: Collection[str] = (),
) -> None:
    """Call `analysis` with the `keywords` that are not output options, and save its result."""
    from methylens.io.writers import check_output_directory
    from methylens.runtime.progress import suppress_progress

    output = OutputConfig.from_keywords(keywords)
    directory = output.out or Path(f"methylens-{name}")
    check_output_directory(directory, name)
    arguments = {key: value for key, value in keywords.items() if key not in vars(output)}
    with suppress_progress() if output.quiet else contextlib.nullcontext():
        result = analysis(**arguments)
        path = result.save(directory, report=not output.no_report)
    print_events(result.run, flags, quiet=output.quiet)
    if not output.quiet:
        summary = render_flags("\n".join(result.summary()), flags)
        print(summary, f"{'Results' if output.no_report else 'Report'}: {path}", sep="\n")


def print_events(run: Run, flags: Collection[str] = (), *, quiet: bool = False) -> None:
    """Print every warning and the first drops and conversions, and count the other events."""
    notable = [event for event in run.notes if event.action in ("dropped", "converted")]
    warnings = [event for event in run.notes if event.action == "warning"]
    printed = warnings if quiet else [*notable[:MAX_EVENTS_PRINTED], *warnings]
    for event in printed:
        line = f"  {event.action:<9} {event.source}: {render_flags(event.message, flags)}"
        print(line, file=sys.stderr if quiet else sys.stdout)
    others = Counter(e.action for e in run.notes) - Counter(e.action for e in printed)
    if others and not quiet:
        counts = ", ".join(f"{count} {action}" for action, count in others.items())
        print(f"  Other events, listed in the run's record: {counts}")
