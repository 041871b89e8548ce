"""AnnData in memory, to and from `Matrix`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import pandas as pd

from methylens.data import platforms
from methylens.data.labels import infer_column_types
from methylens.data.matrix import (
    CORRECTIONS_KEY,
    Matrix,
    check_matrix_memory,
    create_matrix,
    restore_corrections,
)
from methylens.runtime.arrays import Array
from methylens.runtime.errors import InputError, ParameterError, format_examples
from methylens.runtime.provenance import Event, log_event

if TYPE_CHECKING:
    from anndata import AnnData

UNS_KEY = "methylens"
"""The key of `uns` under which an AnnData carries its platform, genome build and history."""


def is_anndata(source: object) -> TypeGuard[AnnData]:
    """Whether `source` is an AnnData. Does not import the library."""
    return hasattr(type(source), "obs_names")


def read_anndata(data: AnnData, source: str, layer: str | None = None) -> Matrix:
    """Return the matrix in X or in `layer`, of an AnnData in memory, backed or lazy."""
    has_x = "X" in data.file if data.isbacked else data.X is not None
    layer = select_layer(layer, has_x, list(filter(None, data.layers)), source)
    values = data.X if layer is None else data.layers[layer]
    if not isinstance(values, np.ndarray):
        check_matrix_memory(data.n_obs * data.n_vars, source)
        values = to_dense_array(values.compute() if hasattr(values, "compute") else values[:])
    return assemble_matrix(values, load_frame(data.obs), load_frame(data.var), data.uns, source)


def select_layer(layer: str | None, has_x: bool, layers: list[str], source: str) -> str | None:
    """Return the layer to read, or None for X. Without X, a single layer needs no choice."""
    if layer is None and has_x:
        return None
    if layer is None and len(layers) == 1:
        log_event("read", source, f"there is no X, so its only layer {layers[0]!r} is read")
        return layers[0]
    if layer in layers:
        return layer
    if layer is None and not layers:
        raise InputError(f"{source} has no X and no layer. Give an AnnData that holds values.")
    problem = "it has no X" if layer is None else f"got {layer!r}"
    raise ParameterError(
        "layer",
        f"must be one of the layers of {source} ({format_examples(layers, 20)}); {problem}.",
    )


def load_frame(table: Any) -> pd.DataFrame:
    """Return `obs` or `var` as a DataFrame, loading that of a lazy AnnData."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def to_dense_array(values: Any) -> Array:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def assemble_matrix(
    values: Array, obs: pd.DataFrame, var: pd.DataFrame, uns: Mapping[str, Any], source: str
) -> Matrix:
    """Build a matrix from the elements of an AnnData."""
    if values.dtype.kind not in "fiu":
        raise InputError(f"The X of {source} holds {values.dtype} values. Make them numbers.")
    obs, var = (table.set_axis(table.index.astype(str).astype(object)) for table in (obs, var))
    if platforms.are_probe_ids(obs.index) and not platforms.are_probe_ids(var.index):
        log_event("read", source, "probes are in obs and samples in var")
        values, obs, var = values.T, var, obs
    record = uns[UNS_KEY] if isinstance(uns.get(UNS_KEY), Mapping) else {}
    matrix = restore_corrections(create_matrix(values.T, var, obs, source), record)
    return replace(matrix, platform=record.get("platform"), build=record.get("build"))


def to_anndata(matrix: Matrix, events: Iterable[Event] = (), *, copy: bool = True) -> AnnData:
    """Return samples x features. Without `copy`, X shares the memory of `matrix.values`."""
    from anndata import AnnData

    names = matrix.feature_names
    names = names.rename(None) if names.name in matrix.features else names
    return AnnData(
        (matrix.values.copy() if copy else matrix.values).T,
        obs=to_anndata_frame(infer_column_types(matrix.samples)),
        var=pd.DataFrame(_convert_columns(matrix.features), names),
        uns={UNS_KEY: build_uns_record(matrix, events)},
    )


def build_uns_record(matrix: Matrix, events: Iterable[Event] = ()) -> dict[str, Any]:
    """Return what an AnnData keeps of a matrix's origin, under `UNS_KEY`."""
    record = {"platform": matrix.platform, "build": matrix.build, "source_scale": matrix.scale}
    record[CORRECTIONS_KEY] = (
        json.dumps(matrix.batch_corrections) if matrix.batch_corrections else None
    )
    notes = [f"{event.action} {event.source}: {event.message}" for event in events]
    return {**{key: str(value) for key, value in record.items() if value}, "notes": notes}


def to_anndata_frame(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table that AnnData can write: text as categories, and no `/` in a column's name."""
    columns = _convert_columns(table)
    label = None if table.index.name in columns else table.index.name
    return pd.DataFrame(columns, index=table.index.astype(object, copy=False).rename(label))


def _convert_columns(table: pd.DataFrame) -> dict[str, Any]:
    columns = {}
    for name, column in table.items():
        if column.dtype.kind not in "fiub":
            text = column.astype("string").astype(object)
            column = pd.Categorical(text, pd.Index(sorted(set(text.dropna())), dtype=object))
        columns[str(name).replace("/", "|")] = getattr(column, "array", column)
    return columns
