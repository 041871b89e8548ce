"""The check for classes unseen in training, and its evaluation."""

import numpy as np
import pandas as pd

from methylens.analyses.signature.config import MIN_PROBABILITY, SIGNATURE
from methylens.analyses.signature.dataset import SignatureDataset
from methylens.analyses.signature.model import ClassReference
from methylens.analyses.signature.search import SearchResult
from methylens.models.novelty import fit_reference_map
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.parallel import Workers
from methylens.stats.metrics import compute_confusion_matrix, divide_safely
from methylens.validation.novelty import fit_novelty_model

MAX_SIGNATURE_PROBES = 50
"""The check also reads this many of the signature, for an assay that measures no other probe."""


def build_class_reference(
    dataset: SignatureDataset, search: SearchResult, workers: Workers
) -> tuple[ClassReference, pd.DataFrame]:
    """Fit the class reference, and tabulate its rates on held-out samples and omitted classes."""
    selection, background = search.selections[SIGNATURE], dataset.background
    rows = selection.probe_indices[:MAX_SIGNATURE_PROBES]
    rows = rows[~dataset.probes[rows].isin(background.feature_names)]
    shared = {
        "x": np.vstack([background.values, dataset.values[rows]]).T.copy(),
        "y": dataset.y,
        "folds": search.folds,
        "probabilities": selection.probabilities,
        "background_count": len(background.values),
        "classes": dataset.classes,
    }
    # As a task, its rounding is the same on any number of threads.
    probes = [background.feature_names.append(dataset.probes[rows])]
    return workers.map(_fit_and_evaluate, probes, label="Profiling the classes", shared=shared)[0]


def _fit_and_evaluate(
    probes: pd.Index,
    *,
    x: FloatArray,
    y: IntArray,
    folds: IntArray,
    probabilities: FloatArray,
    background_count: int,
    classes: tuple[str, ...],
) -> tuple[ClassReference, pd.DataFrame]:
    model, novelty = fit_novelty_model(x, y, folds)
    reference = ClassReference(probes, model, fit_reference_map(x, y, len(classes)))
    # A sample took no part in the profile of another class, so the final model serves.
    predicted = probabilities.argmax(1)
    is_error = predicted != y
    novelty[is_error] = model.compute_novelty(x[is_error], predicted[is_error])
    is_called = (probabilities.max(1) >= MIN_PROBABILITY) & ~(novelty > 1)

    # The classifier and the signature's probes were fitted with the omitted class, and would
    # overstate its rejection. The nearest other centroid at the background probes predicts instead.
    x = np.where(np.arange(len(probes)) < background_count, x, np.nan)
    centroids, is_observed = model.profiles.centroids, ~np.isnan(x)
    distances = is_observed @ (centroids**2).T - 2 * np.where(is_observed, x, 0) @ centroids.T
    distances[np.arange(len(y)), y] = np.inf
    nearest = distances.argmin(1)
    is_rejected = model.compute_novelty(x, nearest) > 1
    sizes = np.bincount(y)
    columns = {
        "class": classes,
        "n_samples": sizes,
        "called_when_known": divide_safely(np.bincount(y, is_called), sizes),
        "rejected_when_omitted": divide_safely(np.bincount(y, is_rejected), sizes),
        "nearest_class": np.array(classes)[
            compute_confusion_matrix(y, nearest, len(classes)).argmax(1)
        ],
    }
    return reference, pd.DataFrame(columns)
