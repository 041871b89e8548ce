"""The report of `predict` with a signature's model."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from methylens.analyses.signature.model import IMPUTATION_COUNT
from methylens.analyses.signature.prediction import NO_CALL, REASONS, PredictionResult
from methylens.analyses.signature.scoring import TEST
from methylens.report.page import Block, Notice, Page, Plot, Section, Table
from methylens.report.signature.figures import plot_confusion
from methylens.report.signature.page import format_headline
from methylens.report.style import BLUE, GREY, ORANGE, create_figure, truncate_label
from methylens.validation.novelty import ACCEPTANCE_RATE

_ELLIPSE_RADIUS = 2.448
_MAX_LABELLED_CLASSES = 16
_HINTS = (
    "Too few of the model's probes were measured. Give the whole array, or train again with this "
    "cohort as the test cohort, so that the signature uses only shared probes.",
    "These lie too far from their predicted class. They may be of another class or tissue, have "
    "failed, or have been processed very differently.",
    "No one class is likely enough.",
)


def build_page(result: PredictionResult) -> Page:
    table, called = result.predictions, result.called
    lead: list[Block] = [f"The model is {result.model}."]
    for reason, hint in zip(REASONS, _HINTS, strict=True):
        if count := (table["reason"] == reason).sum():
            lead.append(Notice(f"No call for {count:,} of {len(table):,}: {reason}. {hint}"))
    plots = [
        Plot("calls", partial(_plot_calls, result), "Samples called as each class."),
        Plot(
            "confidence",
            partial(_plot_confidence, result),
            "Each sample's coverage and probability. A call needs both to pass the dashed lines.",
        ),
    ]
    caption = (
        "coverage is the fraction of the signature's probes that the sample has. distance, from "
        f"all training samples, is typically 1, with a limit of {result.max_distance:.2f}. novelty "
        "is the distance from the predicted class over that class's limit. predictions.tsv has "
        "the probability of every class."
    )
    headline = {
        "samples": f"{len(table):,}",
        "called": f"{called.sum():,}",
        NO_CALL: f"{(~called).sum():,}",
        f"median coverage of {result.n_probes:,} probes": f"{table['coverage'].median():.0%}",
    }
    sections = [Section("Calls", plots)]
    if table["novelty"].notna().any():
        sections.append(Section("Among the reference classes", _build_reference_blocks(result)))
    if result.scores is not None:
        headline |= format_headline(result.scores.iloc[0], "known labels")
        sections.append(Section("Against the known labels", _build_score_blocks(result)))
    sections.append(Section("Samples", [Table(table.loc[:, :"novelty"], caption)]))
    return Page("Predictions", lead, headline, sections, _describe_methods(result))


def _build_reference_blocks(result: PredictionResult) -> list[Block]:
    map_caption = (
        "The new samples on two principal components of the training samples. Each ellipse holds "
        "95% of a Gaussian fit to one class. A sample can be far from a class in other dimensions."
    )
    novelty_caption = (
        "Each sample's distance from its predicted class, over all of the reference's probes. "
        f"About {ACCEPTANCE_RATE:.1%} of held-out training samples are below 1."
    )
    return [
        Plot("reference_map", partial(_plot_reference_map, result), map_caption),
        Plot("novelty", partial(_plot_novelty, result), novelty_caption),
    ]


def _build_score_blocks(result: PredictionResult) -> list[Block]:
    caption = "The most probable class of each labelled sample, shaded by row fraction."
    return [
        f"{'. '.join(result.describe_scores())}.",
        Plot("confusion", partial(plot_confusion, result.confusion, TEST), caption),
        Table(
            pd.DataFrame(result.class_scores).loc[:, "class":], "accuracy is the class's recall."
        ),
    ]


def _plot_samples(axes: Axes, result: PredictionResult, x: ArrayLike, y: ArrayLike) -> None:
    for mask, name, color, marker in (
        (result.called, "called", BLUE, "o"),
        (~result.called, NO_CALL, ORANGE, "X"),
    ):
        style: dict[str, Any] = {
            "color": color,
            "ms": 6,
            "mew": 0,
            "alpha": 0.7,
            "rasterized": True,
        }
        axes.plot(np.asarray(x)[mask], np.asarray(y)[mask], marker, label=name, **style)
    axes.figure.legend(loc="outside upper center", ncols=2)


def _plot_reference_map(result: PredictionResult) -> Figure:
    figure, axes = create_figure(width=5.6, height=4.8)
    reference, angles = result.reference_map, np.linspace(0, 2 * np.pi, 60)
    assert reference is not None and result.coordinates is not None
    circle = _ELLIPSE_RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    labelled = set(result.predictions["predicted"].value_counts().index[:_MAX_LABELLED_CLASSES])
    for name, mean, covariance in zip(
        result.classes, reference.class_means, reference.class_covariances, strict=True
    ):
        variances, directions = np.linalg.eigh(covariance)
        outline = mean + (circle * np.sqrt(variances.clip(0))) @ directions.T
        axes.fill(*outline.T, facecolor=(GREY, 0.1), edgecolor=GREY, linewidth=0.7)
        if len(result.classes) <= _MAX_LABELLED_CLASSES or name in labelled:
            box = {"facecolor": ("white", 0.6), "linewidth": 0, "pad": 1}
            axes.text(*mean, truncate_label(name, 20), ha="center", size=8, bbox=box, zorder=3)
    is_measured = result.predictions[["novelty"]].notna().to_numpy()
    _plot_samples(axes, result, *np.where(is_measured, result.coordinates, np.nan).T)
    axes.set(xlabel="Principal component 1", ylabel="Principal component 2")
    return figure


def _plot_novelty(result: PredictionResult) -> Figure:
    rows, names = pd.factorize(result.predictions["predicted"], sort=True)
    figure, axes = create_figure(width=4.6, height=max(3, 1.2 + 0.3 * len(names)))
    # Multiples of the golden ratio spread the points evenly without a random generator.
    jitter = (np.arange(len(rows)) * 0.618 + 0.5) % 1 - 0.5
    _plot_samples(axes, result, result.predictions["novelty"], rows + 0.6 * jitter)
    if (limit := result.parameters["max_novelty"]) <= 2 * result.predictions["novelty"].clip(
        1
    ).max():
        axes.axvline(limit, color=GREY, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(names)), [truncate_label(name, 20) for name in names])
    axes.set(xlabel="Novelty", xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    return figure


def _plot_calls(result: PredictionResult) -> Figure:
    called = result.predictions.loc[result.called, "call"].value_counts()
    counts = pd.concat([called.sort_index(), pd.Series({NO_CALL: (~result.called).sum()})])
    figure, axes = create_figure(width=4.8, height=max(3.6, 0.8 + 0.22 * len(counts)))
    bars = axes.barh(range(len(counts)), counts, color=[BLUE] * len(called) + [ORANGE])
    axes.bar_label(bars, padding=3)
    axes.set_yticks(range(len(counts)), [truncate_label(name, 24) for name in counts.index])
    axes.set(xlabel="Samples", ylim=(max(len(counts), 3) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _plot_confidence(result: PredictionResult) -> Figure:
    figure, axes = create_figure(width=4.8, height=3.6)
    table, parameters = result.predictions, result.parameters
    _plot_samples(axes, result, table["coverage"], table["probability"])
    axes.axvline(parameters["min_coverage"], color=GREY, linestyle="--", linewidth=1)
    axes.axhline(parameters["min_probability"], color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel="Coverage", ylabel="Probability", xlim=(-0.03, 1.03), ylim=(0, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _describe_methods(result: PredictionResult) -> str:
    parameters = result.parameters
    return (
        f"Samples were classified with methylens {result.versions['methylens']}, by "
        f"{result.model}. Where probes were missing, probabilities were averaged over "
        f"{IMPUTATION_COUNT} imputations from a factor model of the training samples. A class "
        f"was called if at least {parameters['min_coverage']:.0%} of the probes were measured, its "
        f"probability was at least {parameters['min_probability']:g}, and the sample's distance "
        "from the training samples was within the model's limits."
    )
