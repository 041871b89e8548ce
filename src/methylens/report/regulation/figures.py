"""The figures of `regulation`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch, Rectangle

from methylens.analyses.regulation.labels import DOWN, UP
from methylens.analyses.regulation.result import RegulationResult
from methylens.analyses.regulation.tables import BASELINE, MODEL
from methylens.features.table import FAMILIES
from methylens.report.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    create_figure,
    truncate_label,
)

FAMILY_COLOURS = dict(zip(FAMILIES, (BLUE, ORANGE, GREEN, PURPLE), strict=True))


def plot_roc(result: RegulationResult) -> Figure:
    figure, axes = create_figure(width=4.8, height=4.3)
    values = result.contributions.set_index(["kind", "part"])["auc_alone"]
    lines = {MODEL: (result.auc, BLACK, "-", 2.2), BASELINE: (result.baseline_auc, GREY, "--", 1.6)}
    for name, curve in result.curves.items():
        auc, colour, style, width = lines.get(name) or (
            values["family", name],
            FAMILY_COLOURS[name],
            "-",
            1.1,
        )
        label = f"{name if name in lines else f'{name} features'}: {auc:.3f}"
        axes.plot(*curve.to_numpy().T, style, color=colour, lw=width, label=label)
    axes.plot([0, 1], [0, 1], ":", color=GREY, lw=1)
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(loc="lower right", title="Held-out AUC", fontsize=8.5, alignment="left")
    return figure


def plot_probabilities(result: RegulationResult) -> Figure:
    figure, axes = create_figure(width=4.2, height=4.3)
    table = result.predictions
    values = [table.loc[table["label"] == label, "probability"] for label in (DOWN, UP)]
    axes.hist(values, bins=20, range=(0, 1), color=[BLUE, RED], label=[DOWN, UP])
    axes.set(xlabel="Held-out probability of up", ylabel=f"{result.model.level.capitalize()}s")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def plot_grid(scores: pd.DataFrame, column: str, label: str) -> Figure:
    """A panel for each selector: the mean AUC of each classifier at each value of `column`."""
    selectors = scores["selector"].unique()
    means = scores.groupby(["selector", "classifier", column], sort=False)["auc"].mean()
    column_count = min(2, len(selectors))
    row_count = -(-len(selectors) // column_count)
    figure, axes = create_figure(
        row_count,
        column_count,
        width=max(5.0, 2.2 + 0.36 * column_count * scores[column].nunique()),
        height=row_count * (1.1 + 0.26 * scores["classifier"].nunique()),
        squeeze=False,
        sharey=True,
    )
    # Differences of a few thousandths are noise, and must not fill the colour scale.
    scale = Normalize(min(means.min(), means.max() - 0.05), means.max())
    for panel, selector in zip(axes.flat, selectors, strict=False):
        rows = scores[scores["selector"] == selector]
        table = means[selector].unstack().loc[rows["classifier"].unique(), rows[column].unique()]
        image = _draw_heat_map(panel, table, scale)
        panel.set(title=selector, xlabel=label)
    for unused in axes.flat[len(selectors) :]:
        unused.remove()
    figure.colorbar(image, ax=axes.flat[: len(selectors)], label="AUC", aspect=12 * row_count)
    return figure


def _draw_heat_map(axes: Axes, table: pd.DataFrame, scale: Normalize) -> AxesImage:
    image = axes.imshow(table.to_numpy(), norm=scale, aspect="auto")
    is_dense = table.shape[1] > 6
    for (row, column), auc in np.ndenumerate(table.to_numpy()):
        text = f"{auc:.2f}".removeprefix("0") if is_dense else f"{auc:.3f}"
        colour = "black" if scale(auc) > 0.55 else "white"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7.5)
    axes.set_xticks(range(table.shape[1]), table.columns, fontsize=7 if is_dense else 8.5)
    axes.set_yticks(range(len(table)), table.index)
    return image


def plot_contributions(result: RegulationResult, grouping: str) -> Figure:
    table = result.contributions[result.contributions["kind"] == grouping]
    figure, (alone, permuted) = create_figure(
        1, 2, width=9, height=0.9 + 0.24 * len(table), sharey=True
    )
    colours = [FAMILY_COLOURS.get(name, BLUE) for name in table["part"]]
    alone.barh(table["part"], table["auc_alone"] - 0.5, left=0.5, color=colours)
    alone.axvline(result.auc, color=BLACK, linestyle="--", lw=1)
    alone.set(xlabel="AUC alone (dashed: the full model)", ylim=(len(table) - 0.4, -0.6))
    permuted.barh(table["part"], table["auc_lost"], color=colours)
    permuted.axvline(0, color=BLACK, lw=0.8)
    permuted.set(xlabel="AUC lost on permutation")
    return figure


def plot_clusters(result: RegulationResult) -> Figure:
    table = result.clusters
    count = len(table)
    side = 0.9 + 0.125 * max(count, 16)
    figure, axes = create_figure(width=side + 2, height=side)
    image = axes.imshow(
        table[table["feature"]].to_numpy(), vmin=0, vmax=1, interpolation="none", aspect="auto"
    )
    for indices in table.groupby("cluster").indices.values():
        if len(indices) > 1:
            corner, size = (indices[0] - 0.5,) * 2, len(indices)
            axes.add_patch(Rectangle(corner, size, size, fill=False, edgecolor="white", lw=1.2))
    axes.set_yticks(
        range(count), [truncate_label(name, 32) for name in table["feature"]], fontsize=7.5
    )
    axes.set_xticks([])
    families = [FAMILY_COLOURS[family] for family in table["family"]]
    axes.bar(range(count), count / 40, 1, bottom=count - 0.5, color=families)
    axes.barh(range(count), count / 40, 1, left=count - 0.5, color=families)
    edge = count - 0.5 + count / 40
    axes.set(xlim=(-0.5, edge), ylim=(edge, -0.5))
    keys = [Patch(color=FAMILY_COLOURS[name], label=name) for name in table["family"].unique()]
    figure.legend(handles=keys, loc="outside lower center", ncols=4, fontsize=8.5)
    figure.colorbar(image, label="Absolute correlation", shrink=0.6)
    return figure
