"""The samples to call, their reference, and each feature's genes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from methylens.analyses.states.calls import MIN_SAMPLES
from methylens.analyses.states.config import StatesConfig
from methylens.annotation.genes import load_gene_names, match_genes
from methylens.cohort.gene_links import link_expression_rows
from methylens.cohort.loading import Cohort, load_cohort
from methylens.cohort.locus import load_covariates
from methylens.data.labels import get_labels
from methylens.data.matrix import Matrix
from methylens.data.pairing import pair_samples
from methylens.data.platforms import are_probe_ids, are_site_ids
from methylens.io.loading import load_expression, load_methylation
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples, parse_choice
from methylens.runtime.provenance import log_event, log_items

MIN_PAIRED_PATIENTS = 10


@dataclass(frozen=True, eq=False)
class StatesDataset:
    """`columns` and `reference_columns` index the samples of `betas` and `patient_ids`.

    `links` has feature, gene, row (of `betas`) and expression_row (or -1), and region if there is
    an annotation. Every feature has at least one link. `paired` is the cohort of the called samples
    that have expression and `covariates`.
    """

    betas: Matrix
    columns: IntArray
    reference_columns: IntArray
    patient_ids: IntArray
    links: pd.DataFrame
    paired: Cohort | None
    covariates: FloatArray


def load_dataset(config: StatesConfig) -> StatesDataset:
    """Read and validate every input of `config`."""
    options, has_expression = config.cohort, config.expression is not None
    betas = load_methylation(options.methylation, scale=options.scale, layer=options.layer)
    has_probes = are_probe_ids(betas.feature_names) or are_site_ids(betas.feature_names)
    cohort = load_cohort(
        options, betas=betas, require_annotation=has_probes and has_expression, group=config.group
    )
    is_called, is_reference = _partition_samples(cohort.betas, config)
    patient_count = len(np.unique(cohort.patient_ids[is_called]))
    if patient_count < MIN_SAMPLES:
        raise InputError(
            f"{betas.source} has {patient_count} patients outside the reference, and a mixture "
            f"needs at least {MIN_SAMPLES}. To compare small groups, use `methylens differential`."
        )
    paired: Cohort | None = None
    covariates: FloatArray = np.empty((0, 0))
    if config.expression is not None:
        expression = load_expression(config.expression, scale=config.expression_scale)
        paired = _pair_expression(cohort, is_called, expression)
        paired, covariates = load_covariates(paired, config.covariate)
    links = _link_features(cohort, paired.expression if paired else None, config, has_probes)
    columns, reference_columns = np.flatnonzero(is_called), np.flatnonzero(is_reference)
    return StatesDataset(
        cohort.betas, columns, reference_columns, cohort.patient_ids, links, paired, covariates
    )


def _partition_samples(betas: Matrix, config: StatesConfig) -> tuple[BoolArray, BoolArray]:
    """Return the masks of the samples to call and of the reference samples."""
    if config.group is None:
        return np.ones(betas.shape[1], bool), np.zeros(betas.shape[1], bool)
    labels = get_labels(betas.samples, config.group)
    levels = sorted(labels.dropna().unique())
    reference = parse_choice(str(config.reference), levels, f"{config.group!r} group")
    is_reference = labels.isin([reference]).to_numpy()
    return labels.notna().to_numpy() & ~is_reference, is_reference


def _pair_expression(cohort: Cohort, is_called: BoolArray, expression: Matrix) -> Cohort:
    # Pairing a single row finds the shared samples without copying the betas.
    header, expression = pair_samples(cohort.betas.take(np.arange(1), is_called), expression)
    paired = cohort.select_samples(cohort.betas.sample_names.isin(header.sample_names))
    if paired.patient_count < MIN_PAIRED_PATIENTS:
        raise InputError(
            f"{paired.patient_count} patients outside the reference are in both "
            f"{cohort.betas.source} and {expression.source}, and the test needs at least "
            f"{MIN_PAIRED_PATIENTS}. Check the sample names, or omit `expression`."
        )
    return replace(paired, expression=expression)


def _link_features(
    cohort: Cohort, expression: Matrix | None, config: StatesConfig, has_probes: bool
) -> pd.DataFrame:
    features, annotation = cohort.betas.feature_names, cohort.annotation
    table = pd.DataFrame({"feature": features, "row": np.arange(len(features))})
    names = load_gene_names(config.gene_info)
    if annotation is None:
        table = table.assign(gene=None if has_probes else features, expression_row=-1)
        if expression is not None:
            sources = (cohort.betas.source, expression.source)
            table["expression_row"] = match_genes(
                features, expression.feature_names, names, sources=sources
            )
            _check_matches(table, expression, cohort.betas.source)
        return table
    links = annotation.get_gene_links()[["probe", "gene", "region"]]
    links = links.assign(expression_row=-1)
    if expression is not None:
        rows, measured = link_expression_rows(expression, annotation, cohort.gene_models, names)
        measured = measured.assign(expression_row=rows["row"].reindex(measured["gene"]).to_numpy())
        unmeasured = links[~links["gene"].isin(rows["symbol"].dropna())]
        links = pd.concat([measured[links.columns], unmeasured])
    table = table.merge(links.rename(columns={"probe": "feature"}), how="left", on="feature")
    return table.assign(expression_row=table["expression_row"].fillna(-1).astype(np.int64))


def _check_matches(table: pd.DataFrame, expression: Matrix, source: str) -> None:
    unmatched = table["feature"][table["expression_row"] < 0]
    if len(unmatched) == len(table):
        raise InputError(
            f"No row of {source} ({format_examples(unmatched)}) is a gene of {expression.source} "
            f"({format_examples(expression.feature_names)}). For Entrez or Ensembl identifiers "
            "give `gene_info`; for probes, `annotation`."
        )
    log_event(
        "matched", expression.source, "genes with methylation", count=len(table) - len(unmatched)
    )
    log_items(
        "dropped", source, "genes without expression, which are called but not tested", unmatched
    )
