"""The figures of `deconvolve`'s report."""

import numpy as np
from matplotlib.figure import Figure

from methylens.analyses.deconvolve.api import MIN_COVERAGE, POOR_CORRELATION
from methylens.analyses.deconvolve.result import DeconvolutionResult
from methylens.report.style import BLUE, GREY, PALETTE, RED, create_figure, truncate_label

MAX_LABELLED_SAMPLES, MAX_BOXES = 40, 60


def plot_composition(result: DeconvolutionResult) -> Figure:
    order = result.cell_types["mean"].sort_values(ascending=False, kind="stable").index
    fractions = result.fractions[order].dropna().sort_values(order[0], ascending=False)
    layers = [(truncate_label(name, 24), fractions[name]) for name in order]
    colors = list(PALETTE)
    if len(layers) > len(colors):
        remainder = order[len(colors) - 1 :]
        layers[len(colors) - 1 :] = [(f"{len(remainder)} others", fractions[remainder].sum(axis=1))]
        colors[-1] = GREY
    figure, axes = create_figure(width=9, height=3.8)
    edges, bottom = np.arange(len(fractions) + 1), np.zeros(len(fractions))
    patches = []
    for (_, values), color in zip(layers, colors, strict=False):
        top = bottom + values.to_numpy()
        patches.append(axes.stairs(top, edges, baseline=bottom, fill=True, color=color, lw=0))
        bottom = top
    axes.set(xlim=(0, len(fractions)), ylim=(0, 1), xlabel="Samples", ylabel="Fraction")
    if len(fractions) <= MAX_LABELLED_SAMPLES:
        labels = [truncate_label(name, 16) for name in fractions.index]
        axes.set_xticks(edges[:-1] + 0.5, labels, rotation=90, fontsize=7)
    figure.legend(patches[::-1], [name for name, _ in layers][::-1], loc="outside right upper")
    return figure


def plot_cell_types(result: DeconvolutionResult) -> Figure:
    order = result.cell_types["mean"].nlargest(MAX_BOXES).index[::-1]
    figure, axes = create_figure(width=7, height=1 + 0.3 * len(order))
    axes.boxplot(
        [result.fractions[name].dropna() for name in order],
        orientation="horizontal",
        whis=(0, 100),
        widths=0.6,
        tick_labels=[truncate_label(name, 24) for name in order],
        medianprops={"color": BLUE, "linewidth": 2},
    )
    axes.set(xlabel="Fraction", xlim=(-0.01, None))
    return figure


def plot_fit(result: DeconvolutionResult) -> Figure:
    figure, axes = create_figure(width=6.5, height=3.4)
    is_flagged = result.samples["flags"] != ""
    for mask, style, color, label in (
        (~is_flagged, "o", BLUE, "passed"),
        (is_flagged, "X", RED, "flagged"),
    ):
        points = result.samples.loc[mask, ["coverage", "correlation"]].to_numpy().T
        axes.plot(*points, style, ms=5, mew=0, alpha=0.7, color=color, label=label, rasterized=True)
    axes.axvline(MIN_COVERAGE, color=GREY, linestyle="--", linewidth=1)
    axes.axhline(POOR_CORRELATION, color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel="Fraction of the panel's probes observed", ylabel="Correlation with the fit")
    figure.legend(loc="outside right upper")
    return figure
