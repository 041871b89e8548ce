"""Designs with repeated donors, coded covariates and batch corrections, through `differential`."""

import numpy as np
import pandas as pd
import pytest
from reference_limma import build_sheet, simulate_m_values, to_betas, to_m_values

import methylens

STATUS = {"group": "status", "contrast": ("case", "control")}
PROBE_COUNT = 3000


def run_test(betas, sheet, **options):
    result = methylens.differential(betas, samples=sheet, threads=1, **STATUS | options)
    return result, result.probes.set_index("probe").sort_index()


def simulate_donors(donors, is_case):
    """A third of the probes are almost wholly donor-specific; the last 100 have a true effect."""
    m_values = simulate_m_values(0, PROBE_COUNT, len(donors))
    donor_m_values = simulate_m_values(1, 1000, donors.max() + 1)
    m_values[:1000] = donor_m_values[:, donors] + 0.15 * m_values[:1000]
    m_values[-100:] += 1.2 * is_case
    sheet = build_sheet(donor=donors, status=np.where(is_case, "case", "control"))
    return to_betas(m_values), sheet


@pytest.mark.parametrize("option", ["patient", "pair"])
def test_nested_donors_are_tested_as_their_means(option):
    donors = np.repeat(np.arange(12), [2, 3, 4] * 4)
    betas, sheet = simulate_donors(donors, donors % 2)
    result, table = run_test(betas, sheet, **{option: "donor"})
    means = to_betas(to_m_values(betas).T.groupby(donors).mean().T.to_numpy())
    _, expected = run_test(means, build_sheet(status=["control", "case"] * 6))
    np.testing.assert_allclose(table["t"], expected["t"], atol=1e-3)
    assert "36 samples (18 case, 18 control) averaged to 12 patients" in result.summary()[0]


@pytest.mark.parametrize(
    ("crossing", "case_only", "control_only", "repeats", "sample_count"),
    [(0, 10, 10, 3, 60), (12, 0, 0, 2, 48), (12, 30, 1, 1, 24), (2, 20, 15, 1, 37)],
)
def test_repeated_donors_are_calibrated_at_any_donor_variance(
    crossing, case_only, control_only, repeats, sample_count
):
    cases = np.arange(crossing + case_only)
    controls = np.append(cases[:crossing], len(cases) + np.arange(control_only))
    donors = np.append(cases, controls).repeat(repeats)
    betas, sheet = simulate_donors(donors, np.arange(len(donors)) < repeats * len(cases))
    result, table = run_test(betas, sheet, patient="donor")
    assert len(result.groups) == sample_count
    for null_probes in (table[:1000], table[1000:-100]):
        assert (null_probes["p"] < 0.05).mean() < 0.075
    assert table["significant"][-100:].mean() > 0.85 and table["significant"][:-100].sum() < 13


def test_copies_with_conflicting_labels_are_dropped_and_not_paired():
    betas, sheet = simulate_donors(np.arange(12), np.arange(12) % 2)
    expected = run_test(betas, sheet[6:])[1]
    copies = sheet[:6].assign(status=["case", "control"] * 3).add_suffix("b", axis=0)
    betas = betas.join(betas.iloc[:, :6].add_suffix("b"))
    result, table = run_test(betas, pd.concat([sheet, copies]))
    pd.testing.assert_frame_equal(table, expected)
    assert [e.count for e in result.run.notes if "copies of one array" in e.message] == [12]
    with pytest.raises(methylens.InputError, match="12 samples are copies of one array"):
        run_test(betas, pd.concat([sheet[:6], copies]))


def test_crossing_donors_of_an_unpaired_f_test_are_divided_between_their_groups():
    donors = np.append(np.arange(8).repeat(2), np.arange(8, 12))
    betas, sheet = simulate_donors(donors, np.zeros(20))
    sheet["status"] = ["a", "b"] * 8 + ["c"] * 4
    result = run_test(betas, sheet, patient="donor", contrast=None)[0]
    assert "12 samples (4 a, 4 b, 4 c)" in result.summary()[0]


def test_replicates_in_the_large_group_only_do_not_inflate_the_test():
    donors = np.append(np.arange(20).repeat(4), np.arange(20, 26))
    betas, sheet = simulate_donors(donors, donors < 20)
    table = run_test(betas, sheet, patient="donor")[1]
    assert (table["p"][1000:-100] < 0.05).mean() < 0.07 and table["significant"][
        -100:
    ].mean() > 0.85


def test_tcga_barcodes_identify_repeated_donors():
    donors = np.arange(20).repeat(2)
    betas, sheet = simulate_donors(donors, donors % 2)
    expected = run_test(betas, sheet, patient="donor")[1]
    names = [f"TCGA-AA-{donor:04d}-01{'AB'[index % 2]}" for index, donor in enumerate(donors)]
    actual = run_test(betas.set_axis(names, axis=1), sheet.set_axis(names))[1]
    np.testing.assert_allclose(actual["p"], expected["p"])


@pytest.mark.parametrize("is_longitudinal", [False, True])
def test_continuous_phenotype_with_repeated_donors_is_calibrated(is_longitudinal):
    donors = np.arange(16).repeat(3)
    age = 40.0 + donors + is_longitudinal * np.tile([0, 10, 20], 16)
    betas, sheet = simulate_donors(donors, (age - age.mean()) / age.std() / 2)
    result = methylens.differential(
        betas, samples=sheet.assign(age=age), continuous="age", patient="donor"
    )
    table = result.probes.sort_values("probe")
    assert result.design.pair_count == 16 * is_longitudinal
    assert (table["p"][:1000] < 0.05).mean() < 0.075 and table["significant"][-100:].mean() > 0.85


def test_paired_delta_beta_is_the_mean_difference_within_pairs():
    donors = np.append(np.arange(6).repeat(2), np.arange(6, 26))
    betas, sheet = simulate_donors(donors, np.append([1, 0] * 6, [1] * 20))
    betas.iloc[:, 12:] *= 0.5
    result, table = run_test(betas, sheet, pair="donor")
    differences = betas.iloc[:, 0:12:2].to_numpy() - betas.iloc[:, 1:12:2].to_numpy()
    np.testing.assert_allclose(table["delta_beta"], differences.mean(axis=1), atol=1e-6)
    assert "12 samples (6 case, 6 control) in 6 pairs" in result.summary()[0]


@pytest.mark.parametrize("sample_count", [6, 8])
def test_read_fractions_of_sequenced_sites_hold_the_false_discovery_rate(sample_count):
    rng = np.random.default_rng(3)
    means = rng.choice([0.003, 0.02, 0.1, 0.9, 0.97], (8000, 1)).repeat(sample_count, axis=1)
    means[:200, ::2] = np.abs(means[:200, ::2] - 0.5)
    depths = rng.poisson(12, means.shape) + 1
    sheet = build_sheet(status=["case", "control"] * (sample_count // 2))
    sites = [f"chr1:{position}" for position in range(10_000, 18_000)]
    table = run_test(pd.DataFrame(rng.binomial(depths, means) / depths, sites, sheet.index), sheet)[
        1
    ]
    assert table["significant"][:200].sum() > 140 and table["significant"][200:].sum() < 20


def simulate_plates():
    plates = np.arange(6).repeat(8)
    is_case = np.arange(48) % 8 < np.array([7, 1, 1, 7, 6, 2])[plates]
    effects = np.random.default_rng(0).normal(size=(PROBE_COUNT, 6))
    betas = to_betas(simulate_m_values(0, PROBE_COUNT, 48) + 0.6 * effects[:, plates])
    return betas, build_sheet(status=np.where(is_case, "case", "control"), plate=plates + 1)


def test_numbered_plates_are_categories_unless_stated_otherwise():
    betas, sheet = simulate_plates()
    sheet = sheet.assign(x=205000110011 + 37 * sheet["plate"], y=sheet["plate"])
    for covariate in ("plate", "x", "y"):
        assert sum(run_test(betas, sheet, covariate=covariate)[0].n_changed) == 0
    assert sum(run_test(betas, sheet, covariate="plate:continuous")[0].n_changed) > 300


def test_one_of_the_cell_fractions_is_dropped_and_reported():
    betas, sheet = simulate_plates()
    fractions = np.random.default_rng(0).dirichlet([5, 2, 1], 48).round(3)
    sheet[["neutrophil", "t_cell", "b_cell"]] = fractions
    sheet["purity"] = np.random.default_rng(1).random(48)
    result, table = run_test(betas, sheet, covariate=["neutrophil", "t_cell", "b_cell", "purity"])
    expected = run_test(betas, sheet, covariate=["neutrophil", "t_cell", "purity"])[1]
    pd.testing.assert_frame_equal(table, expected)
    assert any(e.action == "dropped" and "'b_cell'" in e.message for e in result.run.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contrast": ("case", "tumour")}, "no 'status' group 'tumour'.*'control'"),
        ({"contrast": ("case", "Case")}, "twice"),
        ({"contrast": "case"}, "must be two groups"),
        ({"group": "kind"}, "kind"),
        ({"continuous": "dose"}, "not both"),
        ({"group": None, "contrast": None, "continuous": "status"}, "continuous.*'case'"),
        ({"group": None, "contrast": None, "continuous": "constant"}, "do not differ"),
        ({"covariate": "site"}, "'status' is confounded with 'site'.* as `patient`"),
        ({"covariate": "stage"}, "4 samples with 'stage' do not differ"),
        ({"patient": "constant"}, "of one patient.*omit `patient`"),
        ({"covariate": "age"}, "contains 'old'"),
        ({"patient": "site"}, "no residual degrees of freedom"),
        ({"group": "dose", "contrast": None}, "no residual degrees of freedom.*`continuous`"),
        ({"surrogates": 6}, "`surrogates` must be <= 5"),
        ({"surrogates": -1}, "`surrogates` must be an integer"),
        ({"min_delta_beta": 20}, "`min_delta_beta` must be from 0 to 1"),
    ],
)
def test_invalid_designs_are_refused(options, message):
    status = ["case", "control"] * 4
    sheet = build_sheet(
        status=status, site=status, age=["old", *range(7)], dose=range(8), constant=1
    )
    sheet["stage"] = ["II", None] * 4
    with pytest.raises(methylens.InputError, match=message):
        run_test(to_betas(simulate_m_values(0, 50, 8)), sheet, **options)
