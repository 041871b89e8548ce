"""Pairing the samples of two inputs, and assigning samples to patients."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from methylens.data.labels import get_labels
from methylens.data.matching import ALIQUOT_RULE, match_names, parse_barcode
from methylens.data.matrix import Matrix
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items


def pair_samples(first: Matrix, second: Matrix) -> tuple[Matrix, Matrix]:
    """Restrict both matrices to their shared samples, sorted and named as in `first`."""
    sources = (first.source, second.source)
    pairs = match_names(list(first.sample_names), list(second.sample_names), " and ".join(sources))
    log_matches(pairs, first.sample_names, second.sample_names, sources)
    names = sorted(pairs)
    first = first.take(columns=first.sample_names.get_indexer(names))
    second = second.take(columns=second.sample_names.get_indexer([pairs[name] for name in names]))
    return first, replace(second, samples=second.samples.set_axis(first.sample_names))


def log_matches(
    pairs: dict[str, str], left: Sequence[str], right: Sequence[str], sources: tuple[str, str]
) -> None:
    """Log every match and drop, or raise an error if nothing matched."""
    if not pairs:
        raise InputError(
            f"{sources[0]} and {sources[1]} have no sample in common. The first has "
            f"{format_examples(left)}; the second has {format_examples(right)}. Give the samples "
            "the same names in both. In a matrix, they name the columns."
        )
    log_event("matched", sources[1], f"samples shared with {sources[0]}", count=len(pairs))
    inexact = [f"{other} = {name}" for name, other in sorted(pairs.items()) if name != other]
    log_items("renamed", sources[1], "samples matched under another form of their name", inexact)
    _log_unmatched(left, set(pairs), *sources)
    _log_unmatched(right, set(pairs.values()), *reversed(sources))


def get_patient_ids(samples: pd.DataFrame, column: str | None = None) -> IntArray:
    """Return an integer for each sample, equal within a patient and independent of row order.

    Patients come from `column`, or else from TCGA barcodes; any other sample is its own patient.
    """
    names = map(str, samples.index)
    patients = [barcode.patient if (barcode := parse_barcode(name)) else name for name in names]
    keys = pd.Series(patients, index=samples.index, dtype=object).radd("sample ")
    if column is not None:
        labels = get_labels(samples, column)
        keys = keys.where(labels.isna(), "patient " + labels.fillna(""))
    ids, distinct = pd.factorize(keys, sort=True)
    if len(distinct) < len(ids):
        log_event(
            "matched", "samples", f"{len(ids):,} samples come from {len(distinct):,} patients"
        )
    return ids.astype("int64")


def _log_unmatched(names: Sequence[str], matched: set[str], source: str, other: str) -> None:
    specimens = {barcode[:2] for barcode in map(parse_barcode, matched) if barcode}
    unmatched = set(names) - matched
    aliquots = {name for name in unmatched if (parse_barcode(name) or ())[:2] in specimens}
    log_items("dropped", source, f"extra aliquots (kept {ALIQUOT_RULE})", sorted(aliquots))
    log_items("dropped", source, f"samples that are not in {other}", sorted(unmatched - aliquots))
