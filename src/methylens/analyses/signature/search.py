"""Selection of a ranker, a classifier and a size, and the held-out evaluation of that selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from methylens.analyses.signature.config import COMPACT, SIGNATURE
from methylens.analyses.signature.dataset import SignatureDataset
from methylens.analyses.signature.grid import SearchGrid
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import Workers
from methylens.runtime.seeds import derive_seed
from methylens.selection.rankers import (
    MCFS_DRAWS_PER_FEATURE,
    Ranking,
    rank_all_features,
    rank_per_training_set,
)
from methylens.stats.metrics import compute_confusion_matrix, compute_mcc
from methylens.validation.calibration import Calibration, fit_calibration
from methylens.validation.folds import create_stratified_folds
from methylens.validation.incremental import (
    Candidate,
    CandidatePath,
    compute_calibrated_losses,
    cross_validate_paths,
    find_competitive_candidates,
    list_candidates,
    score_held_out,
    select_best_candidate,
    select_compact_candidate,
)
from methylens.validation.nested import (
    InnerSplit,
    concatenate_folds,
    create_inner_splits,
    create_splits,
    select_per_fold,
)

MIN_PILOT_SIZE, SUFFICIENT_PILOT_SIZE = 50, 500

# A ranking that only selects a size needs fewer Monte Carlo draws than one that is scored.
_INNER_MCFS_DRAWS = MCFS_DRAWS_PER_FEATURE // 4


@dataclass(frozen=True)
class SelectedModel:
    """The candidate that all samples select, and the held-out predictions of selecting that way.

    `probe_indices` are the candidate's rows of the dataset, and `fold_probes` each outer fold's.
    """

    candidate: Candidate
    probe_indices: IntArray
    calibration: Calibration
    predicted: IntArray
    probabilities: FloatArray
    fold_probes: Sequence[IntArray] = ()


@dataclass(frozen=True)
class SearchResult:
    """`selections` holds the signature, its compact form, and the best of each classifier.

    `predicted` is candidates x samples, held out. `ranking` is the signature's, from all samples.
    """

    folds: IntArray
    candidates: list[Candidate]
    predicted: IntArray
    selections: dict[str, SelectedModel]
    ranking: Ranking


class _FoldSelection(NamedTuple):
    """Each model's candidate index and calibration, and the candidates worth further fits."""

    models: dict[str, tuple[int, Calibration]]
    is_competitive: BoolArray


def run_search(
    dataset: SignatureDataset, grid: SearchGrid, seed: int, workers: Workers
) -> SearchResult:
    """Evaluate the candidates of `grid` under its protocol."""
    fold_seed = derive_seed(seed, "folds")
    folds = create_stratified_folds(dataset.y, grid.fold_count, fold_seed, dataset.patient_ids)
    search = _search_as_published if grid.is_paper else _search_nested
    return search(dataset, folds, grid, seed, workers)


def _search_nested(
    dataset: SignatureDataset, folds: IntArray, grid: SearchGrid, seed: int, workers: Workers
) -> SearchResult:
    values, y = dataset.values, dataset.y
    outer_splits, rounds = create_splits(folds), _plan_inner_splits(folds)
    inner_splits = [split for splits in rounds for split in splits]
    train_sets = [split.train for split in outer_splits] + [split.train for split in inner_splits]
    max_size, fold_count = grid.get_max_size(len(values)), len(outer_splits)
    paths = grid.list_paths(max_size)
    _check_memory(dataset, paths, fold_count, workers)
    draw_counts = [MCFS_DRAWS_PER_FEATURE] * fold_count + [_INNER_MCFS_DRAWS] * len(inner_splits)
    rankings = rank_per_training_set(
        values, y, train_sets, grid.rankers, max_size, seed, workers, draw_counts=draw_counts
    )

    def score_sets(start: int, stop: int, masks: list[BoolArray] | None = None) -> list[FloatArray]:
        sets = slice(start, stop)
        return score_held_out(
            values, y, train_sets[sets], rankings[sets], paths, seed, workers, masks
        )

    candidates, scores = list_candidates(paths), score_sets(0, fold_count)
    initial = _create_initial_selection(candidates, len(dataset.classes))
    by_fold = [initial] * fold_count
    for splits in rounds:
        # Each outer fold prunes by its own inner scores, which do not involve its samples.
        masks = [by_fold[i].is_competitive | by_fold[j].is_competitive for (i, j), _, _ in splits]
        scores += score_sets(len(scores), len(scores) + len(splits), masks)
        by_fold = select_per_fold(
            _select_models,
            folds,
            inner_splits[: len(scores) - fold_count],
            scores[fold_count:],
            y,
            workers=workers,
            per_fold=[{"candidates": candidates, "previous": item} for item in by_fold],
        )

    outer_scores = concatenate_folds(folds, scores[:fold_count], axis=1)
    final_models = _select_models(outer_scores, y, candidates, initial).models
    final_rankers = list(dict.fromkeys(candidates[i].ranker for i, _ in final_models.values()))
    final_rankings = rank_all_features(values, y, final_rankers, max_size, seed, workers)
    selections = {}
    for name in (SIGNATURE, COMPACT, *grid.classifiers):
        fold_probabilities, fold_probes = [], []
        for fold, fold_selection in enumerate(by_fold):
            index, calibration = fold_selection.models[name]
            fold_probabilities.append(calibration.predict_probabilities(scores[fold][index]))
            fold_probes.append(candidates[index].get_features(rankings[fold]))
        probabilities = concatenate_folds(folds, fold_probabilities, axis=0)
        index, calibration = final_models[name]
        selections[name] = SelectedModel(
            candidate=candidates[index],
            probe_indices=candidates[index].get_features(final_rankings),
            calibration=calibration,
            predicted=probabilities.argmax(1),
            probabilities=probabilities,
            fold_probes=fold_probes,
        )
    ranking = final_rankings[selections[SIGNATURE].candidate.ranker]
    return SearchResult(folds, candidates, outer_scores.argmax(2), selections, ranking)


def _plan_inner_splits(folds: IntArray) -> list[list[InnerSplit]]:
    """Return the inner splits in rounds, between which hopeless candidates are pruned.

    A pilot round gives every outer fold one inner fold. Small folds cannot identify hopeless
    candidates, and large ones need no second round.
    """
    splits, fold_sizes = create_inner_splits(folds), np.bincount(folds)
    if fold_sizes.min() < MIN_PILOT_SIZE:
        return [splits]
    pairs = [{fold, (fold + 1) % len(fold_sizes)} for fold in range(0, len(fold_sizes), 2)]
    pilot = [split for split in splits if set(split.excluded_folds) in pairs]
    later = [split for split in splits if set(split.excluded_folds) not in pairs]
    return [pilot, later] if fold_sizes.min() < SUFFICIENT_PILOT_SIZE else [pilot]


def _create_initial_selection(candidates: Sequence[Candidate], class_count: int) -> _FoldSelection:
    """Beside other classifiers, RIPPER has one candidate, which is scored but does not compete.

    Its rules are for reading: they are slow to fit, and far less accurate than the others.
    """
    is_competitive = np.array([candidate.classifier != "ripper" for candidate in candidates])
    if is_competitive.all() or not is_competitive.any():
        return _FoldSelection({}, np.ones(len(candidates), bool))
    uncalibrated = Calibration(1.0, np.zeros(class_count))
    return _FoldSelection({"ripper": (int(is_competitive.argmin()), uncalibrated)}, is_competitive)


def _select_models(
    scores: FloatArray, y: IntArray, candidates: Sequence[Candidate], previous: _FoldSelection
) -> _FoldSelection:
    """Select the signature, its compact form and each classifier's best candidate.

    Only the competitive candidates of `previous` count; a classifier with none keeps its selection.
    """
    rows = np.flatnonzero(previous.is_competitive).tolist()
    candidates, losses = (
        [candidates[row] for row in rows],
        compute_calibrated_losses(scores[rows], y),
    )
    best = select_best_candidate(candidates, losses)
    indices = {SIGNATURE: best, COMPACT: select_compact_candidate(candidates, losses, best)}
    for name in dict.fromkeys(candidate.classifier for candidate in candidates):
        indices[name] = select_best_candidate(candidates, losses, name)
    models = {name: (rows[i], fit_calibration(scores[rows[i]], y)) for name, i in indices.items()}
    is_competitive = np.zeros(len(scores), bool)
    is_competitive[rows] = find_competitive_candidates(losses)
    is_competitive[rows[best]] = True
    return _FoldSelection(previous.models | models, is_competitive)


def _search_as_published(
    dataset: SignatureDataset, folds: IntArray, grid: SearchGrid, seed: int, workers: Workers
) -> SearchResult:
    """Rank on all samples, cross-validate each size, and report the highest MCC."""
    values, y, fold_count = dataset.values, dataset.y, int(folds.max()) + 1
    max_size = grid.get_max_size(len(values))
    rankings = rank_all_features(values, y, grid.rankers, max_size, seed, workers)
    scored_count = int(np.count_nonzero(rankings[grid.rankers[0]].scores))
    paths = grid.list_paths(grid.get_max_size(max(1, scored_count)))
    _check_memory(dataset, paths, 1, workers)
    scores = cross_validate_paths(values, y, folds, [rankings] * fold_count, paths, seed, workers)

    candidates, predicted = list_candidates(paths), scores.argmax(2)
    mccs = compute_mcc(compute_confusion_matrix(y, predicted, len(dataset.classes)))
    order = np.lexsort((np.array([candidate.size for candidate in candidates]), -mccs))
    best = order[0]
    compact = select_compact_candidate(
        candidates, predicted != y, best, candidates[best].classifier
    )
    indices = {SIGNATURE: best, COMPACT: compact}
    for name in grid.classifiers:
        indices[name] = next(index for index in order if candidates[index].classifier == name)
    selections = {}
    for name, index in indices.items():
        candidate, calibration = candidates[index], fit_calibration(scores[index], y)
        probabilities = calibration.predict_probabilities(scores[index])
        selections[name] = SelectedModel(
            candidate,
            candidate.get_features(rankings),
            calibration,
            predicted[index],
            probabilities,
        )
    return SearchResult(folds, candidates, predicted, selections, rankings[grid.rankers[0]])


def _check_memory(
    dataset: SignatureDataset, paths: Sequence[CandidatePath], copy_count: int, workers: Workers
) -> None:
    sample_count, class_count = len(dataset.y), len(dataset.classes)
    score_bytes = 12 * copy_count * len(list_candidates(paths)) * sample_count * class_count
    width = sample_count + max(path.sizes[-1] for path in paths)
    fit_bytes = width * (24 * sample_count + 4 * class_count**2)
    check_available_memory(
        score_bytes + workers.thread_count * fit_bytes,
        f"Finding a signature in {sample_count:,} samples of {class_count} classes",
        "Lower `max_probes` or `threads`, or raise `step`.",
    )
