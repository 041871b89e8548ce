"""A GDC project's open beta values or STAR counts, laid out as the GDC's own client does."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from methylens.io.writers import write_table
from methylens.remote.client import get_bytes
from methylens.remote.download import download_file
from methylens.remote.services import DownloadError, build_url
from methylens.remote.store import check_free_space, ensure_cached, is_safe_filename
from methylens.runtime.cache import get_cache_directory
from methylens.runtime.errors import InputError, parse_choice
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_event

PAGE_SIZE, CONNECTION_COUNT = 500, 4
SHEET_FILENAME = "gdc_sample_sheet.tsv"

DATA_FILTERS = {
    "methylation": {"data_type": "Methylation Beta Value"},
    "expression": {
        "data_type": "Gene Expression Quantification",
        "analysis.workflow_type": "STAR - Counts",
    },
}
PLATFORMS = {
    "illumina human methylation 27": "27K",
    "illumina human methylation 450": "450K",
    "illumina methylation epic": "EPIC",
    "illumina methylation epic v2": "EPICv2",
}
TISSUES = ("tumor", "normal")
# The GDC is replacing sample_type by the four fields after it, so any of them may be absent.
SAMPLE_FIELDS = {
    "Sample ID": "submitter_id",
    "Sample Type": "sample_type",
    "Tissue Type": "tissue_type",
    "Tumor Descriptor": "tumor_descriptor",
    "Specimen Type": "specimen_type",
    "Preservation Method": "preservation_method",
}
FIELDS = (
    *("file_id", "file_name", "file_size", "md5sum", "data_category", "data_type", "platform"),
    "cases.submitter_id",
    *(f"cases.samples.{field}" for field in SAMPLE_FIELDS.values()),
)


class _NoFilesError(DownloadError):
    pass


@dataclass(frozen=True)
class _GdcFile:
    identifier: str
    name: str
    size: int
    checksum: str
    platform: str
    tissue: str
    row: dict[str, str]
    """Its line of the sample sheet."""


def fetch_gdc(
    project: str,
    *,
    data: str | None = None,
    platform: str | None = None,
    tissue: str | None = None,
    refresh: bool = False,
) -> dict[str, Path]:
    """Download a project's methylation, expression or (by default) both, a directory for each."""
    data_types = [parse_choice(data, DATA_FILTERS, "kind of data")] if data else list(DATA_FILTERS)
    platform = platform and parse_choice(platform, list(PLATFORMS.values()), "platform")
    tissue = tissue and parse_choice(tissue.lower().replace("tumour", "tumor"), TISSUES, "tissue")
    if not is_safe_filename(project := project.strip().upper()):
        raise InputError(f"{project!r} is not a GDC project. Give one such as TCGA-BRCA.")
    directories = {}
    for data_type in data_types:
        array_platform = platform if data_type == "methylation" else None
        name = "-".join(filter(None, [data_type, array_platform, tissue]))
        directory = get_cache_directory("downloads", "gdc", project, name)
        write = partial(_download_project, project, data_type, array_platform, tissue, directory)
        try:
            directories[f"{project} {data_type}"] = ensure_cached(directory, write, refresh=refresh)
        except _NoFilesError:
            if data_type == data_types[-1] and not directories:
                raise
            log_event("warning", project, f"it has no open {data_type} files")
    return directories


def _download_project(
    project: str,
    data_type: str,
    platform: str | None,
    tissue: str | None,
    previous_directory: Path,
    staging_directory: Path,
) -> None:
    files = [file for file in _search_files(project, data_type) if tissue in (None, file.tissue)]
    if data_type == "methylation" and files:
        files = _select_platform(files, project, platform)
    if not files:
        raise _NoFilesError(
            f"The GDC lists no open {' '.join(filter(None, [tissue, data_type]))} files for "
            f"{project}. Check the project's name, such as TCGA-BRCA, or choose other data with "
            "`data`."
        )
    staging_directory.mkdir(exist_ok=True)
    identifiers = {file.identifier for file in files}
    for path in staging_directory.iterdir():
        if path.is_dir() and path.name not in identifiers:
            shutil.rmtree(path)
    missing = [
        file for file in files if not (staging_directory / file.identifier / file.name).exists()
    ]
    label, byte_count = f"{project} {data_type}", sum(file.size for file in missing)
    check_free_space(staging_directory, byte_count, label)
    pool = ThreadPoolExecutor(CONNECTION_COUNT)
    with show_progress(label, byte_count) as advance:
        try:
            for future in as_completed(
                pool.submit(_fetch_file, file, previous_directory, staging_directory)
                for file in missing
            ):
                advance(future.result())
        finally:
            pool.shutdown(cancel_futures=True)
    for lock in staging_directory.glob("*/.*.lock"):
        lock.unlink()
    sheet = pd.DataFrame([file.row for file in files]).sort_values(["Sample ID", "File ID"])
    write_table(sheet, staging_directory / SHEET_FILENAME)
    log_event("read", project, f"{data_type} files: {len(files):,}")


def _fetch_file(file: _GdcFile, previous_directory: Path, staging_directory: Path) -> int:
    """Files are immutable under their identifiers, so a previous download is reused."""
    relative_path = Path(file.identifier, file.name)
    target, previous = staging_directory / relative_path, previous_directory / relative_path
    if previous.exists():
        ensure_cached(target, partial(shutil.copyfile, previous))
    else:
        url = build_url("gdc", f"data/{file.identifier}")
        ensure_cached(target, partial(download_file, url, checksum=file.checksum))
    return file.size


def _select_platform(files: list[_GdcFile], project: str, platform: str | None) -> list[_GdcFile]:
    counts = Counter(sorted(file.platform for file in files))
    description = ", ".join(f"{count:,} on {name}" for name, count in counts.most_common())
    if platform and platform not in counts:
        raise DownloadError(
            f"{project} has no {platform} files, but {description}. Change `platform`."
        )
    if platform is None and len(counts) > 1:
        log_event(
            "warning", project, f"it has {description}; the first were taken (see `platform`)"
        )
    selected = platform or counts.most_common(1)[0][0]
    return [file for file in files if file.platform == selected]


def _search_files(project: str, data_type: str) -> list[_GdcFile]:
    criteria = {"cases.project.project_id": project, "access": "open", **DATA_FILTERS[data_type]}
    filters = [
        {"op": "in", "content": {"field": field, "value": [value]}}
        for field, value in criteria.items()
    ]
    query = {
        "filters": json.dumps({"op": "and", "content": filters}),
        "fields": ",".join(FIELDS),
        "format": "JSON",
        "size": PAGE_SIZE,
        "sort": "file_id:asc",
    }
    files: dict[str, _GdcFile] = {}
    while True:
        response = get_bytes(build_url("gdc", "files"), {**query, "from": len(files)})
        try:
            page = json.loads(response)["data"]
            total, previous_count = int(page["pagination"]["total"]), len(files)
            files |= {hit["file_id"]: _parse_hit(hit, project) for hit in page["hits"]}
        except (ValueError, KeyError, TypeError) as error:
            message = f"The GDC's list of files is not as documented ({error}). Try again later."
            raise DownloadError(message) from error
        if len(files) >= total:
            return list(files.values())
        if len(files) == previous_count:
            raise DownloadError(
                f"The GDC counts {total:,} files but lists {previous_count:,}. Try again later."
            )


def _parse_hit(hit: dict[str, Any], project: str) -> _GdcFile:
    for name in (hit["file_id"], hit["file_name"]):
        if not is_safe_filename(name):
            raise ValueError(f"{name!r} is not a safe file name")
    samples = [sample for case in hit["cases"] for sample in case["samples"]]
    row = {
        "File ID": hit["file_id"],
        "File Name": hit["file_name"],
        "Data Category": hit["data_category"],
        "Data Type": hit["data_type"],
        "Project ID": project,
        "Case ID": ", ".join(case["submitter_id"] for case in hit["cases"]),
        **{
            column: ", ".join(filter(None, (sample.get(field) for sample in samples)))
            for column, field in SAMPLE_FIELDS.items()
        },
    }
    if row["Sample Type"] and not any(tissue in row["Tissue Type"].lower() for tissue in TISSUES):
        row["Tissue Type"] = "Normal" if "normal" in row["Sample Type"].lower() else "Tumor"
    platform = str(hit.get("platform"))
    return _GdcFile(
        identifier=hit["file_id"],
        name=hit["file_name"],
        size=int(hit["file_size"]),
        checksum=f"md5:{hit['md5sum']}",
        platform=PLATFORMS.get(platform.lower(), platform),
        tissue=row["Tissue Type"].partition(",")[0].lower(),
        row=row,
    )
