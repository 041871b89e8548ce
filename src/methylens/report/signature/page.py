"""The report of `signature`."""

from functools import partial

import pandas as pd

from methylens.analyses.signature.config import COMPACT
from methylens.analyses.signature.result import SignatureResult
from methylens.analyses.signature.scoring import format_mcc
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.report.enrich import page as enrich
from methylens.report.page import Block, Listing, Notice, Page, Plot, Section, Table
from methylens.report.signature import figures
from methylens.selection.rankers import RANKERS
from methylens.validation.bootstrap import ConfidenceInterval

MAX_TABLE_ROWS = 2_000
REFERENCES = (
    "Pan X et al. (2019). Screening of methylation signature and gene functions associated with "
    "the subtypes of isocitrate dehydrogenase-mutation gliomas. Front Bioeng Biotechnol 7:339.",
)


def build_page(result: SignatureResult) -> Page:
    best, enrichment = result.score(), result.enrichment
    protocol_label = "paper's protocol" if result.paper else "held out"
    headline = {"probes in the signature": f"{best.n_probes:,}"}
    headline |= format_headline(best, protocol_label)
    if result.paper:
        headline["MCC on shuffled labels"] = f"{result.shuffled_mcc:.3f}"
    if result.test_predictions is not None:
        headline |= format_headline(result.score(test=True), "test cohort")
    headline["samples / classes"] = f"{best.n_samples:,} / {len(result.model.classes)}"
    sections = [
        Section("Signature size", _build_size_blocks(result)),
        Section("Accuracy and calibration", _build_accuracy_blocks(result)),
        Section("Unseen classes", _build_novelty_blocks(result)),
        Section("The signature", _build_signature_blocks(result)),
    ]
    if result.rules is not None:
        sections.append(Section("RIPPER's rules", _build_rule_blocks(result, result.rules)))
    if result.pairs is not None:
        sections.append(Section("Monte Carlo ranking", _build_ranking_blocks(result, result.pairs)))
    if enrichment is not None:
        sections.append(enrich.build_enrichment_section(enrichment, "Enrichment", "enrichment"))
    return Page(
        title=f"Signature of {result.parameters['label']}",
        lead=_build_lead(result),
        headline=headline,
        sections=[*sections, Section("Samples", _build_sample_blocks(result))],
        methods=_describe_methods(result)
        + (f" {enrich.describe_enrichment_methods(enrichment)}" if enrichment else ""),
        references=[*REFERENCES, *(enrich.REFERENCES if enrichment else ())],
    )


def format_headline(row: pd.Series, cohort: str) -> dict[str, str]:
    """Return the MCC and accuracy of a row of `scores`, labelled with their intervals."""
    mcc_interval = ConfidenceInterval(row.mcc_low, row.mcc_high)
    accuracy_interval = ConfidenceInterval(row.accuracy_low, row.accuracy_high)
    return {
        f"MCC, {cohort} ({mcc_interval:.2f})": "undefined"
        if pd.isna(row.mcc)
        else f"{row.mcc:.3f}",
        f"accuracy, {cohort} ({accuracy_interval:.0%})": f"{row.accuracy:.1%}",
    }


def _build_lead(result: SignatureResult) -> list[Block]:
    best, compact = result.score(), result.score(COMPACT)
    text = (
        f"The model is {MULTICLASS_CLASSIFIERS[best.classifier].description} on the first "
        f"{best.n_probes:,} of {len(result.ranking):,} probes, ranked by {RANKERS[best.ranker]}."
    )
    if compact.n_probes < best.n_probes:
        text += (
            f" A compact signature of {compact.n_probes:,} is as good within noise: MCC "
            f"{format_mcc(compact)}, {compact.cohort}. Set the maximum number of probes to "
            f"{compact.n_probes} to train a model of that size."
        )
    blocks: list[Block] = [f"{text} MCC is 1 for perfect classification and 0 at chance."]
    if result.paper:
        blocks.append(
            Notice(
                "This is the paper's protocol. Probes were ranked and chosen on the samples that "
                "score them, so scores and probabilities are too high: with shuffled labels it "
                f"still gives an MCC of {result.shuffled_mcc:.2f}. Quote the default protocol."
            )
        )
    elif result.near_chance:
        blocks.append(
            Notice(
                "On held-out samples this signature does no better than chance could. Do not rely "
                "on its probes or its model."
            )
        )
    return blocks


def _build_size_blocks(result: SignatureResult) -> list[Block]:
    explanation = (
        "One ranking of all samples serves every fold."
        if result.paper
        else "Each fold ranks the probes without its own samples. The top of a curve is biased "
        "upwards, so the headline is the score of selecting inside the folds, and can be lower."
    )
    caption = (
        "Each row scores one selection procedure: the signature, the compact signature, "
        "and each classifier alone. The ranker and size are those chosen on all samples."
    )
    explanation += " The dashed line is the signature."
    curve = Plot("curve", partial(figures.plot_curve, result), explanation)
    return [curve, Table(result.scores, caption)]


def _build_accuracy_blocks(result: SignatureResult) -> list[Block]:
    cohorts = zip(
        ("confusion", "test_confusion"), result.confusion["cohort"].unique(), strict=False
    )
    return [
        *(
            Plot(
                name,
                partial(figures.plot_confusion, result.confusion, cohort),
                "Samples, shaded by row fraction.",
            )
            for name, cohort in cohorts
        ),
        Plot(
            "class_accuracy", partial(figures.plot_class_accuracy, result), "Recall of each class."
        ),
        Plot(
            "calibration",
            partial(figures.plot_calibration, result),
            "Predictions grouped by probability; point area shows their number. Calibrated "
            "probabilities lie on the diagonal.",
        ),
    ]


def _build_novelty_blocks(result: SignatureResult) -> list[Block]:
    caption = (
        "Each class is omitted in turn, and its samples are compared with the nearest remaining "
        "class; low confidence would reject more. A class that is seldom rejected lies within its "
        "nearest class, and so may an unseen tumour type."
    )
    return [
        "A new sample gets no call if it is too far from its predicted class, or if no class is "
        f"probable enough. {result.describe_novelty()}.",
        Plot("novelty", partial(figures.plot_novelty, result), caption),
        Table(result.novelty),
    ]


def _build_signature_blocks(result: SignatureResult) -> list[Block]:
    caption = "marks is the class that differs most from the others, by delta_beta."
    if not result.paper:
        caption += " fold_share is the fraction of folds whose own signature has the probe."
    caption += " substitutes are the other probes that correlate most with it."
    heat_map_caption = (
        f"Betas of the first {len(result.betas)} probes, by their class. White is missing."
    )
    blocks: list[Block] = [
        Plot("heat_map", partial(figures.plot_heat_map, result), heat_map_caption),
        Table(result.signature.head(MAX_TABLE_ROWS), f"The signature. {caption}"),
    ]
    if len(result.compact) < len(result.signature):
        compact_caption = "The compact signature: the smallest that is as good within noise."
        blocks.append(Table(result.compact.head(MAX_TABLE_ROWS), compact_caption))
    return blocks


def _build_rule_blocks(result: SignatureResult, rules: pd.DataFrame) -> list[Block]:
    lines = []
    for index, (conditions, name, covered, errors) in enumerate(rules.itertuples(index=False)):
        description = conditions.replace(" <= ", " is at most ").replace(" > ", " is above ")
        prefix = (
            f"{'Else if' if index else 'If'} {description}, then"
            if index < len(rules) - 1
            else "Otherwise"
        )
        lines.append(f"{prefix} {name}. [{covered:,} training samples, {errors:,} wrong]")
    score = result.score("ripper")
    return [
        f"The first rule that holds decides; thresholds are betas. Rules like these have an MCC of "
        f"{format_mcc(score)}, {score.cohort}.",
        Listing(lines),
    ]


def _build_ranking_blocks(result: SignatureResult, pairs: pd.DataFrame) -> list[Block]:
    caption = "Each probe's importance."
    if result.cutoff is not None:
        caption += (
            f" Above the cut-off: {result.ranking['above_cutoff'].sum():,}. With shuffled labels, "
            "even the best probe seldom reaches it."
        )
    blocks: list[Block] = [Plot("importance", partial(figures.plot_importance, result), caption)]
    if len(pairs):
        caption = "The strongest pairs of probes that split in sequence in the trees."
        blocks.append(Plot("pairs", partial(figures.plot_pair_graph, pairs), caption))
    return blocks


def _build_sample_blocks(result: SignatureResult) -> list[Block]:
    table = result.predictions[["sample", "label", "predicted", "probability", "fold"]]
    errors = table[table["label"] != table["predicted"]].sort_values("probability", ascending=False)
    caption = "Misclassified samples, most confident first. Check the labels of the first."
    blocks: list[Block] = [
        Table(errors, caption) if len(errors) else "No sample was misclassified."
    ]
    if result.test_predictions is not None:
        calls = result.test_predictions.loc[:, :"novelty"]
        blocks.append(Table(calls, "The test cohort. Its scores count samples with no call too."))
    return blocks


def _describe_methods(result: SignatureResult) -> str:
    best, validation = result.score(), f"stratified {result.parameters['folds']}-fold"
    rankers = ", or ".join(RANKERS[name] for name in result.curve["ranker"].unique())
    descriptions = {name: item.description for name, item in MULTICLASS_CLASSIFIERS.items()}
    classifiers = ", ".join(descriptions[name] for name in result.curve["classifier"].unique())
    protocol = (
        "Following Pan et al. (2019), probes were ranked once on all samples, and the size with "
        f"the highest MCC in {validation} cross-validation was kept; these scores are optimistic."
        if result.paper
        else f"Performance was estimated by {validation} cross-validation, with each patient's "
        "samples in one fold. Imputation, ranking, calibration and the selection of ranker, "
        "classifier and size (by Brier score, in inner folds with their own rankings) used only "
        "the training part of each fold."
    )
    test = (
        ""
        if result.test_predictions is None
        else f" It was applied unchanged to {result.score(test=True).n_samples:,} independent "
        "samples; only probes measured in both cohorts had been considered."
    )
    return (
        f"A signature of {len(result.model.classes)} classes was sought in {best.n_samples:,} "
        f"samples and {len(result.ranking):,} probes with methylens "
        f"{result.versions['methylens']}. Probes were ranked by {rankers}, and classifiers "
        f"({classifiers}) were trained on growing numbers of the best. {protocol} The final model "
        f"({descriptions[best.classifier]}, {best.n_probes:,} probes) was fitted to all samples, "
        f"and its probabilities calibrated by temperature scaling of cross-validated scores.{test} "
        "Confidence intervals are from a percentile bootstrap of patients."
    )
