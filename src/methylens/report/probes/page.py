"""The report of `probes`."""

from functools import partial

from methylens.analyses.probes.methods import METHODS
from methylens.analyses.probes.result import PROTOCOL_NAMES, ProbesResult
from methylens.analyses.probes.tables import POORLY_PREDICTED_MCC, WELL_PREDICTED_MCC
from methylens.preprocess.covariates import to_name_list
from methylens.report.enrich import page as enrich
from methylens.report.page import Block, Notice, Page, Plot, Section, Table
from methylens.report.probes import figures, loci, studies
from methylens.stats.multiple_testing import SIGNIFICANT_Q

REFERENCE = (
    "Baur B, Bozdag S (2016). A feature selection algorithm to compute gene centric methylation "
    "from probe level methylation data. PLoS ONE 11:e0148977."
)
MAX_PROBE_ROWS = 20_000


def build_page(result: ProbesResult) -> Page:
    first, is_paper = result.comparison.iloc[0], result.protocol == "paper"
    protocol_label = "paper's protocol" if is_paper else "held out"
    headline = {
        f"genes tested in {result.sample_count:,} samples": f"{len(result.tested):,}",
        f"{result.call_name}, q < {SIGNIFICANT_Q}": f"{len(result.sensitive):,}",
        f"mean MCC, {protocol_label} ({result.mcc_interval:z.2f})": f"{first['mcc']:z.2f}",
        "mean MCC, distant probes": f"{first['mcc_trans']:z.2f}".replace("nan", "NA"),
        "mean MCC, shuffled": f"{first['mcc_shuffled']:z.2f}",
    }
    sections = [
        Section("Scores", _build_score_blocks(result)),
        Section("Top genes", [*loci.build_locus_blocks(result), _build_top_gene_plot(result)]),
        Section("Genes", [_build_gene_table(result)]),
        *_build_pair_sections(result),
        Section("Selected probes", _build_probe_blocks(result)),
        *studies.build_study_sections(result),
        *_build_enrichment_sections(result),
    ]
    return Page(
        title="Probe selection" + (" by the paper's protocol" if is_paper else ""),
        lead=_build_lead(result),
        headline=headline,
        sections=sections,
        methods=_describe_methods(result),
        references=[REFERENCE, *(enrich.REFERENCES if result.enrichment else ())],
        plot_functions={
            "locus": partial(loci.plot_gene_locus, result),
            "protocols": partial(studies.plot_protocols, result),
        },
    )


def _build_lead(result: ProbesResult) -> list[Block]:
    blocks: list[Block] = [
        "A gene is methylation-sensitive if, after adjustment for covariates and latent factors, "
        "its expression follows one of its own probes more closely than distant probes explain."
        if result.call_name == "sensitive"
        else "A gene is associated if, after adjustment for covariates, its expression correlates "
        "with one of its own probes.",
        f"Each gene's probes were selected by {result.method}: "
        f"{METHODS[result.method].description}. The Matthews correlation (MCC) says how well they "
        "classify its expression as up or down: 1 is perfect and 0 is chance. MCC is unadjusted, "
        "so compare it with the MCC of distant probes (mcc_trans), which is what subtype and "
        "purity alone achieve.",
    ]
    if result.protocol == "paper":
        first = result.comparison.iloc[0]
        text = (
            "These scores are not held out: the probes were selected on the samples that score "
            f"them. Shuffled expression scores {first['mcc_shuffled']:z.2f} in this way. On "
            f"new samples, expect the nested score, {first['mcc_nested']:z.2f}."
        )
        blocks.insert(0, Notice(text))
    return blocks


def _build_score_blocks(result: ProbesResult) -> list[Block]:
    caption = f"Each gene's MCC, {PROTOCOL_NAMES[result.protocol]}, beside two negative controls."
    return [
        Plot("scores", partial(figures.plot_scores, result), caption),
        Plot(
            "p_values",
            partial(figures.plot_p_values, result),
            "P-values of the locus test. With no effect, the bars would follow the dashed line.",
        ),
    ]


def _build_top_gene_plot(result: ProbesResult) -> Plot:
    caption = "Top genes: each sample's expression against its beta at the first selected probe."
    return Plot("top_genes", partial(figures.plot_top_genes, result), caption)


def _build_gene_table(result: ProbesResult) -> Table:
    genes = result.genes[result.genes["n_probes"] > 0]
    columns = ["gene", "symbol", "lead_probe", "partial_correlation", "p", "q", "mcc", "mcc_trans"]
    columns += ["mcc_nested", "selected", "n_probes", "status"]
    displayed = [name for name in columns if name in genes]
    return Table(
        genes[displayed], "Genes that have probes, by ascending p. genes.tsv has every metric."
    )


def _build_pair_sections(result: ProbesResult) -> list[Section]:
    if result.pairs is None:
        return []
    significant = result.pairs[result.pairs["q"] < SIGNIFICANT_Q]
    blocks: list[Block] = [
        f"Of {len(result.pairs):,} pairs within {result.parameters['window']:,} bases of a "
        f"transcription start, {len(significant):,} are at q < {SIGNIFICANT_Q}."
    ]
    if len(significant):
        draw = partial(figures.plot_pair_distances, significant, result.parameters["window"])
        caption = "Distance is negative upstream of the gene. pairs.tsv has every pair."
        blocks += [
            Plot("pairs", draw, "Significant pairs by distance from the transcription start."),
            Table(significant[:MAX_PROBE_ROWS], caption),
        ]
    return [Section("Probe-gene pairs", blocks)]


def _build_probe_blocks(result: ProbesResult) -> list[Block]:
    blocks: list[Block] = [
        Plot(
            "probes_per_gene",
            partial(figures.plot_selection_sizes, result),
            "Selected probes per gene.",
        )
    ]
    if len(result.regions):
        caption = (
            f"Regions of the {result.call_name} genes' selected probes, by the sign of their "
            "correlation with expression, and the counts expected at random. TSS1500 is "
            "TSS200-1500: 201 to 1,500 bases upstream."
        )
        blocks.append(Plot("regions", partial(figures.plot_regions, result), caption))
    ranked = result.scored[["gene", "q"]].merge(result.probes, on="gene")
    displayed = ranked.drop(columns=["flipped", "mean_beta"]).dropna(axis=1, how="all")
    caption = (
        "Selected probes, by their gene's p. Stability is the fraction of outer folds that also "
        "selected the probe. gene_methylation.tsv averages each gene's probes, with 1 - beta for "
        "one whose sign is opposite to the first's."
    )
    return [*blocks, Table(displayed[:MAX_PROBE_ROWS], caption)]


def _build_enrichment_sections(result: ProbesResult) -> list[Section]:
    enrichment = result.enrichment
    titles = {
        "sensitive": f"Gene sets: {result.call_name} genes",
        "well": f"Gene sets: MCC above {WELL_PREDICTED_MCC}",
        "poorly": f"Gene sets: MCC below {POORLY_PREDICTED_MCC}",
    }
    sections = [
        enrich.build_enrichment_section(enrichment[name], title, f"terms_{name}")
        for name, title in titles.items()
        if name in enrichment
    ]
    for name, location in (("upstream", "upstream"), ("body", "in the body")):
        if name in enrichment:
            count = len(enrichment[name].genes)
            text = (
                f"Genes at q < {SIGNIFICANT_Q} whose selected probes all lie {location}: {count:,}."
            )
            blocks = [text, *enrich.build_cluster_blocks(enrichment[name])]
            sections.append(Section(f"Gene clusters: probes {location}", blocks))
    return sections


def _describe_locus_test(result: ProbesResult) -> str:
    settings = result.parameters
    terms = to_name_list(settings["covariate"])
    if settings["null"] == "distant":
        terms.append(
            f"{settings['methylation_factors']} methylation and {settings['expression_factors']} "
            "expression principal components"
        )
        null = "the same statistic for as many distant probes, scaled per gene and pooled"
    else:
        null = "Student's t distribution, corrected for the number of probes"
    probes = (
        f"probes within {settings['window']:,} bases of its transcription starts"
        if settings["window"]
        else "probes"
    )
    return (
        f"With one value per patient, each gene's rank-normalised expression was correlated with "
        f"the betas of its {probes}, adjusting for {', '.join(terms) or 'no covariate'}. The "
        f"largest absolute partial correlation was compared with {null}. P-values were adjusted by "
        f"the method of Benjamini and Hochberg, and genes at q < {SIGNIFICANT_Q} were called "
        f"{result.call_name}."
    )


def _describe_methods(result: ProbesResult) -> str:
    settings = result.parameters
    sample_count, fold = result.sample_count, f"{settings['fold_change']:g}-fold"
    labelling = (
        f"its treated/control ratio showed a change of more than {fold}"
        if settings["ratio"]
        else f"its expression differed from the gene's median by more than {fold}"
    )
    scoring = (
        "Probes were selected on all samples and scored by leave-one-out cross-validation on the "
        "same samples, as published, which overstates performance."
        if result.protocol == "paper"
        else "Performance was estimated by stratified cross-validation with up to 10 outer folds, "
        "with imputation and probe selection repeated inside each training set."
    )
    sentences = [
        f"Probes were selected with methylens {result.versions['methylens']}, after Baur and "
        f"Bozdag (2016), in {sample_count:,} samples with both methylation and expression.",
        "Ratios were normalised between samples by cyclic loess." * settings["loess"],
        f"The effect of {settings['batch']} was removed from log expression by a linear model."
        * bool(settings["batch"]),
        f"A sample was labelled up or down for a gene if {labelling}, and the "
        f"{len(result.scored):,} genes with at least 5 samples in each class were scored.",
        f"Each gene's probes were selected and evaluated by {METHODS[result.method].description}.",
        scoring,
        f"The samples of each of the {settings['patients']:,} patients stayed in one fold."
        * (settings["patients"] < sample_count),
        "Down was the positive class.",
        _describe_locus_test(result),
        enrich.describe_enrichment_methods(result.enrichment["sensitive"])
        if result.enrichment
        else "",
    ]
    return " ".join(filter(None, sentences))
