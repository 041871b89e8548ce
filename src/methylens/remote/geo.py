"""A GEO series: its matrices, its MINiML archive or its supplementary files."""

import fnmatch
import html
import re
import shutil
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote

from methylens.io.archives import extract_archive
from methylens.io.files import open_bytes
from methylens.remote.client import get_bytes
from methylens.remote.download import download_file
from methylens.remote.services import DownloadError, build_url
from methylens.remote.store import ensure_cached, is_safe_filename
from methylens.runtime.cache import get_cache_directory
from methylens.runtime.errors import InputError, format_examples, parse_choice
from methylens.runtime.provenance import log_event, log_items

PARTS = ("matrix", "miniml", "suppl")
# NCBI answers 403 for an empty directory.
MISSING_STATUS_CODES = (403, 404)


def fetch_geo(
    series: str, *, part: str = "matrix", match: str | None = None, refresh: bool = False
) -> dict[str, Path]:
    """Download one part of a series; `match` keeps the files whose names hold that pattern."""
    part, series = parse_choice(part, PARTS, "part of a series"), series.strip().upper()
    if not re.fullmatch(r"GSE\d{1,9}", series):
        raise InputError(f"{series!r} is not a GEO series. Give its accession, such as GSE90496.")
    url = build_url("geo", f"series/GSE{series[3:-3]}nnn/{series}/{part}/")
    directory = get_cache_directory("downloads", "geo", series)
    index = ensure_cached(
        directory / f".{part}.list", partial(_write_file_index, url, series, part), refresh=refresh
    )
    names = _select_files(index.read_text("utf-8").splitlines(), series, match)
    if part == "miniml":
        fetch_archives = partial(_fetch_archives, url, names)
        return {
            f"{series} MINiML": ensure_cached(directory / part, fetch_archives, refresh=refresh)
        }
    files = {name: _fetch_file(url, name, directory, refresh) for name in names}
    if part == "matrix":
        _check_matrices(series, list(files.values()))
    return files


def _write_file_index(url: str, series: str, part: str, index: Path) -> None:
    """Save the names of the series' files in one of its directories."""
    try:
        page = get_bytes(url).decode("utf-8", "replace")
    except DownloadError as error:
        if error.status not in MISSING_STATUS_CODES:
            raise
        page = ""
    links = (unquote(html.unescape(link)) for link in re.findall(r'href="([^"]+)"', page))
    names = sorted({name for name in links if name.startswith(series) and is_safe_filename(name)})
    if not names:
        raise DownloadError(
            f"GEO lists no {part} files for {series}. Check the accession, and that the series is "
            "public."
        )
    index.write_text("\n".join(names), "utf-8")


def _select_files(names: list[str], series: str, match: str | None) -> list[str]:
    """The archive of raw files is mostly IDATs, and huge, so it comes only when asked for."""
    if match is None:
        selected = [name for name in names if not name.endswith("_RAW.tar")]
        description = "raw archives (set `match` to RAW for them)"
        log_items("dropped", series, description, set(names) - set(selected))
    else:
        # A platform's number must match exactly: GPL96 is not GPL9600.
        pattern = f"*{match}_*" if re.fullmatch(r"(?i)GPL\d+", match) else f"*{match}*"
        selected = [name for name in names if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
    if not selected:
        raise InputError(
            f"{series} has {format_examples(names, 20)}. Choose among them with `match`."
        )
    return selected


def _fetch_file(url: str, name: str, directory: Path, refresh: bool) -> Path:
    if name.endswith(".tar"):
        fetch_archives = partial(_fetch_archives, url, [name])
        return ensure_cached(directory / name.removesuffix(".tar"), fetch_archives, refresh=refresh)
    return ensure_cached(
        directory / name, partial(download_file, url + quote(name)), refresh=refresh
    )


def _fetch_archives(url: str, names: list[str], staging_directory: Path) -> None:
    """Unpack archives, such as the parts of a MINiML family, into one directory."""
    archive_directory = staging_directory / ".archives"
    archives = [
        ensure_cached(archive_directory / name, partial(download_file, url + quote(name)))
        for name in names
    ]
    try:
        for archive in archives:
            extract_archive(archive, staging_directory)
    except InputError:
        shutil.rmtree(staging_directory)
        raise
    shutil.rmtree(archive_directory)


def _check_matrices(series: str, matrices: list[Path]) -> None:
    if len(matrices) > 1:
        log_event("warning", series, f"{len(matrices)} matrices, one a platform; use the array's")
    for path in matrices:
        with open_bytes(path) as lines:
            table = (line for line in lines if line.strip() and not line.startswith(b"!"))
            row_count = len(list(islice(table, 2)))
        if row_count < 2:
            hint = f"run `methylens fetch geo {series} --part suppl` for the values"
            log_event("warning", path.name, f"it describes the samples only; {hint}")
