"""A batch correction that keeps the groups must not create differences between them."""

import numpy as np
import pytest
from anndata import AnnData
from reference_limma import build_sheet, simulate_m_values, to_betas

import methylens

PLATES = np.arange(24) // 6
IS_CASE = np.arange(24) % 6 < np.array([5, 1, 5, 1])[PLATES]
SHEET = build_sheet(status=np.where(IS_CASE, "case", "control"), plate=PLATES + 1)
STATUS = {"group": "status", "contrast": ("case", "control")}


@pytest.fixture(scope="module")
def betas():
    return to_betas(simulate_m_values(0, 1000, 24) + simulate_m_values(1, 1000, 4)[:, PLATES] / 4)


def assert_equal_to_covariate_test(corrected, betas):
    actual = methylens.differential(corrected, samples=SHEET[["status"]], **STATUS)
    expected = methylens.differential(betas, samples=SHEET, covariate="plate", **STATUS)
    t_values = (result.probes.sort_values("probe")["t"] for result in (actual, expected))
    np.testing.assert_allclose(*t_values, atol=0.02)
    assert sum(actual.n_changed) == 0


@pytest.mark.parametrize("keep", [None, "status"])
@pytest.mark.parametrize("as_anndata", [False, True])
def test_differential_accounts_for_a_correction_in_memory(betas, keep, as_anndata):
    data = AnnData(betas.T) if as_anndata else betas
    corrected = methylens.remove_batch(data, samples=SHEET, batch="plate", keep=keep)
    assert_equal_to_covariate_test(methylens.filter_probes(corrected, max_missing=0.5), betas)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr", "parquet", "tsv", "tsv.gz"])
def test_differential_accounts_for_a_correction_in_a_file(betas, suffix, run_command, tmp_path):
    betas.to_csv(tmp_path / "betas.csv")
    SHEET.to_csv(tmp_path / "sheet.csv")
    status, output = run_command(
        *("convert", tmp_path / "betas.csv", "--samples", tmp_path / "sheet.csv"),
        *("--batch", "plate", "--keep", "status", "--out", tmp_path / f"corrected.{suffix}"),
    )
    assert status == 0, output
    assert_equal_to_covariate_test(tmp_path / f"corrected.{suffix}", betas)


@pytest.mark.parametrize("label", ["status", "renamed"])
def test_signature_refuses_the_kept_column(betas, label):
    corrected = methylens.remove_batch(betas, samples=SHEET, batch="plate", keep="status")
    sheet = SHEET.assign(renamed=np.where(IS_CASE, "x", "y"))
    with pytest.raises(methylens.InputError, match=r"leaks.*methylens convert .* --batch plate"):
        methylens.find_signature(corrected, samples=sheet, label=label)


@pytest.mark.parametrize("plates", [IS_CASE + 1, 2 * PLATES + IS_CASE])
def test_batches_confounded_with_the_kept_column_are_refused(betas, plates):
    sheet = SHEET.assign(plate=plates)
    with pytest.raises(methylens.InputError, match="'plate' is confounded with 'status'"):
        methylens.remove_batch(betas, samples=sheet, batch="plate", keep="status")
