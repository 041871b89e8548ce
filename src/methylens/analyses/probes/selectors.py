"""Each way of selecting a gene's probes from one training set."""

from collections.abc import Callable
from functools import partial

import numpy as np

from methylens.analyses.probes.gene import GeneData, TrainingSet
from methylens.analyses.probes.methods import UNSUPERVISED_SELECTORS
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.seeds import create_rng, derive_seed
from methylens.selection.filters.relieff import compute_relieff
from methylens.selection.forward.registry import FORWARD_SELECTORS, NEIGHBOR_COUNTS
from methylens.selection.genetic import select_genetic_knn
from methylens.selection.rfe import rank_by_svm_rfe
from methylens.stats.correlation import correlate_rows

AS_PUBLISHED = " as published"


def run_selector(selector: str, gene: GeneData, training: TrainingSet) -> IntArray:
    """Return indices among the gene's probes, best first where the selector ranks them."""
    if len(training.x) == 1 and selector not in UNSUPERVISED_SELECTORS:
        return np.zeros(1, np.int64)
    if selector not in training.selections:
        training.selections[selector] = SELECTORS[selector](gene, training)
    return training.selections[selector]


def _select_forward(classifier: str, gene: GeneData, training: TrainingSet) -> IntArray:
    return FORWARD_SELECTORS[classifier](training.x, training.y, training.inner_folds)


def _truncate_to_1nn_size(order: IntArray, gene: GeneData, training: TrainingSet) -> IntArray:
    return order[: len(run_selector("sfs-1nn", gene, training))]


def _select_by_svm_rfe(gene: GeneData, training: TrainingSet) -> IntArray:
    return _truncate_to_1nn_size(rank_by_svm_rfe(training.x, training.y), gene, training)


def _select_by_relieff(k: int, gene: GeneData, training: TrainingSet) -> IntArray:
    scores = compute_relieff(training.x.T, training.y, neighbours=k)
    return _truncate_to_1nn_size(_argsort_descending(scores), gene, training)


def _select_randomly(gene: GeneData, training: TrainingSet) -> IntArray:
    order = create_rng(gene.seed, "random", training.fold).permutation(len(training.x))
    return _truncate_to_1nn_size(order, gene, training)


def _select_genetically(
    k: int, as_published: bool, gene: GeneData, training: TrainingSet
) -> IntArray:
    groups = training.patient_ids[:0] if as_published else training.patient_ids
    seed = derive_seed(gene.seed, "ga", training.fold)
    return select_genetic_knn(training.x, training.y, groups, k, seed)


def _correlate_probes(gene: GeneData, training: TrainingSet) -> FloatArray:
    return correlate_rows(gene.betas, gene.log_fold_changes, gene.folds != training.fold)


def _argsort_descending(scores: FloatArray) -> IntArray:
    return (-scores).argsort(kind="stable")


SELECTORS: dict[str, Callable[[GeneData, TrainingSet], IntArray]] = {
    **{f"sfs-{name}": partial(_select_forward, name) for name in FORWARD_SELECTORS},
    **{f"relieff-{k}": partial(_select_by_relieff, k) for k in NEIGHBOR_COUNTS},
    **{f"ga-{k}nn": partial(_select_genetically, k, False) for k in NEIGHBOR_COUNTS},
    **{f"ga-{k}nn{AS_PUBLISHED}": partial(_select_genetically, k, True) for k in NEIGHBOR_COUNTS},
    "svm-rfe": _select_by_svm_rfe,
    "random": _select_randomly,
    "top-two": lambda gene, training: _argsort_descending(
        np.abs(_correlate_probes(gene, training))
    )[:2],
    "anticorrelated": lambda gene, training: _argsort_descending(
        -_correlate_probes(gene, training)
    )[:1],
    "all": lambda gene, training: np.arange(len(training.x)),
    "upstream-island": lambda gene, training: gene.in_upstream_island.nonzero()[0],
    "tss": lambda gene, training: gene.near_tss.nonzero()[0],
    "top-sd": lambda gene, training: _argsort_descending(training.x.var(axis=1))[:1],
}
