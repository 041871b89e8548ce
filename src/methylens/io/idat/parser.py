"""The IDAT format, version 3: one channel of one Infinium array."""

import contextlib
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from methylens.io.files import open_bytes, read_prefix
from methylens.runtime.errors import InputError

MAGIC, VERSION = b"IDAT", 3
MAX_FILE_BYTES = 64_000_000
"""EPICv2's files, the largest, have 14 MB."""
MAX_FIELD_COUNT = 256
_BLOCK_BYTES = 1 << 18

HEADER, FIELD_ENTRY = struct.Struct("<4sqi"), struct.Struct("<Hq")
ADDRESS_COUNT, ADDRESSES, STANDARD_DEVIATIONS, MEANS, BEAD_COUNTS = 1000, 102, 103, 104, 107
BARCODE, CHIP_TYPE, POSITION = 402, 403, 404

_ADDRESS_COUNT_RANGES = (
    ("27K", 55_200, 55_400),
    ("Mammal40", 41_000, 41_100),
    ("MSA", 384_400, 384_600),
    ("450K", 622_000, 623_000),
    ("EPIC", 1_032_000, 1_033_000),
    ("EPIC", 1_050_000, 1_053_000),
    ("EPICv2", 1_105_000, 1_105_300),
)


@dataclass(frozen=True, eq=False)
class IdatFile:
    """The mean intensity and the bead count at each address, in ascending order of address.

    `barcode` and `position` are empty in a de-identified file.
    """

    addresses: NDArray[np.int32]
    means: NDArray[np.uint16]
    bead_counts: NDArray[np.uint8]
    barcode: str
    position: str


def identify_array(address_count: int) -> str | None:
    """Return the array type whose IDAT files have `address_count` addresses, if it is known."""
    names = (name for name, low, high in _ADDRESS_COUNT_RANGES if low <= address_count <= high)
    return next(names, None)


def read_idat(path: Path) -> IdatFile:
    """Read and validate an IDAT file, which may be compressed."""
    # Pages that are never written take no memory. Small blocks stay in the processor's cache.
    buffer, size = np.empty(MAX_FILE_BYTES + 1, np.uint8).data, 0
    with open_bytes(path) as stream:
        while block := stream.read(min(_BLOCK_BYTES, len(buffer) - size)):
            buffer[size : size + len(block)] = block
            size += len(block)
    content = buffer[:size]
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path.name} holds over {MAX_FILE_BYTES // 10**6} MB, the limit for an IDAT file."
        )
    return parse_idat(content, path.name)


def read_address_count(path: Path) -> int:
    """Return the number of addresses, without reading the whole file where it is in the header."""
    prefix = read_prefix(path)
    with contextlib.suppress(struct.error, KeyError, OverflowError):
        magic, version, field_count = HEADER.unpack_from(prefix)
        if (magic, version) == (MAGIC, VERSION) and field_count > 0:
            table = prefix[HEADER.size : HEADER.size + field_count * FIELD_ENTRY.size]
            offset = dict(FIELD_ENTRY.iter_unpack(table))[ADDRESS_COUNT]
            if identify_array(count := struct.unpack_from("<i", prefix, offset)[0]):
                return count
    return len(read_idat(path).addresses)


def parse_idat(content: memoryview, source: str) -> IdatFile:
    """Parse the bytes of an IDAT file. `source` names it in errors."""
    offsets = _parse_field_offsets(content, source)

    def read_field(code: int, dtype: str, count: int) -> np.ndarray:
        if code not in offsets:
            raise _build_corruption_error(source, f"field {code} is absent")
        next_offset = min((o for o in offsets.values() if o > offsets[code]), default=len(content))
        if not 0 < count * np.dtype(dtype).itemsize <= next_offset - offsets[code]:
            raise _build_corruption_error(source, f"field {code} cannot hold {count:,} values")
        return np.frombuffer(content, dtype, count, offsets[code])

    address_count = int(read_field(ADDRESS_COUNT, "<i4", 1)[0])
    # Fields start at any byte, and NumPy is slower on unaligned data: hence the copies.
    addresses = read_field(ADDRESSES, "<i4", address_count).astype(np.int32)
    means = read_field(MEANS, "<u2", address_count).astype(np.uint16)
    bead_counts = read_field(BEAD_COUNTS, "u1", address_count)
    if not (addresses[1:] > addresses[:-1]).all():
        addresses, order = np.unique(addresses, return_index=True)
        if len(addresses) < address_count:
            raise _build_corruption_error(source, "its addresses are not unique")
        means, bead_counts = means[order], bead_counts[order]
    barcode, position = (_parse_string(content, offsets.get(code)) for code in (BARCODE, POSITION))
    return IdatFile(addresses, means, bead_counts, barcode, position)


def _parse_field_offsets(content: memoryview, source: str) -> dict[int, int]:
    if not MAGIC.startswith(bytes(content[: len(MAGIC)])):
        raise InputError(f"{source} is not an IDAT file: it does not start with 'IDAT'.")
    if len(content) < HEADER.size:
        raise _build_corruption_error(source, f"it has {len(content)} bytes")
    _, version, field_count = HEADER.unpack_from(content)
    # Version 1 is stored in 4 bytes, and the ciphertext follows.
    if version & 0xFFFFFFFF == 1:
        raise InputError(
            f"{source} is an encrypted IDAT file (version 1), as expression arrays have. "
            f"Methylation arrays have unencrypted files of version {VERSION}."
        )
    if version != VERSION:
        raise InputError(f"{source} has IDAT version {version}. Only version {VERSION} is read.")
    table_end = HEADER.size + field_count * FIELD_ENTRY.size
    if not 0 < field_count <= MAX_FIELD_COUNT or table_end > len(content):
        raise _build_corruption_error(source, f"its header lists {field_count:,} fields")
    offsets = dict(FIELD_ENTRY.iter_unpack(content[HEADER.size : table_end]))
    for code, offset in offsets.items():
        if not table_end <= offset < len(content):
            reason = f"field {code} starts at byte {offset:,} of {len(content):,}"
            raise _build_corruption_error(source, reason)
    if len(set(offsets.values())) < field_count:
        raise _build_corruption_error(source, "two fields share a code or an offset")
    return offsets


def _parse_string(content: memoryview, offset: int | None) -> str:
    """The length is a base-128 varint. A barcode or position is shorter than 128 bytes."""
    if offset is None or content[offset] >= 128:
        return ""
    return str(content[offset + 1 : offset + 1 + content[offset]], "ascii", "replace").strip()


def _build_corruption_error(source: str, reason: str) -> InputError:
    return InputError(f"{source} is truncated or corrupt: {reason}. Download or copy it again.")
