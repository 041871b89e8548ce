"""Figures of the enrichment report."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from methylens.report.style import BLUE, GREY, ORANGE, create_figure, set_log_scale, truncate_label
from methylens.stats.multiple_testing import SIGNIFICANT_Q


def plot_terms(terms: pd.DataFrame) -> Figure:
    figure, axes = create_figure(width=7.4, height=max(2.6, 1.0 + 0.33 * len(terms)))
    rows, neg_log_q = np.arange(len(terms)), -np.log10(terms["q"].to_numpy())
    max_overlap = terms["overlap"].max()
    is_significant = terms["q"].min() < SIGNIFICANT_Q
    colours = {"c": neg_log_q, "vmin": 0} if is_significant else {"color": GREY}
    axes.hlines(rows, 1, terms["fold"], color="0.85", zorder=0)
    axes.axvline(1, color=GREY, linewidth=0.8, zorder=0)
    areas = 20 + 180 * terms["overlap"] / max_overlap
    dots = axes.scatter(terms["fold"], rows, s=areas, edgecolors="0.2", linewidths=0.5, **colours)
    labels = [textwrap.fill(truncate_label(name, 84), 46) for name in terms["name"]]
    axes.set_yticks(rows, labels, fontsize=8.5, linespacing=0.95)
    axes.set(xlabel="Fold enrichment", ylim=(len(terms) - 0.3, -0.7))
    axes.set_xlim(0, 1.12 * max(1, terms["fold"].max()))
    if is_significant:
        figure.colorbar(dots, label="-log10 q", shrink=min(1, 7 / len(terms)), aspect=14)
    counts = sorted({terms["overlap"].min(), int(terms["overlap"].median()), max_overlap})
    keys = [axes.scatter([], [], s=20 + 180 * n / max_overlap, color="0.7") for n in counts]
    labels = [f"{count:,} listed gene{'s' if count > 1 else ''}" for count in counts]
    figure.legend(keys, labels, loc="outside lower right", ncols=len(counts))
    return figure


def plot_bias(curve: pd.DataFrame) -> Figure:
    figure, axes = create_figure(width=5.6, height=3.4)
    axes.scatter(curve["probes"], curve["observed"], color=BLUE, s=22, label="Observed", zorder=3)
    axes.plot(curve["probes"], curve["fitted"], color=ORANGE, label="Smoothed")
    mean = np.average(curve["observed"], weights=curve["genes"])
    axes.axhline(mean, color=GREY, linestyle="--", linewidth=1, label="Hypergeometric test")
    set_log_scale(axes)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Probes on the gene", ylabel="Fraction of genes listed", ylim=(0, None))
    axes.legend()
    return figure
