"""R's RDS and RData files. They are parsed as data, and no R code runs."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from methylens.io.files import read_bytes
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.runtime.errors import InputError, ParameterError, format_examples
from methylens.runtime.memory import check_available_memory

_HINT = "In R, save one matrix or data frame, as in saveRDS(getBeta(x), 'betas.rds')."


def is_r_file(file: InputFile) -> bool:
    return re.match(rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]|A\n[23]\n\d+\n", file.prefix) is not None


def read_r_table(file: InputFile, options: ReadOptions | None = None) -> pd.DataFrame:
    """Return the only matrix or data frame in the file, or the one that `options.layer` names."""
    content, layer = _parse_file(file), options and options.layer
    if isinstance(content, dict):
        tables = _find_tables(content)
        if not tables:
            raise InputError(f"{file.label} holds a list of {format_examples(content, 6)}. {_HINT}")
        # A single table beside lists of others is the file's content.
        outermost = [name for name in tables if "$" not in name] or list(tables)
        if options is None:  # A sample sheet is a data frame, whatever matrices are beside it.
            outermost = [n for n in tables if isinstance(tables[n], pd.DataFrame)] or outermost
        if layer is None and len(outermost) == 1:
            (layer,) = outermost
        if layer not in tables:
            names = format_examples(tables, 20)
            if options is None:
                raise InputError(f"{file.label} holds several tables ({names}). {_HINT}")
            raise ParameterError("layer", f"must name one of the tables in {file.label}: {names}.")
        content = tables[layer]
    elif layer is not None:
        raise ParameterError("layer", f"is {layer!r}, but {file.label} holds one unnamed object.")
    if isinstance(content, pd.DataFrame):
        return content
    if getattr(content, "ndim", 0) != 2:
        raise InputError(f"{file.label} holds an R object that is not a table. {_HINT}")
    if len(getattr(content, "coords", ())) != 2:
        raise InputError(f"The matrix in {file.label} lacks row or column names. Set its dimnames.")
    axes = [pd.Index(np.asarray(content[axis]), dtype=object) for axis in content.dims]
    return pd.DataFrame(content.to_numpy(), *axes, copy=False)


def _find_tables(objects: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the tables by name; those in a list are named as in R, `list$element`."""
    tables: dict[str, Any] = {}
    for name, value in objects.items():
        if isinstance(value, dict):
            tables |= _find_tables(value, f"{prefix}{name}$")
        elif getattr(value, "ndim", 0) == 2:
            tables[f"{prefix}{name}"] = value
    return tables


def _parse_file(file: InputFile) -> Any:
    import rdata

    content = read_bytes(file.path)
    hint = "Save it as Parquet or text instead."
    check_available_memory(3 * len(content), f"Reading {file.label}", hint)
    extension = ".rda" if content.startswith(b"RD") else ".rds"
    try:
        with warnings.catch_warnings(action="ignore"):  # About R classes without a converter.
            parsed = rdata.parser.parse_data(content, extension=extension)
            # A workspace is a linked list of objects. Its functions can fail to convert.
            node, types = parsed.object, rdata.parser.RObjectType
            while node.info.type is types.LIST:
                value, following = node.value
                if value.info.type is types.CLO:
                    node.value = (node.tag, following)
                node = following
            return rdata.conversion.convert(parsed)
    except Exception as error:  # The parser has no error type of its own.
        raise InputError(
            f"{file.label} is truncated, or holds an R object that cannot be read here. {_HINT}"
        ) from error
