import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from methylens.validation.nested import create_inner_splits, select_per_fold


@given(st.integers(0, 10**6), st.integers(3, 6))
def test_a_folds_selection_sees_each_other_sample_once_and_no_fit_to_its_own(seed, fold_count):
    folds = np.random.default_rng(seed).permutation(np.arange(40) % fold_count)
    splits = create_inner_splits(folds)
    # Candidate k's score says whether fold k was in the training set.
    scores = [
        np.tile(np.isin(np.arange(fold_count), folds[split.train])[:, None], len(split.test))
        for split in splits
    ]
    inputs = select_per_fold(lambda *args: args, folds, splits, scores, np.arange(40))
    for fold, (was_trained_on, indices) in enumerate(inputs):
        assert not was_trained_on[fold].any()
        assert not was_trained_on[folds[indices], np.arange(len(indices))].any()
        assert sorted(indices) == list(np.flatnonzero(folds != fold))
