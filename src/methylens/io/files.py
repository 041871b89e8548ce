"""Opening users' files: compression is detected by content, and a truncated file is refused."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.memory import GIGABYTE
from methylens.runtime.provenance import record_input

type PathLike = str | os.PathLike[str]

MAX_STREAM_BYTES = 200e9
MAX_IN_MEMORY_BYTES = 2e9
MAX_EXPANSION = 500
"""Real tables compress at most about 50-fold. Checked only beyond `UNCHECKED_BYTES`."""
UNCHECKED_BYTES = 100e6
MAX_LINE_BYTES = 64_000_000
EXTRACTION_PREFIX = "methylens-extracted-"

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK_BYTES = 1 << 21
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": igzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ZIP_SIGNATURE = b"PK\x03\x04"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}
_CODEC_ERRORS: tuple[Any, ...] = (
    EOFError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
)


def resolve_path(source: object) -> Path:
    """Return the existing file or directory that `source` names."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Cannot read a {type(source).__name__}. Give a path or a DataFrame.")
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the directory.")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device. Save its content as a file first.")
    return path


def record_source(path: Path) -> None:
    """Record an input, unless it is a temporary copy from an archive that has been recorded."""
    if EXTRACTION_PREFIX not in str(path):
        record_input(path)


@contextmanager
def open_bytes(source: PathLike) -> Iterator[IO[bytes]]:
    """Open the content of a file, which may be gzip, bzip2, xz, or a zip archive of one file."""
    path = resolve_path(source)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give a file in it.")
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            record_source(path)
            for _ in range(2):  # Browsers sometimes compress a compressed download again.
                stream = _decompress_stream(stream, path, stack)
            yield stream
    except _CODEC_ERRORS as error:
        raise InputError(
            f"{path.name} is truncated or corrupt ({error}). Download or copy it again."
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is truncated, or mixes text encodings. Save it as UTF-8."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the file and its permissions."
        ) from error


def read_prefix(source: PathLike, count: int = 4096) -> bytes:
    """Return the first `count` decompressed bytes, by which a format is detected."""
    with open_bytes(source) as stream:
        return stream.read(count)


def read_bytes(source: PathLike) -> bytes:
    """Return the decompressed content of a file."""
    with open_bytes(source) as stream:
        return join_blocks(iter(lambda: stream.read(1 << 24), b""), Path(source).name)


def read_text(source: PathLike) -> str:
    """Return the text of a file, with `\\n` for every line ending."""
    return join_blocks(iterate_line_blocks(source), Path(source).name).decode()


def join_blocks(blocks: Iterable[bytes], name: str) -> bytes:
    content = io.BytesIO()
    for block in blocks:
        content.write(block)
        check_size(content.tell(), MAX_IN_MEMORY_BYTES, name)
    return content.getvalue()


def iterate_line_blocks(source: PathLike) -> Iterator[bytes]:
    """Yield the text of a file as UTF-8, in blocks of complete lines that end in `\\n`.

    Only the last line of the file may lack its ending.
    """
    name, remainder = Path(source).name, b""
    with open_bytes(source) as stream:
        for block in _iterate_utf8(stream, name):
            block, remainder = remainder + block, b""
            if b"\r" in block:
                # The next block may start with the second half of this line ending.
                remainder = b"\r" if block.endswith(b"\r") else b""
                block = block.removesuffix(b"\r").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = block.rfind(b"\n") + 1
            remainder = block[end:] + remainder
            if len(remainder) > MAX_LINE_BYTES:
                raise InputError(
                    f"{name} has a line of over {MAX_LINE_BYTES // 10**6} MB, which is the limit. "
                    "Check that it is a table; if so, save it with samples in columns."
                )
            if end:
                yield block[:end]
    if remainder:
        yield remainder.replace(b"\r", b"\n")


def _iterate_utf8(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """ASCII needs no decoding, so the first block with any other byte determines the encoding."""
    decoder = None
    while block := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES):
        if decoder is None and (not block.isascii() or b"\0" in block):
            decoder = codecs.getincrementaldecoder(_detect_encoding(block, name))()
        yield decoder.decode(block).removeprefix("\ufeff").encode() if decoder else block
    if decoder:
        decoder.decode(b"", final=True)


def _detect_encoding(block: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # In every encoding, an even number of bytes up to a line ending is whole characters.
    sample = block[: len(block) // 2 * 2] if block.endswith(b"\n") else block
    # Tables are not prose, so validity decides, without the library's language heuristics.
    match = from_bytes(
        sample, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS
    ).best()
    if match is None or "\0" in str(match):
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Check that it is the right "
            "file; if so, save it again as UTF-8."
        )
    return match.encoding


def is_workbook(prefix: bytes) -> bool:
    """Whether content that `open_bytes` did not decompress is an xlsx, xls or ods workbook."""
    return prefix.startswith((_ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0"))


def is_system_file(name: str) -> bool:
    """Whether a file in a directory or an archive is hidden, a lock file or desktop metadata."""
    basename = name.rpartition("/")[2]
    return basename.startswith((".", "~$")) or basename in {"Thumbs.db", "desktop.ini"}


def check_size(size: float, limit: float, name: str) -> None:
    if size > limit:
        raise InputError(
            f"{name} holds more than {limit / GIGABYTE:,.3g} GB, the limit for such a file. "
            "Check that it is the right file; if so, split it."
        )


def check_expansion(size: float, compressed_size: float, name: str) -> None:
    check_size(size, MAX_STREAM_BYTES, name)
    if size > max(UNCHECKED_BYTES, MAX_EXPANSION * compressed_size):
        raise InputError(
            f"{name} decompresses to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it really is your data, decompress it first."
        )


def list_zip_members(path: Path) -> list[zipfile.ZipInfo]:
    """Return the files in a zip archive; none for a workbook or any other type of file."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), path.open("rb") as file:
        if file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE:
            with zipfile.ZipFile(file) as archive:
                return [] if _WORKBOOK_MEMBERS & set(archive.namelist()) else _list_files(archive)
    return []


def _list_files(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [m for m in archive.infolist() if not m.is_dir() and not is_system_file(m.filename)]


def _decompress_stream(stream: Any, path: Path, stack: ExitStack) -> Any:
    prefix = stream.peek(8)
    opener = next((opener for key, opener in _OPENERS.items() if prefix.startswith(key)), None)
    inner = opener and opener(stream)
    if prefix.startswith(_ZIP_SIGNATURE):
        inner = _open_single_member(stack.enter_context(zipfile.ZipFile(stream)), path.name)
        stream.seek(0)
    if inner is None:
        return stream
    return io.BufferedReader(_BoundedReader(stack.enter_context(inner), path), 1 << 16)


def _open_single_member(archive: zipfile.ZipFile, name: str) -> IO[bytes] | None:
    """Open the only file in an archive; None if the archive is a workbook."""
    members = _list_files(archive)
    names = [member.filename for member in members]
    if _WORKBOOK_MEMBERS & set(names):
        size = sum(member.file_size for member in members)
        check_expansion(size, sum(member.compress_size for member in members), name)
        check_size(size, MAX_IN_MEMORY_BYTES, name)
        return None
    if len(members) != 1:
        raise InputError(
            f"{name} is an archive of {len(members)} files ({format_examples(names)}). "
            "Extract it, and give the file or the directory that you mean."
        )
    try:
        return archive.open(members[0])
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(
            f"{name} has a password, or an unsupported compression method. Extract it first."
        ) from error


class _BoundedReader(io.RawIOBase):
    """Decompressed content that raises an error once it exceeds the expansion limit."""

    def __init__(self, stream: IO[bytes], path: Path) -> None:
        self._stream, self._name, self._compressed_size = stream, path.name, path.stat().st_size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read(min(len(buffer), 1 << 24))
        buffer[: len(block)] = block
        check_expansion(self._stream.tell(), self._compressed_size, self._name)
        return len(block)
