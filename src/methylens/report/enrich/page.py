"""The enrichment report, and the section that other reports include."""

from functools import partial

import numpy as np
import pandas as pd

from methylens.analyses.enrich.result import EnrichmentResult
from methylens.enrichment.clusters import MAX_CLUSTERED_GENES
from methylens.enrichment.overrepresentation import Enrichment
from methylens.report.enrich.figures import plot_bias, plot_terms
from methylens.report.page import Block, Notice, Page, Plot, Section, Table
from methylens.stats.multiple_testing import SIGNIFICANT_Q

MAX_PLOTTED_TERMS = 15
MIN_ROWS, MIN_SECTION_ROWS, MAX_ROWS = 100, 5, 2000
REFERENCES = (
    "Maksimovic J, Oshlack A, Phipson B (2021). Gene set enrichment analysis for genome-wide DNA "
    "methylation data. Genome Biology 22:173.",
    "Huang DW et al. (2007). The DAVID Gene Functional Classification Tool. Genome Biology 8:R183.",
)
_MAX_LISTED_NAMES = 30


def build_page(result: EnrichmentResult) -> Page:
    enrichment = result.enrichment
    sections = [
        Section("Themes", _build_theme_blocks(enrichment, "terms")),
        Section("Terms", [_build_term_table(enrichment, MIN_ROWS)]),
        Section("Gene clusters", build_cluster_blocks(enrichment)),
        Section("Listed genes", [_build_gene_table(enrichment)]),
    ]
    if enrichment.bias is not None:
        sections.insert(2, Section("Probe-count bias", [_build_bias_plot(enrichment)]))
    return Page(
        title="Gene set enrichment",
        lead=[
            _describe_result(enrichment),
            *result.describe_regions(),
            *_build_notices(enrichment),
        ],
        headline={
            "Listed genes": f"{len(enrichment.genes):,}",
            "Background genes": f"{enrichment.background_size:,}",
            "Terms tested": f"{len(enrichment.terms):,}",
            "Terms enriched": f"{len(enrichment.significant):,}",
            "Themes": f"{len(enrichment.themes):,}",
        },
        sections=sections,
        methods=describe_enrichment_methods(enrichment),
        references=REFERENCES,
    )


def build_enrichment_section(enrichment: Enrichment, title: str, name: str) -> Section:
    """One list's enrichment inside another report. `name` starts the name of its figure."""
    if enrichment.genes.empty:
        return Section(title, ["The list holds no gene, so there is nothing to test."])
    if enrichment.terms.empty:
        return Section(title, ["No gene set has enough genes in the background to be tested."])
    blocks = [
        _describe_result(enrichment),
        *_build_notices(enrichment),
        *_build_theme_blocks(enrichment, name),
    ]
    clusters = build_cluster_blocks(enrichment) if len(enrichment.clusters) else []
    return Section(title, [*blocks, _build_term_table(enrichment, MIN_SECTION_ROWS), *clusters])


def build_cluster_blocks(enrichment: Enrichment) -> list[Block]:
    if enrichment.clusters.empty:
        return ["No four of the listed genes share enough terms to form a functional cluster."]
    table = enrichment.clusters.assign(genes=_truncate_lists(enrichment.clusters["genes"]))
    caption = (
        "Functional clusters: listed genes that share most of their terms. The score is the mean "
        "-log10 p of those terms. It orders the clusters and is not a test: random lists form "
        "clusters too."
    )
    if len(enrichment.genes) > MAX_CLUSTERED_GENES:
        caption += f" Only the {MAX_CLUSTERED_GENES:,} genes whose terms score best were clustered."
    return [Table(table.drop(columns="n_terms"), caption)]


def describe_enrichment_methods(enrichment: Enrichment) -> str:
    """A paragraph for the methods section of any report that enriches."""
    test = (
        "Wallenius' noncentral hypergeometric test, with each gene's selection probability "
        "smoothed against its number of probes, and a probe on several genes split among them"
        if enrichment.test == "wallenius"
        else "the hypergeometric test"
    )
    if enrichment.counts_runs_once:
        test += ", counting each run of neighbouring listed genes once for a term"
    return (
        f"Gene sets were tested for over-representation by {test}. P-values were adjusted over all "
        "tested terms by Benjamini and Hochberg's method. Enriched terms whose listed genes "
        "overlap (cosine at least 0.5) form a theme. Genes were clustered by the kappa of their "
        "term profiles (at least 0.35, and 4 shared terms), from seeds of at least 4 genes merged "
        "at 50% overlap."
    )


def _describe_result(enrichment: Enrichment) -> str:
    tested = (
        f"{len(enrichment.genes):,} listed genes were compared with a background of "
        f"{enrichment.background_size:,} by {enrichment.test_name}."
    )
    if enrichment.significant.empty:
        term_count = len(enrichment.terms)
        return f"{tested} None of the {term_count:,} terms is enriched at q < {SIGNIFICANT_Q}."
    return f"{tested} Enriched: {enrichment.summary()}."


def _build_notices(enrichment: Enrichment) -> list[Block]:
    if enrichment.test == "wallenius":
        return []
    if enrichment.bias is None:
        return [
            Notice(
                "The genes' probes are unknown, so the test is not corrected for their number. If "
                "the list comes from a methylation array, give its manifest as `annotation`."
            )
        ]
    return [
        Notice(
            "The hypergeometric test ignores that genes with many probes are listed more often. "
            "On a whole array it finds terms such as neuron development in random probes."
        )
    ]


def _build_theme_blocks(enrichment: Enrichment, name: str) -> list[Block]:
    if enrichment.themes.empty:
        top_terms = enrichment.terms[enrichment.terms["overlap"] > 0].head(MAX_PLOTTED_TERMS)
        if top_terms.empty:
            return ["No term holds a listed gene."]
        caption = "The terms with the smallest p. None is significant."
        return [Plot(name, partial(plot_terms, top_terms), caption)]
    caption = (
        "The best term of each leading theme. Fold enrichment is the number of listed genes in the "
        "term over the number expected by chance."
    )
    table = enrichment.themes[["theme", "name", "overlap", "size", "q", "other_terms"]]
    return [
        Plot(name, partial(plot_terms, enrichment.themes.head(MAX_PLOTTED_TERMS)), caption),
        Table(table, "Themes: enriched terms with largely the same genes, under the best term."),
    ]


def _build_term_table(enrichment: Enrichment, min_rows: int) -> Table:
    count = np.clip(len(enrichment.significant), min_rows, MAX_ROWS)
    top_terms = enrichment.terms[enrichment.terms["overlap"] > 0].head(count)
    has_several_libraries = enrichment.terms["library"].nunique() > 1
    labels = [
        name
        + (f" ({term})" if term != name else "")
        + (f" [{library}]" if has_several_libraries else "")
        for term, name, library in top_terms[["term", "name", "library"]].to_numpy()
    ]
    last_columns = ("p", "q") if enrichment.themes.empty else ("q", "theme")
    table = top_terms[["term", "overlap", "size", "fold", *last_columns]].assign(term=labels)
    caption = (
        f"The best {len(top_terms):,} terms and the listed genes behind them. The saved table has "
        f"all {len(enrichment.terms):,} terms, with every gene."
    )
    return Table(table.assign(genes=_truncate_lists(top_terms["genes"])), caption)


def _build_gene_table(enrichment: Enrichment) -> Table:
    table = enrichment.genes
    if "probes" in table:
        table = table.assign(probes=_truncate_lists(table["probes"]))
    caption = (
        "A probe on k genes adds 1/k to the probe weight of each. Chance is the selection "
        "probability of genes of that weight. A gene counts less than 1 if it shares probes with "
        "other listed genes."
    )
    return Table(table, caption if "chance" in table else "")


def _truncate_lists(joined: pd.Series) -> list[str]:
    lists = (text.split(";", _MAX_LISTED_NAMES) for text in joined)
    return [
        ", ".join(names[:_MAX_LISTED_NAMES])
        + (f" and {names[-1].count(';') + 1:,} more" if len(names) > _MAX_LISTED_NAMES else "")
        for names in lists
    ]


def _build_bias_plot(enrichment: Enrichment) -> Plot:
    verb = "corrects for" if enrichment.test == "wallenius" else "ignores"
    caption = (
        "The fraction of genes that are listed, by their number of probes. Each point is a group "
        f"of genes with similar numbers. This test {verb} the trend."
    )
    return Plot("bias", partial(plot_bias, enrichment.bias), caption)
