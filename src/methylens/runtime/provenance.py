"""The record of a run: parameters, versions, input checksums, and every match, drop and rename."""

import dataclasses
import functools
import hashlib
import os
import platform
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from methylens.runtime.errors import DataWarning

RUN_FORMAT = 1
MAX_ITEMS_RECORDED = 200
LIBRARIES = ("methylens", "numpy", "scipy", "numba", "pandas", "polars", "scikit-learn")
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])

type Action = Literal["read", "matched", "dropped", "renamed", "converted", "warning"]


@dataclass(frozen=True)
class Event:
    """One thing done to an input, with the `items` that it applied to and their `count`."""

    action: Action
    source: str
    description: str
    items: tuple[str, ...] = ()
    count: int | None = None

    @property
    def message(self) -> str:
        return self.description if self.count is None else f"{self.description}: {self.count:,}"

    def to_json(self) -> dict[str, Any]:
        return {
            "action": self.action,
            "source": self.source,
            "message": self.message,
            "items": list(self.items),
            "description": self.description,
            "count": self.count,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        description = stored.get("description", stored["message"])
        items = tuple(stored["items"])
        return cls(stored["action"], stored["source"], description, items, stored.get("count"))


@dataclass(frozen=True)
class Run:
    """How a result was produced. Saved as `run.json`.

    `arguments` are the options as passed; `parameters` adds what was derived from the data.
    """

    analysis: str
    arguments: Mapping[str, Any]
    parameters: Mapping[str, Any]
    versions: Mapping[str, str]
    working_directory: str
    started: str
    seconds: float
    inputs: tuple[Mapping[str, Any], ...]
    notes: tuple[Event, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": RUN_FORMAT,
            "analysis": self.analysis,
            "parameters": self.parameters,
            "arguments": self.arguments,
            "working_directory": self.working_directory,
            "versions": self.versions,
            "started": self.started,
            "seconds": self.seconds,
            "inputs": self.inputs,
            "notes": [event.to_json() for event in self.notes],
        }


@dataclass
class RunRecorder:
    """Collects the record of a run in progress."""

    analysis: str
    parameters: dict[str, Any]
    checksums: bool
    inputs: dict[Path, dict[str, Any]] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    started: float = field(default_factory=time.time)

    def finish(self, **resolved: Any) -> Run:
        """Freeze the record. `resolved` adds the parameters that were derived from the data."""
        return Run(
            analysis=self.analysis,
            arguments=self.parameters,
            parameters={**self.parameters, **to_json_value(resolved)},
            versions=dict(_get_versions()),
            working_directory=str(Path.cwd()),
            started=datetime.fromtimestamp(self.started, UTC).isoformat(timespec="seconds"),
            seconds=round(time.time() - self.started, 2),
            inputs=tuple(self.inputs.values()),
            notes=tuple(dict.fromkeys(self.events)),
        )


@functools.cache
def _get_versions() -> Mapping[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}


_RECORDER: ContextVar[RunRecorder | None] = ContextVar("recorder", default=None)


@contextmanager
def record_run(
    analysis: str, parameters: Mapping[str, Any], *, checksums: bool = True
) -> Iterator[RunRecorder]:
    """Collect the events and input files of this thread, and of the tasks that it maps."""
    recorded = {name: to_json_value(_summarize_long(value)) for name, value in parameters.items()}
    with _RECORDER.set(recorder := RunRecorder(analysis, recorded, checksums)):
        yield recorder


@contextmanager
def capture_events() -> Iterator[list[Event]]:
    """Divert events into the yielded list, to be merged, cached or passed to `replay_events`."""
    outer = _RECORDER.get() or RunRecorder("", {}, checksums=False)
    with _RECORDER.set(recorder := dataclasses.replace(outer, events=[])):
        yield recorder.events


def _summarize_long(value: Any) -> Any:
    """A long list or mapping is data, not a setting."""
    if isinstance(value, Mapping | list | tuple | range) and len(value) > MAX_ITEMS_RECORDED:
        return f"{type(value).__name__} of {len(value):,} items"
    return value


def log_event(
    action: Action,
    source: str,
    description: str,
    items: Iterable[object] = (),
    *,
    count: int | None = None,
) -> None:
    """Record what was done to the input `source`."""
    replay_events([Event(action, source, description, tuple(map(str, items)), count)])


def log_items(action: Action, source: str, description: str, items: Iterable[object]) -> None:
    """Record `items` and their count, if there are any: "samples without labels: 3"."""
    if item_list := list(items):
        log_event(action, source, description, item_list, count=len(item_list))


def replay_events(events: Iterable[Event]) -> None:
    """Add events to the active run. With none active, drops and warnings become warnings."""
    if (recorder := _RECORDER.get()) is not None:
        recorder.events.extend(events)
        return
    for event in events:
        if event.action in ("dropped", "warning"):
            verb = "dropped " if event.action == "dropped" else ""
            warning = DataWarning(f"{event.source}: {verb}{event.message}")
            warnings.warn(warning, skip_file_prefixes=(_PACKAGE_DIRECTORY,), stacklevel=2)


def record_input(path: Path) -> None:
    """Record an input file with its checksum."""
    recorder = _RECORDER.get()
    if recorder is None or path in recorder.inputs:
        return
    recorder.inputs[path] = {"path": str(path)}
    if recorder.checksums and path.is_file():
        recorder.inputs[path] |= {"bytes": path.stat().st_size, "sha256": compute_sha256(path)}


def compute_input_sha256(path: Path) -> str:
    """Record an input file and return its checksum, which one run computes once."""
    record_input(path)
    recorder = _RECORDER.get()
    return (recorder and recorder.inputs[path].get("sha256")) or compute_sha256(path)


def get_path_label(path: Path) -> str:
    """Return the file's name, with as many directories as tell it from the run's other inputs."""
    recorder = _RECORDER.get()
    values = recorder.parameters.values() if recorder else ()
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    paths = {Path(item) for item in items if isinstance(item, str) and item.endswith(path.name)}
    others = [other.parts for other in paths if other.absolute() != path.absolute()]
    for depth in range(1, len(path.parts)):
        if all(parts[-depth:] != path.parts[-depth:] for parts in others):
            return str(Path(*path.parts[-depth:]))
    return str(path)


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def to_json_value(value: Any) -> Any:
    """Convert `value` to JSON types. Data in memory are described, not copied."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_json_value(item) for item in value]
    if hasattr(value, "shape"):
        return f"{type(value).__name__} of shape {tuple(value.shape)}"
    return f"{type(value).__name__} in memory"
