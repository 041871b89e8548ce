"""The options of `enrich`."""

from dataclasses import dataclass, field

from methylens.config.base import POSITIONAL, Config
from methylens.config.enrichment import EnrichmentTestConfig
from methylens.config.shared import GeneSetConfig, RunConfig
from methylens.config.types import Names, Source
from methylens.runtime.errors import check_range, parse_choice


@dataclass(frozen=True, kw_only=True)
class RowSelectionConfig(Config):
    HELP_GROUP = "Rows of a result table"

    max_q: float = 0.05
    """Select the rows with a q-value below this."""
    top: int | None = None
    """Select this many of the best rows instead."""
    direction: str | None = None
    """Select only rows whose change is positive (up) or negative (down)."""
    q_column: str | None = None
    """The column of q-values. Default: recognised by its name or its values."""

    def __post_init__(self) -> None:
        check_range(self.max_q, "max_q", 0, 1)
        if self.top is not None:
            check_range(self.top, "top", 1)
        if self.direction is not None:
            self.set_normalized(direction=parse_choice(self.direction, ("up", "down"), "direction"))


@dataclass(frozen=True, kw_only=True)
class EnrichConfig(Config):
    items: Source = field(metadata=POSITIONAL)
    """Probes or genes, one a line; a BED file; or a result table such as probes.tsv, regions.tsv
    or signature.tsv. From Python, also the result of an analysis."""
    gene_sets: GeneSetConfig
    annotation: Source | None = None
    """The array's manifest. Probes and regions need it; with genes it allows the corrected test."""
    gene_models: Source | None = None
    """Gene models: for an annotation that names no genes, or to locate genes without one."""
    background: Source | None = None
    """All the probes, genes or regions that could have been selected. Default: the rows that a
    result table tested, or else the annotation, or else the genes of the sets."""
    region: Names | None = None
    """Count only probes in these gene regions, such as promoter, TSS200, TSS0-1500 or transcript.
    Here TSS1500 means TSS200-1500, and Body means inner-body."""
    test_options: EnrichmentTestConfig
    rows: RowSelectionConfig
    run: RunConfig
