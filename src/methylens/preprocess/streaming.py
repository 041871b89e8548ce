"""Betas in memory, or in a store that is too large for memory and is read in sample blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.config.shared import MethylationConfig
from methylens.data.matrix import Matrix
from methylens.data.platforms import are_probe_ids
from methylens.io.files import resolve_path
from methylens.io.formats.stores import is_store, open_store
from methylens.io.loading import load_methylation
from methylens.io.tables import is_path
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import ParameterError
from methylens.runtime.parallel import Workers, split_range
from methylens.runtime.provenance import capture_events, log_event, replay_events

MAX_LOADED_VALUES = 1 << 26
"""A store of probes with more values than this is streamed."""
BLOCK_SAMPLES = 32

type Reducer = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True, eq=False)
class BetaSource:
    """`head` is the complete matrix or, if `store` is set, its first block of samples."""

    head: Matrix
    samples: pd.DataFrame
    store: Path | None = None
    layer: str | None = None
    is_clean: bool = True
    """Whether the store is Zarr with its values in X, as betas of `head`'s probes."""

    def read_probes(self, rows: IntArray, workers: Workers) -> Matrix:
        """Return a few `rows` of the matrix, for all samples."""
        matrix = self.head.take(rows)
        if self.store is None:
            return matrix
        blocks = self.reduce_blocks(partial(np.take, indices=rows, axis=1), workers)
        values = np.ascontiguousarray(np.vstack(list(blocks)).T)
        return replace(matrix, values=values, samples=self.samples)

    def reduce_blocks(self, reducer: Reducer, workers: Workers) -> Iterator[FloatArray]:
        """Yield `reducer(samples x probes)` for each block of the store's samples, in order."""
        shared = {
            "store": self.store,
            "layer": self.layer,
            "probes": self.head.feature_names,
            "scale": self.head.scale,
            "is_clean": self.is_clean,
            "reducer": reducer,
        }
        blocks = split_range(len(self.samples), BLOCK_SAMPLES)
        return workers.stream(_reduce_block, blocks, label="Reading the store", shared=shared)


def open_betas(config: MethylationConfig, *, max_missing: float | None = None) -> BetaSource:
    """Load the methylation, or only the head of a large store of probes."""
    if is_path(config.methylation) and is_store(path := resolve_path(config.methylation)):
        with open_store(path, config.layer) as store:
            names, samples = store.features.index.astype(str), store.samples
            if len(names) * len(samples) > MAX_LOADED_VALUES and are_probe_ids(names):
                if max_missing is not None:
                    raise ParameterError(
                        "max_missing",
                        f"cannot be applied to {path.name}, which is read in blocks of samples. "
                        "Omit it, or list the probes to exclude as `mask`.",
                    )
                with capture_events() as events:
                    head = load_methylation(
                        next(store.iterate_blocks(BLOCK_SAMPLES)), scale=config.scale
                    )
                # The head's own "read" event would give the wrong sample count.
                replay_events(event for event in events if event.action != "read")
                log_event("read", path.name, f"{head.shape[0]:,} probes x {len(samples):,} samples")
                is_clean = head.scale == "beta" and names.equals(head.feature_names)
                is_clean = is_clean and config.layer is None and (path / "X").is_dir()
                samples = samples.set_axis(samples.index.astype(str).rename("sample"))
                return BetaSource(head, samples, path.resolve(), config.layer, is_clean)
    matrix = load_methylation(config.methylation, scale=config.scale, layer=config.layer)
    return BetaSource(matrix, matrix.samples)


def _reduce_block(
    block: slice,
    store: Path,
    layer: str | None,
    probes: pd.Index,
    scale: str,
    is_clean: bool,
    reducer: Reducer,
) -> FloatArray:
    if is_clean and (values := _read_clean_block(store, block)) is not None:
        return reducer(values)
    with open_store(store, layer) as opened:
        x = opened.read_samples(block.start, block.stop)
        raw = replace(opened, samples=opened.samples.iloc[block][[]], x=x).to_matrix()
    values = np.full((raw.shape[1], len(probes)), np.nan, np.float32)
    if not np.isnan(raw.values).all():
        with capture_events():  # The head has reported the conversions.
            betas = load_methylation(raw, scale=scale)
        values[raw.sample_names.get_indexer(betas.sample_names)] = betas.values.T
    return reducer(values)


def _read_clean_block(store: Path, block: slice) -> FloatArray | None:
    """Read a block without parsing obs and var. Returns None if it needs the reader's checks."""
    import zarr

    try:
        values = np.asarray(zarr.open_array(store / "X", mode="r")[block], np.float32)
    except OSError, ValueError, RuntimeError:
        return None
    minimum, maximum = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return values if minimum >= 0 and maximum <= 1 else None
