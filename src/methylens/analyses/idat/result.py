"""The result of `idat`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from methylens.io.formats.store_writer import write_h5ad
from methylens.results.result import UNSAVED
from methylens.results.sample_quality import SampleQualityResult
from methylens.runtime.progress import show_progress

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class IdatResult(SampleQualityResult):
    """The betas of the arrays that did not fail, and the flags and metrics of every array.

    `betas` is samples x probes, with NaN for masked calls and the layer `detection_p`.
    """

    betas: AnnData = field(metadata=UNSAVED)

    def summary(self) -> list[str]:
        sample_count, probe_count = self.betas.shape
        shape = f"{sample_count:,} samples x {probe_count:,} probes"
        return [f"betas.h5ad: {shape}, by {self.parameters['method']}", *super().summary()]

    def _write_extras(self, directory: Path) -> None:
        with show_progress("Writing betas.h5ad"):
            write_h5ad(self.betas, directory / "betas.h5ad")
