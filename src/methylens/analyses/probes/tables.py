"""The result tables, from confusion matrices and selected probes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import polars as pl
from scipy import special

from methylens.analyses.probes.dataset import OK, GeneDataset
from methylens.analyses.probes.labels import DOWN, UP
from methylens.analyses.probes.methods import Method
from methylens.analyses.probes.runner import GeneScores
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats import metrics
from methylens.stats.multiple_testing import SIGNIFICANT_Q
from methylens.validation.bootstrap import ConfidenceInterval
from methylens.validation.nested import PROTOCOLS

METRICS = ("mcc", "accuracy", "precision", "recall", "specificity")
WELL_PREDICTED_MCC, POORLY_PREDICTED_MCC = 0.6, 0.2
"""The paper's limits on MCC for well and poorly predicted genes."""
TOP_GENE_COUNT = 8
_NO_PROBE_REASONS = {
    "upstream-island": "no probe in an upstream island",
    "tss": "no probe near a TSS",
}


def compute_metrics(counts: IntArray) -> dict[str, FloatArray]:
    """Down is the positive class; precision is 0 if it is never predicted. No counts give NaN."""
    recalls = metrics.compute_recalls(counts)
    values = (
        metrics.compute_mcc(counts),
        metrics.compute_accuracy(counts),
        np.nan_to_num(metrics.compute_precisions(counts)[..., DOWN]),
        recalls[..., DOWN],
        recalls[..., UP],
    )
    scored = counts.any(axis=(-2, -1))
    return {n: np.where(scored, v, np.nan).round(6) for n, v in zip(METRICS, values, strict=True)}


def build_score_table(
    dataset: GeneDataset, gene_scores: GeneScores, methods: Sequence[Method], protocol: str
) -> pd.DataFrame:
    """Return a row per method and gene."""
    link_genes = dataset.link_genes
    chunks = []
    for index, method in enumerate(methods):
        links = _get_selected_links(gene_scores.ranks[index], link_genes)
        selected_links = pl.DataFrame(
            {"gene": link_genes[links], "probe": _get_probe_names(dataset, links)}
        )
        joined = selected_links.group_by("gene").agg(pl.col("probe").str.join(";"))
        selected = np.full(len(dataset.genes), None, object)
        selected[joined["gene"].to_numpy()] = joined["probe"].to_numpy()
        columns = {
            "gene": dataset.genes,
            "method": method.name,
            "protocol": protocol,
            "n_selected": np.bincount(link_genes[links], minlength=len(selected)),
            "selected": selected,
            **compute_metrics(gene_scores.counts[:, index, PROTOCOLS.index(protocol)]),
            "mcc_trans": compute_metrics(gene_scores.trans_counts[:, index])["mcc"],
        }
        chunks.append(pd.DataFrame(columns))
    return pd.concat(chunks, ignore_index=True)


def _get_probe_names(dataset: GeneDataset, links: IntArray) -> pl.Series:
    return pl.Series(list(dataset.links["probe"].array[links]), dtype=pl.String)


def _get_selected_links(ranks: IntArray, link_genes: IntArray) -> IntArray:
    links = np.flatnonzero(ranks)
    return links[np.lexsort([ranks[links], link_genes[links]])]


def build_gene_table(
    rows: pd.DataFrame,
    scores: pd.DataFrame,
    tests: pd.DataFrame,
    gene_scores: GeneScores,
    method: Method,
) -> pd.DataFrame:
    """Return every row of the expression matrix, by ascending p. `scores` are one method's."""
    scores = scores.set_index("gene")
    conditions = [scores["mcc"] > WELL_PREDICTED_MCC, scores["mcc"] < POORLY_PREDICTED_MCC]
    lists = np.select(conditions, ["well", "poorly"], "")
    scores["predicted"] = pd.Series(lists, scores.index).replace("", None)
    protocol = scores["protocol"].iloc[0]
    if protocol == "paper":
        nested_counts = gene_scores.counts[:, 0, PROTOCOLS.index("nested")]
        scores["mcc_nested"] = compute_metrics(nested_counts)["mcc"]
    table = rows[["status", "n_probes", "n_up", "n_down"]].join(scores).join(tests)
    trailing = [name for name in ("predicted", "mcc_nested", "method", "protocol") if name in table]
    table = table[[*table.columns.drop(trailing), *trailing]]
    table["n_selected"] = table["n_selected"].fillna(0).astype("int64")
    unscored = (table["status"] == OK) & table["mcc"].isna()
    table["status"] = table["status"].mask(unscored, _NO_PROBE_REASONS.get(method.selector, OK))
    if not rows["is_gene"].all():
        table["symbol"] = rows["symbol"]
    if (rows["input_name"] != rows.index).any():
        table["expression_row"] = rows["input_name"]
    keys = [table["n_probes"] == 0, -table["mcc"].fillna(0), table["p"].fillna(2)]
    return table.iloc[np.lexsort(keys)].rename_axis("gene").reset_index()


def build_probe_table(dataset: GeneDataset, gene_scores: GeneScores) -> pd.DataFrame:
    """Return the first method's probes, by gene and order of selection."""
    link_genes = dataset.link_genes
    selected_links = _get_selected_links(gene_scores.ranks[0], link_genes)
    links, correlation = dataset.links.iloc[selected_links], gene_scores.correlation[selected_links]
    table = links[["gene", "probe", "region", "island", "tss_distance"]].reset_index(drop=True)
    table = table.astype({"gene": str, "probe": str, "region": object, "island": object})
    table.insert(2, "rank", gene_scores.ranks[0, selected_links])
    table["sign"] = np.where(correlation > 0, "positive", "negative")
    table["correlation"] = correlation.astype(float).round(4)
    table["stability"] = gene_scores.stability[selected_links].astype(float).round(4)
    table["flipped"] = table["sign"] != table.groupby("gene")["sign"].transform("first")
    betas = dataset.betas.values[links["row"]]
    table["mean_beta"] = np.nanmean(betas, axis=1, dtype=float).round(5)
    return table


def build_comparison_table(
    scores: pd.DataFrame, gene_scores: GeneScores, shuffled_counts: IntArray, protocol: str
) -> pd.DataFrame:
    """Return each method's means over the genes that it scored.

    A control that ran on a sample of the genes is estimated as the mean MCC of all genes plus the
    mean paired difference, which is far less noisy than the sample's own mean.
    """
    names = pd.Index(scores["method"].unique(), name="method")
    by_method = scores.dropna(subset="mcc").groupby("method")
    table = by_method[list(METRICS)].mean().reindex(names)
    table.insert(0, "protocol", protocol)
    table.insert(1, "genes", by_method.size().reindex(names, fill_value=0))
    table.insert(2, "median_probes", by_method["n_selected"].median())

    def compute_mcc(counts: IntArray) -> pd.DataFrame:
        return pd.DataFrame(compute_metrics(counts)["mcc"], columns=names)

    index = PROTOCOLS.index(protocol)
    other, mcc = PROTOCOLS[1 - index], compute_mcc(gene_scores.counts[:, :, index])
    table["mcc_shuffled"] = compute_mcc(shuffled_counts[:, :, index]).mean()
    table["mcc_trans"] = table["mcc"] + (compute_mcc(gene_scores.trans_counts) - mcc).mean()
    other_mcc = compute_mcc(gene_scores.counts[:, :, 1 - index])
    table[f"mcc_{other}"] = table["mcc"] + (other_mcc - mcc).mean()
    table[f"mcc_{other}_shuffled"] = compute_mcc(shuffled_counts[:, :, 1 - index]).mean()
    return table.round(6).reset_index()


def compute_mean_interval(mcc: pd.Series) -> ConfidenceInterval:
    """Return the 95% t interval of the mean MCC over genes."""
    margin = special.stdtrit(mcc.count() - 1, 0.975) * mcc.sem()
    return ConfidenceInterval(max(mcc.mean() - margin, -1), min(mcc.mean() + margin, 1))


def build_region_table(
    dataset: GeneDataset, probes: pd.DataFrame, genes: pd.DataFrame
) -> pd.DataFrame:
    """Count the sensitive genes' probes and selected probes, by region and island relation."""
    sensitive = genes.loc[genes["q"] < SIGNIFICANT_Q, "gene"]
    candidate_links = dataset.links[dataset.links["gene"].isin(sensitive)]
    selected_links = probes[probes["gene"].isin(sensitive)]
    chunks = []
    for column in ("region", "island"):
        counts = {"probes": candidate_links[column].astype(object).value_counts()}
        for sign in ("negative", "positive"):
            values = selected_links.loc[selected_links["sign"] == sign, column]
            counts[f"chosen_{sign}"] = values.value_counts()
        chunk = pd.DataFrame(counts).fillna(0).astype("int64").sort_index().rename_axis("place")
        chunks.append(chunk.reset_index().assign(kind=column)[["kind", "place", *counts]])
    return pd.concat(chunks, ignore_index=True)


def build_top_gene_points(dataset: GeneDataset, genes: pd.DataFrame) -> pd.DataFrame:
    """Return each sample's log fold change and beta at the first selected probe, for top genes."""
    chunks = []
    for gene, selected in genes.dropna(subset="mcc")[["gene", "selected"]].values[:TOP_GENE_COUNT]:
        index, probe = dataset.genes.get_loc(gene), selected.split(";")[0]
        columns = {
            "beta": dataset.betas.values[dataset.betas.feature_names.get_loc(probe)],
            "change": dataset.log_fold_changes[index],
            "label": dataset.labels[index],
        }
        chunks.append(pd.DataFrame(columns).assign(gene=gene, probe=probe).dropna())
    return pd.concat(chunks, ignore_index=True)
