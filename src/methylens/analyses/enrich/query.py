"""The query: a plain list, a BED file, or the significant rows of a result table."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methylens.analyses.enrich.columns import (
    CHANGE_COLUMNS,
    P_COLUMNS,
    Q_COLUMNS,
    find_significance,
    raise_if_unread_probabilities,
)
from methylens.analyses.enrich.config import RowSelectionConfig
from methylens.annotation.intervals import (
    extract_intervals,
    find_coordinate_columns,
    is_marked_significant,
    read_bed,
)
from methylens.data.columns import find_column, to_text_column
from methylens.data.platforms import are_gene_ids, are_probe_ids
from methylens.io.files import read_prefix, resolve_path
from methylens.io.tables import (
    LIST_HEADERS,
    get_source_name,
    is_path,
    move_index_to_column,
    parse_numeric_column,
    read_list,
    read_table,
)
from methylens.io.writers import MANIFEST_FILENAME
from methylens.results.result import Result
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event
from methylens.stats.multiple_testing import SIGNIFICANT_Q, benjamini_hochberg

RANKING_FRACTION = 0.05
RESULT_TABLES = {
    "differential": "probes",
    "probes": "genes",
    "regions": "regions",
    "signature": "signature",
    "states": "features",
}
"""The table of each analysis that holds its findings."""
_MATRIX_SUFFIXES, _MATRIX_COLUMNS = (".h5ad", ".rds", ".rda", ".rdata"), 20
_FRACTION = re.compile(rb"(?<![\w.])(?:\d\d?\.|0,)\d")
_COORDINATE = r"\d[\d,]*(\.0|(\.\d+)?e\+\d+)?"
_BED_ROW = re.compile(rf"(?i)((\d+ )?chr\S+|\d\d?|[XY]|MT|NC_\S+)( {_COORDINATE}){{2}}( |$)")
_MAX_FILTERED_Q = 0.25
"""A table whose q-values all lie below this was filtered, and is not all that was tested."""


@dataclass(frozen=True)
class Query:
    """The selected `names` or `regions`, and all that were tested where that is known.

    Regions are as `read_bed` returns them, with a table's n_probes and genes if it has those.
    """

    source: str
    names: list[str]
    tested: list[str] | None = None
    probe_counts: pd.Series | None = None
    regions: pd.DataFrame | None = None
    tested_regions: pd.DataFrame | None = None


def read_query(source: Any, config: RowSelectionConfig) -> Query:
    """A table with q-values gives its significant rows, and a ranking its top; a list all of it."""
    name, ranking = get_source_name(source, "list"), _read_adjacent_ranking(source)
    if isinstance(source, Result):
        source, name = _get_result_table(source), f"the {source.run.analysis} result"
    if is_path(source) and not read_prefix(source).strip(b"\xef\xbb\xbf \t\r\n"):
        raise InputError(f"The list is empty: there are no names in {name}. Give one a line.")
    table = _read_named_table(source)
    if table is None or _is_headerless_bed(table):
        if config.direction or config.q_column:
            option = "direction" if config.direction else "q_column"
            raise InputError(f"`{option}` needs a result table with a header, which {name} is not.")
        if table is not None:
            return Query(name, [], regions=read_bed(source)[: config.top])
        names = read_list(source)
        return Query(name, names[: config.top], ranking or (names if config.top else None))
    if _has_interval_row(table) and not (
        find_coordinate_columns(table) or find_column(table, *LIST_HEADERS) == table.columns[0]
    ):
        raise InputError(
            f"{name} seems to hold regions, but its first row ({format_examples(table.columns)}) "
            "is neither an interval nor a header. Name the columns chrom, start and end."
        )
    is_ranking = is_path(source) and Path(source).stem == "ranking"
    query = _select_rows(table, source, name, config, is_ranking=is_ranking)
    return replace(query, tested=ranking) if ranking else query


def apply_background(query: Query, source: Any) -> Query:
    """Set what was tested from a list, regions, a result table or the features of a matrix."""
    name = get_source_name(source, "background")
    if isinstance(source, Result):
        source = _get_result_table(source)
    if _is_matrix(source):
        from methylens.io.loading import load_matrix

        return replace(query, tested=list(load_matrix(source, "background").feature_names))
    if (table := _read_named_table(source)) is not None:
        if _is_headerless_bed(table):
            return replace(query, tested=None, tested_regions=read_bed(source))
        if _holds_regions(table):
            return replace(query, tested=None, tested_regions=_extract_regions(table, name))
        if column := find_column(table, *Q_COLUMNS, *P_COLUMNS, "score"):
            is_tested = parse_numeric_column(table[column], strict=False).notna()
            return replace(query, tested=_get_distinct_names(_get_names(table)[is_tested]))
    return replace(query, tested=read_list(source, "background"))


def _select_rows(
    table: pd.DataFrame, source: Any, name: str, config: RowSelectionConfig, *, is_ranking: bool
) -> Query:
    scores, q = _get_scores_and_q(table, config, name)
    names, top, has_regions = _get_names(table), config.top, _holds_regions(table)
    if scores is None:
        if not has_regions and config.direction is None:
            all_names = read_list(source)
            return Query(name, all_names[:top], all_names if top else None)
        scores = pd.Series(-np.arange(len(table)), table.index)
    is_tested = scores.notna() & ((names != "") | has_regions)
    is_selected = is_tested & _get_direction_mask(table, config.direction, name)
    if top is None and q is None and is_ranking:
        top = int(np.ceil(RANKING_FRACTION * is_tested.sum()))
        log_event("warning", name, f"its top {RANKING_FRACTION:.0%} is tested; see `top`")
    rule = "all"
    if top is not None:
        keys = pd.DataFrame({"score": -scores, "name": names})[is_selected]
        is_selected &= table.index.isin(keys.sort_values(["score", "name"]).index[:top])
        rule = f"the top {top:,}"
    elif q is not None:
        is_selected, rule = is_selected & (q < config.max_q), f"q < {config.max_q:g}"
        if config.max_q == SIGNIFICANT_Q and not config.q_column:
            is_selected &= is_marked_significant(table)
    rule += f", going {config.direction}" if config.direction else ""
    if not is_selected.any():
        raise InputError(
            f"The list is empty: none of the {is_tested.sum():,} tested rows of {name} passes "
            f"({rule}). Raise `max_q`, or select the best rows with `top`."
        )
    log_event("read", name, f"{is_selected.sum():,} of {is_tested.sum():,} rows selected ({rule})")
    is_complete = top is not None if q is None else q.max() > _MAX_FILTERED_Q
    if has_regions:
        regions = _extract_regions(table, name).set_axis(table.index)
        tested_regions = regions[is_tested] if is_complete else None
        return Query(name, [], regions=regions[is_selected], tested_regions=tested_regions)
    query = Query(name, _get_distinct_names(names[is_selected]))
    if not is_complete:
        return query
    counts = _parse_column(table[is_tested], ("n_probes",), name)
    probe_counts = None if counts is None else counts.set_axis(names[is_tested])
    return replace(query, tested=_get_distinct_names(names[is_tested]), probe_counts=probe_counts)


def _get_scores_and_q(
    table: pd.DataFrame, config: RowSelectionConfig, name: str
) -> tuple[pd.Series | None, pd.Series | None]:
    """A higher score is better, and rows that were not tested have none.

    A table with p-values only gets q-values, unless it was filtered to the small ones.
    """
    if {"probe", "rank", "marks"} <= set(table.columns) and config.q_column is None:
        # A signature: its columns of betas are no q-values.
        return None, None
    q, p = find_significance(table, config.q_column, name)
    if q is not None:
        return -q if p is None else -p.fillna(q).where(q.notna()), q
    if p is None:
        if config.top is None:
            raise_if_unread_probabilities(table, name)
        return _parse_column(table, ("score",), name), None
    if not p.max() > _MAX_FILTERED_Q:
        return -p, None
    log_event("converted", name, "p-values to q-values, by Benjamini and Hochberg's method")
    return -p, pd.Series(benjamini_hochberg(p.to_numpy()), index=p.index)


def _get_direction_mask(table: pd.DataFrame, direction: str | None, name: str) -> pd.Series | bool:
    if direction is None:
        return True
    if (change := _parse_column(table, CHANGE_COLUMNS, name)) is None:
        raise InputError(
            f"`direction` needs a column log_fc or delta_beta, which {name} lacks. Give the table "
            "of `methylens differential` or `methylens regions`, or omit the option."
        )
    return change > 0 if direction == "up" else change < 0


def _get_result_table(result: Result) -> pd.DataFrame:
    if (table := result.tables.get(RESULT_TABLES.get(result.run.analysis, ""))) is None:
        raise InputError(
            f"A result of {result.run.analysis} has no single list to test. Give one of its "
            f"tables or columns, or a result of {', '.join(RESULT_TABLES)}."
        )
    return table


def _read_named_table(source: Any) -> pd.DataFrame | None:
    """Return `source` as a table with a header, or None if it has fewer than two columns."""
    if isinstance(source, pd.DataFrame):
        table = move_index_to_column(source).rename(columns=str)
    elif is_path(source) or hasattr(source, "columns"):
        words = (*LIST_HEADERS, *Q_COLUMNS, *P_COLUMNS, "score", "start", "end")
        try:
            table = read_table(source, "list", header_words=words)
        except InputError:
            # Lists need not be tidy tables. If this is neither, `read_list` names the defect.
            return None
    else:
        return None
    return table if table.shape[1] > 1 and (len(table) or _is_headerless_bed(table)) else None


def _is_headerless_bed(table: pd.DataFrame) -> bool:
    """Whether the row that was read as the header is an interval."""
    if list(table.columns[:3]) == ["0", "1", "2"]:
        return _has_interval_row(table)
    return _BED_ROW.match(" ".join(table.columns)) is not None


def _has_interval_row(table: pd.DataFrame) -> bool:
    return any(_BED_ROW.match(" ".join(map(str, row))) for row in table.head(1).to_numpy())


def _holds_regions(table: pd.DataFrame) -> bool:
    """Tables of probes or genes may have coordinates too."""
    if (columns := find_coordinate_columns(table)) is None:
        return False
    first = to_text_column(table.iloc[:1000, 0])
    if table.columns[0] == columns[0]:
        return True
    has_names = find_column(table, "probe", "gene", "symbol", "gene symbol", "gene id")
    return not (has_names or are_probe_ids(first) or are_gene_ids(first))


def _extract_regions(table: pd.DataFrame, name: str) -> pd.DataFrame:
    regions = extract_intervals(table, name)
    if {"n_probes", "genes"} <= set(table.columns):
        regions["n_probes"] = parse_numeric_column(table["n_probes"], source=name).to_numpy()
        regions["genes"] = to_text_column(table["genes"]).to_numpy()
    return regions


def _get_names(table: pd.DataFrame) -> pd.Series:
    first = to_text_column(table.iloc[:, 0])
    column = None if are_probe_ids(first) else find_column(table, *LIST_HEADERS)
    return first if column is None else to_text_column(table[column])


def _parse_column(table: pd.DataFrame, columns: tuple[str, ...], name: str) -> pd.Series | None:
    column = find_column(table, *columns)
    return None if column is None else parse_numeric_column(table[column], source=name)


def _is_matrix(source: Any) -> bool:
    """Whether these are measurements, which are far too many to read as fields of text."""
    if isinstance(source, pd.DataFrame):
        return len(source.select_dtypes("floating").columns) >= _MATRIX_COLUMNS
    if not is_path(source):
        return hasattr(source, "var_names")
    if resolve_path(source).is_dir() or Path(source).suffix.lower() in _MATRIX_SUFFIXES:
        return True
    lines = read_prefix(source, 1 << 20).splitlines()[-2:]
    return any(len(_FRACTION.findall(line)) >= _MATRIX_COLUMNS for line in lines)


def _read_adjacent_ranking(source: Any) -> list[str] | None:
    """Return the probes that a signature was selected from, if it is a result or is in one."""
    if isinstance(source, Result) and source.run.analysis == "signature":
        return source.tables["ranking"]["probe"].tolist()
    if not is_path(source) or Path(source).name not in ("signature.tsv", "compact.tsv"):
        return None
    ranking = Path(source).with_name("ranking.tsv")
    if not (ranking.is_file() and ranking.with_name(MANIFEST_FILENAME).is_file()):
        return None
    log_event("read", ranking.name, "the probes that the signature was selected from")
    return read_list(ranking, "ranking")


def _get_distinct_names(names: pd.Series) -> list[str]:
    return names[names != ""].drop_duplicates().tolist()
