"""The result of `differential`."""

from dataclasses import dataclass, field

import pandas as pd
from scipy import special

from methylens.results.design_result import DesignResult
from methylens.results.result import UNSAVED


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DifferentialResult(DesignResult):
    """The test of each probe.

    Attributes
    ----------
    probes : DataFrame
        One row for each probe, in ascending order of p.
    surrogates : DataFrame or None
        Each sample's surrogate variables, if they were requested.
    """

    probes: pd.DataFrame
    surrogates: pd.DataFrame | None
    top_betas: pd.DataFrame = field(metadata=UNSAVED)

    @property
    def n_tested(self) -> int:
        return int(self.probes["p"].notna().sum())

    @property
    def inflation(self) -> float:
        """The genomic inflation factor: the median chi-squared over its null expectation."""
        return float(special.chdtri(1, self.probes["p"].median()) / special.chdtri(1, 0.5))

    def summary(self) -> list[str]:
        lines = self._summarise_findings(f"{self.n_tested:,} probes")
        return [*lines, f"Inflation factor: {self.inflation:.2f}"]
