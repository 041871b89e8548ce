"""Output that appears complete or not at all, and never replaces a user's own files."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from methylens.runtime.atomic import write_atomically
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import compute_sha256

MANIFEST_FILENAME = ".methylens.json"
MANIFEST_FORMAT = 1
SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
WORKFLOW_PATTERNS = (
    *("*.log", "*.out", "*.err", "*.stdout", "*.stderr", "*.done", "log", "logs"),
    *(".snakemake*", ".nextflow*", ".command.*", ".exitcode", ".gitkeep"),
)
"""What workflow managers and job schedulers put in an output directory. It stays untouched."""

# A spreadsheet would run such a field as a formula. A leading apostrophe keeps it text.
_FORMULA = r"^('*[=+\-@\t\r][\s\S])"


def unescape_field(text: str) -> str:
    """Undo the apostrophe that `write_table` puts before text that looks like a formula."""
    return text[1:] if text.startswith("'") and re.match(_FORMULA, text) else text


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write tab-separated text. A named index is the first column; missing fields are empty."""
    if table.index.name is not None:
        table = table.reset_index(allow_duplicates=True)
    columns = [escape_column(table.iloc[:, i]).alias(str(i)) for i in range(table.shape[1])]
    header = escape_column(pd.Series(table.columns, dtype=object))
    with path.open("wb") as file:
        for rows in (header.to_frame().transpose(), pl.DataFrame(columns)):
            rows.write_csv(file, separator="\t", include_header=False)


def escape_column(column: pd.Series) -> pl.Series:
    """Prepare a column for writing: numbers as they are, and text that no spreadsheet runs."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return pl.Series(column)
    text = pl.Series(column.astype("string")).cast(pl.String)
    return text.str.replace(_FORMULA, "'${1}").replace("", None)


def write_json(content: Any, path: Path) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def check_output_directory(directory: Path, analysis: str) -> None:
    """Refuse a directory unless it is new, empty, or an unmodified output of this `analysis`."""
    hint = "Choose a new directory, or move this one."
    if directory.exists() and not directory.is_dir():
        raise InputError(f"The output directory {directory} is a file. {hint}")
    if Path.cwd().is_relative_to(directory.resolve()):
        raise InputError(
            f"The output directory {directory} is or contains the working directory. {hint}"
        )
    previous_analysis, checksums = _read_manifest(directory)
    if previous_analysis not in (None, analysis):
        raise InputError(f"{directory} holds the output of methylens {previous_analysis}. {hint}")
    for name, path in _iterate_files(directory):
        if name not in checksums or compute_sha256(path) != checksums[name]:
            raise InputError(
                f"{directory} holds a file that methylens did not write, or that has been edited "
                f"since: {name!r}. {hint}"
            )
    _check_writable(directory)


@contextmanager
def create_output_directory(directory: str | Path, analysis: str) -> Iterator[Path]:
    """Yield a temporary directory that becomes `directory` once the block ends without an error."""
    directory = Path(directory)
    check_output_directory(directory, analysis)
    with (
        _explain_write_errors(directory),
        write_atomically(directory, is_directory=True, preserve=_is_preserved) as temporary,
    ):
        yield temporary
        checksums = {name: compute_sha256(path) for name, path in _iterate_files(temporary)}
        manifest = {"format": MANIFEST_FORMAT, "kind": analysis, "files": checksums}
        write_json(manifest, temporary / MANIFEST_FILENAME)
        check_output_directory(directory, analysis)


def check_output_file(path: Path, *, overwrite: bool = False) -> None:
    """Refuse an output file or Zarr store that exists, unless `overwrite` is set."""
    if path.is_dir() and not any((path / name).exists() for name in ("zarr.json", ".zgroup")):
        raise InputError(f"{path} is a directory. Choose a new name for the output.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose a new name, or set `overwrite`.")
    _check_writable(path)


@contextmanager
def create_output_file(path: str | Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, for a file or a store, that becomes `path` once the block ends."""
    path = Path(path)
    check_output_file(path, overwrite=overwrite)
    with _explain_write_errors(path), write_atomically(path) as temporary:
        yield temporary


@contextmanager
def _explain_write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Could not write {target}: {error.strerror or error}. Earlier output is untouched. "
            "Free some space, or choose another location."
        ) from error


def _check_writable(target: Path) -> None:
    ancestor = next(parent for parent in target.resolve().parents if parent.exists())
    try:
        tempfile.TemporaryDirectory(prefix=".methylens.", dir=ancestor).cleanup()
    except OSError as error:
        raise InputError(
            f"Cannot write {target} in {ancestor}: {error.strerror}. Choose another location."
        ) from error


def _is_workflow_file(entry: Path) -> bool:
    return any(fnmatch(entry.name, pattern) for pattern in WORKFLOW_PATTERNS)


def _is_preserved(entry: Path) -> bool:
    """A directory without files has no checksum to show that methylens made it."""
    has_no_files = entry.is_dir() and all(path.is_dir() for path in entry.rglob("*"))
    return has_no_files or _is_workflow_file(entry)


def _iterate_files(directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each file that replacing `directory` would delete."""
    for path in directory.rglob("*"):
        relative = path.relative_to(directory)
        is_file = path.is_symlink() or not path.is_dir()
        is_ignored = path.name in {MANIFEST_FILENAME, *SYSTEM_FILES}
        if is_file and not is_ignored and not _is_workflow_file(Path(relative.parts[0])):
            yield relative.as_posix(), path


def _read_manifest(directory: Path) -> tuple[str | None, dict[str, str]]:
    try:
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        return manifest["kind"], dict(manifest["files"])
    except OSError, ValueError, KeyError, TypeError:
        return None, {}
