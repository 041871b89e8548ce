"""The options of `signature`, and of `predict` with a signature's model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from methylens.config.base import Config
from methylens.config.shared import CohortConfig, GeneSetConfig, MethylationConfig, RunConfig
from methylens.config.types import Names, Source, Sources
from methylens.runtime.errors import ParameterError, check_range

AUTO = "auto"
SIGNATURE, COMPACT = "signature", "compact"
MIN_COVERAGE, MIN_PROBABILITY, MAX_NOVELTY = 0.3, 0.7, 1.0


@dataclass(frozen=True, kw_only=True)
class SearchConfig(Config):
    HELP_GROUP = "Model selection"

    ranker: str = AUTO
    """anova, nonredundant, rfe, mcfs or mcfs-paper. auto selects among the first three."""
    classifier: str = AUTO
    """elastic-net, blend, svm, svm-rest, forest or ripper. auto selects inside the folds."""
    max_probes: int | None = None
    """Maximum number of probes in the signature. Default: 10,000."""
    step: int | None = None
    """Increment between signature sizes. Default: a geometric series."""
    folds: int | None = None
    """Number of cross-validation folds. Default: 5, or 10 under the paper's protocol."""
    shuffles: int | None = None
    """Label permutations for the importance threshold of mcfs, or 0 for none. Default: 10."""
    protocol: str = "nested"
    """nested, or paper for the published procedure, whose scores are optimistic."""

    def __post_init__(self) -> None:
        for name in ("max_probes", "step"):
            if (value := getattr(self, name)) is not None:
                check_range(value, name, 1)
        if self.folds is not None:
            check_range(self.folds, "folds", 3, 20)
        if self.shuffles:
            check_range(self.shuffles, "shuffles", 3, 1000)


@dataclass(frozen=True, kw_only=True)
class ExternalCohortConfig(Config):
    HELP_GROUP = "Test cohort"

    test: Source | None = None
    """Methylation of an independent cohort to score. Only probes in both cohorts are used."""
    test_samples: Sources | None = None
    """Sample sheet of the test cohort."""
    test_label: str | None = None
    """Column of classes in the test cohort. Default: as `label`."""
    test_scale: str | None = None
    """Scale of the test cohort's methylation. Default: as `scale`."""
    test_layer: str | None = None
    """Layer of an AnnData, or object of an RData file, that holds the test cohort."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if self.test is None and value is not None:
                raise ParameterError(name, "requires `test`, the test cohort's methylation.")


@dataclass(frozen=True, kw_only=True)
class SignatureConfig(Config):
    cohort: CohortConfig
    label: str
    """Column of the sheet that holds the classes."""
    classes: Names | None = None
    """The classes to discriminate. Default: all."""
    probes: Source | Iterable[str] | None = field(default=None, metadata={"cli_type": Path})
    """List of the probes that the signature may use. Default: all."""
    search: SearchConfig
    test_cohort: ExternalCohortConfig
    gene_sets: GeneSetConfig
    run: RunConfig


@dataclass(frozen=True, kw_only=True)
class CallConfig(Config):
    HELP_GROUP = "Signature models"

    min_coverage: float = MIN_COVERAGE
    """No call for a sample with less than this fraction of the signature's probes."""
    min_probability: float = MIN_PROBABILITY
    """No call for a sample whose most probable class has a lower probability."""
    max_novelty: float = MAX_NOVELTY
    """No call for a sample whose distance from its predicted class exceeds this multiple of the
    limit that was calibrated on held-out samples."""

    def __post_init__(self) -> None:
        check_range(self.min_coverage, "min_coverage", 0, 1)
        check_range(self.min_probability, "min_probability", 0, 1)
        check_range(self.max_novelty, "max_novelty", 0, 1000)


@dataclass(frozen=True, kw_only=True)
class PredictionConfig(Config):
    HELP_GROUP = "Signature models"

    input: MethylationConfig
    samples: Sources | None = None
    """Sample sheet; only its samples are classified."""
    label: str | None = None
    """Column of the sheet with known classes, to score the model against."""
    patient: str | None = None
    """Column of the sheet that identifies patients, for the confidence intervals of the scores."""
    calls: CallConfig
    run: RunConfig

    def __post_init__(self) -> None:
        if self.patient is not None and self.label is None:
            raise ParameterError("patient", "applies only to scores, and so requires `label`.")
