"""Reading genomes, and base composition."""

import gzip
import re
import struct
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from methylens import InputError
from methylens.annotation.gene_models import load_gene_models
from methylens.annotation.segments import SEGMENTS
from methylens.features.layout import build_row_segments
from methylens.features.sequence import KMERS
from methylens.io.tracks import genome

SEQUENCES = {"chr1": "ACGTNNacgtTTGCA", "2": "NGGATC"}
TRANSCRIPTS = [
    ("A", "plus", "chr1", "+", 210, 260, 215, 251, 3, "210,230,250,", "220,231,260,"),
    ("B", "minus", "chr1", "-", 5, 60, 6, 42, 2, "5,40,", "7,60,"),
]


def read_sequences(path):
    read = genome.read_chromosomes(path)
    return {name: "".join("ACGTN"[code] for code in codes) for name, codes in read}


def encode_two_bit(sequences, order="<"):
    def pack_integers(*values):
        return struct.pack(f"{order}{len(values)}I", *values)

    index, records = b"", b""
    offset = 16 + sum(len(name) + 5 for name in sequences)
    for name, text in sequences.items():
        index += bytes([len(name)]) + name.encode() + pack_integers(offset + len(records))
        records += pack_integers(len(text))
        for pattern in ("N+", "[a-z]+"):
            runs = list(re.finditer(pattern, text))
            records += pack_integers(
                len(runs), *(r.start() for r in runs), *(len(r[0]) for r in runs)
            )
        digits = text.upper().translate(str.maketrans("TCAGN", "01230")) + "000"
        packed = bytes(int(digits[index : index + 4], 4) for index in range(0, len(text), 4))
        records += pack_integers(0) + packed
    return pack_integers(0x1A412743, 0, len(sequences), 0) + index + records


FASTA = b">chr1 first\nACGTNN\nacgtTTG\nCA\n>2\nRGGATC"


@pytest.mark.parametrize(
    "content",
    [
        FASTA,
        gzip.compress(FASTA),
        b"\xef\xbb\xbf" + FASTA.replace(b"\n", b"\r\n") + b"\r\n\r\n",
        FASTA.replace(b"\n", b"\r"),
        FASTA.replace(b"first", b"C>T index base 2"),
        encode_two_bit(SEQUENCES),
        encode_two_bit(SEQUENCES, ">"),
    ],
    ids=["plain", "gzip", "windows", "old mac", "arrow", "2bit", "2bit big-endian"],
)
@pytest.mark.parametrize("block", [4, 1 << 20])
def test_every_form_gives_the_same_bases(content, block, tmp_path, monkeypatch):
    monkeypatch.setattr(genome, "BLOCK_BYTES", block)
    (tmp_path / "genome").write_bytes(content)
    assert read_sequences(tmp_path / "genome") == {name: s.upper() for name, s in SEQUENCES.items()}


def test_the_2bit_of_these_tests_is_what_py2bit_reads(tmp_path):
    py2bit = pytest.importorskip("py2bit")
    (tmp_path / "g.2bit").write_bytes(encode_two_bit(SEQUENCES))
    assert py2bit.open(str(tmp_path / "g.2bit"), True).sequence("chr1") == SEQUENCES["chr1"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"chr1\t5\t9\n", "neither FASTA nor 2bit"),
        (b">p53\nMEEPQ\n", "base 2: the letter is not a DNA base"),
        (encode_two_bit(SEQUENCES)[:-1], "truncated"),
        (gzip.compress(FASTA)[:-9], "truncated"),
    ],
    ids=["bed", "protein", "2bit", "gzip"],
)
def test_a_bad_genome_is_refused(content, cause, tmp_path):
    (tmp_path / "genome").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_sequences(tmp_path / "genome")


def assert_composition(table, transcripts, sequence):
    """Compare every k-mer frequency with a count over the strings."""
    models = load_gene_models(pd.DataFrame(transcripts))
    segments = build_row_segments(models.transcripts, models)
    for (row, segment), intervals in segments.intervals.groupby(["row", "segment"]):
        texts = [
            sequence[a:b].upper() for a, b in zip(intervals["start"], intervals["end"], strict=True)
        ]
        if not segments.forward[row]:
            texts = [text[::-1].translate(str.maketrans("ACGT", "TGCA")) for text in texts]
        counts = Counter(
            t[index : index + k]
            for t in texts
            for k in (1, 2, 3)
            for index in range(len(t) - k + 1)
        )
        totals = {k: sum(counts[kmer] for kmer in KMERS if len(kmer) == k) for k in (1, 2, 3)}
        expected = [counts[kmer] / (totals[len(kmer)] or np.nan) for kmer in KMERS]
        actual = table.loc[models.transcripts["transcript"][row]]
        names = [f"{SEGMENTS[segment]}_{kmer}" for kmer in KMERS]
        np.testing.assert_allclose(actual[names].astype(float), expected, atol=1e-6)


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_composition_equals_counting_kmers(compute_features, tmp_path, seed):
    rng = np.random.default_rng(seed)
    sequence = "".join(rng.choice(list("ACGTacgtN"), rng.integers(255, 300)))
    (tmp_path / "genome.fa").write_text(f">1\n{sequence}\n")
    table = compute_features(TRANSCRIPTS, genome=tmp_path / "genome.fa")
    assert_composition(table, TRANSCRIPTS, sequence)


@pytest.mark.parametrize(
    ("file", "chrom", "low", "high"),
    [("chr1_first1Mb", "chr1", 0, 900_000), ("chr20_masked", "chr20", 10_190_000, 10_420_000)],
)
def test_composition_of_real_sequence(real_data, compute_features, file, chrom, low, high):
    path = real_data / "genome" / f"hg19_{file}.fa.gz"
    sequence = gzip.decompress(path.read_bytes()).decode().partition("\n")[2].replace("\n", "")
    rows = pd.read_csv(real_data / "genome/hg19_refFlat.txt.gz", sep="\t", header=None)
    rows = rows[(rows[2] == chrom) & (rows[4] > low) & (rows[5] < high)].drop_duplicates(0)
    rows = rows.drop_duplicates(1)
    assert set(rows[3]) == {"+", "-"}
    transcripts = rows.to_numpy().tolist()
    assert_composition(compute_features(transcripts, genome=path), transcripts, sequence)

    models = load_gene_models(rows)
    segments = build_row_segments(models.transcripts, models)
    for row, intervals in segments.get_intervals("CDS").groupby("row"):
        text = "".join(sequence[a:b] for a, b in intervals[["start", "end"]].to_numpy()).upper()
        assert text.startswith("ATG") if segments.forward[row] else text.endswith("CAT")
        assert len(text) % 3 == 0
