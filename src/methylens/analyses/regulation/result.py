"""What `predict_regulation` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from methylens.analyses.regulation.labels import UP
from methylens.analyses.regulation.model import RegulationModel
from methylens.results.result import UNSAVED, Result
from methylens.validation.bootstrap import ConfidenceInterval


class PaperProtocol(NamedTuple):
    """The grid's best scores under the published protocol, on true and on shuffled labels."""

    auc: float
    accuracy: float
    shuffled_auc: float
    shuffled_accuracy: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RegulationResult(Result):
    """`predictions`, `scores` and `contributions` are held out under either protocol.

    `scores` has a row for the model and one for the baseline. `grid` scores each configuration;
    its maximum is biased upwards, so none of its rows is an estimate for new genes.
    """

    predictions: pd.DataFrame
    scores: pd.DataFrame
    grid: pd.DataFrame
    contributions: pd.DataFrame
    selected: pd.DataFrame
    clusters: pd.DataFrame
    features: pd.DataFrame
    model: RegulationModel
    curves: dict[str, pd.DataFrame] = field(metadata=UNSAVED)
    """The ROC curve of the model, the baseline and each family alone."""

    @property
    def paper(self) -> PaperProtocol | None:
        """The scores of the published protocol, if it was run."""
        rows = self.grid[self.grid["protocol"] != "nested"]
        best = rows.groupby("protocol")[["auc", "accuracy"]].max()
        return PaperProtocol(*best.to_numpy().ravel().tolist()) if len(best) else None

    @property
    def auc_interval(self) -> ConfidenceInterval:
        return ConfidenceInterval(*self.scores.loc[0, ["auc_low", "auc_high"]])

    @property
    def auc(self) -> float:
        return float(self.scores["auc"].iloc[0])

    @property
    def accuracy(self) -> float:
        return float(self.scores["accuracy"].iloc[0])

    @property
    def baseline_auc(self) -> float:
        """Of the mean change in methylation alone."""
        return float(self.scores["auc"].iloc[1])

    @property
    def label_counts(self) -> tuple[int, int]:
        """The numbers of rows labelled up and down."""
        up = int((self.predictions["label"] == UP).sum())
        return up, len(self.predictions) - up

    def summary(self) -> list[str]:
        (a, b), (up, down) = self.model.contrast, self.label_counts
        selector, _, classifier = self.model.pipeline.configuration
        lines = [
            f"{up:,} {self.model.level}s up and {down:,} down in {a} against {b}",
            f"Held-out AUC {self.auc:.3f} ({self.auc_interval:.3f}), accuracy "
            f"{self.accuracy:.3f}; methylation change alone: AUC {self.baseline_auc:.3f}",
            f"Saved model: {classifier} on {len(self.model.features):,} of "
            f"{self.parameters['n_features']:,} features, by {selector}",
        ]
        if self.paper:
            lines.append(
                f"Paper's protocol, not held out: best AUC {self.paper.auc:.3f}, and "
                f"{self.paper.shuffled_auc:.3f} on shuffled labels"
            )
        return lines

    def _write_extras(self, directory: Path) -> None:
        self.model.write(directory / "model")
