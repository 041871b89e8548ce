"""The report of `function`."""

from functools import partial

from methylens.analyses.function.comparisons import CHROMOSOMES, SHUFFLED
from methylens.analyses.function.result import FunctionResult
from methylens.analyses.function.scorers import NAIVE
from methylens.report.function import figures
from methylens.report.page import Block, Notice, Page, Plot, Section, Table

MAX_ROWS, MAX_DIFFERENCES = 5_000, 20
MODEL_DESCRIPTIONS = {
    "kernel": (
        "kernel: Gaussian kernel ridge regression on 128 principal components of the genes' "
        "standardised M-values and on the shape of each gene's distribution, each term borrowing "
        "training genes from the terms that overlap it"
    ),
    "logistic": "logistic: logistic regression with balanced classes on 20 principal components",
    "gba": "gba: a gene's mean Pearson correlation with the term's other genes",
    NAIVE: "naive: a gene's number of terms, the scored term included",
}
REFERENCE = (
    "Multi-tissue DNA methylation microarray signature is predictive of gene function "
    "(Methylation Array Network Analysis, MANA)."
)


def build_page(result: FunctionResult) -> Page:
    overall, controls = result.overall, result.get_aucs("control")
    interval = result.get_interval("auc")
    headline = {f"macro-AUC, {result.model} ({interval:.3f})": f"{overall['auc'].iloc[0]:.3f}"}
    if result.model != NAIVE:
        headline[f"macro-AUC, {NAIVE}"] = f"{overall.loc[NAIVE, 'auc']:.3f}"
        label = f"added to naive ({result.get_interval('added_to_naive'):+.3f})"
        headline[label] = f"{overall['added_to_naive'].iloc[0]:+.3f}"
    headline |= {
        name: f"{controls[name]:.3f}" for name in (CHROMOSOMES, SHUFFLED) if name in controls
    }
    sections = [
        Section("Models", _build_models_blocks(result)),
        Section("Controls, regions and strata", _build_comparisons_blocks(result)),
        Section("Methylation and expression", _build_expression_blocks(result)),
        Section("Candidates", _build_candidates_blocks(result)),
        Section("Clusters of co-methylated genes", _build_clusters_blocks(result)),
        Section("Terms", _build_terms_blocks(result)),
    ]
    return Page(
        title="Gene function from co-methylation",
        lead=_build_lead_blocks(result),
        headline=headline,
        sections=[section for section in sections if section.blocks],
        methods=_describe_methods(result),
        references=[REFERENCE],
    )


def _build_lead_blocks(result: FunctionResult) -> list[Block]:
    scores = result.overall.loc[result.model]
    if scores["auc"] >= scores["auc_naive"]:
        return []
    return [
        Notice(
            "naive ranks genes by how many terms they have, sees no methylation, and scores higher "
            f"than {result.model}. It says only that well-studied genes are in many terms, and "
            "cannot place a gene that has none. Judge methylation by what it adds to naive."
        )
    ]


def _build_models_blocks(result: FunctionResult) -> list[Block]:
    if result.model == NAIVE and len(result.overall) == 1:
        return [Table(result.models)]
    return [
        Plot(
            "models",
            partial(figures.plot_models, result),
            "Mean AUC over terms. Dots are from methylation alone, and diamonds from the same "
            "model added to naive. Bars are 95% confidence intervals. Chance is 0.5.",
        ),
        Plot(
            "against_naive",
            partial(figures.plot_against_naive, result),
            "Each dot is a term. Above the line, the model does better than naive.",
        ),
        Table(result.models),
    ]


def _build_comparisons_blocks(result: FunctionResult) -> list[Block]:
    if result.comparisons.empty:
        return []
    blocks: list[Block] = [
        Plot(
            "comparisons",
            partial(figures.plot_comparisons, result),
            f"The {result.parameters['compared_model']} model on other versions of the data. "
            "Shuffled names should score 0.5. Holding out whole chromosomes removes the help that "
            "neighbouring genes give each other. Random probes keep each gene's number of probes, "
            "which can itself be informative. The strata of a column are of one size.",
        ),
        Table(result.comparisons, "Each row uses the genes and terms that its data can score."),
    ]
    if len(result.densities.columns):
        caption = (
            f"The genes' beta values in each region, over all samples. {result.region_ranges}."
        )
        blocks.insert(1, Plot("regions", partial(figures.plot_regions, result), caption))
    return blocks


def _build_expression_blocks(result: FunctionResult) -> list[Block]:
    if "auc_expression" not in result.terms:
        return []
    columns = ["term", "name", "size", "auc_methylation", "auc_expression", "auc_combined"]
    terms = result.terms[columns].dropna()
    terms = terms.assign(difference=terms["auc_methylation"] - terms["auc_expression"])
    better, worse = terms[terms["difference"] > 0], terms[terms["difference"] < 0]
    return [
        "These scores use only the genes that have both measurements. A small term's AUC is noisy, "
        "so the largest differences overstate the true ones.",
        Plot(
            "expression",
            partial(figures.plot_expression, result),
            "Left: each term's AUC from either measurement. Right: how highly each gene ranks in "
            "its own terms, against the correlation of its methylation with its expression.",
        ),
        Table(better.nlargest(MAX_DIFFERENCES, "difference"), "Largest advantage of methylation."),
        Table(worse.nsmallest(MAX_DIFFERENCES, "difference"), "Largest advantage of expression."),
    ]


def _build_candidates_blocks(result: FunctionResult) -> list[Block]:
    return [
        "Genes that score highly for a term which does not list them. Where positions are known, "
        "each was scored without the genes of its own chromosome, and one that overlaps a member "
        "is not listed. Precision estimates how often a held-out gene at that rank belonged to the "
        "term. It applies best to genes with few terms so far (gene_terms): a well-studied gene "
        "may have been omitted for a reason.",
        Table(result.candidates[:MAX_ROWS], "The likeliest candidates; candidates.tsv has all."),
        Table(result.neighbours[:MAX_ROWS], "The most co-methylated genes, from neighbours.tsv."),
    ]


def _build_clusters_blocks(result: FunctionResult) -> list[Block]:
    summary = Table(result.cluster_summary, "clusters.tsv gives each gene's cluster.")
    if result.cluster_heatmap.empty:
        return ["No cluster is enriched for any term at q < 0.05.", summary]
    caption = "The leading terms of each cluster. A dot marks q < 0.05."
    terms = result.cluster_terms.drop(columns="genes")[:MAX_ROWS]
    return [
        Plot("clusters", partial(figures.plot_clusters, result), caption),
        summary,
        Table(terms, "Terms at q < 0.05; cluster_terms.tsv also lists their genes."),
    ]


def _build_terms_blocks(result: FunctionResult) -> list[Block]:
    columns = ["term", "name", "root", "size", *(f"auc_{m}" for m in result.overall.index)]
    columns += ["auc_plus_naive", "auc_chromosomes", "auprc"]
    return [
        Table(result.terms.filter(columns), "terms.tsv has every score of every term."),
        Table(result.correlations, "Pearson correlations between the terms' AUCs, and with size."),
    ]


def _describe_methods(result: FunctionResult) -> str:
    parameters = result.parameters
    rule = f" A gene's methylation was {result.rule}." if result.rule else ""
    models = "; ".join(MODEL_DESCRIPTIONS[model] for model in result.overall.index)
    return (
        f"Membership of {len(result.terms):,} gene sets, each with {parameters['min_size']} to "
        f"{parameters['max_size']} of {result.n_annotated:,} annotated genes, was predicted from "
        f"methylation in {result.n_samples:,} samples with methylens "
        f"{result.versions['methylens']}.{rule} The models were {models}. Models that learn were "
        "cross-validated over five folds of genes, with every step fitted on the training genes; "
        "except in naive, no gene's terms informed its own scores. Each term was scored by the "
        "area under its ROC curve, and the macro-AUC is their mean, with a confidence interval "
        "from a bootstrap over genes. Genes were divided into "
        f"{len(result.cluster_summary)} clusters by Ward's method on the principal components of "
        "their standardised profiles. Clusters were tested for enrichment against the analysed "
        "genes, corrected for probes per gene where those were known, with Benjamini-Hochberg "
        "adjustment within each cluster."
    )
