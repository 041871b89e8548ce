"""The non-members most likely to belong to each term, with their estimated precision."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from methylens.analyses.function.dataset import FunctionDataset
from methylens.analyses.function.evaluation import map_term_blocks
from methylens.analyses.function.scorers import Scorer
from methylens.models.linear.logistic_regression import fit_logistic_regression
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.parallel import Workers
from methylens.stats.profiles import standardize_rows
from methylens.stats.term_ranks import find_top_columns, rank_members

RANK_CUTOFFS = (10, 100, 1000)
MIN_SHORTLIST = 30
"""Precision is fitted on at least this many of each term's top non-members."""


class Shortlists(NamedTuple):
    """Each term's top non-members, and each member's rank and score.

    Scores are in standard deviations, and -inf for a genomic neighbour of a member of the term.
    """

    top_genes: IntArray
    top_scores: FloatArray
    ranks: FloatArray
    member_scores: FloatArray


def build_shortlists(
    scorer: Scorer,
    dataset: FunctionDataset,
    neighbors: sparse.csr_array,
    count: int,
    workers: Workers,
) -> Shortlists:
    length = min(max(count, MIN_SHORTLIST), len(dataset.genes))
    options = {"neighbors": neighbors[: dataset.annotated_count], "length": length}
    return Shortlists(*map_term_blocks(_shortlist_block, scorer, dataset, workers, options))


def _shortlist_block(
    scores: FloatArray, members: sparse.csr_array, neighbors: sparse.csr_array, length: int
) -> Shortlists:
    ranks = rank_members(standardize_rows(scores), members).ranks
    # Members are masked by the same rule, so that precision is fitted on eligible genes only.
    scores[(members @ neighbors).nonzero()] = -np.inf
    member_scores = scores[members.nonzero()]
    scores[members.nonzero()] = -np.inf
    top_genes = find_top_columns(scores, length)
    return Shortlists(top_genes, np.take_along_axis(scores, top_genes, 1), ranks, member_scores)


def build_candidate_table(
    shortlists: Shortlists, dataset: FunctionDataset, terms: pd.DataFrame, count: int
) -> pd.DataFrame:
    """Return a row for each of a term's `count` candidates, by decreasing estimated precision."""
    term, rank = np.nonzero(np.isfinite(shortlists.top_scores[:, :count]))
    gene = shortlists.top_genes[term, rank]
    table = pd.DataFrame(
        {
            "term": terms["term"].to_numpy()[term],
            "name": terms["name"].to_numpy()[term],
            "gene": dataset.genes[gene],
            "rank": rank + 1,
            "score": shortlists.top_scores[term, rank],
            "precision": _estimate_precision(shortlists, dataset)[term, rank],
            "term_auc": terms["auc"].to_numpy()[term],
            "gene_terms": dataset.term_counts[gene].astype(np.int64),
        }
    )
    return table.sort_values("precision", ascending=False, kind="stable", ignore_index=True)


def _estimate_precision(shortlists: Shortlists, dataset: FunctionDataset) -> FloatArray:
    """For each rank of each shortlist, the probability that a held-out gene there is a member.

    One logistic model is fitted to the top of all terms' held-out rankings. Its features are a
    gene's score and rank, and the counts of other members within `RANK_CUTOFFS`.
    """
    top_scores, member_scores = shortlists.top_scores, shortlists.member_scores
    term_count, length = top_scores.shape
    member_terms = dataset.members.nonzero()[0]
    is_within = shortlists.ranks[:, None] <= np.array(RANK_CUTOFFS)
    counts = np.column_stack([np.bincount(member_terms, mask, term_count) for mask in is_within.T])
    member_ranks = (top_scores[member_terms] > member_scores[:, None]).sum(axis=1)
    positives = _build_features(member_ranks, member_scores, counts[member_terms] - is_within)
    positives = positives[(member_ranks < length) & np.isfinite(member_scores)]
    is_listed = np.isfinite(top_scores)
    term, rank = np.nonzero(is_listed)
    shortlisted = _build_features(rank, top_scores[is_listed], counts[term])
    # An unannotated gene is unlabelled, not negative.
    negatives = shortlisted[shortlists.top_genes[is_listed] < dataset.annotated_count]
    precision = np.zeros(top_scores.shape)
    if len(positives) and len(negatives):
        x = np.concatenate([positives, negatives])
        model = fit_logistic_regression(x, np.repeat([1, 0], [len(positives), len(negatives)]), 1.0)
        precision[is_listed] = expit(model.predict_log_odds(shortlisted))
    return np.minimum.accumulate(precision, axis=1)


def _build_features(ranks: IntArray, scores: FloatArray, member_counts: FloatArray) -> FloatArray:
    return np.column_stack([np.log1p(ranks), np.arcsinh(scores), np.log(member_counts + 0.5)])
