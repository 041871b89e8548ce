"""A column is a sample only on evidence."""

import numpy as np
import pandas as pd
import pytest

import methylens
from methylens import InputError
from methylens.io.loading import load_matrix, load_methylation

RNG = np.random.default_rng(0)
PROBES = pd.Index([f"cg{index:08}" for index in range(60)], name="ID_REF")
BETAS = pd.DataFrame(RNG.beta(0.5, 0.5, (60, 3)).round(3), PROBES, ["S1", "S2", "S3"])
POSITIONS = pd.DataFrame({"chr": "chr1", "start": np.arange(60) * 9 + 100, "strand": "+"})
SITES = "chr1:" + POSITIONS["start"].astype(str)
COVERAGE = RNG.integers(3, 90, BETAS.shape)
METHYLATED = RNG.binomial(COVERAGE, BETAS)


@pytest.mark.parametrize(
    "names",
    [
        "logFC AveExpr t P.Value adj.P.Val B",
        "intercept f pval qval",
        "intercept beta t pval qval",
        "logFC AveExpr t P.Value adj.P.Val B C_AVG T_AVG deltaBeta",
        "N_to_T.logFC N_to_T.t N_to_T.P.Value N_to_T.adj.P.Val N_to_T.B N_to_T.N_AVG",
        "baseMean log2FoldChange lfcSE stat pvalue padj",
        "log_fc delta_beta t p q",
    ],
)
@pytest.mark.parametrize("is_first", [False, True])
def test_result_columns_are_dropped(names, is_first, assert_matrix_equal, get_event_items):
    results = pd.DataFrame(0.3, PROBES, names.split())
    table = pd.concat([results, BETAS] if is_first else [BETAS, results], axis=1)
    assert_matrix_equal(load_methylation(table), BETAS)
    assert get_event_items("not samples") == names.split()


@pytest.mark.parametrize(
    "names",
    [
        ["A", "B", "T"],
        ["cov_1", "COV", "depth_5"],
        ["P1", "P1_cov", "P1_p"],
        ["P1_M", "P1_U", "P2_FDR"],
    ],
)
def test_samples_with_suggestive_names_stay(names, assert_matrix_equal):
    table = BETAS.set_axis(names, axis=1)
    assert_matrix_equal(load_methylation(table.assign(logFC=0.1)), table)


def test_columns_off_the_scale_are_refused_by_name():
    table = BETAS.assign(score=RNG.normal(0, 3, 60), change=RNG.normal(0, 0.1, 60))
    with pytest.raises(InputError, match=r"beta scale.*are not: 'score', 'change'"):
        load_methylation(table)
    with pytest.raises(InputError, match=r"m scale.*are not: 'beads'"):
        load_methylation(np.log2((BETAS + 0.01) / (1.01 - BETAS)).assign(beads=COVERAGE[:, 0] // 4))


def test_a_poor_array_is_a_sample(assert_matrix_equal):
    table = BETAS.assign(flat=RNG.normal(0.5, 0.01, 60), dark=RNG.uniform(0, 0.02, 60))
    assert_matrix_equal(load_methylation(table), table)


@pytest.mark.parametrize("bound", ["<1E-16", "< 2.2e-16", "<0.01"])
@pytest.mark.parametrize("label", ["_pval", ".detP", " Detection Pval"])
@pytest.mark.parametrize("is_text", [False, True])
def test_a_bound_is_a_p_value(bound, label, is_text, write_file, assert_matrix_equal):
    table = pd.concat([BETAS] * 10).set_axis([f"cg{index:08}" for index in range(600)])
    expected = table.copy()
    expected.iloc[[500, 550]] = np.nan
    p_values = [{500: "0.2", 550: ">0.05"}.get(index, bound) for index in range(600)]
    table = table.assign(**{name + label: p_values for name in BETAS})
    assert_matrix_equal(
        load_methylation(write_file(table.to_csv()) if is_text else table), expected
    )


@pytest.mark.parametrize(
    "names",
    [
        {"coverage{n}": "total", "numCs{n}": "m", "numTs{n}": "u"},
        {"sample{n}_M": "m", "sample{n}_U": "u"},
        {"sample{n}.meth": "m", "sample{n}.cov": "total"},
        {"sample{n}": "percent", "sample{n}_coverage": "total"},
        {"meth_sample{n}": "percent", "depth_sample{n}": "total"},
    ],
)
def test_read_counts_become_betas(names, write_file):
    values = {"total": COVERAGE, "m": METHYLATED, "u": COVERAGE - METHYLATED}
    values["percent"] = 100 * METHYLATED / COVERAGE
    columns = {k.format(n=n + 1): values[v][:, n] for n in range(3) for k, v in names.items()}
    path = write_file(POSITIONS.assign(**columns).to_csv(index=False))
    data = methylens.read(path, min_coverage=10)
    assert (list(data.obs_names), list(data.var_names)) == (
        ["sample1", "sample2", "sample3"],
        list(SITES),
    )
    expected = np.where(COVERAGE >= 10, METHYLATED / COVERAGE, np.nan)
    np.testing.assert_allclose(data.X.T, expected, rtol=1e-6)


def test_counts_under_unknown_names_are_not_percentages():
    with pytest.raises(InputError, match="read counts cannot be converted"):
        load_methylation(pd.DataFrame(np.hstack([METHYLATED, COVERAGE]), SITES, list("abcdef")))


def test_a_methylkit_table_of_one_sample(write_file, assert_matrix_equal):
    betas = BETAS[["S1"]].set_axis(SITES) / 200  # Percentages below 1 are percentages too.
    frequency = 100 * betas["S1"].to_numpy()
    table = POSITIONS.assign(coverage=500, freqC=frequency, freqT=100 - frequency)
    assert_matrix_equal(
        load_methylation(write_file(table.to_csv(index=False), "S1.CpG.txt")), betas
    )


def test_a_methylprep_directory(write_file, assert_matrix_equal):
    for name, betas in BETAS.items():
        table = pd.DataFrame(
            {"noob_meth": 900.0, "noob_unmeth": 100.0, "quality_mask": 0.0}, PROBES
        )
        table = table.assign(poobah_pval=[0.4] + [0.001] * 59, beta_value=betas, m_value=-2.5)
        path = write_file(table.to_csv(), f"run/{name}_processed.csv")
        for channel in ("Grn", "Red"):
            write_file(b"IDAT\3", f"run/{name}_{channel}.idat")
    assert_matrix_equal(load_methylation(path.parent), BETAS[1:].reindex(PROBES))


def test_every_other_column_of_a_genomestudio_sample_is_dropped(assert_matrix_equal):
    extras = {"Signal CY3": 1565.6, "Delta Beta": 0.1, "M-value": 0.4, "Concordance": 0.9}
    table = BETAS.add_suffix(".AVG_Beta")
    table = table.assign(
        **{f"{name}.{key}": value for name in BETAS for key, value in extras.items()}
    )
    assert_matrix_equal(load_methylation(table), BETAS)


@pytest.mark.parametrize("extra", ["M-value", "RAW_VALUE", "PRE_VALUE", "Beta", "Beta_value"])
def test_geos_value_column_is_the_measurement(extra, write_file, assert_matrix_equal):
    path = write_file(BETAS.set_axis([extra, "VALUE", "Score"], axis=1).to_csv(), "S2.csv")
    assert_matrix_equal(load_methylation(path), BETAS[["S2"]])


def test_m_values_beside_betas_are_dropped(assert_matrix_equal):
    assert_matrix_equal(load_methylation(BETAS.join(BETAS.add_suffix("_Mvalue") - 1)), BETAS)


def test_expression_samples_are_never_coverage(assert_matrix_equal):
    genes = [f"ZNF{index}" for index in range(60)]
    counts = pd.DataFrame(COVERAGE, genes, ["P1", "P1_cov", "P1_total"])
    assert_matrix_equal(load_matrix(counts, "expression"), counts)


@pytest.mark.parametrize(
    "names",
    [
        "P FDR BH",
        "p q",
        "mean.diff max.g1 sd.g1 diffmeth.p.adj.fdr",
        "p_ttest p_wilcox",
        "mean_a mean_b mean_diff pvalue",
        "IQR min max rho AUC",
    ],
)
def test_statistics_within_the_beta_range_are_dropped(names, assert_matrix_equal):
    assert_matrix_equal(load_methylation(BETAS.assign(**dict.fromkeys(names.split(), 0.3))), BETAS)


@pytest.mark.parametrize(
    "names", ["methylated_1 methylated_2 unmethylated_1 unmethylated_2", "S1 S1_N S1_M S1_se"]
)
def test_betas_under_the_names_of_other_measures_are_samples(names, assert_matrix_equal):
    table = BETAS.assign(S4=0.5).set_axis(names.split(), axis=1)
    assert_matrix_equal(load_methylation(table), table)


@pytest.mark.parametrize(
    ("label", "suffix", "extra"),
    [(".AVG_Beta", ".Diff Pval", 0.7), ("_beta", "_sd", 0.1), ("_beta", "_M", -2.5), ("", "_n", 9)],
)
def test_a_second_column_of_each_sample_changes_nothing(label, suffix, extra, assert_matrix_equal):
    table = BETAS.add_suffix(label).assign(**{name + suffix: extra for name in BETAS})
    assert_matrix_equal(load_methylation(table), BETAS)


@pytest.mark.parametrize("suffix", [" (Detection Pval)", "_pOOBAH", "_Pdet", "_dp", "_pv"])
def test_spellings_of_detection_p_values(suffix, assert_matrix_equal):
    p_values = BETAS * 0
    p_values.iloc[3, 1] = 0.5
    table = BETAS.join(p_values.add_suffix(suffix))
    assert_matrix_equal(load_methylation(table), BETAS.mask(p_values > 0))


def test_an_unknown_headerless_table_of_calls_is_refused(write_file):
    lines = (f"chr1\tC\t{position}\tCG\tCG\t0.25\t3\t12\n" for position in POSITIONS["start"])
    with pytest.raises(InputError, match="has no header"):
        methylens.read(write_file("".join(lines)))
