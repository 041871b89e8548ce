"""The input of every model: the genes, their terms and their folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.analyses.function.config import FunctionConfig
from methylens.annotation.gene_sets import GeneSets, resolve_symbols
from methylens.data.matrix import Matrix
from methylens.enrichment.universe import restrict_gene_sets
from methylens.models.linear.term_kernel import LANDMARK_COUNT
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.memory import check_available_memory
from methylens.runtime.provenance import log_event, log_items
from methylens.runtime.seeds import create_rng, derive_seed
from methylens.stats.profiles import View, split_rows
from methylens.validation.folds import create_stratified_folds

FOLD_COUNT = 5
MIN_GENES, MIN_SAMPLES, MIN_MEMBERS = 30, 5, 5
MAX_MISSING_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class FunctionDataset:
    """`members` is terms x annotated genes. Those come first in `genes`, `views` and `folds`.

    `terms` gives the index of each row of `members` in the run's term table.
    """

    genes: pd.Index
    views: tuple[View, ...]
    members: sparse.csr_array
    terms: IntArray
    folds: IntArray
    seed: int
    is_grouped: bool = False
    """Whether the folds keep groups of genes together. If so, `gba` follows the folds too."""
    landmark_count: int = LANDMARK_COUNT
    """The size of the `kernel` model's Nystrom approximation."""

    @property
    def annotated_count(self) -> int:
        return int(self.members.shape[1])

    @property
    def betas(self) -> FloatArray:
        return self.views[0].values

    @property
    def term_counts(self) -> FloatArray:
        """Each gene's number of terms."""
        return np.bincount(self.members.indices, minlength=len(self.genes)).astype(np.float32)

    def select_genes(self, keep_mask: BoolArray, *views: View) -> Self | None:
        """Restrict to the annotated genes in `keep_mask`, which are the rows of `views`.

        Terms with too few remaining members are dropped. Returns None if too little remains.
        """
        rows = np.flatnonzero(keep_mask)
        members = self.members[:, rows]
        sizes = np.diff(members.indptr)
        min_size = min(MIN_MEMBERS, np.diff(self.members.indptr).min())
        term_mask = (sizes >= min_size) & (sizes < len(rows))
        if len(rows) < MIN_GENES or not term_mask.any():
            return None
        return replace(
            self,
            genes=self.genes[rows],
            views=views or (View(self.betas[rows]),),
            members=members[term_mask],
            terms=self.terms[term_mask],
            folds=self.folds[rows],
        )

    def replace_betas(self, values: FloatArray, rows: IntArray) -> Self | None:
        """Use `values`, in which annotated gene `g` is row `rows[g]`, or -1 if it is absent."""
        keep_mask = (rows >= 0) & find_usable_rows(values)[rows]
        return self.select_genes(keep_mask, View(impute_rows(values, rows[keep_mask])))

    def group_folds(self, groups: IntArray) -> Self:
        """Reassign the folds so that each of `groups` lies within one."""
        labels, seed = np.zeros(len(groups), np.int64), derive_seed(self.seed, "groups")
        folds = create_stratified_folds(labels, FOLD_COUNT, seed, groups)
        return replace(self, folds=folds, is_grouped=True)


def find_usable_rows(values: FloatArray) -> BoolArray:
    """Mark the rows that vary and are observed in most samples."""
    masks = []
    for block in (values[rows] for rows in split_rows(values)):
        varies = np.fmax.reduce(block, axis=1) > np.fmin.reduce(block, axis=1)
        masks.append(varies & (np.isnan(block).mean(axis=1) <= MAX_MISSING_FRACTION))
    return np.concatenate(masks)


def impute_rows(values: FloatArray, rows: IntArray) -> FloatArray:
    """Return a copy of the usable `rows`, with each missing value replaced by its row's mean."""
    imputed = values.take(rows, axis=0)
    for block in (imputed[rows] for rows in split_rows(imputed)):
        if (missing_mask := np.isnan(block)).any():
            np.copyto(block, np.nanmean(block, axis=1, keepdims=True), where=missing_mask)
    return imputed


def build_dataset(
    matrix: Matrix, sets: GeneSets, config: FunctionConfig
) -> tuple[FunctionDataset, pd.DataFrame]:
    """Match a matrix of genes to `sets`. Returns the dataset and its term table."""
    (gene_count, sample_count), source = matrix.shape, matrix.source
    if sample_count < MIN_SAMPLES:
        raise InputError(
            f"{source} has {sample_count} samples to use, and correlations between genes require "
            f"at least {MIN_SAMPLES}. Pool several studies with methylens compendium."
        )
    task = f"Predicting function from {gene_count:,} genes x {sample_count:,} samples"
    check_available_memory(14 * gene_count * sample_count, task, "List fewer in `samples`.")
    rows, symbols = _select_unique_genes(matrix, sets)
    members = restrict_gene_sets(sets, symbols)
    is_annotated = members.sum(axis=0) > 0
    if is_annotated.sum() < MIN_GENES:
        raise InputError(
            f"Only {is_annotated.sum()} genes of {source} ({format_examples(symbols)}) are in a "
            f"gene set, and at least {MIN_GENES} are required. Give more genes or a larger "
            "library; `gene_info` matches old symbols and other identifiers."
        )
    sizes, size_range = np.diff(members.indptr), f"{config.min_size} to {config.max_size}"
    is_scored = (sizes >= config.min_size) & (sizes <= min(config.max_size, is_annotated.sum() - 1))
    if not is_scored.any():
        raise InputError(
            f"No gene set has {size_range} of the genes of {source}, and not all of them; the "
            f"sets have {sizes.min()} to {sizes.max()}. Change `min_size` or `max_size`."
        )
    log_event(
        "matched", "the gene sets", f"terms with {size_range} genes", count=int(is_scored.sum())
    )
    rows = np.concatenate([rows[is_annotated], rows[~is_annotated]])
    # The folds are independent of the terms, so a gene's terms cannot leak into its scores.
    rng = create_rng(config.run.seed, "folds")
    folds = [rng.permutation(mask.sum()) % FOLD_COUNT for mask in (is_annotated, ~is_annotated)]
    members = members[is_scored][:, np.flatnonzero(is_annotated)]
    dataset = FunctionDataset(
        genes=matrix.feature_names[rows],
        views=(View(impute_rows(matrix.values, rows)),),
        members=members.astype(np.float32).sorted_indices(),
        terms=np.arange(is_scored.sum()),
        folds=np.concatenate(folds),
        seed=config.run.seed,
    )
    return dataset, sets.terms[is_scored].assign(size=sizes[is_scored]).reset_index(drop=True)


def _select_unique_genes(matrix: Matrix, sets: GeneSets) -> tuple[IntArray, pd.Index]:
    """Return the usable rows in order of name, and their current symbols."""
    names, source = matrix.feature_names, matrix.source
    is_usable = find_usable_rows(matrix.values)
    unusable = sorted(names[~is_usable])
    log_items("dropped", source, "genes that are constant or mostly missing", unusable)
    if not is_usable.any():
        raise InputError(f"Every gene of {source} is constant or mostly missing. Check the file.")
    rows = np.flatnonzero(is_usable)[names[is_usable].argsort()]
    symbols = pd.Index(resolve_symbols(names[rows], sets.names, source), dtype=object)
    # A gene that is present under two names would predict itself.
    current_first = np.argsort(symbols != names[rows], kind="stable")
    is_alias = np.empty(len(rows), bool)
    is_alias[current_first] = symbols.str.upper()[current_first].duplicated()
    log_items("dropped", source, "aliases of other genes", names[rows[is_alias]])
    return rows[~is_alias], symbols[~is_alias]
