"""The result of sample quality control, shared by `idat` and `qc`."""

from dataclasses import dataclass, field

import pandas as pd

from methylens.quality.assessment import Assessment
from methylens.results.result import UNSAVED, Result
from methylens.runtime.errors import format_examples
from methylens.stats.multiple_testing import SIGNIFICANT_Q

MIN_CONFOUNDING_R_SQUARED = 0.25


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SampleQualityResult(Result):
    """`samples` has each sample's flags and metrics, and `flags` one row a flag.

    `components` holds the principal component scores. `associations` tests each column of the
    sheet against each component, and `confounding` against the group.
    """

    samples: pd.DataFrame
    flags: pd.DataFrame
    components: pd.DataFrame
    associations: pd.DataFrame
    confounding: pd.DataFrame
    assessment: Assessment = field(metadata=UNSAVED)

    @property
    def flagged_samples(self) -> list[str]:
        return self.samples.loc[self.samples["flags"] != "", "sample"].tolist()

    @property
    def confounded_columns(self) -> list[str]:
        """The columns of the sheet that are strongly associated with the group."""
        table = self.confounding
        is_strong = table["r_squared"] >= MIN_CONFOUNDING_R_SQUARED
        return table.loc[is_strong & (table["q"] < SIGNIFICANT_Q), "column"].tolist()

    def summary(self) -> list[str]:
        lines = [f"{len(self.flagged_samples):,} of {len(self.samples):,} samples are flagged"]
        for flag, samples in self.flags.groupby("flag", sort=False)["sample"]:
            lines.append(f"  {flag}: {format_examples(samples.unique(), 6)}")
        if self.confounded_columns:
            lines.append(
                f"Confounded with the group: {format_examples(self.confounded_columns, 6)}"
            )
        return lines
