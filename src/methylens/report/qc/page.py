"""The report of `qc`, which the report of `idat` extends."""

from functools import partial

import numpy as np
import pandas as pd

from methylens.quality import sex
from methylens.quality.assessment import MAX_MISSING_FRACTION, Assessment
from methylens.quality.identity import MIN_SNP_COUNT, SAME_DONOR_AGREEMENT
from methylens.report.page import Block, Notice, Page, Plot, Section, Table
from methylens.report.qc import figures
from methylens.results.sample_quality import SampleQualityResult
from methylens.runtime.errors import format_examples
from methylens.stats.multiple_testing import SIGNIFICANT_Q

MAX_DEFAULT_PANELS = 4
REFERENCE = "Heiss JA, Just AC (2018). Clin Epigenetics 10:73. doi:10.1186/s13148-018-0504-1"


def build_page(result: SampleQualityResult) -> Page:
    assessment, samples = result.assessment, result.samples
    headline = {"samples": f"{len(samples):,}", "flagged": f"{len(result.flagged_samples):,}"}
    if "donor" in samples and samples["donor"].notna().any():
        headline["donors, by SNP probes"] = f"{samples['donor'].nunique():,}"
    lead: list[Block] = []
    if result.confounded_columns:
        lead.append(
            Notice(
                f"Confounded with the group: {format_examples(result.confounded_columns, 6)}. A "
                "difference between the groups may come from that instead."
            )
        )
    rows = sorted((f.sample, f.flag, f.describe_test(), f.detail) for f in assessment.flags)
    table = pd.DataFrame(rows, columns=["sample", "flag", "test", "detail"])
    caption = "To exclude a flagged sample from an analysis, remove it from the sample sheet."
    flags: Block = Table(table, caption) if rows else "No sample is flagged."
    return Page(
        title="Sample quality control",
        lead=lead,
        headline=headline,
        sections=[
            Section("Flags", [flags]),
            Section("Betas", _build_beta_blocks(result)),
            Section("Identity", _build_identity_blocks(assessment)),
            Section("Principal components", _build_component_blocks(result)),
            Section("All samples", [Table(samples)]),
        ],
        methods=_describe_methods(result),
        references=[REFERENCE],
    )


def _build_beta_blocks(result: SampleQualityResult) -> list[Block]:
    assessment = result.assessment
    missing_fractions = assessment.metrics["missing_fraction"]
    blocks: list[Block] = [
        Plot(
            "missingness",
            partial(
                figures.plot_ranked_metric, missing_fractions, MAX_MISSING_FRACTION, flags_high=True
            ),
            "Missing betas, among the probes that any sample has. The line is the threshold.",
        )
    ]
    for metric, threshold in assessment.outlier_thresholds.items():
        is_distance = metric == "neighbor_distance"
        draw = partial(
            figures.plot_ranked_metric,
            assessment.metrics[metric],
            threshold,
            flags_high=is_distance,
        )
        caption = (
            "RMS difference from the second nearest sample. Outliers are above the line."
            if is_distance
            else "Correlation with the second most similar sample. Outliers are below the line."
        )
        blocks.append(Plot(metric, draw, caption))
    draw = partial(figures.plot_densities, assessment.densities, result.flagged_samples)
    return [*blocks, Plot("densities", draw, "Each sample's betas. A good array has two modes.")]


def _build_identity_blocks(assessment: Assessment) -> list[Block]:
    metrics = assessment.metrics.loc[assessment.variables.index].dropna(axis=1, how="all")
    plots: list[Block] = []
    omissions: list[Block] = []
    if (metric := next(filter(metrics.__contains__, sex.LIMITS), None)) is not None:
        caption = "Samples below the threshold are predicted female, and those above it male."
        plots.append(Plot("sex", partial(figures.plot_sex, metrics, metric), caption))
    else:
        omissions.append(
            f"Sex is not predicted: that needs {sex.MIN_X_PROBES} probes on chrX, and an "
            "annotation that locates them."
        )
    agreement = np.zeros((0, 0)) if assessment.snp_agreement is None else assessment.snp_agreement
    pairs = agreement[np.triu(np.isfinite(agreement), 1)]
    if len(pairs):
        caption = f"Pairs above {SAME_DONOR_AGREEMENT} are from one donor."
        plots.append(Plot("snp_agreement", partial(figures.plot_snp_agreement, pairs), caption))
    else:
        omissions.append(
            f"Donors are not identified: that needs {MIN_SNP_COUNT} SNP (rs) probes in two samples."
        )
    return plots + omissions


def _build_component_blocks(result: SampleQualityResult) -> list[Block]:
    assessment = result.assessment
    if assessment.explained_variance.empty:
        return ["There are no components: that needs two samples that differ."]
    ranked_columns = _rank_columns(assessment)
    group = [] if assessment.labels is None else [str(assessment.labels.name)]
    default_columns = list(dict.fromkeys(group + ranked_columns))[:MAX_DEFAULT_PANELS]
    draw = partial(figures.plot_components, assessment, assessment.color_columns or default_columns)
    caption = f"The first two components of {assessment.probe_count:,} probes."
    blocks: list[Block] = [Plot("components", draw, caption)]
    if ranked_columns:
        caption = (
            "The fraction of each component's variance that each column of the sheet explains, "
            f"printed where q < {SIGNIFICANT_Q}. A slide or batch here is a batch effect."
        )
        draw = partial(figures.plot_associations, assessment, ranked_columns)
        blocks.append(Plot("associations", draw, caption))
    if len(result.confounding):
        caption = "Each column's association with the group. Near 1, the two cannot be separated."
        blocks.append(Table(result.confounding.sort_values("p"), caption))
    return blocks


def _rank_columns(assessment: Assessment) -> list[str]:
    """The sheet's columns, by their most significant association with a component."""
    smallest_p = assessment.associations.groupby("column")["p"].min().dropna()
    return smallest_p.sort_values(kind="stable").index.tolist()


def _describe_methods(result: SampleQualityResult) -> str:
    return (
        f"Samples were checked with methylens {result.versions['methylens']}. Outliers, "
        "duplicates, samples that resemble another group and principal components were computed "
        f"from {result.assessment.probe_count:,} evenly spaced probes, with missing betas imputed "
        "by the probe's mean. Where SNP probes were present, genotypes were called with a beta "
        "mixture and compared between samples (Heiss and Just 2018). Associations were tested by "
        "F tests and adjusted by the method of Benjamini and Hochberg."
    )
