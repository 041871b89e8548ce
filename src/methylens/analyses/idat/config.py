"""The options of `idat`."""

from dataclasses import dataclass, field

from methylens.config.base import POSITIONAL, Config
from methylens.config.quality import QualityConfig
from methylens.config.shared import RunConfig
from methylens.config.types import Sources, list_sources
from methylens.runtime.errors import ParameterError, parse_choice

SESAME, MINFI_NOOB = METHODS = ("sesame", "minfi-noob")


@dataclass(frozen=True, kw_only=True)
class IdatConfig(Config):
    inputs: Sources = field(metadata=POSITIONAL)
    """Directories of IDAT files, single files, GEO _RAW.tar archives or Illumina sample sheets."""
    method: str = SESAME
    """sesame: its default pipeline, with masks. minfi-noob: minfi's preprocessNoob, without."""
    manifest: Sources | None = None
    """Probe addresses, in Illumina's layout or as sesame's ordering table. With it, nothing is
    downloaded. Give one for each array type."""
    design_mask: Sources | None = None
    """Probes to mask: one of the Zhou lab's mask tables, or a list. One for each `manifest`."""
    controls: Sources | None = None
    """Control addresses with their type and name, one table for each `manifest`. Illumina's
    layout has its own."""
    quality: QualityConfig
    run: RunConfig

    def __post_init__(self) -> None:
        self.set_normalized(method=parse_choice(self.method, METHODS, "method"))
        if not list_sources(self.inputs):
            raise ParameterError("inputs", "must name at least one directory or file.")
        expected_count = max(1, len(list_sources(self.manifest)))
        for name in ("design_mask", "controls"):
            if (count := len(list_sources(getattr(self, name)))) not in (0, expected_count):
                raise ParameterError(name, f"needs one file for each `manifest`, got {count}.")
