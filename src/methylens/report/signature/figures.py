"""The figures of a signature's report."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from methylens.analyses.signature.config import SIGNATURE
from methylens.analyses.signature.result import SignatureResult
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.report.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SEQUENTIAL,
    SKY,
    create_figure,
    set_log_scale,
    truncate_label,
)
from methylens.selection.rankers import RANKERS

MAX_PLOTTED_PAIRS = 25
_MAX_NUMBERED_CLASSES = 16
_MAX_MARKED_POINTS = 40


def plot_curve(result: SignatureResult) -> Figure:
    rankers = result.curve.groupby("ranker", sort=False)
    width = 4.6 + 1.8 * len(rankers)
    figure, row = create_figure(1, len(rankers), width=width, sharey=True, squeeze=False)
    colors = (BLUE, SKY, ORANGE, BLACK, GREEN, PURPLE)
    styles = dict(
        zip(MULTICLASS_CLASSIFIERS, cycle(zip(colors, "oPsDv^", strict=True)), strict=False)
    )
    best = result.score()
    for axes, (ranker, lines) in zip(row[0], rankers, strict=True):
        for name, line in lines.groupby("classifier", sort=False):
            color, marker = styles[name]
            point_marker = marker if len(line) <= _MAX_MARKED_POINTS else ""
            style = {
                "color": color,
                "marker": point_marker,
                "ms": 4,
                "label": MULTICLASS_CLASSIFIERS[name].description,
            }
            axes.plot(line["n_probes"], line["mcc"], **style)
        if ranker == best.ranker:
            axes.axvline(best.n_probes, color=GREY, linestyle="--", linewidth=1, zorder=0)
        set_log_scale(axes)
        axes.set(xlabel="Probes", title=RANKERS[ranker][0].upper() + RANKERS[ranker][1:])
        axes.grid(axis="y", color="0.92")
    row[0, 0].set(ylabel="MCC", ylim=(min(0, result.curve["mcc"].min()) - 0.03, 1.03))
    handles = {
        line.get_label(): line for axes in row[0] for line in axes.get_legend_handles_labels()[0]
    }
    figure.legend(
        handles=list(handles.values()), loc="outside lower center", ncols=2 + len(rankers)
    )
    return figure


def plot_confusion(confusion: pd.DataFrame, cohort: str) -> Figure:
    names = [truncate_label(name, 20) for name in confusion["label"].unique()]
    flat_counts = confusion.loc[confusion["cohort"] == cohort, "n_samples"]
    counts = flat_counts.to_numpy().reshape(len(names), -1)
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side_length = min(11, 2.9 + 0.25 * len(names))
    figure, axes = create_figure(width=side_length + 0.3, height=side_length)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    size = 9.5 if len(names) <= _MAX_NUMBERED_CLASSES else max(3, min(7, 500 / len(names)))
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if fractions[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", c=color, size=size)
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", size=size)
    axes.set_yticks(range(len(names)), names, size=size)
    axes.set(xlabel="Predicted", ylabel="True class", title=cohort.capitalize())
    return figure


def plot_class_accuracy(result: SignatureResult) -> Figure:
    names = [truncate_label(name, 20) for name in result.model.classes]
    cohorts = result.class_scores[result.class_scores["model"] == SIGNATURE].groupby(
        "cohort", sort=False
    )
    figure, axes = create_figure(width=4.6, height=max(3.8, 1 + 0.2 * len(names) * len(cohorts)))
    height = 0.8 / len(cohorts)
    for index, ((cohort, table), color) in enumerate(zip(cohorts, (BLUE, ORANGE), strict=False)):
        rows = np.arange(len(names)) + (index + 0.5) * height - 0.4
        bars = axes.barh(rows, table["accuracy"].fillna(0), height, color=color, label=cohort)
        counts = zip(table["accuracy"], table["n_samples"], strict=True)
        labels = [
            f"{fraction:.0%} of {count:,}" if count else "no samples" for fraction, count in counts
        ]
        axes.bar_label(bars, labels, padding=3, size=8.5)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 1.32), xticks=np.linspace(0, 1, 5), ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel("Recall")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if len(cohorts) > 1:
        figure.legend(loc="outside upper center", ncols=2)
    return figure


def plot_calibration(result: SignatureResult) -> Figure:
    figure, axes = create_figure(width=4.2, height=3.8)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    cohorts = result.calibration.groupby("cohort", sort=False)
    for (cohort, bins), color, marker in zip(cohorts, (BLUE, ORANGE), "os", strict=False):
        area = 15 + 200 * bins["n_samples"] / bins["n_samples"].sum()
        style = {"color": color, "marker": marker, "alpha": 0.8, "label": cohort}
        axes.scatter(bins["probability"], bins["accuracy"], area, **style)
    axes.set(xlabel="Predicted probability", ylabel="Accuracy", xlim=(0, 1.05), ylim=(-0.05, 1.05))
    axes.legend(loc="upper left", markerscale=0.7)
    return figure


def plot_novelty(result: SignatureResult) -> Figure:
    table = result.novelty
    figure, axes = create_figure(width=5.6, height=max(3, 1.2 + 0.3 * len(table)))
    for offset, column, color, label in (
        (-0.2, "called_when_known", BLUE, "Called when known"),
        (0.2, "rejected_when_omitted", ORANGE, "Rejected when omitted"),
    ):
        axes.barh(np.arange(len(table)) + offset, table[column], 0.4, color=color, label=label)
    axes.set_yticks(range(len(table)), [truncate_label(name, 20) for name in table["class"]])
    axes.set(xlabel="Samples of the class", xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def plot_heat_map(result: SignatureResult) -> Figure:
    probes = result.signature.head(len(result.betas))
    probes = probes.assign(up=probes["delta_beta"] > 0).sort_values(["marks", "up", "rank"])
    labels = result.predictions.set_index("sample")["label"].sort_values(kind="stable")
    sizes = labels.value_counts().sort_index()
    figure, axes = create_figure(width=10, height=1.9 + 0.15 * len(probes))
    colors = colormaps[SEQUENTIAL].with_extremes(bad="white")
    betas = result.betas.loc[probes["probe"], labels.index]
    image = axes.imshow(betas, cmap=colors, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ends = sizes.cumsum().to_numpy() - 0.5
    axes.vlines(ends[:-1], -0.5, len(probes) - 0.5, color="white", linewidth=1.5)
    names = [truncate_label(name, 20) for name in sizes.index]
    tick_style = {"rotation": 90, "size": 8} if len(names) > 4 else {}
    axes.set_xticks(ends - sizes.to_numpy() / 2, names, **tick_style)
    axes.set_yticks(
        range(len(probes)), _format_probe_labels(probes["probe"], probes.get("genes")), size=8
    )
    axes.tick_params(length=0)
    figure.colorbar(image, label="Beta", shrink=min(1, 15 / len(probes)), aspect=12, pad=0.02)
    return figure


def plot_importance(result: SignatureResult) -> Figure:
    figure, axes = create_figure(width=4.6, height=4)
    ranks = np.unique(np.geomspace(1, len(result.ranking), 400).round().astype(int))
    axes.plot(ranks, result.ranking["score"].to_numpy()[ranks - 1], color=BLUE)
    if result.cutoff is not None:
        axes.axhline(result.cutoff, color=RED, linestyle="--", label="Cut-off from shuffled labels")
        axes.legend()
    set_log_scale(axes)
    axes.set(xlabel="Rank", ylabel="Relative importance", ylim=(0, None))
    return figure


def plot_pair_graph(pairs: pd.DataFrame) -> Figure:
    """Each probe on the left is joined to those that split right below it, on the right."""
    pairs = pairs.head(MAX_PLOTTED_PAIRS)
    pairs = pairs.iloc[np.argsort(pd.factorize(pairs["probe"])[0], kind="stable")]
    figure, left = create_figure(width=5.8, height=4.4)
    heights = [
        _set_node_axis(axes, _format_probe_labels(pairs[probe], pairs.get(genes)))
        for axes, probe, genes in (
            (left, "probe", "genes"),
            (left.twinx(), "next_probe", "next_genes"),
        )
    ]
    for start, end, weight in zip(*heights, pairs["weight"] / pairs["weight"].max(), strict=True):
        left.plot([0, 1], [start, end], "o-", color=BLUE, ms=4, linewidth=3.5 * weight, alpha=0.6)
    left.set_xticks([0, 1], ["Splits first", "Splits next"])
    return figure


def _set_node_axis(axes: Axes, names: Sequence[str]) -> np.ndarray:
    """Space the distinct names along the axis, and return the height of each of `names`."""
    indices, distinct = pd.factorize(pd.Series(names))
    heights = (np.arange(len(distinct)) + 0.5) / len(distinct)
    axes.set_yticks(heights, distinct, size=8)
    axes.set_ylim(1, 0)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return heights[indices]


def _format_probe_labels(probes: pd.Series, genes: pd.Series | None) -> list[str]:
    genes = [""] * len(probes) if genes is None else genes
    return [
        f"{truncate_label(p, 24)} {truncate_label(g, 16)}".strip()
        for p, g in zip(probes, genes, strict=True)
    ]
