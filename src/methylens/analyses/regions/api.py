"""`find_regions`: runs of neighbouring probes that differ together."""

from typing import Unpack

import numpy as np

from methylens.analyses.regions.config import RegionsConfig
from methylens.analyses.regions.result import RegionsResult
from methylens.analyses.regions.search import search_regions
from methylens.analyses.regions.sites import check_positions, order_sites
from methylens.analyses.regions.tables import build_region_table, extract_locus
from methylens.annotation.probes import load_annotation
from methylens.cohort.design import build_design
from methylens.cohort.feature_tests import add_surrogates, fit_features
from methylens.cohort.loading import load_cohort
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import ProbeFilters
from methylens.config.types import Contrast, Names, Scheduler, Source, Sources

LOCUS_COUNT = 6


@document_parameters(RegionsConfig)
def find_regions(
    methylation: Source,
    *,
    samples: Sources | None = None,
    group: str | None = None,
    contrast: Contrast | None = None,
    continuous: str | None = None,
    pair: str | None = None,
    patient: str | None = None,
    covariate: Names | None = None,
    surrogates: int | str | None = None,
    max_gap: int = 500,
    min_delta_beta: float = 0.0,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    gene_info: Source | None = None,
    scale: str | None = None,
    layer: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> RegionsResult:
    """Find differentially methylated regions of an array or of sequenced sites.

    Each p-value comes from permutations that keep the correlation between neighbours and repeat
    the search over boundaries.

    Returns
    -------
    RegionsResult
        Its table `regions` has one row for each candidate region, in ascending order of p.
    """
    config = RegionsConfig.from_keywords(locals())
    with start_run("regions", config) as context:
        return run_regions(config, context)


def run_regions(config: RegionsConfig, context: RunContext) -> RegionsResult:
    has_models = config.cohort.gene_models is not None
    cohort = load_cohort(config.cohort, require_annotation=has_models, group=config.design.group)
    betas = cohort.betas
    annotation = cohort.annotation or load_annotation(None, matrix=betas, require_genes=False)
    check_positions(annotation)
    design = build_design(betas, cohort.patient_ids, config.design)
    design, surrogates = add_surrogates(betas, design, config.design.surrogates)
    fits = fit_features(betas, design, context.workers)
    sites = order_sites(betas.feature_names, fits.is_tested, annotation, config.max_gap)
    regions, permutation_count = search_regions(betas, sites, fits, design, context)
    table = build_region_table(regions, sites, fits, design, config.findings)
    top_rows = np.argsort(~table["significant"].to_numpy(), kind="stable")[:LOCUS_COUNT]
    return RegionsResult(
        run=context.finish(permutations=permutation_count),
        design=design,
        is_sequenced=betas.platform == "bisulfite",
        regions=table,
        surrogates=surrogates,
        loci={row: extract_locus(regions, row, sites, betas, fits, design) for row in top_rows},
        gene_models=cohort.gene_models,
    )
