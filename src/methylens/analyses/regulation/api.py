"""`methylens.predict_regulation` and `methylens.regulation_features`."""

from os import PathLike
from typing import Any, Unpack

import pandas as pd

from methylens.analyses.regulation import tables
from methylens.analyses.regulation.config import FeatureConfig, RegulationConfig
from methylens.analyses.regulation.contributions import cluster_features, group_features
from methylens.analyses.regulation.dataset import RegulationDataset, build_dataset
from methylens.analyses.regulation.grid import Grid, build_grid
from methylens.analyses.regulation.inputs import load_inputs
from methylens.analyses.regulation.labels import predict_directions
from methylens.analyses.regulation.model import build_model
from methylens.analyses.regulation.paper import run_paper_protocol, score_splits
from methylens.analyses.regulation.result import RegulationResult
from methylens.analyses.regulation.search import create_outer_folds, run_search
from methylens.analyses.regulation.tables import BASELINE, MODEL
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import ProbeFilters
from methylens.config.tracks import TrackSources
from methylens.config.types import Contrast, Names, Scheduler, Source, Sources
from methylens.features.methylation import BASELINE_FEATURE
from methylens.runtime.arrays import IntArray
from methylens.runtime.parallel import Workers


@document_parameters(RegulationConfig)
def predict_regulation(
    methylation: Source,
    expression: Source,
    *,
    samples: Sources | None = None,
    group: str | None = None,
    contrast: Contrast | None = None,
    pair: str | None = None,
    patient: str | None = None,
    covariate: Names | None = None,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    genome: str | PathLike[str] | None = None,
    histone: TrackSources = None,
    conservation: TrackSources = None,
    gene_info: Source | None = None,
    level: str = "gene",
    max_q: float = 0.05,
    min_log_fc: float = 1.0,
    count_test: str = "deseq2",
    grid: str | None = None,
    selector: Names | None = None,
    classifier: Names | None = None,
    protocol: str = "nested",
    scale: str | None = None,
    layer: str | None = None,
    expression_scale: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> RegulationResult:
    """Predict whether each gene that differs between groups A and B is up or down in A.

    `histone` and `conservation` also take a mapping from each name to its file or files.

    Returns
    -------
    RegulationResult
        Held-out predictions and scores, which account for model selection, and the fitted model.
    """
    config = RegulationConfig.from_keywords(locals())
    with start_run("regulation", config) as context:
        return run_regulation(config, context)


@document_parameters(FeatureConfig)
def regulation_features(
    methylation: Source, *, level: str = "gene", **options: Any
) -> pd.DataFrame:
    """Compute the features of every gene or transcript, without expression or a model.

    Parameters
    ----------
    **options
        The options of `predict_regulation` for the samples, annotation, tracks and resources.

    Returns
    -------
    pandas.DataFrame
        gene, transcript if there are gene models, and one column per feature.
    """
    config = FeatureConfig.from_keywords({"methylation": methylation, "level": level, **options})
    if unknown := options.keys() - config.to_keywords().keys():
        raise TypeError(f"regulation_features() got an unexpected keyword {min(unknown)!r}")
    workers = Workers(config.run.threads, config.run.scheduler)
    inputs = load_inputs(config.study, workers)
    return inputs.build_features(inputs.list_rows(config.level), workers)[0].to_frame()


def run_regulation(config: RegulationConfig, context: RunContext) -> RegulationResult:
    seed, workers = context.seed, context.workers
    grid = build_grid(config.grid == "full", config.selector, config.classifier)
    inputs = load_inputs(config.study, workers)
    dataset = build_dataset(inputs, config, workers)
    table, labels, y = dataset.table, dataset.labels, dataset.y
    folds = create_outer_folds(y, dataset.group_ids, seed)
    groups = {(BASELINE, BASELINE): table.get_column_indices([BASELINE_FEATURE])}
    groups |= group_features(table.columns)
    search = run_search(table, y, folds, grid, [*groups.values()], seed=seed, workers=workers)
    paper_scores = _score_paper_splits(dataset, folds, grid, config, context)

    alone = dict(zip(groups, search.held_out.alone, strict=True))
    probabilities = {MODEL: search.held_out.probability, BASELINE: alone[BASELINE, BASELINE]}
    scores = tables.build_score_table(y, dataset.group_ids, probabilities, seed)
    probabilities |= {name: row for (grouping, name), row in alone.items() if grouping == "family"}
    return RegulationResult(
        model=build_model(search.pipeline, table, inputs, config, scores["auc"].iloc[0]),
        run=context.finish(
            expression_test=dataset.expression_test,
            n_samples=inputs.sample_count,
            n_features=len(table.columns),
        ),
        predictions=table.rows.assign(
            label=labels["label"],
            probability=probabilities[MODEL],
            predicted=predict_directions(probabilities[MODEL]),
            baseline=probabilities[BASELINE],
            log_fc=labels["log_fc"],
            q=labels["q"],
            fold=folds + 1,
        ),
        scores=scores,
        grid=pd.concat(
            [search.inner_scores.assign(protocol="nested"), paper_scores], ignore_index=True
        ),
        contributions=tables.build_contribution_table(y, groups, search),
        selected=tables.build_selected_table(table, y, search),
        clusters=cluster_features(table, search.pipeline.reduction.columns),
        features=table.to_frame(label=labels["label"]),
        curves={name: tables.compute_roc_curve(y, row) for name, row in probabilities.items()},
    )


def _score_paper_splits(
    dataset: RegulationDataset,
    folds: IntArray,
    grid: Grid,
    config: RegulationConfig,
    context: RunContext,
) -> pd.DataFrame | None:
    table, y, seed, workers = dataset.table, dataset.y, context.seed, context.workers
    if config.protocol == "paper":
        return run_paper_protocol(table, y, grid, seed=seed, workers=workers)
    if config.grid == "full":
        return score_splits(table, y, folds, grid, seed=seed, workers=workers).assign(
            protocol="nested"
        )
    return None
