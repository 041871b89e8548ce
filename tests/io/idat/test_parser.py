"""The IDAT parser, on valid and on mutated files."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from methylens import InputError
from methylens.io.idat import parser
from methylens.simulation.idat import write_idat

ADDRESSES = 10_000 + 3 * np.arange(200)
MEANS = 300 * np.arange(200)
HEADER_BYTES = 16 + 8 * 10 + 4


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("idat") / "a_Grn.idat"
    write_idat(path, ADDRESSES, MEANS, "9900000001", "R01C01")
    return path.read_bytes()


def test_real_headers_are_read(real_data):
    file = parser.read_idat(real_data / "raw/idat/GSM2905400_Red.idat.gz")
    assert (len(file.addresses), file.barcode, file.position) == (622_399, "200397860098", "R02C01")
    assert (file.bead_counts == 0).sum() == 8
    path = real_data / "formats/illumina/5318317007_A_Grn.idat.gz"
    assert parser.identify_array(parser.read_address_count(path)) == "27K"


def test_unsorted_addresses_keep_their_intensities(tmp_path):
    order = np.random.default_rng(0).permutation(200)
    write_idat(tmp_path / "a.idat", ADDRESSES[order], MEANS[order])
    file = parser.read_idat(tmp_path / "a.idat")
    assert file.addresses.tolist() == ADDRESSES.tolist()
    assert file.means.tolist() == MEANS.tolist()


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.integers(0, HEADER_BYTES - 1),
            st.binary(min_size=1, max_size=8) | st.sampled_from([b"\xff" * 8, b"\xff\xff\xff\x7f"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_a_mutated_header_gives_a_clear_error_or_consistent_arrays(content, tmp_path, mutations):
    mutated = bytearray(content)
    for offset, replacement in mutations:
        mutated[offset : offset + len(replacement)] = replacement
    path = tmp_path / "mutated_Grn.idat"
    path.write_bytes(mutated)
    tracemalloc.start()
    try:
        parser.read_address_count(path)
        file = parser.read_idat(path)
    except InputError as error:
        assert "mutated_Grn.idat" in str(error)
    else:
        assert len(file.addresses) == len(file.means) == len(file.bead_counts) <= len(ADDRESSES)
    finally:
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak_bytes < parser.MAX_FILE_BYTES + 2e6


def test_every_truncation_of_the_intensities_is_refused(content):
    for length in range(len(content) - len("R01C01")):
        with pytest.raises(InputError, match=r"a\.idat is truncated"):
            parser.parse_idat(content[:length], "a.idat")


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        (b"IDAT" + struct.pack("<i", 1) + b"\x9a" * 8, "encrypted"),
        (b"IDAT" + struct.pack("<q", 4), "version 4"),
        (b"<html>", "not an IDAT file"),
    ],
)
def test_other_formats_are_named(content, prefix, expected):
    with pytest.raises(InputError, match=expected):
        parser.parse_idat(prefix + content[len(prefix) :], "a.idat")


def test_compressed_content_is_bounded_and_verified(content, tmp_path, monkeypatch):
    path = tmp_path / "a_Grn.idat.gz"
    path.write_bytes(gzip.compress(content)[:-20])
    with pytest.raises(InputError, match=r"a_Grn\.idat\.gz is truncated"):
        parser.read_idat(path)
    monkeypatch.setattr(parser, "MAX_FILE_BYTES", 1_000)
    path.write_bytes(gzip.compress(content))
    with pytest.raises(InputError, match="the limit for an IDAT file"):
        parser.read_idat(path)
