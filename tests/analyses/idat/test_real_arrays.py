"""`idat` on real arrays, against the frozen results of sesame, minfi and ewastools."""

import numpy as np
import pandas as pd
import pytest

import methylens
from methylens.simulation.idat import write_idat

HM450 = {"design_mask": "HM450.mask.202209.tsv.gz", "controls": "HM450.controls.csv.gz"}
HM27 = {"manifest": "HM27.ordering.tsv.gz", "design_mask": "HM27.mask.202209.tsv.gz"}
MAMMAL = {"manifest": "Mammal40.ordering.tsv.gz"}
ORDERING, ILLUMINA = "HM450.ordering.tsv.gz", "hm450_illumina_layout.csv.gz"


@pytest.fixture
def process(real_data):
    def process_prefix(prefix, method="sesame", **tables):
        paths = {name: real_data / "raw/manifests" / file for name, file in tables.items()}
        path = real_data / f"raw/idat/{prefix}_Grn.idat.gz"
        return methylens.process_idats(path, method=method, threads=1, **paths)

    return process_prefix


@pytest.fixture
def read_expected(real_data):
    return lambda name: pd.read_csv(
        real_data / f"raw/expected/{name}.tsv.gz", sep="\t", index_col=0, dtype={"channel": str}
    )


def assert_control_metrics_match(samples, expected):
    expected = expected.rename(lambda name: "_".join(name.lower().split()))
    expected.index = expected.index.str.replace(r"[-/]", "_", regex=True).str.replace(
        r"[()]", "", regex=True
    )
    actual = samples.set_index("sample")[expected.index].T
    # ewastools omits the control U1 from this background on 450K, through a name mismatch.
    mismatched = "bisulfite_conversion_i_green_bkg"
    assert (actual.loc[mismatched] <= expected.loc[mismatched, actual.columns] + 1e-9).all()
    np.testing.assert_allclose(actual.drop(mismatched), expected.drop(mismatched)[actual.columns])


@pytest.mark.parametrize(
    ("prefix", "tables"),
    [
        pytest.param("GSM2905400", {"manifest": ORDERING, **HM450}, marks=pytest.mark.slow),
        pytest.param("GSM2905400", {"manifest": ILLUMINA, **HM450}, marks=pytest.mark.slow),
        ("4207113116_A", HM27),
        ("GSM4411953", MAMMAL),
        ("GSM4411982", MAMMAL),
        ("204529320035_R06C01", MAMMAL),
    ],
)
def test_betas_and_masks_equal_sesames(process, read_expected, prefix, tables):
    betas = process(prefix, **tables).betas
    expected = read_expected(f"{prefix}.sesame_qcdpb")
    expected = expected[~expected.index.str.startswith("ctl_")]
    assert betas.var_names.tolist() == expected.index.tolist()
    np.testing.assert_array_equal(np.isnan(betas.X[0]), expected["final_mask"] == 1)
    np.testing.assert_allclose(betas.X[0], expected["beta"].mask(np.isnan(betas.X[0])), atol=1e-6)
    np.testing.assert_allclose(betas.layers["detection_p"][0], expected["poobah_p"], atol=1e-6)


@pytest.mark.slow
def test_minfi_noob_and_the_metrics_of_a_poor_array(process, read_expected):
    result = process("GSM2905400", "minfi-noob", manifest=ILLUMINA)
    expected = read_expected("GSM2905400.minfi_noob")["noob_beta"]
    np.testing.assert_allclose(result.betas.to_df().iloc[0][expected.index], expected, atol=1e-6)
    expected = read_expected("GSM2905400.minfi_steps")["detection_p"]
    detection_p = result.betas.to_df("detection_p").iloc[0]
    np.testing.assert_allclose(detection_p[expected.index], expected, atol=1e-6)

    assert_control_metrics_match(result.samples, read_expected("control_metrics"))
    sample = result.samples.iloc[0]
    assert sample["y_minus_x_intensity"] == pytest.approx(7.700439718 - 10.474719947)
    assert sample["predicted_sex"] == "female"
    expected_metrics = {"log2_intensity", "bisulfite_conversion_ii", "non_polymorphic_red"}
    assert set(result.flags["metric"]) == expected_metrics


@pytest.mark.slow
def test_minfi_data_resolves_into_three_donors(real_data, read_expected, tmp_path):
    means = pd.read_csv(real_data / "raw/idat/minfidata_subset_intensities.tsv.gz", sep="\t")
    for name in means.columns[1:]:
        write_idat(tmp_path / f"{name}.idat", means["address"].to_numpy(), means[name].to_numpy())
    sheet = pd.read_csv(real_data / "raw/idat/minfidata_subset_samples.tsv.gz", sep="\t")
    manifest = real_data / "raw/manifests" / ILLUMINA
    result = methylens.process_idats(tmp_path, samples=sheet, manifest=manifest, patient="person")
    samples = result.samples.merge(sheet, on="sample")
    assert samples["donor"].nunique() == 3
    assert samples.groupby("person")["donor"].nunique().tolist() == [1, 1, 1]
    assert not result.flags["flag"].str.contains("donor").any()
    assert_control_metrics_match(result.samples, read_expected("control_metrics"))


@pytest.mark.parametrize(
    ("prefix", "manifest"),
    [
        ("GSM2905400", HM27["manifest"]),
        ("4207113116_B", MAMMAL["manifest"]),
        ("GSM4411953", ORDERING),
    ],
)
def test_another_arrays_manifest_is_refused(process, prefix, manifest):
    with pytest.raises(
        methylens.InputError, match=f"{manifest} is the wrong manifest for {prefix}"
    ):
        process(prefix, manifest=manifest)


def test_minfi_noob_needs_controls(process):
    with pytest.raises(methylens.InputError, match="Give a control table as `controls`"):
        process("4207113116_B", "minfi-noob", manifest=HM27["manifest"])
    result = process("4207113116_B", "minfi-noob", controls="HM27.controls.csv.gz", **HM27)
    assert np.isfinite(result.betas.X).all()
