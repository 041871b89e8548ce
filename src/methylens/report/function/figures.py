"""The figures of `function`'s report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methylens.analyses.function.result import FunctionResult
from methylens.analyses.function.scorers import NAIVE
from methylens.report.style import BLACK, BLUE, GREY, ORANGE, create_figure, truncate_label
from methylens.stats.multiple_testing import SIGNIFICANT_Q

MAX_ROOTS, MAX_LOG_Q = 8, 20
LINE_STYLES = ("-", "--", "-.", ":")


def plot_models(result: FunctionResult) -> Figure:
    table = result.models
    table = table[table["root"].isin(table["root"].unique()[:MAX_ROOTS])]
    table = table[table["model"] != NAIVE]
    titles = [
        f"{truncate_label(root.replace('_', ' '), 30)} ({terms:,} terms)"
        for root, terms in zip(table["root"], table["terms"], strict=True)
    ]
    figure, axes, y_positions = _plot_auc_rows(table, pd.Series(titles), table["model"])
    axes.hlines(y_positions, table["auc_low"], table["auc_high"], color=BLUE, lw=5, alpha=0.35)
    axes.plot(table["auc_plus_naive"], y_positions, "D", ms=5, color=ORANGE, label="added to naive")
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def plot_comparisons(result: FunctionResult) -> Figure:
    table = result.comparisons
    figure, _, _ = _plot_auc_rows(table, table["kind"], table["name"])
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _plot_auc_rows(
    table: pd.DataFrame, groups: pd.Series, names: pd.Series
) -> tuple[Figure, Axes, np.ndarray]:
    """A row for each `auc` beside its `auc_naive`, under a heading for each group."""
    is_group_start = (groups != groups.shift()).to_numpy()
    y_positions = np.arange(len(table)) + 1.3 * np.cumsum(is_group_start)
    figure, axes = create_figure(width=8, height=1.1 + 0.22 * y_positions[-1])
    axes.axvline(0.5, color=GREY, linewidth=1)
    axes.hlines(y_positions, 0.5, table["auc"], color=BLUE, linewidth=1)
    axes.plot(table["auc"], y_positions, "o", color=BLUE, label="model")
    axes.plot(table["auc_naive"], y_positions, "|", ms=11, mew=2, color=BLACK, label=NAIVE)
    labels = [
        f"{truncate_label(n, 36)}   {auc:.3f}" for n, auc in zip(names, table["auc"], strict=True)
    ]
    axes.set_yticks(
        [*y_positions, *(y_positions[is_group_start] - 1)],
        [*labels, *map(truncate_label, groups[is_group_start])],
    )
    for heading in axes.get_yticklabels()[len(y_positions) :]:
        heading.set_fontweight("bold")
    axes.tick_params(axis="y", length=0)
    x_min = min(0.45, table["auc"].min() - 0.02)
    axes.set(xlabel="Macro-AUC", xlim=(x_min, 1), ylim=(y_positions[-1] + 0.8, -0.4))
    return figure, axes, y_positions


def plot_against_naive(result: FunctionResult) -> Figure:
    names = [name for name in result.overall.index if name != NAIVE]
    figure, grid = create_figure(1, len(names), width=3.3 * len(names), height=3.3, squeeze=False)
    for axes, name in zip(grid[0], names, strict=True):
        _plot_term_aucs(axes, result.terms["auc_naive"], result.terms[f"auc_{name}"])
        axes.set(xlabel="AUC of naive", ylabel=f"AUC of {name}")
    return figure


def _plot_term_aucs(axes: Axes, x: pd.Series, y: pd.Series) -> None:
    _plot_points(axes, x, y)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    limits = (min(0.4, x.min(), y.min()) - 0.02, 1.01)
    axes.set(xlim=limits, ylim=limits)


def _plot_points(axes: Axes, x: pd.Series, y: pd.Series) -> None:
    size, alpha = (3, 0.35) if len(x) > 500 else (7, 0.7)
    axes.plot(x, y, ".", ms=size, mew=0, alpha=alpha, color=BLUE, rasterized=True)


def plot_regions(result: FunctionResult) -> Figure:
    figure, axes = create_figure(width=7, height=3.2)
    for index, (name, density) in enumerate(result.densities.items()):
        axes.plot(density.index, density, LINE_STYLES[index % len(LINE_STYLES)], label=name)
    axes.set(xlabel="Beta", ylabel="Density", xlim=(0, 1), ylim=(0, None))
    figure.legend(loc="outside right upper")
    return figure


def plot_expression(result: FunctionResult) -> Figure:
    figure, (terms, genes) = create_figure(1, 2, width=8.4, height=3.8)
    _plot_term_aucs(terms, result.terms["auc_expression"], result.terms["auc_methylation"])
    terms.set(xlabel="AUC from expression", ylabel="AUC from methylation")
    _plot_points(genes, result.genes["spearman"], result.genes["accuracy"])
    r = result.accuracy_with_expression
    genes.set(
        xlabel="Spearman correlation of methylation and expression",
        ylabel="Fraction of genes outranked",
        title="Too few paired samples" if np.isnan(r) else f"r = {r:.2f}",
    )
    return figure


def plot_clusters(result: FunctionResult) -> Figure:
    heatmap, summary = result.cluster_heatmap, result.cluster_summary
    term_count, cluster_count = heatmap.shape
    figure, axes = create_figure(
        width=5.5 + 0.42 * min(cluster_count, 14), height=1.6 + 0.19 * term_count
    )
    color_limit = min(MAX_LOG_Q, heatmap.max(axis=None))
    image = axes.imshow(
        heatmap, aspect="auto", cmap="Blues", vmin=0, vmax=color_limit, interpolation="none"
    )
    term, cluster = np.nonzero(heatmap.to_numpy() > -np.log10(SIGNIFICANT_Q))
    axes.plot(cluster, term, "o", ms=3.5, color="white", mec=BLACK, mew=0.5)
    axes.set_yticks(
        range(term_count), [truncate_label(name, 55) for name in heatmap.index], fontsize=8.5
    )
    labels = [f"{row.cluster}\n{row.genes}\n{row.mean_beta:.2f}" for row in summary.itertuples()]
    axes.set_xticks(range(cluster_count), labels, fontsize=8.5 if cluster_count < 15 else 5)
    axes.set(xlabel="Cluster, its genes, and their mean beta")
    extend = "max" if color_limit == MAX_LOG_Q else "neither"
    figure.colorbar(image, label="-log10 q", extend=extend, shrink=min(1, 14 / term_count))
    return figure
