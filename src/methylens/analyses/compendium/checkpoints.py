"""The work directory of a build, and the checkpoints from which an interrupted build resumes."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from methylens.io.writers import write_json
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import compute_sha256, log_event

WORK_FORMAT = 2
LOCK_FILENAME = "methylens-compendium.lock"


def get_work_directory(store: Path) -> Path:
    return store.resolve().with_name(f"{store.name}.unfinished")


@contextmanager
def open_work_directory(store: Path) -> Iterator[Path]:
    """Lock a directory beside `store`. It is removed at the end unless a build can resume."""
    directory = get_work_directory(store)
    if directory.exists() and not (directory / "studies").is_dir():
        raise InputError(f"{directory} is not an unfinished build. Move it, or change `out`.")
    try:
        (directory / "studies").mkdir(parents=True, exist_ok=True)
        with FileLock(directory / LOCK_FILENAME, blocking=False):
            yield directory
    except Timeout as error:
        raise InputError(f"Another run is building {store}. Wait, or change `out`.") from error
    except OSError as error:
        raise InputError(
            f"Could not write in {directory}: {error.strerror or error}. Free some space, and run "
            "the same command again to resume."
        ) from error
    except InputError:
        if not any((directory / "studies").iterdir()):
            shutil.rmtree(directory)
        raise
    shutil.rmtree(directory)


def compute_cache_key(*inputs: object) -> str:
    """Return a directory name for the work on `inputs`, so that other inputs never reuse it."""
    text = json.dumps([WORK_FORMAT, version("methylens"), *inputs], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def list_files(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def remove_stale_entries(directory: Path, current_names: set[str]) -> None:
    """Remove the subdirectories that earlier runs wrote for other inputs, or left incomplete."""
    for path in directory.iterdir():
        if path.name not in current_names:
            shutil.rmtree(path, ignore_errors=True)


def write_checkpoint(path: Path, files: Iterable[Path]) -> None:
    """Mark a task as complete, with the checksums of the `files` that it wrote."""
    checksums = {file.relative_to(path.parent).as_posix(): compute_sha256(file) for file in files}
    write_json(checksums, path)


def verify_checkpoint(path: Path) -> bool:
    """Return whether the checkpoint exists and its files are intact."""
    if not path.exists():
        return False
    try:
        checksums = json.loads(path.read_bytes())
        if all(compute_sha256(path.parent / name) == checksums[name] for name in checksums):
            return True
    except OSError, ValueError:
        pass
    log_event("read", "the unfinished build", "a file is truncated or damaged, and is recomputed")
    return False


def check_visible(path: Path) -> None:
    if not path.exists():
        raise InputError(
            f"A worker cannot access {path}. Keep the inputs and the output on a file system that "
            "this computer and every worker share."
        )
