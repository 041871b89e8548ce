"""Types of options. The aliases are evaluated lazily, so that `--help` imports no library."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anndata import AnnData
    from distributed import Client
    from pandas import DataFrame

    from methylens.data.matrix import Matrix

type Source = str | PathLike[str] | DataFrame | AnnData | Matrix
"""A path, or data in memory."""

type Sources = Source | Sequence[Source]
"""One source or several. On the command line, the option is repeated."""

type Names = str | Sequence[str]
"""One name or several."""

type Contrast = Sequence[str]
"""Two group labels, A and B."""

type Scheduler = str | Client
"""The address of a Dask scheduler, or a client that is connected to one."""


def list_sources(sources: Sources | None) -> list[Source]:
    if sources is None:
        return []
    return list(sources) if isinstance(sources, list | tuple) else [sources]
