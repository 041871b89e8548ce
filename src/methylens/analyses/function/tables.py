"""The tables that summarise the models."""

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.analyses.function.dataset import FunctionDataset
from methylens.analyses.function.evaluation import Evaluation
from methylens.analyses.function.scorers import NAIVE
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.validation.bootstrap import compute_bootstrap_interval

ALL_TERMS = "all"
RESAMPLE_COUNT = 400
CROSS_VALIDATION_FACTOR = 2**0.5
"""Each of two members raises the other's held-out score, which doubles the variance of the AUC
under the null. Resampling the scores cannot see that, so the intervals are widened by this."""


def build_term_table(
    terms: pd.DataFrame, evaluations: dict[str, Evaluation], term_aucs: dict[str, pd.Series]
) -> pd.DataFrame:
    """`auc`, `auprc` and `auc_plus_naive` are the first model's."""
    first = next(iter(evaluations.values()))
    columns = {
        "auc": first.auc,
        "auc_naive": evaluations[NAIVE].auc,
        "auc_plus_naive": first.auc_plus_naive,
        "auprc": first.auprc,
        "library": terms["library"],
        "root": terms["root"],
    }
    columns |= {f"auc_{model}": evaluation.auc for model, evaluation in evaluations.items()}
    columns |= {f"auprc_{model}": evaluation.auprc for model, evaluation in evaluations.items()}
    table = terms[["term", "name", "size"]].assign(**columns, **term_aucs)
    return table.sort_values("auc", ascending=False, kind="stable", ignore_index=True)


def build_model_table(
    terms: pd.DataFrame,
    evaluations: dict[str, Evaluation],
    dataset: FunctionDataset,
    neighbors: sparse.csr_array,
) -> pd.DataFrame:
    """Return means over all terms, and over each GO root or other library, with their CIs."""
    roots = terms["root"].where(terms["root"] != "", terms["library"])
    masks = {ALL_TERMS: np.ones(len(terms), bool)}
    if roots.nunique() > 1:
        masks |= {root: (roots == root).to_numpy() for root in sorted(roots.unique())}
    table = pd.DataFrame(
        {
            "model": model,
            "root": root,
            "terms": mask.sum(),
            "auc": evaluation.auc[mask].mean(),
            "auprc": evaluation.auprc[mask].mean(),
            "auc_naive": evaluations[NAIVE].auc[mask].mean(),
            "auc_plus_naive": evaluation.auc_plus_naive[mask].mean(),
        }
        for root, mask in masks.items()
        for model, evaluation in evaluations.items()
    )
    table["added_to_naive"] = table["auc_plus_naive"] - table["auc_naive"]
    # Rank differences give the paired interval of the gain.
    ranks = [evaluation.ranks for evaluation in evaluations.values()]
    ranks += [item.blended_ranks - evaluations[NAIVE].ranks for item in evaluations.values()]
    offsets = _bootstrap_offsets(
        np.array(ranks), np.array(list(masks.values())), dataset, neighbors
    )
    for column, bounds in zip(("auc", "added_to_naive"), np.split(offsets, 2, axis=2), strict=True):
        interval = table[column].to_numpy() + bounds.reshape(2, -1)
        table[f"{column}_low"], table[f"{column}_high"] = interval
    return table.assign(auc_low=table["auc_low"].clip(0), auc_high=table["auc_high"].clip(upper=1))


def _bootstrap_offsets(
    ranks: FloatArray, term_masks: BoolArray, dataset: FunctionDataset, neighbors: sparse.csr_array
) -> FloatArray:
    """Return CI bounds minus the macro-AUC, as (low, high) x `term_masks` x rows of `ranks`.

    Genes are resampled, and neighbours together, since terms overlap and are not independent.
    """
    from scipy.sparse.csgraph import connected_components

    members, gene_count = dataset.members, dataset.annotated_count
    sizes = np.diff(members.indptr)
    # A term's AUC is a constant minus its members' mean rank over its number of non-members.
    values = np.vstack([-ranks / np.repeat(gene_count - sizes, sizes), np.ones(members.nnz)])
    structure = (members.indices, members.indptr)
    stacked = sparse.vstack([sparse.csr_array((row, *structure), members.shape) for row in values])
    totals = stacked.sum(axis=1).reshape(len(values), -1)
    means = totals[:-1] / sizes

    def compute_offsets(genes: IntArray) -> FloatArray:
        sums = (stacked @ np.bincount(genes, minlength=gene_count)).reshape(len(values), -1)
        weights = term_masks * (sums[-1] > 0)
        with np.errstate(invalid="ignore"):
            return weights @ (sums[:-1] / sums[-1].clip(1) - means).T / weights.sum(1)[:, None]

    loci = connected_components(neighbors[:gene_count][:, :gene_count], directed=False)[1]
    interval = compute_bootstrap_interval(
        compute_offsets, loci, seed=dataset.seed, resample_count=RESAMPLE_COUNT
    )
    return np.array(interval) * CROSS_VALIDATION_FACTOR


def build_correlation_table(terms: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    """Return Pearson correlations, over terms, of the AUCs with each other and with term size."""
    names = [f"auc_{model}" for model in models]
    excluded = (*names, "auc_plus_naive", "auc_methylation", "auc_combined")
    names += [name for name in terms if name.startswith("auc_") and name not in excluded]
    table = terms[[*names, "size"]].rename(columns=lambda name: name.removeprefix("auc_"))
    return table.corr().rename_axis("scores")


def build_gene_table(dataset: FunctionDataset, evaluation: Evaluation) -> pd.DataFrame:
    """`accuracy` is the fraction of annotated genes that a gene outranks, over its terms."""
    counts, gene_count = dataset.term_counts, dataset.annotated_count
    percentiles = (gene_count - evaluation.ranks) / (gene_count - 1)
    totals = np.bincount(dataset.members.indices, percentiles, len(counts))
    return pd.DataFrame(
        {
            "gene": dataset.genes,
            "n_terms": counts.astype(np.int64),
            "accuracy": totals / np.where(counts > 0, counts, np.nan),
            "mean_beta": dataset.betas.mean(axis=1),
        }
    )
