"""One gene's samples and training sets. Every method sees the same folds."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.runtime.rng import create_rng_state, shuffle_in_place
from methylens.validation.folds import assign_folds

FOLD_COUNT = 10
TRAIN_ONLY = -1


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The labelled samples outside one outer fold, with missing betas imputed by their means.

    `imputed_betas` also has the test samples, for which `test_folds` is 0; it is `TRAIN_ONLY` for
    the rest. `selections` caches each selector's probes, which several methods may share.
    """

    fold: int
    imputed_betas: FloatArray
    test_folds: IntArray
    x: FloatArray
    y: IntArray
    patient_ids: IntArray
    inner_folds: IntArray
    selections: dict[str, IntArray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class GeneData:
    """`betas` is probes x samples and may hold NaN; `labels` is -1 for a baseline sample."""

    betas: FloatArray
    log_fold_changes: FloatArray
    labels: IntArray
    patient_ids: IntArray
    folds: IntArray
    in_upstream_island: BoolArray
    near_tss: BoolArray
    seed: int

    @cached_property
    def patient_folds(self) -> IntArray:
        """One fold per labelled patient: the paper's leave-one-out."""
        is_scored = np.zeros(self.patient_ids.max() + 1, bool)
        is_scored[self.patient_ids[self.is_labeled]] = True
        return np.where(is_scored, is_scored.cumsum() - 1, TRAIN_ONLY)[self.patient_ids]

    @cached_property
    def is_labeled(self) -> BoolArray:
        return self.labels >= 0

    @cached_property
    def y(self) -> IntArray:
        return self.labels[self.is_labeled]

    @cached_property
    def training_sets(self) -> list[TrainingSet]:
        """One per outer fold, and last the one with all samples."""
        mask = self.is_labeled
        data = (self.betas.compress(mask, axis=1), self.y, self.patient_ids[mask], self.folds[mask])
        return [
            TrainingSet(fold, *_build_training_set(*data, self.seed, fold))
            for fold in range(self.folds.max() + 2)
        ]


@kernel
def assign_outer_folds(labels: IntArray, patient_ids: IntArray, seed: int) -> IntArray:
    """Stratify the labelled samples. A baseline sample follows its patient, or is `TRAIN_ONLY`."""
    y, groups, labeled_count = np.empty_like(labels), np.empty_like(labels), 0
    for sample in range(len(labels)):
        y[labeled_count], groups[labeled_count] = labels[sample], patient_ids[sample]
        labeled_count += labels[sample] >= 0
    labeled_folds = assign_folds(y[:labeled_count], groups[:labeled_count], FOLD_COUNT, seed)
    fold_by_patient = np.full(patient_ids.max() + 1, TRAIN_ONLY)
    for index in range(labeled_count):
        fold_by_patient[groups[index]] = labeled_folds[index]
    folds = np.empty_like(labels)
    for sample in range(len(labels)):
        folds[sample] = fold_by_patient[patient_ids[sample]]
    return folds


@kernel
def _build_training_set(
    betas: FloatArray, y: IntArray, patient_ids: IntArray, folds: IntArray, seed: int, fold: int
) -> tuple[FloatArray, IntArray, FloatArray, IntArray, IntArray, IntArray]:
    """Return the fields of a `TrainingSet` that follow `fold`."""
    test_folds, members, size = np.empty_like(y), np.empty(len(y), np.uint64), 0
    for sample in range(len(y)):
        test_folds[sample], members[size] = 0 if folds[sample] == fold else TRAIN_ONLY, sample
        size += folds[sample] != fold
    imputed, x = np.empty_like(betas), np.empty((len(betas), size), np.float32)
    for probe in range(len(betas)):
        missing_count = 0
        for sample in range(len(y)):
            imputed[probe, sample] = betas[probe, sample]
            missing_count += np.isnan(betas[probe, sample])
        if missing_count:
            _impute_training_mean(imputed[probe], members[:size])
        for index in range(size):
            x[probe, index] = imputed[probe, members[index]]
    labels, groups = np.empty(size, np.int64), np.empty(size, np.int64)
    for index in range(size):
        labels[index], groups[index] = y[members[index]], patient_ids[members[index]]
    inner_folds = assign_folds(labels, groups, FOLD_COUNT, seed ^ fold + 1)
    return imputed, test_folds, x, labels, groups, inner_folds


@kernel
def _impute_training_mean(values: FloatArray, members: IntArray) -> None:
    total, count = 0.0, 0
    for sample in members:
        if not np.isnan(values[sample]):
            total, count = total + values[sample], count + 1
    for sample in range(len(values)):
        if np.isnan(values[sample]):
            values[sample] = total / count if count else 0.5


@kernel
def permute_patients(patient_ids: IntArray, seed: int) -> IntArray:
    """Return a sample permutation that swaps patients of equal size, and shuffles within each.

    A patient's samples are correlated in both matrices, so a null that separated them would be
    too narrow.
    """
    rng_state, patient_count = create_rng_state(seed), patient_ids.max() + 1
    # Each patient's samples form a linked list.
    sizes, heads = np.zeros(patient_count, np.int64), np.full(patient_count, -1)
    successors, samples = np.empty_like(patient_ids), np.arange(len(patient_ids))
    shuffle_in_place(rng_state, samples)
    for sample in samples:
        successors[sample], heads[patient_ids[sample]] = heads[patient_ids[sample]], sample
        sizes[patient_ids[sample]] += 1
    sources = np.arange(patient_count)
    shuffle_in_place(rng_state, sources)
    cursors = np.zeros(len(patient_ids) + 1, np.int64)
    order, buffer = np.empty_like(patient_ids), np.empty_like(patient_ids)
    for patient in range(patient_count):
        size = sizes[patient]
        while sizes[sources[cursors[size]]] != size:
            cursors[size] += 1
        source, target = heads[sources[cursors[size]]], heads[patient]
        cursors[size] += 1
        for index in range(size):
            buffer[index], source = source, successors[source]
        shuffle_in_place(rng_state, buffer[:size])
        for index in range(size):
            order[target], target = buffer[index], successors[target]
    return order
