"""Columns of a sample sheet as predictors of a linear model."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from methylens.data.labels import get_column, get_labels
from methylens.io.tables import is_blank, parse_numeric_column
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event

SOURCE = "the sample sheet"
COVARIATE_TYPES = ("categorical", "continuous")
# A column with this fraction of numbers, but not only numbers, has typing errors.
MIN_NUMERIC_FRACTION = 0.8
# Cell fractions are often saved with two decimals.
FRACTION_SUM_TOLERANCE = 0.03

# Each matches a word of a column's name. The longer ones also match in compounds, such as beadchip.
IDENTIFIER_WORD = re.compile(
    r".*(array|batch|chip|code|date|group|plate|sentrix|slide).*"
    r"|category|center|centre|class|cluster|cohort|donor|id|lane|patient|run|well"
)
QUANTITY_WORD = re.compile(
    r".*(days|height|hours|months|percent|purity|weeks|weight|years|yrs).*|age|bmi|pmi"
)
# Integers under any other name are categories if these number at most this fraction of the samples.
MAX_CATEGORY_FRACTION = 2 / 3


def to_name_list(columns: str | Sequence[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def parse_covariates(sheet: pd.DataFrame, names: str | Sequence[str] | None) -> pd.DataFrame:
    """The columns `names` of `sheet`, as floats or as text labels, with NA where missing.

    `NAME:categorical` or `NAME:continuous` states a column's type. Of fractions that sum to 1, the
    last is dropped, because the intercept and the others determine it.
    """
    columns = [_parse_covariate(sheet, name) for name in to_name_list(names)]
    covariates = pd.DataFrame({column.name: column for column in columns}, sheet.index)
    while len(columns) > 1 and (fractions := _find_fractions(covariates)):
        message = f"covariate {fractions[-1]!r}, because {', '.join(fractions)} sum to 1"
        log_event("dropped", SOURCE, message)
        covariates = covariates.drop(columns=fractions[-1])
    return covariates


def parse_continuous(sheet: pd.DataFrame, name: str) -> pd.Series:
    """The column `name` as floats, with NaN where missing. Any other text is an error."""
    values, text = _split_numbers(get_column(sheet, name))
    if len(text):
        raise InputError(
            f"Column {name!r} of {SOURCE} is used as a continuous variable, but contains "
            f"{format_examples(text.unique())}. Correct those cells, or leave them empty."
        )
    return values


def describe_covariate(column: pd.Series) -> str:
    if column.nunique() == 1:
        return "constant"
    return "continuous" if column.dtype.kind == "f" else f"{column.nunique():,} categories"


def encode_covariates(covariates: pd.DataFrame) -> FloatArray:
    """Samples x predictors: floats unchanged, and an indicator for each category but the first."""
    columns = [
        column.to_numpy()[:, None] if column.dtype.kind == "f" else encode_one_hot(column)[:, 1:]
        for _, column in covariates.items()
    ]
    return np.hstack([np.empty((len(covariates), 0)), *columns])


def encode_one_hot(labels: pd.Series) -> FloatArray:
    """Samples x categories, in order of name."""
    codes, categories = pd.factorize(labels, sort=True)
    return (codes[:, None] == np.arange(len(categories))).astype(np.float64)


def _parse_covariate(sheet: pd.DataFrame, specification: str) -> pd.Series:
    name, _, covariate_type = specification.rpartition(":")
    if specification in sheet or covariate_type not in COVARIATE_TYPES:
        name = specification
        covariate_type = "categorical" if _is_categorical(sheet, name) else "continuous"
    column = (parse_continuous if covariate_type == "continuous" else get_labels)(sheet, name)
    log_event("read", SOURCE, f"{name!r} is taken as {describe_covariate(column)}")
    return column.rename(name)


def _split_numbers(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """A column's finite numbers as floats, and its cells that are neither numbers nor blank."""
    values = parse_numeric_column(column, source=SOURCE, strict=False).astype(np.float64)
    unparsed = column[values.isna()]
    text = unparsed[~is_blank(unparsed)] if len(unparsed) else unparsed
    return values.where(np.isfinite(values)), text


def _is_categorical(sheet: pd.DataFrame, name: str) -> bool:
    """Numbers that could be codes are categories: a slope over codes leaves their effects in."""
    column = get_column(sheet, name)
    values, text = _split_numbers(column)
    values = values.dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    name_type = _infer_type_from_name(name)
    level_count, is_integer = values.nunique(), not (values % 1).any()
    has_few_levels = level_count <= MAX_CATEGORY_FRACTION * len(values)
    could_be_codes = has_few_levels or (is_integer and level_count < len(values))
    if name_type == "categorical" and could_be_codes:
        return True
    if len(text):
        return len(values) < MIN_NUMERIC_FRACTION * (len(values) + len(text))
    if name_type == "continuous" or not (is_integer and could_be_codes):
        return False
    is_numbering = values.min() in (0, 1) and values.max() - values.min() < level_count
    return bool(is_numbering or has_few_levels)


def _infer_type_from_name(name: str) -> str | None:
    """The last indicative word before any "at" decides: age_at_run is a quantity, age_group not."""
    words = map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))
    for word in reversed(list(takewhile(lambda word: word != "at", words))):
        if QUANTITY_WORD.fullmatch(word):
            return "continuous"
        if IDENTIFIER_WORD.fullmatch(word):
            return "categorical"
    return None


def _find_fractions(covariates: pd.DataFrame) -> list[str]:
    """The names of two or more columns that sum to 1, or to 100, in every sample."""
    values = covariates.select_dtypes("float").dropna()
    values = values.loc[:, (values.min() >= -FRACTION_SUM_TOLERANCE) & (values.std() > 0)]
    if not 1 < values.shape[1] < len(values):
        return []
    weights = np.linalg.lstsq(values.to_numpy(), np.ones(len(values)))[0]
    for total in (1, 100):
        members = values.loc[:, np.abs(weights * total - 1) < 0.9]
        errors = (members.sum(axis=1) / total - 1).abs()
        if members.shape[1] > 1 and errors.max() <= FRACTION_SUM_TOLERANCE:
            return list(members)
    return []
