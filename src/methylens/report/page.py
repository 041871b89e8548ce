"""The parts of a report, and how they become one offline HTML file."""

import base64
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from methylens.report.style import apply_style, render_svg
from methylens.runtime.errors import format_examples
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import Run

MAX_TABLE_ROWS = 50_000
MAX_FIELD_CHARACTERS = 2_000


@dataclass(frozen=True)
class Plot:
    """A figure, saved as `figures/<name>.svg` and offered as `result.plot.<name>()`."""

    name: str
    draw: Callable[[], Figure]
    caption: str


@dataclass(frozen=True)
class Table:
    """A table that readers can sort and search. A named index is its first column."""

    frame: pd.DataFrame
    caption: str = ""

    def to_json(self) -> dict[str, Any]:
        visible = self.frame.head(MAX_TABLE_ROWS)
        if visible.index.name is not None:
            visible = visible.reset_index(allow_duplicates=True)
        columns = [_format_column(visible.iloc[:, index]) for index in range(visible.shape[1])]
        return {
            "names": list(map(str, visible.columns)),
            "columns": columns,
            "all": len(self.frame),
        }


@dataclass(frozen=True)
class Notice:
    """A paragraph that readers must not miss."""

    text: str


@dataclass(frozen=True)
class Listing:
    """Lines shown as they are, such as rules."""

    lines: Sequence[str]


Block = str | Plot | Table | Notice | Listing


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. Strings are paragraphs of plain text."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A report. The frame adds what was read and dropped, the parameters and the versions."""

    title: str
    lead: Sequence[Block]
    headline: dict[str, str]
    sections: Sequence[Section]
    methods: str
    references: Sequence[str] = field(default_factory=tuple)
    plot_functions: Mapping[str, Callable[..., Figure]] = field(default_factory=dict)
    """Figures that take arguments, offered as `result.plot.<name>(...)`."""

    def get_plots(self) -> SimpleNamespace:
        functions = {plot.name: plot.draw for plot in self._list_plots()} | {**self.plot_functions}
        return SimpleNamespace(**{name: apply_style(draw) for name, draw in functions.items()})

    def write(self, directory: Path, run: Run) -> None:
        """Write `report.html` and `figures/` into `directory`."""
        (directory / "figures").mkdir()
        images = {}
        with show_progress("Drawing figures", len(self._list_plots())) as advance:
            for plot in self._list_plots():
                svg = render_svg(plot.draw)
                (directory / "figures" / f"{plot.name}.svg").write_bytes(svg)
                images[plot.name] = base64.b64encode(svg).decode()
                advance(1)
        sections = [*self.sections, _build_inputs_section(run), *self._build_method_sections(run)]
        html = _load_template().render(page=self, run=run, sections=sections, images=images)
        (directory / "report.html").write_text(html, encoding="utf-8")

    def _list_plots(self) -> list[Plot]:
        blocks = [*self.lead, *(block for section in self.sections for block in section.blocks)]
        return [block for block in blocks if isinstance(block, Plot)]

    def _build_method_sections(self, run: Run) -> list[Section]:
        settings = [
            (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
            for name, value in run.parameters.items()
            if value is not None
        ]
        return [
            Section("Methods", [self.methods, *self.references]),
            Section(
                "Settings",
                [
                    Table(pd.DataFrame(settings, columns=["setting", "value"])),
                    ", ".join(f"{name} {number}" for name, number in run.versions.items()),
                ],
            ),
        ]


def _build_inputs_section(run: Run) -> Section:
    rows = [
        (
            event.source,
            event.action,
            event.message,
            format_examples(event.items, 5) if event.items else "",
        )
        for event in run.notes
    ]
    events = pd.DataFrame(rows, columns=["input", "action", "event", "examples"])
    caption = "run.json lists every item, and each input's checksum."
    return Section("What was read and dropped", [Table(events, caption)])


def _format_column(column: pd.Series) -> list[Any]:
    """Numbers to the digits that the page shows, the rest as text, and None where missing."""
    if pd.api.types.is_integer_dtype(column.dtype):
        convert: Callable[[Any], Any] = int
    elif pd.api.types.is_float_dtype(column.dtype):
        convert = _round_number
    else:
        convert = _truncate_text
    present = column.notna().tolist()
    return [convert(v) if ok else None for v, ok in zip(column.tolist(), present, strict=True)]


def _round_number(value: float) -> float | str:
    if abs(value) == float("inf"):
        return str(value)
    return float(f"{value:.4g}") if abs(value) < 1 else round(value, 3 * (abs(value) < 1000))


def _truncate_text(value: object) -> str:
    text = str(value)
    return text if len(text) <= MAX_FIELD_CHARACTERS else text[:MAX_FIELD_CHARACTERS] + "…"


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("methylens.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("report.html")
