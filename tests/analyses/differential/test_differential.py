import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_limma import (
    assert_equal_to_limma,
    build_sheet,
    run_limma,
    simulate_m_values,
    to_betas,
    to_m_values,
)

import methylens

CONTRAST = {"group": "subtype", "contrast": ("subtype 1", "subtype 2")}
TISSUE = {"group": "tissue", "contrast": ("tumour", "normal")}


@pytest.fixture(scope="module")
def study():
    return methylens.simulate(
        "signature", probes=600, samples=(14, 14), markers=20, effect=3, missing=0.1
    )


def load_real_cohort(real_data, name):
    directory = real_data / "cohorts" / name
    betas = pd.read_csv(directory / "beta.tsv.gz", sep="\t", index_col=0, nrows=200)
    return betas, pd.read_csv(next(directory.glob("samples.tsv*")), sep="\t", index_col=0)


@pytest.mark.parametrize(
    ("cohort", "options", "formula"),
    [
        ("tcga_coad_tumour_normal", TISSUE | {"covariate": ["sex", "age"]}, "~ sex + age + tissue"),
        ("tcga_lusc_tumour_normal", TISSUE | {"pair": "patient"}, "~ patient + tissue"),
        ("tcga_lusc_tumour_normal", TISSUE, "~ patient + tissue"),
        ("gse40279_blood_age", {"continuous": "age", "covariate": "sex"}, "~ sex + age"),
        ("tcga_brca_450k_paired", {"group": "pam50"}, "~ pam50"),
    ],
)
def test_real_cohorts_with_missing_values_equal_limma(
    real_data, tmp_path, cohort, options, formula
):
    betas, sheet = load_real_cohort(real_data, cohort)
    betas = betas.mask(
        np.random.default_rng(0).random(betas.shape) < 0.1 * (betas.index < "cg1")[:, None]
    )
    if "coad" in cohort:  # Without barcodes, the samples are independent.
        betas, sheet = betas.rename(columns=lambda x: x[5:]), sheet.rename(index=lambda x: x[5:])
    result = methylens.differential(betas, samples=sheet, **options)
    sheet = sheet.dropna(subset=options.get("covariate", []))
    tested_count = 4 if "pam50" in formula else 1
    assert_equal_to_limma(
        result, run_limma(to_m_values(betas), sheet, formula, tmp_path, tested_count)
    )


def test_degenerate_probes_equal_limma(study, tmp_path):
    sheet = study.samples.assign(
        patient="p" + study.samples.groupby("subtype").cumcount().astype(str),
        age=np.arange(28) ** 2 % 17,
        first=study.samples["subtype"] == "subtype 1",
    )
    betas = study.methylation.astype(np.float64)
    betas.iloc[0], betas.iloc[1], betas.iloc[2, :20] = 0.3, np.nan, np.nan
    betas.iloc[3] = np.where(sheet["first"], 1.0, 0.0)
    betas.iloc[4] = np.where(sheet["first"], np.nan, betas.iloc[4])
    betas.iloc[5] = np.where(sheet["patient"] == "p0", 0.2 + 0.3 * sheet["first"], np.nan)
    betas = betas.astype(np.float32)
    result = methylens.differential(
        betas, samples=sheet, **CONTRAST, pair="patient", covariate="age"
    )
    expected = run_limma(to_m_values(betas), sheet, "~ patient + age + first", tmp_path)
    assert_equal_to_limma(result, expected)


def test_f_test_with_pairs_and_a_covariate_equals_limma(tmp_path):
    betas = to_betas(simulate_m_values(0, 300, 36))
    betas = betas.mask(np.random.default_rng(1).random(betas.shape) < 0.02)
    sheet = build_sheet(
        patient=np.repeat(list("abcdefghijkl"), 3), site=list("xyz") * 12, rin=np.sin(np.arange(36))
    )
    result = methylens.differential(
        betas, samples=sheet, group="site", patient="patient", covariate="rin"
    )
    expected = run_limma(to_m_values(betas), sheet, "~ patient + rin + site", tmp_path, 2)
    assert_equal_to_limma(result, expected)


def test_f_test_reports_the_range_of_the_group_means():
    m_values, sheet = simulate_m_values(0, 200, 18), build_sheet(site=list("xyz") * 6)
    m_values[0] = m_values[0] - m_values[0].mean() + np.tile([0, 2, -2], 6)
    betas = to_betas(m_values)
    table = methylens.differential(betas, samples=sheet, group="site").probes.set_index("probe")
    means = betas.T.groupby(sheet["site"]).mean()
    np.testing.assert_allclose(
        table["delta_beta"], (means.max() - means.min())[table.index], atol=1e-6
    )
    assert table.iloc[0][["highest_group", "lowest_group"]].tolist() == ["y", "z"]


def test_markers_are_detected_and_noise_is_not(study):
    result = methylens.differential(study.methylation, samples=study.samples, **CONTRAST)
    table = result.probes.set_index("probe")
    is_marker = table.index.isin(study.truth["probe"])
    assert table["significant"][is_marker].mean() > 0.8
    assert (table["p"][~is_marker] < 0.05).mean() < 0.08
    assert 0.8 < result.inflation < 1.4
    means = study.methylation.T.groupby(study.samples["subtype"]).mean()
    expected = (means.iloc[0] - means.iloc[1])[table.index]
    np.testing.assert_allclose(table["delta_beta"], expected, atol=1e-6)


def test_min_delta_beta_restricts_the_findings_and_keeps_every_row(study):
    options = {"samples": study.samples, **CONTRAST}
    table = methylens.differential(study.methylation, **options).probes
    minimum = table.loc[table["significant"], "delta_beta"].abs().median()
    result = methylens.differential(study.methylation, **options, min_delta_beta=minimum)
    expected = table["significant"] & (table["delta_beta"].abs() >= minimum)
    pd.testing.assert_frame_equal(result.probes, table.assign(significant=expected))
    assert 0 < sum(result.n_changed) == expected.sum() < table["significant"].sum()


@pytest.mark.parametrize("surrogates", [1, "auto"])
def test_surrogates_remove_an_unmeasured_confounder_and_keep_true_effects(surrogates, tmp_path):
    rng, is_case = np.random.default_rng(0), np.arange(40) % 2
    m_values = simulate_m_values(0, 2000, 40)
    factor = rng.normal(size=40) + 1.5 * is_case
    m_values += 0.4 * rng.normal(size=(2000, 1)) * factor
    m_values[:100] += 1.2 * is_case
    betas, sheet = to_betas(m_values), build_sheet(status=np.array(["a", "b"])[is_case])
    options = {"samples": sheet, "group": "status", "contrast": ("b", "a")}
    assert sum(methylens.differential(betas, **options).n_changed) > 500
    result = methylens.differential(betas, **options, surrogates=surrogates)
    table = result.probes.sort_values("probe")
    assert table["significant"][:100].sum() > 90 and table["significant"][100:].sum() < 12
    sheet = sheet.join(result.surrogates.set_index("sample"))
    assert list(sheet) == ["status", "sv1"] and abs(np.corrcoef(sheet["sv1"], factor)[0, 1]) > 0.98
    assert_equal_to_limma(result, run_limma(to_m_values(betas), sheet, "~ sv1 + status", tmp_path))


@pytest.mark.parametrize("surrogates", [5, "auto"])
def test_surrogates_create_no_findings_in_noise(surrogates):
    betas, sheet = to_betas(simulate_m_values(1, 4000, 20)), build_sheet(status=list("ab") * 10)
    result = methylens.differential(betas, samples=sheet, group="status", surrogates=surrogates)
    assert (result.probes["p"] < 0.05).mean() < 0.06 and sum(result.n_changed) <= 1


def test_order_of_rows_and_samples_does_not_matter(study):
    first = methylens.differential(study.methylation, samples=study.samples, **CONTRAST)
    reversed_betas = study.methylation.iloc[::-1, ::-1]
    second = methylens.differential(reversed_betas, samples=study.samples, **CONTRAST, threads=1)
    pd.testing.assert_frame_equal(first.probes, second.probes, rtol=1e-12, atol=0)


def test_the_command_writes_the_annotated_table_and_figures(study, run_command, tmp_path):
    files = study.save(tmp_path / "in")
    status, output = run_command(
        *("differential", files["methylation"], "--samples", files["samples"]),
        *("--group", "subtype", "--contrast", "subtype 1", "subtype 2", "--surrogates", "1"),
        *("--annotation", files["manifest"], "--out", tmp_path / "out"),
    )
    assert status == 0, output
    table = pd.read_csv(tmp_path / "out/probes.tsv", sep="\t")
    assert list(table.columns[:6]) == ["probe", "log_fc", "delta_beta", "t", "p", "q"]
    top, annotation = table.iloc[0], methylens.load_annotation(files["manifest"])
    assert top["genes"] == study.truth.set_index("probe")["gene"][top["probe"]]
    assert top["region"] in set(annotation.links.set_index("probe").loc[[top["probe"]], "region"])
    for column in ("chrom", "position", "island"):
        assert top[column] == annotation.probes.loc[top["probe"], column]
    names = {path.stem for path in (tmp_path / "out/figures").iterdir()}
    assert names == {"volcano", "manhattan", "qq", "p_values", "top_probes"}
    assert top["genes"] in (tmp_path / "out/figures/volcano.svg").read_text()
    assert (tmp_path / "out/surrogates.tsv").exists()


def test_gene_info_replaces_old_symbols(tmp_path):
    betas = to_betas(simulate_m_values(0, 3, 6))
    annotation = pd.DataFrame({"probe": betas.index, "gene": ["OLD1", "NEW1;OLD1", "OTHER"]})
    gene_info = tmp_path / "gene_info"
    gene_info.write_text(
        "#tax_id\tGeneID\tSymbol\tLocusTag\tSynonyms\tdbXrefs\n9606\t1\tNEW1\t-\tOLD1\t-\n"
    )
    options = {"samples": build_sheet(status=list("ab") * 3), "group": "status"}
    result = methylens.differential(betas, **options, annotation=annotation, gene_info=gene_info)
    assert result.probes.sort_values("probe")["genes"].tolist() == ["NEW1", "NEW1", "OTHER"]


@pytest.mark.slow
@settings(max_examples=6)
@given(st.sampled_from([1, 2, 30]), st.integers(0, 2), st.booleans())
def test_report_renders_for_any_size_and_design(tmp_path_factory, probe_count, design, has_effect):
    m_values = simulate_m_values(0, probe_count, 9) + has_effect * np.tile([0, 3, 1], 3)
    betas, sheet = to_betas(m_values), build_sheet(site=list("x$z") * 3, dose=[0, 3, 1] * 3)
    betas.iloc[1:2] = np.nan
    annotation = pd.DataFrame({"probe": betas.index, "gene": "G", "chr": "1", "position": 100})
    options = [{"group": "site"}, {"group": "site", "contrast": ("x", "$")}, {"continuous": "dose"}]
    result = methylens.differential(betas, samples=sheet, annotation=annotation, **options[design])
    assert result.save(tmp_path_factory.mktemp("report")).stat().st_size > 10_000
