"""The mean or median of each gene's probes, in each sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from methylens.data.matrix import Matrix
from methylens.preprocess.collapse_rules import CollapseRule, ProbeLayout
from methylens.preprocess.streaming import BetaSource
from methylens.runtime.arrays import FloatArray, IntArray, SharedRows
from methylens.runtime.errors import InputError
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import Workers, split_range
from methylens.stats.group_summaries import compute_group_means, compute_group_medians

_BLOCK_VALUES, _BLOCK_GENES = 1 << 17, 256


@dataclass(frozen=True, eq=False)
class ProbeGroups:
    """Gene `g`, in order of name, has the matrix rows `rows[offsets[g] : offsets[g + 1]]`."""

    genes: pd.Index
    offsets: IntArray
    rows: IntArray
    use_median: bool

    @classmethod
    def from_pairs(cls, pairs: pd.DataFrame, probes: pd.Index, summary: str) -> Self:
        """`pairs` (probe, gene) is sorted by probe, which fixes the order of summation."""
        codes, genes = pd.factorize(pairs["gene"], sort=True)
        rows = probes.get_indexer(pairs["probe"])[np.argsort(codes, kind="stable")]
        offsets = np.append(0, np.cumsum(np.bincount(codes)))
        return cls(pd.Index(genes, dtype=object, name="gene"), offsets, rows, summary == "median")

    @property
    def sizes(self) -> IntArray:
        return np.diff(self.offsets)

    def collapse_samples(self, values: FloatArray) -> FloatArray:
        """Return genes x samples for a block of samples x probes."""
        blocks = [
            self.summarize_rows(values.take(self.get_rows(genes), axis=1).T, genes)
            for genes in split_range(len(self.genes), _BLOCK_GENES)
        ]
        return np.concatenate(blocks)

    def get_rows(self, genes: slice) -> IntArray:
        return self.rows[self.offsets[genes.start] : self.offsets[genes.stop]]

    def summarize_rows(self, values: FloatArray, genes: slice) -> FloatArray:
        """Return `genes` x samples, where `values` holds the rows `get_rows(genes)`."""
        offsets = self.offsets[genes.start : genes.stop + 1] - self.offsets[genes.start]
        summarize = compute_group_medians if self.use_median else compute_group_means
        return summarize(np.ascontiguousarray(values), offsets)


def group_probes(layout: ProbeLayout, rule: CollapseRule, matrix: Matrix) -> ProbeGroups:
    pairs = layout.select_pairs(rule)
    if pairs.empty:
        raise InputError(
            f"No probe of {matrix.source} lies in the region {rule} of any gene of "
            f"{layout.annotation.source}. Widen `region`, `cut` or `bed`, and check that the "
            "annotation names genes and that every file is on one genome build."
        )
    return ProbeGroups.from_pairs(pairs, matrix.feature_names, rule.summary)


def iterate_collapsed_blocks(
    betas: BetaSource, groups: ProbeGroups, workers: Workers
) -> Iterator[FloatArray]:
    """Yield genes x samples for successive blocks of samples."""
    if betas.store is not None:
        yield from betas.reduce_blocks(groups.collapse_samples, workers)
        return
    blocks = split_range(len(groups.genes), max(1, _BLOCK_VALUES // len(betas.samples)))
    shared = {"groups": groups, "betas": SharedRows(betas.head.values)}
    yield np.vstack(workers.map(_collapse_genes, blocks, label="Collapsing probes", shared=shared))


def join_column_blocks(blocks: Iterator[FloatArray], shape: tuple[int, int]) -> FloatArray:
    """Copy `blocks` side by side into one array, holding one block at a time."""
    description = f"A matrix of {shape[0]:,} x {shape[1]:,} values"
    check_available_memory(4 * shape[0] * shape[1], description, "Use fewer samples.")
    values, start = np.empty(shape, np.float32), 0
    for block in blocks:
        values[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return values


def _collapse_genes(genes: slice, groups: ProbeGroups, betas: SharedRows) -> FloatArray:
    return groups.summarize_rows(betas.take(groups.get_rows(genes)), genes)
