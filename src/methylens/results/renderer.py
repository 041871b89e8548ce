"""How a result reaches its report. Reports depend on results, so the package injects the link."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from methylens.results.result import Result
    from methylens.runtime.provenance import Run


class Report(Protocol):
    def get_plots(self) -> SimpleNamespace: ...

    def write(self, directory: Path, run: Run) -> None: ...


class Renderer:
    build_report: Callable[[Result], Report]
