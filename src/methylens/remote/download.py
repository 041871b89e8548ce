"""Downloading one file: resumed after an interruption, and verified before use."""

import gzip
import hashlib
import re
import zipfile
import zlib
from pathlib import Path

import requests

from methylens.remote.client import CONNECTION_ERRORS, iterate_attempts, open_response, redact_url
from methylens.remote.services import DownloadError
from methylens.remote.store import check_free_space, get_sidecar_path
from methylens.runtime.progress import show_progress

BLOCK_BYTES = 1 << 16
RANGE_REJECTED_CODES = (400, 416)


def download_file(url: str, partial: Path, *, checksum: str | None = None) -> None:
    """Download `url` into `partial`, resuming from its size. A corrupt download is removed.

    `checksum` is the algorithm and the digest, such as `md5:0cc1...`.
    """
    name = partial.name.removesuffix(".partial").lstrip(".")
    validator_path = get_sidecar_path(partial, "version")
    max_size = _get_file_size(partial)
    attempts = iterate_attempts()
    while next(attempts, None) is not None:
        # Without a validator or a checksum, a resumed download could mix two releases.
        if not (checksum or validator_path.exists()):
            partial.unlink(missing_ok=True)
        if _request_remainder(url, partial, validator_path, name):
            break
        if _get_file_size(partial) > max_size:  # Progress resets the retry count.
            max_size, attempts = _get_file_size(partial), iterate_attempts()
    else:
        raise DownloadError(
            f"The connection to {redact_url(url)} was interrupted repeatedly. Rerun to resume."
        )
    validator_path.unlink(missing_ok=True)
    if defect := _find_defect(partial, name, checksum):
        partial.unlink()
        raise DownloadError(
            f"The response from {redact_url(url)} {defect}. It was removed; try again."
        )


def _request_remainder(url: str, partial: Path, validator_path: Path, name: str) -> bool:
    """Request the rest of the file, and return whether it is now complete."""
    byte_offset = _get_file_size(partial)
    headers = {"Accept-Encoding": "identity"}
    if byte_offset:
        headers["Range"] = f"bytes={byte_offset}-"
        if validator_path.exists():
            headers["If-Range"] = validator_path.read_text("utf-8")
    try:
        with open_response(url, headers=headers) as response:
            return _write_response(response, partial, validator_path, name)
    except DownloadError as error:
        if not byte_offset or error.status not in RANGE_REJECTED_CODES:
            raise
        partial.unlink(missing_ok=True)
        return False


def _write_response(
    response: requests.Response, partial: Path, validator_path: Path, name: str
) -> bool:
    start, total = _parse_content_range(response)
    if start not in (0, _get_file_size(partial)):
        partial.unlink(missing_ok=True)
        return False
    check_free_space(partial.parent, (total or start) - start, name)
    with partial.open("ab" if start else "wb") as file, show_progress(name, total) as advance:
        if not start:
            _save_validator(response, validator_path)
        advance(start)
        try:
            for block in response.raw.stream(BLOCK_BYTES, decode_content=False):
                advance(file.write(block))
        except CONNECTION_ERRORS:
            return False
    return total in (None, _get_file_size(partial))


def _parse_content_range(response: requests.Response) -> tuple[int, int | None]:
    """Return the response's byte offset in the file, and the file's size if it is stated."""
    match = re.search(r"(\d+)-\d+/(\d+)?", response.headers.get("Content-Range", ""))
    if response.status_code == requests.codes.partial_content:
        return (int(match[1]), int(match[2]) if match[2] else None) if match else (-1, None)
    length = response.headers.get("Content-Length", "")
    return 0, int(length) if length.isdecimal() else None


def _save_validator(response: requests.Response, validator_path: Path) -> None:
    tag = response.headers.get("ETag", "")
    # If-Range takes no weak tag.
    validator = tag if tag.startswith('"') else response.headers.get("Last-Modified")
    if validator:
        validator_path.write_text(validator, "utf-8")
    else:
        validator_path.unlink(missing_ok=True)


def _find_defect(path: Path, name: str, checksum: str | None) -> str | None:
    with path.open("rb") as file:
        prefix = file.read(200).lstrip().lower()
        file.seek(0)
        if checksum:
            algorithm, _, expected = checksum.partition(":")
            digest = hashlib.file_digest(
                file, lambda: hashlib.new(algorithm, usedforsecurity=False)
            )
            return None if digest.hexdigest() == expected else "does not have the listed checksum"
    if not prefix:
        return "is empty"
    if prefix.startswith((b"<!doctype html", b"<html")) and not name.endswith((".html", ".htm")):
        return "is a web page, such as a network's sign-in page, and not the file"
    return None if _is_intact_archive(path, name) else "is corrupt or truncated"


def _is_intact_archive(path: Path, name: str) -> bool:
    """Compressed files carry checksums of their own."""
    try:
        if name.endswith((".gz", ".tgz")):
            with gzip.open(path) as stream:
                while stream.read(1 << 24):
                    pass
        elif name.endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
    except EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile:
        return False
    return True


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
