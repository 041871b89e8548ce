"""The result of `regions`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylens.annotation.gene_models import GeneModels
from methylens.results.design_result import DesignResult
from methylens.results.result import UNSAVED
from methylens.runtime.arrays import FloatArray

MAX_BED_SCORE = 1000


class LocusValues(NamedTuple):
    """Rows of an annotation's `probes`, with each one's effect and its betas in each sample."""

    probes: pd.DataFrame
    delta_beta: FloatArray
    betas: FloatArray


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RegionsResult(DesignResult):
    """The tested regions.

    Attributes
    ----------
    regions : DataFrame
        Every candidate region, in ascending order of p. Coordinates are 1-based and inclusive.
    surrogates : DataFrame or None
        Each sample's surrogate variables, if they were requested.
    """

    regions: pd.DataFrame
    surrogates: pd.DataFrame | None
    loci: dict[int, LocusValues] = field(metadata=UNSAVED)
    """The surroundings of the top regions, by row of `regions`."""
    gene_models: GeneModels | None = field(metadata=UNSAVED)

    def summary(self) -> list[str]:
        return self._summarise_findings(f"{len(self.regions):,} candidate regions")

    def _write_extras(self, directory: Path) -> None:
        """BED6 of the significant regions: 0-based starts, and -10 log10 q as the score."""
        regions = self.regions.rename_axis("rank").query("significant")
        regions = regions.sort_values(["chrom", "start"])
        bed = regions[["chrom", "start", "end"]].assign(
            start=regions["start"] - 1,
            name=[f"region_{rank + 1}" for rank in regions.index],
            score=(-10 * np.log10(regions["q"])).clip(upper=MAX_BED_SCORE).round().astype(int),
            strand=".",
        )
        path = directory / "regions.bed"
        bed.to_csv(path, sep="\t", header=False, index=False, lineterminator="\n")
