"""Histone and conservation features from BAM, bigWig and BED."""

import shutil
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_program

from methylens import InputError
from methylens.annotation.gene_models import load_gene_models
from methylens.features.layout import build_row_segments
from methylens.io.tracks import coverage
from methylens.simulation import bigwig

GENE = [("A", "plus", "chr1", "+", 2000, 3000, 2050, 2950, 2, "2000,2900,", "2100,3000,")]
READS = [
    *[(0, 1990, "20M"), (16, 2100, "30M"), (0, 2071, "30M"), (0, 2090, "5M900N5M")],
    *[(1024, 2010, "30M"), (512, 2010, "30M"), (256, 2010, "30M"), (0, 2101, "10S20M")],
    *[(69, 2020, "*"), (0, 2890, "5M10D5M"), (0, 9000, "30M")],
]


@pytest.fixture
def bam(tmp_path):
    pysam = pytest.importorskip("pysam")
    lines = [
        f"r\t{flag}\t1\t{position}\t60\t{cigar}\t*\t0\t0\t*\t*\n"
        for flag, position, cigar in sorted(READS, key=lambda read: read[1])
    ]
    (tmp_path / "reads.sam").write_text("@HD\tVN:1.6\n@SQ\tSN:1\tLN:10000\n" + "".join(lines))
    path = tmp_path / "reads.bam"
    pysam.view("-b", "-o", str(path), str(tmp_path / "reads.sam"), catch_stdout=False)
    pysam.index(str(path))
    return path


def write_bigwig(path, steps, size=10_000):
    bigwig.write_bigwig(path, {"chr1": size}, {"chr1": tuple(zip(*steps, strict=True))})
    return path


def run_multicov(bam, intervals, directory):
    intervals[["chrom", "start", "end"]].to_csv(
        directory / "p.bed", sep="\t", header=False, index=False
    )
    output = run_program("bedtools", "multicov", "-bams", bam, "-bed", directory / "p.bed")
    return [int(line.split()[-1]) for line in output.splitlines()]


def test_flagged_clipped_and_spliced_reads_count_as_in_bedtools(bam, tmp_path):
    edges = [1989, 2009, 2019, 2020, 2099, 2100, 2500, 2900, 2999]
    intervals = pd.DataFrame([("1", a, b) for a in edges for b in edges if a < b])
    intervals.columns = ["chrom", "start", "end"]
    counts, total = coverage.count_reads(bam, "1", intervals["start"], intervals["end"])
    assert counts.tolist() == run_multicov(bam, intervals, tmp_path)
    assert total == 8


@pytest.mark.parametrize("name", ["H3K4me3", "H3K36me3", "Input"])
def test_real_read_counts_equal_bedtools(real_data, compute_features, tmp_path, name):
    pytest.importorskip("pysam")
    path = real_data / "genome" / f"K562_{name}.bam"
    rows = pd.read_csv(real_data / "genome/hg19_refFlat.txt.gz", sep="\t", header=None)
    rows = rows[(rows[2] == "chr1") & rows[4].between(22_400_000, 25_100_000)].drop_duplicates(0)
    models = load_gene_models(rows)
    segments = build_row_segments(models.transcripts, models)
    intervals = segments.intervals
    expected = run_multicov(path, intervals, tmp_path)
    counts, total = coverage.count_reads(path, "chr1", intervals["start"], intervals["end"])
    assert counts.tolist() == expected
    assert total == int(run_program("samtools", "view", "-c", "-F", "1540", path))

    table = compute_features(rows.to_numpy().tolist(), histone={"mark": path})
    per_kilobase = 1e3 * segments.sum_intervals(np.array(expected)) / segments.get_lengths()
    np.testing.assert_allclose(table.filter(like="_mark"), per_kilobase / (total / 1e6), rtol=1e-6)


@given(st.integers(0, 1000))
def test_bigwig_sums_equal_sums_of_bases(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(coverage, "HAS_PYBIGWIG", seed % 2 and find_spec("pyBigWig"))
    monkeypatch.setattr(coverage, "BATCH_RECORDS", 16)
    monkeypatch.setattr(coverage, "MIN_SKIPPED_BASES", 8)
    rng = np.random.default_rng(seed)
    values = np.append(1, np.where(rng.random(199) < 0.3, np.nan, rng.integers(-5, 9, 199)))
    steps = [(index, index + 1, value) for index, value in enumerate(values) if not np.isnan(value)]
    starts = rng.integers(0, 200, 6)
    ends = starts + rng.integers(1, 60, 6)
    path = write_bigwig(tmp_path / "s.bw", steps, 200)
    sums, covered = coverage.sum_signal(path, "chr1", starts, ends)
    parts = [values[start:end] for start, end in zip(starts, ends, strict=True)]
    assert sums.tolist() == [np.nansum(part) for part in parts]
    assert covered.tolist() == [np.isfinite(part).sum() for part in parts]


@pytest.mark.parametrize(
    "name", ["GM12878_hg38_H3K27me3.chr21.bw", "bx_perbase_scores_chr1.bw", None]
)
def test_bigwig_sums_equal_pybigwig(monkeypatch, real_data, tmp_path, name):
    oracle = pytest.importorskip("pyBigWig")
    monkeypatch.setattr(coverage, "HAS_PYBIGWIG", False)
    steps = [(3 * index, 3 * index + 2, index % 7) for index in range(3000)]
    path = real_data / "genome" / name if name else write_bigwig(tmp_path / "own.bw", steps)
    with oracle.open(str(path)) as file:
        chrom = next(chrom for chrom in file.chroms() if file.intervals(chrom))
        records = np.array(file.intervals(chrom))
        starts = np.random.default_rng(0).choice(records[:-500, 0], 50).astype(int)
        expected = np.array([file.values(chrom, start, start + 400) for start in starts.tolist()])
        sizes, summary = coverage.read_bigwig_header(path)
        assert sizes == file.chroms()
        assert summary["sum"] == pytest.approx(file.header()["sumData"], abs=1)
    sums, covered = coverage.sum_signal(path, chrom, starts, starts + 400)
    np.testing.assert_allclose(sums, np.nansum(expected, axis=1), atol=1e-6)
    assert covered.tolist() == np.isfinite(expected).sum(axis=1).tolist()


def test_conservation_is_the_mean_of_scored_bases(compute_features, tmp_path):
    path = write_bigwig(tmp_path / "c.bw", [(2000, 2050, 1.0), (2900, 3000, 0.25)])
    row = compute_features(GENE, conservation=f"primate={path}").loc["plus"]
    assert row[["first_exon_primate", "exons_primate", "CDS_primate"]].tolist() == [1, 0.5, 0.25]
    assert np.isnan(row["introns_primate"])


def test_peaks_and_bigwig_agree_and_conditions_are_compared(compute_features, tmp_path):
    steps = [(1950, 2050, 6.0), (5000, 5100, 4.0)]
    peaks = "".join(f"1\t{a}\t{b}\t.\t0\t.\t{signal}\t-1\t-1\t-1\n" for a, b, signal in steps)
    (tmp_path / "a.narrowPeak").write_text(peaks)
    (tmp_path / "b.bed").write_text("chr1\t2000\t2010\nchr1\t7000\t7090\n")
    histone = [
        f"K4={tmp_path / 'a.narrowPeak'},{tmp_path / 'b.bed'}",
        str(write_bigwig(tmp_path / "same.bw", steps)),
    ]
    row = compute_features(GENE, histone=histone).loc["plus"]
    # The first exon is 0.1 kb, and holds three tenths of A's signal and a tenth of B's.
    assert row["first_exon_K4_A"] == row["first_exon_same"] == pytest.approx(3e6)
    assert row["first_exon_K4_B"] == pytest.approx(1e6)
    assert row[["first_exon_K4_change", "last_exon_K4_change"]].tolist() == [1, 0]


def test_a_bam_without_index_is_refused(compute_features, bam):
    alone = shutil.copy(bam, bam.with_name("alone.bam"))
    with pytest.raises(InputError, match=r"alone\.bam has no index.*samtools index"):
        compute_features(GENE, histone=alone)


def test_damaged_and_unread_tracks_are_refused(compute_features, bam, tmp_path):
    scores = write_bigwig(tmp_path / "c.bw", [(index, index + 1, index) for index in range(5000)])
    for path in (bam, scores):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match="truncated"):
            compute_features(GENE, histone=path)
    with pytest.raises(InputError, match="is SAM"):
        compute_features(GENE, histone=tmp_path / "reads.sam")
    with pytest.raises(InputError, match="has 3 files"):
        compute_features(GENE, histone={"K4": [bam] * 3})


def test_a_track_that_does_not_fit_the_genes_or_the_genome_is_refused(compute_features, tmp_path):
    with pytest.raises(InputError, match="another genome build"):
        compute_features(GENE, conservation=write_bigwig(tmp_path / "short.bw", [(0, 9, 1)], 1500))
    (tmp_path / "genome.fa").write_text(">chr1\n" + "A" * 9000)
    longer = write_bigwig(tmp_path / "long.bw", [(0, 9, 1)])
    with pytest.raises(InputError, match="10,000 bases in one and 9,000"):
        compute_features(GENE, conservation=longer, genome=tmp_path / "genome.fa")
    (tmp_path / "fly.bed").write_text("chr2L\t5\t9\n")
    with pytest.raises(InputError, match="none of the chromosomes"):
        compute_features(GENE, histone=tmp_path / "fly.bed")


def test_a_real_hg38_track_is_refused_with_hg19_genes(real_data, run_command, tmp_path):
    cohort = real_data / "cohorts/tcga_brca_450k_paired"
    status, output = run_command(
        *("regulation", cohort / "beta.tsv.gz", cohort / "expression_log2.tsv.gz"),
        *("--samples", cohort / "samples.tsv", "--group", "pam50", "--contrast", "Basal", "LumA"),
        *("--annotation", cohort / "probe_gene.tsv", "--out", tmp_path / "out"),
        *("--gene-models", real_data / "genome/hg19_refFlat.txt.gz"),
        *("--histone", shutil.copy(next(real_data.glob("genome/GM12878*")), tmp_path / "mark.bw")),
    )
    assert status == 2
    assert "mark.bw is on hg38" in output
