"""`methylens fetch`."""

import contextlib
from dataclasses import dataclass
from typing import Literal

from cyclopts import App, Parameter

from methylens.cli.runner import ConsoleConfig, print_events

run_command = App(
    name="fetch",
    help="Download data, annotation or gene sets into the cache, and print their paths.",
    help_format="plaintext",
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FetchOptions(ConsoleConfig):
    refresh: bool = False
    """Download again, to get a newer release. Of a GDC project, only new files are downloaded."""


DEFAULTS = FetchOptions()


@run_command.command(name="geo", sort_key=0)
def fetch_geo(
    *series: str,
    part: Literal["matrix", "miniml", "suppl"] = "matrix",
    match: str | None = None,
    shared: FetchOptions = DEFAULTS,
) -> None:
    """Download GEO series.

    Parameters
    ----------
    series
        Accessions, such as GSE90496.
    part
        The series matrices (one a platform), the MINiML archive, or the supplementary files.
    match
        Only files whose names hold this, such as GPL13534, processed or RAW.
    """
    _run_fetch("geo", series, shared, part=part, match=match)


@run_command.command(name="gdc", sort_key=1)
def fetch_gdc(
    *project: str,
    data: Literal["methylation", "expression"] | None = None,
    platform: str | None = None,
    tissue: str | None = None,
    shared: FetchOptions = DEFAULTS,
) -> None:
    """Download a GDC project's beta values and STAR counts, each with its sample sheet.

    Parameters
    ----------
    project
        Projects, such as TCGA-BRCA.
    data
        Only this kind of data. Default: both.
    platform
        27K, 450K, EPIC or EPICv2. Default: the one with most files.
    tissue
        Only tumor or normal samples.
    """
    _run_fetch("gdc", project, shared, data=data, platform=platform, tissue=tissue)


@run_command.command(name="annotation", sort_key=2)
def fetch_annotation(*name: str, shared: FetchOptions = DEFAULTS) -> None:
    """Download manifests, gene models or gene names.

    Parameters
    ----------
    name
        Manifests: 450K and EPIC (on hg19); EPICv2, 450K-hg38 and EPIC-hg38 (on hg38).
        Gene models: hg19, hg38. Gene names and aliases: gene_info. Cell-type panels:
        those that deconvolve --help lists.
    """
    _run_fetch("annotation", name, shared)


@run_command.command(name="genesets", sort_key=3)
def fetch_gene_sets(*name: str, shared: FetchOptions = DEFAULTS) -> None:
    """Download gene sets.

    Parameters
    ----------
    name
        go, kegg (for academic use only), or an Enrichr library such as Reactome_2022.
    """
    _run_fetch("genesets", name, shared)


def _run_fetch(
    resource_type: str, names: tuple[str, ...], shared: FetchOptions, **options: str | None
) -> None:
    from methylens.remote.api import fetch
    from methylens.runtime.progress import suppress_progress
    from methylens.runtime.provenance import record_run

    progress = suppress_progress() if shared.quiet else contextlib.nullcontext()
    with progress, record_run("fetch", {}) as recorder:
        paths = fetch(resource_type, *names, refresh=shared.refresh, **options)
    print_events(recorder.finish(), options, quiet=shared.quiet)
    if not shared.quiet:
        print(*(f"{label}: {path}" for label, path in paths.items()), sep="\n")
