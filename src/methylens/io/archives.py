"""Archives of several files, extracted for as long as they are being read."""

import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from methylens.io.files import EXTRACTION_PREFIX, check_expansion, list_zip_members, open_bytes
from methylens.runtime.errors import InputError
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_items, record_input

MAX_MEMBERS = 100_000

_PADDING_BYTES = 1 << 20
_MINIML_PART = re.compile(r"(.+\.xml)(\.part\d+)?\.tgz")


def is_archive(path: Path, prefix: bytes) -> bool:
    """Whether a file is a tar archive, or a zip archive of several files that is no workbook."""
    return len(list_zip_members(path)) > 1 or prefix[257:262] == b"ustar"


@contextmanager
def open_archive(path: Path) -> Iterator[Path]:
    """Yield a temporary directory with the archive's files, and those of its other MINiML parts."""
    archives = [path]
    if part := _MINIML_PART.fullmatch(path.name):
        matches = {file: _MINIML_PART.fullmatch(file.name) for file in path.parent.iterdir()}
        archives = sorted(file for file, match in matches.items() if match and match[1] == part[1])
        log_items("read", path.name, "other parts", (p.name for p in archives if p != path))
    with tempfile.TemporaryDirectory(prefix=EXTRACTION_PREFIX) as temporary_directory:
        directory = Path(temporary_directory, path.name)
        directory.mkdir()
        with show_progress(f"Extracting {path.name}"):
            for archive in archives:
                extract_archive(archive, directory)
        yield directory


def extract_archive(archive: Path, directory: Path) -> None:
    """Copy an archive's regular files into `directory`. A path that leads out of it is refused."""
    total_size = 0
    try:
        for count, (name, size, content) in enumerate(_iterate_members(archive), 1):
            check_expansion(total_size := total_size + size, archive.stat().st_size, archive.name)
            parts = PurePosixPath(name.replace("\\", "/")).parts
            if not parts or {"..", "/", "//"} & set(parts) or ":" in parts[0]:
                raise InputError(
                    f"{archive.name} holds a path that leads out of its directory ({name[:80]!r}). "
                    "Check where it came from."
                )
            if count > MAX_MEMBERS or size > shutil.disk_usage(directory).free:
                raise InputError(
                    f"{archive.name} holds over {MAX_MEMBERS:,} files, or more than fits in the "
                    "temporary directory. Extract it yourself, and give the directory."
                )
            target = directory.joinpath(*parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
    except InputError:
        raise
    except Exception as error:  # Tar, zip and their codecs share no error type.
        raise InputError(
            f"{archive.name} is truncated, corrupt or encrypted ({error}). Download it again."
        ) from error


def _iterate_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Yield each regular file's name, size and content. Links and devices are skipped."""
    if list_zip_members(archive):
        record_input(archive)
        with zipfile.ZipFile(archive) as zip_file:
            for item in zip_file.infolist():
                if not item.is_dir():
                    with zip_file.open(item) as content:
                        yield item.filename, item.file_size, content
        return
    with open_bytes(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield member.name, member.size, file
        # Tar stops silently at a truncated header; a complete archive ends in blocks of zeros.
        padding = tar.fileobj.read(_PADDING_BYTES)
        if not padding or any(padding):
            raise EOFError("it has no end marker")
