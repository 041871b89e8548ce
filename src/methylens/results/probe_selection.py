"""The selected probes of each gene, their stored form, and their gene-level methylation."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.data.matrix import Matrix
from methylens.results.model_store import DESCRIPTION_FILENAME, read_model, save_model
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items

MODEL_TYPE = "selection"
MIN_COVERAGE = 0.05


@dataclass(frozen=True, eq=False)
class ProbeSelection:
    """`probes` has a row for each selected probe: gene, probe, flipped and mean_beta.

    A probe is flipped if its correlation with expression has the opposite sign to the first's.
    """

    probes: pd.DataFrame
    method: str

    def compute_gene_methylation(self, matrix: Matrix) -> pd.DataFrame:
        """Genes x samples: the mean beta of each gene's probes, a flipped one counting 1 - beta.

        A missing beta is imputed by the probe's mean in the cohort that selected it, so that the
        gene's level does not shift. A gene is missing where all of its probes are.
        """
        rows = matrix.feature_names.get_indexer(self.probes["probe"])
        self._check_coverage(matrix, rows >= 0)
        betas = matrix.values[rows]
        betas[rows < 0] = np.nan
        measured = ~np.isnan(betas)
        np.copyto(betas, self.probes["mean_beta"].to_numpy(np.float32)[:, None], where=~measured)
        flipped = self.probes["flipped"].to_numpy(bool)
        betas[flipped] = 1 - betas[flipped]

        codes, genes = pd.factorize(self.probes["gene"], sort=True)
        members = sparse.csr_array((np.ones(len(rows), np.float32), (codes, np.arange(len(rows)))))
        means = members @ betas / members.sum(axis=1)[:, None]
        means[members @ measured == 0] = np.nan
        table = pd.DataFrame(means, genes.rename("gene"), matrix.sample_names.rename(None))
        covered = np.bincount(codes, rows >= 0) > 0
        log_items("dropped", matrix.source, "genes with no selected probe here", genes[~covered])
        return table[covered]

    def save(self, directory: Path) -> None:
        # Keys of model format 1.
        description = {
            "method": self.method,
            "gene": self.probes["gene"].tolist(),
            "probe": self.probes["probe"].tolist(),
        }
        arrays = {
            "flipped": self.probes["flipped"].to_numpy(),
            "mean_beta": self.probes["mean_beta"].to_numpy(),
        }
        save_model(directory, MODEL_TYPE, description, arrays)

    def _check_coverage(self, matrix: Matrix, present: np.ndarray) -> None:
        if present.mean() < MIN_COVERAGE:
            platform_hint = (
                f" It platform_hint like {matrix.platform} data." if matrix.platform else ""
            )
            raise InputError(
                f"{matrix.source} has only {present.sum():,} of the {len(present):,} selected "
                f"probes ({format_examples(self.probes['probe'], 2)}); its rows are "
                f"{format_examples(matrix.feature_names, 2)}.{platform_hint} Give betas from the "
                "same platform, or run `methylens probes` on the probes that both cohorts share."
            )
        if not present.all():
            log_event("matched", matrix.source, f"{present.mean():.1%} of the selected probes")
            absent = self.probes["probe"][~present].unique()
            log_items("warning", matrix.source, "selected probes that are absent", absent)


def load_selection(directory: str | os.PathLike[str] | ProbeSelection) -> ProbeSelection:
    """Read the selection that `probes` saved, from its results directory or `selection/`."""
    if isinstance(directory, ProbeSelection):
        return directory
    directories = [
        candidate
        for candidate in (Path(directory, MODEL_TYPE), Path(directory))
        if (candidate / DESCRIPTION_FILENAME).exists()
    ]
    saved = read_model(directories[0]) if directories else None
    if saved is None or saved.kind != MODEL_TYPE:
        raise InputError(
            f"{directory} holds no probe selection. Give the output of `methylens probes`."
        )
    columns = {
        "gene": saved.description["gene"],
        "probe": saved.description["probe"],
        "flipped": saved.arrays["flipped"],
        "mean_beta": saved.arrays["mean_beta"],
    }
    return ProbeSelection(pd.DataFrame(columns), saved.description["method"])
