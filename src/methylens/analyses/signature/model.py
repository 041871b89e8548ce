"""A signature's model: storage, and the classification of new samples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from methylens.analyses.signature.config import (
    MAX_NOVELTY,
    MIN_COVERAGE,
    MIN_PROBABILITY,
    SIGNATURE,
    CallConfig,
    PredictionConfig,
)
from methylens.analyses.signature.prediction import PredictionResult, build_prediction_table
from methylens.analyses.signature.scoring import TEST, build_score_tables
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.types import Scheduler, Source, Sources
from methylens.data.matrix import Matrix
from methylens.data.platforms import normalize_site_names
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import join_sample_metadata
from methylens.io.writers import create_output_directory
from methylens.models.factors import FactorModel
from methylens.models.novelty import NoveltyModel, ReferenceMap
from methylens.models.protocol import FittedModel
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.results.model_store import SavedModel, build_corruption_error, save_model
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.parallel import split_range
from methylens.runtime.provenance import log_event, log_items, record_input
from methylens.runtime.seeds import create_rng
from methylens.validation.calibration import Calibration

MODEL_TYPE = "signature"
MIN_PROBE_OVERLAP, MIN_REFERENCE_OVERLAP = 0.01, 0.25
IMPUTATION_COUNT = 64

_SAMPLES_PER_BLOCK = 32
_TRAINING_KEYS = ("label", "protocol", "platform", "samples")


class ClassReference(NamedTuple):
    """Summaries of the training classes at `probes`, most of which are not in the signature."""

    probes: pd.Index
    novelty: NoveltyModel
    map: ReferenceMap


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SignatureModel:
    """Classifies samples from their betas at `probes`. It holds no training sample's values."""

    probes: pd.Index
    classes: tuple[str, ...]
    classifier_name: str
    classifier: FittedModel
    calibration: Calibration
    factors: FactorModel
    max_distance: float
    """A sample further than this from the training distribution gets no call."""
    training: dict[str, Any]
    """The label, protocol, platform and number of samples."""
    reference: ClassReference | None = None
    """For the check of unseen classes. Models of format 1 have none."""
    files: tuple[Path, ...] = ()

    @document_parameters(PredictionConfig)
    def predict(
        self,
        methylation: Source,
        *,
        samples: Sources | None = None,
        label: str | None = None,
        patient: str | None = None,
        min_coverage: float = MIN_COVERAGE,
        min_probability: float = MIN_PROBABILITY,
        max_novelty: float = MAX_NOVELTY,
        scale: str | None = None,
        layer: str | None = None,
        seed: int = 0,
        threads: int | None = None,
        scheduler: Scheduler | None = None,
    ) -> PredictionResult:
        """Classify each sample, on any array that has enough of the model's probes.

        Returns
        -------
        PredictionResult
            Its table `predictions` has each sample's class probabilities and its call: a class, or
            "no call" with a reason. With `label`, its table `scores` has the MCC and accuracy.
        """
        config = PredictionConfig.from_keywords(locals())
        with start_run("predict", config) as context:
            for path in self.files:
                record_input(path)
            if self.training["protocol"] == "paper":
                log_event("warning", "the model", "the paper's protocol makes it overconfident")
            if self.reference is None:
                description = "format 1 cannot recognise most unseen classes; train it again"
                log_event("warning", "the model", description)
            return self._run_prediction(config, context)

    def _run_prediction(self, config: PredictionConfig, context: RunContext) -> PredictionResult:
        options, score_tables = config.input, {}
        matrix = load_methylation(options.methylation, scale=options.scale, layer=options.layer)
        self._check_overlap(matrix)
        is_used = matrix.feature_names.isin(self.probes.append((self.reference or self).probes))
        matrix = join_sample_metadata(matrix.take(is_used), config.samples)
        if config.label is not None:
            from methylens.analyses.signature.external import match_labels

            cohort = match_labels(matrix, config.label, config.patient, self.classes)
        table = self.classify_samples(matrix, config.calls, context)
        self._warn_if_novelty_is_limited(matrix, table)
        if config.label is not None:
            table.insert(1, "label", cohort.labels.to_numpy())
            predictions = cohort.collect_predictions(self.classes, {SIGNATURE: table})
            score_tables = build_score_tables(
                self.classes, {TEST: predictions}, context.seed
            )._asdict()
        reference = self.reference
        return PredictionResult(
            run=context.finish(),
            predictions=table,
            classes=self.classes,
            model=repr(self),
            n_probes=len(self.probes),
            max_distance=self.max_distance,
            reference_map=reference and reference.map,
            coordinates=reference
            and reference.map.project_samples(_take_probes(matrix, reference.probes)),
            **score_tables,
        )

    def classify_samples(
        self, matrix: Matrix, config: CallConfig, context: RunContext
    ) -> pd.DataFrame:
        """Return the table of predictions for the samples of `matrix`, in its order."""
        x = _take_probes(matrix, self.probes)
        check_x = x if self.reference is None else _take_probes(matrix, self.reference.probes)
        blocks = [(x[rows], check_x[rows]) for rows in split_range(len(x), _SAMPLES_PER_BLOCK)]
        rng = create_rng(context.seed, "missing probes")
        shared = {"model": self, "normals": self.factors.draw_normals(IMPUTATION_COUNT, rng)}
        outputs = context.workers.map(
            _classify_block, blocks, label="Classifying samples", shared=shared
        )
        probabilities, distances, novelty = map(np.concatenate, zip(*outputs, strict=True))
        return build_prediction_table(
            pd.DataFrame(probabilities, matrix.sample_names, list(self.classes)),
            {"coverage": (~np.isnan(x)).mean(1), "distance": distances, "novelty": novelty},
            self.max_distance,
            config,
        )

    def _check_overlap(self, matrix: Matrix) -> None:
        is_present = self.probes.isin(matrix.feature_names)
        overlap = f"{is_present.sum():,} of the model's {len(is_present):,} probes"
        if is_present.mean() < MIN_PROBE_OVERLAP:
            input_platform, model_platform = (
                f" ({platform})" if platform else ""
                for platform in (matrix.platform, self.training["platform"])
            )
            raise InputError(
                f"{matrix.source} has {overlap}. Its rows{input_platform} are such as "
                f"{format_examples(matrix.feature_names[:3])}, and the model's{model_platform} "
                f"such as {format_examples(self.probes[:3])}. Give the complete matrix, or train "
                "again with this cohort as the test cohort, to use only shared probes."
            )
        log_event("matched", matrix.source, overlap)
        absent = self.probes[~is_present]
        log_items("dropped", "the model", f"probes absent from {matrix.source}", absent)

    def _warn_if_novelty_is_limited(self, matrix: Matrix, table: pd.DataFrame) -> None:
        if self.reference is None:
            return
        is_present = self.reference.probes.isin(matrix.feature_names)
        if is_present.mean() < MIN_REFERENCE_OVERLAP:
            description = (
                f"it has {is_present.sum():,} of the {len(is_present):,} probes of the novelty "
                "check, so a sample of an unseen class may be called; give the complete array"
            )
            log_event("warning", matrix.source, description)
        unchecked = table.loc[table["novelty"].isna() & table["reason"].isna(), "sample"]
        log_items("warning", matrix.source, "samples called without a novelty check", unchecked)

    def save(self, folder: str | Path) -> None:
        """Write the model alone, for `load_model` or `methylens predict`.

        Parameters
        ----------
        folder : str or Path
            Output directory.
        """
        with create_output_directory(folder, "model") as temporary_directory:
            self.write(temporary_directory)

    def write(self, directory: Path) -> None:
        description = {
            "probes": list(self.probes),
            "classes": self.classes,
            "classifier": self.classifier_name,
            "sharpness": self.calibration.inverse_temperature,
            "max_distance": self.max_distance,
            "training": self.training,
        }
        arrays = self.classifier.to_arrays() | self.factors.to_arrays()
        if self.reference is not None:
            description["reference_probes"] = list(self.reference.probes)
            arrays |= self.reference.novelty.to_arrays() | self.reference.map.to_arrays()
        save_model(
            directory, MODEL_TYPE, description, arrays | {"offsets": self.calibration.offsets}
        )

    @classmethod
    def from_saved(cls, saved: SavedModel) -> Self:
        description, arrays = saved.description, saved.arrays
        try:
            reference = None
            if "reference_probes" in description:
                reference = ClassReference(
                    pd.Index(description["reference_probes"], dtype=object),
                    NoveltyModel.from_arrays(arrays),
                    ReferenceMap.from_arrays(arrays),
                )
            model = cls(
                reference=reference,
                probes=normalize_site_names(description["probes"]),
                classes=tuple(description["classes"]),
                classifier_name=description["classifier"],
                classifier=MULTICLASS_CLASSIFIERS[description["classifier"]].load(arrays),
                calibration=Calibration(float(description["sharpness"]), arrays["offsets"]),
                factors=FactorModel.from_arrays(arrays),
                max_distance=float(description["max_distance"]),
                training={key: description["training"][key] for key in _TRAINING_KEYS},
                files=saved.files,
            )
            is_consistent = model._has_consistent_shapes()
        except KeyError, TypeError, ValueError, IndexError:
            is_consistent = False
        if not is_consistent:
            raise build_corruption_error(saved.directory, "its arrays are inconsistent")
        return model

    def _has_consistent_shapes(self) -> bool:
        """Classify one blank sample, which raises an error for most inconsistencies."""
        x, check_x = (
            np.full((1, len(probes)), np.nan, np.float32)
            for probes in (self.probes, (self.reference or self).probes)
        )
        normals = self.factors.draw_normals(2, create_rng(0))
        probabilities, *_ = _classify_block((x, check_x), model=self, normals=normals)
        expected = (len(self.classes), len(self.probes))
        return (probabilities.shape[1], len(self.factors.center)) == expected

    def __repr__(self) -> str:
        return (
            f"{MULTICLASS_CLASSIFIERS[self.classifier_name].description} on {len(self.probes):,} "
            f"{'probes' if len(self.probes) > 1 else 'probe'}, for {len(self.classes)} classes of "
            f"column {self.training['label']!r}, trained on {self.training['samples']:,} samples"
        )


def _take_probes(matrix: Matrix, probes: pd.Index) -> FloatArray:
    """Return samples x `probes`, with NaN for a probe that `matrix` lacks."""
    rows = matrix.feature_names.get_indexer(probes)
    return np.ascontiguousarray(np.where(rows < 0, np.nan, matrix.values[rows].T))


def _classify_block(
    block: tuple[FloatArray, FloatArray], *, model: SignatureModel, normals: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return probabilities (averaged over imputations of missing probes), distances and novelty."""
    x, check_x = block
    probabilities, distances = [], []
    for sample in x:
        posterior = model.factors.compute_posterior(sample)
        scores = model.classifier.predict_scores(
            model.factors.impute_sample(sample, posterior, normals)
        )
        probabilities.append(model.calibration.predict_probabilities(scores).mean(0))
        distances.append(posterior.distance)
    novelty = np.full(len(x), np.nan)
    if model.reference is not None:
        novelty = model.reference.novelty.compute_novelty(check_x, np.argmax(probabilities, axis=1))
    return np.array(probabilities), np.array(distances), novelty
