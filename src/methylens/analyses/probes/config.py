"""The options of `probes`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from methylens.config.base import POSITIONAL, Config
from methylens.config.shared import CohortConfig, GeneSetConfig, RunConfig
from methylens.config.types import Names, Source
from methylens.runtime.errors import ParameterError, check_range, parse_choice

RATIOS = ("control/treated", "treated/control")
MAX_REPEATS = 100
MAX_WINDOW = 10_000_000


@dataclass(frozen=True, kw_only=True)
class ExpressionConfig(Config):
    HELP_GROUP = "Expression"

    expression: Source = field(metadata=POSITIONAL)
    """Expression of genes or transcripts in the same samples: log2, linear, counts or ratios."""
    expression_scale: str | None = None
    """log2, log10, linear or counts. Default: detected from the values, except for log10."""
    batch: str | None = None
    """Column of the sheet whose effect is removed from the expression."""
    ratio: str | None = None
    """The expression holds ratios, in this direction: control/treated or treated/control."""
    loess: bool = False
    """Normalise ratios between samples by cyclic loess."""
    fold_change: float | None = None
    """Threshold for the labels up and down. Default: 1.2 about the median, or 1.1 for ratios."""

    def __post_init__(self) -> None:
        if self.ratio is not None:
            self.set_normalized(ratio=parse_choice(self.ratio, RATIOS, "ratio"))
        elif self.loess:
            raise ParameterError("loess", "normalises ratios, so it requires `ratio`.")
        if self.fold_change is None:
            self.set_normalized(fold_change=1.1 if self.ratio else 1.2)
        check_range(self.threshold, "fold_change", 1, 1000)

    @property
    def threshold(self) -> float:
        """`fold_change`, which is never None once the config is built."""
        return float(self.fold_change or 0)


@dataclass(frozen=True, kw_only=True)
class ProbesConfig(Config):
    cohort: CohortConfig
    labels: ExpressionConfig
    covariate: Names | None = None
    """Columns of the sheet that the locus test adjusts for, besides the latent factors."""
    window: int | None = None
    """Link every probe within this many bases of a gene's transcription starts, intergenic ones
    too, and test each pair. Requires probe positions and `gene_models`."""
    method: Names | None = None
    """One or more, joined by commas; the first gives the gene table. linear (the default);
    sfs-1nn, sfs-3nn, sfs-5nn, sfs-svm, sfs-tree, sfs-bayes; svm-rfe; ga-1nn, ga-3nn, ga-5nn;
    relieff-1, relieff-3, relieff-5; random; top-two; anticorrelated; all, upstream-island, tss
    and top-sd, which take -1nn, -svm, -tree or -bayes, or run with all four. The word every
    runs them all on the same folds."""
    protocol: str = "nested"
    """nested gives held-out scores. paper selects probes on the samples that it then scores,
    and makes sfs-1nn the default method."""
    repeats: int = 0
    """Number of random halves of the patients to score as well."""
    compare: Any = field(default=None, metadata={"cli_type": Path})
    """Results of another run, to test the overlap of sensitive genes."""
    plot_gene: Names | None = None
    """Genes whose loci the report shows, besides the top genes."""
    plot_color: str | None = None
    """Column of the sheet that colours the samples in locus figures. Default: up or down."""
    gene_sets: GeneSetConfig
    run: RunConfig

    def __post_init__(self) -> None:
        check_range(self.repeats, "repeats", 0, MAX_REPEATS)
        if self.window is not None:
            check_range(self.window, "window", 1, MAX_WINDOW)
            self.set_normalized(window=int(self.window))
            if self.cohort.gene_models is None:
                raise ParameterError(
                    "window", "needs the positions of transcription starts. Give `gene_models`."
                )
