"""A saved model: a directory with a JSON description and plain arrays, none of it executed."""

import hashlib
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from methylens.io.writers import write_json
from methylens.runtime.arrays import Array
from methylens.runtime.errors import InputError
from methylens.runtime.memory import check_available_memory
from methylens.runtime.provenance import compute_sha256, record_input, to_json_value

MODEL_FORMAT = 2
DESCRIPTION_FILENAME, ARRAYS_FILENAME = "model.json", "arrays.npz"
MAX_DESCRIPTION_BYTES = 200_000_000


@dataclass(frozen=True)
class SavedModel:
    """The arguments of `save_model`, and the directory it was read from."""

    directory: Path
    kind: str
    description: dict[str, Any]
    arrays: dict[str, Array]

    @property
    def files(self) -> tuple[Path, ...]:
        return self.directory / DESCRIPTION_FILENAME, self.directory / ARRAYS_FILENAME


def save_model(
    directory: Path, kind: str, description: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write a model into `directory`, which lies in (or is) a temporary output directory.

    Names and settings go in `description`, as lists and plain values; numbers go in `arrays`.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(directory / ARRAYS_FILENAME, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    content = {
        "format": MODEL_FORMAT,
        "kind": kind,
        "methylens": version("methylens"),
        "description": to_json_value(description),
        "arrays_sha256": compute_sha256(directory / ARRAYS_FILENAME),
    }
    write_json({**content, "sha256": _compute_digest(content)}, directory / DESCRIPTION_FILENAME)


def read_model(path: str | os.PathLike[str]) -> SavedModel:
    """Read a model from its directory, its `model.json`, or the results directory that holds it."""
    directory = _find_model_directory(Path(path))
    content = _read_description(directory)
    if not (directory / ARRAYS_FILENAME).is_file():
        raise build_corruption_error(directory, f"{ARRAYS_FILENAME} is missing")
    if compute_sha256(directory / ARRAYS_FILENAME) != content["arrays_sha256"]:
        raise build_corruption_error(directory, f"{ARRAYS_FILENAME} does not match its checksum")
    record_input(directory / DESCRIPTION_FILENAME)
    record_input(directory / ARRAYS_FILENAME)
    return SavedModel(directory, content["kind"], content["description"], _read_arrays(directory))


def build_corruption_error(directory: Path, cause: str) -> InputError:
    """Build the error for a model whose content is not as it was saved."""
    return InputError(
        f"The model in {directory} is damaged: {cause}. Copy the directory again from where it "
        "was made, or train the model again."
    )


def _find_model_directory(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"There is no model at {path}. Check the path.")
    for directory in (path, path / "model") if path.is_dir() else (path.parent,):
        if (directory / DESCRIPTION_FILENAME).is_file() and (
            path.is_dir() or path.name == DESCRIPTION_FILENAME
        ):
            return directory
        if path.is_dir() and (directory / ARRAYS_FILENAME).is_file():
            raise build_corruption_error(directory, f"{DESCRIPTION_FILENAME} is missing")
    raise InputError(
        f"{path} is not a methylens model. Give the `model` directory that methylens signature or "
        "methylens regulation wrote, and then the data."
    )


def _read_description(directory: Path) -> dict[str, Any]:
    file = directory / DESCRIPTION_FILENAME
    if file.stat().st_size > MAX_DESCRIPTION_BYTES:
        raise build_corruption_error(
            directory, f"{DESCRIPTION_FILENAME} is over {MAX_DESCRIPTION_BYTES // 10**6} MB"
        )
    try:
        content = json.loads(file.read_bytes())
    except ValueError, RecursionError:
        raise build_corruption_error(
            directory, f"{DESCRIPTION_FILENAME} is truncated or is not JSON"
        ) from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise build_corruption_error(directory, f"{DESCRIPTION_FILENAME} does not give its format")
    if content["format"] > MODEL_FORMAT:
        raise InputError(
            f"The model in {directory} has format {content['format']}, from a later version of "
            f"methylens; this version reads format {MODEL_FORMAT}. Upgrade methylens."
        )
    if content.pop("sha256", None) != _compute_digest(content):
        raise build_corruption_error(
            directory, f"{DESCRIPTION_FILENAME} does not match its checksum"
        )
    if not {"kind", "description", "arrays_sha256"} <= content.keys():
        raise build_corruption_error(directory, f"{DESCRIPTION_FILENAME} is incomplete")
    return content


def _read_arrays(directory: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(directory / ARRAYS_FILENAME) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_available_memory(size, f"The model in {directory}", "Use a larger machine.")
        with np.load(directory / ARRAYS_FILENAME, allow_pickle=False) as arrays:
            return dict(arrays)
    except InputError:
        raise
    except ValueError, EOFError, zipfile.BadZipFile:
        raise build_corruption_error(
            directory, f"{ARRAYS_FILENAME} holds something other than plain arrays"
        ) from None


def _compute_digest(content: Mapping[str, Any]) -> str:
    """A checksum of the values alone, so that changed line ends or indentation do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
