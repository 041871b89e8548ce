"""The report of `predict` with a regulation model."""

from functools import partial

from matplotlib.figure import Figure

from methylens.analyses.regulation.labels import DOWN, UP
from methylens.analyses.regulation.model import (
    MIN_COVERAGE,
    MIN_PROBABILITY,
    NO_CALL,
    RegulationPrediction,
)
from methylens.report.page import Notice, Page, Plot, Section, Table
from methylens.report.regulation.page import REFERENCES
from methylens.report.style import BLUE, GREY, RED, create_figure
from methylens.stats.multiple_testing import SIGNIFICANT_Q

COLOURS = {DOWN: BLUE, NO_CALL: GREY, UP: RED}


def build_page(result: RegulationPrediction) -> Page:
    (a, b), model = result.contrast, result.model
    calls = Plot(
        "calls",
        partial(_plot_calls, result),
        f"There is no call where the gene's probes show no difference at q < {SIGNIFICANT_Q}, "
        f"where the likelier direction is under {MIN_PROBABILITY:.0%}, or where under "
        f"{MIN_COVERAGE:.0%} of the data that the model reads was measured.",
    )
    table = Table(result.predictions, f"Up is higher in {a}; probability is that of up.")
    return Page(
        title=f"Predicted gene regulation: {a} against {b}",
        lead=[
            Notice(
                "The model learned from genes whose expression changed. A call is the direction "
                "that a gene takes if it changes, not a finding that it does."
            )
        ],
        headline={
            f"{model.level}s up": f"{result.count_calls(UP):,}",
            f"{model.level}s down": f"{result.count_calls(DOWN):,}",
            NO_CALL: f"{result.count_calls(NO_CALL):,}",
            "held-out AUC in the training study": f"{model.score:.3f}",
        },
        sections=[Section("Calls", [calls, table])],
        methods=(
            f"The direction of expression change between {a} and {b} was predicted for "
            f"{len(result.predictions):,} {model.level}s with methylens "
            f"{result.versions['methylens']}, after Li et al. (2015). The model "
            f"({model.pipeline.configuration.classifier}, {len(model.features):,} "
            f"features) was trained on {model.contrast[0]} against {model.contrast[1]}, "
            "where its held-out AUC was "
            f"{model.score:.3f}. It may do worse on another tissue or contrast."
        ),
        references=REFERENCES,
    )


def _plot_calls(result: RegulationPrediction) -> Figure:
    figure, axes = create_figure(width=7, height=3.4)
    table = result.predictions
    values = [table.loc[table["call"] == call, "probability"] for call in COLOURS]
    axes.hist(values, 40, range=(0, 1), stacked=True, color=[*COLOURS.values()], label=[*COLOURS])
    axes.set(xlabel="Probability of up", ylabel=f"{result.model.level.capitalize()}s")
    figure.legend(loc="outside right upper")
    return figure
