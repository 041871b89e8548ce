"""Options that several analyses share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypedDict

from methylens.config.base import POSITIONAL, Config
from methylens.config.types import Scheduler, Source, Sources
from methylens.runtime.errors import check_range


@dataclass(frozen=True, kw_only=True)
class WorkerConfig(Config):
    HELP_GROUP = "Output and resources"

    threads: int | None = None
    """Number of threads. Default: one for each core."""
    scheduler: Scheduler | None = None
    """Address of a Dask scheduler to run on, such as tcp://head:8786."""


@dataclass(frozen=True, kw_only=True)
class RunConfig(WorkerConfig):
    seed: int = 0
    """Seed of every random choice."""


@dataclass(frozen=True, kw_only=True)
class ProbeFilterConfig(Config):
    HELP_GROUP = "Probe filters"

    drop_sex: bool = False
    """Exclude probes on chrX and chrY."""
    mask: Source | None = None
    """List of probes to exclude."""
    max_missing: float | None = None
    """Exclude probes whose fraction of missing values exceeds this."""

    def __post_init__(self) -> None:
        if self.max_missing is not None:
            check_range(self.max_missing, "max_missing", 0, 1)


class ProbeFilters(TypedDict, total=False):
    """The same options as the `**filters` of public functions, for type checkers."""

    drop_sex: bool
    mask: Source | Iterable[str] | None
    max_missing: float | None


@dataclass(frozen=True, kw_only=True)
class GeneSetConfig(Config):
    HELP_GROUP = "Genes and gene sets"

    sets: Any = field(default=None, metadata={"cli_type": list[str]})
    """Gene sets: GAF, GMT or two-column files, or the words go and kegg, which download once."""
    ontology: Source | None = None
    """The Gene Ontology (go-basic.obo) that goes with a GAF. Default: download once."""
    gene_info: Source | None = None
    """NCBI's gene_info file, or the word ncbi to download it once. With it, old symbols and
    Entrez and Ensembl identifiers match."""


@dataclass(frozen=True, kw_only=True)
class MethylationConfig(Config):
    methylation: Source = field(metadata=POSITIONAL)
    """Betas or M-values, in any supported layout."""
    scale: str | None = None
    """Scale of the methylation: beta, m, percent or centred. Default: detected from the values."""
    layer: str | None = None
    """Layer of an AnnData, or object of an RData file, that holds the methylation."""


@dataclass(frozen=True, kw_only=True)
class CohortConfig(MethylationConfig):
    samples: Sources | None = None
    """Sample sheet; only its samples are used. Several sheets are joined by sample name. Not
    needed if the methylation file describes its samples."""
    patient: str | None = None
    """Column of the sheet that identifies patients. TCGA barcodes and duplicate arrays are
    recognised without it."""
    annotation: Source | None = None
    """Array manifest, or a table of probes and genes. An analysis that requires one downloads
    the platform's manifest once."""
    gene_models: Source | None = None
    """GTF, GFF3, genePred or BED12 file with the transcripts."""
    filters: ProbeFilterConfig = field(default_factory=ProbeFilterConfig)
