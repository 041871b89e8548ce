"""Association of each column of a sample sheet with the principal components and the group."""

import re

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import fdtrc

from methylens.data.labels import infer_column_types
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.stats.multiple_testing import benjamini_hochberg

MAX_LEVEL_COUNT = 200
MAX_CODED_LEVEL_COUNT = 5
COLUMNS = ["column", "response", "r_squared", "p", "q"]

_IDENTIFIER_NAME = re.compile(r"(?i)batch|slide|sentrix|plate|chip|barcode|patient|donor|(\b|_)id$")


def select_variables(sheet: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that can be tested: continuous ones as floats, the others as text.

    Numbers are categories if there are few, or if the column's name marks them as identifiers.
    """
    variables = {}
    for name, column in infer_column_types(sheet).items():
        level_count = column.nunique()
        is_coded = level_count <= MAX_CODED_LEVEL_COUNT or _IDENTIFIER_NAME.search(str(name))
        if column.dtype.kind in "fiu" and not is_coded:
            variables[name] = column.astype(float).replace([np.inf, -np.inf], np.nan)
        elif 2 <= level_count <= min(MAX_LEVEL_COUNT, 0.75 * column.count()):
            variables[name] = column.astype("str").str.removesuffix(".0")
    return pd.DataFrame(variables, sheet.index)


def compute_associations(
    variables: pd.DataFrame, responses: pd.DataFrame, patient_ids: IntArray
) -> pd.DataFrame:
    """Test each column of `variables` against each of `responses`, with Pillai's trace.

    `r_squared` is the squared correlation of two continuous columns, the squared correlation
    ratio if one is categorical, and the square of Cramér's V if both are.
    """
    rows = []
    for name, variable in variables.items():
        for response_name, response in responses.items():
            is_observed = (variable.notna() & response.notna()).to_numpy()
            if name != response_name and is_observed.any():
                columns = variable[is_observed], response[is_observed]
                rows.append((name, response_name, *_test_pair(*columns, patient_ids[is_observed])))
    table = pd.DataFrame(rows, columns=COLUMNS[:-1]).astype({"r_squared": float, "p": float})
    return table.assign(q=benjamini_hochberg(table["p"].to_numpy()))


def _test_pair(first: pd.Series, second: pd.Series, patient_ids: IntArray) -> tuple[float, float]:
    designs = [_encode_column(first), _encode_column(second)]
    # A property of the patient, such as age, has one observation a patient, not one a sample.
    _, first_rows, inverse, counts = np.unique(
        patient_ids, return_index=True, return_inverse=True, return_counts=True
    )
    if len(counts) < len(inverse) and np.array_equal(designs[0][first_rows][inverse], designs[0]):
        sums = np.zeros((len(counts), designs[1].shape[1]))
        np.add.at(sums, inverse, designs[1])
        designs = [designs[0][first_rows], sums / counts[:, None]]
    left, right = (orth(design - design.mean(axis=0), rcond=1e-8) for design in designs)
    sample_count, ranks = len(left), (left.shape[1], right.shape[1])
    smaller_rank = min(ranks)
    residual_df = smaller_rank * (sample_count - max(ranks) - 1)
    if residual_df <= 0:
        return np.nan, np.nan
    r_squared = min(float(((left.T @ right) ** 2).sum()) / smaller_rank, 1 - 1e-12)
    model_df = ranks[0] * ranks[1]
    f_statistic = r_squared / (1 - r_squared) * residual_df / model_df
    return r_squared, float(fdtrc(model_df, residual_df, f_statistic))


def _encode_column(column: pd.Series) -> FloatArray:
    if column.dtype.kind == "f":
        return column.to_numpy(np.float64)[:, None]
    codes, levels = pd.factorize(column)
    return np.eye(len(levels))[codes]
