"""The options of `collapse`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from methylens.config.base import Config
from methylens.config.collapse import GeneSummaryConfig
from methylens.config.shared import MethylationConfig, ProbeFilterConfig, RunConfig


@dataclass(frozen=True, kw_only=True)
class CollapseConfig(Config):
    source: MethylationConfig
    gene_summary: GeneSummaryConfig
    selection: Any = field(default=None, metadata={"cli_type": Path})
    """Output directory of methylens probes, to use its selected probes instead of a region."""
    filters: ProbeFilterConfig
    run: RunConfig
