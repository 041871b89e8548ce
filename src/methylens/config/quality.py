"""The options of sample quality control, shared by `idat` and `qc`."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.config.types import Names, Source, Sources


@dataclass(frozen=True, kw_only=True)
class QualityConfig(Config):
    HELP_GROUP = "Samples and quality control"

    samples: Sources | None = None
    """Sample sheet; only its samples are used. A column sex or gender is checked."""
    group: str | None = None
    """Column of the sheet that holds the groups. Samples that resemble another group are
    flagged, and so are columns that are confounded with it."""
    patient: str | None = None
    """Column of the sheet that identifies donors, to be checked against the SNP probes."""
    annotation: Source | None = None
    """Manifest or table with each probe's chromosome, to predict sex."""
    color_by: Names | None = None
    """Columns of the sheet that colour the PCA. Default: those most associated with it."""
