"""The options of `deconvolve`."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.config.shared import MethylationConfig, RunConfig
from methylens.config.types import Source
from methylens.runtime.errors import parse_choice

METHODS = {"rpc": "robust partial correlations", "cp": "constrained projection"}


@dataclass(frozen=True, kw_only=True)
class DeconvolveConfig(Config):
    source: MethylationConfig
    reference: Source
    """Table of betas, probes x cell types, or a panel that is downloaded once: blood,
    blood-12-epic, blood-12-450k, idol-epic, idol-450k, salas-epic, reinius-450k, epithelial or
    breast."""
    method: str = "rpc"
    """rpc (robust partial correlations; fractions sum to 1) or cp (constrained projection;
    fractions sum to at most 1)."""
    run: RunConfig

    def __post_init__(self) -> None:
        self.set_normalized(method=parse_choice(self.method, METHODS, "method"))
