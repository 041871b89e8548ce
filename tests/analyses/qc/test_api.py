"""`qc`: planted faults and negative controls, on real and simulated cohorts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import methylens
from methylens.quality.associations import compute_associations

COHORTS = {
    "tcga_brca_450k_paired": "pam50",
    "gse85212_medulloblastoma_paired": "subgroup",
    "tcga_lihc_locus_paired": "tissue",
    "tcga_laml_450k_paired": None,
    "methped_brain_tumours": "class",
    "tcga_glioma_idhmut_gcimp": "class",
    "tcga_coad_tumour_normal": "tissue",
    "tcga_coad_chr21_paired": "tissue",
    "gse40279_blood_age": "sex",
    "gse59685_cortex_chr22": "sex",
    "adipose_brainstem_chr17_chr18": "tissue",
}


def read_cohort(real_data, name):
    paths = (next((real_data / "cohorts" / name).glob(f"{n}.tsv*")) for n in ("beta", "samples"))
    return [pd.read_csv(path, sep="\t", index_col=0) for path in paths]


def get_flagged(result, flag):
    return set(result.flags.loc[result.flags["flag"] == flag, "sample"])


@pytest.fixture(scope="module")
def study():
    return methylens.simulate("idat", genes=100, faults=False, seed=2)


@pytest.mark.parametrize("seed", range(4))
def test_faults_planted_in_a_real_cohort_are_flagged(real_data, seed):
    betas, sheet = read_cohort(real_data, "tcga_lusc_tumour_normal")
    rng = np.random.default_rng(seed)
    patients = rng.permutation(sheet.loc[sheet["tissue"] == "normal", "patient"])
    is_swapped = sheet["patient"].isin(
        patients[np.isin(patients, sheet["patient"][sheet["patient"].duplicated()])][:3]
    )
    sheet.loc[is_swapped, "tissue"] = sheet["tissue"].map({"tumour": "normal", "normal": "tumour"})
    original, copy, noise = rng.permutation(sheet.index[~is_swapped])[:3]
    betas[copy] = (betas[original] + rng.normal(0, 0.02, len(betas))).clip(0, 1)
    sheet.loc[copy, "tissue"] = sheet.loc[original, "tissue"]
    betas[noise] = rng.random(len(betas)) if seed % 2 else rng.permutation(betas[noise])

    result = methylens.check_sample_quality(betas, samples=sheet, group="tissue")
    assert get_flagged(result, "group_mismatch") >= set(sheet.index[is_swapped])
    assert get_flagged(result, "duplicate") == {original, copy}
    assert get_flagged(result, "outlier") == {noise}
    assert len(result.flagged_samples) - is_swapped.sum() - 3 < 0.05 * (len(sheet) - 9)


@pytest.mark.parametrize(("name", "group"), COHORTS.items())
def test_few_samples_of_a_real_cohort_are_flagged(real_data, name, group):
    betas, sheet = read_cohort(real_data, name)
    result = methylens.check_sample_quality(betas, samples=sheet, group=group)
    assert len(result.flagged_samples) <= 0.05 * len(result.samples)
    if group is not None:
        sheet[group] = np.random.default_rng(0).permutation(sheet[group])
        permuted = methylens.check_sample_quality(betas, samples=sheet, group=group)
        assert not get_flagged(permuted, "group_mismatch")


@pytest.mark.slow
def test_predicted_sex_agrees_with_a_real_cohort(real_data):
    betas, sheet = read_cohort(real_data, "tcga_coad_tumour_normal")
    annotation = real_data / "annotation/hm450_manifest.csv.gz"
    samples = methylens.check_sample_quality(betas, samples=sheet, annotation=annotation).samples
    assert (samples["predicted_sex"] == samples["stated_sex"]).mean() > 0.95


def test_sex_is_predicted_in_a_cohort_of_one_sex(study):
    sheet = study.samples[study.samples["sex"] == "M"].copy()
    sheet.loc[sheet.index[0], "sex"] = "Female"
    result = methylens.check_sample_quality(
        study.methylation, samples=sheet, annotation=study.annotation
    )
    assert set(result.samples["predicted_sex"]) == {"male"}
    assert result.flagged_samples == [sheet.index[0]]
    assert result.samples["flags"][0].startswith("sex_mismatch (x_unmethylated_ratio ")


@pytest.mark.parametrize(
    "transform",
    [lambda b: b, lambda b: np.log2(b / (1 - b)), lambda b: b.filter(like="rs", axis=0)],
)
def test_donors_are_resolved_from_snp_probes(study, transform):
    sheet = study.samples.copy()
    sheet.iloc[[0, 2], 1] = sheet.iloc[[2, 0], 1].to_numpy()
    betas = transform(study.methylation.clip(0.001, 0.999))
    result = methylens.check_sample_quality(betas, samples=sheet, patient="patient")
    assert result.samples["donor"].tolist() == (1 + np.arange(32) // 2).tolist()
    assert get_flagged(result, "donor_mismatch") == set(sheet.index[:4])


def test_failed_arrays_are_not_one_donor(study):
    betas = study.methylation.copy()
    betas.iloc[:, [0, 5]] = np.random.default_rng(0).normal(0.5, 0.02, (len(betas), 2)).astype("f4")
    samples = methylens.check_sample_quality(betas).samples
    assert samples.index[samples["donor"].isna()].tolist() == [0, 5]


def test_a_batch_confounded_with_the_group_is_reported(study):
    is_tumour = study.samples["tissue"] == "tumour"
    sheet = study.samples.assign(batch=np.where(is_tumour ^ (np.arange(32) < 2), 20240, 20241))
    result = methylens.check_sample_quality(study.methylation, samples=sheet, group="tissue")
    assert result.confounded_columns == ["batch"]
    assert result.associations.set_index(["column", "component"]).loc[("batch", "PC1"), "q"] < 1e-4


def test_associations_equal_scipys():
    rng = np.random.default_rng(0)
    variables = pd.DataFrame({"age": rng.random(40), "site": rng.choice(list("abc"), 40)})
    responses = pd.DataFrame({"PC1": rng.random(40), "group": rng.choice(list("xyz"), 40)})
    table = compute_associations(variables, responses, np.arange(40))
    assert table["p"][0] == pytest.approx(stats.pearsonr(variables["age"], responses["PC1"])[1])
    levels = [values for _, values in responses["PC1"].groupby(variables["site"])]
    assert table["p"][2] == pytest.approx(stats.f_oneway(*levels)[1])
    cramers_v = stats.contingency.association(pd.crosstab(variables["site"], responses["group"]))
    assert table["r_squared"][3] == pytest.approx(cramers_v**2)


def test_association_p_values_are_calibrated_with_repeated_donors():
    rng, patient_ids = np.random.default_rng(0), np.arange(120) // 4
    variables = pd.DataFrame(rng.random((30, 20))[patient_ids]).add_prefix("trait")
    scores = rng.normal(size=(30, 20))[patient_ids] + 0.3 * rng.normal(size=(120, 20))
    table = compute_associations(variables, pd.DataFrame(scores), patient_ids)
    assert 0.02 < (table["p"] < 0.05).mean() < 0.08


def test_the_order_of_rows_and_columns_has_no_effect(study):
    options = {"samples": study.samples, "group": "tissue", "annotation": study.annotation}
    expected = methylens.check_sample_quality(study.methylation, **options)
    actual = methylens.check_sample_quality(study.methylation.iloc[::-1, ::-1], **options)
    pd.testing.assert_frame_equal(actual.samples, expected.samples)


@pytest.mark.slow
@settings(max_examples=8)
@given(
    st.sampled_from([1, 30, 1_745]),
    st.sampled_from([1, 2, 5]),
    st.sampled_from(["tissue", "constant", "blank"]),
    st.sampled_from([None, "blank", "sample_number"]),
)
def test_the_report_renders_for_degenerate_shapes(
    study, tmp_path, probe_count, sample_count, group, color_by
):
    betas = study.methylation.iloc[:probe_count, :sample_count]
    sheet = study.samples.assign(constant="a", blank=None, sample_number=np.arange(32))
    result = methylens.check_sample_quality(
        betas, samples=sheet, group=group, color_by=color_by, annotation=study.annotation
    )
    assert "Sample quality control" in result.save(tmp_path / "out").read_text()


def test_snp_probes_without_any_value_are_ignored():
    probes = [f"cg{index:08}" for index in range(40)] + ["rs10033147_I_F_C_37503"]
    betas = pd.DataFrame(np.random.default_rng(0).random((41, 3)), probes, ["S1", "S2", "S3"])
    betas.iloc[-1] = np.nan
    assert methylens.check_sample_quality(betas).assessment.probe_count == 40
    assert methylens.read(betas).n_vars == 40
