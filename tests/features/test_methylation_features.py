"""Segments, and the methylation features that rest on them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from methylens.annotation.segments import SEGMENTS, build_segments

EXONS = [(5000, 5100), (5300, 5400), (5900, 6000)]


def build_segment_lists(strand, exons, coding):
    starts, ends = np.array(exons).T
    row = ("chr1", strand, starts.min(), ends.max(), *coding)
    table = pd.DataFrame([row], columns=["chrom", "strand", "start", "end", "cds_start", "cds_end"])
    segments = build_segments(table, np.zeros(len(exons), int), starts, ends)
    actual = {
        name: segments.get_intervals(name)[["start", "end"]].to_numpy().tolist()
        for name in SEGMENTS
    }
    return {name: list(map(tuple, intervals)) for name, intervals in actual.items() if intervals}


def build_refflat_row(name, strand, exons, coding, gene="GENE"):
    starts, ends = ("".join(f"{edge}," for edge in side) for side in zip(*exons, strict=True))
    return (
        gene,
        name,
        "chr1",
        strand,
        exons[0][0],
        exons[-1][1],
        *coding,
        len(exons),
        starts,
        ends,
    )


def test_forward_strand():
    assert build_segment_lists("+", EXONS, (5320, 5950)) == {
        "TSS1500": [(3500, 4800)],
        "TSS200": [(4800, 5000)],
        "UTR5": [(5000, 5100), (5300, 5320)],
        "CDS": [(5320, 5400), (5900, 5950)],
        "UTR3": [(5950, 6000)],
        "transcript": [(5000, 6000)],
        "exons": EXONS,
        "introns": [(5100, 5300), (5400, 5900)],
        "first_exon": [(5000, 5100)],
        "last_exon": [(5900, 6000)],
        "first_intron": [(5100, 5300)],
        "last_intron": [(5400, 5900)],
    }


def test_reverse_strand():
    actual = build_segment_lists("-", EXONS, (5320, 5950))
    assert actual["TSS200"] == [(6000, 6200)]
    assert actual["TSS1500"] == [(6200, 7500)]
    assert actual["UTR5"] == [(5950, 6000)]
    assert actual["UTR3"] == [(5000, 5100), (5300, 5320)]
    assert actual["first_exon"] == [(5900, 6000)]
    assert actual["first_intron"] == [(5400, 5900)]


@pytest.mark.parametrize("strand", "+-")
def test_a_non_coding_single_exon_has_no_introns_and_no_utrs(strand):
    actual = build_segment_lists(strand, EXONS[:1], (5100, 5100))
    complete = {"transcript", "exons", "first_exon", "last_exon", "single_exon"}
    assert set(actual) == complete | {"TSS200", "TSS1500"}
    assert all(actual[name] == EXONS[:1] for name in complete)


def test_a_promoter_stops_at_the_start_of_its_chromosome():
    actual = build_segment_lists("+", [(100, 200), (300, 400)], (400, 400))
    assert actual["TSS200"] == [(0, 100)]
    assert "TSS1500" not in actual
    assert actual["single_intron"] == [(200, 300)]


def build_reference_segments(strand, exons, coding):
    """Walk along the transcript from its own start."""
    step = 1 if strand == "+" else -1
    walk = list(range(exons[0][0], exons[-1][1]))[::step]
    exonic = [base for base in walk if any(start <= base < end for start, end in exons)]
    actual = {
        "TSS200": [walk[0] - step * back for back in range(1, 201)],
        "TSS1500": [walk[0] - step * back for back in range(201, 1501)],
        "transcript": walk,
    }
    if translated := [index for index, base in enumerate(exonic) if coding[0] <= base < coding[1]]:
        first, last = translated[0], translated[-1] + 1
        actual |= {"UTR5": exonic[:first], "CDS": exonic[first:last], "UTR3": exonic[last:]}
    for name, bases in (("exon", exonic), ("intron", [b for b in walk if b not in exonic])):
        runs = np.split(bases, np.flatnonzero(np.abs(np.diff(bases)) > 1) + 1)
        actual |= {f"{name}s": bases, f"first_{name}": runs[0], f"last_{name}": runs[-1]}
        actual[f"single_{name}"] = bases if len(runs) == 1 else []
    return {name: set(bases) for name, bases in actual.items() if len(bases)}


@given(st.sampled_from("+-"), st.lists(st.integers(1, 9), min_size=2, max_size=12), st.data())
def test_segments_equal_a_walk_along_the_bases(strand, steps, data):
    edges = (2000 + np.cumsum(steps[: len(steps) // 2 * 2])).tolist()
    exons = list(zip(edges[::2], edges[1::2], strict=True))
    exonic = st.sampled_from([base for exon in exons for base in range(*exon)])
    low, high = sorted([data.draw(exonic), data.draw(exonic)])
    coding = (low, high + 1) if data.draw(st.booleans()) else (edges[-1], edges[-1])
    actual = {
        name: {base for interval in intervals for base in range(*interval)}
        for name, intervals in build_segment_lists(strand, exons, coding).items()
    }
    assert actual == build_reference_segments(strand, exons, coding)


def test_methylation_features_by_hand(compute_features):
    transcripts = [
        build_refflat_row("plus", "+", EXONS, (5320, 5950)),
        build_refflat_row("minus", "-", EXONS, (5320, 5950)),
    ]
    # M is -2, 0 and 2 index betas of 0.2, 0.5 and 0.8. Position 5,000 is the last base before 5000.
    probes = {"cg01": (5000, 0.8, 0.2), "cg02": (5001, 0.2, 0.5), "cg03": (5311, 0.8, 0.5)}
    table = compute_features(transcripts, probes)
    plus, minus = table.loc["plus"], table.loc["minus"]
    expected = {
        "TSS200_log_fc": 4,
        "first_exon_log_fc": -2,
        "first_exon_mean_m": -1,
        "first_exon_n_hyper": 0,
        "exons_n_hypo": 1,
        "UTR5_log_fc": 0,
        "gene_log_fc": 4 / 3,
        "transcript_min_hyper_to_5": 10,
        "transcript_min_hyper_to_3": 89,
        "transcript_mean_hypo_to_3": 99,
        "CDS_length": 130,
    }
    assert plus[list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)
    assert plus[["CDS_n_hyper", "CDS_log_fc", "transcript_max_hypo_to_5"]].isna().all()
    assert minus["last_exon_log_fc"] == pytest.approx(-2, abs=1e-5)
    assert minus[["transcript_min_hyper_to_5", "transcript_min_hyper_to_3"]].tolist() == [89, 10]
    assert np.isnan(minus["TSS200_log_fc"])
