"""What every format module receives: an input that is opened once, and the caller's options."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from methylens.io.files import is_workbook, iterate_line_blocks, list_zip_members, read_prefix
from methylens.io.formats.workbook import read_workbook_text
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import get_path_label

_PREFIX_BYTES = 1 << 16


@dataclass(frozen=True)
class ReadOptions:
    data_type: str = "data"
    """What to take from a source that holds several types, and its name in messages."""
    min_coverage: int = 1
    layer: str | None = None


class InputFile:
    """A file or a directory. The start of its content is read once, for all format tests."""

    def __init__(self, path: Path, archive: Path | None = None) -> None:
        self.path, self.label = path, get_path_label(archive or path)
        self.archive = archive  # What a directory was extracted from.

    @cached_property
    def prefix(self) -> bytes:
        """The first decompressed bytes; empty for a directory or a zip archive of several files."""
        has_content = self.path.is_file() and len(list_zip_members(self.path)) <= 1
        return read_prefix(self.path, _PREFIX_BYTES) if has_content else b""

    @cached_property
    def text_prefix(self) -> bytes:
        """The first block of lines, as UTF-8. A workbook's text is its largest sheet."""
        if is_workbook(self.prefix):
            self._remaining_blocks = iter([read_workbook_text(self.path)])
        else:
            self._remaining_blocks = iterate_line_blocks(self.path)
        if not (block := next(self._remaining_blocks, b"")).strip():
            raise InputError(f"{self.label} is empty. Check that it was saved or downloaded fully.")
        return block

    def iterate_blocks(self) -> Iterator[bytes]:
        """Return all blocks of lines. They can be consumed only once."""
        return itertools.chain([self.text_prefix], self._remaining_blocks)
