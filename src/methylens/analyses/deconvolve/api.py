"""Reference-based cell-type deconvolution, as EpiDISH (Teschendorff et al. 2017)."""

import numpy as np
import pandas as pd

from methylens.analyses.deconvolve.config import DeconvolveConfig
from methylens.analyses.deconvolve.reference import (
    MIN_PROBES_PER_CELL_TYPE,
    load_reference,
    select_shared_probes,
)
from methylens.analyses.deconvolve.result import DeconvolutionResult
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.types import Scheduler, Source
from methylens.models.linear.deconvolution import fit_constrained_fractions, fit_robust_fractions
from methylens.preprocess.streaming import open_betas
from methylens.runtime.arrays import FloatArray, SharedRows
from methylens.runtime.errors import InputError
from methylens.runtime.parallel import split_range
from methylens.runtime.provenance import log_items
from methylens.stats.profiles import normalize_rows

MIN_COVERAGE = 2 / 3
"""Estimates degrade once a third of a panel is missing (Zheng et al. 2018)."""
POOR_CORRELATION, MIN_CORRELATION = 0.7, 0.3
"""Limits on a sample's correlation with its fitted mixture: for a flag, and for any estimate."""
LOW_COVERAGE, POOR_FIT, NOT_ESTIMATED = "low_coverage", "poor_fit", "not_estimated"
FLAG_DESCRIPTIONS = {
    LOW_COVERAGE: f"under {MIN_COVERAGE:.0%} of the panel's probes observed",
    POOR_FIT: f"a correlation under {POOR_CORRELATION} with the fitted mixture",
    NOT_ESTIMATED: f"under {MIN_PROBES_PER_CELL_TYPE} observed probes per cell type or a "
    f"correlation under {MIN_CORRELATION}",
}
_SOLVERS = {"rpc": fit_robust_fractions, "cp": fit_constrained_fractions}
_BLOCK_VALUES = 1 << 17


@document_parameters(DeconvolveConfig)
def estimate_cell_fractions(
    methylation: Source,
    reference: Source,
    *,
    method: str = "rpc",
    scale: str | None = None,
    layer: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
) -> DeconvolutionResult:
    """Estimate the fraction of each cell type of `reference` in each sample.

    Each sample is fitted on its own observed probes. The result does not depend on `seed`.

    Returns
    -------
    DeconvolutionResult
        Its `fractions` is samples x cell types, and `samples` has each sample's fit and flags.
    """
    config = DeconvolveConfig.from_keywords(locals())
    with start_run("deconvolve", config) as context:
        return run_deconvolution(config, context)


def run_deconvolution(config: DeconvolveConfig, context: RunContext) -> DeconvolutionResult:
    panel = load_reference(config.reference)
    source = open_betas(config.source)
    reference = select_shared_probes(panel, source.head)
    rows = source.head.feature_names.get_indexer(reference.feature_names)
    betas = source.read_probes(rows, context.workers)
    blocks = split_range(betas.shape[1], max(1, _BLOCK_VALUES // len(rows)))
    shared = {
        "samples": SharedRows(betas.values.T),
        "reference": reference.values.astype(np.float64),
        "method": config.method,
    }
    outputs = context.workers.map(_fit_block, blocks, label="Estimating fractions", shared=shared)
    estimates, statistics = map(np.vstack, zip(*outputs, strict=True))
    names = betas.sample_names.rename("sample")
    fractions = pd.DataFrame(estimates, names, list(reference.sample_names))
    samples = pd.DataFrame(statistics, names, ["n_probes", "correlation", "rmse"])
    samples.insert(1, "coverage", samples["n_probes"] / panel.shape[0])
    if fractions.isna().all(axis=None):
        raise InputError(
            f"No sample of {betas.source} can be fitted as a mixture of {panel.source}: each has "
            f"{FLAG_DESCRIPTIONS[NOT_ESTIMATED]}. Check `scale`, "
            "and that `reference` is for this tissue."
        )
    samples.insert(0, "flags", _flag_samples(samples, fractions, betas.source))
    return DeconvolutionResult(
        fractions=fractions,
        samples=samples.astype({"n_probes": int}),
        cell_types=fractions.agg(["mean", "std", "min", "max"])
        .T.rename(columns={"std": "sd"})
        .rename_axis("cell_type"),
        reference=panel.source,
        panel_probe_count=panel.shape[0],
        shared_probe_count=len(rows),
        run=context.finish(),
    )


def _fit_block(
    block: slice, samples: SharedRows, reference: FloatArray, method: str
) -> tuple[FloatArray, FloatArray]:
    """Return the fractions, and each sample's probe count, correlation and RMSE."""
    betas = samples.take(block).astype(np.float64)
    is_observed = ~np.isnan(betas)
    probe_counts = is_observed.sum(axis=1)
    is_covered = probe_counts >= MIN_PROBES_PER_CELL_TYPE * reference.shape[1]
    fractions = np.full((len(betas), reference.shape[1]), np.nan)
    fractions[is_covered] = _SOLVERS[method](reference, betas[is_covered])
    fitted = fractions @ reference.T

    def compute_means(values: FloatArray) -> FloatArray:
        return (values.sum(axis=1, where=is_observed) / probe_counts.clip(1))[:, None]

    # A missing probe takes the row's mean, so it adds nothing to the correlation.
    x, y = (normalize_rows(np.where(is_observed, v, compute_means(v))) for v in (betas, fitted))
    correlations = np.where(is_covered, (x * y).sum(axis=1).clip(-1, 1), np.nan)
    rmse = np.where(is_covered, np.sqrt(compute_means((betas - fitted) ** 2))[:, 0], np.nan)
    fractions[correlations < MIN_CORRELATION] = np.nan
    return fractions, np.column_stack([probe_counts, correlations, rmse])


def _flag_samples(samples: pd.DataFrame, fractions: pd.DataFrame, source: str) -> list[str]:
    masks = pd.DataFrame(
        {
            LOW_COVERAGE: samples["coverage"] < MIN_COVERAGE,
            POOR_FIT: samples["correlation"] < POOR_CORRELATION,
            NOT_ESTIMATED: fractions.isna().any(axis=1),
        }
    )
    for flag, description in FLAG_DESCRIPTIONS.items():
        log_items(
            "warning",
            source,
            f"samples flagged {flag}, for {description}",
            samples.index[masks[flag]],
        )
    return [";".join(np.array(masks.columns)[row]) for row in masks.to_numpy()]
