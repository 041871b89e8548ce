"""Directories with one file a sample: GDC downloads, MINiML families, coverage files and others."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from methylens.data.matching import derive_sample_name
from methylens.data.matrix import Matrix, check_unique_samples
from methylens.io.files import is_system_file
from methylens.io.formats import gdc, miniml, sequencing
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.io.formats.collection import SampleCollection
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_items

MAX_FILES = 100_000

_DOCUMENTATION = re.compile(
    r"(?i)(readme|licen[cs]e|source\.|manifest|md5|filelist|sample.?sheet|samples\.)"
)


def open_directory(
    file: InputFile, options: ReadOptions, read_file: Callable[[Path], Matrix]
) -> SampleCollection:
    """Return the samples in a directory. A GDC sample sheet may also be beside it."""
    directory, source = file.path, file.label
    paths = list_data_files(directory)
    if any(map(gdc.is_gdc_file, paths)):
        subdirectories = sorted({path.parent for path in paths if not gdc.is_gdc_file(path)})
        parent = (file.archive or directory.resolve()).parent
        sheet_directories = [directory, parent, *subdirectories]
        return gdc.open_download(source, paths, sheet_directories, options.data_type)
    if family := _find_family(paths):
        return miniml.open_miniml(family, options)
    by_sample = _select_sample_files(paths, source)

    def read_sample(name: str) -> Matrix:
        matrix = read_file(by_sample[name])
        if matrix.shape[1] == 1:
            return replace(matrix, samples=matrix.samples.set_axis(pd.Index([name], dtype=object)))
        if len(by_sample) > 1:
            raise InputError(
                f"{matrix.source} holds {matrix.shape[1]:,} samples, but a directory or an archive "
                "is read as one file a sample. Give the file that you mean."
            )
        return matrix

    return SampleCollection(source, list(by_sample), read_sample)


def read_directory_samples(file: InputFile) -> pd.DataFrame | None:
    family = _find_family(list(file.path.glob("*.xml")))
    return family and miniml.read_miniml_samples(family)


def list_data_files(directory: Path) -> list[Path]:
    """Return the files in a directory and two levels below it, without system files."""
    entries = itertools.chain(*(directory.glob(pattern) for pattern in ("*", "*/*", "*/*/*")))
    paths = list(itertools.islice(entries, MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        raise InputError(f"{directory} holds over {MAX_FILES:,} files. Give the data's directory.")
    return sorted(
        path
        for path in paths
        if path.is_file() and not any(map(is_system_file, path.relative_to(directory).parts))
    )


def _find_family(paths: list[Path]) -> InputFile | None:
    files = (InputFile(path) for path in paths if ".xml" in path.suffixes)
    families = list(filter(miniml.is_miniml, files))
    return families[0] if len(families) == 1 else None


def _is_unusable(path: Path) -> bool:
    is_calls = re.search(r"(?i)\.(bedgraph|methylkit|cov|bed)\b", path.name)
    return bool(is_calls and sequencing.find_unusable_reason(InputFile(path)))


def _select_sample_files(paths: list[Path], source: str) -> dict[str, Path]:
    """Return the files with the commonest extension, by the sample that each is named after."""
    candidates = [path for path in paths if not _DOCUMENTATION.match(path.name)]
    # methylprep writes beside the IDAT files, and MethylDackel one file for each context.
    candidates = [path for path in candidates if "_processed.csv" in path.name] or candidates
    candidates = [path for path in candidates if not _is_unusable(path)] or candidates
    if not candidates:
        raise InputError(f"{source} holds no data files. Check that it is the right directory.")
    extensions = {path: Path(path.name.removesuffix(".gz")).suffix.lower() for path in candidates}
    (extension, count), *others = Counter(extensions.values()).most_common()
    if others and others[0][1] == count and extension not in (".cov", ".idat"):
        raise InputError(
            f"{source} holds files of several types "
            f"({format_examples(path.name for path in candidates)}). Give the file that you mean."
        )
    selected = [path for path in candidates if extensions[path] == extension]
    skipped = sorted(path.name for path in set(paths) - set(selected))
    log_items("dropped", source, f"files other than the samples' {extension} files", skipped)
    names = [derive_sample_name(path.name) for path in selected]
    if len(set(names)) < len(names):
        names = [path.parent.name for path in selected]
    check_unique_samples(names, source)
    return dict(zip(names, selected, strict=True))
