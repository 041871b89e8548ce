"""The options of `function`."""

from dataclasses import dataclass, field
from typing import Any

from methylens.config.base import Config
from methylens.config.collapse import GeneSummaryConfig
from methylens.config.shared import GeneSetConfig, MethylationConfig, ProbeFilterConfig, RunConfig
from methylens.config.types import Names, Source, Sources
from methylens.runtime.errors import check_range

MIN_TERM_SIZE, MAX_CANDIDATES, MAX_CLUSTERS = 3, 200, 50


@dataclass(frozen=True, kw_only=True)
class RequiredGeneSetConfig(GeneSetConfig):
    sets: Any = field(metadata={"cli_type": list[str]})
    """The terms to predict: GAF, GMT or two-column files, or the words go and kegg, which download
    once."""


@dataclass(frozen=True, kw_only=True)
class FunctionConfig(Config):
    source: MethylationConfig
    gene_sets: RequiredGeneSetConfig
    samples: Sources | None = None
    """Sample sheet, for the strata. Only its samples are used."""
    expression: Source | None = None
    """Expression of the same genes, in any samples: scored alone and with methylation."""
    expression_scale: str | None = None
    """Scale of the expression: log2, log10, linear or counts. Default: detected from the values."""
    model: Names | None = None
    """kernel, logistic, gba or naive, between commas. The first gives the candidates and runs the
    comparisons. naive is always scored. Default: kernel,logistic,gba."""
    min_size: int = 10
    """Score the terms that have at least this many of the genes."""
    max_size: int = 100
    """Score the terms that have at most this many of the genes."""
    compare: Names | None = None
    """Regions to compare, such as TSS200 body+exons TSS1500+islands+median. Default: those of
    TSS50, TSS200, TSS1500 and body that the annotation locates."""
    strata: Names | None = None
    """Columns of the sheet whose groups are scored separately. Default: age and tissue, if
    present."""
    quick: bool = False
    """Skip the controls, and the regions and strata that are not named."""
    candidates: int = 10
    """Number of new genes to list for each term."""
    clusters: int | None = None
    """Number of gene clusters. Default: raised from 3 until two have no enriched term."""
    cluster_sets: Any = field(default=None, metadata={"cli_type": list[str]})
    """More gene sets, such as histone marks, to test the clusters against."""
    neighbours: Names | None = None
    """Genes whose ten most co-methylated genes are listed, or the word all. Default: the genes of
    the best candidates."""
    gene_summary: GeneSummaryConfig
    filters: ProbeFilterConfig
    run: RunConfig

    def __post_init__(self) -> None:
        check_range(self.min_size, "min_size", MIN_TERM_SIZE)
        check_range(self.max_size, "max_size", self.min_size)
        check_range(self.candidates, "candidates", 1, MAX_CANDIDATES)
        if self.clusters is not None:
            check_range(self.clusters, "clusters", 2, MAX_CLUSTERS)
