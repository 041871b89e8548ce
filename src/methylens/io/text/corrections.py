"""Batch corrections recorded in the first header field of a table in text.

There the record stays with the values when the file is moved or saved again, and other programs
still read an ordinary table.
"""

import json
import zlib
from typing import Any

from methylens.runtime.errors import InputError

_MARKER = ".batch_corrected."
_MAX_RECORD_BYTES = 1 << 26


def encode_corrections(label: str, corrections: tuple[dict[str, Any], ...]) -> str:
    """Append `corrections` to the identifier column's `label`, as compressed JSON in hex."""
    if not corrections:
        return label
    return label + _MARKER + zlib.compress(json.dumps(corrections).encode()).hex()


def decode_corrections(
    names: list[str], source: str
) -> tuple[list[str], tuple[dict[str, Any], ...]]:
    """Return the column names without the record, and the corrections in it."""
    corrections = []
    for name in names:
        if record := name.partition(_MARKER)[2]:
            try:
                text = zlib.decompressobj().decompress(bytes.fromhex(record), _MAX_RECORD_BYTES)
                corrections += json.loads(text)
            except (ValueError, TypeError, zlib.error) as error:
                raise InputError(
                    f"{source} was batch-corrected, and the record of that in its header is "
                    "corrupt. Write the file again with methylens convert."
                ) from error
    return [name.partition(_MARKER)[0] for name in names], tuple(corrections)
