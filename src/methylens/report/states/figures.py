"""The figures of `states`."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from methylens.analyses.states.result import StatesResult
from methylens.report.style import BLACK, BLUE, GREY, RED, create_figure, truncate_label

COLOURS = {"hypo": BLUE, "normal": "#D0D0D0", "hyper": RED, "reference": BLACK}
LABELS = {
    "hypo": "hypomethylated",
    "normal": "neither",
    "hyper": "hypermethylated",
    "reference": "reference samples",
}
MAX_LABELLED_SAMPLES = 40


def plot_state_map(result: StatesResult) -> Figure:
    """Rows are ordered by prevalence, and samples by their states from the top row down."""
    states = result.state_map.to_numpy(float, na_value=np.nan)
    prevalence = (states == 1).sum(axis=1) / (~np.isnan(states)).sum(axis=1)
    rows = np.argsort(-prevalence, kind="stable")
    columns = np.lexsort(states[rows[::-1]] != 1)
    is_labelled = len(columns) <= MAX_LABELLED_SAMPLES
    figure, (cells, bars) = create_figure(
        1,
        2,
        width=10,
        height=1.3 + is_labelled + 0.16 * len(rows),
        sharey=True,
        width_ratios=(7, 1),
    )
    palette = ListedColormap([COLOURS[name] for name in ("hypo", "normal", "hyper")])
    ordered = states[np.ix_(rows, columns)]
    cells.imshow(ordered, cmap=palette, vmin=-1, vmax=1, aspect="auto", interpolation="none")
    cells.hlines(np.arange(len(rows) - 1) + 0.5, -0.5, len(columns) - 0.5, color="white", lw=0.8)
    names = [truncate_label(name, 32) for name in result.state_map.index[rows]]
    cells.set_yticks(range(len(rows)), names, fontsize=7.5)
    samples = result.state_map.columns[columns] if is_labelled else []
    cells.set_xticks(
        range(len(samples)), [truncate_label(x, 20) for x in samples], rotation=90, fontsize=7
    )
    cells.set(xlabel=f"{len(columns):,} samples (white: missing)")
    bars.barh(range(len(rows)), 100 * prevalence[rows], color=RED)
    bars.set(xlabel="Prevalence (%)", ylim=(len(rows) - 0.5, -0.5))
    _add_legend(figure, ["hyper", "normal", "hypo"])
    return figure


def plot_examples(result: StatesResult) -> Figure:
    """For each example: the histogram of betas by state or, with expression, a scatter plot."""
    examples = list(result.examples.groupby("label", sort=False))
    column_count = min(3, len(examples))
    row_count = -(-len(examples) // column_count)
    figure, axes = create_figure(
        row_count,
        column_count,
        width=max(6, 3.3 * column_count),
        height=0.4 + 2.5 * row_count,
        squeeze=False,
    )
    names = [name for name in COLOURS if name in set(result.examples["state"])]
    for panel, (label, table) in zip(axes.flat, examples, strict=False):
        groups = {name: table[table["state"] == name].dropna(subset="beta") for name in names}
        reference = groups.pop("reference", table[:0])["beta"]
        colours = [COLOURS[name] for name in groups]
        if "expression" in table:
            for rows, colour in zip(groups.values(), colours, strict=True):
                panel.scatter(
                    rows["beta"],
                    rows["expression"],
                    s=14,
                    color=colour,
                    edgecolor=GREY,
                    lw=0.3,
                )
        else:
            panel.hist(
                [rows["beta"] for rows in groups.values()],
                bins=40,
                range=(0, 1),
                stacked=True,
                color=colours,
            )
        panel.plot(
            reference,
            np.full(len(reference), 0.03),
            "|",
            color=BLACK,
            transform=panel.get_xaxis_transform(),
        )
        ylabel = "log2 expression" if "expression" in table else "Samples"
        panel.set(title=truncate_label(label, 36), xlabel="Beta", ylabel=ylabel, xlim=(0, 1))
    for panel in axes.flat[len(examples) :]:
        panel.remove()
    _add_legend(figure, names)
    return figure


def plot_prevalence(result: StatesResult) -> Figure:
    figure, axes = create_figure(width=4.8, height=3.4)
    features = result.features.drop_duplicates("feature")
    values = [100 * features[f"{name}_prevalence"].to_numpy() for name in ("hyper", "hypo")]
    axes.hist([x[x > 0] for x in values], bins=20, range=(0, 100), color=[RED, BLUE])
    axes.set(xlabel="Prevalence of the state (% of samples)", ylabel="Features")
    _add_legend(figure, ["hyper", "hypo"])
    return figure


def plot_samples(result: StatesResult) -> Figure:
    figure, axes = create_figure(width=4.2, height=3.4)
    percentages = 100 * result.samples[["hyper_fraction", "hypo_fraction"]].to_numpy()
    axes.scatter(*percentages.T, s=14, color=GREY, alpha=0.7, lw=0)
    axes.set(xlabel="Hypermethylated features (%)", ylabel="Hypomethylated features (%)")
    return figure


def _add_legend(figure: Figure, names: list[str]) -> None:
    handles = [Patch(color=COLOURS[name], label=LABELS[name]) for name in names]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(names), fontsize=8.5)
