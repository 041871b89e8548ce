"""What `estimate_cell_fractions` returns."""

from dataclasses import dataclass

import pandas as pd

from methylens.analyses.deconvolve.config import METHODS
from methylens.results.result import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DeconvolutionResult(Result):
    """Estimated cell-type fractions.

    Attributes
    ----------
    fractions : DataFrame
        Samples x cell types, indexed by sample. It can be passed on as a sample sheet.
    samples : DataFrame
        Each sample's flags, probe count, coverage of the panel, and goodness of fit.
    cell_types : DataFrame
        The mean, standard deviation and range of each cell type's fractions.
    reference : str
        The name of the panel.
    """

    fractions: pd.DataFrame
    samples: pd.DataFrame
    cell_types: pd.DataFrame
    reference: str
    panel_probe_count: int
    shared_probe_count: int

    @property
    def flagged_count(self) -> int:
        return int((self.samples["flags"] != "").sum())

    def summary(self) -> list[str]:
        means = "; ".join(f"{name} {mean:.1%}" for name, mean in self.cell_types["mean"].items())
        return [
            f"{len(self.fractions):,} samples, by {METHODS[self.parameters['method']]} on "
            f"{self.shared_probe_count:,} of the {self.panel_probe_count:,} probes of "
            f"{self.reference}",
            f"Mean fractions: {means}",
            f"Flagged samples: {self.flagged_count:,}",
        ]
