import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_program

from methylens import InputError
from methylens.annotation.builds import normalize_chromosome
from methylens.annotation.completion import label_islands
from methylens.annotation.gene_models import load_gene_models
from methylens.annotation.intervals import find_overlaps, is_in_intervals, read_bed
from methylens.annotation.probes import load_annotation
from methylens.io.loading import load_methylation
from methylens.runtime.errors import DataWarning
from methylens.runtime.provenance import record_run
from methylens.simulation.array import simulate_array

ARRAY = simulate_array(60, np.random.default_rng(0))
TRANSCRIPTS = ARRAY.transcripts
POSITIONS = ARRAY.probes[["chrom", "position"]].reset_index()


def get_exons(row):
    starts, ends = (map(int, text.split(",")[:-1]) for text in (row.exon_starts, row.exon_ends))
    return list(zip(starts, ends, strict=True))


def iterate_features(row):
    for start, end in get_exons(row)[:: 1 if row.strand == "+" else -1]:
        yield "exon", start, end
        if max(start, row.cds_start) < min(end, row.cds_end):
            yield "CDS", max(start, row.cds_start), min(end, row.cds_end)


def format_records(row, layout):
    def format_feature(feature_type, start, end, attributes):
        return [row.chrom[3:], "x", feature_type, start + 1, end, ".", row.strand, ".", attributes]

    if layout == "refFlat":
        return [row[1:]]
    if layout == "refGene":
        return [[585, *row[2:], 0, row.gene, "cmpl", "cmpl", "0,"]]
    if layout == "BED12":
        sizes = ",".join(str(end - start) for start, end in get_exons(row))
        offsets = ",".join(str(start - row.start) for start, _ in get_exons(row))
        shape = [row.cds_start, row.cds_end, 0, row.n_exons, sizes, offsets]
        return [[row.chrom, row.start, row.end, row.gene, 0, row.strand, *shape]]
    if layout == "GTF":
        names = f'gene_id "G"; transcript_id "{row.transcript}"; gene_name "{row.gene}";'
        return [format_feature(*feature_fields, names) for feature_fields in iterate_features(row)]
    return [
        format_feature("gene", row.start, row.end, f"ID=gene:{row.Index};Name={row.gene}"),
        format_feature("mRNA", row.start, row.end, f"ID={row.transcript};Parent=gene:{row.Index}"),
        *(
            format_feature(*feature_fields, f"Parent={row.transcript}")
            for feature_fields in iterate_features(row)
        ),
    ]


def write_models(path, layout, transcripts=TRANSCRIPTS):
    rows = [line for row in transcripts.itertuples() for line in format_records(row, layout)]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


def derive_reference_links(probes, transcripts):
    """Illumina's definitions, one probe and one transcript at a time."""
    for row in transcripts.itertuples():
        forward = row.strand == "+"
        first_start, first_end = get_exons(row)[0 if forward else -1]
        for probe, position in probes.loc[
            probes["chrom"] == row.chrom, ["probe", "position"]
        ].to_numpy():
            offset, regions = position - 1, []
            distance = offset - row.start if forward else row.end - 1 - offset
            if -1500 <= distance < 0:
                regions = ["TSS200" if distance >= -200 else "TSS1500"]
            elif row.start <= offset < row.end and row.cds_start == row.cds_end:
                regions = ["Body"]
            elif row.start <= offset < row.end:
                regions = ["1stExon"] * (first_start <= offset < first_end)
                if not row.cds_start <= offset < row.cds_end:
                    regions.append("5'UTR" if (offset < row.cds_start) == forward else "3'UTR")
                regions = regions or ["Body"]
            yield from ((probe, row.gene, region, distance) for region in regions)


def get_link_rows(annotation):
    return sorted(
        map(tuple, annotation.links[["probe", "gene", "region", "tss_distance"]].to_numpy())
    )


@pytest.mark.parametrize("layout", ["refFlat", "refGene", "BED12", "GTF", "GFF3"])
def test_every_format_gives_the_same_links(tmp_path, layout):
    actual = load_annotation(POSITIONS, gene_models=write_models(tmp_path / "models.txt", layout))
    assert get_link_rows(actual) == sorted(derive_reference_links(POSITIONS, TRANSCRIPTS))


@given(st.integers(0, 999), st.booleans())
def test_links_equal_the_reference_at_every_boundary(seed, coding):
    transcripts = simulate_array(2, np.random.default_rng(seed)).transcripts
    if not coding:
        transcripts["cds_start"] = transcripts["cds_end"] = transcripts["end"]
    edges = [*transcripts[["start", "end", "cds_start", "cds_end"]].to_numpy().ravel()]
    edges += [edge for row in transcripts.itertuples() for exon in get_exons(row) for edge in exon]
    positions = np.unique(np.add.outer(np.add.outer(edges, [-1500, -200, 0, 200, 1500]), [0, 1]))
    probes = pd.DataFrame(
        {
            "probe": [f"cg{offset:08d}" for offset in positions],
            "chrom": "chr1",
            "position": positions,
        }
    )
    actual = load_annotation(probes[::-1], gene_models=transcripts)
    assert get_link_rows(actual) == sorted(derive_reference_links(probes, transcripts))


def test_models_add_distances_to_a_manifest_and_follow_renamed_genes():
    manifest = ARRAY.build_manifest().drop(columns="UCSC_RefGene_Accession")
    models = TRANSCRIPTS.replace({"gene": {"SIM00007": "NEWNAME"}})
    links = load_annotation(manifest, gene_models=models).links.set_index("probe")
    distances = {
        (probe, gene): offset
        for probe, gene, _, offset in derive_reference_links(POSITIONS, TRANSCRIPTS)
    }
    assert links["region"].to_dict() == ARRAY.probes["region"].to_dict()
    assert list(links["tss_distance"]) == [distances[pair] for pair in links["gene"].items()]


def test_bisulfite_sites_are_located_by_their_names():
    sites = POSITIONS.assign(probe=POSITIONS["chrom"] + ":" + POSITIONS["position"].astype(str))
    matrix = load_methylation(pd.DataFrame({"s": 0.5}, sites["probe"]))
    actual = load_annotation(None, gene_models=TRANSCRIPTS, matrix=matrix)
    assert get_link_rows(actual) == sorted(derive_reference_links(sites, TRANSCRIPTS))
    with pytest.raises(InputError, match="do not tell their genome build"):
        load_annotation(None, matrix=matrix)


@pytest.mark.parametrize("evidence", ["name", "header", "ends", "nothing"])
def test_mixed_builds_are_refused(tmp_path, evidence):
    manifest, name = (
        ARRAY.build_manifest(),
        "models.hg38.gtf" if evidence == "name" else "models.gtf",
    )
    if evidence == "nothing":
        manifest["MAPINFO"] += 20_000
    else:
        manifest["Genome_Build"] = 37
    path = write_models(tmp_path / name, "GTF")
    extra = {
        "header": "#!genome-build GRCh38.p14\n",
        "ends": '3\tx\texon\t198100000\t198100100\t.\t+\t.\tgene_id "Z"; transcript_id "Z";\n',
    }
    path.write_text(extra.get(evidence, "") + path.read_text())
    with pytest.raises(InputError, match="different genome builds"):
        load_annotation(manifest, gene_models=path)


@pytest.mark.parametrize(
    ("layout", "corrupt", "message"),
    [
        ("GTF", lambda text: text[: text.rindex("\t.\t")], "truncated"),
        (
            "GTF",
            lambda text: text.replace("transcript_id", "other", 1),
            "row 1 names no transcript",
        ),
        ("refFlat", lambda text: text[: text.rindex("\t")], "row 60 is not a complete transcript"),
        ("refFlat", lambda text: text.replace("chr", "scaffold"), "no chromosome in common"),
        ("refFlat", lambda _: "probe\tgene\ncg00000001\tA\n", "does not hold gene models"),
        ("BED12", lambda _: "chr1\t5\t900\tA\t0\t+\n", "not a complete transcript"),
    ],
)
def test_corrupt_models_are_refused(tmp_path, layout, corrupt, message):
    path = write_models(tmp_path / "models.txt", layout)
    path.write_text(corrupt(path.read_text()))
    with pytest.raises(InputError, match=message):
        load_annotation(POSITIONS, gene_models=path)


def test_cached_links_follow_the_models_and_the_probes(tmp_path, monkeypatch):
    monkeypatch.setattr("methylens.annotation.probes.MIN_CACHED_PROBES", 0)
    monkeypatch.setattr("methylens.io.table_cache.MIN_CACHED_BYTES", 0)
    monkeypatch.setenv("METHYLENS_CACHE", str(tmp_path))
    POSITIONS.to_csv(manifest := tmp_path / "manifest.csv", index=False)
    models = write_models(tmp_path / "models.txt", "refFlat")
    for probe_count, line_count in [(None, None), (None, None), (100, None), (100, 30)]:
        models.write_text("".join(models.read_text().splitlines(True)[:line_count]))
        matrix = load_methylation(pd.DataFrame(0.5, POSITIONS["probe"][:probe_count], ["a", "b"]))
        actual, expected = (
            load_annotation(source, gene_models=models, matrix=matrix).links
            for source in (manifest, POSITIONS)
        )
        pd.testing.assert_frame_equal(actual, expected)
    assert len(list(tmp_path.glob("tables/model-links-*"))) == 3


@pytest.mark.parametrize("has_genes", [True, False])
def test_a_stated_build_is_checked_against_the_positions(tmp_path, has_genes):
    models = write_models(tmp_path / "models.hg19.txt", "refFlat")
    manifest = ARRAY.build_manifest().assign(Genome_Build=37)
    manifest = manifest if has_genes else manifest[["IlmnID", "CHR", "MAPINFO", "Genome_Build"]]
    offsets = np.random.default_rng(0).integers(0, 200_000, len(manifest))
    shifted = manifest.assign(MAPINFO=manifest["MAPINFO"] + offsets)
    with record_run("test", {}) as recorder:
        load_annotation(manifest, gene_models=models)
    assert not [event for event in recorder.events if event.action == "warning"]
    with (
        pytest.raises(InputError, match="different genome builds")
        if has_genes
        else pytest.warns(DataWarning, match="on one build")
    ):
        load_annotation(shifted, gene_models=models)


@pytest.mark.parametrize("attributes", [";gene_id=ENSG00000000007", ""])
def test_an_unnamed_ensembl_gene_gets_its_plain_identifier(tmp_path, attributes):
    features = {
        "ncRNA_gene": f"ID=gene:ENSG00000000007{attributes}",
        "lnc_RNA": "ID=transcript:ENST00000000009;Parent=gene:ENSG00000000007",
        "exon": "Parent=transcript:ENST00000000009;Name=ENSE00000000001",
    }
    lines = (f"2\tx\t{name}\t101\t900\t.\t+\t.\t{text}\n" for name, text in features.items())
    (tmp_path / "models.gff3").write_text("".join(lines))
    (row,) = load_gene_models(tmp_path / "models.gff3").transcripts.itertuples()
    assert (row.gene, row.transcript) == ("ENSG00000000007", "ENST00000000009")


def test_chromosome_names():
    names = ["1", "Chr1", 1.0, "NC_000001.11", "x", "23", "MT", "chr6_cox_hap2", "0", "*", None]
    expected = ["chr1"] * 4 + ["chrX"] * 2 + ["chrM", "chr6_cox_hap2"] + [None] * 3
    assert list(map(normalize_chromosome, names)) == expected


def simulate_intervals(seed):
    rng = np.random.default_rng(seed)
    points = pd.DataFrame(
        {"chrom": rng.choice(["chr1", "chr2"], 60), "position": rng.integers(1, 50, 60)}
    )
    start = rng.integers(0, 50, 12)
    chroms = rng.choice(["chr1", "chr2", "chr3"], 12)
    return points, pd.DataFrame(
        {"chrom": chroms, "start": start, "end": start + rng.integers(1, 9, 12)}
    )


@given(st.integers(0, 999))
def test_overlaps_equal_the_reference(seed):
    points, intervals = simulate_intervals(seed)
    points.loc[0, "position"], points.loc[1, "chrom"] = np.nan, None
    expected = {
        (point.Index, span.Index)
        for point in points.itertuples()
        for span in intervals.itertuples()
        if point.chrom == span.chrom and span.start < point.position <= span.end
    }
    assert set(zip(*find_overlaps(points, intervals), strict=True)) == expected
    assert set(np.flatnonzero(is_in_intervals(points, intervals))) == {
        point for point, _ in expected
    }


def test_overlaps_equal_bedtools(tmp_path):
    points, intervals = simulate_intervals(0)
    bed = points.assign(start=points["position"] - 1)[["chrom", "start", "position"]]
    for name, table in (("a.bed", bed), ("b.bed", intervals)):
        table.to_csv(tmp_path / name, sep="\t", header=False, index=False)
    output = run_program("bedtools", "intersect", "-c", "-a", "a.bed", "-b", "b.bed", cwd=tmp_path)
    actual = np.bincount(
        find_overlaps(points, read_bed(tmp_path / "b.bed"))[0], minlength=len(points)
    )
    assert list(actual) == [int(line.split()[-1]) for line in output.splitlines()]


@pytest.mark.parametrize(
    ("text", "signal"),
    [
        ("track name=x\n1\t10\t20\n", 1),
        ("chrom,start,end\nchr1,1e+01,20\n", 1),
        ("chr1\t10\t20\t2.5\n", 2.5),
        ("chr1\t10\t20\tpeak\t0\t.\t7.5\t1\t1\t5\n", 7.5),
        ("585\tchr1\t10\t20\tCpG: 3\n", 1),
    ],
)
def test_bed_and_its_relatives(tmp_path, text, signal):
    (tmp_path / "a.bed").write_text(text)
    actual = read_bed(tmp_path / "a.bed")[["chrom", "start", "end", "signal"]]
    assert actual.to_numpy().tolist() == [["chr1", 10, 20, signal]]


@pytest.mark.parametrize(
    "text",
    [
        "chrom\tstart\tend\tn_probes\tq\nchr1\t11\t20\t3\t0.01\nchr1\t51\t60\t2\t0.4\n",
        "chrom,start,end,n_probes,q,significant\nchr1,11,20,3,0.01,True\nchr2,5,9,2,0.01,False\n",
        '"","seqnames","start","end","width"\n"1","chr1",11,20,10\n',
    ],
)
def test_tables_of_regions_are_one_based_and_give_their_significant_rows(tmp_path, text):
    (tmp_path / "regions.txt").write_text(text)
    intervals = read_bed(tmp_path / "regions.txt")[["chrom", "start", "end"]]
    assert intervals.to_numpy().tolist() == [["chr1", 10, 20]]


def test_a_backward_interval_is_refused(tmp_path):
    (tmp_path / "a.bed").write_text("chr1\t10\t20\nchr1\t30\t25\n")
    with pytest.raises(InputError, match="row 2 "):
        read_bed(tmp_path / "a.bed")


def test_derived_annotation_agrees_with_illumina(real_data):
    epic = load_annotation(real_data / "annotation/epic_v1_chr7_manifest_columns.csv.gz")
    models = load_gene_models(real_data / "genome/hg19_refFlat.txt.gz")
    derived = load_annotation(epic.probes, gene_models=models)
    columns = ["probe", "transcript", "region"]
    stated = epic.links.loc[epic.links["transcript"].isin(derived.links["transcript"]), columns]
    assert (models.build, derived.build) == ("hg19", "hg19")
    assert len(stated.merge(derived.links[columns])) > 0.85 * len(stated)
    islands = read_bed(real_data / "genome/hg19_cpgIslandExt.txt.gz")
    is_island = epic.probes["island"] == "Island"
    assert (is_in_intervals(epic.probes, islands) == is_island).mean() > 0.999
    probes = pl.from_pandas(epic.probes)
    relations = probes.select(label_islands(probes, real_data / "genome/hg19_cpgIslandExt.txt.gz"))
    assert (relations.to_series() == probes["island"]).mean() > 0.995


def test_real_hg38_positions_are_refused_with_hg19_models(real_data):
    positions = real_data / "annotation/hm450_hg38_coords.tsv.gz"
    chr20 = pd.read_table(real_data / "genome/hg19_refseq_chr20.bed12.gz", header=None)
    for models in (real_data / "genome/hg19_refFlat.txt.gz", chr20):
        with pytest.raises(InputError, match="different genome builds"):
            load_annotation(positions, gene_models=models)
    manifest = real_data / "annotation/hm450_manifest.csv.gz"
    assert load_annotation(manifest, gene_models=chr20).has_tss
