"""The report of `deconvolve`."""

from functools import partial

from methylens.analyses.deconvolve.config import METHODS
from methylens.analyses.deconvolve.result import DeconvolutionResult
from methylens.report.deconvolve import figures
from methylens.report.page import Block, Page, Plot, Section, Table

MAX_ROWS = 5_000
METHOD_DETAILS = {
    "rpc": "Huber regression with an intercept, whose coefficients were clipped at 0 and rescaled "
    "to sum to 1",
    "cp": "least squares over non-negative fractions that sum to at most 1",
}
REFERENCES = {
    "rpc": "Teschendorff AE et al. (2017). BMC Bioinformatics 18:105.",
    "cp": "Houseman EA et al. (2012). BMC Bioinformatics 13:86.",
}


def build_page(result: DeconvolutionResult) -> Page:
    samples, method = result.samples, result.parameters["method"]
    fractions: list[Block] = [
        Plot(
            "composition",
            partial(figures.plot_composition, result),
            "Each sample's estimated composition, sorted by the most abundant cell type.",
        ),
        Plot(
            "cell_types",
            partial(figures.plot_cell_types, result),
            "Each cell type's fractions over the samples: median, quartiles and range.",
        ),
        Table(result.cell_types),
        Table(result.fractions[:MAX_ROWS], "fractions.tsv has every sample."),
    ]
    fit: list[Block] = [
        Plot(
            "fit",
            partial(figures.plot_fit, result),
            "How well the fitted mixture reproduces each sample, against its coverage of the "
            "panel. Dashed lines are the thresholds of the flags.",
        ),
        Table(samples.sort_values("correlation", na_position="first")[:MAX_ROWS], "Worst first."),
    ]
    return Page(
        title="Cell-type fractions",
        lead=["fractions.tsv is a sample sheet, so its columns can serve as covariates."],
        headline={
            "samples": f"{len(samples):,}",
            "cell types": f"{len(result.cell_types):,}",
            "panel probes": f"{result.shared_probe_count:,} of {result.panel_probe_count:,}",
            "median correlation with the fit": f"{samples['correlation'].median():.3f}",
            "flagged samples": f"{result.flagged_count:,}",
        },
        sections=[Section("Fractions", fractions), Section("Goodness of fit", fit)],
        methods=(
            f"The fractions of {len(result.cell_types):,} cell types were estimated in "
            f"{len(samples):,} samples with methylens {result.versions['methylens']}, from "
            f"{result.shared_probe_count:,} probes of {result.reference}, by {METHODS[method]}: "
            f"{METHOD_DETAILS[method]}. Each sample was fitted on its observed probes."
        ),
        references=[REFERENCES[method]],
    )
