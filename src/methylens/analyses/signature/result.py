"""What `find_signature` returns."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from methylens.analyses.signature.config import COMPACT, SIGNATURE
from methylens.analyses.signature.model import SignatureModel
from methylens.analyses.signature.scoring import TEST, format_mcc, format_scores
from methylens.enrichment.overrepresentation import Enrichment
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.results.result import UNSAVED, Result
from methylens.selection.rankers import RANKERS


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SignatureResult(Result):
    """A signature, its `model`, and the held-out performance of the whole selection procedure."""

    signature: pd.DataFrame
    compact: pd.DataFrame
    """The smallest signature that is as good within noise."""
    ranking: pd.DataFrame
    curve: pd.DataFrame
    predictions: pd.DataFrame
    scores: pd.DataFrame
    class_scores: pd.DataFrame
    confusion: pd.DataFrame
    calibration: pd.DataFrame
    novelty: pd.DataFrame
    """For each class: the fraction called when held out, and rejected when the class is omitted."""
    rules: pd.DataFrame | None
    pairs: pd.DataFrame | None
    test_predictions: pd.DataFrame | None
    model: SignatureModel
    cutoff: float | None
    """The Monte Carlo score that permuted labels rarely reach."""
    shuffled_mcc: float | None
    """What the paper's protocol scores on shuffled labels."""
    betas: pd.DataFrame = field(metadata=UNSAVED)
    enrichment: Enrichment | None = field(metadata=UNSAVED)

    @property
    def paper(self) -> bool:
        return self.shuffled_mcc is not None

    @property
    def mcc(self) -> float:
        """The held-out MCC; under the paper's protocol, that protocol's."""
        return float(self.score()["mcc"])

    @property
    def near_chance(self) -> bool:
        """Whether the held-out MCC or its lower bound is within noise of 0."""
        standard_error = (len(self.predictions) * (len(self.model.classes) - 1)) ** -0.5
        return not self.paper and bool(self.mcc < 2 * standard_error or self.score().mcc_low <= 0)

    def score(self, model: str = SIGNATURE, *, test: bool = False) -> pd.Series:
        """One row of `scores`."""
        rows = self.scores[
            (self.scores["model"] == model) & ((self.scores["cohort"] == TEST) == test)
        ]
        return rows.iloc[0]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = super().tables | (
            self.enrichment.get_tables("enrichment/") if self.enrichment else {}
        )
        if self.paper:
            return {name: table.assign(protocol="paper") for name, table in tables.items()}
        return tables

    def summary(self) -> list[str]:
        best, compact = self.score(), self.score(COMPACT)
        protocol_label = "Paper's protocol, not held out" if self.paper else "Held out"
        lines = [
            f"Signature: {best.n_probes:,} of {len(self.ranking):,} probes, by "
            f"{RANKERS[best.ranker]}, with {MULTICLASS_CLASSIFIERS[best.classifier].description}",
            f"{protocol_label}: {format_scores(best)}; {best.n_samples:,} samples, "
            f"{len(self.model.classes)} classes",
        ]
        if self.paper:
            lines.append(f"The same protocol on shuffled labels: MCC {self.shuffled_mcc:.3f}")
        if self.near_chance:
            lines.append("That is no better than chance could do: do not rely on this signature")
        if compact.n_probes < best.n_probes:
            unit = "probes" if compact.n_probes > 1 else "probe"
            lines.append(
                f"As good within noise: {compact.n_probes:,} {unit}; MCC {format_mcc(compact)}, "
                f"{compact.cohort}"
            )
        lines.append(self.describe_novelty())
        if self.cutoff is not None:
            above_count = self.ranking["above_cutoff"].sum()
            lines.append(f"Probes above the cut-off from shuffled labels: {above_count:,}")
        if self.test_predictions is not None:
            test = self.score(test=True)
            lines.append(f"Test cohort: {format_scores(test)}; {test.n_samples:,} samples")
        if self.enrichment is not None:
            lines.append(f"Enrichment: {self.enrichment.summary()}")
        return lines

    def describe_novelty(self) -> str:
        """Describe the call rate of known classes and the rejection rate of omitted ones."""
        table = self.novelty
        called, rejected = (
            table[name] @ table["n_samples"] / table["n_samples"].sum()
            for name in ("called_when_known", "rejected_when_omitted")
        )
        worst = table.loc[table["rejected_when_omitted"].idxmin()]
        return (
            f"Calls: {called:.0%} of cross-validated samples. With each class omitted in turn, "
            f"{rejected:.0%} of its samples are rejected as novel (lowest: {worst['class']}, "
            f"{worst.rejected_when_omitted:.0%})"
        )

    def _write_extras(self, directory: Path) -> None:
        self.model.write(directory / "model")
