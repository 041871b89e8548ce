"""The report of `regulation`."""

from functools import partial

from methylens.analyses.regulation.result import RegulationResult
from methylens.report.page import Block, Notice, Page, Plot, Section, Table
from methylens.report.regulation import figures

REFERENCES = [
    "Li J, Ching T, Huang S, Garmire LX (2015). Using epigenomics data to predict gene expression "
    "in lung cancer. BMC Bioinformatics 16:S10."
]
_TEST_DESCRIPTIONS = {
    "DESeq2": "DESeq2's Wald test on counts (PyDESeq2)",
    "moderated t": "the moderated t-statistic on log2 expression",
    "table": "a supplied table of differential expression",
}


def build_page(result: RegulationResult) -> Page:
    (a, b), (up, down), level = result.model.contrast, result.label_counts, result.model.level
    held_out: list[Block] = [
        Plot(
            "roc",
            partial(figures.plot_roc, result),
            "Each family's curve is from its features alone.",
        ),
        Plot(
            "probabilities",
            partial(figures.plot_probabilities, result),
            "Held-out probabilities, by the observed direction.",
        ),
        Table(result.scores, "auc_low and auc_high bound a 95% confidence interval."),
    ]
    caption = f"Held out. Up is higher in {a}; probability is that of up."
    return Page(
        title=f"Gene regulation: {a} against {b}",
        lead=_build_lead(result),
        headline={
            f"held-out AUC ({result.auc_interval:.3f})": f"{result.auc:.3f}",
            "AUC of methylation change alone": f"{result.baseline_auc:.3f}",
            "held-out accuracy": f"{result.accuracy:.1%}",
            f"{level}s up / down": f"{up:,} / {down:,}",
        },
        sections=[
            Section("Held-out performance", held_out),
            Section("Contributions of families and segments", _build_contribution_blocks(result)),
            Section("Selected features", _build_feature_blocks(result)),
            Section("Model grid", _build_grid_blocks(result)),
            Section(f"{level.capitalize()}s", [Table(result.predictions, caption)]),
        ],
        methods=_describe_methods(result),
        references=REFERENCES,
    )


def _build_lead(result: RegulationResult) -> list[Block]:
    lead: list[Block] = [
        f"Among the {result.model.level}s whose expression changed, the model separates "
        "upregulated from downregulated ones. An AUC of 0.5 is chance, and 1 is perfect."
    ]
    if result.scores["auc_low"].iloc[0] <= 0.5:
        lead.append(Notice("The model does no better than chance here. Do not rely on its calls."))
    if paper := result.paper:
        lead.append(
            Notice(
                f"The paper's protocol gives a best AUC of {paper.auc:.3f} and a best accuracy of "
                f"{paper.accuracy:.1%}; on shuffled labels it gives {paper.shuffled_auc:.3f} and "
                f"{paper.shuffled_accuracy:.1%}. It chooses features and the best model on the "
                "rows that it scores, so its figures do not hold for new genes."
            )
        )
    return lead


def _build_contribution_blocks(result: RegulationResult) -> list[Block]:
    figure_names = {"family": "families", "segment": "segments"}
    captions = {
        "family": "Families of features.",
        "segment": "Segments. 'gene' pools all of a gene's probes, and 'promoter' those around its "
        "start. TSS1500 is TSS200-1500: 200 to 1,500 bases upstream.",
    }
    counts = result.contributions["kind"].value_counts()
    plots = [
        Plot(name, partial(figures.plot_contributions, result, grouping), captions[grouping])
        for grouping, name in figure_names.items()
        if counts[grouping] > 1
    ]
    if not plots:
        return ["There is one family and one segment. Gene models or a manifest add more."]
    return [
        "On the left, a small logistic model is given just one family or segment. On the right, "
        "its features are permuted among the held-out rows. Redundant groups can score well "
        "alone and lose little on permutation. Sequence and conservation are equal in both groups, "
        "so they can score alone, but the model can use them only to weight a difference.",
        *plots,
    ]


def _build_feature_blocks(result: RegulationResult) -> list[Block]:
    return [
        Plot(
            "clusters",
            partial(figures.plot_clusters, result),
            "The first features of the saved model. Outlined squares are correlated clusters.",
        ),
        Table(result.selected, "The saved model's features, and how often the folds chose each."),
    ]


def _build_grid_blocks(result: RegulationResult) -> list[Block]:
    configuration, scores = result.model.pipeline.configuration, result.grid
    size = "Features kept"
    blocks: list[Block] = [
        f"The saved model is {configuration.classifier} on {len(result.model.features):,} "
        f"features, from the {configuration.selector} selector. The best score of a grid is "
        "biased upwards, so quote the held-out AUC above.",
        Plot(
            "grid",
            partial(figures.plot_grid, scores[scores["split"] == "inner"], "size", size),
            "The inner splits that selected the model, each trained on 60% of the rows.",
        ),
    ]
    protocol = "paper" if result.paper else "nested"
    splits = scores[(scores["split"] != "inner") & (scores["protocol"] == protocol)]
    method_label = (
        "Paper's protocol, not held out" if result.paper else "Features ranked in each split"
    )
    if len(splits):
        folds = splits[splits["split"] == "10-fold"]
        blocks += [
            Plot(
                "grid_folds",
                partial(figures.plot_grid, folds, "size", size),
                f"{method_label}: ten folds.",
            ),
            Plot(
                "grid_splits",
                partial(figures.plot_grid, splits, "split", "Training : test"),
                f"{method_label}: each split, as the mean over the numbers of features.",
            ),
        ]
    return [*blocks, Table(scores)]


def _describe_methods(result: RegulationResult) -> str:
    (a, b), settings, level = result.model.contrast, result.parameters, result.model.level
    families = result.contributions.loc[result.contributions["kind"] == "family", "part"]
    selectors, classifiers = (
        ", ".join(result.grid[c].unique()) for c in ("selector", "classifier")
    )
    segments = "gene models" if result.model.has_gene_models else "the probe annotation"
    return (
        f"The direction of expression change between {a} and {b} was predicted with methylens "
        f"{result.versions['methylens']}, after Li et al. (2015). {len(result.predictions):,} "
        f"{level}s were labelled up or down by "
        f"{_TEST_DESCRIPTIONS[settings['expression_test']]}, at "
        f"q < {settings['max_q']:g} and an absolute log2 fold change above "
        f"{settings['min_log_fc']:g}. Methylation was compared in {settings['n_samples']:,} "
        f"samples by a linear model of M-values. {settings['n_features']:,} features "
        f"({', '.join(families)}) were computed over segments from {segments}. Performance was "
        f"estimated by stratified {result.predictions['fold'].max()}-fold cross-validation, with "
        "transcripts of one gene, and genes that share a probe, kept in one fold. Scaling, "
        f"imputation, feature ranking ({selectors}), the number of features, the classifier "
        f"({classifiers}) and its calibration were all learned without the fold being scored. "
        "The model was constrained so that reversing the contrast reverses its prediction."
    )
