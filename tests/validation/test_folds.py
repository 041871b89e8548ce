import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from methylens.validation.folds import create_stratified_folds
from methylens.validation.nested import concatenate_folds, cross_validate

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.lists(st.integers(2, 40), min_size=2, max_size=5), st.integers(2, 10))
def test_folds_are_stratified(seed, sizes, fold_count):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    folds = create_stratified_folds(labels, fold_count, seed)
    assert folds.max() + 1 == min(fold_count, *sizes)
    for label in range(len(sizes)):
        assert np.ptp(np.bincount(folds[labels == label], minlength=folds.max() + 1)) <= 1
    assert np.array_equal(folds, create_stratified_folds(labels.max() - labels, fold_count, seed))


@given(SEEDS)
def test_a_patient_stays_in_one_fold_and_every_sample_is_tested_once(seed):
    rng = np.random.default_rng(seed)
    labels, patients = np.arange(60) % 2, rng.integers(0, 30, 60)
    folds = create_stratified_folds(labels, 5, seed, patients)

    def get_test_indices(split):
        assert not set(patients[split.train]) & set(patients[split.test])
        return split.test

    assert list(concatenate_folds(folds, cross_validate(get_test_indices, folds))) == list(
        range(60)
    )
