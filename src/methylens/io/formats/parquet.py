"""Parquet tables."""

import io

import pandas as pd

from methylens.io.files import read_bytes
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.runtime.errors import InputError
from methylens.runtime.memory import check_available_memory


def is_parquet(file: InputFile) -> bool:
    following = file.prefix[4:5]  # PAR1 is a gene too.
    return file.prefix.startswith(b"PAR1") and not (following.isalnum() or following in b"\t\r\n,;")


def read_parquet(file: InputFile, options: ReadOptions | None = None) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with file.path.open("rb") as stream:
        is_compressed = stream.read(4) != b"PAR1"
        try:
            table = pq.ParquetFile(io.BytesIO(read_bytes(file.path)) if is_compressed else stream)
            size = 12 * table.metadata.num_rows * table.metadata.num_columns
            check_available_memory(size, f"Reading {file.label}", "Give fewer samples at a time.")
            return table.read().to_pandas(self_destruct=True)
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{file.label} is truncated or corrupt ({error}). Copy it again."
            ) from error
