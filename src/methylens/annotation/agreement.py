"""Whether probes and gene models are on one build, judged from their positions.

A stated build may be wrong or absent, and part of a genome rarely shows it by its extent.
"""

import numpy as np
import polars as pl

from methylens.annotation.builds import check_same_build, infer_build_from_positions
from methylens.annotation.encoding import AnnotationTables, decode_links
from methylens.annotation.gene_models import GeneModels
from methylens.annotation.intervals import is_in_intervals
from methylens.annotation.links import get_transcription_starts
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event

MIN_GENE_COUNT, MIN_PROBE_COUNT = 20, 200
"""With fewer genes or probes than this, a check is inconclusive."""
NEAR_BASES = 500
MIN_AGREEMENT = 0.5
"""On the 450K array, over nine genes in ten agree on one build, and about a fifth across two."""
DENSE_ARRAYS = ("450K", "EPIC", "EPICv2")
CONTROL_SHIFTS = (-40_000, -20_000, 20_000, 40_000)
MIN_TSS_FOLD_CHANGE = 2.0


def check_build_agreement(tables: AnnotationTables, source: str, models: GeneModels) -> str | None:
    """Refuse probes and gene models on different builds; return their build, if it is known."""
    build, platform = tables["about"].row(0)
    common_build = check_same_build({source: build, models.source: models.build})
    probes, starts = tables["probes"].drop_nulls("position"), get_transcription_starts(models)
    if not set(probes["chrom"].unique()) & set(starts["chrom"].unique()):
        raise InputError(
            f"{source} and {models.source} have no chromosome in common. Give gene models of the "
            "human genome that cover the probes."
        )
    if infer_build_from_positions(probes, "position") and infer_build_from_positions(starts, "end"):
        return common_build
    are_stated = bool(build and models.build)
    agreeing = _check_linked_genes(tables, starts, only_tss=are_stated)
    finding = "of the genes in both start where the annotation's probes say"
    if len(agreeing) < MIN_GENE_COUNT and platform in DENSE_ARRAYS:
        agreeing = _check_tss_coverage(probes, starts)
        finding = "of the genes have a probe at their start, which the array gives to most"
    inputs = (
        f"{source} ({build or 'build not stated'}) and {models.source} "
        f"({models.build or 'build not stated'})"
    )
    if len(agreeing) >= MIN_GENE_COUNT:
        if (fraction := agreeing.sum() / len(agreeing)) < MIN_AGREEMENT:
            raise InputError(
                f"{inputs} seem to be on different genome builds: only {fraction:.0%} {finding}. "
                "Use files of one build; `methylens fetch annotation hg19` (or hg38) downloads "
                "gene models."
            )
    elif (is_associated := _test_tss_association(probes, starts)) is False:
        problem = "its probes are no nearer to transcription starts than random positions"
        log_event("warning", source, f"{problem}: check that {inputs} are on one build")
    elif is_associated is None and common_build and not are_stated:
        problem = f"its build is not stated; {common_build} is assumed, unchecked"
        log_event("warning", models.source if build else source, problem)
    return common_build


def _check_linked_genes(
    tables: AnnotationTables, starts: pl.DataFrame, *, only_tss: bool
) -> pl.Series:
    """For each gene in both, whether a probe is where the annotation's link puts it.

    Links at a transcript's start are the specific test. Without them, probes must be on the gene,
    which a table of distal links fails on any build; `only_tss` omits that test.
    """
    links = decode_links(tables)
    is_at_tss = (pl.col("region") == "TSS200") | (pl.col("tss_distance").abs() <= 200)
    pairs = (
        links.select("gene", is_at_tss=is_at_tss)
        .with_columns(tables["probes"]["chrom", "position"][links["probe"]])
        .drop_nulls("position")
        .join(starts.select("gene", "chrom", "tss", "start", "end"), on=["gene", "chrom"])
    )
    position, tss_pairs, margin = pl.col("position"), pairs.filter("is_at_tss"), 3 * NEAR_BASES
    if only_tss or tss_pairs["gene"].n_unique() >= MIN_GENE_COUNT:
        pairs, agrees = tss_pairs, (position - pl.col("tss")).abs() <= NEAR_BASES
    else:
        agrees = position.is_between(pl.col("start") - margin, pl.col("end") + margin)
    return pairs.group_by("gene").agg(agrees=agrees.any())["agrees"]


def _check_tss_coverage(probes: pl.DataFrame, starts: pl.DataFrame) -> pl.Series:
    """For each protein-coding gene, whether a probe is near a start of it."""
    is_covered = pl.col("chrom").is_in(probes["chrom"].unique().implode())
    coding = starts.filter(is_covered, pl.col("cds_start") < pl.col("cds_end"))
    is_near = _is_near(coding.select("chrom", position="tss"), probes)
    return coding.with_columns(is_near=is_near).group_by("gene").agg(pl.any("is_near"))["is_near"]


def _test_tss_association(probes: pl.DataFrame, starts: pl.DataFrame) -> bool | None:
    """Whether probes favour, or avoid, transcription starts; None if there are too few to tell.

    The control is the same probes, shifted. On the wrong build the two are alike.
    """
    probes = probes.filter(pl.col("chrom").is_in(starts["chrom"].unique().implode()))
    if len(probes) < MIN_PROBE_COUNT:
        return None
    probes = probes.gather_every(1 + len(probes) // 20_000)
    sites = starts.rename({"tss": "position"})
    observed, *controls = (
        int(_is_near(probes.with_columns(pl.col("position") + shift), sites).sum())
        for shift in (0, *CONTROL_SHIFTS)
    )
    fold_change = (observed + 1) / (np.mean(controls) + 1)
    if max(fold_change, 1 / fold_change) >= MIN_TSS_FOLD_CHANGE:
        return True
    return False if observed >= 5 else None


def _is_near(points: pl.DataFrame, sites: pl.DataFrame) -> pl.Series:
    position = pl.col("position")
    windows = sites.select("chrom", start=position - NEAR_BASES, end=position + NEAR_BASES)
    return pl.Series(is_in_intervals(points["chrom", "position"].to_pandas(), windows.to_pandas()))
