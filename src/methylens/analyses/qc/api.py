"""`methylens.check_sample_quality`."""

from dataclasses import dataclass

import pandas as pd

from methylens.analyses.qc.config import QcConfig
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import MethylationConfig
from methylens.config.types import Names, Scheduler, Source, Sources
from methylens.data import platforms, scales
from methylens.data.matrix import Matrix
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import join_sample_metadata
from methylens.io.sources import ReadOptions, read_source
from methylens.quality.assessment import assess_samples
from methylens.quality.sex import load_sex_chromosomes
from methylens.results.sample_quality import SampleQualityResult
from methylens.runtime.provenance import capture_events


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class QcResult(SampleQualityResult):
    """The flags and metrics of each sample of a beta matrix."""


@document_parameters(QcConfig)
def check_sample_quality(
    methylation: Source,
    *,
    samples: Sources | None = None,
    group: str | None = None,
    patient: str | None = None,
    annotation: Source | None = None,
    color_by: Names | None = None,
    scale: str | None = None,
    layer: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
) -> QcResult:
    """Flag failed, outlying, duplicated and mislabelled samples, and find batch effects.

    Returns
    -------
    QcResult
        Its table `samples` has each sample's flags and metrics.
    """
    config = QcConfig.from_keywords(locals())
    with start_run("qc", config) as context:
        return run_qc(config, context)


def run_qc(config: QcConfig, context: RunContext) -> QcResult:
    betas, snp_betas = _load_betas(config.betas)
    betas = join_sample_metadata(betas, config.quality.samples)
    sex_chromosomes = load_sex_chromosomes(config.quality.annotation, betas.samples, betas.platform)
    snp_values = snp_betas[betas.sample_names].to_numpy().T
    assessment = assess_samples(betas, snp_values, sex_chromosomes, config.quality)
    return QcResult(run=context.finish(), assessment=assessment, **assessment.build_tables())


def _load_betas(config: MethylationConfig) -> tuple[Matrix, pd.DataFrame]:
    """Return the betas, and separately those of the SNP probes, which the loader drops."""
    matrix = config.methylation
    if not isinstance(matrix, Matrix):
        matrix = read_source(matrix, ReadOptions("methylation", layer=config.layer))
    is_snp = platforms.match_pattern(matrix.feature_names, r"(?i)^rs\d")
    if not is_snp.any():
        return load_methylation(matrix, scale=config.scale), matrix.to_frame().iloc[:0]
    betas, snps = matrix.take(rows=~is_snp), matrix.take(rows=is_snp)
    if not is_snp.all():
        betas = load_methylation(betas, scale=config.scale)
    if matrix.scale is None:
        with capture_events():  # The conversion has been recorded for the other probes.
            snps = scales.to_betas(snps, betas.scale or config.scale)
    return betas, snps.to_frame()
