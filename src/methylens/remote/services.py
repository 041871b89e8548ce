"""The remote services, and their base URLs."""

import os
from typing import Literal

from methylens.runtime.errors import InputError

Service = Literal[
    "geo", "gdc", "illumina", "zhou", "ucsc", "go", "ncbi", "kegg", "enrichr", "github"
]

BASE_URLS: dict[Service, str] = {
    "geo": "https://ftp.ncbi.nlm.nih.gov/geo",
    "gdc": "https://api.gdc.cancer.gov",
    "illumina": "https://webdata.illumina.com/downloads/productfiles",
    "zhou": "https://github.com/zhou-lab/InfiniumAnnotationData/raw/main/Anno",
    "ucsc": "https://hgdownload.soe.ucsc.edu/goldenPath",
    "go": "https://current.geneontology.org",
    "ncbi": "https://ftp.ncbi.nlm.nih.gov/gene/DATA",
    "kegg": "https://rest.kegg.jp",
    "enrichr": "https://maayanlab.cloud/Enrichr",
    "github": "https://github.com",
}


def build_url(service: Service, path: str) -> str:
    """Return the URL of `path` on a service, or on the mirror in `METHYLENS_<SERVICE>_URL`."""
    base = os.environ.get(f"METHYLENS_{service.upper()}_URL") or BASE_URLS[service]
    return f"{base.rstrip('/')}/{path}"


def is_offline() -> bool:
    return os.environ.get("METHYLENS_OFFLINE", "").lower() not in ("", "0", "false", "no")


class DownloadError(InputError):
    """A download that failed. `status` is the HTTP status, if the server gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
