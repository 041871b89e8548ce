"""The options of `regions`."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.config.design import DesignConfig, FindingsConfig
from methylens.config.shared import CohortConfig, RunConfig
from methylens.runtime.errors import check_range


@dataclass(frozen=True, kw_only=True)
class RegionsConfig(Config):
    cohort: CohortConfig
    design: DesignConfig
    max_gap: int = 500
    """Largest distance, in bases, between neighbouring probes of a region."""
    findings: FindingsConfig
    run: RunConfig

    def __post_init__(self) -> None:
        check_range(self.max_gap, "max_gap", 1, 1_000_000)
