"""The saved model, and its predictions for a study that has no expression."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from methylens.analyses.regulation.config import PredictionConfig, RegulationConfig, StudyConfig
from methylens.analyses.regulation.grid import Configuration
from methylens.analyses.regulation.inputs import RegulationInputs, load_inputs
from methylens.analyses.regulation.labels import DOWN, UP, predict_directions
from methylens.analyses.regulation.pipeline import Pipeline
from methylens.config.base import document_parameters
from methylens.config.context import start_run
from methylens.config.shared import ProbeFilters
from methylens.config.tracks import TrackConfig, TrackSources
from methylens.config.types import Contrast, Names, Scheduler, Source, Sources
from methylens.features.layout import FeatureLayout
from methylens.features.methylation import METHYLATION_INPUT
from methylens.features.table import FeatureInput, FeatureTable
from methylens.io.writers import create_output_directory
from methylens.preprocess.filters import read_mask
from methylens.results.model_store import SavedModel, build_corruption_error, save_model
from methylens.results.result import UNSAVED, Result
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event, record_input
from methylens.stats.multiple_testing import SIGNIFICANT_Q, benjamini_hochberg

NO_CALL = "no call"
MIN_COVERAGE = 0.5
MIN_PROBABILITY = 0.6


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RegulationPrediction(Result):
    """`probability` is that of up, given that the gene is differentially expressed."""

    predictions: pd.DataFrame
    contrast: tuple[str, str]
    model: RegulationModel = field(metadata=UNSAVED)

    def count_calls(self, call: str) -> int:
        """Return the number of rows whose call is `call`."""
        return int((self.predictions["call"] == call).sum())

    def summary(self) -> list[str]:
        counts = ", ".join(f"{self.count_calls(call):,} {call}" for call in (UP, DOWN, NO_CALL))
        contrast = " against ".join(self.contrast)
        return [
            f"{len(self.predictions):,} {self.model.level}s, {contrast}: {counts}",
            f"Calls need differential methylation at q < {SIGNIFICANT_Q}, and give the direction "
            "that expression takes if it changes",
        ]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RegulationModel:
    """A fitted pipeline, and what it requires of a new study.

    `features` maps the name of each column that `pipeline` reads to its input. `probes_per_gene`
    and `filters` describe the training study, and `score` is its held-out AUC.
    """

    pipeline: Pipeline
    features: dict[str, FeatureInput]
    probes_per_gene: pd.Series
    filters: dict[str, Any]
    level: str
    has_gene_models: bool
    contrast: tuple[str, str]
    score: float
    files: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        classifier, count = self.pipeline.configuration.classifier, len(self.features)
        contrast = " against ".join(self.contrast)
        return f"RegulationModel: {classifier} on {count} features, {contrast}"

    def save(self, folder: str | Path) -> Path:
        """Write the model to the directory `folder`, for `methylens.load_model`, and return it."""
        with create_output_directory(folder, "model") as temporary:
            self.write(temporary)
        return Path(folder)

    def write(self, directory: Path) -> None:
        """Write the model's files into `directory`."""
        selector, size, classifier = self.pipeline.configuration
        description = {
            "cell": {"selector": selector, "size": size, "classifier": classifier},
            "features": {
                "feature": list(self.features),
                "parameter": [item.parameter for item in self.features.values()],
                "argument": [item.argument for item in self.features.values()],
            },
            "probes_per_gene": self.probes_per_gene.to_dict(),
            "filters": self.filters,
            "level": self.level,
            "has_gene_models": self.has_gene_models,
            "contrast": self.contrast,
            "score": self.score,
        }
        save_model(directory, "regulation", description, self.pipeline.to_arrays())

    @classmethod
    def from_saved(cls, saved: SavedModel) -> Self:
        """Restore a model of format 1, which stored no filters, or of format 2."""
        stored = saved.description
        try:
            keys = ("selector", "size", "classifier")
            configuration = Configuration(*(stored["cell"][key] for key in keys))
            first, second = stored["contrast"]
            return cls(
                pipeline=Pipeline.from_arrays(configuration, saved.arrays),
                features=_parse_features(stored["features"]),
                probes_per_gene=pd.Series(stored["probes_per_gene"], dtype=float),
                filters=stored.get("filters", {}),
                level=stored["level"],
                has_gene_models=stored["has_gene_models"],
                contrast=(first, second),
                score=float(stored["score"]),
                files=saved.files,
            )
        except (KeyError, TypeError, ValueError) as error:
            cause = f"a field is missing or malformed ({error})"
            raise build_corruption_error(saved.directory, cause) from None

    @document_parameters(PredictionConfig)
    def predict(
        self,
        methylation: Source,
        *,
        samples: Sources | None = None,
        group: str | None = None,
        contrast: Contrast | None = None,
        pair: str | None = None,
        patient: str | None = None,
        covariate: Names | None = None,
        annotation: Source | None = None,
        gene_models: Source | None = None,
        genome: str | PathLike[str] | None = None,
        histone: TrackSources = None,
        conservation: TrackSources = None,
        gene_info: Source | None = None,
        scale: str | None = None,
        layer: str | None = None,
        seed: int = 0,
        threads: int | None = None,
        scheduler: Scheduler | None = None,
        **filters: Unpack[ProbeFilters],
    ) -> RegulationPrediction:
        """Predict the direction of each gene's change in expression between two groups.

        The probe filters of training are applied, in addition to any that are given.

        Returns
        -------
        RegulationPrediction
            Its table `predictions` has one row per gene or transcript.
        """
        config = PredictionConfig.from_keywords(locals())
        with start_run("predict", config) as context:
            for path in self.files:
                record_input(path)
            inputs = load_inputs(self._adapt_study(config.study), context.workers, self.filters)
            table, layout = inputs.build_features(inputs.list_rows(self.level), context.workers)
            predictions = self._build_predictions(table, layout, inputs.probes["p"].to_numpy())
            return RegulationPrediction(
                run=context.finish(), predictions=predictions, contrast=inputs.contrast, model=self
            )

    def _adapt_study(self, study: StudyConfig) -> StudyConfig:
        """Use gene models if and only if training did."""
        cohort = study.cohort
        if self.has_gene_models and cohort.gene_models is None:
            raise _build_missing_input_error([FeatureInput("gene_models")])
        if cohort.gene_models is not None and not self.has_gene_models:
            log_event("warning", "the model", "it was trained without `gene_models`; none are used")
            return replace(study, cohort=replace(cohort, gene_models=None), tracks=TrackConfig())
        return study

    def _build_predictions(
        self, table: FeatureTable, layout: FeatureLayout, probe_p: FloatArray
    ) -> pd.DataFrame:
        columns = table.get_column_indices(self.features.keys())
        if (columns < 0).any():
            raise _build_missing_input_error(np.array([*self.features.values()])[columns < 0])
        contrasts = table.reversal.stack_contrasts(table.values, columns)
        probability = self.pipeline.predict_probability(contrasts)
        coverage = self._compute_coverage(table, layout.probe_counts)
        if (is_uncovered := coverage < MIN_COVERAGE).mean() > 0.5:
            message = f"{is_uncovered.mean():.0%} of the {self.level}s lack most of its inputs"
            log_event("warning", "the model", message)
        predicted = predict_directions(probability)
        q = benjamini_hochberg(layout.combine_p_values(probe_p))
        is_confident = np.maximum(probability, 1 - probability) >= MIN_PROBABILITY
        is_called = is_confident & ~is_uncovered & (q < SIGNIFICANT_Q)
        return table.rows.assign(
            predicted=predicted,
            probability=probability,
            coverage=coverage,
            call=np.where(is_called, predicted, NO_CALL),
            methylation_q=q,
        )

    def _compute_coverage(self, table: FeatureTable, probe_counts: IntArray) -> FloatArray:
        """The minimum over the model's inputs; for methylation, probes per training probe."""
        training_counts = table.rows["gene"].map(self.probes_per_gene).fillna(1).to_numpy()
        fractions = np.minimum(probe_counts / training_counts, 1)
        coverages = {**table.find_observed_rows(), METHYLATION_INPUT: fractions}
        return np.min([coverages[key] for key in set(self.features.values())], axis=0) * 1.0


def build_model(
    pipeline: Pipeline,
    table: FeatureTable,
    inputs: RegulationInputs,
    config: RegulationConfig,
    score: float,
) -> RegulationModel:
    """Return the model of `pipeline`, which was fitted to `table` with the held-out AUC `score`."""
    columns = table.columns.iloc[pipeline.reduction.columns]
    filters = config.study.cohort.filters.to_keywords()
    return RegulationModel(
        pipeline=pipeline,
        features=dict(zip(columns["feature"], columns["input"], strict=True)),
        probes_per_gene=inputs.count_probes_per_gene(),
        filters=filters | {"mask": None if filters["mask"] is None else read_mask(filters["mask"])},
        level=config.level,
        has_gene_models=inputs.gene_models is not None,
        contrast=inputs.contrast,
        score=score,
    )


def _parse_features(stored: Mapping[str, list[str]]) -> dict[str, FeatureInput]:
    if "needs" not in stored:
        inputs = map(FeatureInput, stored["parameter"], stored["argument"], strict=True)
    else:
        inputs = map(_parse_format_1_input, stored["needs"])
    return dict(zip(stored["feature"], inputs, strict=True))


def _parse_format_1_input(text: str) -> FeatureInput:
    """Format 1 stored a flag and its argument, or a sentence for the methylation features."""
    if not text.startswith("--"):
        return METHYLATION_INPUT
    flag, _, argument = text.removeprefix("--").partition(" ")
    return FeatureInput(flag.replace("-", "_"), argument)


def _build_missing_input_error(inputs: Iterable[FeatureInput]) -> InputError:
    names = [f"`{item.parameter}` {item.argument}".strip() for item in dict.fromkeys(inputs)]
    return InputError(
        f"The model reads features that this run cannot compute. Give {', '.join(names)} in the "
        "same form as in training, or train a model on only the inputs that this study has."
    )
