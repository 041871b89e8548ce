"""The options of `regulation`, of its feature table, and of a saved model's predictions."""

from dataclasses import dataclass, field

from methylens.config.base import POSITIONAL, Config
from methylens.config.design import DesignConfig
from methylens.config.shared import CohortConfig, RunConfig
from methylens.config.tracks import TrackConfig
from methylens.config.types import Contrast, Names, Source
from methylens.runtime.errors import InputError, ParameterError, check_range, parse_choice


@dataclass(frozen=True, kw_only=True)
class StudyConfig(Config):
    """Two groups of samples, and the inputs of their features."""

    cohort: CohortConfig
    group: str | None = None
    """Column of the sheet that holds the groups. Required."""
    contrast: Contrast | None = None
    """The two groups, A and B. "Up" is higher in A. Required."""
    pair: str | None = None
    """Column that pairs samples, such as the patient."""
    covariate: Names | None = None
    """Columns to adjust for. NAME:categorical or NAME:continuous states a column's type."""
    gene_info: Source | None = None
    """NCBI's gene_info file, to match old symbols and Entrez or Ensembl identifiers."""
    tracks: TrackConfig

    def __post_init__(self) -> None:
        if self.group is None or self.contrast is None:
            raise InputError(
                "Two groups of samples are compared. Give `group`, a column of the sample sheet, "
                "and `contrast`, two of its values."
            )
        for parameter, value in self.tracks.to_keywords().items():
            if value and self.cohort.gene_models is None:
                raise ParameterError(
                    parameter,
                    "requires `gene_models`, for the coordinates of each gene's segments. "
                    "`methylens fetch annotation hg19` (or hg38) downloads some.",
                )

    @property
    def design(self) -> DesignConfig:
        return DesignConfig(
            group=self.group, contrast=self.contrast, pair=self.pair, covariate=self.covariate
        )


@dataclass(frozen=True, kw_only=True)
class PredictionConfig(Config):
    study: StudyConfig
    run: RunConfig


@dataclass(frozen=True, kw_only=True)
class FeatureConfig(PredictionConfig):
    level: str = "gene"
    """One row per gene, or per transcript."""

    def __post_init__(self) -> None:
        self.set_normalized(level=parse_choice(self.level, ("transcript", "gene"), "level"))
        if self.level == "transcript" and self.study.cohort.gene_models is None:
            raise ParameterError("level", "transcript requires `gene_models`.")


@dataclass(frozen=True, kw_only=True)
class LabelConfig(Config):
    HELP_GROUP = "Labels"

    expression: Source = field(metadata=POSITIONAL)
    """Counts, log expression, or a results table from DESeq2, edgeR or limma (A over B)."""
    expression_scale: str | None = None
    """Scale of the expression: log2, log10, linear or counts. Default: detected from the values."""
    count_test: str = "deseq2"
    """Test for counts: deseq2, or limma (moderated t on log counts, which is much faster)."""
    max_q: float = 0.05
    """A gene is labelled if its q is below this."""
    min_log_fc: float = 1.0
    """A gene is labelled if its absolute log2 fold change also exceeds this."""

    def __post_init__(self) -> None:
        check_range(self.max_q, "max_q", 0, 1)
        check_range(self.min_log_fc, "min_log_fc", 0)
        self.set_normalized(
            count_test=parse_choice(self.count_test, ("deseq2", "limma"), "count test")
        )


@dataclass(frozen=True, kw_only=True)
class RegulationConfig(FeatureConfig):
    labels: LabelConfig
    grid: str | None = None
    """quick, or full: the paper's selectors, sizes, classifiers and splits. Default: quick, or
    full under the paper's protocol."""
    selector: Names | None = None
    """Any of correlation, cfs, gain-ratio, relieff and pca, instead of the grid's."""
    classifier: Names | None = None
    """Any of blend, logistic, forest, boosting, svm-linear, svm-polynomial, svm-gaussian, bayes,
    knn and network, instead of the grid's."""
    protocol: str = "nested"
    """nested, or paper to add the published protocol's score, which is not held out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        protocol = parse_choice(self.protocol, ("nested", "paper"), "protocol")
        grid = self.grid or ("full" if protocol == "paper" else "quick")
        self.set_normalized(protocol=protocol, grid=parse_choice(grid, ("quick", "full"), "grid"))
