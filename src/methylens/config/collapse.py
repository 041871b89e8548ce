"""The options that turn probes into genes, shared by `collapse` and `function`."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.config.types import Names, Source


@dataclass(frozen=True, kw_only=True)
class GeneSummaryConfig(Config):
    HELP_GROUP = "From probes to genes"

    annotation: Source | None = None
    """Array manifest, or a table of probes and genes. Default: download the manifest once."""
    gene_models: Source | None = None
    """GTF, GFF3, genePred or BED12 file. Required for TSS50, exons and introns."""
    region: str | None = None
    """all (the default), promoter, TSS50, TSS200, TSS200-1500, TSS0-1500 (also spelled TSS1500
    here), transcript (also spelled body here), UTR5, first-exon, inner-body or UTR3."""
    cut: Names | None = None
    """Keep only the probes in islands, exons or introns."""
    bed: Source | None = None
    """Keep only the probes in these intervals: a BED file, or a regions.tsv."""
    summary: str = "mean"
    """Summary of a gene's probes: mean or median."""
