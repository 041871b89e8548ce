import gzip
import io
import zipfile

import pandas as pd
import pytest

from methylens import InputError, fetch
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.probes import load_annotation, load_optional_annotation
from methylens.data.platforms import GROUP_BY_MARKER
from methylens.io.loading import load_methylation
from methylens.runtime.errors import DataWarning

ILLUMINA = (
    b"Illumina, Inc.,,,,\n[Heading],,,,\n[Assay],,,,\n"
    b"IlmnID,CHR,MAPINFO,UCSC_RefGene_Name,UCSC_RefGene_Group\ncg00000001,1,100,TP53,Body\n"
)
ZHOU = b"CpG_chrm\tCpG_beg\tprobeID\tgeneNames\tdistToTSS\nchr1\t99\tcg00000001_TC21\tTP53\t5\n"
GENE_INFO = {
    "/ncbi/GENE_INFO/Mammalia/Homo_sapiens.gene_info.gz": gzip.compress(
        b"#tax_id\tGeneID\tSymbol\tLocusTag\tSynonyms\tdbXrefs\n9606\t7157\tTP53\t-\tP53\t-\n"
    )
}


def zip_content(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("manifest.csv", content)
    return buffer.getvalue()


MANIFESTS = {
    "450K": ("/illumina/humanmethylation450/humanmethylation450_15017482_v1-2.csv", ILLUMINA),
    "EPIC": (
        "/illumina/methylationEPIC/infinium-methylationepic-v-1-0-b5-manifest-file-csv.zip",
        zip_content(ILLUMINA),
    ),
    "EPICv2": ("/zhou/EPICv2/EPICv2.hg38.manifest.gencode.v41.tsv.gz", gzip.compress(ZHOU)),
}


def create_matrix(count, suffix="", marker_groups=()):
    markers = [probe for probe, group in GROUP_BY_MARKER.items() if group in marker_groups]
    names = [f"cg{index:08d}{suffix}" for index in range(count)]
    return load_methylation(pd.DataFrame({"s": 0.5}, sorted({*names, *markers})))


@pytest.mark.parametrize(
    ("platform", "suffix", "marker_groups"),
    [("450K", "", ["450K"]), ("EPIC", "", ["EPIC", "EPICv1"]), ("EPICv2", "_TC21", [])],
)
def test_the_platform_is_recognised_and_its_manifest_fetched_once(
    server, platform, suffix, marker_groups
):
    server.files |= dict(MANIFESTS.values())
    matrix = create_matrix(10_000, suffix, marker_groups)
    assert load_optional_annotation(None, matrix=matrix) is None
    for _ in range(2):
        annotation = load_annotation(None, matrix=matrix)
    assert annotation.probes["position"].to_dict() == {"cg00000001": 100}
    assert [path for path, _ in server.log if "/ucsc/" not in path] == [MANIFESTS[platform][0]]


def test_epic_v2_gets_genes_regions_and_islands_by_default(server, monkeypatch):
    """The gene starts at 10,001, its CDS at 10,501, and its first exon ends at 11,000."""
    positions = (9_900, 10_448, 10_800, 13_000, 19_900, 14_500)
    rows = "".join(
        f"chr1\t{position - 1}\tcg{index:08d}_TC21\tA\t{position - 10_001}\n"
        for index, position in enumerate(positions)
    )
    model = "0 NM_1 chr1 + 10000 20000 10500 19500 2 10000,19000, 11000,20000, 0 A\n"
    texts = {
        MANIFESTS["EPICv2"][0]: "CpG_chrm\tCpG_beg\tprobeID\tgeneNames\tdistToTSS\n" + rows,
        "/ucsc/hg38/database/refGene.txt.gz": model.replace(" ", "\t"),
        "/ucsc/hg38/database/cpgIslandExt.txt.gz": "585\tchr1\t10000\t10500\tCpG: 40\n",
    }
    server.files |= {path: gzip.compress(text.encode()) for path, text in texts.items()}
    annotation = load_annotation(None, matrix=create_matrix(6, "_TC21"))
    islands = ["Shore", "Island", "Shore", "Shelf", "OpenSea", "Shelf"]
    regions = ["TSS200", "5'UTR", "1stExon", "1stExon", "Body", "3'UTR", "Body"]
    assert (list(annotation.probes["island"]), list(annotation.links["region"])) == (
        islands,
        regions,
    )
    monkeypatch.setenv("METHYLENS_OFFLINE", "1")
    paths = fetch("annotation", "EPICv2")
    pd.testing.assert_frame_equal(load_annotation(paths["EPICv2"]).links, annotation.links)
    paths["hg38-islands"].unlink()
    with pytest.warns(DataWarning, match="no islands"):
        annotation = load_annotation(paths["EPICv2"])
    links = annotation.links.query("tss_distance >= 0")
    assert not annotation.has_islands and set(links["region"]) == {"5'UTR", "Body"}
    assert list(links["region"] == "5'UTR") == list(links["tss_distance"] < 500)


@pytest.mark.parametrize("releases", [(36, 41), (41,)])
def test_a_withdrawn_gencode_release_falls_back_to_the_current_one(server, releases):
    names = [f"HM450.hg38.manifest.gencode.v{release}.tsv.gz" for release in releases]
    server.files |= {f"/zhou/HM450/{name}": gzip.compress(ZHOU) for name in names}
    assert fetch("annotation", "450K-hg38")["450K-hg38"].name == names[0]


def test_offline_the_message_says_which_file_to_supply(server, monkeypatch):
    monkeypatch.setenv("METHYLENS_OFFLINE", "1")
    with pytest.raises(InputError, match=r"EPICv2.hg38.manifest.gencode.v41.tsv.gz.*`annotation`"):
        load_annotation(None, matrix=create_matrix(50, "_TC21"))
    with pytest.raises(InputError, match=r"HUMAN-uniprot.gaf.gz.*`sets`"):
        load_gene_sets("go")


def test_part_of_an_array_fetches_nothing(server):
    with pytest.raises(InputError, match="do not tell whether the array is"):
        load_annotation(None, matrix=create_matrix(50))
    assert server.log == []


def test_sites_fetch_the_gene_models_of_their_build(server):
    row = "0 NM_1 chr1 + 249000000 249000900 249000900 249000900 1 249000000, 249000900, 0 A"
    row = row.replace(" ", "\t")
    server.files["/ucsc/hg19/database/refGene.txt.gz"] = gzip.compress(f"{row}\n".encode())
    sites = load_methylation(pd.DataFrame({"s": [0.1, 0.9]}, ["chr1:5", "chr1:249000011"]))
    links = load_annotation(None, matrix=sites).links
    assert links[["probe", "gene", "tss_distance"]].to_numpy().tolist() == [
        ["chr1:249000011", "A", 10]
    ]


def get_members(sets):
    return {
        term: set(sets.genes[row])
        for term, row in zip(sets.terms["term"], sets.membership.toarray(), strict=True)
    }


def test_go_brings_its_ontology(server):
    server.files |= GENE_INFO
    terms = "".join(
        f"\n[Term]\nid: GO:000000{n}\nname: term {n}\nnamespace: biological_process\n{parent}"
        for n, parent in ((1, ""), (2, "is_a: GO:0000001\n"))
    )
    row = (
        "UniProtKB\tP04637\tTP53\tinvolved_in\tGO:0000002\tPMID:1\tIDA\t\tP\t\t\t"
        "protein\ttaxon:9606\t20200101\tUniProt\t\t\n"
    )
    server.files["/go/ontology/go-basic.obo"] = f"format-version: 1.2\n{terms}".encode()
    server.files["/go/annotations/gaf/HUMAN-uniprot.gaf.gz"] = gzip.compress(
        f"!gaf-version: 2.2\n{row}".encode()
    )
    assert list(fetch("genesets", "GO")) == ["go", "ontology", "gene_info"]
    assert get_members(load_gene_sets("go")) == {"GO:0000001": {"TP53"}, "GO:0000002": {"TP53"}}
    assert len(server.log) == 3


def test_kegg_becomes_sets_of_symbols(server, list_downloads):
    server.files |= GENE_INFO
    server.files["/kegg/list/pathway/hsa"] = b"hsa04115\tp53 signaling - Homo sapiens (human)\n"
    server.files["/kegg/list/hsa"] = b"hsa:7157\tCDS\t17:1..9\tTP53, BCC7; tumor protein p53\n"
    server.files["/kegg/link/hsa/pathway"] = b"<html>Try later</html>"
    with pytest.raises(InputError, match="not a KEGG table"):
        fetch("genesets", "kegg")
    assert list_downloads() == []
    server.files["/kegg/link/hsa/pathway"] = b"path:hsa04115\thsa:7157\n"
    sets = load_gene_sets("kegg")
    assert (get_members(sets), list(sets.terms["name"])) == (
        {"hsa04115": {"TP53"}},
        ["p53 signaling"],
    )


def test_an_enrichr_library_is_fetched_by_name(server, list_downloads):
    server.files["/enrichr/geneSetLibrary/Some_2022"] = b"Repair\t\tTP53,1.0\tBRCA1,0.5\t\n"
    server.files["/enrichr/geneSetLibrary/Typo"] = b'{"error": "no such library"}'
    with pytest.raises(InputError, match="check its spelling"):
        fetch("genesets", "Typo")
    (path,) = fetch("genesets", "Some_2022").values()
    assert list(get_members(load_gene_sets(path)).values()) == [{"TP53", "BRCA1"}]
    assert list_downloads() == ["enrichr/Some_2022.gmt"]
