"""Each gene's change in expression: from counts, from log expression, or from a user's table."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from methylens.analyses.regulation.config import LabelConfig, StudyConfig
from methylens.analyses.regulation.counts import are_mostly_integers, run_deseq2
from methylens.cohort.design import StudyDesign, build_design
from methylens.cohort.duplicates import merge_identifiers
from methylens.cohort.feature_tests import compare_features
from methylens.config.types import Source
from methylens.data import platforms, scales
from methylens.data.columns import find_column
from methylens.data.matching import match_names
from methylens.data.matrix import Matrix
from methylens.data.pairing import get_patient_ids
from methylens.io.files import is_workbook, iterate_line_blocks, read_prefix
from methylens.io.loading import finalize_numbers, read_clean_matrix
from methylens.io.sample_sheets import join_sample_metadata
from methylens.io.tables import get_source_name, is_blank, is_path, parse_numeric_column, read_table
from methylens.runtime.errors import InputError, format_examples, parse_choice
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_event
from methylens.stats.multiple_testing import benjamini_hochberg

FOLD_COLUMNS = ("log2FoldChange", "logFC", "log2FC", "avg_log2FC", "logFoldChange", "LFC")
Q_COLUMNS = ("padj", "FDR", "adj.P.Val", "q", "qvalue", "qval", "p_val_adj")
P_COLUMNS = ("pvalue", "pval", "p")
NAME_COLUMNS = (
    *("transcript", "transcript id", "refseq", "target id", "gene", "genes", "symbol"),
    *("gene symbol", "gene name", "hgnc symbol", "external gene name", "gene id", "ensembl"),
    *("ensembl gene id", "entrez", "entrez id", "column 1", "row", "id", "name"),
)
HEADER_BYTES = 1 << 14
_FOLD_PATTERN = re.compile(rb"lfc|log[\W_]*2?[\W_]*f(c|old)", re.I)


class ExpressionChanges(NamedTuple):
    """`table` has log_fc and q. `names` has a column for each way that rows are named."""

    table: pd.DataFrame
    names: pd.DataFrame
    source: str
    test: str


def compute_expression_changes(
    config: LabelConfig,
    study: StudyConfig,
    sample_metadata: pd.DataFrame,
    patient_ids: pd.Series,
    workers: Workers,
) -> ExpressionChanges:
    """Test A minus B. The samples need not be those of the methylation.

    `sample_metadata` and `patient_ids` describe the methylation samples.
    """
    source, scale, count_test = config.expression, config.expression_scale, config.count_test
    scale = scale and parse_choice(scale, scales.EXPRESSION_SCALES, "expression scale")
    samples = sample_metadata if study.cohort.samples is None else study.cohort.samples
    if _may_be_results(source):
        table = read_table(source, "expression", header_words=(*FOLD_COLUMNS, *Q_COLUMNS))
        if find_column(table, *FOLD_COLUMNS):
            return _parse_results(table, get_source_name(source, "expression table"))
    matrix = read_clean_matrix(source, "expression")
    if platforms.are_probe_ids(matrix.feature_names):
        raise InputError(
            f"{matrix.source} was given as expression, but its rows are methylation probes. Give "
            "the methylation first, and then expression or a table of differential expression."
        )
    if scale is None and are_mostly_integers(matrix.values):
        scale = "counts"
    if scale == "counts" and count_test == "deseq2":
        matrix = join_sample_metadata(matrix, samples)
        design = _build_expression_design(matrix, study, patient_ids)
        table, test = run_deseq2(matrix, design, workers), "DESeq2"
    else:
        # Rows of one name are averaged as logs, which is the geometric mean.
        matrix = join_sample_metadata(finalize_numbers(scales.to_log2(matrix, scale)), samples)
        design = _build_expression_design(matrix, study, patient_ids)
        table, test = compare_features(matrix, design, workers, is_methylation=False), "moderated t"
    names = pd.DataFrame({"name": matrix.feature_names.astype(str)})
    return ExpressionChanges(table.reset_index(drop=True), names, matrix.source, test)


def _build_expression_design(
    matrix: Matrix, study: StudyConfig, methylation_ids: pd.Series
) -> StudyDesign:
    """Samples are one patient also if they are copies, or if their methylation arrays are."""
    names = matrix.sample_names
    matches = match_names(list(names), list(methylation_ids.index), matrix.source)
    inherited = pd.Series(matches, dtype=object).map(methylation_ids).reindex(names).to_numpy(float)
    inherited = np.where(np.isnan(inherited), -1 - np.arange(len(names)), inherited)
    columns = np.array([column.tobytes() for column in matrix.values.T], object)
    patient_ids = get_patient_ids(matrix.samples, study.cohort.patient)
    for keys in (inherited, columns):
        patient_ids = merge_identifiers(patient_ids, pd.factorize(keys)[0])
    return build_design(matrix, patient_ids, study.design)


def _may_be_results(source: Source) -> bool:
    """Check only the header, so that a large matrix is never read as a table of text."""
    if not is_path(source):
        header = " ".join(map(str, getattr(source, "columns", ())))
        return bool(_FOLD_PATTERN.search(header.encode()))
    # A directory or a store is left to the matrix reader.
    with suppress(InputError):
        prefix = read_prefix(source)
        if is_workbook(prefix) or prefix.startswith(b"PAR1"):
            return True
        return bool(_FOLD_PATTERN.search(next(iterate_line_blocks(source), b"")[:HEADER_BYTES]))
    return False


def _parse_results(table: pd.DataFrame, source: str) -> ExpressionChanges:
    if table.empty:
        raise InputError(f"{source} lists no genes. Give the complete table of results.")
    fold_column = find_column(table, *FOLD_COLUMNS)
    p_column = find_column(table, *Q_COLUMNS) or find_column(table, *P_COLUMNS)
    if p_column is None:
        raise InputError(
            f"{source} has fold changes in {fold_column!r}, but no adjusted p-values among "
            f"{format_examples(table.columns, 8)}. Name that column padj, FDR or adj.P.Val."
        )
    q = parse_numeric_column(table[p_column], source=source)
    if len(invalid := q[(q < 0) | (q > 1)]):
        raise InputError(
            f"In {source}, row {invalid.index[0] + 1:,} of column {p_column!r} holds "
            f"{invalid.iloc[0]:g}, which is not a p-value. Give values from 0 to 1."
        )
    if find_column(table, *Q_COLUMNS) is None:
        log_event("converted", source, f"p-values in {p_column!r} to q, by Benjamini and Hochberg")
        q = pd.Series(benjamini_hochberg(q.to_numpy()), q.index)
    name_columns = [
        *filter(None, (find_column(table, name) for name in NAME_COLUMNS)),
        table.columns[0],
    ]
    names = table[list(dict.fromkeys(name_columns))].apply(
        lambda values: values.mask(is_blank(values), "")
    )
    log_event(
        "read", source, f"{len(table):,} results; {fold_column!r} is taken as log2 of A over B"
    )
    changes = pd.DataFrame(
        {"log_fc": parse_numeric_column(table[fold_column], source=source), "q": q}
    )
    return ExpressionChanges(changes, names.astype(object), source, "table")
