"""Evaluating a model in blocks of terms, so that terms x genes is never held in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from methylens.analyses.function.dataset import FunctionDataset
from methylens.analyses.function.scorers import Scorer
from methylens.models.linear.batched_logistic import fit_batched_logistic
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.parallel import Workers, split_range
from methylens.runtime.seeds import create_rng
from methylens.stats.profiles import standardize_rows
from methylens.stats.term_ranks import rank_members

BLOCK_TERMS = 256
BLEND_TERMS, BLEND_NEGATIVES = 256, 100


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Held-out results for each term. `ranks` and `blended_ranks` have one for each member."""

    auc: FloatArray
    auprc: FloatArray
    ranks: FloatArray
    auc_plus_naive: FloatArray
    blended_ranks: FloatArray


def evaluate_scorer(
    scorer: Scorer, dataset: FunctionDataset, workers: Workers, *, blend: bool = False
) -> Evaluation:
    """With `blend`, also score the model added to `naive`; otherwise those results are NaN."""
    shared = {
        "prior": np.log1p(dataset.term_counts),
        "blend_weights": _fit_blend_weights(scorer, dataset, workers) if blend else None,
    }
    return Evaluation(*map_term_blocks(_evaluate_block, scorer, dataset, workers, shared))


def map_term_blocks(
    task: Callable[..., tuple[Array, ...]],
    scorer: Scorer,
    dataset: FunctionDataset,
    workers: Workers,
    options: dict[str, Any],
) -> list[Array]:
    """Call `task(scores, members, **options)` on each block of terms; concatenate its outputs."""
    terms = np.arange(len(dataset.terms))
    blocks = [terms[block] for block in split_range(len(terms), BLOCK_TERMS)]
    shared = {"task": partial(task, **options), "score": scorer.score, "members": dataset.members}
    outputs = workers.map(
        _score_block, blocks, label="Scoring terms", shared=shared | scorer.inputs
    )
    return [np.concatenate(arrays) for arrays in zip(*outputs, strict=True)]


def _score_block(
    terms: IntArray,
    task: Callable[..., tuple[Array, ...]],
    score: Callable[..., FloatArray],
    members: sparse.csr_array,
    **inputs: Any,
) -> tuple[Array, ...]:
    members = members[terms]
    return task(score(terms, members, **inputs), members)


def _evaluate_block(
    scores: FloatArray,
    members: sparse.csr_array,
    prior: FloatArray,
    blend_weights: FloatArray | None,
) -> tuple[Array, ...]:
    term_ranks = rank_members(scores, members)
    if blend_weights is None:
        return *term_ranks, term_ranks.auc * np.nan, term_ranks.ranks * np.nan
    blended = rank_members(standardize_rows(scores) * blend_weights + prior, members)
    return *term_ranks, blended.auc, blended.ranks


def _fit_blend_weights(scorer: Scorer, dataset: FunctionDataset, workers: Workers) -> FloatArray:
    """Return each gene's weight of the model's score, relative to log(1 + number of terms).

    It is one number for all terms, fitted by logistic regression on the other folds' genes.
    """
    terms = np.unique(np.linspace(0, len(dataset.terms) - 1, BLEND_TERMS).astype(int))
    blocks = [terms[block] for block in split_range(len(terms), BLEND_TERMS // 4)]
    shared = {"score": scorer.score, "members": dataset.members, "seed": dataset.seed}
    outputs = workers.map(
        _sample_pairs, blocks, label="Blending with naive", shared=shared | scorer.inputs
    )
    genes, scores, is_member = map(np.concatenate, zip(*outputs, strict=True))
    x = np.column_stack([np.log1p(dataset.term_counts[genes]), scores])
    x -= x.mean(0)
    weights = []
    for fold in range(dataset.folds.max() + 1):
        train_mask = dataset.folds[genes] != fold
        positives = sparse.csr_array(is_member[None, train_mask])
        naive_weight, model_weight, _ = fit_batched_logistic(x[train_mask], positives)[0]
        weights.append(max(model_weight, 0) / max(naive_weight, 1e-3))
    return np.array(weights, np.float32)[dataset.folds]


def _sample_pairs(
    terms: IntArray,
    score: Callable[..., FloatArray],
    members: sparse.csr_array,
    seed: int,
    **inputs: Any,
) -> tuple[Array, ...]:
    """Return the gene, score and label of each term's members and of sampled non-members."""
    scores = standardize_rows(score(terms, members[terms], **inputs))
    is_member = members[terms].toarray() > 0
    draws = create_rng(seed, "blend", terms[0]).random(is_member.shape, np.float32)
    term, gene = np.nonzero(is_member | (draws < BLEND_NEGATIVES / members.shape[1]))
    return gene, scores[term, gene], is_member[term, gene]
