"""`call_methylation_states`: calls, effects, negative controls, peers and the command."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import methylens
from methylens import InputError, call_methylation_states

SHEET = pd.DataFrame(
    {"tissue": ["tumour"] * 60 + ["normal"] * 10}, [f"s{index:02}" for index in range(70)]
)
REFERENCE = {"samples": SHEET, "group": "tissue", "reference": "normal"}


def simulate_genes(seed=0):
    """Gene-level betas, and the true states of the tumours."""
    layouts = {"DUAL": (12, 9), "GAIN": (20, 0), "LOSS": (0, 6), "MOST": (45, 0), "NONE": (0, 0)}
    rng = np.random.default_rng(seed)
    rows = [rng.permutation(np.repeat([1, -1, 0], [a, b, 60 - a - b])) for a, b in layouts.values()]
    truth = pd.DataFrame(rows, list(layouts), SHEET.index[:60])
    means = 0.5 + 0.3 * truth.reindex(columns=SHEET.index, fill_value=0)
    return means + rng.normal(0, 0.03, means.shape), truth


@pytest.fixture(scope="module")
def study():
    return methylens.simulate(
        "probes", genes=600, samples=300, probes_per_gene=5, sensitive=0, silenced=40, subtypes=2
    )


@pytest.fixture(scope="module")
def result(study):
    return call_methylation_states(study.methylation, study.expression, annotation=study.annotation)


def test_planted_states_are_called_against_reference_samples():
    betas, truth = simulate_genes()
    result = call_methylation_states(betas, **REFERENCE)
    assert result.states.astype(int).equals(truth)
    features = result.features.set_index("feature")
    assert features["gene"].tolist() == list(truth.index)
    assert features["component_count"].tolist() == [3, 2, 2, 2, 1]
    assert features["hyper_prevalence"].equals((truth == 1).mean(axis=1))
    assert features["hypo_prevalence"].equals((truth == -1).mean(axis=1))
    assert features.loc["DUAL", "hypo_delta_beta"] == pytest.approx(-0.3, abs=0.04)
    assert features[["expression_log_fc", "p", "q"]].isna().all(axis=None)
    assert not call_methylation_states(betas, min_delta_beta=0.4, **REFERENCE).states.any(axis=None)


def test_without_reference_samples_the_largest_component_is_the_reference():
    betas, truth = simulate_genes()
    truth.loc["MOST"] -= 1
    assert call_methylation_states(betas[truth.columns]).states.astype(int).equals(truth)


def test_missing_values_give_missing_states():
    betas, truth = simulate_genes()
    betas.loc["GAIN", ["s00", "s01"]] = np.nan
    betas.iloc[2, 60:] = betas.iloc[3, 5:60] = np.nan
    result = call_methylation_states(betas, **REFERENCE)
    assert result.states.isna().sum(axis=1).tolist() == [0, 2, 60, 60, 0]
    features = result.features.set_index("feature")
    assert features["hyper_prevalence"]["GAIN"] == truth.loc["GAIN"][2:].mean()
    assert features["component_count"][["LOSS", "MOST"]].tolist() == [0, 0]


def test_the_effect_and_parametric_p_equal_least_squares():
    (betas, truth), rng = simulate_genes(), np.random.default_rng(1)
    age = rng.normal(60, 10, 60)
    expression = 8 - 2 * truth + 0.05 * age + rng.normal(0, 1, truth.shape)
    sheet = SHEET.assign(age=pd.Series(age, truth.columns))
    options = REFERENCE | {"samples": sheet, "covariate": "age"}
    result = call_methylation_states(betas, expression.iloc[:, ::-1], **options)
    assert result.parameters["null"] == "parametric"
    features = result.features.set_index("gene")
    for gene, test_count in {"GAIN": 1, "LOSS": 1, "DUAL": 2}.items():
        row, values = features.loc[gene], expression.loc[gene]
        design = np.column_stack(
            [np.ones(60), age, truth.loc[gene] == {"hyper": 1, "hypo": -1}[row["state"]]]
        )
        assert row["expression_log_fc"] == pytest.approx(
            np.linalg.lstsq(design, values)[0][2], abs=1e-4
        )
        coefficients, squares = np.linalg.lstsq(design, stats.norm.ppf((values.rank() - 0.5) / 60))[
            :2
        ]
        t = coefficients[2] / np.sqrt(squares[0] / 57 * np.linalg.inv(design.T @ design)[2, 2])
        assert row["p"] == pytest.approx(test_count * 2 * stats.t.sf(abs(t), 57), rel=1e-3)
    assert np.isnan(features["p"]["NONE"])
    effects = result.genes.set_index("gene")["effect"]
    assert effects[["GAIN", "LOSS"]].tolist() == ["silenced", "activated"]


def test_rare_silencing_is_detected_under_a_subtype(result, study):
    significant = result.genes[result.genes["q"] < 0.05]
    is_planted = significant["gene"].isin(study.truth["gene"])
    assert (significant["effect"][is_planted] == "silenced").sum() >= 38
    assert (~is_planted).sum() <= 4
    assert significant["expression_log_fc"][is_planted].median() == pytest.approx(-3, abs=0.2)
    assert significant["prevalence"][is_planted].median() == pytest.approx(0.03, abs=0.005)
    assert result.parameters["null"] == "distant"


def test_threads_and_order_change_nothing(result, study):
    methylation, expression = (x.iloc[::-1, ::-1] for x in (study.methylation, study.expression))
    actual = call_methylation_states(
        methylation, expression, annotation=study.annotation, threads=1
    )
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(actual.tables[name], table)


@pytest.mark.parametrize("reference_count", [0, 1, 3, 20])
def test_unimodal_noise_gives_few_calls(reference_count):
    rng = np.random.default_rng(0)
    m_values = rng.normal(0, 2, (2000, 1)) + rng.normal(0, 0.6, (2000, 50 + reference_count))
    betas = pd.DataFrame(1 / (1 + 2**-m_values)).rename(index="G{}".format, columns="s{}".format)
    sheet = pd.DataFrame({"tissue": ["tumour"] * 50 + ["normal"] * reference_count}, betas.columns)
    result = call_methylation_states(
        betas, **REFERENCE | {"samples": sheet} if reference_count else {}
    )
    assert (result.states != 0).mean(axis=None) < (0.06 if reference_count == 1 else 0.02)


def test_repeated_reference_donors_count_once():
    rng, donors = np.random.default_rng(0), np.r_[:60, [60] * 5, [61] * 5]
    values = rng.normal(0.5, 0.1, (200, 62))[:, donors] + rng.normal(0, 0.01, (200, 70))
    betas = pd.DataFrame(values.clip(0, 1), columns=SHEET.index).rename(index="G{}".format)
    sheet = SHEET.assign(donor=donors)
    actual = call_methylation_states(betas, **REFERENCE | {"samples": sheet}, patient="donor")
    means = betas.T.groupby(donors).mean().T.set_axis(SHEET.index[:62], axis=1)
    assert actual.states.equals(call_methylation_states(means, **REFERENCE).states)


def test_the_largest_component_is_that_of_the_most_patients():
    rng, donors = np.random.default_rng(0), np.r_[[0] * 40, 1:31]
    values = np.where(donors == 0, 0.7, 0.3) + rng.normal(0, 0.03, (5, 70))
    betas = pd.DataFrame(values, columns=SHEET.index).rename(index="G{}".format)
    result = call_methylation_states(betas, samples=SHEET.assign(donor=donors), patient="donor")
    assert (result.states == (donors == 0)).all(axis=None)


@pytest.mark.parametrize("patient", ["donor", None])
def test_repeated_donors_and_duplicate_arrays_count_once(patient):
    rng, donors = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    names = {"index": "G{}".format, "columns": "s{:02}".format}
    betas = pd.DataFrame(rng.choice([0.2, 0.7], (250, 30))[:, donors]).rename(**names)
    betas += (
        rng.normal(0, 0.03, betas.shape) if patient else rng.normal(0, 0.03, (250, 30))[:, donors]
    )
    expression = pd.DataFrame(rng.normal(8, 1, (250, 30))[:, donors]).rename(**names)
    sheet = pd.DataFrame({"donor": donors}, betas.columns)
    result = call_methylation_states(betas, expression, samples=sheet, patient=patient)
    assert result.parameters["patients"] == 30
    assert 0.01 < (result.features["p"] < 0.05).mean() < 0.1
    assert not (result.features["q"] < 0.05).any()


def test_real_genes_are_significant_only_with_their_own_probes(real_data):
    directory = real_data / "cohorts/tcga_brca_450k_paired"
    betas = methylens.read(directory / "beta.tsv.gz")
    expression = pd.read_csv(directory / "expression_log2.tsv.gz", sep="\t", index_col=0)
    swapped = expression.set_axis(np.random.default_rng(0).permutation(expression.index))
    own_count, swapped_count = (
        call_methylation_states(betas, x, annotation=directory / "probe_gene.tsv")
        .genes["q"]
        .lt(0.05)
        .sum()
        for x in (expression, swapped)
    )
    assert own_count > 500
    assert swapped_count < 0.02 * own_count


def test_calls_agree_with_methylmix(real_data):
    tumours, normals, expected = (
        pd.read_csv(real_data / f"cohorts/tcga_gbm_methylmix/{name}.tsv.gz", sep="\t", index_col=0)
        for name in ("beta_tumour", "beta_normal", "methylmix_states")
    )
    betas = tumours.join(normals)
    sheet = pd.DataFrame(
        {"tissue": np.where(betas.columns.isin(normals), "normal", "tumour")}, betas.columns
    )
    states = call_methylation_states(betas, **REFERENCE | {"samples": sheet}).states
    assert (states.loc[expected.index, expected.columns] == np.sign(expected)).mean(axis=None) > 0.9


def test_a_probe_has_a_row_for_each_of_its_genes_or_one_without():
    betas, truth = simulate_genes()
    betas.index = probes = [f"cg0000000{index}" for index in range(5)]
    links = pd.DataFrame({"probe": [probes[1], probes[1], probes[2]], "gene": ["A", "B", "C"]})
    expression = (8 - truth.loc[["GAIN", "NONE"]]).set_axis(["A", "C"]) + np.sin(np.arange(60))
    features = call_methylation_states(betas, expression, annotation=links, **REFERENCE).features
    assert features["feature"].tolist() == [probes[index] for index in (1, 2, 0, 1, 3, 4)]
    assert features["gene"].fillna("").tolist() == ["A", "C", "", "B", "", ""]
    assert features["p"].notna().tolist() == [True] * 2 + [False] * 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reference": None}, "`group` requires `reference`"),
        ({"reference": "norml"}, "Did you mean 'normal'"),
        ({"covariate": "age"}, "`covariate` requires `expression`"),
        ({"min_delta_beta": 2}, "from 0 to 1"),
        ({"samples": SHEET[56:]}, "4 patients outside the reference"),
        (
            {"expression": simulate_genes()[0].iloc[:, 55:] + 8},
            "5 patients outside the reference are in both",
        ),
        ({"expression": simulate_genes()[0].add_prefix("X", axis=0) + 8}, "give `gene_info`"),
        (
            {
                "expression": simulate_genes()[0] + 8,
                "samples": SHEET.assign(id=SHEET.index),
                "covariate": "id",
            },
            "too few samples for the covariates",
        ),
    ],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        call_methylation_states(simulate_genes()[0], **REFERENCE | options)


def test_the_command_writes_integer_states_and_the_map(run_command, tmp_path):
    betas, truth = simulate_genes()
    betas.loc["NONE", "s00"] = np.nan
    expression = 8 - 3 * truth + np.random.default_rng(0).normal(0, 1, truth.shape)
    for name, table in {"betas": betas, "expression": expression, "samples": SHEET}.items():
        table.rename_axis("id").to_csv(tmp_path / f"{name}.csv")
    status, output = run_command(
        *("states", tmp_path / "betas.csv", "--expression", tmp_path / "expression.csv"),
        *("--samples", tmp_path / "samples.csv", "--group", "tissue", "--reference", "normal"),
        *("--out", tmp_path / "out"),
    )
    assert status == 0, output
    states = pd.read_csv(
        tmp_path / "out/states.tsv", sep="\t", index_col=0, dtype=str, na_filter=False
    )
    assert set(states.to_numpy().ravel()) == {"-1", "0", "1", ""}
    assert (tmp_path / "out/figures/state_map.svg").is_file()


@pytest.mark.slow
@settings(max_examples=6)
@given(st.sampled_from([["NONE"], ["GAIN"], ["LOSS", "DUAL"]]), st.sampled_from([None, 0, 3]))
def test_the_report_renders_with_one_gene_or_no_result(tmp_path_factory, genes, effect):
    betas, truth = simulate_genes()
    noise = np.random.default_rng(0).normal(8, 1, truth.shape)
    expression = None if effect is None else noise - effect * truth
    result = call_methylation_states(betas.loc[genes], expression, **REFERENCE)
    assert "Methylation states" in result.save(tmp_path_factory.mktemp("states")).read_text()
