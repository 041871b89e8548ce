"""Stratified folds that keep groups, such as a patient's samples, together."""

import numpy as np

from methylens.runtime.arrays import IntArray
from methylens.runtime.jit import kernel
from methylens.runtime.rng import create_rng_state, shuffle_in_place


def create_stratified_folds(
    labels: IntArray, fold_count: int, seed: int, groups: IntArray | None = None
) -> IntArray:
    """Partition samples into folds with similar class frequencies.

    Parameters
    ----------
    labels
        Classes, counted from 0.
    fold_count
        The number of folds. There are fewer if a class occurs in fewer groups.
    seed
        The assignment also depends on sample order, so callers sort samples by name.
    groups
        Each sample's group, counted from 0. Default: each sample is its own.

    Returns
    -------
    numpy.ndarray
        Each sample's fold, counted from 0.
    """
    labels = np.array(labels, np.int64)
    groups = np.arange(len(labels)) if groups is None else np.array(groups, np.int64)
    return assign_folds(labels, groups, fold_count, seed)


@kernel
def assign_folds(labels: IntArray, groups: IntArray, fold_count: int, seed: int) -> IntArray:
    """Assign each group in turn to the fold that has the fewest samples of its classes."""
    group_count, class_count = 0, 0
    for sample in range(len(labels)):
        group_count = max(group_count, groups[sample] + 1)
        class_count = max(class_count, labels[sample] + 1)
    group_labels = np.zeros((group_count, class_count), np.int64)
    group_sizes = np.zeros(group_count, np.int64)
    label_by_group = np.zeros(group_count, np.int64)
    class_sizes = np.zeros(class_count, np.int64)
    groups_per_class = np.zeros(class_count, np.int64)
    max_group_size = 0
    for sample in range(len(labels)):
        group, label = groups[sample], labels[sample]
        groups_per_class[label] += group_labels[group, label] == 0
        group_labels[group, label] += 1
        group_sizes[group] += 1
        label_by_group[group] = label
        class_sizes[label] += 1
        max_group_size = max(max_group_size, group_sizes[group])
    for label in range(class_count):
        if groups_per_class[label]:
            fold_count = min(fold_count, max(2, groups_per_class[label]))

    order = np.arange(group_count)
    shuffle_in_place(create_rng_state(seed), order)
    fold_labels = np.zeros((fold_count, class_count), np.int64)
    fold_sizes = np.zeros(fold_count, np.int64)
    fold_by_group = np.zeros(group_count, np.int64)
    # Large groups go first, so that small ones can still balance the folds.
    for size in range(max_group_size, 0, -1):
        for group in order:
            if group_sizes[group] != size:
                continue
            best, min_load, group_label = 0, np.inf, label_by_group[group]
            is_single_class = group_labels[group, group_label] == size
            for fold in range(fold_count):
                load = 0.0
                if is_single_class:
                    load = fold_labels[fold, group_label]
                else:
                    for label in range(class_count):
                        count = group_labels[group, label]
                        if count:
                            load += fold_labels[fold, label] * count / class_sizes[label]
                if load < min_load or (load == min_load and fold_sizes[fold] < fold_sizes[best]):
                    best, min_load = fold, load
            fold_by_group[group] = best
            fold_sizes[best] += size
            for label in range(class_count):
                fold_labels[best, label] += group_labels[group, label]
    folds = np.empty(len(labels), np.int64)
    for sample in range(len(labels)):
        folds[sample] = fold_by_group[groups[sample]]
    return folds
