"""Labels: which rows are up and which are down."""

import numpy as np
import pandas as pd

from methylens.analyses.regulation.expression import ExpressionChanges
from methylens.annotation.gene_models import GeneModels
from methylens.annotation.genes import GeneNames, match_genes
from methylens.runtime.arrays import Array, FloatArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items
from methylens.stats.multiple_testing import combine_by_simes

UP, DOWN = "up", "down"
_VERSION = r"\.\d+(_\d+)?$"


def predict_directions(probability: FloatArray) -> Array:
    """Return the more probable label, or None at a `probability` of up of exactly 0.5."""
    return np.array([DOWN, None, UP])[1 + np.sign(probability - 0.5).astype(int)]


def label_rows(
    rows: pd.DataFrame,
    changes: ExpressionChanges,
    models: GeneModels | None,
    names: GeneNames,
    *,
    max_q: float,
    min_log_fc: float,
) -> pd.DataFrame:
    """log_fc, q and label of the `rows` whose expression changed, with the index of `rows`."""
    column, by_transcript = _detect_name_column(rows, changes, models, names)
    input_names = changes.names[column]
    if by_transcript and models is not None:
        input_names, row_keys = _get_transcript_keys(input_names, rows, models)
    else:
        unique_names = pd.Index(input_names[input_names != ""].unique())
        genes = pd.Index(rows["gene"].unique())
        indices = match_genes(
            genes, unique_names, names, sources=("the annotation", changes.source)
        )
        row_keys = rows["gene"].map(
            pd.Series(unique_names[indices[indices >= 0]], genes[indices >= 0])
        )
    is_matched = input_names.isin(row_keys.dropna())
    if not is_matched.any():
        raise InputError(
            f"No row of {changes.source} ({format_examples(input_names)}) names an annotated "
            f"gene ({format_examples(rows['gene'].unique())}). For Ensembl or Entrez identifiers, "
            "give `gene_info`; for transcripts, give `gene_models` that lists them."
        )
    log_event("matched", changes.source, f"rows that name an annotated gene: {is_matched.sum():,}")
    unmatched = changes.names[column][~is_matched]
    hint = "" if names.has_gene_info else " (`gene_info` would match old symbols)"
    log_items("dropped", changes.source, f"rows that name no annotated gene{hint}", unmatched)
    combined = combine_changes(changes.table[is_matched], input_names[is_matched])
    labels = combined.reindex(row_keys).set_axis(rows.index)
    labels = labels[(labels["q"] < max_q) & (labels["log_fc"].abs() > min_log_fc)]
    return labels.assign(label=np.where(labels["log_fc"] > 0, UP, DOWN))


def combine_changes(table: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """One row a key: the geometric mean of the fold changes, and Simes' combination of q.

    Where one of several transcripts has no reads in a group, 1 is added to the counts of all.
    """
    table = table.assign(key=keys).dropna(subset="log_fc").sort_values("log_fc")
    key_ids, names = pd.factorize(table["key"], sort=True)
    log_fc = table["log_fc"]
    if "count_a" in table:
        has_zero = (
            ((table["count_a"] == 0) | (table["count_b"] == 0)).groupby(key_ids).transform("any")
        )
        padded_log_fc = np.log2((table["count_a"] + 1) / (table["count_b"] + 1))
        log_fc = log_fc.mask(has_zero & table["key"].duplicated(keep=False), padded_log_fc)
    q = combine_by_simes(table["q"].to_numpy(float), key_ids, len(names))
    return pd.DataFrame({"log_fc": log_fc.groupby(key_ids).mean().to_numpy(), "q": q}, names)


def _detect_name_column(
    rows: pd.DataFrame, changes: ExpressionChanges, models: GeneModels | None, names: GeneNames
) -> tuple[str, bool]:
    """The column that names the most genes or transcripts, and whether it names transcripts."""
    genes = pd.Index(rows["gene"].unique()).str.upper()
    match_counts = {}
    for column, input_names in changes.names.items():
        if models is not None:
            is_transcript = _strip_versions(input_names).isin(
                _strip_versions(models.transcripts["transcript"])
            )
            match_counts[str(column), True] = is_transcript.sum()
        upper = input_names.str.upper().str.replace(_VERSION, "", regex=True)
        symbols = upper.map(lambda name: names.symbols.get(name, name)).str.upper()
        # A few genes have their transcript's name, so a tie goes to genes.
        match_counts[str(column), False] = symbols.str.partition("|")[0].isin(genes).sum() + 0.5
    return max(match_counts, key=match_counts.__getitem__)


def _get_transcript_keys(
    input_names: pd.Series, rows: pd.DataFrame, models: GeneModels
) -> tuple[pd.Series, pd.Series]:
    """The key of each named transcript and of each row. A gene's row takes all its transcripts."""
    input_names = _strip_versions(input_names)
    if len(rows) == len(models.transcripts):
        return input_names, _strip_versions(rows["transcript"])
    genes = models.transcripts["gene"].set_axis(_strip_versions(models.transcripts["transcript"]))
    return input_names.map(genes[~genes.index.duplicated()]), rows["gene"]


def _strip_versions(names: pd.Series) -> pd.Series:
    return names.str.replace(_VERSION, "", regex=True)
