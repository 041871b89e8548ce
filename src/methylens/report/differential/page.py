"""The report of `differential`."""

from functools import partial

from methylens.analyses.differential.result import DifferentialResult
from methylens.report.designs import (
    LIMMA_REFERENCE,
    build_headline,
    describe_model,
    plot_manhattan,
    plot_volcano,
)
from methylens.report.differential.figures import plot_p_values, plot_qq, plot_top_probes
from methylens.report.page import Page, Plot, Section, Table

MAX_TABLE_ROWS = 20_000


def build_page(result: DifferentialResult) -> Page:
    probes = result.probes
    effects = [
        Plot("volcano", partial(plot_volcano, result, probes), "Effect size against significance."),
        Plot(
            "top_probes", partial(plot_top_probes, result), "Each sample's beta at the top probes."
        ),
    ]
    if "position" in probes and probes[["chrom", "position", "p"]].notna().all(axis=1).any():
        draw = partial(plot_manhattan, probes, probes["position"])
        effects.append(Plot("manhattan", draw, "Significant probes are red."))
    calibration = [
        Plot(
            "qq",
            partial(plot_qq, result),
            "With no true effect, points follow the dashed line and λ is 1. A larger λ means "
            "widespread effects or confounding, such as by batch or cell composition.",
        ),
        Plot(
            "p_values",
            partial(plot_p_values, result),
            "With no true effect, the histogram follows the dashed line.",
        ),
    ]
    caption = f"In order of p; probes.tsv has all. Tested: {result.describe_test()}."
    tested = {
        "probes tested": f"{result.n_tested:,}",
        "inflation factor": f"{result.inflation:.2f}",
    }
    return Page(
        title=f"Differential methylation: {result.describe_test()}",
        lead=[],
        headline=build_headline(result, tested),
        sections=[
            Section("Effects", effects),
            Section("Distribution of p-values", calibration),
            Section("Top probes", [Table(probes[:MAX_TABLE_ROWS], caption)]),
        ],
        methods=(
            f"{describe_model(result)} Each of {result.n_tested:,} probes was tested with the "
            f"empirical Bayes moderated {'F' if result.design.is_f_test else 't'}-statistic (Smyth "
            "2004). P-values were adjusted by the method of Benjamini and Hochberg."
        ),
        references=[LIMMA_REFERENCE],
    )
