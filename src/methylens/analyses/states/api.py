"""`methylens.call_methylation_states`, after MethylMix (Gevaert 2015, Bioinformatics 31:1839)."""

from typing import Unpack

from methylens.analyses.states import tables
from methylens.analyses.states.calls import MIN_SAMPLES, call_states
from methylens.analyses.states.config import StatesConfig
from methylens.analyses.states.dataset import load_dataset
from methylens.analyses.states.effects import estimate_state_effects
from methylens.analyses.states.result import StatesResult
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import ProbeFilters
from methylens.config.types import Names, Scheduler, Source, Sources
from methylens.runtime.provenance import log_items


@document_parameters(StatesConfig)
def call_methylation_states(
    methylation: Source,
    expression: Source | None = None,
    *,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    samples: Sources | None = None,
    group: str | None = None,
    reference: str | None = None,
    patient: str | None = None,
    covariate: Names | None = None,
    min_delta_beta: float = 0.1,
    gene_info: Source | None = None,
    scale: str | None = None,
    layer: str | None = None,
    expression_scale: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> StatesResult:
    """Call each sample hyper- or hypomethylated at each probe or gene, from a mixture model.

    With `expression`, each aberrant state is also tested for a change in its gene's expression.

    Returns
    -------
    StatesResult
        The tables `states`, `features`, `samples` and, with expression, `genes`.
    """
    config = StatesConfig.from_keywords(locals())
    with start_run("states", config) as context:
        return run_states(config, context)


def run_states(config: StatesConfig, context: RunContext) -> StatesResult:
    dataset = load_dataset(config)
    betas, links = dataset.betas, dataset.links
    calls = call_states(
        betas.values,
        dataset.columns,
        dataset.reference_columns,
        patient_ids=dataset.patient_ids,
        min_delta_beta=config.min_delta_beta,
        workers=context.workers,
    )
    uncalled = betas.feature_names[calls.summary["component_count"] == 0]
    description = f"features not called: under {MIN_SAMPLES} values, or none in the reference"
    log_items("dropped", betas.source, description, uncalled)
    tests, null_name = estimate_state_effects(dataset, calls.states, context.workers)

    states = tables.build_state_table(dataset, calls.states)
    features = tables.build_feature_table(links, calls, tests)
    genes = None if dataset.paired is None else tables.build_gene_table(features, tests)
    mapped = tables.select_mapped_features(features, genes)
    labels = list(map(tables.format_label, mapped["feature"], mapped["gene"], strict=True))
    examples = links.loc[(mapped if genes is None else genes).index]
    return StatesResult(
        features=features.reset_index(drop=True),
        genes=None if genes is None else genes.reset_index(drop=True),
        samples=tables.build_sample_table(dataset, calls.states),
        states=states,
        state_map=states.loc[mapped["feature"]].set_axis(labels),
        examples=tables.build_example_table(dataset, calls.states, examples),
        run=context.finish(
            scale=betas.scale,
            patients=len(set(dataset.patient_ids[dataset.columns])),
            reference_samples=len(dataset.reference_columns),
            null=null_name,
        ),
    )
