"""The options of `compendium`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from methylens.config.base import POSITIONAL, Config
from methylens.config.types import Scheduler, Source, Sources
from methylens.runtime.errors import ParameterError, check_range


@dataclass(frozen=True, kw_only=True)
class CompendiumConfig(Config):
    studies: Sources | Mapping[str, Source] = field(metadata={**POSITIONAL, "cli_type": list[Path]})
    """One file or directory for each study, in any supported layout."""
    out: str | PathLike[str] = field(metadata={"cli_type": Path})
    """The Zarr store to write, such as compendium.zarr. It cannot be one of the inputs."""
    samples: Source | None = None
    """Sample sheet whose age, sex and tissue override those in the studies."""
    probes: Source | None = None
    """List of the only probes to keep."""
    max_missing: float = 0.05
    """Exclude samples in which more than this fraction of their study's probes is missing."""
    neighbours: int = 5
    """Number of nearest samples from which a missing value is imputed."""
    keep_distributions: bool = False
    """Skip the quantile normalisation."""
    overwrite: bool = False
    """Replace the store if it exists."""
    threads: int | None = None
    """Number of threads. Default: as many as fit in 4 GB."""
    scheduler: Scheduler | None = None
    """Address of a Dask scheduler to run on, such as tcp://head:8786."""

    def __post_init__(self) -> None:
        check_range(self.max_missing, "max_missing", 0, 0.5)
        check_range(self.neighbours, "neighbours", 1, 100)
        if (path := Path(self.out)).suffix.lower() != ".zarr":
            name = f"{path.stem or 'compendium'}.zarr"
            raise ParameterError("out", f"must be a Zarr store, got {path}. Name it {name}.")
