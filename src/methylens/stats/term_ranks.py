"""Ranking metrics for many terms, each with a few members among many genes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel


class TermRanks(NamedTuple):
    """Each term's ROC AUC and average precision, and each member's midrank (1 is best)."""

    auc: FloatArray
    auprc: FloatArray
    ranks: FloatArray


def rank_members(scores: FloatArray, members: sparse.csr_array) -> TermRanks:
    """`scores` is terms x genes. Only the first genes, which `members` covers, are compared."""
    offsets, genes = members.indptr.astype(np.int64), members.indices.astype(np.int64)
    scores = np.ascontiguousarray(scores, np.float32)
    return TermRanks(*_rank_members(scores, offsets, genes, members.shape[1]))


@kernel
def _rank_members(
    scores: FloatArray, offsets: IntArray, genes: IntArray, gene_count: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    auc, auprc = np.full(len(scores), np.nan), np.full(len(scores), np.nan)
    ranks = np.empty(len(genes))
    for term in range(len(scores)):
        start, size = offsets[term], offsets[term + 1] - offsets[term]
        member_scores = np.empty(size, np.float32)
        for index in range(size):
            member_scores[index] = scores[term, genes[start + index]]
        rank_sum, precision_sum = 0.0, 0.0
        for index, score in enumerate(member_scores):
            greater, greater_or_equal = _count_greater(scores[term, :gene_count], score)
            ranks[start + index] = (greater + 1 + greater_or_equal) / 2
            rank_sum += ranks[start + index]
            precision_sum += _count_greater(member_scores, score)[1] / greater_or_equal
        if 0 < size < gene_count:
            auc[term] = 1 - (rank_sum - size * (size + 1) / 2) / size / (gene_count - size)
            auprc[term] = precision_sum / size
    return auc, auprc, ranks


@kernel
def _count_greater(scores: FloatArray, threshold: float) -> tuple[int, int]:
    """Count scores > and >= `threshold`. For a few thresholds this is faster than sorting."""
    greater, greater_or_equal = np.int32(0), np.int32(0)
    for index in range(len(scores)):
        greater = np.int32(greater + np.int32(scores[index] > threshold))
        greater_or_equal = np.int32(greater_or_equal + np.int32(scores[index] >= threshold))
    return int(greater), int(greater_or_equal)


@kernel
def find_top_columns(scores: FloatArray, count: int) -> IntArray:
    """Return the columns of each row's `count` highest scores, descending; ties keep order."""
    top = np.zeros((len(scores), count), np.int64)
    for row in range(len(scores)):
        length, minimum = 0, np.float32(-np.inf)
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score > minimum or length < count:
                length = min(length + 1, count)
                index = length - 1
                while index > 0 and scores[row, top[row, index - 1]] < score:
                    top[row, index] = top[row, index - 1]
                    index -= 1
                top[row, index] = column
                minimum = scores[row, top[row, length - 1]]
    return top
