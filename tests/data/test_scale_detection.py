"""A scale is decided on evidence from all samples."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import methylens
from methylens import InputError
from methylens.data.matrix import Scale
from methylens.io.loading import load_expression, load_methylation


def simulate_m_values(seed=0, shape=(400, 12)):
    rng = np.random.default_rng(seed)
    values = rng.choice([-3.5, 0, 3], (shape[0], 1), p=[0.4, 0.2, 0.4]) + rng.normal(0, 0.5, shape)
    probes = [f"cg{index:08}" for index in range(shape[0])]
    return pd.DataFrame(values, probes, [f"S{index}" for index in range(shape[1])])


def convert_to_betas(m_values):
    return 1 / (1 + 2**-m_values)


def center_rows(table):
    return table.sub(table.mean(axis=1), axis=0)


def standardize_rows(table):
    return center_rows(table).div(table.std(axis=1), axis=0)


M_VALUES = simulate_m_values()
BETAS = convert_to_betas(M_VALUES)
LOG_EXPRESSION = (M_VALUES + 8).set_axis([f"ZNF{index}" for index in range(400)])


def set_first_cell(table, value):
    table = table.copy()
    table.iloc[0, 0] = value
    return table


@given(st.integers(0, 1000), st.integers(30, 600), st.integers(1, 40), st.sampled_from("bmp"))
def test_each_scale_is_detected_in_any_shape(seed, row_count, sample_count, scale):
    m_values = simulate_m_values(seed, (row_count, sample_count))
    betas = convert_to_betas(m_values)
    matrix = load_methylation({"b": betas, "m": m_values, "p": 100 * betas}[scale])
    assert matrix.scale[0] == scale
    np.testing.assert_allclose(matrix.values, betas, atol=1e-6)


@pytest.mark.parametrize(
    "table",
    [
        standardize_rows(BETAS),
        standardize_rows(BETAS).iloc[:, :4],
        standardize_rows(BETAS.T).T,
        set_first_cell(standardize_rows(BETAS), 55),
        center_rows(BETAS) / 4,
        center_rows(M_VALUES) * 5,
        BETAS - 0.5,
        set_first_cell(14 * BETAS, 99),
    ],
)
def test_standardized_values_need_a_stated_scale(table):
    with pytest.raises(InputError, match=r"does not look like methylation.*`scale`"):
        load_methylation(table)


@pytest.mark.parametrize("majority", range(3))
@pytest.mark.parametrize("offset", [1, 2])
def test_mixed_scales_name_the_samples(majority, offset):
    tables = [BETAS, M_VALUES, 100 * BETAS]
    other = tables[(majority + offset) % 3]
    with pytest.raises(InputError, match="are not: 'S3', 'S7'"):
        load_methylation(tables[majority].assign(S3=other["S3"], S7=other["S7"]))


@pytest.mark.parametrize("table", [BETAS, M_VALUES, 100 * BETAS])
def test_one_outlier_is_named(table):
    with pytest.raises(InputError, match="row 'cg00000000', column 'S0' holds -999"):
        load_methylation(set_first_cell(table, -999))


def test_a_few_betas_beyond_the_range_are_clipped():
    table = BETAS.copy()
    table[:4] = -0.03
    assert (load_methylation(table).values[:4] == 0).all()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (set_first_cell(LOG_EXPRESSION, 999), "column 'S0' holds 999"),
        (set_first_cell(standardize_rows(LOG_EXPRESSION), 55), "column 'S0' holds 55"),
        (set_first_cell(LOG_EXPRESSION, 50.5).T.assign(ZNF0=70.5).T, "holds 70.5"),
        (LOG_EXPRESSION.assign(S1=2 ** LOG_EXPRESSION["S1"]), "linear in 'S1'"),
        ((2**LOG_EXPRESSION).assign(S1=LOG_EXPRESSION["S1"]), "log2 in 'S1'"),
        (LOG_EXPRESSION.round(), "distributed like counts"),
    ],
)
def test_ambiguous_expression_needs_a_stated_scale(table, cause):
    with pytest.raises(InputError, match=f"{cause}.*`expression_scale`"):
        load_expression(table)
    np.testing.assert_allclose(load_expression(table, scale="log2").values, table, rtol=1e-6)
    assert "source_scale" not in methylens.read(table).uns["methylens"]


def test_clear_expression_scales_are_detected():
    counts = (2**LOG_EXPRESSION).round()
    counts["S1"] = counts["S1"] // 500  # A failed library.
    for table, scale in (
        (LOG_EXPRESSION, Scale.LOG2),
        (standardize_rows(LOG_EXPRESSION), Scale.LOG2),
        (2**LOG_EXPRESSION - 20, Scale.LINEAR),
        (counts, Scale.COUNTS),
    ):
        assert load_expression(table).scale is scale


def test_betas_stacked_on_m_values_and_log_intensities_beside_them_are_refused():
    m_values = simulate_m_values()
    with pytest.raises(InputError, match="set `scale`"):
        load_methylation(pd.concat([convert_to_betas(m_values[:200]), m_values[200:]]))
    with pytest.raises(InputError, match="are not: 'S3'"):
        load_methylation(m_values.assign(S3=m_values["S3"] / 2 + 11))


@pytest.mark.parametrize("code", [9999, -999])
def test_a_code_for_missing_values_in_log_expression_is_refused(code):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(7, 2, (1000, 6)), [f"GENE{index}" for index in range(1000)])
    table = table.add_prefix("S")
    assert load_expression(2**table).scale is Scale.LINEAR
    with pytest.raises(InputError, match=f"look like logs.*holds {code}"):
        load_expression(table.mask(rng.random(table.shape) < 0.02, code))
