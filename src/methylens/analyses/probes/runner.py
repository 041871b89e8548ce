"""Scoring many genes: blocks of work for the parallel map, and their joined results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from methylens.analyses.probes.dataset import GeneDataset
from methylens.analyses.probes.gene import GeneData, assign_outer_folds, permute_patients
from methylens.analyses.probes.linear_block import score_linear_genes
from methylens.analyses.probes.methods import Method
from methylens.analyses.probes.scoring import MethodEvaluator
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray, SharedRows
from methylens.runtime.parallel import Workers
from methylens.runtime.seeds import derive_seed
from methylens.stats.correlation import correlate_rows
from methylens.validation.nested import PROTOCOLS

COST_PER_BLOCK = 1_000_000
"""In probes x samples of `linear`: about a tenth of a second."""


class GeneJob(NamedTuple):
    """One gene to score under some protocols, with its own or with permuted samples.

    The first `trans_method_count` methods are also scored on the gene's distant probes.
    """

    gene: int
    protocols: tuple[str, ...]
    is_shuffled: bool = False
    trans_method_count: int = 0


@dataclass(frozen=True, eq=False)
class GeneScores:
    """`counts` is jobs x methods x `PROTOCOLS` x 2 x 2 confusion matrices, 0 where not scored.

    `trans_counts` has those from distant probes, under the protocol of the selections.
    The other arrays have a column per probe of each job, and are filled if selections were
    requested. `ranks` has a row per method: the order of selection on all samples from 1, or 0.
    `stability` is the first method's.
    """

    counts: IntArray
    trans_counts: IntArray
    ranks: IntArray
    stability: FloatArray
    correlation: FloatArray


def score_genes(
    dataset: GeneDataset,
    jobs: Sequence[GeneJob],
    methods: Sequence[Method],
    *,
    seed: int,
    workers: Workers,
    label: str,
    selection_protocol: str | None = None,
    trans_rows: IntArray | None = None,
) -> GeneScores:
    """Run every method on every job, and record the selections of `selection_protocol`."""
    genes = np.array([job.gene for job in jobs], np.int64)
    sample_count = len(dataset.patient_ids)
    cost = sum(method.cost for method in methods) * sample_count
    if any(method.selector != "linear" for method in methods):
        cost *= max(1, sample_count // 100)
    block_indices = np.cumsum(cost * (dataset.probe_counts[genes] + 10)) // COST_PER_BLOCK
    edges = [0, *np.flatnonzero(np.diff(block_indices)) + 1, len(jobs)]
    rows = dataset.links["row"].to_numpy()
    columns = [rows, dataset.in_upstream_island, dataset.near_tss]
    shared = {
        "betas": SharedRows(dataset.betas.values),
        "log_fold_changes": SharedRows(dataset.log_fold_changes),
        "labels": SharedRows(dataset.labels),
        "links": np.stack([*columns, np.full_like(rows, -1) if trans_rows is None else trans_rows]),
        "starts": dataset.starts,
        "patient_ids": dataset.patient_ids,
        "seeds": np.array([derive_seed(seed, "gene", name) for name in dataset.genes]),
        "methods": tuple(methods),
        "selection_protocol": selection_protocol,
    }
    blocks = [jobs[start:stop] for start, stop in pairwise(edges)]
    outputs = workers.map(_score_block, blocks, label=label, shared=shared)
    return GeneScores(
        np.concatenate([output.counts for output in outputs]),
        np.concatenate([output.trans_counts for output in outputs]),
        np.concatenate([output.ranks for output in outputs], axis=1),
        np.concatenate([output.stability for output in outputs]),
        np.concatenate([output.correlation for output in outputs]),
    )


class _Block(NamedTuple):
    """The inputs of a block of jobs. Job j has the links from `offsets[j]` to `offsets[j + 1]`."""

    offsets: IntArray
    betas: FloatArray
    trans_betas: FloatArray
    has_trans: BoolArray
    in_upstream_island: BoolArray
    near_tss: BoolArray
    targets: FloatArray
    labels: IntArray
    patient_ids: IntArray
    seeds: IntArray


def _score_block(
    jobs: Sequence[GeneJob],
    *,
    betas: SharedRows,
    log_fold_changes: SharedRows,
    labels: SharedRows,
    links: IntArray,
    starts: IntArray,
    patient_ids: IntArray,
    seeds: IntArray,
    methods: Sequence[Method],
    selection_protocol: str | None,
) -> GeneScores:
    genes = np.array([job.gene for job in jobs], np.int64)
    probe_counts = starts[genes + 1] - starts[genes]
    offsets = np.append(0, np.cumsum(probe_counts))
    link_indices = np.arange(offsets[-1]) + np.repeat(starts[genes] - offsets[:-1], probe_counts)
    rows, in_upstream_island, near_tss, trans_rows = links[:, link_indices]
    block = _Block(
        offsets=offsets,
        betas=betas.take(rows),
        trans_betas=betas.take(trans_rows.clip(0)),
        has_trans=trans_rows[offsets[:-1]] >= 0,
        in_upstream_island=in_upstream_island > 0,
        near_tss=near_tss > 0,
        targets=log_fold_changes.take(genes),
        labels=labels.take(genes).astype(np.int64),
        patient_ids=patient_ids,
        seeds=seeds[genes],
    )
    scores = GeneScores(
        counts=np.zeros((len(jobs), len(methods), len(PROTOCOLS), 2, 2), np.int32),
        trans_counts=np.zeros((len(jobs), len(methods), 2, 2), np.int32),
        ranks=np.zeros((len(methods), len(rows)), np.int32),
        stability=np.zeros(len(rows), np.float32),
        correlation=np.zeros(len(rows), np.float32),
    )
    is_fused = np.array([job.protocols == ("nested",) for job in jobs], bool)
    is_fused &= [method.name for method in methods] == ["linear"]
    if is_fused.any():
        _score_fused(block, is_fused, scores)
    for index in np.flatnonzero(~is_fused).tolist():
        _score_job(block, index, jobs[index], methods, selection_protocol, scores)
    return scores


def _score_fused(block: _Block, job_mask: BoolArray, scores: GeneScores) -> None:
    data = (block.offsets, block.targets, block.labels, block.patient_ids, block.seeds)
    outputs = (scores.ranks[0], scores.stability, scores.correlation)
    counts = score_linear_genes(job_mask, block.betas, *data, *outputs)
    scores.counts[:, 0, PROTOCOLS.index("nested")] = counts
    no_outputs = (outputs[0][:0], outputs[1][:0], outputs[2][:0])
    counts = score_linear_genes(job_mask & block.has_trans, block.trans_betas, *data, *no_outputs)
    scores.trans_counts[:, 0] = counts


def _score_job(
    block: _Block,
    index: int,
    job: GeneJob,
    methods: Sequence[Method],
    selection_protocol: str | None,
    scores: GeneScores,
) -> None:
    probes, seed = slice(*block.offsets[index : index + 2]), int(block.seeds[index])
    samples = np.flatnonzero(~np.isnan(block.targets[index]))
    groups, y, columns = block.patient_ids[samples], block.labels[index, samples], samples
    if job.is_shuffled:
        seed = derive_seed(seed, "shuffle", 1)
        columns = samples[permute_patients(groups, seed >> 1)]
    gene = GeneData(
        betas=block.betas[probes].take(columns, axis=1),
        log_fold_changes=block.targets[index, samples],
        labels=y,
        patient_ids=groups,
        folds=assign_outer_folds(y, groups, seed),
        in_upstream_island=block.in_upstream_island[probes],
        near_tss=block.near_tss[probes],
        seed=seed,
    )
    trans_gene = replace(gene, betas=block.trans_betas[probes].take(samples, axis=1))
    for method_index, method in enumerate(methods):
        evaluator = MethodEvaluator(method, gene)
        if not evaluator.is_applicable():
            continue
        for protocol in job.protocols:
            confusion = evaluator.compute_confusion(protocol)
            scores.counts[index, method_index, PROTOCOLS.index(protocol)] = confusion
        if selection_protocol is None:
            continue
        selected = evaluator.select_final(selection_protocol)
        scores.ranks[method_index, probes.start + selected] = np.arange(1, len(selected) + 1)
        if method_index == 0:
            scores.stability[probes] = evaluator.compute_stability()
            arguments = (gene.betas, gene.log_fold_changes, np.ones(len(y), bool))
            scores.correlation[probes] = correlate_rows(*arguments)
        if method_index < job.trans_method_count and block.has_trans[index]:
            confusion = MethodEvaluator(method, trans_gene).compute_confusion(selection_protocol)
            scores.trans_counts[index, method_index] = confusion
