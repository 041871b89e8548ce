"""`methylens convert` and `methylens.read`."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import methylens
from methylens.io.loading import load_methylation
from methylens.io.sample_sheets import load_sample_sheet


@pytest.fixture
def sheet(betas, write_file):
    table = pd.DataFrame({"plate": list("pqpqpq"), "group": list("aaabbb")}, betas.columns)
    return write_file(table.rename_axis("sample").to_csv(), "sheet.csv")


@pytest.mark.parametrize("extension", ["h5ad", "zarr", "parquet", "tsv", "tsv.gz"])
def test_each_output_reads_back_with_its_samples(
    extension, betas, sheet, write_file, run_command, assert_matrix_equal
):
    source, out = write_file((100 * betas).to_csv()), sheet.with_name(f"out.{extension}")
    status, output = run_command("convert", source, "--samples", sheet, "--out", out)
    assert status == 0
    for line in (
        "Scale: percent, now beta",
        "Probes: 12",
        "Samples: 6",
        "Missing values: 2 (2.78%)",
    ):
        assert line in output
    assert "Sample columns: 'plate', 'group'" in output
    assert_matrix_equal(load_methylation(out), betas)
    described = out if extension in ("h5ad", "zarr") else out.with_name("out.samples.tsv")
    pd.testing.assert_frame_equal(
        load_sample_sheet(described).astype("str"), load_sample_sheet(sheet), check_like=True
    )


def test_anndata_reads_what_is_written(betas, write_file, run_command, tmp_path):
    source = write_file(betas.rename(lambda name: f"{name}_TC21").to_csv())
    for name, read in (("out.h5ad", anndata.read_h5ad), ("out.zarr", anndata.read_zarr)):
        run_command("convert", source, "--out", tmp_path / name)
        data = read(tmp_path / name)
        np.testing.assert_allclose(data.to_df().T.loc[betas.index, betas.columns], betas, 1e-6)
        assert data.uns["methylens"]["platform"] == load_methylation(data).platform == "EPICv2"


@pytest.mark.parametrize("right", ["out.tsv", "out.samples.tsv"])
def test_no_file_is_replaced_unasked(right, betas, sheet, write_file, run_command, tmp_path):
    arguments = (
        "convert",
        write_file(betas.to_csv()),
        "--samples",
        sheet,
        "--out",
        tmp_path / "out.tsv",
    )
    path, before = write_file("mine", right), sorted(tmp_path.iterdir())
    status, output = run_command(*arguments)
    assert (status, path.read_text(), sorted(tmp_path.iterdir())) == (2, "mine", before)
    assert "--overwrite" in output
    assert run_command(*arguments, "--overwrite")[0] == 0
    assert path.read_text() != "mine"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "out.doc"], "does not select a format"),
        (["--scale", "betas"], "Did you mean 'beta'"),
        (["--data", "expression"], "given as expression"),
        (["--keep", "group"], "Give --batch too"),
        (["--batch", "plate"], "Give a sample sheet"),
        (["--normalise-ratios"], "not log ratios"),
        (["--min-coverage", "0"], "--min-coverage must be >= 1"),
    ],
)
def test_bad_options_write_nothing(
    options, cause, betas, write_file, run_command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    source = write_file(betas.to_csv())
    out = [] if "--out" in options else ["--out", "out.tsv"]
    status, output = run_command("convert", source, *out, *options)
    assert (status, list(tmp_path.iterdir())) == (2, [source])
    assert cause in output


def test_filters(betas, write_file, run_command, tmp_path):
    manifest = pd.DataFrame({"CHR": ["X"] + ["1"] * 11, "MAPINFO": 1000, "gene": "A"}, betas.index)
    status, _ = run_command(
        *("convert", write_file(betas.to_csv()), "--out", tmp_path / "out.tsv", "--max-missing", 0),
        *("--mask", write_file(betas.index[1], "mask.txt")),
        *("--drop-sex", "--annotation", write_file(manifest.to_csv(), "manifest.csv")),
    )
    probes = load_methylation(tmp_path / "out.tsv").feature_names
    assert (status, list(probes)) == (0, list(betas.index.delete([0, 1, 2, 5])))


@pytest.mark.parametrize("counts", [False, True])
def test_batch_removal_is_the_functions(
    counts, betas, sheet, write_file, run_command, assert_matrix_equal, tmp_path
):
    original = (
        (900 * betas).round().set_axis([f"ZNF{index}" for index in range(12)]) if counts else betas
    )
    options = ("--samples", sheet, "--batch", "plate", "--keep", "group")
    run_command(
        "convert", write_file(original.to_csv()), *options, "--out", tmp_path / "out.parquet"
    )
    logs = np.log2(original + 1) if counts else original
    expected = methylens.remove_batch(logs, samples=sheet, batch="plate", keep="group")
    actual = pd.read_parquet(tmp_path / "out.parquet").loc[expected.index, expected.columns]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_ratios_are_normalised_and_not_taken_for_m_values(betas, write_file, run_command, tmp_path):
    ratios = 6 * betas - 3
    run_command(
        "convert",
        write_file(ratios.to_csv()),
        "--normalise-ratios",
        "--out",
        tmp_path / "o.parquet",
    )
    expected = methylens.normalise_ratios(ratios)
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "o.parquet"), expected, atol=1e-5)


def test_formulas_stay_text_and_come_back(
    betas, write_file, run_command, assert_matrix_equal, tmp_path
):
    betas = betas.rename(columns={"S2": "=1+1", "S3": "<script>"})
    run_command("convert", write_file(betas.to_csv()), "--out", tmp_path / "out.tsv")
    assert "\t'=1+1\t" in (tmp_path / "out.tsv").read_text("utf-8")
    assert_matrix_equal(load_methylation(tmp_path / "out.tsv"), betas)


def test_read_gives_anndata_of_its_own(betas, sheet):
    original = betas.astype(np.float32).T.copy().T.copy()
    data = methylens.read(original)
    assert (data.shape, data.X.dtype) == ((6, 12), np.float32)
    assert not np.shares_memory(data.X, original.to_numpy())
    assert data.uns["methylens"]["source_scale"] == "beta"
    assert methylens.read(original, samples=sheet).obs.loc["T5", "group"] == "b"


def test_counts_are_not_joined_to_betas(betas):
    counts = pd.DataFrame({"A": [100, 2000]}, ["TP53", "EGFR"])
    assert methylens.read(counts).X.tolist() == [[100, 2000]]
    with pytest.raises(methylens.InputError, match="different scales"):
        methylens.read(betas, counts)


@pytest.mark.parametrize("out", ["cohort.parquet", "betas.tsv", "link.tsv", "mask.tsv"])
def test_overwrite_never_replaces_an_input(out, betas, sheet, write_file, run_command, tmp_path):
    source, mask = write_file(betas.to_csv(), "betas.tsv"), write_file(betas.index[0], "mask.tsv")
    sheet = sheet.rename(tmp_path / "cohort.samples.tsv")
    (tmp_path / "link.tsv").symlink_to(source)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    options = ("--samples", sheet, "--mask", mask, "--out", tmp_path / out, "--overwrite")
    status, output = run_command("convert", source, *options)
    assert (status, {path: path.read_bytes() for path in tmp_path.iterdir()}) == (2, before)
    assert "would replace the input" in output


def test_several_inputs_are_joined(betas, write_file, run_command):
    halves = [write_file(betas.iloc[:, i::2].to_csv(), f"{i}/betas.csv") for i in range(2)]
    status, output = run_command("convert", *halves)
    assert status == 0
    assert "Samples: 6" in output
    assert "1/betas.csv" in output


def test_idat_files_name_the_idat_command(write_file, run_command, tmp_path):
    paths = [write_file(b"IDAT\3\0\0\0", f"raw/1_R01C01_{c}.idat") for c in ("Grn", "Red")]
    write_file("name\n1_R01C01\n", "raw/targets.csv")
    archive = shutil.make_archive(tmp_path / "GSE1_RAW", "tar", tmp_path / "raw")
    for source in (paths[0], paths[0].parent, archive):
        status, output = run_command("convert", source)
        assert status == 2
        assert "methylens idat" in output
