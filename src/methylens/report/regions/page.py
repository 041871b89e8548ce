"""The report of `regions`."""

from functools import partial

from matplotlib.figure import Figure

from methylens.analyses.regions.result import RegionsResult
from methylens.report.designs import (
    LIMMA_REFERENCE,
    build_headline,
    describe_model,
    plot_manhattan,
    plot_volcano,
)
from methylens.report.locus import Locus, plot_locus
from methylens.report.page import Block, Notice, Page, Plot, Section, Table
from methylens.report.style import truncate_label

MAX_TABLE_ROWS = 5_000


def build_page(result: RegionsResult) -> Page:
    regions = result.regions
    overview = [
        Plot(
            "volcano", partial(plot_volcano, result, regions), "Effect size against significance."
        ),
        Plot(
            "manhattan",
            partial(plot_manhattan, regions, regions["start"]),
            "One point for each candidate region. Significant regions are red.",
        ),
    ]
    loci = [
        Plot(f"locus_{number}", partial(_plot_region, result, row), "The region is shaded.")
        for number, row in enumerate(result.loci, 1)
    ]
    lead: list[Block] = []
    if not regions["significant"].any():
        lead.append(Notice(f"No region has {result.describe_threshold()}."))
    caption = "In order of p; regions.tsv has all. Coordinates are 1-based and inclusive."
    settings = result.parameters
    return Page(
        title=f"Differentially methylated regions: {result.describe_test()}",
        lead=lead,
        headline=build_headline(result, {"candidate regions": f"{len(regions):,}"}),
        sections=[
            Section("All candidates", overview),
            Section("Top loci", loci),
            Section("Top regions", [Table(regions[:MAX_TABLE_ROWS], caption)]),
        ],
        methods=(
            f"{describe_model(result)} In each run of probes with gaps of at most "
            f"{settings['max_gap']:,} bases, every window of two or more probes was tested by the "
            "sum of its M-values, weighted by their inverse moderated variances (Smyth 2004). The "
            f"best window was compared with the same search under {settings['permutations']:,} "
            "permutations of whole patients, pooled over runs. P-values were adjusted by the "
            "method of Benjamini and Hochberg."
        ),
        references=[LIMMA_REFERENCE],
    )


def _plot_region(result: RegionsResult, row: int) -> Figure:
    region, values = result.regions.loc[row], result.loci[row]
    start, end = region["start"], region["end"]
    is_member = values.probes["position"].between(start, end).astype(bool)
    genes = truncate_label(region["genes"], 30)
    locus = Locus(
        title=f"{region['chrom']}:{start:,}-{end:,} {genes} (q = {region['q']:.2g})",
        probes=values.probes.assign(statistic=values.delta_beta, is_highlighted=is_member),
        betas=values.betas,
        statistic_label="delta_beta",
        highlight_label="in the region",
        colors=result.groups,
        gene_models=result.gene_models,
        span=(start, end),
    )
    return plot_locus(locus)
