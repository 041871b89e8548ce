"""`find_signature`: the few probes that discriminate classes (Pan et al. 2019)."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from methylens.analyses.signature import tables
from methylens.analyses.signature.config import (
    AUTO,
    COMPACT,
    SIGNATURE,
    CallConfig,
    SignatureConfig,
)
from methylens.analyses.signature.dataset import SignatureDataset, build_dataset
from methylens.analyses.signature.external import (
    LabelledCohort,
    build_test_cohort,
    load_test_betas,
    restrict_to_shared_probes,
)
from methylens.analyses.signature.grid import SearchGrid, build_grid
from methylens.analyses.signature.model import SignatureModel
from methylens.analyses.signature.reference import build_class_reference
from methylens.analyses.signature.result import SignatureResult
from methylens.analyses.signature.scoring import (
    HELD_OUT,
    PAPER,
    TEST,
    CohortPredictions,
    build_score_tables,
)
from methylens.analyses.signature.search import run_search
from methylens.analyses.signature.training import fit_models
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.genes import load_gene_names
from methylens.annotation.probes import ProbeAnnotation
from methylens.cohort.loading import load_cohort
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import GeneSetConfig, ProbeFilters
from methylens.config.types import Names, Scheduler, Source, Sources
from methylens.enrichment.overrepresentation import (
    DEFAULT_TEST_CONFIG,
    Enrichment,
    EnrichmentTestConfig,
    enrich_probes,
)
from methylens.enrichment.universe import Universe, build_probe_universe
from methylens.preprocess.batch import raise_if_label_was_kept
from methylens.runtime.provenance import log_event
from methylens.runtime.seeds import create_rng
from methylens.selection.rankers import estimate_importance_threshold
from methylens.stats.metrics import compute_confusion_matrix, compute_mcc

HEAT_MAP_PROBE_COUNT, MIN_ENRICHED_PROBES = 60, 50


@document_parameters(SignatureConfig)
def find_signature(
    methylation: Source,
    *,
    samples: Sources | None = None,
    label: str,
    classes: Names | None = None,
    probes: Source | Iterable[str] | None = None,
    patient: str | None = None,
    ranker: str = AUTO,
    classifier: str = AUTO,
    max_probes: int | None = None,
    step: int | None = None,
    folds: int | None = None,
    shuffles: int | None = None,
    protocol: str = "nested",
    test: Source | None = None,
    test_samples: Sources | None = None,
    test_label: str | None = None,
    test_scale: str | None = None,
    test_layer: str | None = None,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    sets: Any = None,
    ontology: Source | None = None,
    gene_info: Source | None = None,
    scale: str | None = None,
    layer: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> SignatureResult:
    """Find the probes that discriminate the classes of column `label`, and train a model on them.

    The size, and whatever is left as "auto", is selected inside the outer folds, so the scores are
    held out. With `sets`, the signature's genes are tested for enrichment.

    Returns
    -------
    SignatureResult
        The `signature`, its `scores` and its `model`, among other tables.
    """
    config = SignatureConfig.from_keywords(locals())
    with start_run("signature", config) as context:
        return run_signature(config, context)


def run_signature(config: SignatureConfig, context: RunContext) -> SignatureResult:
    grid, workers = build_grid(config.search), context.workers
    dataset, annotation, test = _load_inputs(config)
    universe = _build_universe(config.gene_sets, dataset, annotation)

    search = run_search(dataset, grid, context.seed, workers)
    if (fold_count := int(search.folds.max()) + 1) < grid.fold_count:
        description = f"its smallest class allows only {fold_count} folds"
        log_event("warning", f"column {config.label!r}", description)
    names = (SIGNATURE, "ripper") if test is None else search.selections
    models = fit_models(dataset, search, names, grid.protocol, context)
    reference, novelty = build_class_reference(dataset, search, workers)
    models[SIGNATURE] = replace(models[SIGNATURE], reference=reference)
    signature, threshold = search.selections[SIGNATURE], _estimate_threshold(dataset, grid, context)

    cohort_name = PAPER if grid.is_paper else HELD_OUT
    predictions = {cohort_name: tables.build_held_out_table(dataset, search)}
    predicted = {name: selection.predicted for name, selection in search.selections.items()}
    cohorts = {cohort_name: CohortPredictions(dataset.y, dataset.patient_ids, predicted)}
    test_table = None
    if test is not None:
        test_table, cohorts[TEST] = _predict_test_cohort(models, test, context)
        predictions[TEST] = test_table[test.y >= 0]
    scores, class_scores, confusion = build_score_tables(dataset.classes, cohorts, context.seed)
    signature_table, compact_table = (
        tables.build_signature_table(
            dataset, search.selections[name], search.ranking, annotation, workers
        )
        for name in (SIGNATURE, COMPACT)
    )
    rows = signature.probe_indices[:HEAT_MAP_PROBE_COUNT]
    return SignatureResult(
        signature=signature_table,
        compact=compact_table,
        ranking=tables.build_ranking_table(dataset, search.ranking, threshold),
        curve=tables.build_curve_table(dataset, search),
        predictions=predictions[cohort_name],
        scores=tables.add_candidate_columns(scores, search),
        class_scores=class_scores,
        confusion=confusion,
        calibration=tables.build_calibration_table(predictions),
        novelty=novelty,
        rules=tables.build_rule_table(models.get("ripper"), annotation),
        pairs=tables.build_pair_table(dataset, search.ranking, annotation),
        test_predictions=test_table,
        model=models[SIGNATURE],
        cutoff=threshold,
        shuffled_mcc=_score_shuffled_labels(dataset, grid, context) if grid.is_paper else None,
        betas=pd.DataFrame(dataset.values[rows], dataset.probes[rows], dataset.samples),
        enrichment=_enrich_signature(universe, models[SIGNATURE], dataset, grid),
        run=context.finish(
            protocol=grid.protocol,
            folds=fold_count,
            step=grid.step,
            shuffles=grid.shuffle_count or None,
            cutoff=threshold,
            chosen=dict(zip(("ranker", "classifier", "size"), signature.candidate, strict=True)),
        ),
    )


def _load_inputs(
    config: SignatureConfig,
) -> tuple[SignatureDataset, ProbeAnnotation | None, LabelledCohort | None]:
    has_gene_sets = config.gene_sets.sets is not None
    cohort = load_cohort(config.cohort, require_annotation=has_gene_sets, group=config.label)
    raise_if_label_was_kept(cohort.betas, config.label)
    if (test_betas := load_test_betas(config)) is not None:
        cohort = replace(cohort, betas=restrict_to_shared_probes(cohort.betas, test_betas))
    dataset = build_dataset(cohort, config.label, config.classes, config.probes)
    if test_betas is None:
        return dataset, cohort.annotation, None
    test = build_test_cohort(test_betas, config, dataset.background, dataset.classes)
    return dataset, cohort.annotation, test


def _build_universe(
    config: GeneSetConfig, dataset: SignatureDataset, annotation: ProbeAnnotation | None
) -> Universe | None:
    if config.sets is None or annotation is None:
        return None
    names = load_gene_names(config.gene_info)
    gene_sets = load_gene_sets(config.sets, ontology=config.ontology, names=names)
    return build_probe_universe(
        dataset.probes, gene_sets, annotation.links, annotation.get_gene_positions()
    )


def _enrich_signature(
    universe: Universe | None, model: SignatureModel, dataset: SignatureDataset, grid: SearchGrid
) -> Enrichment | None:
    if universe is None:
        return None
    # A list that is a large part of its background cannot be enriched against it.
    max_count = max(MIN_ENRICHED_PROBES, len(dataset.probes) // 10)
    if len(model.probes) > max_count:
        log_event(
            "dropped", "the enrichment", f"all but the signature's first {max_count:,} probes"
        )
    config = EnrichmentTestConfig("hypergeometric") if grid.is_paper else DEFAULT_TEST_CONFIG
    return enrich_probes(universe, universe.get_probe_mask(model.probes[:max_count]), config)


def _estimate_threshold(
    dataset: SignatureDataset, grid: SearchGrid, context: RunContext
) -> float | None:
    if not grid.shuffle_count:
        return None
    return estimate_importance_threshold(
        dataset.values,
        dataset.y,
        grid.rankers[0],
        grid.shuffle_count,
        context.seed,
        context.workers,
    )


def _score_shuffled_labels(
    dataset: SignatureDataset, grid: SearchGrid, context: RunContext
) -> float:
    y = create_rng(context.seed, "shuffled labels").permutation(dataset.y)
    search = run_search(replace(dataset, y=y), grid, context.seed, context.workers)
    predicted = search.selections[SIGNATURE].predicted
    return float(compute_mcc(compute_confusion_matrix(y, predicted, len(dataset.classes))))


def _predict_test_cohort(
    models: dict[str, SignatureModel], test: LabelledCohort, context: RunContext
) -> tuple[pd.DataFrame, CohortPredictions]:
    """Return the signature's calls, and every model's predictions for the scored samples."""
    calls = {
        name: model.classify_samples(test.betas, CallConfig(), context)
        for name, model in models.items()
    }
    calls[SIGNATURE].insert(1, "label", test.labels.to_numpy())
    return calls[SIGNATURE], test.collect_predictions(models[SIGNATURE].classes, calls)
