"""The options of `differential`."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.config.design import DesignConfig, FindingsConfig
from methylens.config.shared import CohortConfig, RunConfig


@dataclass(frozen=True, kw_only=True)
class DifferentialConfig(Config):
    cohort: CohortConfig
    design: DesignConfig
    findings: FindingsConfig
    run: RunConfig
