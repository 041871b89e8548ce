"""The gene regions that every command names, and the spellings that mean them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from methylens.runtime.arrays import BoolArray
from methylens.runtime.errors import parse_choice

PROMOTER_LABELS = ("TSS1500", "TSS200", "5'UTR", "1stExon")


@dataclass(frozen=True)
class GeneRegion:
    """A part of each gene, defined by Illumina's `labels` or by `max_tss_distance`, or neither."""

    name: str
    description: str
    """Completes "probes ...", and states the range."""
    labels: tuple[str, ...] = ()
    max_tss_distance: int | None = None

    def get_link_mask(self, links: pd.DataFrame) -> BoolArray:
        """Return which rows of an annotation's `links` lie in the region."""
        if self.max_tss_distance is not None:
            distances = links["tss_distance"].to_numpy(float, na_value=np.nan)
            return np.abs(distances) <= self.max_tss_distance
        if self.labels:
            return links["region"].isin(self.labels).to_numpy()
        return np.ones(len(links), bool)


GENE_REGIONS = {
    region.name: region
    for region in (
        GeneRegion("all", "anywhere on the gene or its promoter"),
        GeneRegion(
            "promoter",
            "up to 1,500 bases upstream of a transcription start, or in a 5' UTR or first exon",
            PROMOTER_LABELS,
        ),
        GeneRegion("TSS50", "within 50 bases of a transcription start", max_tss_distance=50),
        GeneRegion("TSS200", "up to 200 bases upstream of a transcription start", ("TSS200",)),
        GeneRegion(
            "TSS200-1500", "201 to 1,500 bases upstream of a transcription start", ("TSS1500",)
        ),
        GeneRegion(
            "TSS0-1500",
            "up to 1,500 bases upstream of a transcription start",
            ("TSS1500", "TSS200"),
        ),
        GeneRegion(
            "transcript",
            "between the start and the end of a transcript",
            ("5'UTR", "1stExon", "Body", "3'UTR"),
        ),
        GeneRegion("UTR5", "in a 5' UTR", ("5'UTR",)),
        GeneRegion("first-exon", "in a first exon", ("1stExon",)),
        GeneRegion("inner-body", "in a transcript, outside its UTRs and first exon", ("Body",)),
        GeneRegion("UTR3", "in a 3' UTR", ("3'UTR",)),
    )
}

_SYNONYMS = {
    **dict.fromkeys(("5'UTR", "5UTR"), "UTR5"),
    **dict.fromkeys(("3'UTR", "3UTR"), "UTR3"),
    **dict.fromkeys(("1stExon", "first_exon"), "first-exon"),
}
ILLUMINA_SPELLINGS = {"TSS1500": "TSS200-1500", "Body": "inner-body"}
"""The two ambiguous spellings as manifests, `enrich`, `probes` and `regulation` use them."""
CUMULATIVE_SPELLINGS = {"TSS1500": "TSS0-1500", "body": "transcript"}
"""The same spellings as `collapse` and `function` use them."""


def parse_gene_region(name: str, spellings: Mapping[str, str]) -> GeneRegion:
    """Look up a gene region, in any letter case.

    Parameters
    ----------
    name
        A key of `GENE_REGIONS`, one of Illumina's labels, or a key of `spellings`.
    spellings
        `ILLUMINA_SPELLINGS` or `CUMULATIVE_SPELLINGS`: what `TSS1500` and `body` mean in the
        calling command.

    Returns
    -------
    GeneRegion
        The region. For a key of `spellings`, that key is its name, since outputs show it.
    """
    choice = parse_choice(name, [*GENE_REGIONS, *spellings, *_SYNONYMS], "region")
    if choice in spellings:
        return replace(GENE_REGIONS[spellings[choice]], name=choice)
    return GENE_REGIONS[_SYNONYMS.get(choice, choice)]
