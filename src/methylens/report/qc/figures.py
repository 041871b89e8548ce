"""The figures of sample quality control."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from methylens.quality import sex
from methylens.quality.assessment import Assessment
from methylens.quality.identity import SAME_DONOR_AGREEMENT
from methylens.report.style import BLUE, GREY, ORANGE, PALETTE, RED, create_figure, truncate_label
from methylens.stats.multiple_testing import SIGNIFICANT_Q

MAX_LABELED_POINTS = 6
MAX_VECTOR_POINTS = 300
MAX_ASSOCIATION_ROWS = 25
MARKERS = "os"
MAX_LEGEND_ENTRIES = 12
THRESHOLD_STYLE = {"color": "black", "linestyle": "--", "linewidth": 1}


def plot_ranked_metric(values: pd.Series, threshold: float, *, flags_high: bool) -> Figure:
    """Draw the samples in order of a metric, and name those beyond its threshold."""
    figure, axes = create_figure(width=4.1, height=3.1)
    values = values.dropna().sort_values(ascending=not flags_high, kind="stable")
    is_flagged = (values > threshold if flags_high else values < threshold).to_numpy()
    ranks = np.arange(1, len(values) + 1)
    for keep_mask, color in ((~is_flagged, BLUE), (is_flagged, RED)):
        is_dense = keep_mask.sum() > MAX_VECTOR_POINTS
        axes.plot(ranks[keep_mask], values[keep_mask], ".", color=color, rasterized=is_dense)
    axes.axhline(threshold, **THRESHOLD_STYLE)
    axes.set(xlabel="Sample rank", ylabel=values.name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if is_flagged.any():
        names = [truncate_label(name, 22) for name in values.index[is_flagged][:MAX_LABELED_POINTS]]
        names += ["…"] * bool(is_flagged.sum() > MAX_LABELED_POINTS)
        y, alignment = (0.97, "top") if flags_high else (0.03, "bottom")
        style = {"ha": "right", "va": alignment, "color": RED, "size": 8}
        axes.text(0.98, y, "\n".join(names), transform=axes.transAxes, **style)
    return figure


def plot_densities(densities: pd.DataFrame, flagged_samples: list[str]) -> Figure:
    figure, axes = create_figure(width=6.4, height=3.4)
    is_flagged = densities.columns.isin(flagged_samples)
    for keep_mask, color, label in (
        (~is_flagged, BLUE, "not flagged"),
        (is_flagged, RED, "flagged"),
    ):
        curves = [np.column_stack([densities.index, y]) for y in densities.to_numpy().T[keep_mask]]
        if curves:
            alpha = max(0.2, min(0.8, 20 / len(curves)))
            lines = LineCollection(
                curves, color=color, lw=0.9, alpha=alpha, label=label, rasterized=True
            )
            axes.add_collection(lines)
    axes.autoscale()
    axes.set(xlabel="Beta", ylabel="Density", xlim=(0, 1), ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def plot_sex(metrics: pd.DataFrame, metric: str) -> Figure:
    figure, axes = create_figure(width=4.1, height=3.1)
    stated = metrics.get("stated_sex", pd.Series(index=metrics.index, dtype="str"))
    groups = metrics[metric].dropna().groupby(stated.fillna("not stated"))
    colors = {sex.FEMALE: ORANGE, sex.MALE: BLUE}
    for index, (name, values) in enumerate(groups):
        offsets = np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
        axes.plot(index + offsets, values, ".", color=colors.get(name, GREY))
    for limit in set(sex.LIMITS[metric]):
        axes.axhline(limit, **THRESHOLD_STYLE)
    axes.set_xticks(range(groups.ngroups), list(groups.groups))
    axes.set(xlabel="Stated sex", ylabel=metric, xlim=(-0.5, groups.ngroups - 0.5))
    return figure


def plot_snp_agreement(agreements: np.ndarray) -> Figure:
    figure, axes = create_figure(width=4.1, height=3.1)
    counts, edges = np.histogram(agreements.clip(0, 1), 40, (0, 1))
    axes.stairs(np.sqrt(counts), edges, fill=True, color=BLUE)
    axes.axvline(SAME_DONOR_AGREEMENT, **THRESHOLD_STYLE)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(lambda height, _: f"{height**2:,.0f}")
    axes.set(
        xlabel="Genotype agreement", ylabel="Pairs of samples (square-root scale)", xlim=(0, 1)
    )
    return figure


def plot_components(assessment: Assessment, columns: list[str]) -> Figure:
    """Draw the first two components once for each of `columns`, or once without colours."""
    scores = assessment.components.reindex(columns=["PC1", "PC2"], fill_value=0.0)
    fractions = assessment.explained_variance.reindex(scores.columns, fill_value=0.0)
    panel_count = max(1, len(columns))
    column_count = min(2, panel_count)
    row_count = -(-panel_count // column_count)
    size = {"width": 5.0 * column_count, "height": 3.3 * row_count}
    figure, grid = create_figure(row_count, column_count, squeeze=False, **size)
    for index, axes in enumerate(grid.flat):
        if index >= panel_count:
            axes.set_visible(False)
        elif columns:
            _scatter_by_column(axes, scores, assessment.variables[columns[index]])
        else:
            axes.plot(scores["PC1"], scores["PC2"], "o", ms=4, mew=0, color=BLUE)
        axes.set(xlabel=f"PC1 ({fractions['PC1']:.0%})", ylabel=f"PC2 ({fractions['PC2']:.0%})")
        axes.locator_params(nbins=4)
    return figure


def _scatter_by_column(axes: Axes, scores: pd.DataFrame, column: pd.Series) -> None:
    axes.set_title(truncate_label(column.name))
    is_dense = len(scores) > MAX_VECTOR_POINTS
    style: dict[str, Any] = {
        "s": 10 if is_dense else 20,
        "linewidths": 0,
        "alpha": 0.8,
        "rasterized": is_dense,
    }
    x, y = scores.to_numpy().T
    is_missing = column.isna().to_numpy()
    axes.scatter(x[is_missing], y[is_missing], color="0.8", **style)
    if column.dtype.kind == "f":
        points = axes.scatter(x[~is_missing], y[~is_missing], c=column[~is_missing], **style)
        axes.figure.colorbar(points, ax=axes)
        return
    codes, levels = pd.factorize(column, sort=True)
    has_legend = 0 < len(levels) <= MAX_LEGEND_ENTRIES
    if not has_legend:
        colors = np.array(PALETTE)[codes[~is_missing] % len(PALETTE)]
        axes.scatter(x[~is_missing], y[~is_missing], c=colors, **style)
        return
    handles = []
    for code in range(len(levels)):
        marker, color = MARKERS[code // len(PALETTE)], PALETTE[code % len(PALETTE)]
        is_member = codes == code
        handles.append(axes.scatter(x[is_member], y[is_member], c=color, marker=marker, **style))
    labels = [truncate_label(level, 16) for level in levels]
    axes.legend(
        handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, handletextpad=0
    )


def plot_associations(assessment: Assessment, columns: list[str]) -> Figure:
    fractions = assessment.explained_variance
    table = assessment.associations.pivot(index="column", columns="response")
    r_squared, q = (
        table[name].reindex(columns[:MAX_ASSOCIATION_ROWS], columns=fractions.index)
        for name in ("r_squared", "q")
    )
    figure, axes = create_figure(width=3 + 0.6 * len(fractions), height=0.9 + 0.3 * len(r_squared))
    axes.pcolormesh(r_squared.to_numpy(float), cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(q.to_numpy(float) < SIGNIFICANT_Q):
        value = r_squared.iloc[row, column]
        style = {"ha": "center", "va": "center", "size": 8.5, "c": "w" if value > 0.55 else "k"}
        axes.text(column + 0.5, row + 0.5, f"{value:.2f}", **style)
    labels = [f"{name}\n{fraction:.0%}" for name, fraction in fractions.items()]
    axes.set_xticks(np.arange(len(fractions)) + 0.5, labels)
    names = [truncate_label(name, 28) for name in r_squared.index]
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.invert_yaxis()
    return figure
