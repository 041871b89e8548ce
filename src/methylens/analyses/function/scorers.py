"""The models, each as a function that gives every gene a held-out score for a block of terms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from methylens.analyses.function.dataset import FunctionDataset
from methylens.models.linear.batched_logistic import fit_batched_logistic
from methylens.models.linear.term_kernel import extract_features, fit_term_kernel
from methylens.models.neighbors.gba import score_across_folds, score_leave_one_out
from methylens.models.randomized_pca import project_on_components
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.parallel import Workers
from methylens.runtime.seeds import create_rng
from methylens.stats.profiles import normalize_rows, write_z_scores
from methylens.validation.nested import Split, create_splits, cross_validate

NAIVE = "naive"
DEFAULT_MODELS = ("kernel", "logistic", "gba")
LOGISTIC_COMPONENTS, LOGISTIC_PCA_ITERATIONS = 20, 5


class Scorer(NamedTuple):
    """`score(terms, members[terms], **inputs)` returns those terms x all genes, as float32.

    Each large array is a separate input, so that a cluster transfers it through Zarr.
    """

    score: Callable[..., FloatArray]
    inputs: dict[str, Any]


def _build_kernel_scorer(dataset: FunctionDataset, workers: Workers) -> Scorer:
    arrays = [array for view in dataset.views for array in extract_features(view)]
    shared = {"members": dataset.members, "seed": dataset.seed}
    shared |= {"landmark_count": dataset.landmark_count}
    shared |= {f"array_{index}": array for index, array in enumerate(arrays)}
    fits = cross_validate(
        _fit_kernel_fold, dataset.folds, workers=workers, label="Fitting kernel", shared=shared
    )
    inputs: dict[str, Any] = {"folds": dataset.folds}
    for fold, (features, weights) in enumerate(fits):
        inputs |= {f"features_{fold}": features, f"weights_{fold}": weights}
    return Scorer(_score_kernel, inputs)


def _fit_kernel_fold(
    split: Split, members: sparse.csr_array, seed: int, landmark_count: int, **arrays: FloatArray
) -> tuple[FloatArray, FloatArray]:
    values = list(arrays.values())
    view_features = list(zip(values[::2], values[1::2], strict=True))
    train_mask, rng = _get_train_mask(split, members.shape[1]), create_rng(seed, split.fold)
    members = members[:, np.flatnonzero(train_mask)]
    features, weights = fit_term_kernel(view_features, members, train_mask, landmark_count, rng)
    return features[split.test], weights


def _score_kernel(
    terms: IntArray, members: sparse.csr_array, folds: IntArray, **fits: FloatArray
) -> FloatArray:
    fold_scores = [
        fits[f"weights_{fold}"][terms] @ fits[f"features_{fold}"].T
        for fold in range(folds.max() + 1)
    ]
    return _pool_folds(fold_scores, folds)


def _build_logistic_scorer(dataset: FunctionDataset, workers: Workers) -> Scorer:
    shared: dict[str, Any] = {"annotated_count": dataset.annotated_count, "seed": dataset.seed}
    shared |= {f"view_{index}": view.values for index, view in enumerate(dataset.views)}
    features = cross_validate(
        _project_fold, dataset.folds, workers=workers, label="Fitting PCA", shared=shared
    )
    return Scorer(_score_logistic, {"folds": dataset.folds, "features": features})


def _project_fold(split: Split, annotated_count: int, seed: int, **views: FloatArray) -> FloatArray:
    train_mask, rng = _get_train_mask(split, annotated_count), create_rng(seed, split.fold)
    options = (train_mask, LOGISTIC_COMPONENTS // len(views), LOGISTIC_PCA_ITERATIONS, rng)
    return np.hstack([project_on_components(values, *options) for values in views.values()])


def _score_logistic(
    terms: IntArray, members: sparse.csr_array, folds: IntArray, features: list[FloatArray]
) -> FloatArray:
    fold_scores = []
    for split, x in zip(create_splits(folds), features, strict=True):
        train = np.flatnonzero(_get_train_mask(split, members.shape[1]))
        weights = fit_batched_logistic(x[train], members[:, train])
        fold_scores.append(weights[:, :-1].astype(np.float32) @ x[split.test].T)
    return _pool_folds(fold_scores, folds)


def _build_gba_scorer(dataset: FunctionDataset, workers: Workers) -> Scorer:
    # With this scaling, a dot product is the mean of the views' correlations.
    profiles = np.hstack([normalize_rows(view.values) for view in dataset.views])
    profiles *= np.float32(len(dataset.views) ** -0.5)
    folds = dataset.folds if dataset.is_grouped else None
    return Scorer(_score_gba, {"profiles": profiles, "folds": folds})


def _score_gba(
    terms: IntArray, members: sparse.csr_array, profiles: FloatArray, folds: IntArray | None
) -> FloatArray:
    if folds is None:
        return score_leave_one_out(members, profiles)
    return score_across_folds(members, profiles, folds)


def _build_naive_scorer(dataset: FunctionDataset, workers: Workers) -> Scorer:
    return Scorer(_score_naive, {"term_counts": dataset.term_counts})


def _score_naive(terms: IntArray, members: sparse.csr_array, term_counts: FloatArray) -> FloatArray:
    return np.tile(term_counts, (len(terms), 1))


def _get_train_mask(split: Split, annotated_count: int) -> BoolArray:
    """An unannotated gene is scored but never trained on: it is unlabelled, not negative."""
    train_mask = np.zeros(len(split.train) + len(split.test), bool)
    train_mask[split.train[split.train < annotated_count]] = True
    return train_mask


def _pool_folds(fold_scores: Sequence[FloatArray], folds: IntArray) -> FloatArray:
    """Return the scores in gene order, each term's standardised within each fold.

    A fold with more of a term's members was trained on fewer, so its raw scores are lower. Pooling
    raw scores would bias the AUC of noise below 0.5.
    """
    pooled = np.empty((len(fold_scores[0]), len(folds)), np.float32)
    for fold, scores in enumerate(fold_scores):
        write_z_scores(scores, pooled, np.flatnonzero(folds == fold))
    return pooled


SCORER_BUILDERS: dict[str, Callable[[FunctionDataset, Workers], Scorer]] = {
    "kernel": _build_kernel_scorer,
    "logistic": _build_logistic_scorer,
    "gba": _build_gba_scorer,
    NAIVE: _build_naive_scorer,
}
