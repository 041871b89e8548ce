import numpy as np
import pandas as pd
import pytest

from methylens.preprocess.covariates import parse_covariates

AGES = [31, 45, 45, 52, 52, 52, 60, 60, 77, 77, 31, 45]


@pytest.mark.parametrize(
    ("name", "values", "is_categorical"),
    [
        ("age", AGES, False),
        ("PatientAge", AGES, False),
        ("age_group", AGES, True),
        ("age_at_run", AGES, False),
        ("ageyrs", AGES, False),
        ("tumor_cell_percentage", AGES, False),
        ("beadchip", [205000110011, 205000110047, 205000110047, 205000230090], True),
        ("batchnum", [101, 104, 104, 109], True),
        ("x", [11, 11, 14, 14, 19, 19, 23, 30, 31], True),
        ("x", AGES, True),
        ("x", [1, 2, 3, 4, 5, 6, 7, 8, 1, 2], True),
        ("x", [12, 57, 33, 33, 90, 4, 71, 18], False),
        ("x", [0.25, 0.5] * 4, False),
        ("x", pd.Categorical([0.25, 0.5, 0.75]), True),
        ("Sentrix_ID", [205000110011, 205000110047, 205000110047, 205000230090], True),
        ("batch", ["3.1", "3.10", "3.2"] * 2, True),
        ("plate", [*range(9), 1, "repeat"], True),
        ("array_intensity", [9.5, 9.5, 10.2, 11.7], False),
        ("x", list("abca"), True),
    ],
)
def test_type_is_inferred(name, values, is_categorical):
    column = parse_covariates(pd.DataFrame({name: values}), name)[name]
    assert (column.dtype.kind != "f") == is_categorical


def test_stated_type_overrides_the_inferred_one():
    sheet = pd.DataFrame({"age": AGES, "plate": AGES, "ratio:continuous": list("ab") * 6})
    covariates = parse_covariates(
        sheet, ["age:categorical", "plate:continuous", "ratio:continuous"]
    )
    assert [dtype.kind == "f" for dtype in covariates.dtypes] == [False, True, False]


@pytest.mark.parametrize("total", [1, 100])
@pytest.mark.parametrize("cell_count", [2, 6, 12])
def test_only_a_complete_set_of_fractions_loses_a_column(total, cell_count):
    rng = np.random.default_rng(cell_count)
    fractions = rng.dirichlet(np.linspace(8, 1, cell_count), 60).round(2) * total
    sheet = pd.DataFrame(fractions).add_prefix("cell").assign(age=rng.integers(20, 80, 60))
    names = [f"{name}:continuous" for name in sheet]
    with pytest.warns(UserWarning, match="sum to 1"):
        assert parse_covariates(sheet, names).shape[1] == cell_count
    assert parse_covariates(sheet, names[1:]).shape[1] == cell_count
