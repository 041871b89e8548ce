"""Guilt by association: a gene's mean Pearson correlation with a term's other genes."""

import numpy as np
from scipy import sparse

from methylens.runtime.arrays import FloatArray, IntArray


def score_leave_one_out(members: sparse.csr_array, profiles: FloatArray) -> FloatArray:
    """Return terms x genes. `members` covers the first rows of the normalized `profiles`.

    Each term has two or more members. A mean of correlations is one dot product with the mean
    profile, so no genes x genes matrix is allocated.
    """
    sizes = np.diff(members.indptr).astype(np.float32)
    scores = (members @ profiles[: members.shape[1]] / sizes[:, None]) @ profiles.T
    term, gene = members.nonzero()
    scores[term, gene] = (scores[term, gene] * sizes[term] - 1) / (sizes[term] - 1)
    return scores


def score_across_folds(
    members: sparse.csr_array, profiles: FloatArray, folds: IntArray
) -> FloatArray:
    """As `score_leave_one_out`, but average only over the members in other folds."""
    annotated_count = members.shape[1]
    scores = np.empty((members.shape[0], len(profiles)), np.float32)
    for fold in range(folds.max() + 1):
        training = members.multiply(folds[:annotated_count] != fold).tocsr()
        means = training @ profiles[:annotated_count] / training.sum(axis=1).clip(1)[:, None]
        scores[:, folds == fold] = means @ profiles[folds == fold].T
    return scores
