"""ARFF, R files and AnnData."""

import re
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracles import run_r

from methylens import InputError
from methylens.io.formats.store_writer import write_store
from methylens.io.formats.stores import open_store
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import load_sample_sheet

ARFF = """% Simulated.
@RELATION 'two probes'
@attribute ID string
@attribute cg00000029 numeric
@ATTRIBUTE 'cg00000108' REAL
@attribute class {0, 'grade, high'}
@data
"""


@pytest.mark.parametrize(
    "rows",
    [
        "'it\\'s',0,?,0\n% A remark.\n\"B\", 0.5, 0.25, 'grade, high', {2}\n",
        "{0 'it\\'s', 2 ?}\n{0 B, 1 0.5, 2 0.25, 3 'grade, high'}",
    ],
)
def test_arff(rows, write_file, assert_matrix_equal):
    matrix = load_methylation(write_file(ARFF + rows))
    assert_matrix_equal(
        matrix, pd.DataFrame({"it's": [0, None], "B": [0.5, 0.25]}, ["cg00000029", "cg00000108"])
    )
    assert list(matrix.samples["class"]) == ["0", "grade, high"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,0.1,high,0", "line 8, attribute 'cg00000108' holds 'high'"),
        ("A,0.1", "2 values for 4 attributes"),
        ("{0 A, 9 1}", "not a complete sparse row"),
        ("", "no rows"),
    ],
)
def test_damaged_arff(rows, cause, write_file):
    with pytest.raises(InputError, match=cause):
        load_methylation(write_file(ARFF + rows))


def test_files_that_r_writes(betas, tmp_path, assert_matrix_equal):
    betas = betas.rename(columns={"Müller_1": "S1"})
    betas.to_csv(tmp_path / "original.csv")
    script = """
        d <- read.csv('original.csv', row.names = 1, check.names = FALSE); m <- as.matrix(d)
        saveRDS(m, 'matrix.rds'); saveRDS(d, 'frame.rds', compress = 'xz')
        save(m, file = 'm.RData'); h <- m / 2; l <- list(h = h); save(m, h, l, file = 'all.RData')
        f <- function(x) x; pd <- data.frame(id = 'S1', g = 'a'); save(f, m, pd, file = 'w.RData')
        saveRDS(t(m), 'transposed.rds'); write.table(m, 'table.txt'); write.csv2(m, 'german.csv')
        saveRDS(unname(m), 'bare'); saveRDS(list(a = m, b = m), 'list'); saveRDS(mean, 'function')
        saveRDS(setClass('Set', list(x = 'matrix'))(x = m), 'object')
        saveRDS(data.frame(id = c('a', 'b'), group = factor(c('x', NA)), age = c(NA, 7L)), 'sheet')
    """
    run_r(script.strip(), package="methods", cwd=tmp_path)
    for name in ("matrix.rds", "frame.rds", "m.RData", "transposed.rds", "table.txt", "german.csv"):
        assert_matrix_equal(load_methylation(tmp_path / name), betas)
    (tmp_path / "cut").write_bytes((tmp_path / "matrix.rds").read_bytes()[:-40])
    for name in ("bare", "function", "object", "cut"):
        with pytest.raises(InputError, match=r"dimnames|saveRDS|truncated"):
            load_methylation(tmp_path / name)
    for name, layer, divisor in (("list", "a", 1), ("all.RData", "m", 1), ("all.RData", "l$h", 2)):
        assert_matrix_equal(load_methylation(tmp_path / name, layer=layer), betas / divisor)
        with pytest.raises(InputError, match=f"`layer` must name one of .*{re.escape(layer)}"):
            load_methylation(tmp_path / name)
    assert_matrix_equal(load_methylation(tmp_path / "w.RData", layer="m"), betas)
    assert load_sample_sheet(tmp_path / "w.RData")["g"].to_dict() == {"S1": "a"}
    sheet = load_sample_sheet(tmp_path / "sheet")
    assert sheet["group"].dtype == "category"
    sheet = sheet.astype("str").fillna("")
    assert sheet.to_dict("index") == {
        "a": {"group": "x", "age": ""},
        "b": {"group": "", "age": "7"},
    }


@pytest.mark.filterwarnings("ignore")
def test_anndata_in_memory_and_on_disk(betas, tmp_path, assert_matrix_equal):
    betas = betas.fillna(0)
    data = anndata.AnnData(betas.T)
    data.obs["group"] = list("aaabbb")
    sparse = anndata.AnnData(scipy.sparse.csr_matrix(data.X), data.obs, data.var)
    data.write_zarr(tmp_path / "dense.zarr")
    sparse.write_h5ad(tmp_path / "sparse.h5ad")
    compressed = shutil.make_archive(tmp_path / "compressed", "zip", tmp_path, "dense.zarr")
    for source in (
        data,
        data.T,
        sparse,
        tmp_path / "dense.zarr",
        tmp_path / "sparse.h5ad",
        compressed,
    ):
        matrix = load_methylation(source)
        assert_matrix_equal(matrix, betas)
        assert list(matrix.samples["group"]) == list("aaabbb")
    assert list(load_sample_sheet(tmp_path / "sparse.h5ad")["group"]) == list("aaabbb")


@pytest.mark.parametrize("name", ["store.h5ad", "store.zarr"])
def test_stores_are_written_and_read_by_blocks(name, betas, tmp_path, monkeypatch):
    with write_store(tmp_path / name, betas[[]]) as writer:
        for part in (betas.T[:4], betas.T[4:]):
            writer.append(part.to_numpy(), part[[]])
    with open_store(tmp_path / name) as store:
        blocks = [block.values for block in store.iterate_blocks(5)]
    np.testing.assert_array_equal(np.hstack(blocks), betas.to_numpy(np.float32))
    monkeypatch.setattr("methylens.io.formats.stores.STORE_FORMAT", 0)
    with pytest.raises(InputError, match="newer methylens"):
        load_methylation(tmp_path / name)


def test_truncated_binary_files_are_refused(betas, tmp_path, write_file):
    anndata.AnnData(betas.T).write_h5ad(tmp_path / "whole.h5ad")
    for content in ((tmp_path / "whole.h5ad").read_bytes(), betas.to_parquet()):
        with pytest.raises(InputError, match=r"not a complete AnnData|truncated"):
            load_methylation(write_file(content[: len(content) // 2]))
