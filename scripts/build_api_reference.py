"""Write docs/api.md from the public docstrings. Run by `make docs`."""

import inspect
import re
from annotationlib import Format
from collections import Counter
from pathlib import Path
from typing import Any

import methylens
import methylens.estimators

REFERENCE_PATH = Path(__file__).parents[1] / "docs/api.md"
MIN_SHARED_COUNT = 3
"""A parameter that this many functions describe alike is listed once."""

type Entry = tuple[str, str]


def parse_docstring(public: Any) -> tuple[str, dict[str, list[Entry]]]:
    """Split a numpydoc docstring into its summary and each section's (heading, text) entries."""
    summary, *parts = re.split(r"\n+(\w[\w ]*)\n-{3,}\n", inspect.getdoc(public) or "")
    sections = {}
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        entries = (entry.partition("\n") for entry in re.split(r"\n(?=\S)", body.strip()))
        sections[title] = [(heading, " ".join(text.split())) for heading, _, text in entries]
    return summary, sections


def format_signature(name: str, public: Any) -> str:
    signature = inspect.signature(public, annotation_format=Format.FORWARDREF)
    parameters = [item.replace(annotation=item.empty) for item in signature.parameters.values()]
    return name + str(inspect.Signature(parameters))


def format_table(title: str, entries: list[Entry]) -> str:
    rows = []
    for heading, text in entries:
        name, _, annotation = heading.partition(" : ")
        fields = [f"`{name}`", annotation, text]
        rows.append("| " + " | ".join(field.replace("|", r"\|") for field in fields) + " |")
    return "\n".join([f"| {title} | Type | Description |", "|---|---|---|", *rows])


def format_object(name: str, public: Any, shared: set[Entry]) -> str:
    summary, sections = parse_docstring(public)
    blocks = [f"### {name}", summary]
    if not (isinstance(public, type) and issubclass(public, Exception)):
        blocks.insert(1, f"`{format_signature(name, public)}`")
    for title, entries in sections.items():
        if title not in ("Parameters", "Attributes"):
            blocks += [f"{title} {heading}: {text}".removesuffix(": ") for heading, text in entries]
        elif specific := [entry for entry in entries if entry not in shared]:
            blocks.append(format_table(title.removesuffix("s"), specific))
    return "\n\n".join(blocks)


def build_reference() -> str:
    groups = {
        module.__name__: {name: getattr(module, name) for name in sorted(module.__all__)}
        for module in (methylens, methylens.estimators)
    }
    counts = Counter(
        entry
        for public in groups["methylens"].values()
        for entry in parse_docstring(public)[1].get("Parameters", [])
    )
    shared = {entry for entry, count in counts.items() if count >= MIN_SHARED_COUNT}
    blocks = [
        "# API reference",
        "Built from the docstrings by `make docs`. [Python](python.md) introduces inputs and "
        "results.",
        "## Shared parameters",
        "A `Source` is a path, a DataFrame or an AnnData; `Sources` is one or a list of them, and "
        "`Names` one string or a list. A parameter that a function's table omits is described "
        "here.",
        format_table("Parameter", sorted(shared)),
    ]
    for title, objects in groups.items():
        blocks += [f"## {title}", *(format_object(*item, shared) for item in objects.items())]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(build_reference(), encoding="utf-8")
