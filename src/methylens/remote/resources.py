"""Reference files that are downloaded once, by name."""

import re
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from methylens.remote.services import DownloadError, Service, build_url
from methylens.remote.store import ensure_cached
from methylens.runtime.cache import get_cache_directory
from methylens.runtime.errors import InputError, parse_choice


@dataclass(frozen=True)
class Resource:
    description: str
    option: str
    """The option that takes the file."""
    service: Service
    path: str
    file: str | None = None
    """Its name in the cache, if not that on the server."""
    fallback: Resource | None = None
    """What is fetched if `path` is no longer served."""


def _describe_illumina_manifest(platform: str, path: str) -> Resource:
    return Resource(f"Illumina's {platform} manifest", "`annotation`", "illumina", path)


def _describe_zhou_manifest(platform: str, gencode: int) -> Resource:
    path = f"{platform}/{platform}.hg38.manifest.gencode.v{gencode}.tsv.gz"
    # Only v36 has islands, and the lab replaces earlier GENCODE releases by later ones.
    fallback = _describe_zhou_manifest(platform, 41) if gencode < 41 else None
    description = f"the Zhou lab's {platform} manifest"
    return Resource(description, "`annotation`", "zhou", path, fallback=fallback)


def _describe_gene_models(build: str) -> Resource:
    path, file = f"{build}/database/refGene.txt.gz", f"{build}.refGene.txt.gz"
    return Resource(f"UCSC's {build} gene models", "`gene_models`", "ucsc", path, file)


def _describe_array_design(array_type: str) -> dict[str, Resource]:
    """The tables that `idat` needs, each at a fixed revision."""
    name = {"27K": "HM27", "450K": "HM450"}.get(array_type, array_type)
    mask_release = "20260718" if array_type == "EPICv2" else "202209"
    addresses = f"zhou-lab/InfiniumAnnotation/raw/v8.1/{name}/{name}.ordering.tsv.gz"
    mask = (
        "zhou-lab/InfiniumAnnotationData/raw/6d176d6e7e56465403d4478a09fe11b983eeb721/"
        f"Anno/{name}/archive/{mask_release}/{name}.hg38.mask.tsv.gz"
    )
    controls = (
        "zwdzwd/sesameData/raw/9c712c868cb34985d18518db682b8e32b32c6af5/data/HM27.controls.rda"
        if array_type == "27K"
        else "brj0/mepylome-data/raw/504988957221eabdb99717ddbad7cfcd71c65341/"
        f"manifest_files_v0/manifest-{array_type.lower()}_control-probes.csv.gz"
    )
    return {
        "addresses": Resource(f"the {array_type} address table", "`manifest`", "github", addresses),
        "mask": Resource(f"the {array_type} design mask", "`design_mask`", "github", mask),
        "controls": Resource(f"the {array_type} control table", "`controls`", "github", controls),
    }


MANIFESTS = {
    "450K": _describe_illumina_manifest(
        "450K", "humanmethylation450/humanmethylation450_15017482_v1-2.csv"
    ),
    "EPIC": _describe_illumina_manifest(
        "EPIC", "methylationEPIC/infinium-methylationepic-v-1-0-b5-manifest-file-csv.zip"
    ),
    "EPICv2": _describe_zhou_manifest("EPICv2", 41),
}
_EPIDISH = "bioc/EpiDISH/raw/150c50f1a745961062b2e573622a1a3cc89835ee/data"
_IDOL = "immunomethylomics/FlowSorted.Blood.EPIC/raw/d7fe58f02529978f8846f819d0856a158c45d20d/data"
_BIOLEARN = "bio-learn/biolearn/raw/180852e2bab473303cb85da627178b1695ee9d86/biolearn/data"
# Cell-type references at fixed commits. The EpiDISH and IDOL panels are GPL, so none is bundled.
PANELS = {
    name: Resource(f"the {name} panel", "`reference`", "github", path)
    for name, path in {
        "blood": f"{_EPIDISH}/centDHSbloodDMC.m.rda",
        "blood-12-epic": f"{_EPIDISH}/cent12CT.m.rda",
        "blood-12-450k": f"{_EPIDISH}/cent12CT450k.m.rda",
        "idol-epic": f"{_IDOL}/IDOLOptimizedCpGs.compTable.rda",
        "idol-450k": f"{_IDOL}/IDOLOptimizedCpGs450klegacy.compTable.rda",
        "salas-epic": f"{_BIOLEARN}/EPIC_salas_18_reference.csv",
        "reinius-450k": f"{_BIOLEARN}/450K_reinius_12_reference.csv",
        "epithelial": f"{_EPIDISH}/centEpiFibIC.m.rda",
        "breast": f"{_EPIDISH}/centEpiFibFatIC.m.rda",
    }.items()
}
ANNOTATION = {
    **PANELS,
    **MANIFESTS,
    "450K-hg38": _describe_zhou_manifest("HM450", 36),
    "EPIC-hg38": _describe_zhou_manifest("EPIC", 36),
    "hg19": _describe_gene_models("hg19"),
    "hg38": _describe_gene_models("hg38"),
    "hg38-islands": Resource(
        "UCSC's hg38 CpG islands",
        "`annotation`",
        "ucsc",
        "hg38/database/cpgIslandExt.txt.gz",
        "hg38.cpgIslandExt.txt.gz",
    ),
    "gene_info": Resource(
        "NCBI's gene names", "`gene_info`", "ncbi", "GENE_INFO/Mammalia/Homo_sapiens.gene_info.gz"
    ),
}
GENE_SETS = {
    "go": Resource(
        "the human GO annotations",
        "`sets`",
        "go",
        "annotations/gaf/HUMAN-uniprot.gaf.gz",
        "goa_human.gaf.gz",
    ),
    "ontology": Resource("the Gene Ontology", "`ontology`", "go", "ontology/go-basic.obo"),
    "kegg": Resource("KEGG's pathways", "`sets`", "kegg", "link/hsa/pathway", "kegg.gmt"),
}
ARRAY_TYPES = ("27K", "450K", "EPIC", "EPICv2")
ARRAY_DESIGNS = {
    f"{array_type}-{table}": resource
    for array_type in ARRAY_TYPES
    for table, resource in _describe_array_design(array_type).items()
}
RESOURCES = ANNOTATION | ARRAY_DESIGNS | GENE_SETS


def fetch_resource(name: str, *, refresh: bool = False) -> Path:
    """Return the cached copy of one of `RESOURCES`, downloading it if it is absent."""
    return _fetch_cached(RESOURCES[parse_choice(name, RESOURCES, "reference file")], refresh)


def fetch_enrichr_library(name: str, *, refresh: bool = False) -> Path:
    """Return the cached GMT of one of Enrichr's libraries, such as `Reactome_2022`."""
    if not re.fullmatch(r"\w[\w.()+-]{0,150}", name, re.ASCII):
        raise InputError(f"{name!r} is not go, kegg or the name of an Enrichr library.")
    path = f"geneSetLibrary?mode=text&libraryName={name.replace('+', '%2B')}"
    description = f"the Enrichr library {name} (check its spelling)"
    return _fetch_cached(
        Resource(description, "`sets`", "enrichr", path, f"enrichr/{name}.gmt"), refresh
    )


def _fetch_cached(resource: Resource, refresh: bool) -> Path:
    target = get_cache_directory("downloads", resource.file or resource.path.rpartition("/")[2])
    try:
        return ensure_cached(
            target, lambda partial: _download_resource(resource, partial), refresh=refresh
        )
    except DownloadError as error:
        if resource.fallback and error.status in (None, HTTPStatus.NOT_FOUND):
            return _fetch_cached(resource.fallback, refresh)
        alternative = (
            "a GMT file of the pathways" if resource.service == "kegg" else "a copy of that file"
        )
        raise DownloadError(
            f"Could not fetch {resource.description}. {error} To do without the download, give "
            f"{resource.option} with {alternative}.",
            error.status,
        ) from error


def _download_resource(resource: Resource, partial: Path) -> None:
    # The HTTP client takes a while to import, and most runs do without it.
    from methylens.remote.download import download_file
    from methylens.remote.kegg import write_kegg

    if resource.service == "kegg":
        write_kegg(partial)
        return
    download_file(build_url(resource.service, resource.path), partial)
    if resource.service == "enrichr" and b"\t" not in partial.read_bytes():
        partial.unlink()
        raise DownloadError("Enrichr's response holds no gene sets.")
