"""AnnData in memory and on disk: layers, lazy objects, absent chunks and failed writes."""

import resource
import shutil
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from released.cases import ROOT

import methylens
from methylens import InputError
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import load_sample_sheet
from methylens.results.matrix_writer import save_matrix

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def iterate_forms(data, directory):
    data.write_h5ad(directory / "data.h5ad")
    data.write_zarr(directory / "data.zarr")
    yield from (data, directory / "data.h5ad", directory / "data.zarr")
    yield anndata.read_h5ad(directory / "data.h5ad", backed="r")
    yield anndata.experimental.read_lazy(directory / "data.zarr")


def test_a_layer_is_selected_in_every_form(betas, tmp_path, assert_matrix_equal):
    data = anndata.AnnData(betas.T / 2, layers={"beta": betas.T})
    data.obs["group"] = list("aaabbb")
    for source in iterate_forms(data, tmp_path):
        assert_matrix_equal(load_methylation(source), betas / 2)
        assert_matrix_equal(load_methylation(source, layer="beta"), betas)
        assert list(load_sample_sheet(source)["group"]) == list("aaabbb")
        with pytest.raises(InputError, match=r"`layer` must be one of .*'beta'.*got 'm'"):
            load_methylation(source, layer="m")


@pytest.mark.parametrize("layers", [["beta"], ["beta", "p"]])
def test_without_x_only_a_single_layer_is_implied(layers, betas, tmp_path, assert_matrix_equal):
    data = anndata.AnnData(
        None, betas.T[[]], betas[[]], layers=dict.fromkeys(layers, betas.T.values)
    )
    for source in iterate_forms(data, tmp_path):
        if len(layers) == 1:
            assert_matrix_equal(load_methylation(source), betas)
        else:
            with pytest.raises(InputError, match=r"'beta', 'p'\); it has no X"):
                load_methylation(source)


def test_a_layer_is_refused_for_other_formats(betas, write_file):
    for source in (betas, write_file(betas.to_csv())):
        with pytest.raises(InputError, match="`layer` applies to AnnData and R files"):
            methylens.read(source, layer="beta")


@pytest.mark.parametrize("chunk", ["X/0.0", "X/0.1", "obs/group/codes/0"])
def test_our_store_without_a_chunk_is_refused(chunk, betas, tmp_path, monkeypatch, get_event_items):
    monkeypatch.setattr("methylens.io.formats.store_writer.CHUNK_FEATURES", 6)
    betas[6:] = np.nan  # A chunk of missing values is no missing chunk.
    data = anndata.AnnData(betas.T, pd.DataFrame({"group": list("aaabbb")}, betas.columns))
    save_matrix(load_methylation(data), tmp_path / "store.zarr")
    assert load_methylation(tmp_path / "store.zarr").shape == (12, 6)
    assert get_event_items("absent chunks") is None
    (tmp_path / "store.zarr" / chunk).unlink()
    with pytest.raises(InputError, match=r"not a complete AnnData.*are missing"):
        load_methylation(tmp_path / "store.zarr")


def test_an_absent_chunk_is_never_read_as_betas_of_zero(betas, tmp_path):
    anndata.AnnData(betas.T).write_zarr(path := tmp_path / "other.zarr")
    values = betas.T.to_numpy().copy()
    values[:3] = 0  # Zarr does not write this chunk.
    zarr.create_array(path, name="X", data=values, chunks=(3, 12), overwrite=True)
    with pytest.raises(InputError, match="chunks are missing"):
        load_methylation(path)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [1_000, 700_000])
def test_a_full_disk_during_h5ad_output_is_one_error(limit, tmp_path):
    values = np.random.default_rng(0).random((10_000, 8))
    table = pd.DataFrame(values, [f"cg{index:08}" for index in range(10_000)], list("abcdefgh"))
    table.to_parquet(tmp_path / "betas.parquet")
    process = subprocess.run(
        [sys.executable, "-m", "methylens", "convert", "betas.parquet", "--out", "out.h5ad"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2
    assert "Could not write out.h5ad" in process.stderr
    assert "Traceback" not in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["betas.parquet"]


def test_a_sparse_store_without_a_chunk_is_refused(betas, tmp_path):
    data = anndata.AnnData(betas.T)
    data.X = scipy.sparse.csr_matrix(data.X)
    data.write_zarr(path := tmp_path / "sparse.zarr")
    assert load_methylation(path).shape == betas.shape
    next(file for file in (path / "X/data").rglob("0") if file.is_file()).unlink()
    with pytest.raises(InputError, match="chunks are missing"):
        load_methylation(path)


@pytest.mark.parametrize("is_joined", [False, True])
def test_a_store_of_the_first_release_without_a_chunk(is_joined, tmp_path, get_event_items):
    path = shutil.copytree(ROOT / "stored/compendium.zarr", tmp_path / "old.zarr")
    (path / "X/1.0").unlink()
    if is_joined:
        record = {"format": 1, "notes": ["warning a: 5 of 9 rows are in every file"]}
        anndata.io.write_elem(zarr.open_group(path / "uns"), "methylens", record)
        load_methylation(path)
        assert get_event_items("absent chunks") is not None
    else:
        with pytest.raises(InputError, match="chunks are missing"):
            load_methylation(path)
