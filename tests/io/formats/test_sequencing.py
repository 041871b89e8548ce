"""Variants of the sequencing formats: contexts, metrics and coordinates."""

import numpy as np
import pandas as pd
import pytest

from methylens import InputError
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import join_sample_metadata

STARTS = np.arange(6) * 40 + 10469
EXPECTED = pd.DataFrame({"S1": np.arange(6) / 6}, [f"chr1:{start}" for start in STARTS])
TRACK = 'track type="bedGraph" description="S1 {}"\n'


def format_calls(line, start_offset=0, end_offset=0):
    """Format six CpGs with 0 to 5 of 6 reads methylated."""
    with np.errstate(divide="ignore"):
        logits = np.log(np.arange(6) / (6 - np.arange(6)))
    return "".join(
        line.replace(" ", "\t").format(
            start=start + start_offset,
            end=start + end_offset,
            m=m,
            u=6 - m,
            percent=100 * m / 6,
            fraction=m / 6,
            logit=logits[m],
        )
        + "\n"
        for m, start in enumerate(STARTS)
    )


COVERAGE = "chr1 {start} {end} {percent} {m} {u}"
MERGED = "chr1 {start} {end} {percent:.6f} {m} {u}"
MODKIT = "chr1 {start} {end} CODE 6 + {start} {end} 255,0,0 6 {percent:.2f} {m} {u} 0 0 0 0 0"
VARIANTS = {
    "merged": format_calls(MERGED, 0, 1),
    "merged, 0-based": format_calls(MERGED, -1, 1),
    "0-based": format_calls(COVERAGE, -1, 0),
    "extra columns": format_calls(COVERAGE + " TP53 0.5"),
    "context column": format_calls(COVERAGE + " CpG") + format_calls(COVERAGE + " CHH", 3, 3),
    "report with flanks": format_calls("chr1 {start} + {m} {u} CG CGC CGCA CGCAT TACGCA"),
    "logit": TRACK.format("CpG logit transformed methylation fractions")
    + format_calls("chr1 {start} {end} {logit:f}", -1, 0),
    "fraction": TRACK.format("CpG merged methylation fractions")
    + format_calls("chr1 {start} {end} {fraction:f}", -1, 1),
    "motifs": format_calls(MODKIT.replace("CODE", "m,HCG,1"), -1, 0)
    + format_calls(MODKIT.replace("CODE", "m,CHH,0"), 4, 5),
    "dotted": "site\tS1\n" + format_calls("chr1.{start}.{end} {percent}"),
    "no prefix": "site\tS1\n" + format_calls("1:{start} {fraction}"),
    "table with exponents": "chr\tpos\tS1\n" + format_calls("chr1 {start:e} {fraction}"),
    "table with thousands": "chr\tpos\tS1\n" + format_calls("chr1 {start:,} {fraction}"),
    "table with contexts": "chr\tpos\tcontext\tS1\n"
    + format_calls("chr1 {start} CG {fraction}")
    + format_calls("chr1 {start} CHG {fraction}", 3),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["S1.cov", "S1.CpG_report.merged_CpG_evidence.cov"])
def test_one_cpg_has_one_name_under_any_file_name(variant, name, write_file, assert_matrix_equal):
    matrix = load_methylation(write_file(VARIANTS[variant], name))
    assert_matrix_equal(matrix, EXPECTED)
    assert (matrix.platform, list(matrix.features["position"])) == ("bisulfite", list(STARTS))


def test_adjacent_calls_are_not_merged_cpgs(write_file):
    text = "chr1\t99\t100\t50.000000\t1\t1\nchr1\t100\t101\t50.000000\t1\t1\n"
    assert list(load_methylation(write_file(text)).feature_names) == ["chr1:100", "chr1:101"]


@pytest.mark.parametrize(
    ("description", "cause"),
    [("CpG methylation counts", "coverage"), ("CHH methylation fractions", "not in CpG context")],
)
def test_a_track_of_something_else_is_refused(description, cause, write_file):
    with pytest.raises(InputError, match=cause):
        load_methylation(
            write_file(TRACK.format(description) + format_calls("chr1 {start} {end} {m}"))
        )


def test_only_cpg_files_in_a_directory_are_samples(write_file, assert_matrix_equal):
    for context in ("CpG", "CHG", "CHH"):
        text = TRACK.format(f"{context} methylation levels") + format_calls(COVERAGE, -1, 0)
        path = write_file(text, f"calls/S1_{context}.bedGraph")
    matrix = load_methylation(path.parent)
    assert_matrix_equal(matrix, EXPECTED)
    sheet = pd.DataFrame({"sample": ["S1_CpG"], "group": ["a"]})
    assert list(join_sample_metadata(matrix, sheet).samples["group"]) == ["a"]


def test_a_first_row_of_positions_is_never_a_header(write_file):
    with pytest.raises(InputError, match="no header"):
        load_methylation(write_file(format_calls("chr1 {start} + CGA {m} 6 1")))


def test_an_invalid_position_is_named(write_file):
    with pytest.raises(InputError, match="row 2 of the table has the position 'NA'"):
        load_methylation(write_file("chr,pos,S1\nchr1,100,0.5\nchr1,NA,0.2\n"))
