"""The paper's comparisons in a `probes` report: methods, repeats and overlap."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from methylens.analyses.probes.methods import METHODS
from methylens.analyses.probes.result import PROTOCOL_NAMES, ProbesResult
from methylens.analyses.probes.studies import MAX_CLUSTERED_GENES
from methylens.analyses.probes.tables import METRICS
from methylens.report.page import Block, Plot, Section, Table
from methylens.report.probes.figures import MAX_PLOTTED_SIZE
from methylens.report.style import BLUE, DIVERGING, ORANGE, SKY, create_figure, truncate_label

_ROW_HEIGHT = 0.27


def _build_comparison_section(result: ProbesResult) -> Section:
    control_count = result.parameters["control_genes"]
    caption = (
        f"Means over genes, {PROTOCOL_NAMES[result.protocol]}; down is the positive class. The "
        "paper's protocol selects probes on the samples that it then scores, so it is optimistic "
        "even for shuffled expression."
    )
    if control_count < len(result.scored):
        caption += f" Controls come from {control_count:,} genes drawn at random."
    table = Table(result.comparison.drop(columns="protocol").round(3), caption)
    if len(result.comparison) == 1:
        return Section("Mean scores and controls", [table])
    violin_caption = "Each metric over the genes. A bar marks the median, and a dot the mean."
    blocks: list[Block] = [
        Plot("protocols", partial(plot_protocols, result), "Mean MCC under each protocol."),
        table,
        Plot("violins", partial(_plot_violins, result), violin_caption),
        Plot(
            "probes_by_method", partial(_plot_selection_sizes, result), "Selected probes per gene."
        ),
    ]
    return Section("Method comparison", blocks)


def build_study_sections(result: ProbesResult) -> list[Section]:
    sections = [_build_comparison_section(result)]
    if result.repeats is not None:
        sections.append(
            Section(
                "Repeats on halves", _build_repeat_blocks(result.repeats, result.clustered_repeats)
            )
        )
    if result.overlap is not None:
        table = result.overlap.assign(
            genes=[truncate_label(g, 300) for g in result.overlap["genes"]]
        )
        caption = (
            "Genes listed in this run (first) and in the other (second), among those that both "
            "scored. The p is hypergeometric."
        )
        sections.append(Section("Overlap with the other run", [Table(table, caption)]))
    return sections


def _rank_methods(result: ProbesResult) -> pd.DataFrame:
    return result.comparison.dropna(subset="mcc").sort_values("mcc", kind="stable")


def plot_protocols(result: ProbesResult) -> Figure:
    table = _rank_methods(result)
    figure, axes = create_figure(width=8, height=1.3 + 1.3 * _ROW_HEIGHT * len(table))
    rows = np.arange(len(table))
    for protocol, name, color, marker, offset in (
        ("nested", "nested", BLUE, "o", 0.18),
        ("paper", "paper's protocol", ORANGE, "s", -0.18),
    ):
        column = "mcc" if protocol == result.protocol else f"mcc_{protocol}"
        observed, null = table[column], table[f"{column}_shuffled"]
        axes.hlines(rows + offset, null, observed, color=color, linewidth=1)
        axes.plot(observed, rows + offset, marker, color=color, ms=5.5, label=name)
        open_marker = {"color": color, "ms": 5.5, "mfc": "white"}
        axes.plot(null, rows + offset, marker, label=f"{name}, shuffled", **open_marker)
    axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    axes.set_yticks(rows, table["method"])
    axes.set(xlabel="Mean MCC", ylim=(-0.6, len(table) - 0.4))
    figure.legend(loc="outside upper center", ncols=4, handletextpad=0.1)
    return figure


def _plot_violins(result: ProbesResult) -> Figure:
    names = _rank_methods(result)["method"]
    scores = dict(list(result.scores.dropna(subset="mcc").groupby("method")))
    figure, grid = create_figure(
        1, len(METRICS), width=10.5, height=1 + _ROW_HEIGHT * len(names), sharey=True
    )
    for axes, metric in zip(grid, METRICS, strict=True):
        low = -1 if metric == "mcc" else 0
        for row, name in enumerate(names):
            _draw_violin(axes, row, scores[name][metric].to_numpy(), low)
        axes.set(xlabel="MCC" if metric == "mcc" else metric.capitalize(), xlim=(low, 1))
        axes.set_xticks([low, (low + 1) / 2, 1], [f"{low}", f"{(low + 1) / 2:g}", "1"])
    grid[0].axvline(0, color="0.6", linewidth=0.8, zorder=0)
    grid[0].set_yticks(range(len(names)), names)
    grid[0].set_ylim(-0.6, len(names) - 0.4)
    return figure


def _draw_violin(axes: Axes, row: int, values: np.ndarray, low: float) -> None:
    """A smoothed histogram: a kernel density of 20,000 genes would take a second a violin."""
    counts, edges = np.histogram(values, 50, (low, 1))
    width = np.convolve(counts, np.exp(-0.5 * (np.arange(-5, 6) / 1.6) ** 2), "same")
    width = 0.45 * width / width.max()
    axes.fill_between((edges[1:] + edges[:-1]) / 2, row - width, row + width, color=SKY, lw=0)
    axes.plot(np.median(values), row, "k|", ms=9)
    axes.plot(values.mean(), row, "k.", ms=4)


def _plot_selection_sizes(result: ProbesResult) -> Figure:
    scores = result.scores.dropna(subset="mcc")
    selectors = scores["method"].map({name: m.selector for name, m in METHODS.items()})
    sizes = np.minimum(scores["n_selected"], MAX_PLOTTED_SIZE)
    percentages = 100 * pd.crosstab(selectors, sizes, normalize="index").reindex(
        index=selectors.unique(), columns=range(1, MAX_PLOTTED_SIZE + 1), fill_value=0
    )
    figure, axes = create_figure(width=6.4, height=0.9 + _ROW_HEIGHT * len(percentages))
    axes.pcolormesh(percentages, cmap="Blues", vmin=0, vmax=100)
    for (row, column), percentage in np.ndenumerate(percentages):
        if percentage >= 0.5:
            style = {
                "ha": "center",
                "va": "center",
                "size": 8.5,
                "c": "w" if percentage > 55 else "k",
            }
            axes.text(column + 0.5, row + 0.5, f"{percentage:.0f}", **style)
    axes.set_xticks(
        percentages.columns - 0.5, [*map(str, percentages.columns[:-1]), f"{MAX_PLOTTED_SIZE}+"]
    )
    axes.set_yticks(np.arange(len(percentages)) + 0.5, percentages.index)
    axes.set(xlabel="Selected probes (% of genes)", ylim=(len(percentages), 0))
    return figure


def _build_repeat_blocks(
    repeats: pd.DataFrame, clustered: Mapping[str, pd.DataFrame]
) -> list[Block]:
    halves = repeats.drop(columns="protocol").set_index(["method", "gene"])
    means = halves.groupby("method", sort=False).mean().round(3)
    blocks: list[Block] = [Table(means, "Mean MCC in each random half of the samples.")]
    if not clustered:
        return [*blocks, "No gene has 3 samples up and 3 down in every half."]
    caption = (
        f"MCC of up to {MAX_CLUSTERED_GENES:,} genes (rows, clustered) in each half. A band of one "
        "colour is a group of genes that score alike whichever samples are drawn."
    )
    return [Plot("repeats", partial(_plot_repeats, clustered), caption), *blocks]


def _plot_repeats(clustered: Mapping[str, pd.DataFrame]) -> Figure:
    methods = clustered.items()
    figure, grid = create_figure(
        1, len(methods), width=1.4 + 2.2 * len(methods), height=4.6, squeeze=False
    )
    for axes, (method, table) in zip(grid.flat, methods, strict=True):
        values = table.to_numpy()
        span = (0.5, values.shape[1] + 0.5, len(values), 0)
        color_options = {"cmap": DIVERGING, "vmin": -1, "vmax": 1, "interpolation": "nearest"}
        image = axes.imshow(values, aspect="auto", extent=span, **color_options)
        axes.set(title=method, xlabel="Half", yticks=[])
        axes.locator_params("x", integer=True, min_n_ticks=1)
    grid.flat[0].set_ylabel("Genes")
    figure.colorbar(image, ax=grid, label="MCC", shrink=0.6)
    return figure
