"""The rows of the feature table, their segments, and the probes in each segment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from methylens.annotation.builds import CHROMOSOMES
from methylens.annotation.gene_models import GeneModels
from methylens.annotation.genes import GeneNames, match_genes
from methylens.annotation.intervals import find_overlaps
from methylens.annotation.probes import ProbeAnnotation
from methylens.annotation.segments import SEGMENTS, Segments, build_segments
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats.multiple_testing import combine_by_simes

GENE, PROMOTER = "gene", "promoter"
PROMOTER_SEGMENTS = ("TSS1500", "TSS200", "UTR5", "first_exon")
MANIFEST_SEGMENTS = {
    "TSS1500": "TSS1500",
    "TSS200": "TSS200",
    "5'UTR": "UTR5",
    "1stExon": "first_exon",
    "Body": "body",
    "3'UTR": "UTR3",
}


@dataclass(frozen=True)
class FeatureLayout:
    """`members` maps each segment to its sparse incidence matrix of rows x probes.

    Besides the transcript's own segments it has `PROMOTER`, and `GENE`: their probes, and any
    other that the annotation links to the gene. `segments` is None without gene models.
    """

    rows: pd.DataFrame
    members: dict[str, sparse.csr_array]
    segments: Segments | None

    @property
    def probe_counts(self) -> IntArray:
        return np.diff(self.members[GENE].indptr)

    def combine_p_values(self, p: FloatArray) -> FloatArray:
        """Return Simes' combination of the `p` of each row's probes; NaN for a row with none."""
        rows, probes = self.members[GENE].nonzero()
        return combine_by_simes(p[probes], rows, len(self.rows))

    def find_linked_groups(self) -> IntArray:
        """Return each row's connected component, where a common gene or probe links two rows."""
        gene, _ = pd.factorize(self.rows["gene"], sort=True)
        row_count = len(gene)
        links = sparse.hstack(
            [
                _build_incidence(np.arange(row_count), gene, (row_count, row_count)),
                self.members[GENE],
            ]
        )
        graph = sparse.block_array([[None, links], [links.T, None]])
        return pd.factorize(connected_components(graph, directed=False)[1][:row_count])[0]


def list_candidate_rows(
    annotation: ProbeAnnotation, models: GeneModels | None, level: str
) -> pd.DataFrame:
    """Every gene or transcript, in order of name. With gene models the index is their row.

    A gene is represented by its longest transcript, on a main chromosome if it has one there.
    """
    if models is None:
        return pd.DataFrame({"gene": sorted(annotation.links["gene"].unique())})
    table = models.transcripts
    if level == "gene":
        ranked = table.assign(
            is_alternate=~table["chrom"].isin(CHROMOSOMES),
            negative_length=table["start"] - table["end"],
        ).sort_values(["is_alternate", "negative_length"], kind="stable")
        table = table.loc[ranked.drop_duplicates("gene").index.sort_values()]
    return table[["gene", "transcript"]]


def build_layout(
    rows: pd.DataFrame,
    probes: pd.Index,
    annotation: ProbeAnnotation,
    models: GeneModels | None,
    names: GeneNames,
) -> FeatureLayout:
    """Return the segments of `rows`, a subset of `list_candidate_rows`, and their `probes`."""
    segments = None if models is None else build_row_segments(rows, models)
    has_coordinates = segments is not None and annotation.has_positions
    regions = {} if has_coordinates or not annotation.has_regions else MANIFEST_SEGMENTS
    members = _link_by_manifest(rows, probes, annotation, names, regions)
    if has_coordinates and segments is not None:
        shape = (len(rows), len(probes))
        probe, interval = find_overlaps(annotation.probes.reindex(probes), segments.intervals)
        row, segment = segments.intervals[["row", "segment"]].to_numpy()[interval].T
        for index, name in enumerate(SEGMENTS):
            mask = segment == index
            members[name] = _build_incidence(row[mask], probe[mask], shape)
        members[GENE] = _merge_segments(members, (GENE, "TSS1500", "TSS200", "transcript"))
    if has_coordinates or regions:
        members[PROMOTER] = _merge_segments(members, PROMOTER_SEGMENTS)
    return FeatureLayout(rows.reset_index(drop=True), members, segments)


def _merge_segments(
    members: dict[str, sparse.csr_array], names: tuple[str, ...]
) -> sparse.csr_array:
    return sum((members[name] for name in names[1:]), members[names[0]]).sign()


def build_row_segments(rows: pd.DataFrame, models: GeneModels) -> Segments:
    """Return the segments of the transcripts of `models` that the index of `rows` refers to."""
    row = rows.index.get_indexer(models.exons["row"])
    exons = models.exons[row >= 0]
    return build_segments(
        models.transcripts.loc[rows.index],
        row[row >= 0],
        exons["start"].to_numpy(),
        exons["end"].to_numpy(),
    )


def _link_by_manifest(
    rows: pd.DataFrame,
    probes: pd.Index,
    annotation: ProbeAnnotation,
    names: GeneNames,
    regions: dict[str, str],
) -> dict[str, sparse.csr_array]:
    """The probes that the annotation links to each row's gene: all, and those of each region."""
    links = annotation.links
    gene, genes = pd.factorize(links["gene"], sort=True)
    gene_indices = match_genes(rows["gene"], genes, names, sources=("the genes", annotation.source))
    matched = np.flatnonzero(gene_indices >= 0)
    to_genes = _build_incidence(matched, gene_indices[matched], (len(rows), len(genes)))
    probe = probes.get_indexer(links["probe"])
    link_masks = {GENE: probe >= 0}
    for region, segment in regions.items():
        link_masks[segment] = link_masks[GENE] & links["region"].isin([region]).to_numpy(bool)
    shape = (len(genes), len(probes))
    return {
        name: (to_genes @ _build_incidence(gene[mask], probe[mask], shape)).sorted_indices()
        for name, mask in link_masks.items()
    }


def _build_incidence(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape).sign()
