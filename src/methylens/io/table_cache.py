"""Tables that took long to parse, cached as Parquet under the checksum of their file."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import polars as pl

from methylens.runtime.atomic import write_atomically
from methylens.runtime.cache import get_cache_directory
from methylens.runtime.provenance import (
    Event,
    capture_events,
    compute_input_sha256,
    replay_events,
)

CACHE_FORMAT = 2
MIN_CACHED_BYTES = 200_000
INDEX_FILENAME = "tables.json"


def load_cached_tables[Table: (pd.DataFrame, pl.DataFrame)](
    path: Path, name: str, parse: Callable[[Path], dict[str, Table]]
) -> dict[str, Table]:
    """Return `parse(path)` and log its events, from the cache if this content was parsed before.

    `name` identifies the parser and its version, such as "ontology-1". Small files are parsed
    every time. A cache that is corrupt or not writable only costs time.
    """
    path = Path(path)
    if not path.is_file() or path.stat().st_size < MIN_CACHED_BYTES:
        return parse(path)
    # The events quote the file's name, so it is part of the key.
    key = json.dumps([CACHE_FORMAT, version("methylens"), path.name, compute_input_sha256(path)])
    digest = hashlib.sha256(key.encode()).hexdigest()[:32]
    directory = get_cache_directory("tables", f"{name}-{digest}")
    try:
        index = json.loads((directory / INDEX_FILENAME).read_bytes())
        read = pl.read_parquet if index["polars"] else pd.read_parquet
        tables = {table: read(directory / f"{table}.parquet") for table in index["tables"]}
        events = [Event.from_json(event) for event in index["events"]]
    except OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError:
        with capture_events() as events:
            tables = parse(path)
        with contextlib.suppress(OSError), write_atomically(directory, is_directory=True) as target:
            _write_tables(target, tables, events)
    replay_events(events)
    return tables


def _write_tables(
    directory: Path, tables: dict[str, pd.DataFrame | pl.DataFrame], events: list[Event]
) -> None:
    for name, table in tables.items():
        write = table.write_parquet if isinstance(table, pl.DataFrame) else table.to_parquet
        write(directory / f"{name}.parquet", compression="lz4")
    index = {
        "polars": any(isinstance(table, pl.DataFrame) for table in tables.values()),
        "tables": list(tables),
        "events": [event.to_json() for event in events],
    }
    (directory / INDEX_FILENAME).write_text(json.dumps(index), encoding="utf-8")
