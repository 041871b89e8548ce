"""Fitting the selected candidates to all samples."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from methylens.analyses.signature.config import SIGNATURE
from methylens.analyses.signature.dataset import SignatureDataset
from methylens.analyses.signature.model import SignatureModel
from methylens.analyses.signature.search import SearchResult, SelectedModel
from methylens.config.context import RunContext
from methylens.models.factors import fit_factor_model
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.models.scaling import impute_means
from methylens.runtime.arrays import FloatArray, IntArray, SharedRows
from methylens.validation.nested import create_splits

DISTANCE_MARGIN = 1.5
"""A factor on the largest held-out distances, to allow for another laboratory or platform."""

_DISTANCE_SAMPLE_COUNT = 100


def fit_models(
    dataset: SignatureDataset,
    search: SearchResult,
    names: Collection[str],
    protocol: str,
    context: RunContext,
) -> dict[str, SignatureModel]:
    """Fit a model for each selection of `search` that is in `names`."""
    selections = {name: item for name, item in search.selections.items() if name in names}
    distinct = {selection.candidate: selection for selection in selections.values()}
    blocks = [
        (
            selection,
            dataset.probes[selection.probe_indices],
            candidate == selections[SIGNATURE].candidate,
        )
        for candidate, selection in distinct.items()
    ]
    shared = {
        "values": SharedRows(dataset.values),
        "y": dataset.y,
        "folds": search.folds,
        "classes": dataset.classes,
        "seed": context.seed,
        "training": {
            "label": dataset.label,
            "protocol": protocol,
            "platform": dataset.platform,
            "samples": len(dataset.y),
        },
    }
    fitted = context.workers.map(_fit_model, blocks, label="Fitting the models", shared=shared)
    models = dict(zip(distinct, fitted, strict=True))
    return {name: models[selection.candidate] for name, selection in selections.items()}


def _fit_model(
    block: tuple[SelectedModel, pd.Index, bool],
    *,
    values: SharedRows,
    y: IntArray,
    folds: IntArray,
    classes: tuple[str, ...],
    seed: int,
    training: dict[str, Any],
) -> SignatureModel:
    selection, probes, is_saved = block
    name, x = selection.candidate.classifier, values.take(selection.probe_indices).T
    imputed = impute_means(x)
    return SignatureModel(
        probes=probes,
        classes=classes,
        classifier_name=name,
        classifier=MULTICLASS_CLASSIFIERS[name].fit(imputed, y, len(classes), seed),
        calibration=selection.calibration,
        factors=fit_factor_model(imputed, len(classes)),
        max_distance=_estimate_max_distance(x, folds, len(classes)) if is_saved else np.inf,
        training=training,
    )


def _estimate_max_distance(x: FloatArray, folds: IntArray, class_count: int) -> float:
    distances: list[float] = []
    for split in create_splits(folds):
        if len(distances) < _DISTANCE_SAMPLE_COUNT:
            factors = fit_factor_model(impute_means(x[split.train]), class_count)
            distances += [factors.compute_posterior(sample).distance for sample in x[split.test]]
    return DISTANCE_MARGIN * float(np.quantile(distances, 0.99))
