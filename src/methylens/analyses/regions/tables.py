"""The table of regions, and the values that the locus figures show."""

import numpy as np
import pandas as pd

from methylens.analyses.regions.result import LocusValues
from methylens.analyses.regions.search import Regions, average_sites
from methylens.analyses.regions.sites import Sites
from methylens.annotation.intervals import expand_ranges
from methylens.cohort.design import StudyDesign
from methylens.cohort.feature_tests import FeatureFits, call_significant, summarise_effects
from methylens.cohort.probe_annotation import get_current_links, join_by_row
from methylens.config.design import FindingsConfig
from methylens.data.matrix import Matrix

LOCUS_FLANK_BASES = 1_500


def build_region_table(
    regions: Regions, sites: Sites, fits: FeatureFits, design: StudyDesign, config: FindingsConfig
) -> pd.DataFrame:
    effects = summarise_effects(
        average_sites(fits.fit.coefficients, sites, regions),
        average_sites(fits.beta_coefficients, sites, regions),
        design,
    )
    columns = {
        "chrom": sites.annotation.probes["chrom"].array[sites.annotation_rows[regions.starts]],
        "start": sites.get_positions(regions.starts),
        "end": sites.get_positions(regions.stops - 1),
        "n_probes": regions.stops - regions.starts,
        "delta_beta": effects.pop("delta_beta"),
        "p": regions.p,
        "q": regions.q,
        "genes": _list_genes(regions, sites, config),
    }
    table = pd.DataFrame(columns | effects)
    table["significant"] = call_significant(table, config.min_delta_beta)
    return table


def extract_locus(
    regions: Regions, row: int, sites: Sites, betas: Matrix, fits: FeatureFits, design: StudyDesign
) -> LocusValues:
    first, last = sites.coordinates[[regions.starts[row], regions.stops[row] - 1]]
    limits = [first - LOCUS_FLANK_BASES, last + LOCUS_FLANK_BASES + 1]
    members = slice(*np.searchsorted(sites.coordinates, limits))
    rows = sites.rows[members]
    effects = summarise_effects(fits.fit.coefficients[rows], fits.beta_coefficients[rows], design)
    return LocusValues(
        sites.annotation.probes.take(sites.annotation_rows[members]),
        effects["delta_beta"],
        betas.values[np.ix_(rows, design.sample_indices)],
    )


def _list_genes(regions: Regions, sites: Sites, config: FindingsConfig) -> pd.Series | str:
    """The genes of each region's probes, in order of name."""
    if sites.annotation.links.empty:
        return ""
    links, probes = get_current_links(sites.annotation, config.gene_info), sites.annotation.probes
    region_by_probe, sizes = np.full(len(probes), -1), regions.stops - regions.starts
    members = sites.annotation_rows[expand_ranges(regions.starts, regions.stops)]
    region_by_probe[members] = np.repeat(np.arange(len(sizes)), sizes)
    pairs = links[["gene"]].assign(region=region_by_probe[probes.index.get_indexer(links["probe"])])
    pairs = pairs[pairs["region"] >= 0].drop_duplicates().sort_values("gene")
    return join_by_row(pairs["region"].to_numpy(), pairs["gene"], len(sizes))
