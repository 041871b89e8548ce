"""Finding the q- and p-values of a result table, whichever program named its columns."""

import re

import pandas as pd

from methylens.data.columns import find_column, normalize_column_name
from methylens.io.tables import is_blank, parse_numeric_column
from methylens.runtime.errors import InputError, ParameterError, format_examples
from methylens.runtime.provenance import log_event

Q_COLUMNS = ("q", "q value", "qval", "padj", "adj.P.Val", "p.adjust", "adjusted p value", "FDR")
P_COLUMNS = ("p", "p value", "pval")
CHANGE_COLUMNS = ("log_fc", "log2FoldChange", "delta_beta", "meandiff", "meth.diff", "estimate")
_Q_PATTERN = re.compile(r"fdr|qval|adj.*p|p.*adj|^p?bh$|benjamini|bonferroni|holm|sidak|fwer")
_P_PATTERN = re.compile(r"pval|log(10)?[pq]$")
_MIN_NUMERIC_FRACTION = 0.9


def find_significance(
    table: pd.DataFrame, q_column: str | None, source: str
) -> tuple[pd.Series | None, pd.Series | None]:
    """Return the table's q-values and p-values; None for those that it lacks.

    A column is taken by a standard name, or else by a part of its name if only one column has such
    a part, or else if its values are an adjustment of the p-values.
    """
    if q_column is not None and find_column(table, q_column) is None:
        columns = format_examples(table.columns, 12)
        raise ParameterError("q_column", f"is {q_column!r}, but {source} has columns {columns}.")
    q_name = find_column(table, *([q_column] if q_column else Q_COLUMNS))
    p_name = find_column(table, *P_COLUMNS)
    is_standard = q_name is not None
    q_name = q_name or _match_column(table, _Q_PATTERN, source)
    if q_name is None:
        p_name = p_name or _match_column(table, _P_PATTERN, source)
    q, p = (_parse_probabilities(table[n], source) if n else None for n in (q_name, p_name))
    if q is None and p is not None:
        others = _find_probability_columns(table.drop(columns=p_name))
        adjusted = [values for values in others if _is_adjustment(values, p)]
        _raise_if_ambiguous([values.name for values in adjusted], source)
        q = adjusted[0] if adjusted else None
    if q is not None and not is_standard:
        log_event("converted", source, f"the column {q.name!r} is taken as the q-values")
    return q, p


def raise_if_unread_probabilities(table: pd.DataFrame, source: str) -> None:
    """Refuse to select every row of a table that may have q-values under an unknown name."""
    if names := [values.name for values in _find_probability_columns(table)]:
        raise InputError(
            f"{source} has no column named like q or p, but {format_examples(names, 6)} may hold "
            "such values. Name the column as `q_column`; if every row belongs to the list, give "
            "only the names, one a line."
        )


def _match_column(table: pd.DataFrame, pattern: re.Pattern[str], source: str) -> str | None:
    names = [
        name
        for name in table.columns
        if pattern.search(normalize_column_name(name)) and _parse_floats(table[name]) is not None
    ]
    _raise_if_ambiguous(names, source)
    return names[0] if names else None


def _raise_if_ambiguous(names: list[str], source: str) -> None:
    if len(names) > 1:
        raise InputError(
            f"{source} has several columns that may select its rows: {format_examples(names, 6)}. "
            "Name the q-values as `q_column`."
        )


def _strip_bounds(column: pd.Series) -> pd.Series:
    """R prints the smallest p-values as `<2e-16`."""
    return (
        column if pd.api.types.is_numeric_dtype(column) else column.astype("str").str.lstrip("< ")
    )


def _parse_floats(column: pd.Series) -> pd.Series | None:
    """Return the column's numbers, or None if it is a column of text."""
    values = parse_numeric_column(_strip_bounds(column), strict=False)
    return values if values.count() > _MIN_NUMERIC_FRACTION * (~is_blank(column)).sum() else None


def _parse_probabilities(column: pd.Series, source: str) -> pd.Series:
    values = parse_numeric_column(_strip_bounds(column), source=source)
    if not values.dropna().between(0, 1).all():
        raise InputError(
            f"The column {column.name!r} of {source} has values outside 0 to 1, so they are not "
            "probabilities. Undo any logarithm, or give the selected names, one a line."
        )
    return values


def _find_probability_columns(table: pd.DataFrame) -> list[pd.Series]:
    effects = (find_column(table, name) for name in (*CHANGE_COLUMNS, "score"))
    columns = (
        _parse_floats(table[name]) for name in table.columns.difference([*filter(None, effects)])
    )
    return [
        values
        for values in columns
        if values is not None and values.dropna().between(0, 1).all() and (values % 1 > 0).any()
    ]


def _is_adjustment(values: pd.Series, p: pd.Series) -> bool:
    """Multiple-testing adjustments never lower a p-value, and keep their order."""
    pairs = pd.DataFrame({"p": p, "q": values}).dropna().sort_values(["p", "q"])
    return bool((pairs["q"] >= pairs["p"]).all() and pairs["q"].is_monotonic_increasing)
