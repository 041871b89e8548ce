"""Calls on new samples."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from methylens.analyses.signature.config import CallConfig
from methylens.analyses.signature.scoring import format_scores
from methylens.models.novelty import ReferenceMap
from methylens.results.result import UNSAVED, Result
from methylens.runtime.arrays import FloatArray

NO_CALL = "no call"
REASONS = ("low coverage", "unlike the training samples", "low confidence")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PredictionResult(Result):
    """`predictions` has each sample's most probable class, its probability, the fraction of the
    model's probes that were measured, and the call: that class, or "no call" and a reason.

    With known labels, `scores`, `class_scores` and `confusion` are as in `SignatureResult`.
    """

    predictions: pd.DataFrame
    scores: pd.DataFrame | None = None
    class_scores: pd.DataFrame | None = None
    confusion: pd.DataFrame | None = None
    classes: tuple[str, ...]
    model: str
    n_probes: int
    max_distance: float
    reference_map: ReferenceMap | None = field(metadata=UNSAVED)
    coordinates: FloatArray | None = field(metadata=UNSAVED)
    """Each sample's position on `reference_map`."""

    @property
    def called(self) -> pd.Series:
        """Whether each sample has a call."""
        return self.predictions["reason"].isna()

    def summary(self) -> list[str]:
        table, called = self.predictions, self.called
        lines = [
            f"Model: {self.model}",
            f"Called {called.sum():,} of {len(table):,} samples; median coverage "
            f"{table['coverage'].median():.0%}",
        ]
        for title, values in (("Calls", table["call"][called]), ("No call", table["reason"])):
            if counts := [f"{name} ({n:,})" for name, n in values.value_counts().items()]:
                lines.append(f"{title}: {', '.join(counts)}")
        return lines + self.describe_scores()

    def describe_scores(self) -> list[str]:
        """Return a line for the scores, and one for the calls, against any known labels."""
        if self.scores is None:
            return []
        row, table = self.scores.iloc[0], self.predictions.dropna(subset="label")
        has_call, is_unseen = table["reason"].isna(), ~table["label"].isin(self.classes)
        correct_count = (has_call & (table["call"] == table["label"])).sum()
        calls = f"Correct calls: {correct_count:,} of {has_call.sum():,} on labelled samples"
        if is_unseen.any():
            calls += (
                f"; {(has_call & is_unseen).sum():,} of {is_unseen.sum():,} samples of unseen "
                "classes were called"
            )
        return [f"Known labels (n = {row.n_samples:,}), called or not: {format_scores(row)}", calls]


def build_prediction_table(
    probabilities: pd.DataFrame,
    metrics: dict[str, FloatArray],
    max_distance: float,
    config: CallConfig,
) -> pd.DataFrame:
    """Apply the thresholds of a call. `metrics` has the coverage, distance and novelty."""
    predicted, probability = probabilities.idxmax(axis=1), probabilities.max(axis=1)
    failures = [
        (metrics["coverage"] < config.min_coverage) | (metrics["coverage"] == 0),
        (metrics["distance"] > max_distance) | (metrics["novelty"] > config.max_novelty),
        probability < config.min_probability,
    ]
    reason = pd.Series(np.select(failures, REASONS, ""), probabilities.index).replace("", None)
    columns = {
        "predicted": predicted,
        "probability": probability,
        "coverage": metrics["coverage"],
        "call": predicted.where(reason.isna(), NO_CALL),
        "reason": reason,
    }
    table = pd.DataFrame(columns | metrics).join(probabilities.add_prefix("p_"))
    return table.rename_axis("sample").reset_index()
