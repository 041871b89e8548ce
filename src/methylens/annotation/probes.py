"""Probe annotation: where each probe lies, and on which genes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from methylens.annotation.agreement import check_build_agreement
from methylens.annotation.builds import normalize_chromosomes, resolve_build
from methylens.annotation.completion import complete_manifest
from methylens.annotation.encoding import (
    AnnotationTables,
    decode_links,
    encode_links,
    fill_regions_from_distances,
    subset_probes,
    to_pandas,
)
from methylens.annotation.gene_models import GeneModels, load_gene_models
from methylens.annotation.intervals import encode_positions
from methylens.annotation.links import LINK_SCHEMA, REGION_LABELS, complete_links, derive_links
from methylens.annotation.manifest import DESCRIPTION, read_manifest
from methylens.config.types import Source
from methylens.data.matrix import Matrix
from methylens.data.platforms import are_probe_ids, detect_platform, parse_site_positions
from methylens.io.files import resolve_path
from methylens.io.table_cache import load_cached_tables
from methylens.io.tables import get_source_name, is_path
from methylens.remote.resources import MANIFESTS, fetch_resource
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items

MIN_MATCH_FRACTION = 0.05
"""Of the smaller of matrix and annotation. Any two Illumina arrays share far more."""
MIN_CACHED_PROBES = 50_000

_MISSING_DISTANCE = -(1 << 40)


@dataclass(frozen=True, eq=False)
class ProbeAnnotation:
    """Probes and their links to genes, both in order of name.

    `probes` is indexed by probe: chrom, position (1-based) and island (Island, Shore, Shelf or
    OpenSea). `links` has one row for each probe, gene, transcript and region (one of
    `REGION_LABELS`), with tss_distance (negative upstream). Unknown values are NA; the numbers are
    `Int64`.
    """

    probes: pd.DataFrame
    links: pd.DataFrame
    build: str | None
    platform: str | None
    source: str

    @property
    def has_positions(self) -> bool:
        return bool(self.probes["position"].notna().any())

    @property
    def has_islands(self) -> bool:
        return bool(self.probes["island"].notna().any())

    @property
    def has_regions(self) -> bool:
        return bool(self.links["region"].notna().any())

    @property
    def has_tss(self) -> bool:
        return bool(self.links["tss_distance"].notna().any())

    def get_probe_indices(self, names: pd.Series | pd.Index) -> IntArray:
        """Return each name's row in `probes`, or -1. Bisection is faster than hashing them all."""
        probes, queries = self._probe_names, pl.Series(names.to_numpy(), dtype=pl.String)
        indices = probes.search_sorted(queries).clip(upper_bound=len(probes) - 1)
        return np.where(probes.gather(indices) == queries, indices.cast(pl.Int64), -1)

    @cached_property
    def _probe_names(self) -> pl.Series:
        return pl.Series(self.probes.index.to_numpy(), dtype=pl.String)

    @cached_property
    def link_probe_indices(self) -> IntArray:
        """Each link's row in `probes`."""
        return self.get_probe_indices(self.links["probe"])

    def get_gene_links(self) -> pd.DataFrame:
        """One row for each probe and gene: its most upstream region and its nearest start."""
        links = self.get_indexed_gene_links()
        return links.assign(
            probe=self.probes.index.to_numpy()[links["probe"]],
            gene=links["gene"].astype("str"),
            region=links["region"].astype("str"),
        )

    def get_indexed_gene_links(self) -> pd.DataFrame:
        """As `get_gene_links`, with each probe's row in `probes` and a categorical region."""
        probe, gene = self.link_probe_indices, self.links["gene"].to_numpy()
        is_first = np.ones(len(probe), bool)
        is_first[1:] = (probe[1:] != probe[:-1]) | (gene[1:] != gene[:-1])
        starts = np.flatnonzero(is_first)
        # As unsigned, the -1 of an unknown region sorts last.
        ranks = pd.Index(REGION_LABELS, dtype=object).get_indexer(self.links["region"])
        upstream = np.minimum.reduceat(ranks.astype(np.uint8), starts).view(np.int8)
        distance = self.links["tss_distance"].to_numpy(np.int64, na_value=_MISSING_DISTANCE)
        # The lowest bit keeps the sign, and gives a tie to the upstream start.
        nearest = np.minimum.reduceat(2 * np.abs(distance) + (distance > 0), starts)
        signed = nearest // 2 * np.where(nearest % 2, 1, -1)
        return pd.DataFrame(
            {
                "probe": probe[starts],
                "gene": pd.Series(gene[starts], dtype=object),
                "region": pd.Categorical.from_codes(upstream, REGION_LABELS),
                "tss_distance": pd.arrays.IntegerArray(signed, signed == _MISSING_DISTANCE),
            }
        )

    def get_gene_positions(self) -> pd.DataFrame:
        """Return gene, chrom and position: those of each gene's median probe, if it has any."""
        return self._gene_positions

    @cached_property
    def _gene_positions(self) -> pd.DataFrame:
        rows = self.link_probe_indices
        codes, genes = pd.factorize(self.links["gene"])
        coordinates = encode_positions(self.probes)[rows]
        links = pl.DataFrame({"gene": codes, "row": rows, "coordinate": coordinates})
        medians = (
            links.filter(pl.min_horizontal(pl.all()) >= 0)
            .group_by("gene", maintain_order=True)
            .agg(pl.col("row").sort_by("coordinate").get(pl.len() // 2))
        )
        positions = self.probes[["chrom", "position"]].iloc[medians["row"].to_numpy()]
        return positions.set_axis(genes[medians["gene"].to_numpy()]).reset_index(names="gene")

    def get_genes(self, probes: Iterable[str]) -> pd.Series:
        """Each probe's genes as `A;B`, or an empty string; indexed by probe."""
        names = pd.Series(
            probes if isinstance(probes, pd.Series | pd.Index) else list(probes), dtype="str"
        )
        pairs = pl.from_pandas(self.links[["probe", "gene"]]).cast(pl.String)
        is_first = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
        genes = pairs.filter(is_first).group_by("probe").agg("gene")
        rows = pl.DataFrame({"probe": names}).join(genes, "probe", "left", maintain_order="left")
        joined = rows["gene"].list.join(";").fill_null("").to_pandas()
        return joined.set_axis(pd.Index(names, name="probe"))


def load_annotation(
    source: Source | None,
    *,
    gene_models: Source | None = None,
    matrix: Matrix | None = None,
    require_genes: bool = True,
) -> ProbeAnnotation:
    """Load the positions, islands, genes and gene regions of probes.

    Parameters
    ----------
    source
        A manifest or a table of probes. With None, the positions of `matrix`'s sequenced sites
        are used, or else the manifest of its platform is downloaded once.
    gene_models
        GTF, GFF3, genePred or BED12. They add TSS distances and regions, and genes if `source`
        names none.
    matrix
        Restrict the annotation to the features of this matrix.
    require_genes
        Whether sequenced sites without `gene_models` get those of their build, by a download.

    Returns
    -------
    ProbeAnnotation
        The tables `probes` and `links`, and the genome `build`.
    """
    if source is None and matrix is not None and _has_sites(matrix):
        return load_site_annotation(
            matrix.features, matrix.source, gene_models, matrix.build, require_genes=require_genes
        )
    if isinstance(source, ProbeAnnotation) and gene_models is None:
        return source if matrix is None else _subset_annotation(source, matrix)
    source = fetch_resource(_require_platform(matrix)) if source is None else source
    label, tables = _read_tables(source)
    path = resolve_path(source) if is_path(source) else None
    if path is not None:
        tables = complete_manifest(tables, path, label, add_regions=gene_models is None)
    return _build_annotation(label, tables, gene_models, matrix, path)


def load_site_annotation(
    sites: pd.DataFrame,
    label: str,
    gene_models: Source | None,
    build: str | None = None,
    *,
    require_genes: bool = True,
) -> ProbeAnnotation:
    """Annotate sequenced sites, by their columns chrom and position or names such as `chr1:10469`.

    Without `gene_models`, those of the sites' build are downloaded once.
    """
    table = pl.DataFrame({"probe": sites.index.astype(str).to_numpy()})
    if {"chrom", "position"} <= set(sites.columns):
        table = table.with_columns(pl.from_pandas(sites[["chrom", "position"]]))
    else:
        table = table.with_columns(**parse_site_positions(sites.index))
    probes = table.with_columns(
        normalize_chromosomes(table["chrom"]),
        pl.col("position").cast(pl.Int64),
        island=pl.lit(None, pl.String),
    ).sort("probe")
    build = resolve_build(probes, "position", build, label)
    if gene_models is None and build is None and require_genes:
        raise InputError(
            f"The sites in {label} do not tell their genome build. Give `gene_models` on the "
            "build that the reads were aligned to; `methylens fetch annotation hg19` (or hg38) "
            "downloads some."
        )
    if gene_models is None and require_genes:
        gene_models = fetch_resource(str(build))
    about = pl.DataFrame({"build": [build], "platform": ["bisulfite"]})
    tables = encode_links({"probes": probes, "links": LINK_SCHEMA.to_frame(), "about": about})
    return _build_annotation(label, tables, gene_models)


def _build_annotation(
    name: str,
    tables: AnnotationTables,
    gene_models: Source | None,
    matrix: Matrix | None = None,
    path: Path | None = None,
) -> ProbeAnnotation:
    build, platform = tables["about"].row(0)
    counts = f"{len(tables['probes']):,} probes on {len(tables['gene']):,} genes"
    log_event("read", name, ", ".join(filter(None, [counts, platform, build])))
    subset = tables
    if matrix is not None:
        subset = subset_probes(
            tables, _match_matrix(tables["probes"]["probe"], name, platform, matrix)
        )
    has_genes = not tables["links"].is_empty()
    if gene_models is not None and subset["probes"]["position"].is_null().all():
        log_event("warning", name, "it has no positions, so the gene models are not used")
    elif gene_models is not None:
        models = load_gene_models(gene_models)
        build = check_build_agreement(tables, name, models)
        subset = subset | _load_model_links(subset, models, path, has_genes=has_genes)
    elif not has_genes:
        log_event("warning", name, "it names no genes; `gene_models` would link its probes to some")
    if (links := subset["links"])["region"].has_nulls():
        if (links["region"].is_null() & (links["tss_distance"] >= 0)).any():
            log_event("converted", name, "regions from TSS distances; downstream counts as Body")
        subset = {**subset, "links": fill_regions_from_distances(links)}
    return ProbeAnnotation(*to_pandas(subset), build, platform, name)


def _load_model_links(
    tables: AnnotationTables, models: GeneModels, path: Path | None, *, has_genes: bool
) -> AnnotationTables:
    """The encoded links with `models` applied; cached for many probes of the file at `path`."""
    probes = tables["probes"]

    def link_probes(_: Path | None) -> AnnotationTables:
        if has_genes:
            return encode_links({"links": complete_links(decode_links(tables), probes, models)})
        links = derive_links(probes, models)
        count = links["probe"].n_unique()
        log_event("matched", models.source, "probes linked to a gene", count=count)
        return encode_links({"links": links})

    if path is None or len(probes) < MIN_CACHED_PROBES:
        return link_probes(path)
    digest = hashlib.sha256(models.source.encode())
    for table in (
        probes["probe"].to_frame(),
        *map(pl.from_pandas, (models.transcripts, models.exons)),
    ):
        digest.update(table.hash_rows().to_numpy().tobytes())
    return load_cached_tables(path, f"model-links-1-{digest.hexdigest()[:24]}", link_probes)


def load_optional_annotation(
    source: Source | None, *, gene_models: Source | None = None, matrix: Matrix | None = None
) -> ProbeAnnotation | None:
    """`load_annotation`, but None where that would have to download a manifest."""
    if source is None and (gene_models is None or matrix is None or not _has_sites(matrix)):
        if gene_models is not None:
            log_event(
                "warning", "the gene models", "not used: give `annotation` for probe positions"
            )
        return None
    return load_annotation(source, gene_models=gene_models, matrix=matrix)


def _subset_annotation(annotation: ProbeAnnotation, matrix: Matrix) -> ProbeAnnotation:
    probes, links = annotation.probes, annotation.links
    names = pl.Series(probes.index.astype(str), dtype=pl.String)
    is_measured = _match_matrix(names, annotation.source, annotation.platform, matrix).to_numpy()
    if is_measured.all():
        return annotation
    links = links[links["probe"].isin(probes.index[is_measured])].reset_index(drop=True)
    return replace(annotation, probes=probes[is_measured], links=links)


def _read_tables(source: Source) -> tuple[str, AnnotationTables]:
    if isinstance(source, ProbeAnnotation):
        probes = pl.from_pandas(source.probes.reset_index())
        links = source.links.assign(probe=source.link_probe_indices)
        tables = {
            "probes": probes.cast(dict.fromkeys(("probe", "chrom", "island"), pl.String)),
            "links": pl.from_pandas(links).cast(LINK_SCHEMA),
            "about": pl.DataFrame({"build": [source.build], "platform": [source.platform]}),
        }
        return source.source, encode_links(tables)
    label = get_source_name(source, DESCRIPTION)
    if is_path(source):
        return label, load_cached_tables(resolve_path(source), "manifest-5", _parse_manifest)
    return label, _parse_manifest(source)


def _parse_manifest(source: Source) -> AnnotationTables:
    return encode_links(read_manifest(source))


def _has_sites(matrix: Matrix) -> bool:
    return {"chrom", "position"} <= set(matrix.features.columns) or matrix.platform == "bisulfite"


def _require_platform(matrix: Matrix | None) -> str:
    platform = matrix and _get_platform(matrix)
    if platform not in MANIFESTS:
        raise InputError(
            f"The probe names{f' in {matrix.source}' if matrix else ''} do not tell whether the "
            "array is 450K, EPIC or EPICv2. Give `annotation` with its manifest, or a table with "
            "the columns probe and gene. `methylens fetch annotation 450K` (or EPIC, or EPICv2) "
            "downloads a manifest."
        )
    return str(platform)


def _match_matrix(probes: pl.Series, label: str, platform: str | None, matrix: Matrix) -> pl.Series:
    """Return which of `probes` are features of `matrix`, and record those that it lacks."""
    names = pl.Series(matrix.feature_names.astype(str), dtype=pl.String)
    is_measured = probes.is_in(names.implode())
    match_count = int(is_measured.sum())
    if match_count < max(1, MIN_MATCH_FRACTION * min(len(names), len(probes))):
        raise InputError(
            f"Only {match_count:,} of the {len(names):,} rows of {matrix.source} "
            f"({format_examples(names[:2])}) are among the {len(probes):,} probes of {label} "
            f"({format_examples(probes[:2])}). {_describe_mismatch(matrix)}"
        )
    log_event("matched", label, f"{match_count:,} of the {len(names):,} probes of {matrix.source}")
    if match_count < len(names):
        absent = names.filter(~names.is_in(probes.implode())).sort()
        log_items("dropped", matrix.source, f"probes that {label} does not list", absent)
        if platform and (other := _get_platform(matrix)) in MANIFESTS and other != platform:
            problem = f"it is for {platform}, and {matrix.source} looks like {other}"
            log_event("warning", label, problem)
    return is_measured


def _get_platform(matrix: Matrix) -> str | None:
    return matrix.platform or detect_platform(matrix.feature_names)


def _describe_mismatch(matrix: Matrix) -> str:
    platform = _get_platform(matrix)
    if _has_sites(matrix):
        return "They look like bisulfite sites: give `gene_models`, and no `annotation`."
    if platform in MANIFESTS:
        return (
            f"They look like the {platform} array: give its manifest, which "
            f"`methylens fetch annotation {platform}` downloads."
        )
    if are_probe_ids(matrix.feature_names):
        return (
            f"They look like {f'the {platform}' if platform else 'part of another'} array: give "
            "the manifest of the array that was used (450K, EPIC or EPICv2)."
        )
    return "They do not look like probes: check that this is the methylation file."
