"""The report of `idat`: that of `qc`, with the intensities and the control metrics."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from methylens.analyses.idat.config import MINFI_NOOB, SESAME
from methylens.analyses.idat.flags import (
    FAILURE_METRIC,
    MAX_FAILURE_FRACTION,
    MIN_LOG2_INTENSITY,
    POOR_FAILURE_FRACTION,
)
from methylens.analyses.idat.result import IdatResult
from methylens.preprocess.intensities.metrics import CONTROL_METRICS
from methylens.report.page import Block, Page, Plot, Section
from methylens.report.qc import page as qc_page
from methylens.report.qc.figures import THRESHOLD_STYLE, plot_ranked_metric
from methylens.report.style import BLUE, RED, create_figure, set_log_scale

METHODS = {
    SESAME: (
        "IDAT files were processed as by sesame's QCDPB pipeline (Zhou et al. 2018): type I "
        "channel inference, nonlinear dye-bias correction, masking of calls with an out-of-band "
        "detection p above 0.05, and noob background subtraction.",
        "Zhou W et al. (2018). Nucleic Acids Res 46:e123. doi:10.1093/nar/gky691",
    ),
    MINFI_NOOB: (
        "IDAT files were processed as by minfi's single-sample preprocessNoob (Fortin et al. "
        "2017), with detection p-values from the negative controls. No call was masked.",
        "Fortin JP et al. (2017). Bioinformatics 33:558. doi:10.1093/bioinformatics/btw691",
    ),
}


def build_page(result: IdatResult) -> Page:
    page = qc_page.build_page(result)
    methods, reference = METHODS[result.parameters["method"]]
    sample_count, probe_count = result.betas.shape
    flags, *other_sections = page.sections
    exclusion = f"Arrays on which over {MAX_FAILURE_FRACTION:.0%} of probes failed were excluded."
    return replace(
        page,
        title="Raw arrays and their quality",
        headline=page.headline | {"with betas": f"{sample_count:,}", "probes": f"{probe_count:,}"},
        sections=[flags, Section("Intensities", _build_blocks(result)), *other_sections],
        methods=f"{methods} {exclusion} {page.methods}",
        references=[reference, *page.references],
    )


def _build_blocks(result: IdatResult) -> list[Block]:
    metrics = result.assessment.metrics
    blocks: list[Block] = [
        Plot(
            "detection",
            partial(
                plot_ranked_metric, metrics[FAILURE_METRIC], POOR_FAILURE_FRACTION, flags_high=True
            ),
            "The fraction of each array's probes that are not distinguishable from background.",
        ),
        Plot(
            "intensities",
            partial(_plot_intensities, metrics),
            "Median raw intensities. Arrays below the line are dim.",
        ),
    ]
    controls = metrics[metrics.columns.intersection(list(CONTROL_METRICS))]
    if controls.empty:
        return [*blocks, "There are no control metrics: they need a table of the controls."]
    caption = "Illumina's control metrics. An array fails one to the left of its bar."
    if (metrics["array_type"] == "27K").any():
        caption += " These limits are not for 27K arrays, which are not flagged."
    return [*blocks, Plot("controls", partial(_plot_controls, controls), caption)]


def _plot_intensities(metrics: pd.DataFrame) -> Figure:
    figure, axes = create_figure(width=4.1, height=3.1)
    colors = np.where(metrics["log2_intensity"] < MIN_LOG2_INTENSITY, RED, BLUE)
    axes.scatter(metrics["log2_methylated"], metrics["log2_unmethylated"], 16, colors, linewidths=0)
    axes.axline((MIN_LOG2_INTENSITY, MIN_LOG2_INTENSITY), slope=-1, **THRESHOLD_STYLE)
    axes.set(xlabel="log2 median methylated", ylabel="log2 median unmethylated")
    return figure


def _plot_controls(controls: pd.DataFrame) -> Figure:
    figure, axes = create_figure(width=8.5, height=0.8 + 0.23 * controls.shape[1])
    minimums = np.array([CONTROL_METRICS[name].minimum for name in controls], float)
    values, rows = controls.to_numpy(float).clip(0.01), np.arange(len(minimums))
    heights = rows + np.linspace(-0.25, 0.25, len(controls) + 2)[1:-1, None]
    for keep_mask, color in ((values >= minimums, BLUE), (values < minimums, RED)):
        style = {"color": color, "ms": 5, "mew": 0, "alpha": 0.8, "rasterized": True}
        axes.plot(values[keep_mask], heights[keep_mask], ".", **style)
    axes.plot(minimums[minimums > 0], rows[minimums > 0], "k|", ms=12, mew=1.5)
    set_log_scale(axes)
    axes.set_yticks(rows, controls.columns)
    axes.set(xlabel="Ratio", ylim=(len(rows) - 0.4, -0.6))
    return figure
