"""Options of `methylens.read`, which `convert` shares."""

from dataclasses import dataclass, field

from methylens.config.base import POSITIONAL, Config
from methylens.config.types import Sources


@dataclass(frozen=True, kw_only=True)
class ReadConfig(Config):
    source: Sources = field(metadata=POSITIONAL)
    """A file, directory or archive. Several are joined, each with its own samples."""
    samples: Sources | None = None
    """Sample sheet to join by name. Samples that it lacks are left out."""
    data: str | None = None
    """What to expect, and to take from a download that has both: methylation or expression."""
    scale: str | None = None
    """Scale of the methylation: beta, m, percent or centred. Default: detected from the values."""
    layer: str | None = None
    """Layer of an AnnData, or object of an RData file, that holds the values."""
    min_coverage: int = 1
    """Sequenced sites with fewer reads than this are missing."""
