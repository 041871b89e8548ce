"""The result's tables."""

import numpy as np
import pandas as pd

from methylens.analyses.states.calls import HYPER, HYPO, MISSING_STATE, STATE_NAMES, StateCalls
from methylens.analyses.states.dataset import StatesDataset
from methylens.runtime.arrays import Array
from methylens.stats.metrics import divide_safely
from methylens.stats.multiple_testing import SIGNIFICANT_Q, benjamini_hochberg

SILENCED, ACTIVATED, CONCORDANT = "silenced", "activated", "concordant"
MAX_MAP_ROWS, MAX_EXAMPLES = 50, 6


def build_state_table(dataset: StatesDataset, states: Array) -> pd.DataFrame:
    """Return features x samples of nullable integers, in order of name."""
    features = dataset.betas.feature_names
    order = features.argsort()
    columns = [pd.arrays.IntegerArray(x, x == MISSING_STATE) for x in states[order].T.copy()]
    samples = dataset.betas.sample_names[dataset.columns]
    index = features[order].rename("feature")
    return pd.DataFrame(dict(zip(samples, columns, strict=True)), index, copy=False)


def build_sample_table(dataset: StatesDataset, states: Array) -> pd.DataFrame:
    """Return the fraction of each sample's called features that are in each aberrant state."""
    counts = (states != MISSING_STATE).sum(axis=0)
    table = pd.DataFrame({"sample": dataset.betas.sample_names[dataset.columns]})
    for code in (HYPER, HYPO):
        table[f"{STATE_NAMES[code]}_fraction"] = divide_safely((states == code).sum(axis=0), counts)
    return table


def build_feature_table(
    links: pd.DataFrame, calls: StateCalls, tests: pd.DataFrame
) -> pd.DataFrame:
    """Return one row per link, in order of p, under the index of `links`.

    If both aberrant states were tested, the row has the stronger, with a Bonferroni correction.
    """
    best = tests.assign(
        p=(tests["p"] * tests["link"].map(tests["link"].value_counts())).clip(upper=1)
    )
    best = best.sort_values("p", kind="stable").drop_duplicates("link").set_index("link")
    best["q"] = benjamini_hochberg(best["p"].to_numpy())
    table = links[["feature", "gene"]].join(calls.summary.iloc[links["row"]].set_axis(links.index))
    table = table.join(best[["expression_log_fc", "p", "q", "state", "partial_correlation"]])
    if "region" in links:
        table["region"] = links["region"]
    return table.sort_values(["p", "feature", "gene"])


def build_gene_table(features: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    """Return each tested gene's strongest state, with p corrected for its number of tests."""
    leads = tests.dropna(subset="gene_p").set_index("link")
    rows, is_hyper = features.loc[leads.index], leads["state"] == STATE_NAMES[HYPER]
    table = rows[["gene", "feature"]].assign(
        state=leads["state"],
        prevalence=rows["hyper_prevalence"].where(is_hyper, rows["hypo_prevalence"]),
        expression_log_fc=leads["expression_log_fc"],
        p=leads["gene_p"],
        q=benjamini_hochberg(leads["gene_p"].to_numpy()),
    )
    is_lower = leads["partial_correlation"] < 0
    effects = np.select(
        [is_hyper & is_lower, ~is_hyper & ~is_lower], [SILENCED, ACTIVATED], CONCORDANT
    )
    table["effect"] = pd.Series(effects, table.index).where(table["q"] < SIGNIFICANT_Q)
    return table.sort_values(["p", "gene"])


def select_mapped_features(features: pd.DataFrame, genes: pd.DataFrame | None) -> pd.DataFrame:
    """Return the silenced genes or, without expression, the most variable hypermethylation."""
    if genes is not None:
        return genes[genes["effect"] == SILENCED][:MAX_MAP_ROWS]
    prevalence = features["hyper_prevalence"]
    variance = prevalence * (1 - prevalence) * features["hyper_delta_beta"] ** 2
    rows = features.loc[variance[variance > 0].nlargest(20 * MAX_MAP_ROWS).index]
    rows = rows.drop_duplicates("feature")
    return rows[~rows["gene"].fillna(rows["feature"]).duplicated()][:MAX_MAP_ROWS]


def build_example_table(dataset: StatesDataset, states: Array, links: pd.DataFrame) -> pd.DataFrame:
    """Return each sample's beta, state and expression for the first `links`."""
    samples, tables = dataset.betas.sample_names, []
    columns = np.concatenate([dataset.columns, dataset.reference_columns])
    for link in links[:MAX_EXAMPLES].itertuples():
        names = [STATE_NAMES.get(code) for code in states[link.row].tolist()]
        table = pd.DataFrame({"beta": dataset.betas.values[link.row, columns]}, samples[columns])
        table["state"] = names + ["reference"] * len(dataset.reference_columns)
        if dataset.paired and (expression := dataset.paired.expression):
            values = expression.values[link.expression_row]
            table["expression"] = pd.Series(values, expression.sample_names)
        tables.append(table.assign(label=format_label(link.feature, link.gene)))
    return pd.concat(tables) if tables else pd.DataFrame()


def format_label(feature: str, gene: str | None) -> str:
    """Return `GENE (probe)`, or the one name that there is."""
    return feature if pd.isna(gene) or gene == feature else f"{gene} ({feature})"
