"""A batch correction stays with the values in every format."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import methylens
from methylens.io.loading import load_methylation
from methylens.results.matrix_writer import EXTENSIONS, save_matrix

RECORD = ({"batch": "plate", "batches": {"a": "1", "é\t": "2"}, "keep": {"group": {"a": "x"}}},)
BETAS = pd.DataFrame([[0.1, 0.2], [0.8, 0.9]], ["cg00000029", "cg00000108"], ["a", "b"])


@pytest.fixture
def corrected():
    return replace(load_methylation(BETAS), batch_corrections=RECORD)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_format_keeps_the_record(extension, corrected, tmp_path):
    (path,) = save_matrix(corrected, tmp_path / f"out{extension}")
    matrix = load_methylation(path)
    assert matrix.batch_corrections == RECORD
    np.testing.assert_array_equal(matrix.values, corrected.values)
    assert load_methylation(methylens.read(path)).batch_corrections == RECORD


def test_text_stays_an_ordinary_table_and_keeps_the_record_when_saved_again(corrected, tmp_path):
    (path,) = save_matrix(corrected, tmp_path / "out.tsv")
    table = pd.read_csv(path, sep="\t", index_col=0)
    pd.testing.assert_frame_equal(table, BETAS, check_names=False)
    table.to_csv(tmp_path / "again.csv")
    for source in (table, tmp_path / "again.csv", corrected.to_frame().iloc[:1]):
        assert load_methylation(source).batch_corrections == RECORD
    path.write_text(path.read_text().replace("corrected.78", "corrected.00"))
    with pytest.raises(methylens.InputError, match="was batch-corrected"):
        load_methylation(path)


def test_joined_sources_keep_their_records(corrected):
    joined = load_methylation([BETAS.add_prefix("other"), corrected.to_frame()])
    assert joined.batch_corrections == RECORD
    assert load_methylation(BETAS).batch_corrections == ()
