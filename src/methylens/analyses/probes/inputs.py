"""Loading the paired cohort of `probes`, and linking its probes to genes."""

from dataclasses import replace

import pandas as pd

from methylens.analyses.probes.config import ProbesConfig
from methylens.analyses.probes.dataset import check_cohort_size
from methylens.analyses.probes.labels import load_log_expression
from methylens.annotation.genes import GeneNames
from methylens.cohort.gene_links import attach_probe_rows, link_expression_rows, link_window
from methylens.cohort.loading import Cohort, load_cohort
from methylens.cohort.locus import load_covariates
from methylens.data.labels import get_column
from methylens.preprocess.batch import remove_batch
from methylens.runtime.arrays import FloatArray


def load_paired_cohort(config: ProbesConfig) -> tuple[Cohort, FloatArray]:
    """Return the cohort, with any batch effect removed from its expression, and the covariates."""
    expression, batch = load_log_expression(config.labels), config.labels.batch
    cohort = load_cohort(config.cohort, require_annotation=True, expression=expression)
    check_cohort_size(cohort, expression.source)
    if config.plot_color is not None:
        get_column(cohort.sample_metadata, config.plot_color)
    if batch is not None:
        assert cohort.expression is not None
        cohort = replace(cohort, expression=remove_batch(cohort.expression, batch))
    return load_covariates(cohort, config.covariate)


def link_probes(
    cohort: Cohort, names: GeneNames, window: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the expression rows, and their links to the probes that vary."""
    expression, annotation, models = cohort.expression, cohort.annotation, cohort.gene_models
    assert expression is not None and annotation is not None
    if window is not None and models is not None:
        rows, links = link_window(expression, annotation, models, names, window)
    else:
        rows, links = link_expression_rows(expression, annotation, models, names)
    links, linked_genes = attach_probe_rows(links, cohort)
    return rows.assign(has_probes=rows.index.isin(linked_genes)), links
