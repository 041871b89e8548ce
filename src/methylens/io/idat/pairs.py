"""The green and red IDAT files of each array: found in directories, archives or a sample sheet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.config.types import Source
from methylens.io.archives import is_archive, open_archive
from methylens.io.files import is_system_file, read_prefix, resolve_path
from methylens.io.idat.parser import MAGIC, IdatFile, read_address_count, read_idat
from methylens.io.idat.sheets import match_sample_sheet
from methylens.runtime.errors import InputError, format_examples

CHANNELS = ("Grn", "Red")

_IDAT_SUFFIX = re.compile(r"(?i)\.idat(\.(gz|bz2|xz))?$")
_IDAT_STEM = re.compile(r"(?i)(?P<prefix>.+)_(?P<channel>grn|red)")


@dataclass(frozen=True)
class IdatPair:
    """The two files of one array. `prefix` is their name up to `_Grn` or `_Red`."""

    prefix: str
    green_path: Path
    red_path: Path

    def read_address_count(self) -> int:
        """Return the green file's number of addresses. Both files are recorded as inputs."""
        read_address_count(self.red_path)
        return read_address_count(self.green_path)

    def read_channels(self) -> tuple[IdatFile, IdatFile]:
        """Read both channels, and check that they are the two scans of one array."""
        green, red = read_idat(self.green_path), read_idat(self.red_path)
        names = f"{self.green_path.name} and {self.red_path.name}"
        if (difference := _find_array_difference(green, red)) is not None:
            raise InputError(f"{names} are from different arrays: {difference}. Check their names.")
        if green.means.any() and np.array_equal(green.means, red.means):
            raise InputError(f"{names} hold the same channel. Copy the other channel's file again.")
        return green, red


@contextmanager
def open_idat_pairs(
    inputs: Sequence[Source], sheet_sources: Sequence[Source]
) -> Iterator[tuple[list[IdatPair], pd.DataFrame]]:
    """Yield the pairs, and their rows of the sample sheet, in order of sample name.

    Archives stay extracted until the context ends. With a sheet, only its samples are used.
    """
    with ExitStack() as stack:
        paths: list[Path] = []
        input_sheet_paths = []
        for path in map(resolve_path, inputs):
            if path.is_dir():
                paths += _list_idat_files(path, path.name)
            elif _IDAT_SUFFIX.search(path.name) or read_prefix(path).startswith(MAGIC):
                paths += _list_both_channels(path)
            elif is_archive(path, read_prefix(path)):
                paths += _list_idat_files(stack.enter_context(open_archive(path)), path.name)
            else:
                input_sheet_paths.append(path)
        # A sheet's files are beside it, unless other inputs say where they are.
        for path in input_sheet_paths if not paths else ():
            paths += _list_idat_files(path.parent, f"The directory of {path.name}")
        files = _group_by_prefix(paths)
        metadata = _load_metadata(sorted(files), input_sheet_paths, sheet_sources)
        yield [_build_pair(prefix, files[prefix]) for prefix in metadata["idat"]], metadata


def _load_metadata(
    prefixes: list[str], input_sheet_paths: list[Path], sheet_sources: Sequence[Source]
) -> pd.DataFrame:
    metadata = pd.DataFrame({"idat": prefixes}, pd.Index(prefixes, name="sample"))
    if input_sheet_paths:
        metadata = pd.concat(match_sample_sheet(metadata, [path]) for path in input_sheet_paths)
        for keys in (metadata.index, pd.Index(metadata["idat"])):
            if keys.has_duplicates:
                repeated = format_examples(keys[keys.duplicated()])
                raise InputError(f"The sample sheets list {repeated} more than once.")
    if sheet_sources:
        metadata = match_sample_sheet(metadata, sheet_sources)
    return metadata.sort_index()


def _list_idat_files(directory: Path, description: str) -> list[Path]:
    paths = [
        path
        for path in sorted(directory.glob("**/*", recurse_symlinks=True))
        if _IDAT_SUFFIX.search(path.name) and not is_system_file(path.name)
    ]
    if not paths:
        raise InputError(
            f"{description or directory} holds no IDAT files. They are named NAME_Grn.idat and "
            "NAME_Red.idat, and may be gzipped."
        )
    return paths


def _list_both_channels(path: Path) -> list[Path]:
    prefix, _ = _parse_filename(path)
    siblings = (other for other in path.parent.iterdir() if _IDAT_SUFFIX.search(other.name))
    channels = tuple(f"{prefix}_{channel}.".lower() for channel in CHANNELS)
    return [path, *sorted(other for other in siblings if other.name.lower().startswith(channels))]


def _parse_filename(path: Path) -> tuple[str, str]:
    if (match := _IDAT_STEM.fullmatch(_IDAT_SUFFIX.sub("", path.name))) is None:
        raise InputError(
            f"The name {path.name!r} does not identify a channel, and an IDAT file's content "
            "does not either. It must end in _Grn.idat or _Red.idat."
        )
    return match["prefix"], match["channel"].capitalize()


def _group_by_prefix(paths: Iterable[Path]) -> dict[str, dict[str, Path]]:
    files: dict[str, dict[str, Path]] = {}
    # Of a file and its compressed copy in one directory, the plain one sorts first and is used.
    for path in sorted(paths):
        prefix, channel = _parse_filename(path)
        first = files.setdefault(prefix, {}).setdefault(channel, path)
        if first.resolve().parent != path.resolve().parent:
            raise InputError(f"{first} and {path} have the same name. Remove or rename one pair.")
    return files


def _build_pair(prefix: str, paths: dict[str, Path]) -> IdatPair:
    for channel in set(CHANNELS) - set(paths):
        (present,) = paths.values()
        raise InputError(
            f"{present.name} has no {channel} channel: {prefix}_{channel}.idat is missing. "
            "Add that file, or remove the other."
        )
    return IdatPair(prefix, *(paths[channel] for channel in CHANNELS))


def _find_array_difference(green: IdatFile, red: IdatFile) -> str | None:
    if not np.array_equal(green.addresses, red.addresses):
        return f"their addresses differ ({len(green.addresses):,} and {len(red.addresses):,})"
    locations = [f"{file.barcode} {file.position}" for file in (green, red)]
    if green.barcode and green.position and red.barcode and red.position:
        if locations[0] != locations[1]:
            return f"their barcodes and positions are {locations[0]} and {locations[1]}"
    # Both channels image the same beads, which identifies the array of a de-identified file.
    elif (green.bead_counts == red.bead_counts).mean() < 0.5:
        return "their bead counts differ"
    return None
