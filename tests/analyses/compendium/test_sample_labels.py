import numpy as np
import pandas as pd
import pytest

import methylens
from methylens.analyses.compendium.labels import parse_labels


def parse_fields(fields):
    return parse_labels(pd.DataFrame([fields], ["s"])).iloc[0]


@pytest.mark.parametrize(
    ("fields", "years"),
    [
        ({"age": 32}, 32),
        ({"Age (y)": "61,5"}, 61.5),
        ({"age_months": 18}, 1.5),
        ({"ageInMonths": 18}, 1.5),
        ({"age (weeks)": "52"}, 364 / 365.25),
        ({"donor age": "6 months"}, 0.5),
        ({"age": "45-year-old"}, 45),
        ({"age": 24, "age unit": "months"}, 2),
        ({"age at diagnosis": "70 yrs"}, 70),
        ({"characteristics_ch1.2": "agebloodtaken: x; age: 44"}, 44),
        ({"age": "newborn"}, 0),
        ({"maternal age": 30, "age": 1}, 1),
        ({"age": "40-50"}, np.nan),
        ({"age": ">89"}, np.nan),
        ({"age": 999}, np.nan),
        ({"age": -1}, np.nan),
        ({"stage": 3, "passage": 12, "percentage": 50}, np.nan),
        ({"gestational age": 39}, np.nan),
        ({"DNAmAge": 50, "age of onset": 20}, np.nan),
    ],
)
def test_age(fields, years):
    np.testing.assert_allclose(parse_fields(fields)["age"], years)


@pytest.mark.parametrize(
    ("fields", "sex"),
    [
        ({"gender": "Female"}, "female"),
        ({"Sex": "M"}, "male"),
        ({"characteristics_ch1": "Sex: F"}, "female"),
        ({"sex (1=male, 2=female)": 2}, "female"),
        ({"sex (female=0, male=1)": 1}, "male"),
        ({"title": "liver_female_3"}, "female"),
        ({"sex": 1}, None),
        ({"predicted sex": "M"}, None),
        ({"title": "pool of male and female donors"}, None),
    ],
)
def test_sex(fields, sex):
    assert parse_fields(fields)["sex"] == sex


@pytest.mark.parametrize(
    ("fields", "tissue"),
    [
        ({"tissue": "Whole Blood"}, "blood"),
        ({"source_name_ch1": "PBMC_12"}, "blood"),
        ({"cell type": "CD4+ T cells"}, "blood"),
        ({"tissue": "umbilical cord blood"}, "cord blood"),
        ({"tissue": "renal cortex"}, "kidney"),
        ({"tissue": "frontal cortex", "title": "blood and brain study 4"}, "brain"),
        ({"tissue": "primary tumor", "source name": "Colorectal cancer"}, "colon"),
        ({"tissue": "Retina", "title": "high blood pressure"}, "retina"),
        ({"title": "father 1", "delivery": "liver"}, None),
    ],
)
def test_tissue(fields, tissue):
    assert parse_fields(fields)["tissue"] == tissue


def test_real_series_matrix(real_data):
    labels = parse_labels(methylens.read(real_data / "formats/geo/GSE41169_series_matrix.txt").obs)
    assert list(labels["age"]) == [32, 24, 65, 25, 32]
    assert list(labels["sex"]) == [*["male"] * 4, "female"]
    assert set(labels["tissue"]) == {"blood"}
