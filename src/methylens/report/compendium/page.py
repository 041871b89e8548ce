"""The report of `compendium`."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from methylens.analyses.compendium.blocks import ADJACENT_SAMPLES, PANEL_SAMPLES
from methylens.analyses.compendium.plan import MIN_PROBE_COVERAGE
from methylens.analyses.compendium.result import CompendiumResult
from methylens.report.page import Block, Page, Plot, Section, Table
from methylens.report.style import BLUE, GREY, PALETTE, create_figure, truncate_label

MAX_TISSUES = 15
REFERENCES = [
    "Troyanskaya O et al. (2001). Bioinformatics 17:520.",
    "Bolstad BM et al. (2003). Bioinformatics 19:185.",
]


def build_page(result: CompendiumResult) -> Page:
    samples = result.samples
    densities = Plot(
        "distributions",
        partial(_plot_densities, result),
        "Each study's betas, before normalisation.",
    )
    labels = Plot(
        "labels", partial(_plot_labels, result), "Tissues and ages, as read from the samples' text."
    )
    caption = "Agreement is a sample's correlation with the median sample."
    sample_blocks: list[Block] = [Table(samples, caption)]
    if samples[["age", "tissue"]].notna().any(axis=None):
        sample_blocks.insert(0, labels)
    if len(result.dropped_samples):
        sample_blocks.append(Table(result.dropped_samples, "Samples that were excluded."))
    return Page(
        title=f"Compendium: {result.path.name}",
        lead=[],
        headline={
            "studies": f"{result.n_studies:,} of {len(result.studies):,}",
            "samples": f"{len(samples):,}",
            "probes": f"{result.n_probes:,}",
            "values imputed": f"{samples['imputed'].mean():.2%}",
        },
        sections=[
            Section("Studies", [Table(result.studies), densities]),
            Section("Samples", sample_blocks),
        ],
        methods=_describe_methods(result),
        references=REFERENCES,
    )


def _plot_densities(result: CompendiumResult) -> Figure:
    figure, axes = create_figure(width=8, height=3.6)
    densities = result.densities
    if densities.shape[1] < len(PALETTE):
        lines = axes.plot(densities.index, densities.to_numpy())
        figure.legend(
            lines, [truncate_label(name, 24) for name in densities], loc="outside right upper"
        )
    else:
        axes.plot(densities.index, densities.to_numpy(), color=BLUE, alpha=0.3, linewidth=0.8)
    axes.set(xlabel="Beta", ylabel="Density", xlim=(0, 1), ylim=(0, None))
    return figure


def _plot_labels(result: CompendiumResult) -> Figure:
    figure, (tissues, ages) = create_figure(1, 2, width=10, height=3.6)
    tissue, age = result.samples["tissue"], result.samples["age"].dropna()
    counts = tissue.value_counts()
    largest = counts[:MAX_TISSUES]
    remainder = {"other": counts[MAX_TISSUES:].sum(), "not stated": tissue.isna().sum()}
    remainder = {name: count for name, count in remainder.items() if count}
    tissues.barh(
        range(len(largest) + len(remainder)),
        [*largest, *remainder.values()],
        color=[BLUE] * len(largest) + [GREY] * len(remainder),
        tick_label=[truncate_label(name, 24) for name in (*largest.index, *remainder)],
    )
    tissues.invert_yaxis()
    tissues.set(xlabel="Samples")
    ages.hist(age, bins=range(0, 130, 5), color=BLUE, edgecolor="white")
    ages.set(xlabel=f"Age in years (known for {len(age):,})", ylabel="Samples", ylim=(0, None))
    for axis in (tissues.xaxis, ages.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def _describe_methods(result: CompendiumResult) -> str:
    parameters = result.parameters
    normalization = " Samples were then quantile normalised (Bolstad et al. 2003)."
    return (
        f"{len(result.samples):,} samples from {result.n_studies:,} studies were pooled as beta "
        f"values with methylens {result.versions['methylens']}. Duplicate samples, and those with "
        f"over {100 * parameters['max_missing']:g}% of their study's probes missing, were "
        f"excluded. The {result.n_probes:,} probes measured in at least {MIN_PROBE_COVERAGE:.0%} "
        "of the samples were kept. Missing values were imputed from the "
        f"{parameters['neighbours']} nearest samples (Troyanskaya et al. 2001), among up to "
        f"{PANEL_SAMPLES} from across the compendium and at least {ADJACENT_SAMPLES} on either "
        f"side in order of study.{'' if parameters['keep_distributions'] else normalization} Age, "
        "sex and tissue were parsed from the sample descriptions by keyword rules."
    )
