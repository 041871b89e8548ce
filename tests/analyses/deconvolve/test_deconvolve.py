import json

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import run_r
from services import Services

import methylens
from methylens import InputError, estimate_cell_fractions
from methylens.analyses.deconvolve.config import DeconvolveConfig
from methylens.config.base import iterate_options
from methylens.remote.resources import PANELS


@pytest.fixture(scope="module")
def study():
    return methylens.simulate("deconvolve")


@pytest.fixture(scope="module")
def files(study, tmp_path_factory):
    return study.save(tmp_path_factory.mktemp("deconvolve") / "inputs")


@pytest.fixture(scope="module")
def reference(files):
    return pd.read_table(files["reference"], index_col=0)


@pytest.mark.parametrize("method", ["rpc", "cp"])
def test_fractions_equal_epidish(real_data, method):
    directory = real_data / "reference/deconvolution"
    result = estimate_cell_fractions(
        directory / "gse42861_blood_betas.tsv.gz",
        directory / "epidish_centDHSbloodDMC.tsv.gz",
        method=method,
    )
    expected = pd.read_table(directory / f"gse42861_expected_{method}.tsv.gz", index_col=0)
    assert list(result.fractions) == list(expected)
    np.testing.assert_allclose(result.fractions.loc[expected.index], expected, atol=1e-6)
    assert (result.shared_probe_count, result.flagged_count) == (326, 0)


def test_real_fractions_with_an_absent_cell_type_serve_as_covariates(real_data):
    directory = real_data / "reference/deconvolution"
    betas = directory / "gse42861_blood_betas.tsv.gz"
    fractions = estimate_cell_fractions(
        betas, directory / "epidish_centDHSbloodDMC.tsv.gz"
    ).fractions
    sheet = fractions.assign(group=np.where(fractions["Neutro"] > 0.7, "high", "low"))
    options = {"samples": sheet, "group": "group", "contrast": ("high", "low")}
    result = methylens.differential(betas, covariate=list(fractions), **options)
    assert (fractions["Eosino"] == 0).all() and (result.probes["q"] < 0.05).sum() <= 5


def test_every_public_panel_deconvolves_its_own_cell_types(real_data):
    paths = sorted((real_data / "reference/deconvolution").glob("[bei]*.gz"))
    assert len(paths) == 10
    for path in paths:
        fractions = estimate_cell_fractions(path, path).fractions
        np.testing.assert_allclose(
            fractions.loc[fractions.columns], np.eye(len(fractions)), atol=1e-6
        )


@pytest.mark.parametrize("method", ["rpc", "cp"])
def test_planted_fractions_are_recovered(study, reference, method):
    result = estimate_cell_fractions(study.methylation, reference, method=method)
    assert (result.fractions - study.truth).abs().mean(axis=None) < 0.01
    assert result.flagged_count == 0


def test_fractions_as_covariates_remove_differences_of_composition(run_command, files, tmp_path):
    status, output = run_command(
        "deconvolve",
        files["methylation"],
        "--reference",
        files["reference"],
        "--out",
        tmp_path / "out",
    )
    assert status == 0, output
    sheet = tmp_path / "out/fractions.tsv"
    columns = list(pd.read_table(sheet))
    assert columns == ["sample", *(f"type{number}" for number in range(1, 7))]
    options = {
        "samples": [files["samples"], sheet],
        "group": "status",
        "contrast": ("case", "control"),
    }
    unadjusted, adjusted = (
        (
            methylens.differential(files["methylation"], covariate=names, **options).probes["q"]
            < 0.05
        ).sum()
        for names in (None, columns[1:])
    )
    assert unadjusted > 50 and adjusted <= 1


def test_noise_and_sparse_samples_get_flags_and_no_fractions(study, reference):
    betas, rng = study.methylation.loc[reference.index].copy(), np.random.default_rng(0)
    expected = estimate_cell_fractions(betas, reference).fractions
    betas.iloc[:, 0] = rng.permutation(betas.iloc[:, 0])
    betas.iloc[150:, 1] = betas.iloc[10:, 2] = np.nan
    betas.iloc[::2, 3] = rng.permutation(betas.iloc[::2, 3])
    result = estimate_cell_fractions(betas, reference)
    flags = ["poor_fit;not_estimated", "low_coverage", "low_coverage;not_estimated", "poor_fit", ""]
    assert list(result.samples["flags"][:5]) == flags
    assert list(result.fractions.isna().all(axis=1)[:4]) == [True, False, True, False]
    pd.testing.assert_frame_equal(result.fractions[4:], expected[4:])


def test_order_scale_threads_and_streaming_change_nothing(study, reference, tmp_path, monkeypatch):
    betas = study.methylation
    expected = estimate_cell_fractions(betas, reference, threads=1).fractions
    anndata.AnnData(betas.T).write_zarr(tmp_path / "betas.zarr")
    monkeypatch.setattr("methylens.preprocess.streaming.MAX_LOADED_VALUES", 0)
    monkeypatch.setattr("methylens.analyses.deconvolve.api._BLOCK_VALUES", 2_000)
    for source in (betas.iloc[::-1, ::-1], np.log2(betas / (1 - betas)), tmp_path / "betas.zarr"):
        actual = estimate_cell_fractions(source, 100 * reference[::-1], threads=2).fractions
        np.testing.assert_allclose(actual.loc[expected.index], expected, atol=1e-5)


def test_bad_references_are_refused_with_the_cause(study, reference):
    shuffled = reference.set_axis(np.random.default_rng(0).permutation(reference.index))
    for table, message in [
        ("bloood", "neither a file nor one of the panels 'blood'"),
        (reference[:20], "has 20 of the 20 probes .* at least 30"),
        (reference[["type1"]], "two or more"),
        (
            reference.assign(mix=(reference["type1"] + reference["type2"]) / 2),
            "'type1', 'type2', 'mix'",
        ),
        (shuffled, "No sample .* for this tissue"),
    ]:
        with pytest.raises(InputError, match=message):
            estimate_cell_fractions(study.methylation, table)


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz"])
def test_a_named_panel_is_fetched_once(study, reference, tmp_path, monkeypatch, compression):
    reference.rename(columns={"type1": "B"}).to_csv(tmp_path / "panel.csv")
    script = "m <- as.matrix(read.csv('panel.csv', row.names=1));"
    run_r(
        f"{script} save(m, file='panel.rda', compress='{compression}')",
        package="base",
        cwd=tmp_path,
    )
    expected = estimate_cell_fractions(study.methylation, reference).fractions
    monkeypatch.setenv("METHYLENS_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError, match="Could not fetch the blood panel"):
        estimate_cell_fractions(study.methylation, "blood")
    with Services() as server:
        server.files[f"/{PANELS['blood'].path}"] = (tmp_path / "panel.rda").read_bytes()
        monkeypatch.setenv("METHYLENS_GITHUB_URL", server.address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("METHYLENS_OFFLINE")
        results = [estimate_cell_fractions(study.methylation, name) for name in ("blood", "Blood")]
        server.shutdown()
    assert len(server.log) == 1
    assert results[1].fractions.columns[0] == "B"
    np.testing.assert_array_equal(results[1].fractions, expected)


def test_the_help_lists_every_panel():
    option = next(o for o in iterate_options(DeconvolveConfig) if o.field.name == "reference")
    assert all(name in option.description for name in PANELS)


@pytest.mark.slow
@settings(max_examples=4)
@given(st.sampled_from([1, 3, 50]), st.sampled_from([2, 12]), st.sampled_from(["rpc", "cp"]))
def test_the_report_renders_for_any_shape(tmp_path_factory, sample_count, cell_type_count, method):
    study = methylens.simulate(
        "deconvolve", probes=600, samples=sample_count, cell_types=cell_type_count
    )
    directory = tmp_path_factory.mktemp("report")
    study.files["reference.tsv"](directory / "reference.tsv")
    result = estimate_cell_fractions(study.methylation, directory / "reference.tsv", method=method)
    assert "Goodness of fit" in result.save(directory / "out").read_text()
    assert len(json.loads((directory / "out/run.json").read_text())["inputs"]) == 1
