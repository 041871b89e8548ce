"""Cache entries that one process writes at a time, atomically and resumably."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from methylens.remote.services import DownloadError
from methylens.runtime.atomic import write_atomically
from methylens.runtime.errors import InputError
from methylens.runtime.memory import GIGABYTE

_SPACE_HINT = "Free some space, or set METHYLENS_CACHE to another directory."


def ensure_cached(target: Path, write: Callable[[Path], object], *, refresh: bool = False) -> Path:
    """Return `target`, created first if it does not exist.

    `write` fills a hidden file or directory beside it, which a failed attempt leaves for the next
    to resume. With `refresh`, the previous target stays until the new one is complete.
    """
    if target.exists() and not refresh:
        return target
    partial = get_sidecar_path(target, "partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(get_sidecar_path(target, "lock")):
            if refresh or not target.exists():
                write(partial)
                with write_atomically(target) as temporary:
                    partial.rename(temporary)
    except OSError as error:
        raise InputError(f"Could not write {target}: {error.strerror}. {_SPACE_HINT}") from error
    return target


def get_sidecar_path(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name.lstrip('.')}.{role}")


def is_safe_filename(name: str) -> bool:
    """Whether a name from a server is safe for a file: not hidden, with no path separator."""
    return re.fullmatch(r'[^\x00-\x1f/\\:*?"<>|.][^\x00-\x1f/\\:*?"<>|]{0,200}', name) is not None


def check_free_space(directory: Path, required_bytes: int, description: str) -> None:
    if required_bytes > (free_bytes := shutil.disk_usage(directory).free):
        raise DownloadError(
            f"{description} needs {required_bytes / GIGABYTE:,.1f} GB, and "
            f"{free_bytes / GIGABYTE:,.1f} GB is free in {directory}. {_SPACE_HINT}"
        )
