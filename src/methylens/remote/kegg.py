"""KEGG's human pathways, as a GMT file."""

import time
from collections import defaultdict
from pathlib import Path

from methylens.remote.client import get_bytes, redact_url
from methylens.remote.services import DownloadError, build_url

REQUEST_INTERVAL_SECONDS = 0.4
"""KEGG allows three calls a second."""


def write_kegg(path: Path) -> None:
    """One line for each pathway: its identifier, its name, and its genes' symbols."""
    pathways, genes, links = map(_fetch_table, ("list/pathway/hsa", "list/hsa", "link/hsa/pathway"))
    names = {row[0].removeprefix("path:"): row[1] for row in pathways}
    # The last column reads `TP53, BCC7; tumor protein p53`, or has no symbols and no semicolon.
    symbols = {row[0]: row[-1].split(";")[0].split(",")[0] for row in genes if ";" in row[-1]}
    members = defaultdict(set)
    for pathway, gene, *_ in links:
        members[pathway.removeprefix("path:")].add(symbols.get(gene, gene.removeprefix("hsa:")))
    with path.open("w", encoding="utf-8") as file:
        for pathway, pathway_genes in sorted(members.items()):
            name = names.get(pathway, pathway).removesuffix(" - Homo sapiens (human)")
            print(pathway, name, *sorted(pathway_genes), sep="\t", file=file)


def _fetch_table(operation: str) -> list[list[str]]:
    time.sleep(REQUEST_INTERVAL_SECONDS)
    url = build_url("kegg", operation)
    lines = get_bytes(url).decode("utf-8", "replace").splitlines()
    rows = [line.split("\t") for line in lines if line]
    if not rows or min(map(len, rows)) < 2:
        raise DownloadError(
            f"The response from {redact_url(url)} is not a KEGG table. Try again later."
        )
    return rows
