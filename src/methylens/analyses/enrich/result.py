"""What `enrich` returns."""

from dataclasses import dataclass, field

import pandas as pd

from methylens.annotation.gene_regions import GeneRegion
from methylens.enrichment.overrepresentation import Enrichment
from methylens.results.result import UNSAVED, Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class EnrichmentResult(Result):
    """Every tested term, the themes of the enriched ones, the listed genes and their clusters."""

    terms: pd.DataFrame
    themes: pd.DataFrame
    clusters: pd.DataFrame
    genes: pd.DataFrame
    enrichment: Enrichment = field(metadata=UNSAVED)
    gene_regions: tuple[GeneRegion, ...]

    def describe_regions(self) -> list[str]:
        return [f"Region {item.name}: probes {item.description}." for item in self.gene_regions]

    def summary(self) -> list[str]:
        enrichment = self.enrichment
        top_themes = self.themes[["name", "overlap", "size", "q"]].head(5)
        return [
            f"{len(self.genes):,} genes against a background of {enrichment.background_size:,}, "
            f"by {enrichment.test_name}.",
            *self.describe_regions(),
            f"{enrichment.summary()}.",
            f"Themes: {len(self.themes):,}. Functional clusters of genes: {len(self.clusters):,}.",
            *(
                f"  {name}: {overlap:,} of {size:,} genes, q = {q:.2g}"
                for name, overlap, size, q in top_themes.to_numpy()
            ),
        ]
