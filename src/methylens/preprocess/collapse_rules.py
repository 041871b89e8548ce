"""Which probes represent a gene: a region of its transcripts, optionally restricted by cuts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from methylens.annotation.builds import check_same_build
from methylens.annotation.gene_models import GeneModels, load_gene_models
from methylens.annotation.gene_regions import (
    CUMULATIVE_SPELLINGS,
    GENE_REGIONS,
    GeneRegion,
    parse_gene_region,
)
from methylens.annotation.intervals import find_overlaps, is_in_intervals, read_bed
from methylens.annotation.probes import ProbeAnnotation, load_annotation
from methylens.config.collapse import GeneSummaryConfig
from methylens.config.shared import ProbeFilterConfig
from methylens.data.matrix import Matrix
from methylens.io.tables import get_source_name
from methylens.preprocess.filters import filter_probes
from methylens.runtime.arrays import BoolArray
from methylens.runtime.errors import InputError, parse_choice, parse_choices

PAPER_REGIONS = ("TSS50", "TSS200", "TSS1500", "body")
CUTS = ("islands", "exons", "introns", "bed")
SUMMARIES = ("mean", "median")


@dataclass(frozen=True)
class CollapseRule:
    """A gene region, the cuts that its probes must all pass, and their summary statistic."""

    region: GeneRegion = GENE_REGIONS["all"]
    cuts: tuple[str, ...] = ()
    summary: str = "mean"

    @classmethod
    def from_config(cls, config: GeneSummaryConfig) -> Self:
        cuts = parse_choices(config.cut, CUTS, "cut") + ([] if config.bed is None else ["bed"])
        summary = parse_choice(config.summary, SUMMARIES, "summary")
        return cls._from_names(config.region or "all", [*cuts, summary])

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse the form that `str` writes, such as `TSS1500+islands+median`."""
        region, *names = text.split("+")
        return cls._from_names(region, parse_choices(names, CUTS + SUMMARIES, "cut or summary"))

    @classmethod
    def _from_names(cls, region: str, names: Iterable[str]) -> Self:
        cuts = tuple(cut for cut in CUTS if cut in names)
        summary = "median" if "median" in names else "mean"
        return cls(parse_gene_region(region, CUMULATIVE_SPELLINGS), cuts, summary)

    def replace_region(self, region: str) -> Self:
        return self._from_names(region, [*self.cuts, self.summary])

    def __str__(self) -> str:
        return "+".join([self.region.name, *self.cuts, self.summary]).removesuffix("+mean")

    @property
    def description(self) -> str:
        labels = {"islands": "CpG islands", "bed": "the given intervals"}
        cuts = "".join(f" and in {labels.get(cut, cut)}" for cut in self.cuts)
        return f"the {self.summary} beta of its probes {self.region.description}{cuts}"


@dataclass(frozen=True, eq=False)
class ProbeLayout:
    """The genomic context of a matrix's probes. `links` holds those that pass the filters."""

    annotation: ProbeAnnotation
    links: pd.DataFrame
    gene_models: GeneModels | None
    intervals: pd.DataFrame | None

    def find_missing_input(self, rule: CollapseRule) -> str | None:
        """Return a message on what `rule` requires and the inputs lack, if anything."""
        annotation, source = self.annotation, self.annotation.source
        if rule.region.max_tss_distance and not annotation.has_tss:
            return f"{source} has no distances to transcription starts. Add `gene_models`"
        if rule.region.labels and not annotation.has_regions:
            return f"{source} has no gene regions. Give a manifest, or positions and `gene_models`"
        if "islands" in rule.cuts and not annotation.has_islands:
            return f"{source} does not mark CpG islands. Give the islands as `bed` instead"
        if set(rule.cuts) - {"islands"} and not annotation.has_positions:
            return f"{source} has no probe positions. Give the array's manifest as `annotation`"
        if {"exons", "introns"} & set(rule.cuts) and self.gene_models is None:
            return "exons and introns come from gene models. Add `gene_models`"
        if "bed" in rule.cuts and self.intervals is None:
            return "no intervals were given. Add `bed`"
        return None

    def select_pairs(self, rule: CollapseRule) -> pd.DataFrame:
        """Return each probe-gene pair of `rule` once, however many transcripts link them."""
        if reason := self.find_missing_input(rule):
            raise InputError(f"The region {rule} cannot be located: {reason}.")
        pairs = self.links.loc[rule.region.get_link_mask(self.links), ["probe", "gene"]]
        pairs = pairs.drop_duplicates()
        for cut in rule.cuts:
            pairs = pairs[self._evaluate_cut(pairs, cut)]
        return pairs

    def _evaluate_cut(self, pairs: pd.DataFrame, cut: str) -> BoolArray:
        probes = self.annotation.probes.loc[pairs["probe"]]
        if cut == "islands":
            return probes["island"].isin(["Island"]).to_numpy()
        if cut == "bed":
            return is_in_intervals(probes, self.intervals)
        assert self.gene_models is not None
        transcripts, exons = self.gene_models.transcripts, self.gene_models.exons
        exon_genes = transcripts[["gene", "chrom"]].iloc[exons["row"]].reset_index(drop=True)
        is_exonic = _is_in_gene_interval(pairs["gene"], probes, exons.join(exon_genes))
        if cut == "exons":
            return is_exonic
        return _is_in_gene_interval(pairs["gene"], probes, transcripts) & ~is_exonic


def _is_in_gene_interval(
    genes: pd.Series, probes: pd.DataFrame, intervals: pd.DataFrame
) -> BoolArray:
    """Whether each probe is in an interval of its gene, or of any gene if that name is absent."""
    interval_codes, names = pd.factorize(intervals["gene"])
    probe_codes = names.get_indexer(genes)
    probe, interval = find_overlaps(probes, intervals)
    is_match = (probe_codes[probe] == interval_codes[interval]) | (probe_codes[probe] < 0)
    return np.bincount(probe[is_match], minlength=len(genes)) > 0


def load_layout(
    matrix: Matrix, config: GeneSummaryConfig, filters: ProbeFilterConfig
) -> ProbeLayout:
    """Annotate and filter the probes of `matrix`, which may be only the head of a store."""
    gene_models = None if config.gene_models is None else load_gene_models(config.gene_models)
    annotation = load_annotation(config.annotation, gene_models=gene_models, matrix=matrix)
    intervals = None
    if config.bed is not None:
        intervals, label = read_bed(config.bed), get_source_name(config.bed, "BED")
        check_same_build({annotation.source: annotation.build, label: intervals.attrs["build"]})
    filtered = filter_probes(matrix, annotation, **filters.to_keywords())
    links = annotation.links
    if filtered is not matrix:
        links = links[links["probe"].isin(filtered.feature_names)]
    return ProbeLayout(annotation, links, gene_models, intervals)
