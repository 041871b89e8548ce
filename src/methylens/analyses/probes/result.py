"""What `select_probes` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from methylens.analyses.probes.loci import TestedLoci
from methylens.enrichment.overrepresentation import Enrichment
from methylens.results.probe_selection import MODEL_TYPE, ProbeSelection
from methylens.results.result import UNSAVED, Result
from methylens.runtime.arrays import FloatArray
from methylens.stats.multiple_testing import SIGNIFICANT_Q
from methylens.validation.bootstrap import ConfidenceInterval

PROTOCOL_NAMES = {"nested": "held out", "paper": "by the paper's protocol, NOT held out"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProbesResult(Result):
    """The tables of `probes`.

    `genes` has the locus test, and the first method's scores. `probes`, `regions` and
    `gene_methylation` are the first method's. `comparison` has a row per method, and `scores` one
    per method and gene. `pairs`, `repeats`, `overlap` and `enrichment` are there if requested.
    `plot.locus(gene, color=None)` draws any gene, with samples coloured by a column of the sheet.
    """

    genes: pd.DataFrame
    probes: pd.DataFrame
    gene_methylation: pd.DataFrame
    comparison: pd.DataFrame
    scores: pd.DataFrame
    regions: pd.DataFrame
    pairs: pd.DataFrame | None
    factors: pd.DataFrame | None
    repeats: pd.DataFrame | None
    overlap: pd.DataFrame | None
    enrichment: Mapping[str, Enrichment]
    selection: ProbeSelection
    loci: TestedLoci
    plotted_genes: tuple[str, ...]
    mcc_interval: ConfidenceInterval
    clustered_repeats: Mapping[str, pd.DataFrame]
    shuffled_mcc: FloatArray
    top_points: pd.DataFrame = field(metadata=UNSAVED)

    @property
    def method(self) -> str:
        return self.selection.method

    @property
    def protocol(self) -> str:
        return self.run.parameters["protocol"]

    @property
    def sample_count(self) -> int:
        return self.gene_methylation.shape[1]

    @property
    def scored(self) -> pd.DataFrame:
        """The genes that have an MCC."""
        return self.genes.dropna(subset="mcc")

    @property
    def tested(self) -> pd.DataFrame:
        """The genes that have a p-value."""
        return self.genes.dropna(subset="p")

    @property
    def call_name(self) -> str:
        """What a gene at q < 0.05 is called: a parametric test cannot exclude confounding."""
        return "sensitive" if self.run.parameters["null"] == "distant" else "associated"

    @property
    def sensitive(self) -> pd.DataFrame:
        """The methylation-sensitive genes: those at q < 0.05."""
        return self.genes[self.genes["q"] < SIGNIFICANT_Q]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = super().tables
        for name, enrichment in self.enrichment.items():
            tables |= enrichment.get_tables(f"enrichment/{name}")
        return tables

    def summary(self) -> list[str]:
        other = "paper" if self.protocol == "nested" else "nested"
        width = self.comparison["method"].str.len().max()
        parameters = self.run.parameters
        factor_count = parameters["methylation_factors"] + parameters["expression_factors"]
        conclusion = (
            f"methylation-sensitive (q < {SIGNIFICANT_Q} against distant probes; latent factors: "
            f"{factor_count})"
            if parameters["null"] == "distant"
            else f"associated with their methylation (q < {SIGNIFICANT_Q}, parametric test)"
        )
        lines = [
            f"{len(self.tested):,} genes tested in {self.sample_count:,} samples; "
            f"{len(self.sensitive):,} are {conclusion}"
        ]
        if self.pairs is not None:
            lines.append(
                f"{len(self.pairs):,} probe-gene pairs within {parameters['window']:,} bases of a "
                f"TSS; {(self.pairs['q'] < SIGNIFICANT_Q).sum():,} at q < {SIGNIFICANT_Q}"
            )
        lines.append(
            f"Mean MCC of {len(self.scored):,} genes, {PROTOCOL_NAMES[self.protocol]} "
            f"({self.method}: {self.mcc_interval:z.3f} over genes):"
        )
        for row in self.comparison.to_dict("records"):
            lines.append(
                f"  {row['method']:<{width}} {row['mcc']:z6.3f} (distant probes "
                f"{row['mcc_trans']:z6.3f}, shuffled {row['mcc_shuffled']:z6.3f})  median probes "
                f"{row['median_probes']:<3g} {other} protocol {row[f'mcc_{other}']:z6.3f} "
                f"(shuffled {row[f'mcc_{other}_shuffled']:z6.3f})"
            )
        for row in [] if self.overlap is None else self.overlap.to_dict("records"):
            lines.append(
                f"Genes at {row['list']} in both runs: {row['overlap']:,}, against "
                f"{row['expected']:,.1f} by chance (p = {row['p']:.2g})"
            )
        if "sensitive" in self.enrichment:
            terms = self.enrichment["sensitive"].summary()
            lines.append(f"Enriched in {self.call_name} genes: {terms}")
        return lines

    def _write_extras(self, directory: Path) -> None:
        self.selection.save(directory / MODEL_TYPE)
