import gzip

import pandas as pd
import pytest

from methylens import InputError
from methylens.annotation.probes import load_annotation
from methylens.io import table_cache
from methylens.io.loading import load_methylation
from methylens.runtime.provenance import record_run

ILLUMINA = """\
Illumina, Inc.,,,,,,,
[Heading],,,,,,,,
Loci Count ,4,,,,,,,
[Assay],,,,,,,,
IlmnID,Name,Genome_Build,CHR,MAPINFO,UCSC_RefGene_Name,UCSC_RefGene_Accession,UCSC_RefGene_Group,\
Relation_to_UCSC_CpG_Island
cg00000002,cg00000002,37,X,2000,,,,
cg00000001,cg00000001,37,1,1000,B;A;A,NM_3;NM_1;NM_2,TSS200;Body;5'UTR,N_Shore
ch.1.123F,ch.1.123F,36,2,3000,C,NM_4,ExonBnd,Island
rs715359,rs715359,,,,,,,
[Controls],,,,,,,,
34648333,STAINING,Blue,Biotin (Bkg),,,,,
"""
EPIC_V2 = """\
IlmnID,Name,Genome_Build,CHR,MAPINFO,UCSC_RefGene_Group,UCSC_RefGene_Name,CHR_37,MAPINFO_37
cg00000001_TC11,cg00000001,GRCh38,chr1,1500,5UTR;exon_1;exon_12;3UTR,A;A;B;C,chr1,1000
cg00000001_TC12,cg00000001,GRCh38,chr1,1500,5UTR;exon_1;exon_12;3UTR,A;A;B;C,chr1,1000
cg00000002_BC21,cg00000002,GRCh38,chr0,0,,,,
"""
ZHOU = """\
CpG_chrm\tCpG_beg\tCpG_end\tprobeID\tgenesUniq\tgeneNames\ttranscriptIDs\tdistToTSS\tCGIposition
chr1\t999\t1001\tcg00000001\tA;B\tA;A;B\tENST1.1;ENST2.1;ENST3.1\t-201;40;-200\tS_Shelf
chr2\t5\t7\tcg00000002\tNA\tNA\tNA\tNA\tNA
NA\tNA\tNA\tcg00000003\tNA\tNA\tNA\tNA\tNA
"""


def to_rows(table):
    return [tuple(None if pd.isna(value) else value for value in row) for row in table.to_numpy()]


def create_matrix(*names):
    return load_methylation(pd.DataFrame({"s": 0.5}, list(names)))


@pytest.fixture
def load(tmp_path):
    def load_text(text, name="manifest.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_annotation(tmp_path / name, **options)

    return load_text


def test_illumina_manifest(load):
    annotation = load(ILLUMINA)
    assert annotation.build == "hg19"
    assert to_rows(annotation.probes.reset_index()) == [
        ("cg00000001", "chr1", 1000, "Shore"),
        ("cg00000002", "chrX", 2000, "OpenSea"),
        ("ch.1.123F", "chr2", 3000, "Island"),
        ("rs715359", None, None, None),
    ]
    assert to_rows(annotation.links[["gene", "transcript", "region"]]) == [
        ("A", "NM_1", "Body"),
        ("A", "NM_2", "5'UTR"),
        ("B", "NM_3", "TSS200"),
        ("C", "NM_4", "Body"),
    ]
    assert to_rows(annotation.get_gene_links()[["gene", "region"]])[:2] == [
        ("A", "5'UTR"),
        ("B", "TSS200"),
    ]
    assert list(annotation.get_genes(["cg00000002", "cg00000001", "other"])) == ["", "A;B", ""]


def test_epic_v2_replicates_are_one_probe_on_hg38(load):
    annotation = load(EPIC_V2, matrix=create_matrix("cg00000001_TC11", "cg00000002_BC21"))
    assert (annotation.build, annotation.platform) == ("hg38", "EPICv2")
    assert to_rows(annotation.probes[["chrom", "position"]]) == [("chr1", 1500), (None, None)]
    regions = [("A", "1stExon"), ("A", "5'UTR"), ("B", "Body"), ("C", "3'UTR")]
    assert to_rows(annotation.links[["gene", "region"]]) == regions


def test_epic_v2_genes_come_from_the_gencode_columns_too(load):
    annotation = load(
        "IlmnID,CHR,MAPINFO,UCSC_RefGene_Group,UCSC_RefGene_Name,GencodeV41_Group,GencodeV41_Name\n"
        "cg00000001_TC11,chr1,100,exon_3,A,exon_3;TSS200,A;B\n"
        "cg00000002_BC11,chr1,900,,,exon_1,C\n"
    )
    expected = [("A", "Body"), ("B", "TSS200"), ("C", "1stExon")]
    assert to_rows(annotation.links[["gene", "region"]]) == expected


@pytest.mark.parametrize(
    ("position", "stated", "build"),
    [(64_000_000, 37, "hg38"), (62_000_000, 37, "hg19"), (64_000_000, 36, "hg18")],
)
def test_positions_that_the_stated_build_cannot_hold_override_it(load, position, stated, build):
    with record_run("test", {}) as recorder:
        annotation = load(f"probe,gene,chr,pos,Genome_Build\ncg00000001,A,20,{position},{stated}\n")
    assert annotation.build == build
    assert any(event.action == "warning" for event in recorder.events) == (build == "hg38")


def test_zhou_manifest_is_zero_based_and_gives_distances(load):
    annotation = load(gzip.compress(ZHOU.encode()), "HM450.hg38.manifest.gencode.v36.tsv.gz")
    assert annotation.build == "hg38"
    assert to_rows(annotation.probes) == [
        ("chr1", 1000, "Shelf"),
        ("chr2", 6, "OpenSea"),
        (None,) * 3,
    ]
    assert list(annotation.links["region"]) == ["TSS1500", "Body", "TSS200"]
    assert to_rows(annotation.get_gene_links())[0] == ("cg00000001", "A", "TSS1500", 40)
    assert to_rows(annotation.get_gene_links())[1] == ("cg00000001", "B", "TSS200", -200)


@pytest.mark.parametrize(
    "text",
    [
        "probe\tgene\ncg00000001\tA\ncg00000001\tB\ncg00000002\tC\n",
        "cg00000002\tC\ncg00000001\tB;A\n",
        'Symbol,CpG\n"A, B",cg00000001\nC,cg00000002\n',
        '"gene"\n"cg00000001" "A;A;B"\n"cg00000002" "C"\n',
        "ID;Name;Gene Symbol\n1;cg00000001;A /// B\n2;cg00000002;C\n",
        "\ufeffMy probes\r\n\r\nProbe ID,Gene\r\ncg00000001,B;A;\r\ncg00000002, C \r\n\r\n",
    ],
)
def test_tables_of_probes_and_genes(load, text):
    annotation = load(text)
    assert annotation.get_genes(annotation.probes.index).to_dict() == {
        "cg00000001": "A;B",
        "cg00000002": "C",
    }
    assert to_rows(annotation.get_gene_links()[["region", "tss_distance"]]) == [(None, None)] * 3
    assert not (
        annotation.has_positions
        or annotation.has_regions
        or annotation.has_islands
        or annotation.has_tss
    )


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t99999\t100001\tcg00000001\n",
        "probe,chr,pos\ncg00000001,1,1e+05\n",
        "#id\tgene\tchrom\tchromStart\tchromEnd\ncg00000001\t.\tchr1\t100000\t100001\n",
    ],
    ids=["BED", "R", "Xena"],
)
def test_positions_become_one_based(load, text):
    annotation = load(text)
    assert to_rows(annotation.probes) == [("chr1", 100_000, None)]
    assert (annotation.get_gene_links().empty, list(annotation.get_genes(["cg00000001"]))) == (
        True,
        [""],
    )


def test_uneven_lists_keep_their_genes_with_a_warning(load):
    with record_run("test", {}) as recorder:
        annotation = load(
            "probe,gene,region\ncg00000001,A;B;C,Body;TSS200\ncg00000002,D,Enhancer\n"
        )
    assert to_rows(annotation.links[["gene", "region"]]) == [(gene, None) for gene in "ABCD"]
    warned = [event.items for event in recorder.events if event.action == "warning"]
    assert warned == [("cg00000001",), ("Enhancer",)]


def test_subset_to_a_matrix_round_trips(load):
    annotation = load(ILLUMINA, matrix=create_matrix("ch.1.123F", "cg00000002", "cg00000009"))
    assert list(annotation.probes.index) == ["cg00000002", "ch.1.123F"]
    assert to_rows(annotation.links[["probe", "gene"]]) == [("ch.1.123F", "C")]
    again = load_annotation(load(ILLUMINA), matrix=create_matrix("ch.1.123F", "cg00000002"))
    pd.testing.assert_frame_equal(again.probes, annotation.probes)
    pd.testing.assert_frame_equal(again.links, annotation.links)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,group\na,b\n", "not a probe annotation"),
        ("probe,gene\n", "no probes"),
        ("", "manifest.csv"),
        ("probe,chr,pos\ncg00000001,1,soon\n", "'soon'"),
        ("probe,chr,pos\ncg00000001,1,53.468\n", "thousands separators"),
        ("sample,cg00000001,cg00000002\na,0.1,0.2\n", "probes as its columns"),
        (gzip.compress(ILLUMINA.encode())[:-30], "truncated"),
        (ILLUMINA[: ILLUMINA.index("ch.1.123F")], "truncated"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "gzip",
)
def test_refusals(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cg99999999_TC21", "EPICv2 array"),
        ("chr1:5", "bisulfite"),
        ("TP53", "not look like probes"),
    ],
)
def test_a_matrix_with_other_rows_is_refused_with_the_likely_cause(load, name, cause):
    with pytest.raises(InputError, match=f"Only 0 of the 1 rows.*{cause}"):
        load(ILLUMINA, matrix=create_matrix(name))


def test_the_cache_follows_the_content_and_survives_damage(load, tmp_path, monkeypatch):
    monkeypatch.setattr(table_cache, "MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(table_cache, "get_cache_directory", (tmp_path / "cache").joinpath)
    loads = []
    for step in ("parse", "reload", "damaged"):
        with monkeypatch.context() as patch, record_run(step, {}) as recorder:
            if step == "reload":
                patch.delattr("methylens.annotation.probes.read_manifest")
            if step == "damaged":
                next(tmp_path.rglob("links.parquet")).write_bytes(b"PAR1")
            annotation = load(ILLUMINA)
        loads.append(
            (
                to_rows(annotation.probes),
                to_rows(annotation.links),
                recorder.events,
                recorder.inputs,
            )
        )
    assert loads[0] == loads[1] == loads[2]
    assert "Z" in set(load(ILLUMINA.replace(",C,", ",Z,")).links["gene"])


def test_a_cache_that_cannot_be_written_only_costs_time(load, tmp_path, monkeypatch):
    monkeypatch.setattr(table_cache, "MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(table_cache, "get_cache_directory", (tmp_path / "manifest.csv").joinpath)
    assert len(load(ILLUMINA).probes) == 4


@pytest.mark.parametrize(
    ("file", "count", "build", "platform", "probe", "position", "genes"),
    [
        ("annotation/hm450_manifest.csv.gz", 485_577, "hg19", "450K", 29, 53468112, "RBL2"),
        ("annotation/hm450_hg38_coords.tsv.gz", 485_577, "hg38", "450K", 292, 28878779, ""),
        (
            "annotation/epic_v1_chr7_manifest_columns.csv.gz",
            38_672,
            "hg19",
            None,
            39070,
            133167057,
            "EXOC4",
        ),
        (
            "formats/xena/illuminaMethyl27_hg38_GDC.probeMap_head.tsv",
            200,
            "hg38",
            None,
            292,
            28878779,
            "ATP2A1",
        ),
        ("formats/gdc/gdc_legacy_11col_3rows.txt", 3, None, None, 292, 28878779, "ATP2A1"),
        ("formats/illumina/hm450_manifest_sections_11col.csv", 18, None, None, 35864, 8553009, ""),
    ],
)
def test_real_manifests(real_data, file, count, build, platform, probe, position, genes):
    annotation, name = load_annotation(real_data / file), f"cg{probe:08d}"
    assert (len(annotation.probes), annotation.build, annotation.platform) == (
        count,
        build,
        platform,
    )
    assert (annotation.probes.loc[name, "position"], annotation.get_genes([name]).item()) == (
        position,
        genes,
    )


def test_real_epic_v2_names_meet_the_450k_manifest(real_data):
    names = pd.read_table(real_data / "annotation/epic_v2_probe_ids.tsv.gz")["IlmnID"][::20]
    with record_run("test", {}) as recorder:
        annotation = load_annotation(
            real_data / "annotation/hm450_manifest.csv.gz", matrix=create_matrix(*names)
        )
    assert 0.4 < len(annotation.probes) / len(names) < 0.45
    assert any("looks like EPICv2" in event.message for event in recorder.events)
