"""The options of `qc`."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.config.quality import QualityConfig
from methylens.config.shared import MethylationConfig, RunConfig


@dataclass(frozen=True, kw_only=True)
class QcConfig(Config):
    betas: MethylationConfig
    quality: QualityConfig
    run: RunConfig
