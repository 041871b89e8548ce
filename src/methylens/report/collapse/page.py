"""The report of `collapse`."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from methylens.analyses.collapse.result import CollapseResult
from methylens.report.page import Page, Plot, Section, Table
from methylens.report.style import BLUE, create_figure

MAX_PROBE_BIN = 60


def build_page(result: CollapseResult) -> Page:
    genes, gene_count, sample_count = result.genes, len(result.genes), len(result.sample_names)
    caption = "Each gene's number of probes, and its mean and standard deviation over the samples."
    table = Table(genes.drop(columns="probes"), "genes.tsv also lists each gene's probes.")
    return Page(
        title="Methylation by gene",
        lead=[f"A gene's value is {result.rule}. The values are in gene_methylation.tsv."],
        headline={
            "genes": f"{gene_count:,}",
            "samples": f"{sample_count:,}",
            "probes per gene (median)": f"{genes['n_probes'].median():g}",
            "values missing": f"{genes['missing'].mean():.2%}",
        },
        sections=[Section("Genes", [Plot("genes", partial(_plot_genes, result), caption), table])],
        methods=(
            f"Methylation was summarised for {gene_count:,} genes in {sample_count:,} samples with "
            f"methylens {result.versions['methylens']}. A gene's value in a sample is "
            f"{result.rule}. A probe counted once for each of its genes, however many transcripts "
            "linked them."
        ),
    )


def _plot_genes(result: CollapseResult) -> Figure:
    figure, (probes, means, deviations) = create_figure(1, 3, width=10, height=3.2)
    genes = result.genes
    counts = genes["n_probes"].clip(upper=MAX_PROBE_BIN)
    probes.hist(counts, np.arange(0.5, counts.max() + 1), color=BLUE)
    suffix = f" (last bar: {MAX_PROBE_BIN} or more)" if counts.max() == MAX_PROBE_BIN else ""
    probes.set(xlabel=f"Probes{suffix}", ylabel="Genes")
    probes.locator_params(integer=True)
    means.hist(genes["mean"].dropna(), 40, range=(0, 1), color=BLUE)
    means.set(xlabel="Mean beta", ylabel="Genes")
    deviations.plot(genes["mean"], genes["sd"], ".", ms=4, mew=0, alpha=0.5, rasterized=True)
    deviations.set(xlabel="Mean beta", ylabel="Standard deviation", xlim=(0, 1))
    return figure
