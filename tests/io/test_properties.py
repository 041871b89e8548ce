"""Round trips of random matrices, damage at random places, and the limits on size."""

import contextlib
import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from methylens import InputError
from methylens.io.loading import load_matrix, load_methylation
from methylens.io.sample_sheets import load_sample_sheet
from methylens.io.text.columns import TEXT
from methylens.io.text.scanner import scan_lines
from methylens.results.matrix_writer import save_matrix

SAMPLE_NAMES = st.from_regex(r"[A-Zé][0-9]([ ,;._'\"#-]?[a-z0-9ü]){0,3}", fullmatch=True)


@st.composite
def draw_matrix(draw):
    samples = draw(st.lists(SAMPLE_NAMES, min_size=1, max_size=6, unique=True))
    numbers = draw(st.lists(st.integers(0, 10**8 - 1), min_size=1, max_size=9, unique=True))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    values = random.random((len(numbers), len(samples))).round(draw(st.integers(0, 17)))
    values[1:][random.random(values[1:].shape) < draw(st.sampled_from([0, 0.3, 0.9]))] = np.nan
    corner = draw(st.sampled_from(["", "probe", "ID_REF", "CpG site"]))
    return pd.DataFrame(values, pd.Index([f"cg{n:08}" for n in numbers], name=corner), samples)


@settings(max_examples=150)
@given(
    table=draw_matrix(),
    marks=st.sampled_from(["\t.", ",.", ";.", ";,", "\t,"]),
    missing=st.sampled_from(["", "NA", "NaN", "null", "#N/A"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([0, 1, 2]),
    title=st.sampled_from(["", "Beta values\n\n", "# Exported today, by hand\n"]),
    transposed=st.booleans(),
    compressed=st.booleans(),
)
def test_text_in_any_layout_reads_back(
    table,
    marks,
    missing,
    end,
    encoding,
    quoting,
    title,
    transposed,
    compressed,
    write_file,
    assert_matrix_equal,
):
    text = title + (table.T if transposed else table).to_csv(
        sep=marks[0], decimal=marks[1], na_rep=missing, quoting=quoting
    )
    content = text.replace("\n", end).encode(encoding)
    assert_matrix_equal(
        load_methylation(write_file(gzip.compress(content) if compressed else content)), table
    )


@given(draw_matrix(), st.sampled_from(["h5ad", "zarr", "parquet", "tsv", "tsv.gz", "xlsx"]))
def test_every_stored_format_reads_back(assert_matrix_equal, table, extension):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"matrix.{extension}")
        if extension == "xlsx":
            table.to_excel(path)
        else:
            save_matrix(load_methylation(table), path)
        assert_matrix_equal(load_methylation(path), table)


@settings(max_examples=300)
@given(
    st.lists(
        st.from_regex(r"-?[0-9]{0,22}(\.[0-9]{0,22})?([eE][-+]?[0-9]{1,2})?", fullmatch=True),
        min_size=2,
        max_size=4,
    )
)
def test_the_fast_pass_agrees_with_python_or_leaves_the_line(cells):
    data = np.frombuffer(("\t".join(["name", *cells]) + "\n").encode(), np.uint8)
    values, slots = np.empty((1, len(cells)), np.float32), np.arange(TEXT, len(cells))
    text, irregular = np.empty(len(data), np.uint8), np.empty((1, 3), np.int64)
    _, _, irregular_count = scan_lines(
        data, ord("\t"), ord("."), slots, slots < -1, values, text, irregular
    )
    if not irregular_count:
        with np.errstate(over="ignore"):
            expected = np.array([float(cell or "nan") for cell in cells], np.float32)
        np.testing.assert_allclose(values[0], expected, rtol=2e-7)


@settings(max_examples=80)
@given(table=draw_matrix(), data=st.data())
def test_damage_anywhere_is_read_or_refused_without_a_crash(table, data, write_file):
    content = table.to_csv().encode()
    index = data.draw(st.integers(0, len(content)))
    insert = data.draw(st.sampled_from([b"", b'"', b"\n", b",", b"\t", b"#", b"\xff", b"[x]\n"]))
    path = write_file(content[:index] + insert + content[index + data.draw(st.integers(0, 40)) :])
    with contextlib.suppress(InputError):
        assert load_matrix(path, "data").values.size
    with contextlib.suppress(InputError):
        assert load_sample_sheet(path).index.is_unique


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("UNCHECKED_BYTES", 1000, "decompresses to more than 500 times"),
        ("MAX_STREAM_BYTES", 1000, "the limit for such a file"),
        ("MAX_LINE_BYTES", 5, "has a line of over"),
    ],
)
def test_past_a_limit_comes_a_refusal(limit, value, cause, write_file, monkeypatch):
    monkeypatch.setattr(f"methylens.io.files.{limit}", value)
    with pytest.raises(InputError, match=cause):
        load_methylation(write_file(gzip.compress(b"id,S\n" + b"0" * 3_000_000)))


def test_a_matrix_beyond_memory_is_refused_early(betas, write_file, monkeypatch):
    monkeypatch.setenv("METHYLENS_MEMORY_GB", "0.001")
    monkeypatch.setattr("methylens.io.formats.delimited._MEMORY_CHECK_BYTES", 16)
    for content in (betas.to_csv(), betas.to_parquet()):
        with pytest.raises(InputError, match="GB of memory"):
            load_methylation(write_file(content))
