"""Batch removal, as limma's `removeBatchEffect` does it, and the record that it leaves.

A record has the keys `batch` (the column), `batches` (sample to label) and `keep` (each protected
column's labels by sample). They are stored in files.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from methylens.data.labels import get_labels
from methylens.data.matching import match_names
from methylens.data.matrix import Matrix
from methylens.preprocess.covariates import encode_covariates, encode_one_hot, parse_covariates
from methylens.preprocess.m_values import to_betas, to_m_values
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import split_range
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_event, log_items
from methylens.stats.linear_model import BlockDesign, fit_rows

VALUES_PER_CHUNK = 500_000


def remove_batch(
    matrix: Matrix, batch: str, *, keep: str | Sequence[str] | None = None, betas: bool = False
) -> Matrix:
    """Subtract from each feature the effect of each batch, the effects summing to zero.

    `batch` and `keep` are columns of `matrix.samples`; differences that `keep` explains remain.
    The values are logs, or `betas`, which are corrected as M-values and so stay within 0 and 1.
    """
    batches, protected = get_labels(matrix.samples, batch), parse_covariates(matrix.samples, keep)
    _check_batches(matrix, batch, batches, protected)
    indicators = encode_one_hot(batches)
    contrasts = indicators[:, :-1] - indicators[:, -1:]
    if not contrasts.size:
        log_event("warning", matrix.source, f"all samples have one {batch!r}; nothing was removed")
        return matrix
    predictors = np.hstack([encode_covariates(protected), contrasts])
    design, batch_terms = BlockDesign.from_predictors(predictors), slice(-contrasts.shape[1], None)
    if np.isnan(design.fit_complete_row().coefficients[0, batch_terms]).any():
        raise InputError(
            f"{batch!r} is confounded with {format_examples(protected)}: the differences between "
            "some batches are also differences in `keep`, so no correction can separate them."
        )

    check_available_memory(matrix.values.nbytes, "Batch removal", "Filter the probes first.")
    corrected = np.empty(matrix.shape, np.float32)
    chunks = split_range(len(corrected), max(1, VALUES_PER_CHUNK // len(batches)))
    with show_progress("Removing batch effects", len(chunks)) as advance:
        for rows in chunks:
            values = to_m_values(matrix.values[rows]) if betas else matrix.values[rows]
            effects = fit_rows(values, design).coefficients[:, batch_terms]
            values = values - np.nan_to_num(effects) @ contrasts.T
            corrected[rows] = to_betas(values) if betas else values
            advance(1)
    log_event("converted", matrix.source, f"effects of {indicators.shape[1]:,} batches removed")
    record = {"batch": batch, "batches": batches.to_dict(), "keep": protected.astype(str).to_dict()}
    return replace(matrix, values=corrected, batch_corrections=(*matrix.batch_corrections, record))


def get_corrected_batches(matrix: Matrix) -> pd.DataFrame:
    """The batch labels of each correction of `matrix`, to be fitted as covariates.

    Corrected values still contain the error of each batch's estimate, which a test would take for
    signal. With these covariates, it equals the test of the uncorrected values adjusted for batch.
    """
    columns = {}
    for number, record in enumerate(matrix.batch_corrections, 1):
        matches = match_names(list(matrix.sample_names), list(record["batches"]), matrix.source)
        if not matches:
            raise InputError(
                f"{matrix.source} was corrected for {record['batch']!r}, but its samples have been "
                "renamed since, so the test cannot account for that. Use the uncorrected values, "
                f"with {record['batch']!r} as a `covariate`."
            )
        log_event("read", matrix.source, f"corrected for {record['batch']!r}: added as a covariate")
        suffix = f" {number}" if number > 1 else ""
        columns[f"removed batch{suffix}: {record['batch']}"] = [
            record["batches"].get(matches.get(name), "") for name in matrix.sample_names
        ]
    return pd.DataFrame(columns, matrix.sample_names)


def raise_if_label_was_kept(matrix: Matrix, label: str) -> None:
    """Refuse to predict the column `label` from values that were corrected with it in `keep`.

    A renamed, merged or subdivided version of a protected column counts as that column.
    """
    for record in matrix.batch_corrections:
        for name, values in record["keep"].items():
            if name.casefold() == label.casefold() or _are_nested(
                pd.Series(values, dtype=object), get_labels(matrix.samples, label)
            ):
                raise InputError(
                    f"{matrix.source} was corrected for {record['batch']!r} while keeping "
                    f"{name!r}, which leaks {label!r} into every sample, so no score would be held "
                    "out. Use the uncorrected values, or correct them without that column: "
                    f"methylens convert ORIGINAL --samples CSV --batch {record['batch']} --out NEW"
                )


def _are_nested(first: pd.Series, second: pd.Series) -> bool:
    """Whether the classes of one column are unions of the other's."""
    pairs = pd.concat([first, second], axis=1).dropna()
    coarse_count, fine_count = sorted(pairs.nunique())
    return coarse_count > 1 and len(pairs.drop_duplicates()) == fine_count <= len(pairs) / 2


def _check_batches(matrix: Matrix, batch: str, batches: pd.Series, protected: pd.DataFrame) -> None:
    is_missing = batches.isna() | protected.isna().any(axis=1)
    if is_missing.any():
        raise InputError(
            f"The sample sheet gives no {' or '.join(map(repr, [batch, *protected]))} for "
            f"{format_examples(batches.index[is_missing])}. Complete it, or remove those rows."
        )
    is_singleton = ~batches.duplicated(keep=False)
    if is_singleton.all():
        raise InputError(
            f"Every sample has its own {batch!r}, so removing it would remove all differences. "
            "Name the column that holds the plate, slide or date."
        )
    description = "samples alone in their batch, which become the average sample"
    log_items("warning", matrix.source, description, batches.index[is_singleton])
