"""`rerun_analysis`: repeat a recorded run, on inputs that still match their checksums."""

import contextlib
import inspect
import json
import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from methylens.config.base import POSITIONAL, Config, document_parameters
from methylens.config.shared import WorkerConfig
from methylens.config.types import Scheduler
from methylens.runtime.errors import InputError, format_examples

if TYPE_CHECKING:
    from methylens.results.result import Result

FUNCTION_BY_ANALYSIS = {
    "collapse": "collapse",
    "compendium": "build_compendium",
    "deconvolve": "estimate_cell_fractions",
    "differential": "differential",
    "enrich": "enrich",
    "function": "predict_function",
    "idat": "process_idats",
    "probes": "select_probes",
    "qc": "check_sample_quality",
    "regions": "find_regions",
    "regulation": "predict_regulation",
    "signature": "find_signature",
    "states": "call_methylation_states",
}
# How the record describes an argument that it does not copy.
_IN_MEMORY = re.compile(r"\w+ of (shape \(.*\)|[\d,]+ items)|\w+ in memory")


@dataclass(frozen=True, kw_only=True)
class RerunConfig(Config):
    run_json: str | os.PathLike[str] = field(metadata={**POSITIONAL, "cli_type": Path})
    """The run.json of an earlier run, or the directory that holds it."""
    workers: WorkerConfig


@document_parameters(RerunConfig)
def rerun_analysis(
    run_json: str | os.PathLike[str],
    *,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
) -> Result:
    """Repeat a recorded run with the same options and seed, after checking its inputs' checksums.

    Relative paths start from the working directory if every input is there, and otherwise from
    that of the recorded run.

    Returns
    -------
    Result
        What the recorded analysis returns.
    """
    from methylens.runtime.provenance import Event

    record = read_run_record(Path(run_json))
    with contextlib.chdir(_find_working_directory(record)):
        _check_inputs(record["inputs"])
        result = _call_analysis(record, {"threads": threads, "scheduler": scheduler})
    recorded_paths = {item["path"] for item in record["inputs"] if "sha256" in item}
    caveats = {
        "inputs without a recorded checksum, so not verified": [
            item["path"] for item in result.run.inputs if item["path"] not in recorded_paths
        ],
        "libraries at another version than recorded, so results may differ": [
            name for name, number in record["versions"].items() if result.versions[name] != number
        ],
    }
    events = [
        Event("warning", "run.json", f"{description}: {format_examples(items)}", tuple(items))
        for description, items in caveats.items()
        if items
    ]
    return replace(result, run=replace(result.run, notes=(*result.run.notes, *events)))


def read_run_record(path: Path) -> dict[str, Any]:
    """Read `run.json`, or refuse a file that is not one."""
    from methylens.runtime.provenance import RUN_FORMAT

    path = path / "run.json" if path.is_dir() else path
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > RUN_FORMAT:
            raise InputError(f"{path} has the later format {record['format']}. Upgrade methylens.")
        is_known = record["analysis"] in (*FUNCTION_BY_ANALYSIS, "predict")
        if is_known and {"parameters", "inputs", "versions"} <= record.keys():
            return dict(record)
    except FileNotFoundError:
        raise InputError(f"There is no {path}. Give the run.json of an earlier run.") from None
    except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError:
        pass
    raise InputError(f"{path} is not the complete run.json of a methylens analysis.")


def _find_working_directory(record: Mapping[str, Any]) -> Path:
    recorded = Path(record.get("working_directory", "."))
    has_inputs = all(Path(item["path"]).exists() for item in record["inputs"])
    return Path() if has_inputs or not recorded.is_dir() else recorded


def _check_inputs(inputs: list[dict[str, Any]]) -> None:
    from methylens.runtime.provenance import compute_sha256

    for item in inputs:
        path = Path(item["path"])
        if not path.exists():
            raise InputError(
                f"The recorded input {path} does not exist. Restore it, or rerun from the "
                "directory that the recorded paths start from."
            )
        if "sha256" in item and compute_sha256(path) != item["sha256"]:
            raise InputError(
                f"{path} has changed since the recorded run: its checksum differs. Restore it, or "
                "run the analysis itself on the new file."
            )


def _call_analysis(record: Mapping[str, Any], workers: Mapping[str, Any]) -> Result:
    function = _resolve_function(record)
    # Format 1 may have only `parameters`, which also holds values derived from the data.
    recorded = {**record.get("arguments", record["parameters"]), **workers, "overwrite": False}
    positional, keywords = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in recorded:
            continue
        value = recorded[name]
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, str) and _IN_MEMORY.fullmatch(item) for item in items):
            raise InputError(
                f"The recorded run took {name} from memory ({value}), so it cannot be repeated "
                "from run.json. Save the data to a file, and run the analysis on that."
            )
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += items
        elif parameter.kind is parameter.KEYWORD_ONLY:
            keywords[name] = value
        else:
            positional.append(value)
    return function(*positional, **keywords)


def _resolve_function(record: Mapping[str, Any]) -> Callable[..., Result]:
    if record["analysis"] != "predict":
        return pkgutil.resolve_name(f"methylens:{FUNCTION_BY_ANALYSIS[record['analysis']]}")
    paths = (Path(item["path"]) for item in record["inputs"])
    if (model_path := next((path for path in paths if path.name == "model.json"), None)) is None:
        raise InputError("The recorded prediction names no saved model, so it cannot be repeated.")
    return pkgutil.resolve_name("methylens:load_model")(model_path).predict
