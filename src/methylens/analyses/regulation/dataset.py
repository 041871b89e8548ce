"""The training data: the features and labels of the differentially expressed rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.analyses.regulation.config import RegulationConfig
from methylens.analyses.regulation.expression import compute_expression_changes
from methylens.analyses.regulation.inputs import RegulationInputs
from methylens.analyses.regulation.labels import DOWN, UP, label_rows
from methylens.features.sequence import LENGTH_INPUT
from methylens.features.table import FeatureTable
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_event, log_items

MIN_GENES_PER_CLASS, MIN_GENES_WITHOUT_WARNING = 5, 30
COPIES_PER_THREAD = 5


@dataclass(frozen=True)
class RegulationDataset:
    """`y` is 1 for up. Rows that share a gene or a probe have equal `group_ids`."""

    table: FeatureTable
    labels: pd.DataFrame
    y: IntArray
    group_ids: IntArray
    expression_test: str


def build_dataset(
    inputs: RegulationInputs, config: RegulationConfig, workers: Workers
) -> RegulationDataset:
    """Label the rows, and compute the features of those that any input has data for."""
    rows, max_q, min_log_fc = (
        inputs.list_rows(config.level),
        config.labels.max_q,
        config.labels.min_log_fc,
    )
    changes = compute_expression_changes(
        config.labels, config.study, inputs.sample_metadata, inputs.patient_ids, workers
    )
    labels = label_rows(
        rows, changes, inputs.gene_models, inputs.gene_names, max_q=max_q, min_log_fc=min_log_fc
    )
    rule = f"q < {max_q:g} and |log2 fold change| > {min_log_fc:g} in {changes.source}"
    rows = rows.loc[labels.index]
    _check_class_sizes(rows["gene"], labels["label"], f"annotated genes have {rule}")
    table, layout = inputs.build_features(rows, workers)
    observed = table.find_observed_rows()
    has_data = np.any([observed[key] for key in observed if key != LENGTH_INPUT], axis=0)
    source, dropped = inputs.annotation.source, table.rows["gene"][~has_data].unique()
    log_items("dropped", source, "labelled genes with no probe or other data", dropped)
    table, labels = table.take_rows(has_data), labels[has_data].reset_index(drop=True)
    count = _check_class_sizes(table.rows["gene"], labels["label"], f"genes have probes and {rule}")
    if count < MIN_GENES_WITHOUT_WARNING:
        log_event("warning", "the labels", f"one class has {count} genes, so scores are imprecise")
    if (fraction := (layout.probe_counts[has_data] == 0).mean()) > 0.5:
        log_event("warning", source, f"{fraction:.0%} of the labelled genes have no measured probe")
    size = table.values.nbytes * COPIES_PER_THREAD * workers.thread_count
    check_available_memory(size, "The model search", "Lower `threads`, or set `level` to gene.")
    y = (labels["label"] == UP).to_numpy(np.int64)
    group_ids = pd.factorize(layout.find_linked_groups()[has_data])[0]
    return RegulationDataset(table, labels, y, group_ids, changes.test)


def _check_class_sizes(genes: pd.Series, labels: pd.Series, description: str) -> int:
    """Return the number of genes in the smaller class."""
    up, down = (genes[labels == label].nunique() for label in (UP, DOWN))
    if min(up, down) < MIN_GENES_PER_CLASS:
        raise InputError(
            f"Too few {description}: {up:,} up and {down:,} down, where training needs "
            f"{MIN_GENES_PER_CLASS} of each. Check `contrast` and the gene names, raise `max_q`, "
            "or lower `min_log_fc`."
        )
    return min(up, down)
