"""The one atomic write: a file or a directory appears complete or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(
    target: Path, *, is_directory: bool = False, preserve: Callable[[Path], bool] | None = None
) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` when the block ends without an error.

    With `is_directory` it is an empty directory; otherwise the caller creates a file or a store.
    It takes the permissions and group of what it replaces. The entries of a replaced directory
    that satisfy `preserve` are moved into the new one, unless it has an entry of that name.
    """
    target = target.resolve()
    staging = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    temporary, backup = staging / target.name, staging / f"previous-{target.name[:100]}"
    preserved: list[Path] = []
    try:
        staging.mkdir(parents=True)
        if is_directory:
            temporary.mkdir()
            # Before the files are written, so that they inherit a setgid group or a default ACL.
            _copy_permissions(target, temporary)
        yield temporary
        _copy_permissions(target, temporary)
        # A directory cannot be renamed over another, so the previous one is moved first.
        if target.is_dir() or (target.exists() and temporary.is_dir()):
            target.rename(backup)
        if preserve and backup.is_dir():
            entries = (e for e in backup.iterdir() if not (temporary / e.name).exists())
            preserved = list(filter(preserve, entries))
        temporary.replace(target)
    finally:
        if backup.exists() and not target.exists():
            backup.rename(target)
        else:
            # If a move fails, the staging directory is not removed, so nothing is lost.
            for entry in preserved:
                entry.rename(target / entry.name)
        shutil.rmtree(staging, ignore_errors=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    if not source.exists() or source.is_dir() != destination.is_dir():
        return
    if hasattr(os, "chown"):
        # Only root can set the owner, and only a member the group.
        for owner in (-1, source.stat().st_uid):
            with contextlib.suppress(PermissionError):
                os.chown(destination, owner, source.stat().st_gid)
    # `copystat` carries ACLs too, but also the previous modification time.
    with contextlib.suppress(PermissionError):
        shutil.copystat(source, destination)
    os.utime(destination)
