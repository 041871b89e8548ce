"""What the reports of `differential` and `regions` share: genome-wide figures and design text."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from methylens.cohort.design import describe_sample_counts
from methylens.cohort.probe_annotation import rank_chromosomes
from methylens.report.style import BLUE, GREY, RED, truncate_label
from methylens.results.design_result import DesignResult
from methylens.runtime.arrays import FloatArray

MAX_LARGE_POINTS = 1_000
MAX_VECTOR_POINTS = 2_000
GRID_SIZE = 1_000
MAX_LABELS, MAX_LABEL_CANDIDATES = 10, 60
LIGHT_GREY = "#C4C4C4"
LIMMA_REFERENCE = "Smyth GK (2004). Stat Appl Genet Mol Biol 3:3. doi:10.2202/1544-6115.1027"


def build_headline(result: DesignResult, tested: dict[str, str]) -> dict[str, str]:
    sizes, samples = result.groups.value_counts(), {"samples": f"{len(result.groups):,}"}
    if result.contrast:
        counts = " / ".join(f"{sizes[name]:,}" for name in result.contrast)
        samples = {f"samples: {' / '.join(result.contrast)}": counts}
    findings = {
        f"{name} ({result.describe_threshold()})": f"{count:,}"
        for name, count in result.count_findings().items()
    }
    return samples | tested | findings


def describe_model(result: DesignResult) -> str:
    design = result.design
    pairing = ", with an intercept for each patient" if design.pair_count else ""
    rescaling = "Beta values were clipped to [0.001, 0.999]"
    if result.is_sequenced:
        rescaling = "Read fractions were rescaled to [0.1, 0.9]"
    return (
        f"Methylation was tested in {describe_sample_counts(design)} with methylens "
        f"{result.versions['methylens']}: {result.describe_test()}. {rescaling} and converted "
        "to M-values. A linear model was fitted to each probe on the samples in which it was "
        f"measured{pairing}{result.describe_adjustment()}."
    )


def create_panel(
    width: float, height: float, *, bottom: float = 0.5, right: float = 0.15
) -> tuple[Figure, Axes]:
    """One axes with fixed margins, in inches. A layout engine would double the drawing time."""
    figure, left, top = Figure(figsize=(width, height)), 0.75, 0.35
    box = (left, bottom, width - left - right, height - bottom - top)
    return figure, figure.add_axes(tuple(np.divide(box, (width, height, width, height))))


def plot_points(
    axes: Axes, x: FloatArray, y: FloatArray, color: str, label: str | None = None, size: int = 0
) -> None:
    """Scatter any number of points. Of those that coincide on the page, one is drawn."""
    is_finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[is_finite], y[is_finite]
    size = size or (6 if len(x) < MAX_LARGE_POINTS else 3)
    if len(x) >= MAX_LARGE_POINTS:
        columns, rows = (((v - v.min()) / (np.ptp(v) or 1) * GRID_SIZE).astype(int) for v in (x, y))
        index_by_cell = np.full((GRID_SIZE + 1, GRID_SIZE + 1), -1, np.int32)
        index_by_cell[columns, rows] = np.arange(len(x))
        visible = index_by_cell[index_by_cell >= 0]
        x, y = x[visible], y[visible]
    axes.plot(
        x, y, ".", ms=size, mew=0, color=color, label=label, rasterized=len(x) > MAX_VECTOR_POINTS
    )


def plot_volcano(result: DesignResult, table: pd.DataFrame) -> Figure:
    """`table` is in order of p, with delta_beta, p, significant and optionally genes."""
    figure, axes = create_panel(9, 4)
    x, y = table["delta_beta"].to_numpy(), -np.log10(table["p"].to_numpy())
    is_significant = table["significant"].to_numpy()
    plot_points(axes, x[~is_significant], y[~is_significant], GREY)
    sides = (is_significant & (x >= 0), is_significant & (x < 0))
    for name, side, color in zip(result.count_findings(), sides, (RED, BLUE), strict=False):
        plot_points(axes, x[side], y[side], color, truncate_label(name, 36))
    effect = "Difference in beta, " + truncate_label(result.describe_test(), 50)
    if result.design.is_f_test:
        effect = "Difference in beta, highest group minus lowest"
    elif result.contrast is None:
        effect = f"Change in beta per unit of {truncate_label(result.groups.name)}"
    axes.set(xlabel=effect, ylabel="-log10 p")
    axes.margins(x=0.1, y=0.08)
    figure.legend(loc="upper center", ncols=2, markerscale=2, handletextpad=0, fontsize=8.5)
    _label_genes(axes, table, x, y)
    return figure


def plot_manhattan(table: pd.DataFrame, positions: pd.Series) -> Figure:
    """`table` is as for `plot_volcano`, with chrom."""
    figure, axes = create_panel(9, 3.2)
    is_located = table["chrom"].notna() & positions.notna() & table["p"].notna()
    table, bases = table[is_located], positions[is_located].to_numpy(np.float64)
    ranks = rank_chromosomes(table["chrom"])
    ends = pd.Series(bases).groupby(ranks).max().to_numpy()
    offsets = np.cumsum(ends) - ends
    x, y = (offsets[ranks] + bases) / 1e6, -np.log10(table["p"].to_numpy())
    is_significant = table["significant"].to_numpy()
    for parity, color in enumerate((GREY, LIGHT_GREY)):
        members = ~is_significant & (ranks % 2 == parity)
        plot_points(axes, x[members], y[members], color)
    plot_points(axes, x[is_significant], y[is_significant], RED)
    names = table["chrom"].iloc[pd.Series(ranks).drop_duplicates().sort_values().index]
    axes.set(ylabel="-log10 p", xlabel="Chromosome")
    if len(names) == 1:
        axes.set_xlabel(f"Position on {truncate_label(names.iloc[0])} (Mb)")
    else:
        # Of adjacent short chromosomes, every second one is labelled.
        is_wide = ends / ends.sum() > np.where(np.arange(len(ends)) % 2, 0.008, 0.025)
        labels = [truncate_label(name.removeprefix("chr"), 8) for name in names[is_wide]]
        axes.set_xticks((offsets + ends / 2)[is_wide] / 1e6, labels, fontsize=7.5)
    axes.margins(x=0.03, y=0.1)
    _label_genes(axes, table, x, y)
    return figure


def _label_genes(axes: Axes, table: pd.DataFrame, x: FloatArray, y: FloatArray) -> None:
    """Label the best significant point of the top genes, where the labels do not overlap."""
    if "genes" not in table:
        return
    axes.autoscale_view()
    size_in_points = np.array(axes.bbox.size) / axes.figure.dpi * 72
    boxes: dict[str, Bbox] = {}
    for index in np.flatnonzero(table["significant"])[:MAX_LABEL_CANDIDATES]:
        gene = truncate_label(table["genes"].iloc[index].partition(";")[0], 14)
        left, bottom = axes.transLimits.transform((x[index], y[index])) * size_in_points
        box = Bbox.from_bounds(left - 3 * len(gene), bottom, 6 * len(gene), 9)
        if gene and gene not in boxes and not box.count_overlaps(list(boxes.values())):
            boxes[gene] = box
            offset: dict[str, Any] = {"xytext": (0, 3), "textcoords": "offset points"}
            axes.annotate(gene, (x[index], y[index]), ha="center", fontsize=7.5, **offset)
        if len(boxes) == MAX_LABELS:
            return
