"""`idat` on simulated files: planted faults, the ways to give inputs, and refusals."""

import gzip
import shutil
import tarfile

import anndata
import numpy as np
import pandas as pd
import pytest
from clusters import start_cluster

import methylens
from methylens.io.idat.parser import read_idat
from methylens.simulation.idat import write_idat

FLAG_BY_FAULT = {
    "swapped": {"group_mismatch", "donor_mismatch"},
    "duplicate": {"duplicate", "unexpected_donor_match"},
    "failed": {"failed"},
    "bisulfite conversion": {"control"},
    "wrong sex": {"sex_mismatch"},
}
CHECKS = {"group": "tissue", "patient": "patient"}


@pytest.fixture(scope="module")
def result(paths):
    tables = {name: paths[name] for name in ("samples", "manifest", "design_mask")}
    return methylens.process_idats(paths["idat"], **tables, **CHECKS)


@pytest.fixture
def directory(paths, tmp_path):
    """A copy of two arrays, under the prefixes a and b."""
    directory = tmp_path / "arrays"
    directory.mkdir()
    names = ("a_Grn", "a_Red", "b_Grn", "b_Red")
    for name, path in zip(names, sorted(paths["idat"].iterdir()), strict=False):
        shutil.copy(path, directory / f"{name}.idat")
    return directory


def test_planted_faults_are_flagged_and_no_others(study, result):
    flags = result.flags.groupby("sample")["flag"].agg(set)
    assert set(flags.index) == set(study.truth["sample"])
    for sample, fault in study.truth.itertuples(index=False):
        assert FLAG_BY_FAULT[fault] <= flags[sample]
    assert not result.confounded_columns


def test_only_the_failed_array_has_no_betas(study, result, paths):
    faults = study.truth.set_index("fault")["sample"]
    assert set(study.samples.index) - set(result.betas.obs_names) == {faults["failed"]}
    betas = result.betas.to_df().T
    assert (betas - study.methylation).abs().stack().mean() < 0.03
    assert betas.loc[paths["design_mask"].read_text().split()[1:]].isna().all(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_a_study_without_faults_has_no_flags(seed, tmp_path):
    paths = methylens.simulate("idat", genes=150, faults=False, seed=seed).save(tmp_path / "in")
    result = methylens.process_idats(paths["samples"], manifest=paths["manifest"], **CHECKS)
    assert result.flags.empty
    assert result.samples["donor"].nunique() == 16


@pytest.mark.slow
def test_the_command_writes_betas_that_other_commands_read(run_command, paths, result, tmp_path):
    status, output = run_command(
        *("idat", paths["idat"], "--samples", paths["samples"], "--manifest", paths["manifest"]),
        *("--design-mask", paths["design_mask"], "--out", tmp_path / "out"),
    )
    assert status == 0, output
    stored = anndata.read_h5ad(tmp_path / "out/betas.h5ad")
    np.testing.assert_array_equal(stored.X, result.betas.X)
    np.testing.assert_array_equal(stored.layers["detection_p"], result.betas.layers["detection_p"])
    assert (tmp_path / "out/figures/controls.svg").exists()
    checked = methylens.check_sample_quality(tmp_path / "out/betas.h5ad", **CHECKS)
    assert {"group_mismatch", "donor_mismatch", "duplicate"} <= set(checked.flags["flag"])
    np.testing.assert_array_equal(methylens.rerun_analysis(tmp_path / "out").betas.X, stored.X)


def test_a_geo_archive_matches_a_sheet_of_accessions(paths, result, tmp_path):
    samples = result.samples.set_index("sample").loc[result.betas.obs_names[:3]]
    with tarfile.open(tmp_path / "GSE1_RAW.tar", "w") as archive:
        for number, prefix in enumerate(samples["idat"]):
            for path in paths["idat"].glob(f"{prefix}_*"):
                member = tmp_path / f"GSM{number}_{path.name}.gz"
                member.write_bytes(gzip.compress(path.read_bytes(), 1))
                archive.add(member, member.name)
    tables = {name: paths[name] for name in ("manifest", "design_mask")}
    sheet = pd.DataFrame({"geo_accession": ["GSM2", "GSM0", "GSM1"], "age": [3, 1, 2]})
    actual = methylens.process_idats(tmp_path / "GSE1_RAW.tar", samples=sheet, **tables)
    assert actual.betas.obs["age"].to_dict() == {"GSM0": 1, "GSM1": 2, "GSM2": 3}
    np.testing.assert_array_equal(actual.betas.X, result.betas.X[:3])
    assert not any(".idat" in item["path"] for item in actual.run.inputs)


def test_an_illumina_sheet_selects_and_names_the_arrays(study, paths, result, tmp_path):
    rows = study.samples.iloc[:2].rename_axis("Sample_Name").to_csv()
    absent = "absent,normal,p,F,9900000099,R01C01\n"
    (tmp_path / "sheet.csv").write_text(f"[Header]\nDate,today\n\n[Data]\n{rows}{absent}")
    shutil.copytree(paths["idat"], tmp_path / "9900000001")
    tables = {name: paths[name] for name in ("manifest", "design_mask")}
    actual = methylens.process_idats(tmp_path / "sheet.csv", **tables)
    assert actual.betas.obs_names.tolist() == study.samples.index[:2].tolist()
    np.testing.assert_array_equal(actual.betas.X, result.betas.X[:2])
    assert [e.items for e in actual.run.notes if e.action == "warning"] == [("absent",)]


def test_a_sheet_with_a_repeated_array_or_rounded_barcodes_is_refused(study, paths):
    repeated = study.samples.iloc[[0, 0, 1]].set_axis(["first", "second", "third"])
    rounded = study.samples.assign(Sentrix_ID="9.9E+09")
    for sheet, message in ((repeated, "'first', 'second' repeat"), (rounded, "was rounded")):
        with pytest.raises(methylens.InputError, match=message):
            methylens.process_idats(paths["idat"], samples=sheet, manifest=paths["manifest"])


@pytest.mark.slow
def test_a_cluster_gives_the_same_betas(paths, result, tmp_path):
    tables = {name: paths[name] for name in ("samples", "manifest", "design_mask")}
    with start_cluster(tmp_path, 1) as cluster:
        actual = methylens.process_idats(
            paths["idat"], scheduler=cluster.client, **tables, **CHECKS
        )
    np.testing.assert_array_equal(actual.betas.X, result.betas.X)
    pd.testing.assert_frame_equal(actual.samples, result.samples)


def remove_channel(directory):
    (directory / "a_Red.idat").unlink()


def truncate_file(directory):
    (directory / "b_Red.idat").write_bytes((directory / "b_Red.idat").read_bytes()[:5000])


def mix_arrays(directory):
    shutil.copy(directory / "b_Red.idat", directory / "a_Red.idat")


def repeat_channel(directory):
    shutil.copy(directory / "a_Grn.idat", directory / "a_Red.idat")


def exchange_channels(directory):
    green, red = directory / "b_Grn.idat", directory / "b_Red.idat"
    contents = green.read_bytes(), red.read_bytes()
    red.write_bytes(contents[0]), green.write_bytes(contents[1])


def shift_addresses(directory):
    for path in directory.glob("b_*"):
        file = read_idat(path)
        write_idat(path, file.addresses[1:] + 5_000_000, file.means[1:])


def omit_channel_name(directory):
    shutil.copy(directory / "a_Grn.idat", directory / "c.idat")


def blank_every_array(directory):
    for path in directory.iterdir():
        addresses = read_idat(path).addresses
        write_idat(path, addresses, np.zeros(len(addresses)))


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (remove_channel, "a_Red.idat is missing"),
        (truncate_file, "b_Red.idat is truncated"),
        (mix_arrays, "a_Grn.idat and a_Red.idat are from different arrays"),
        (repeat_channel, "a_Grn.idat and a_Red.idat hold the same channel"),
        (exchange_channels, "b_Grn.idat and b_Red.idat have their channels exchanged"),
        (shift_addresses, "manifest.csv is the wrong manifest for b_Grn.idat"),
        (omit_channel_name, "'c.idat' does not identify a channel"),
        (blank_every_array, "fail detection on every array"),
    ],
)
def test_a_faulty_input_is_named_and_nothing_is_written(
    run_command, paths, directory, corrupt, expected
):
    corrupt(directory)
    output_directory = directory.parent / "out"
    status, output = run_command(
        "idat", directory, "--manifest", paths["manifest"], "--out", output_directory
    )
    assert status == 2
    assert expected in " ".join(output.split())
    assert list(directory.parent.iterdir()) == [directory]


def test_an_unknown_array_needs_a_manifest(run_command, directory):
    status, output = run_command("idat", directory, "--out", directory.parent / "out")
    assert status == 2
    assert "--manifest" in output


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sesame", "minfi-noob"])
def test_the_report_renders_for_one_array(paths, directory, method):
    result = methylens.process_idats(
        directory / "a_Grn.idat", manifest=paths["manifest"], method=method
    )
    assert result.betas.shape[0] == 1
    assert "No sample is flagged" in result.save(directory.parent / "out").read_text()
