"""The locus figures of a `probes` report."""

import re
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from methylens.analyses.probes.labels import DOWN, UP, assign_labels, subtract_medians
from methylens.analyses.probes.loci import find_gene
from methylens.analyses.probes.result import ProbesResult
from methylens.data.labels import get_column, get_labels
from methylens.io.tables import is_blank, parse_numeric_column
from methylens.report.locus import Locus, plot_locus
from methylens.report.page import Block, Plot

TOP_LOCUS_COUNT = 3


def build_locus_blocks(result: ProbesResult) -> list[Block]:
    """Return a figure for each requested gene, then for the genes of smallest p."""
    genes = dict.fromkeys([*result.plotted_genes, *result.tested["gene"][:TOP_LOCUS_COUNT]])
    plots: dict[str, Block] = {}
    for number, gene in enumerate(genes, 1):
        name = f"locus_{re.sub(r'[^A-Za-z0-9]', '_', gene)[:60]}"
        name += f"_{number}" if name.lower() in plots else ""
        caption = f"{gene}: each probe's betas and partial correlation, and the lead probe's betas "
        draw = partial(plot_gene_locus, result, gene)
        plots[name.lower()] = Plot(name, draw, caption + "against unadjusted expression.")
    return list(plots.values())


def plot_gene_locus(result: ProbesResult, gene: str, color: str | None = None) -> Figure:
    """Draw `gene`, with samples coloured by the column `color` of the sample sheet."""
    loci, cohort = result.loci, result.loci.cohort
    assert cohort.annotation is not None and cohort.expression is not None
    gene = find_gene(loci.rows, loci.links, gene)
    links, test = loci.links[loci.links["gene"] == gene], loci.genes.loc[gene]
    names = pd.Index(links["probe"].astype(str))
    probes = cohort.annotation.probes.iloc[cohort.annotation.probes.index.searchsorted(names)]
    selected = result.probes.loc[result.probes["gene"] == gene, "probe"]
    probes = probes.assign(
        statistic=links["partial_correlation"].to_numpy(), is_highlighted=names.isin(selected)
    )
    is_ratio, is_tested = bool(result.parameters["ratio"]), pd.notna(test["p"])
    values = cohort.expression.values[loci.rows.loc[gene, "row"]]
    expression = pd.Series(values, name="log2 treated/control" if is_ratio else "log2 expression")
    statistics = f"partial correlation {test['partial_correlation']:.2f}, q = {test['q']:.2g}"
    color = color or result.parameters["plot_color"]
    locus = Locus(
        title=f"{gene}: {statistics if is_tested else 'not tested'}",
        probes=probes,
        betas=cohort.betas.values[links["row"]],
        statistic_label="Partial\ncorrelation",
        highlight_label=f"selected by {result.method}",
        colors=_get_colors(result, color, values),
        missing_label="NA" if color else "unchanged",
        gene_models=cohort.gene_models,
        gene=loci.rows.loc[gene, "symbol"],
        expression=expression,
        lead_probe=test["lead_probe"] if is_tested else names[0],
    )
    return plot_locus(locus)


def _get_colors(result: ProbesResult, column: str | None, expression: np.ndarray) -> pd.Series:
    if column is None:
        changes = (
            expression if result.parameters["ratio"] else subtract_medians(expression[None])[0]
        )
        labels = assign_labels(changes, result.parameters["fold_change"])
        names = np.select([labels == UP, labels == DOWN], ["up", "down"], "")
        return pd.Series(names, name="Expression").replace("", None)
    sheet = result.loci.cohort.sample_metadata
    values = get_column(sheet, column)
    numbers = parse_numeric_column(values, source="the sample sheet", strict=False)
    is_numeric = (numbers.notna() | is_blank(values)).all()
    return (numbers.astype(float) if is_numeric else get_labels(sheet, column)).rename(column)
