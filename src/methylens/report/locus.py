"""A figure of one locus: transcripts, CpG islands, each probe's betas and a statistic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from methylens.annotation.gene_models import GeneModels
from methylens.report.style import BLUE, GREEN, GREY, PALETTE, RED, truncate_label
from methylens.runtime.arrays import FloatArray

MAX_TRANSCRIPTS = 8
MAX_POINTS = 10_000
"""Beyond this, the track of betas shows a sample of the points, and each probe's extremes."""
MAX_LEVELS = len(PALETTE)
_MAX_ISLAND_GAP = 1_000
_TRACK_HEIGHT = 0.17


@dataclass(frozen=True, kw_only=True, eq=False)
class Locus:
    """What `plot_locus` draws.

    Attributes
    ----------
    probes
        Indexed by probe, with the columns chrom, position and island as in an annotation (NA if
        unknown), statistic, and is_highlighted. Without positions, probes are evenly spaced.
    betas
        Probes x samples, in the order of `probes`.
    colors
        A named value per sample: labels, or numbers for a colour scale. NA is grey.
    gene_models, gene
        The transcripts in view are drawn; those of `gene` come first, and widen the view.
    expression, lead_probe
        A named value per sample, plotted against that probe's betas in a side panel.
    span
        First and last position of a range to shade.
    """

    title: str
    probes: pd.DataFrame
    betas: FloatArray
    statistic_label: str
    highlight_label: str
    colors: pd.Series
    missing_label: str = "NA"
    gene_models: GeneModels | None = None
    gene: str | None = None
    expression: pd.Series | None = None
    lead_probe: str | None = None
    span: tuple[int, int] | None = None


def plot_locus(locus: Locus) -> Figure:
    """Draw the tracks on one genomic axis and, given expression, the scatter plot beside them."""
    probes = locus.probes
    chrom = probes["chrom"].mode().iloc[0] if probes["position"].notna().any() else None
    is_shown = probes["chrom"].isin([chrom]).to_numpy() if chrom else np.ones(len(probes), bool)
    probes = probes[is_shown]
    x = (
        probes["position"].to_numpy(float, na_value=np.nan)
        if chrom
        else np.arange(len(probes), dtype=float)
    )
    transcripts, limits = _select_transcripts(locus, chrom, x)
    has_islands = bool(probes["island"].notna().any())

    # Fixed margins: the constrained layout would triple the drawing time.
    model_height = _TRACK_HEIGHT * (len(transcripts) + has_islands)
    height = 4.3 + model_height
    figure = Figure(figsize=(10.5, height))
    right = 0.66 if locus.expression is not None else 0.98
    heights = [model_height or 0.01, 1.9, 1.0]
    margins = {"left": 0.12, "right": right, "bottom": 0.75 / height, "top": 1 - 0.55 / height}
    layout: dict[str, Any] = {"height_ratios": heights, "hspace": 0.1, **margins}
    models, betas, statistics = figure.subplots(3, gridspec_kw=layout)
    _draw_transcripts(models, transcripts, locus.gene_models)
    if has_islands:
        _draw_islands(
            models, x, probes["island"], len(transcripts), _MAX_ISLAND_GAP if chrom else 1
        )
    models.set_ylim(max(len(transcripts) + has_islands, 1) - 0.5, -0.5)
    models.set_axis_off()
    codes, handles = _assign_colors(locus.colors, locus.missing_label)
    _draw_betas(betas, x, locus.betas[is_shown], codes, handles, limits)
    _draw_statistics(statistics, x, probes, locus)
    for axes in (models, betas, statistics):
        axes.set_xlim(limits)
        if locus.span is not None:
            axes.axvspan(*locus.span, color="0.92", zorder=0)
    if chrom:
        statistics.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        statistics.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        statistics.set_xlabel(f"Position on {truncate_label(chrom)}")
    elif len(probes) <= 25:
        labels = [truncate_label(name, 12) for name in probes.index]
        statistics.set_xticks(x, labels, rotation=40, ha="right", size=7.5)
    else:
        statistics.set(xlabel="Probes (no positions)", xticks=[])
    if locus.expression is not None and locus.lead_probe is not None:
        axes = figure.add_axes((0.74, 0.75 / height, 0.245, 3.0 / height))
        lead_betas = locus.betas[locus.probes.index.get_loc(locus.lead_probe)]
        _draw_points(axes, lead_betas, locus.expression.to_numpy(), codes, handles, 4)
        axes.set_xlabel(f"Beta at {truncate_label(locus.lead_probe, 20)}")
        axes.set_ylabel(str(locus.expression.name))
        axes.locator_params(nbins=4)
    figure.text(0.01, 1 - 0.08 / height, truncate_label(locus.title, 90), va="top", weight="bold")
    title = Line2D([], [], linestyle="", label=f"{truncate_label(locus.colors.name, 20)}:")
    style: dict[str, Any] = {"columnspacing": 0.8, "handletextpad": 0, "fontsize": 8.5}
    anchor = (1, 1 - 0.22 / height)
    figure.legend(handles=[title, *handles], bbox_to_anchor=anchor, ncols=MAX_LEVELS + 2, **style)
    return figure


def _select_transcripts(
    locus: Locus, chrom: str | None, x: FloatArray
) -> tuple[pd.DataFrame, tuple[float, float]]:
    """Return the transcripts to draw, by their rows in the gene models, and the axis limits."""
    start, end, transcripts = float(np.nanmin(x)), float(np.nanmax(x)), pd.DataFrame()
    if locus.gene_models is not None and chrom:
        table = locus.gene_models.transcripts
        table = table[(table["chrom"] == chrom) & (table["end"] > start - 1e6)]
        table = table[table["start"] < end + 1e6]
        focal = table[table["gene"] == locus.gene]
        start, end = min([start, *focal["start"]]), max([end, *focal["end"]])
        others = table[(table["gene"] != locus.gene) & (table["end"] > start)]
        others = others[others["start"] < end].drop_duplicates("gene")
        focal = focal[: max(MAX_TRANSCRIPTS // 2, MAX_TRANSCRIPTS - len(others))]
        nearest = (others["start"] + others["end"] - start - end).abs().sort_values().index
        transcripts = pd.concat([focal, others.loc[nearest]])[:MAX_TRANSCRIPTS]
        transcripts["is_focal"] = transcripts["gene"] == locus.gene
    margin = max(0.03 * (end - start), 50 if chrom else 0.6)
    return transcripts, (start - margin, end + margin)


def _label_track(axes: Axes, row: int, label: str) -> None:
    style: dict[str, Any] = {"ha": "right", "va": "center", "size": 7.5}
    axes.text(-0.005, row, label, transform=axes.get_yaxis_transform(), **style)


def _draw_transcripts(axes: Axes, transcripts: pd.DataFrame, models: GeneModels | None) -> None:
    """Coding exons are thick, and an arrowhead marks the transcription start."""
    for row, (index, transcript) in enumerate(transcripts.iterrows()):
        assert models is not None
        first, last = models.exons["row"].searchsorted([index, index + 1])
        exons = models.exons[["start", "end"]].to_numpy()[first:last]
        coding = exons.clip(transcript["cds_start"], transcript["cds_end"])
        color = BLUE if transcript["is_focal"] else GREY
        axes.plot([transcript["start"], transcript["end"]], [row, row], color=color, lw=0.8)
        for spans, half in ((exons, 0.17), (coding[coding[:, 1] > coding[:, 0]], 0.33)):
            ranges = [(start, end - start) for start, end in spans]
            axes.broken_barh(ranges, (row - half, 2 * half), color=color, lw=0.4)
        tss, marker = ("start", ">") if transcript["strand"] == "+" else ("end", "<")
        axes.plot(transcript[tss], row, marker, color="black", ms=4)
        name = transcript["transcript" if transcript["is_focal"] else "gene"]
        _label_track(axes, row, truncate_label(name, 18))


def _draw_islands(axes: Axes, x: FloatArray, relations: pd.Series, row: int, max_gap: int) -> None:
    """An annotation has no island bounds, so each bar spans a run of probes in an island."""
    order = np.argsort(x)
    x, in_island = x[order], relations.isin(["Island"]).to_numpy()[order]
    is_joined = np.append(False, in_island[:-1] & (np.diff(x) <= max_gap))
    runs = pd.Series(x[in_island]).groupby(np.cumsum(~is_joined)[in_island]).agg(["min", "max"])
    ranges = [(start, end - start) for start, end in runs.to_numpy()]
    axes.broken_barh(ranges, (row - 0.25, 0.5), color=GREEN, lw=2)
    _label_track(axes, row, "CpG islands")


def _assign_colors(values: pd.Series, missing_label: str) -> tuple[np.ndarray, list[Line2D]]:
    """Return each sample's index into the legend entries. Numbers are cut at their quintiles."""
    palette: Sequence[Any] = PALETTE
    if pd.api.types.is_numeric_dtype(values.dtype) and values.nunique() > MAX_LEVELS:
        values = pd.qcut(values, 5, duplicates="drop", precision=2)
        palette = ("#00224E", "#434E6C", "#7D7C78", "#BCAE6C", "#E5C800")
    codes, levels = pd.factorize(values, sort=True)
    is_frequent = pd.Series(np.bincount(codes + 1)[1:]).rank(method="first", ascending=False)
    shown = np.flatnonzero(is_frequent <= MAX_LEVELS)
    entries = [(levels[level], color) for level, color in zip(shown, palette, strict=False)]
    indices = pd.Index(shown).get_indexer(codes)
    if (indices < 0).any():
        indices[indices < 0] = len(entries)
        entries.append(("other" if len(levels) > MAX_LEVELS else missing_label, "0.72"))
    style: dict[str, Any] = {"marker": "o", "linestyle": "", "ms": 5}
    length = max(8, 80 // len(entries))
    return indices, [
        Line2D([], [], color=color, label=truncate_label(name, length), **style)
        for name, color in entries
    ]


def _draw_points(
    axes: Axes, x: FloatArray, y: FloatArray, codes: np.ndarray, handles: list[Line2D], size: float
) -> None:
    """Large groups are drawn first, so that they do not hide small ones."""
    style: dict[str, Any] = {"ms": size, "mew": 0, "alpha": 0.65, "rasterized": len(x) > 1_500}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        axes.plot(x[codes == code], y[codes == code], "o", c=handles[code].get_color(), **style)


def _draw_betas(
    axes: Axes,
    x: FloatArray,
    betas: FloatArray,
    codes: np.ndarray,
    handles: list[Line2D],
    limits: tuple[float, float],
) -> None:
    rng = np.random.default_rng(0)
    is_drawn = rng.random(betas.shape) < MAX_POINTS / betas.size
    for reduction in (np.fmin, np.fmax):
        is_drawn |= betas == reduction.reduce(betas, axis=1, keepdims=True)
    probes, samples = np.nonzero(is_drawn)
    jitter = rng.uniform(-1, 1, len(probes)) * (limits[1] - limits[0]) * min(0.012, 0.1 / len(x))
    _draw_points(axes, x[probes] + jitter, betas[is_drawn], codes[samples], handles, 2.4)
    axes.set(ylabel="Beta", ylim=(-0.03, 1.03), yticks=[0, 0.5, 1], xticks=[])


def _draw_statistics(axes: Axes, x: FloatArray, probes: pd.DataFrame, locus: Locus) -> None:
    values, is_highlighted = probes["statistic"].to_numpy(), probes["is_highlighted"].to_numpy()
    axes.axhline(0, color="0.6", linewidth=0.8)
    axes.vlines(x, 0, np.nan_to_num(values), color="0.6", linewidth=0.8)
    axes.plot(x[~is_highlighted], values[~is_highlighted], "o", color=GREY, ms=3.5)
    axes.plot(x[is_highlighted], values[is_highlighted], "D", color=RED, ms=5)
    if is_highlighted.any():
        style: dict[str, Any] = {"color": RED, "size": 8, "ha": "right", "va": "top"}
        axes.text(1, 1.06, f"◆ {locus.highlight_label}", transform=axes.transAxes, **style)
    axes.set_ylabel(locus.statistic_label)
    axes.margins(y=0.25)
    axes.locator_params("y", nbins=4)
