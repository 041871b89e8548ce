"""What `call_methylation_states` returns."""

from dataclasses import dataclass, field

import pandas as pd

from methylens.analyses.states.tables import ACTIVATED, SILENCED
from methylens.results.result import UNSAVED, Result
from methylens.stats.multiple_testing import SIGNIFICANT_Q


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StatesResult(Result):
    """`states` is features x samples: 1 hypermethylated, -1 hypomethylated, 0 neither.

    `features` has one row per feature and gene, and `genes` one per tested gene. `genes` is None
    without expression. Reference samples are in neither `states` nor `samples`.
    """

    features: pd.DataFrame
    genes: pd.DataFrame | None
    samples: pd.DataFrame
    states: pd.DataFrame
    state_map: pd.DataFrame = field(metadata=UNSAVED)
    """The rows of `states` that the report maps."""
    examples: pd.DataFrame = field(metadata=UNSAVED)

    def count_features(self, state: str) -> int:
        """Return the number of features at which any sample is in `state`: hyper or hypo."""
        return self.features["feature"][self.features[f"{state}_prevalence"] > 0].nunique()

    def count_genes(self, effect: str) -> int:
        """Return the number of genes with this `effect`: silenced, activated or concordant."""
        return 0 if self.genes is None else int((self.genes["effect"] == effect).sum())

    def summary(self) -> list[str]:
        count = self.parameters["reference_samples"]
        reference = f"{count:,} reference samples" if count else "each feature's largest component"
        lines = [
            f"{len(self.states):,} features in {len(self.samples):,} samples, against {reference}",
            f"{self.count_features('hyper'):,} features are hypermethylated in some sample, and "
            f"{self.count_features('hypo'):,} hypomethylated",
        ]
        if self.genes is not None:
            lines.append(
                f"Of {len(self.genes):,} genes tested, at q < {SIGNIFICANT_Q}: "
                f"{self.count_genes(SILENCED):,} silenced, "
                f"{self.count_genes(ACTIVATED):,} activated"
            )
        return lines
