"""The report of `states`."""

from functools import partial

from methylens.analyses.states.result import StatesResult
from methylens.analyses.states.tables import ACTIVATED, SILENCED
from methylens.report.page import Block, Page, Plot, Section, Table
from methylens.report.states import figures
from methylens.stats.multiple_testing import SIGNIFICANT_Q

MAX_FEATURE_ROWS = 5_000
REFERENCES = [
    "Gevaert O (2015). MethylMix: an R package for identifying DNA methylation-driven genes. "
    "Bioinformatics 31:1839."
]


def build_page(result: StatesResult) -> Page:
    headline = {
        "samples called": f"{len(result.samples):,}",
        "features hypermethylated in some sample": f"{result.count_features('hyper'):,}",
        "features hypomethylated in some sample": f"{result.count_features('hypo'):,}",
    }
    lead: list[Block] = [
        f"Each sample is called hypermethylated, hypomethylated or neither at each of "
        f"{len(result.states):,} features, relative to {_describe_reference(result)}."
    ]
    if result.genes is not None:
        counts = f"{result.count_genes(SILENCED):,} / {result.count_genes(ACTIVATED):,}"
        headline[f"genes silenced / activated, at q < {SIGNIFICANT_Q}"] = counts
    overview = [
        Plot(
            "prevalence", partial(figures.plot_prevalence, result), "Features that have each state."
        ),
        Plot("samples", partial(figures.plot_samples, result), "Each point is a sample."),
    ]
    caption = f"features.tsv has all {len(result.features):,} rows."
    return Page(
        title="Methylation states",
        lead=lead,
        headline=headline,
        sections=[
            _build_map_section(result),
            *_build_gene_sections(result),
            Section("Prevalence", overview),
            Section(
                "Features",
                [Table(result.features[:MAX_FEATURE_ROWS].dropna(axis=1, how="all"), caption)],
            ),
        ],
        methods=_describe_methods(result),
        references=REFERENCES,
    )


def _build_map_section(result: StatesResult) -> Section:
    count = len(result.state_map)
    if result.genes is None:
        title, absence = (
            "Hypermethylated features",
            "No feature is hypermethylated in only some samples.",
        )
        caption = f"The {count} features whose hypermethylation explains the most variance in beta."
    else:
        title, absence = "Silenced genes", f"No gene is silenced at q < {SIGNIFICANT_Q}."
        caption = (
            f"{count} of {result.count_genes(SILENCED):,} genes whose expression is lower where "
            "they are hypermethylated, chosen by p. Each row is the gene's strongest feature."
        )
    blocks: list[Block] = [
        Plot("state_map", partial(figures.plot_state_map, result), caption) if count else absence
    ]
    if len(result.examples):
        caption = "The strongest features, with each sample coloured by its state."
        blocks.append(Plot("examples", partial(figures.plot_examples, result), caption))
    return Section(title, blocks)


def _build_gene_sections(result: StatesResult) -> list[Section]:
    if result.genes is None:
        return []
    caption = (
        "Each gene's strongest state. Silenced: hypermethylated with lower expression. Activated: "
        "hypomethylated with higher expression. Concordant: both change in the same direction."
    )
    return [Section("Effects on expression", [Table(result.genes, caption)])]


def _describe_reference(result: StatesResult) -> str:
    count = result.parameters["reference_samples"]
    if not count:
        return "the feature's largest mixture component"
    return f"the mean of {count:,} {result.parameters['reference']} samples"


def _describe_methods(result: StatesResult) -> str:
    settings = result.parameters
    text = (
        f"Methylation states of {len(result.samples):,} samples from {settings['patients']:,} "
        f"patients were called with methylens {result.versions['methylens']}, after Gevaert "
        "(2015). For each feature, Gaussian mixtures of one to three components were fitted to the "
        "arcsine-root betas, and one was chosen by BIC. A component was called hyper- or "
        f"hypomethylated if its mean differed by more than {settings['min_delta_beta']:g} in beta "
        f"from {_describe_reference(result)}."
    )
    if settings["null"] is None:
        return text
    null = {"distant": "the states of distant features", "parametric": "Student's t"}
    return (
        f"{text} Each state was tested for a partial correlation with rank-normalised expression, "
        "with one value per patient, adjusted for any covariates and latent factors, against a "
        f"null distribution from {null[settings['null']]}. False discovery rates are Benjamini "
        "and Hochberg's."
    )
