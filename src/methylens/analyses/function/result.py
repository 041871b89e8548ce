"""What `predict_function` returns."""

from dataclasses import dataclass, field

import pandas as pd

from methylens.analyses.function.comparisons import CHROMOSOMES, RANDOM, SHUFFLED
from methylens.analyses.function.scorers import NAIVE
from methylens.analyses.function.tables import ALL_TERMS
from methylens.results.result import UNSAVED, Result
from methylens.validation.bootstrap import ConfidenceInterval


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FunctionResult(Result):
    """Every AUC but `naive`'s is held out. Tables that name no model are the first model's."""

    terms: pd.DataFrame
    models: pd.DataFrame
    comparisons: pd.DataFrame
    correlations: pd.DataFrame
    candidates: pd.DataFrame
    genes: pd.DataFrame
    clusters: pd.DataFrame
    cluster_summary: pd.DataFrame
    cluster_terms: pd.DataFrame
    neighbours: pd.DataFrame
    cluster_heatmap: pd.DataFrame = field(metadata=UNSAVED)
    densities: pd.DataFrame = field(metadata=UNSAVED)
    n_annotated: int
    n_samples: int
    rule: str | None
    """The definition of a gene's value, if it was collapsed from probes."""
    region_ranges: str
    """The definitions of the compared regions."""

    @property
    def overall(self) -> pd.DataFrame:
        """The means over all terms, indexed by model."""
        return self.models[self.models["root"] == ALL_TERMS].set_index("model")

    @property
    def model(self) -> str:
        return str(self.models["model"].iloc[0])

    @property
    def accuracy_with_expression(self) -> float:
        """Pearson's r between genes' accuracy and their methylation-expression correlation."""
        return float(self.genes.reindex(columns=["accuracy", "spearman"]).corr().iloc[0, 1])

    def get_interval(self, column: str) -> ConfidenceInterval:
        """Return the first model's 95% interval of `auc` or `added_to_naive`, over all terms."""
        return ConfidenceInterval(
            *self.overall.loc[self.model, [f"{column}_low", f"{column}_high"]]
        )

    def get_aucs(self, category: str) -> pd.Series:
        """The macro-AUC of each comparison of one category, by name."""
        return self.comparisons[self.comparisons["kind"] == category].set_index("name")["auc"]

    def summary(self) -> list[str]:
        overall = self.overall
        lines = [
            f"{len(self.terms):,} terms, {self.n_annotated:,} annotated genes, "
            f"{self.n_samples:,} samples",
            f"Macro-AUC of {self.model}: {overall.loc[self.model, 'auc']:.3f} "
            f"({self.get_interval('auc'):.3f})",
        ]
        if len(overall) > 1:
            lines.append(f"Other models: {_format_scores(overall['auc'].drop(self.model))}")
        if self.rule:
            lines.insert(1, f"A gene's value is {self.rule}")
        if self.model != NAIVE:
            blended_auc, gain = overall.loc[self.model, ["auc_plus_naive", "added_to_naive"]]
            lines.append(
                f"naive with {self.model}: {blended_auc:.3f} ({gain:+.3f} from methylation, "
                f"{self.get_interval('added_to_naive'):+.3f})"
            )
        controls = self.get_aucs("control").reindex([CHROMOSOMES, SHUFFLED, RANDOM]).dropna()
        for title, scores in (
            ("Controls", controls),
            ("Regions", self.get_aucs("region")),
            ("On genes with expression", self.get_aucs("expression")),
        ):
            if len(scores):
                lines.append(f"{title}: {_format_scores(scores)}")
        if len(self.get_aucs("region")):
            lines.append(self.region_ranges)
        enriched_count = (self.cluster_summary["enriched_terms"] > 0).sum()
        likely_count = (self.candidates["precision"] >= 0.2).sum()
        return [
            *lines,
            f"{len(self.cluster_summary)} clusters of genes, {enriched_count} with enriched terms",
            f"{len(self.candidates):,} candidates, "
            f"{likely_count:,} at an estimated precision of 20% or more",
        ]


def _format_scores(scores: pd.Series) -> str:
    return "; ".join(f"{name} {score:.3f}" for name, score in scores.items())
