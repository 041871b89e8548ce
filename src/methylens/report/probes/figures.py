"""The figures of the first method in a `probes` report."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from methylens.analyses.probes.labels import BASELINE, DOWN, UP
from methylens.analyses.probes.result import ProbesResult
from methylens.annotation.links import REGION_LABELS
from methylens.report.style import BLUE, GREY, ORANGE, RED, SKY, create_figure, truncate_label
from methylens.stats.multiple_testing import SIGNIFICANT_Q

MAX_PLOTTED_SIZE = 10
_CATEGORIES = {"region": REGION_LABELS, "island": ("Island", "Shore", "Shelf", "OpenSea")}
_LABELS = ((BASELINE, "not scored", GREY, "."), (UP, "up", RED, "^"), (DOWN, "down", BLUE, "v"))


def plot_scores(result: ProbesResult) -> Figure:
    figure, axes = create_figure(width=5.6, height=3.4)
    genes, null = result.scored, result.shuffled_mcc[~np.isnan(result.shuffled_mcc)]
    edges, is_sensitive = np.linspace(-1, 1, 41), genes["q"] < SIGNIFICANT_Q
    groups = [genes.loc[is_sensitive, "mcc"], genes.loc[~is_sensitive, "mcc"]]
    names = [f"{result.call_name} (q < {SIGNIFICANT_Q})", "other genes"]
    axes.hist(groups, edges, stacked=True, color=[BLUE, SKY], label=names)
    trans = genes["mcc_trans"].dropna()
    for values, color, name in ((trans, RED, "distant probes"), (null, "black", "shuffled")):
        if len(values):
            expected = np.histogram(values, edges)[0] * len(genes) / len(values)
            axes.stairs(expected, edges, color=color, linewidth=1.2, label=name)
    axes.set(
        xlabel="MCC",
        ylabel="Genes",
        xlim=(min([-0.2, *null, trans.min(), genes["mcc"].min()]) - 0.05, 1),
    )
    figure.legend(loc="outside upper center", ncols=4, columnspacing=1, handlelength=1.2)
    return figure


def plot_p_values(result: ProbesResult) -> Figure:
    figure, axes = create_figure(width=3.0, height=3.4)
    axes.hist(result.tested["p"], bins=20, range=(0, 1), color=BLUE, edgecolor="white")
    axes.axhline(len(result.tested) / 20, color="black", linestyle="--", linewidth=1)
    axes.set(xlabel="p", ylabel="Genes")
    return figure


def plot_top_genes(result: ProbesResult) -> Figure:
    genes = list(result.top_points.groupby("gene", sort=False))
    columns = min(4, len(genes))
    rows = -(-len(genes) // columns)
    width, height = max(4, 2.6 * columns), 0.6 + 2.2 * rows
    # Fixed margins: the constrained layout would double the drawing time.
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.65 / width, "bottom": 0.5 / height, "top": 1 - 0.6 / height}
    layout = {"right": 0.99, "hspace": 0.55, "wspace": 0.22, **margins}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=layout)
    best = result.scored.set_index("gene")["mcc"]
    for axes, (gene, points) in zip(grid.flat, genes, strict=False):
        for label, name, color, marker in _LABELS:
            x, y = points.loc[points["label"] == label, ["beta", "change"]].to_numpy().T
            style = {"ms": 4, "mew": 0, "alpha": 0.7, "rasterized": len(points) > 150}
            axes.plot(x, y, marker, color=color, label=name, **style)
        title = f"{truncate_label(gene, 16)}, MCC {best[gene]:.2f}"
        axes.set(title=title, xlabel=f"Beta at {truncate_label(points['probe'].iloc[0], 20)}")
        axes.locator_params(nbins=4)
    for axes in grid.flat[len(genes) :]:
        axes.set_visible(False)
    for axes in grid[:, 0]:
        axes.set_ylabel(
            "log2 treated/control" if result.parameters["ratio"] else "log2 over median"
        )
    keys = grid.flat[0].get_legend_handles_labels()
    figure.legend(*keys, loc="upper center", ncols=3, markerscale=1.8, handletextpad=0)
    return figure


def plot_selection_sizes(result: ProbesResult) -> Figure:
    figure, axes = create_figure(width=2.8, height=3.4)
    sizes = np.minimum(result.scored["n_selected"], MAX_PLOTTED_SIZE)
    positions = np.arange(1, max(3, sizes.max()) + 1)
    axes.bar(positions, np.bincount(sizes, minlength=4)[1:], color=BLUE)
    axes.set_xticks(positions, [f"{n}+" if n == MAX_PLOTTED_SIZE else str(n) for n in positions])
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Selected probes", ylabel="Genes")
    return figure


def plot_pair_distances(pairs: pd.DataFrame, window: int) -> Figure:
    figure, axes = create_figure(width=6.4, height=3.0)
    kilobases, is_negative = (
        pairs["distance"].to_numpy(float) / 1000,
        pairs["partial_correlation"] < 0,
    )
    groups, edges = [kilobases[is_negative], kilobases[~is_negative]], np.linspace(-1, 1, 41)
    style = {"stacked": True, "color": [BLUE, ORANGE], "label": ["negative", "positive"]}
    axes.hist(groups, edges * window / 1000, **style)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Distance from the TSS (kb)", ylabel="Pairs")
    axes.legend(title="Partial correlation")
    return figure


def plot_regions(result: ProbesResult) -> Figure:
    kinds = list(result.regions.groupby("kind", sort=False))
    figure, grid = create_figure(1, len(kinds), width=5.8, height=3.4, squeeze=False)
    for axes, (kind, table) in zip(grid.flat, kinds, strict=True):
        counts = ["probes", "chosen_negative", "chosen_positive"]
        table = table.set_index("place")[counts].reindex(_CATEGORIES[kind], fill_value=0)
        negative, positive = table["chosen_negative"], table["chosen_positive"]
        axes.barh(table.index, negative, color=BLUE, label="negative")
        axes.barh(table.index, positive, left=negative, color=ORANGE, label="positive")
        expected = table["probes"] * (negative + positive).sum() / max(1, table["probes"].sum())
        axes.plot(expected, table.index, "k|", ms=14, mew=1.5, label="expected")
        axes.set_xlabel("Selected probes")
        axes.invert_yaxis()
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
