"""A writer of small bigWig files: bedGraph sections, one index node, and no zoom levels."""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

BIGWIG_MAGIC, CHROM_TREE_MAGIC, INDEX_MAGIC = 0x888FFC26, 0x78CA8C91, 0x2468ACE0
RECORDS_PER_SECTION = 1_024
BEDGRAPH_SECTION = 1

_HEADER = struct.Struct("<IHHQQQHHQQIQ")
_SUMMARY = struct.Struct("<Qdddd")
_SECTION_HEADER = struct.Struct("<IIIIIBxH")
_RECORD = np.dtype([("start", "<u4"), ("end", "<u4"), ("value", "<f4")])


def write_bigwig(
    path: Path,
    chrom_sizes: Mapping[str, int],
    intervals: Mapping[str, tuple[ArrayLike, ArrayLike, ArrayLike]],
) -> None:
    """Write `intervals`: for each chromosome, the sorted starts, the ends and the values."""
    chroms = sorted(chrom_sizes)
    key_size = max(map(len, chroms))
    tree = struct.pack(
        "<IIIIQ8x?xH", CHROM_TREE_MAGIC, len(chroms), key_size, 8, len(chroms), True, len(chroms)
    )
    tree_offset = _HEADER.size + _SUMMARY.size
    data_offset = tree_offset + len(tree) + len(chroms) * (key_size + 8)
    sections, leaves, all_records = bytearray(), [], []
    for chrom_id, chrom in enumerate(chroms):
        tree += struct.pack(f"<{key_size}sII", chrom.encode(), chrom_id, chrom_sizes[chrom])
        records = np.rec.fromarrays(intervals.get(chrom, ([], [], [])), dtype=_RECORD)
        all_records.append(records)
        for first in range(0, len(records), RECORDS_PER_SECTION):
            section = records[first : first + RECORDS_PER_SECTION]
            start, end = section["start"][0], section["end"][-1]
            head = _SECTION_HEADER.pack(chrom_id, start, end, 0, 0, BEDGRAPH_SECTION, len(section))
            block = zlib.compress(head + section.tobytes())
            offset = data_offset + 8 + len(sections)
            leaves.append((chrom_id, start, chrom_id, end, offset, len(block)))
            sections += block

    index_offset = data_offset + 8 + len(sections)
    extent = (*leaves[0][:2], *leaves[-1][2:4])
    buffer_size = _SECTION_HEADER.size + RECORDS_PER_SECTION * _RECORD.itemsize
    offsets = (tree_offset, data_offset, index_offset)
    with path.open("wb") as file:
        file.write(
            _HEADER.pack(BIGWIG_MAGIC, 4, 0, *offsets, 0, 0, 0, _HEADER.size, buffer_size, 0)
        )
        file.write(_pack_summary(np.concatenate(all_records)) + tree)
        file.write(struct.pack("<Q", len(leaves)) + sections)
        file.write(struct.pack("<IIQ4I", INDEX_MAGIC, len(leaves), len(leaves), *extent))
        file.write(struct.pack("<QI4x?xH", index_offset, 1, True, len(leaves)))
        file.writelines(struct.pack("<4IQQ", *leaf) for leaf in leaves)
        file.write(struct.pack("<I", BIGWIG_MAGIC))


def _pack_summary(records: np.ndarray) -> bytes:
    lengths, values = records["end"] - records["start"], records["value"].astype(np.float64)
    return _SUMMARY.pack(
        lengths.sum(), values.min(), values.max(), lengths @ values, lengths @ values**2
    )
