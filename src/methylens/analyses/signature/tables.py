"""The output tables of a signature."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from methylens.analyses.signature.config import SIGNATURE
from methylens.analyses.signature.dataset import SignatureDataset
from methylens.analyses.signature.model import SignatureModel
from methylens.analyses.signature.search import SearchResult, SelectedModel
from methylens.annotation.probes import ProbeAnnotation
from methylens.models.rules.ripper import describe_rules
from methylens.models.scaling import compute_observed_means
from methylens.models.votes import RuleModel
from methylens.runtime.arrays import IntArray
from methylens.runtime.parallel import Workers
from methylens.selection.rankers import Ranking
from methylens.selection.substitutes import find_substitutes
from methylens.stats.metrics import (
    compute_accuracy,
    compute_confusion_matrix,
    compute_mcc,
)
from methylens.validation.calibration import compute_reliability

CONFIDENCE_BINS = np.array([0, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 1])
MIN_SUBSTITUTE_R2 = 0.25

_CANDIDATE_COLUMNS = ["ranker", "classifier", "n_probes"]
_MAX_CORRELATION_COUNT, _MIN_SUBSTITUTE_POOL = 10_000_000, 1_000


def build_ranking_table(
    dataset: SignatureDataset, ranking: Ranking, threshold: float | None
) -> pd.DataFrame:
    table = pd.DataFrame({"probe": dataset.probes[ranking.order], "score": ranking.scores})
    table["rank"] = np.arange(1, len(table) + 1)
    return table if threshold is None else table.assign(above_cutoff=ranking.scores > threshold)


def build_signature_table(
    dataset: SignatureDataset,
    selection: SelectedModel,
    ranking: Ranking,
    annotation: ProbeAnnotation | None,
    workers: Workers,
) -> pd.DataFrame:
    rows = selection.probe_indices
    table = pd.DataFrame({"probe": dataset.probes[rows], "rank": np.arange(1, len(rows) + 1)})
    if annotation is not None:
        table["genes"] = annotation.get_genes(table["probe"]).to_numpy()
    x = dataset.values[rows].T
    by_class = (x[dataset.y == label] for label in range(len(dataset.classes)))
    means = np.array(
        [np.where(np.isnan(x).all(0), np.nan, compute_observed_means(x)) for x in by_class]
    )
    other_means = (np.nansum(means, axis=0) - means) / np.maximum((~np.isnan(means)).sum(0) - 1, 1)
    differences = np.nan_to_num(means - other_means)
    # With two classes both differences are equal in size; rounding always selects the first.
    marker_classes = np.abs(differences).round(5).argmax(0)
    table["marks"] = np.array(dataset.classes)[marker_classes]
    table["delta_beta"] = differences[marker_classes, np.arange(len(rows))]
    if selection.fold_probes:
        table["fold_share"] = np.mean([np.isin(rows, p) for p in selection.fold_probes], axis=0)
    if annotation is not None and annotation.has_positions:
        table = table.join(annotation.probes[["chrom", "position"]], on="probe")
    table = table.join(_list_substitutes(dataset, rows, ranking, workers))
    return table.join(pd.DataFrame(means.T, columns=[f"mean_{name}" for name in dataset.classes]))


def _list_substitutes(
    dataset: SignatureDataset, rows: IntArray, ranking: Ranking, workers: Workers
) -> pd.DataFrame:
    """Search the unselected probes; for a long signature, only the best-ranked of them."""
    pool_size = max(_MIN_SUBSTITUTE_POOL, _MAX_CORRELATION_COUNT // len(rows))
    pool = np.sort(ranking.order[~np.isin(ranking.order, rows)][:pool_size])
    substitutes, squares = find_substitutes(dataset.values, rows, pool, workers)
    is_listed = squares >= MIN_SUBSTITUTE_R2
    fields = {
        "substitutes": dataset.probes.to_numpy()[substitutes],
        "substitute_r2": np.char.mod("%.2f", squares),
    }
    return pd.DataFrame(
        {
            name: [";".join(items[mask]) for items, mask in zip(values, is_listed, strict=True)]
            for name, values in fields.items()
        }
    )


def build_curve_table(dataset: SignatureDataset, search: SearchResult) -> pd.DataFrame:
    counts = compute_confusion_matrix(dataset.y, search.predicted, len(dataset.classes))
    table = pd.DataFrame(search.candidates, columns=_CANDIDATE_COLUMNS)
    return table.assign(mcc=compute_mcc(counts), accuracy=compute_accuracy(counts))


def build_held_out_table(dataset: SignatureDataset, search: SearchResult) -> pd.DataFrame:
    selection, names = search.selections[SIGNATURE], np.array(dataset.classes)
    columns = {
        "sample": dataset.samples,
        "label": names[dataset.y],
        "predicted": names[selection.predicted],
        "probability": selection.probabilities[np.arange(len(dataset.y)), selection.predicted],
        "fold": search.folds + 1,
    }
    probabilities = pd.DataFrame(selection.probabilities, columns=list(dataset.classes))
    return pd.DataFrame(columns).join(probabilities.add_prefix("p_"))


def add_candidate_columns(scores: pd.DataFrame, search: SearchResult) -> pd.DataFrame:
    """Insert each model's ranker, classifier and size after the columns that identify it."""
    candidates = [search.selections[model].candidate for model in scores["model"]]
    columns = pd.DataFrame(candidates, columns=_CANDIDATE_COLUMNS)
    return pd.concat([scores.loc[:, :"model"], columns, scores.loc[:, "n_samples":]], axis=1)


def build_calibration_table(predictions: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For each cohort and bin of probability: the mean probability, and the accuracy."""
    cohort_tables = []
    for cohort, table in predictions.items():
        is_correct = (table["predicted"] == table["label"]).to_numpy()
        bins = compute_reliability(table["probability"].to_numpy(), is_correct, CONFIDENCE_BINS)
        columns = dict(zip(("n_samples", "probability", "accuracy"), bins, strict=True))
        cohort_tables.append(pd.DataFrame({"cohort": cohort, **columns})[bins[0] > 0])
    return pd.concat(cohort_tables, ignore_index=True)


def build_rule_table(
    model: SignatureModel | None, annotation: ProbeAnnotation | None
) -> pd.DataFrame | None:
    if model is None or not isinstance(model.classifier, RuleModel):
        return None
    names = list(model.probes)
    if annotation is not None:
        genes = annotation.get_genes(model.probes)
        names = [f"{probe} ({gene})" if gene else probe for probe, gene in genes.items()]
    rules = describe_rules(model.classifier.rules, names, model.classes)
    return pd.DataFrame(rules, columns=["conditions", "class", "covered", "wrong"])


def build_pair_table(
    dataset: SignatureDataset, ranking: Ranking, annotation: ProbeAnnotation | None
) -> pd.DataFrame | None:
    if ranking.pairs is None:
        return None
    parents, children = (dataset.probes[column] for column in ranking.pairs.T)
    table = pd.DataFrame({"probe": parents, "next_probe": children, "weight": ranking.pair_weights})
    if annotation is not None:
        table["genes"] = annotation.get_genes(parents).to_numpy()
        table["next_genes"] = annotation.get_genes(children).to_numpy()
    return table
