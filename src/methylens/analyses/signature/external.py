"""Labelled samples from outside the training cohort."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from methylens.analyses.signature.config import SignatureConfig
from methylens.analyses.signature.scoring import CohortPredictions
from methylens.cohort.duplicates import find_replicates
from methylens.cohort.loading import load_cohort
from methylens.config.shared import CohortConfig
from methylens.data.labels import get_labels
from methylens.data.matrix import Matrix
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import join_sample_metadata
from methylens.preprocess.batch import raise_if_label_was_kept
from methylens.runtime.arrays import BoolArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items


@dataclass(frozen=True, eq=False)
class LabelledCohort:
    """`y` indexes the training classes, and is -1 for a sample that is not scored."""

    betas: Matrix
    labels: pd.Series
    y: IntArray
    patient_ids: IntArray

    def collect_predictions(
        self, classes: tuple[str, ...], tables: dict[str, pd.DataFrame]
    ) -> CohortPredictions:
        """Extract the scored samples from each model's table of predictions."""
        is_scored = self.y >= 0
        predicted = {
            name: pd.Index(classes).get_indexer(table["predicted"])[is_scored]
            for name, table in tables.items()
        }
        return CohortPredictions(self.y[is_scored], self.patient_ids[is_scored], predicted)


def match_labels(
    betas: Matrix, label: str, patient: str | None, classes: tuple[str, ...]
) -> LabelledCohort:
    """Match the column `label` to the training `classes`, in any letter case."""
    raise_if_label_was_kept(betas, label)
    cohort = load_cohort(CohortConfig(methylation=betas, patient=patient), betas=betas, group=label)
    spelling = {name.casefold(): name for name in classes}
    labels = get_labels(cohort.sample_metadata, label)
    labels = labels.map(lambda name: spelling.get(name.casefold(), name), na_action="ignore")
    y = pd.Index(classes).get_indexer(labels)
    if labels.isna().all():
        raise InputError(f"Column {label!r} is blank for every sample of {betas.source}.")
    if (y < 0).all():
        raise InputError(
            f"The labels of {betas.source} ({format_examples(labels.dropna().unique())}) name "
            f"none of the training classes ({format_examples(classes)}), so no sample can be "
            "scored. Use the same names."
        )
    unseen = labels.index[labels.notna() & (y < 0)]
    log_items("warning", betas.source, "samples of classes unseen in training, not scored", unseen)
    return LabelledCohort(cohort.betas, labels, y, cohort.patient_ids)


def load_test_betas(config: SignatureConfig) -> Matrix | None:
    """Load the betas and sample sheet of the test cohort, if there is one."""
    options = config.test_cohort
    if options.test is None:
        return None
    scale = options.test_scale or config.cohort.scale
    betas = load_methylation(options.test, scale=scale, layer=options.test_layer)
    return join_sample_metadata(betas, options.test_samples)


def restrict_to_shared_probes(matrix: Matrix, test: Matrix) -> Matrix:
    """Keep the probes of `matrix` that the test cohort measures too."""
    measured = test.feature_names[~np.isnan(np.fmax.reduce(test.values, axis=1))]
    is_shared = matrix.feature_names.isin(measured)
    if not is_shared.any():
        raise InputError(
            f"The test cohort {test.source} has no probe in common with {matrix.source}. It has "
            f"{format_examples(test.feature_names[:3])}, and the training cohort has "
            f"{format_examples(matrix.feature_names[:3])}. Use the same type of probe identifier."
        )
    overlap = f"{is_shared.sum():,} of the {len(is_shared):,} training probes"
    log_event(
        "warning" if is_shared.mean() < 0.25 else "matched",
        test.source,
        f"it has {overlap}; only those are used",
    )
    absent = matrix.feature_names[~is_shared]
    log_items("dropped", matrix.source, "probes that the test cohort lacks", absent)
    return matrix.take(is_shared)


def build_test_cohort(
    test: Matrix, config: SignatureConfig, training: Matrix, classes: tuple[str, ...]
) -> LabelledCohort:
    """Label the test cohort. Copies of arrays in `training` are predicted, but not scored."""
    patient = config.cohort.patient if config.cohort.patient in test.samples else None
    try:
        cohort = match_labels(test, config.test_cohort.test_label or config.label, patient, classes)
    except InputError as error:
        raise InputError(
            f"The test cohort cannot be scored. {error} For the test cohort, the options are "
            "`test_samples` and `test_label`."
        ) from None
    is_copy, names = _find_training_copies(training, cohort.betas), cohort.betas.sample_names
    if is_copy[cohort.y >= 0].all():
        raise InputError(
            f"Every labelled array of the test cohort {test.source} duplicates one in "
            f"{training.source}. Give independent samples as `test`."
        )
    log_items("warning", test.source, "duplicates of training arrays, not scored", names[is_copy])
    namesakes = names[~is_copy].intersection(training.sample_names)
    log_items("warning", test.source, "samples named as in training, with other values", namesakes)
    return replace(cohort, y=np.where(is_copy, -1, cohort.y))


def _find_training_copies(training: Matrix, test: Matrix) -> BoolArray:
    test_values = test.values[test.feature_names.get_indexer(training.feature_names)]
    first_indices = find_replicates(np.hstack([training.values, test_values]))
    return first_indices[training.shape[1] :] < training.shape[1]
