"""`methylens.fetch`: data, annotation and gene sets, downloaded into the cache."""

from collections.abc import Callable
from pathlib import Path

from methylens.remote.gdc import fetch_gdc
from methylens.remote.geo import fetch_geo
from methylens.remote.resources import (
    ANNOTATION,
    ARRAY_DESIGNS,
    ARRAY_TYPES,
    GENE_SETS,
    fetch_enrichr_library,
    fetch_resource,
)
from methylens.runtime.errors import InputError, parse_choice

OPTIONS = {
    "geo": ("part", "match"),
    "gdc": ("data", "platform", "tissue"),
    "annotation": (),
    "genesets": (),
}
COMPANIONS = {
    "go": ("ontology", "gene_info"),
    "kegg": ("gene_info",),
    "EPICv2": ("hg38", "hg38-islands"),
    **{f"{name}-addresses": (f"{name}-mask", f"{name}-controls") for name in ARRAY_TYPES},
}
"""What else is read with each resource, and fetched with it so that it works offline."""


def fetch(kind: str, *names: str, refresh: bool = False, **options: str | None) -> dict[str, Path]:
    """Download data, annotation or gene sets that are not yet in the cache.

    Parameters
    ----------
    kind
        `geo`, `gdc`, `annotation` or `genesets`.
    names
        GEO series; GDC projects; 450K, EPIC, EPICv2, 450K-hg38, EPIC-hg38, hg19, hg38 or
        gene_info; or go, kegg and the names of Enrichr libraries.
    refresh
        Download again, to get a newer release.
    options
        For GEO, `part` (matrix, miniml or suppl) and `match` (a pattern in the file's name). For
        the GDC, `data` (methylation or expression), `platform` and `tissue` (tumor or normal).

    Returns
    -------
    dict of str to Path
        The cached files and directories, by label.
    """
    kind = parse_choice(kind, OPTIONS, "kind of download")
    active_options = {name: value for name, value in options.items() if value is not None}
    for name in active_options:
        if name not in OPTIONS[kind]:
            raise InputError(f"`fetch {kind}` has no option {name!r}. Leave it out.")
    if not names:
        raise InputError(f"Name what to fetch; `methylens fetch {kind} --help` gives examples.")
    paths: dict[str, Path] = {}
    for name in names:
        paths |= _FETCHERS[kind](name, **active_options, refresh=refresh)
    return paths


def _fetch_gene_sets(name: str, *, refresh: bool) -> dict[str, Path]:
    if name.lower() not in GENE_SETS:
        return {name: fetch_enrichr_library(name, refresh=refresh)}
    return _fetch_with_companions(name.lower(), refresh)


def _fetch_annotation(name: str, *, refresh: bool) -> dict[str, Path]:
    name = parse_choice(name, ANNOTATION | ARRAY_DESIGNS, "annotation")
    return _fetch_with_companions(name, refresh)


def _fetch_with_companions(name: str, refresh: bool) -> dict[str, Path]:
    return {key: fetch_resource(key, refresh=refresh) for key in (name, *COMPANIONS.get(name, ()))}


_FETCHERS: dict[str, Callable[..., dict[str, Path]]] = {
    "geo": fetch_geo,
    "gdc": fetch_gdc,
    "annotation": _fetch_annotation,
    "genesets": _fetch_gene_sets,
}
