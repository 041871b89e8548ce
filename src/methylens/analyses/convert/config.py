"""Options of `convert`."""

from dataclasses import dataclass, field
from pathlib import Path

from methylens.config.reading import ReadConfig
from methylens.config.shared import ProbeFilterConfig
from methylens.config.types import Names, Source


@dataclass(frozen=True, kw_only=True)
class ConvertConfig(ReadConfig):
    out: Path | None = None
    """File to write: .h5ad, .zarr, .parquet, .tsv or .tsv.gz. Default: only describe the data."""
    overwrite: bool = False
    """Replace the output if it exists. An input is never replaced."""
    annotation: Source | None = None
    """Array manifest that gives `drop_sex` its chromosomes."""
    batch: str | None = None
    """Column of the sample sheet whose batch effects are removed."""
    keep: Names | None = None
    """Columns whose differences batch removal must keep, such as the groups."""
    normalise_ratios: bool = False
    """Take the values as log ratios, and normalise them between samples by cyclic loess."""
    filters: ProbeFilterConfig = field(default_factory=ProbeFilterConfig)
