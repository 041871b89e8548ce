"""The figures of `differential`."""

import numpy as np
from matplotlib.figure import Figure

from methylens.analyses.differential.result import DifferentialResult
from methylens.report.designs import create_panel, plot_points
from methylens.report.style import BLUE, PALETTE, RED, create_figure, truncate_label

SCATTER_PROBE_COUNT = 4


def plot_p_values(result: DifferentialResult) -> Figure:
    figure, axes = create_panel(4.3, 3.8)
    counts, edges = np.histogram(result.probes["p"].dropna(), bins=20, range=(0, 1))
    axes.stairs(counts, edges, fill=True, color=BLUE)
    axes.axhline(result.n_tested / 20, color="black", linestyle="--", linewidth=1)
    axes.set(xlabel="p", ylabel="Probes")
    return figure


def plot_qq(result: DifferentialResult) -> Figure:
    figure, axes = create_panel(4.3, 3.8)
    observed = -np.log10(result.probes["p"].dropna().to_numpy())
    expected = -np.log10((np.arange(len(observed)) + 0.5) / len(observed))
    plot_points(axes, expected, observed, BLUE)
    axes.plot([0, expected[0]], [0, expected[0]], color="black", linestyle="--", linewidth=1)
    axes.set(xlabel="Expected -log10 p", ylabel="Observed -log10 p")
    axes.set_title(f"Inflation factor λ = {result.inflation:.2f}")
    return figure


def plot_top_probes(result: DifferentialResult) -> Figure:
    if not result.design.levels:
        return _plot_trends(result)
    figure, axes = create_panel(9, 3.8, bottom=0.9, right=1.6)
    levels = result.contrast or result.design.levels
    colors = (RED, BLUE) if len(levels) == 2 else PALETTE
    betas, width = result.top_betas.iloc[: max(2, 24 // len(levels))], 0.8 / len(levels)
    for index, name in enumerate(levels):
        values = betas.loc[:, result.groups == name].to_numpy()
        offsets = (index + np.linspace(0.2, 0.8, values.shape[1])) * width - 0.4
        x = np.arange(len(betas))[:, None] + offsets
        color = colors[index % len(colors)]
        plot_points(axes, x.ravel(), values.ravel(), color, truncate_label(name, 18), size=5)
    labels = [truncate_label(name, 16) for name in betas.index]
    axes.set_xticks(range(len(betas)), labels, rotation=30, ha="right")
    axes.set(ylabel="Beta", ylim=(-0.02, 1.02))
    if len(levels) <= len(PALETTE):
        figure.legend(loc="upper left", bbox_to_anchor=(0.82, 0.95), markerscale=2, handletextpad=0)
    return figure


def _plot_trends(result: DifferentialResult) -> Figure:
    betas = result.top_betas.iloc[:SCATTER_PROBE_COUNT]
    figure, grid = create_figure(1, len(betas), width=9, height=2.8, squeeze=False)
    for axes, (probe, values) in zip(grid[0], betas.iterrows(), strict=True):
        plot_points(axes, result.groups.to_numpy(), values.to_numpy(), BLUE)
        axes.set(title=truncate_label(probe, 24), xlabel=truncate_label(result.groups.name, 24))
    grid[0, 0].set_ylabel("Beta")
    return figure
