"""A genome from FASTA (plain or compressed) or 2bit, one chromosome at a time, without an index."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from methylens.io.files import check_size, open_bytes, read_prefix
from methylens.runtime.arrays import Array, IntArray
from methylens.runtime.errors import InputError

BASES = "ACGT"
UNKNOWN = 4
"""Bases are coded by their position in `BASES`; N and the other IUPAC letters are `UNKNOWN`."""

BLOCK_BYTES = 1 << 18
MAX_HEADER_BYTES = 1 << 16
MAX_CHROMOSOME_BASES = 2e9

_INVALID = 255
_LETTERS = {**dict.fromkeys("NRYSWKMBDHVX-", UNKNOWN), **{b: BASES.index(b) for b in BASES}}
_CODES = bytes(_LETTERS.get(chr(byte).upper(), _INVALID) for byte in range(256))
_BYTE_ORDERS = {b"\x43\x27\x41\x1a": "<", b"\x1a\x41\x27\x43": ">"}
# 2bit packs T, C, A and G as 0 to 3, the first base in the highest bits.
_UNPACKED = np.array([3, 1, 0, 2], np.uint8)[np.arange(256)[:, None] >> [6, 4, 2, 0] & 3]


def check_genome(path: str | os.PathLike[str]) -> None:
    """Refuse a file that does not start as FASTA or 2bit does."""
    prefix = read_prefix(path)
    if prefix[:4] not in _BYTE_ORDERS and not prefix.lstrip(b"\xef\xbb\xbf \r\n").startswith(b">"):
        raise InputError(
            f"{Path(path).name} is neither FASTA nor 2bit: it does not start with a '>' line. "
            "Give the genome's sequence, such as hg19.fa.gz or hg19.2bit."
        )


def read_chromosomes(path: str | os.PathLike[str]) -> Iterator[tuple[str, Array]]:
    """Yield each sequence's name, as written in the file at `path`, and its base codes."""
    check_genome(path)
    byte_order = _BYTE_ORDERS.get(read_prefix(path, 4))
    name = Path(path).name
    with open_bytes(path) as stream:
        yield from (
            _TwoBitReader(stream, byte_order, name).iterate_sequences()
            if byte_order
            else _read_fasta(stream, name)
        )


def _read_fasta(stream: IO[bytes], source: str) -> Iterator[tuple[str, Array]]:
    name, codes = None, bytearray()
    while block := stream.read(BLOCK_BYTES) + stream.readline(MAX_HEADER_BYTES):
        block = block.replace(b"\r", b"\n")
        while block:
            bases, separator, rest = block.partition(b">")
            codes += bases.translate(_CODES, b"\n \t")
            header, _, block = rest.partition(b"\n")
            if separator:
                if name is not None:
                    yield name, _validate_codes(codes, name, source)
                name, codes = (header.decode(errors="replace").split() or [""])[0], bytearray()
        check_size(len(codes), MAX_CHROMOSOME_BASES, f"The sequence {name} of {source}")
    if name is not None:
        yield name, _validate_codes(codes, name, source)


def _validate_codes(codes: bytearray, name: str, source: str) -> Array:
    if (index := codes.find(_INVALID)) >= 0:
        raise InputError(
            f"{source}, sequence {name[:80]!r}, base {index + 1:,}: the letter is not a DNA base. "
            "Give the genome's DNA, not proteins or transcripts."
        )
    return np.frombuffer(codes, np.uint8)


class _TwoBitReader:
    """UCSC's format: an index of names, then for each its runs of N, its masks and its bases."""

    def __init__(self, stream: IO[bytes], byte_order: str, source: str) -> None:
        self._stream, self._order, self._source = stream, byte_order, source

    def iterate_sequences(self) -> Iterator[tuple[str, Array]]:
        _, version, count, _ = self._read_integers(4)
        offset_bytes = 8 if version else 4
        index = [
            (
                self._read_bytes(self._read_bytes(1)[0]).decode(errors="replace"),
                self._read_integers(1, offset_bytes),
            )
            for _ in range(count)
        ]
        for name, (offset,) in index:
            self._stream.seek(offset)
            yield name, self._read_sequence()

    def _read_sequence(self) -> Array:
        size, gap_count = self._read_integers(2)
        starts, lengths = self._read_integers(gap_count), self._read_integers(gap_count)
        self._read_bytes(8 * self._read_integers(1)[0] + 4)
        packed = np.frombuffer(self._read_bytes((size + 3) // 4), np.uint8)
        codes = _UNPACKED.view(np.uint32).ravel()[packed].view(np.uint8)[:size]
        for start, length in zip(starts, lengths, strict=True):
            codes[start : start + length] = UNKNOWN
        return codes

    def _read_integers(self, count: int, width: int = 4) -> IntArray:
        return np.frombuffer(self._read_bytes(count * width), f"{self._order}u{width}").astype(
            np.int64
        )

    def _read_bytes(self, count: int) -> bytes:
        content = self._stream.read(min(count, int(MAX_CHROMOSOME_BASES)))
        if len(content) < count:
            raise InputError(f"{self._source} is truncated or corrupt. Download or copy it again.")
        return content
