"""Cleaning the rows of a matrix: one row a probe, site or gene, and nothing else."""

from dataclasses import replace

import numpy as np
import pandas as pd

from methylens.data import platforms
from methylens.data.columns import find_column
from methylens.data.matrix import Matrix
from methylens.data.platforms import estimate_match_fraction, match_pattern
from methylens.data.scale_detection import are_counts
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import Action, log_event, log_items

_UPPER_CASE_PROBE = r"^(CG|Cg)\d{8}"
_MIN_NAMES_FOR_SORT = 20_000
_ENSEMBL = r"^ENS[A-Z]*G\d{11}"
_NON_FEATURE_ROWS = {
    "rows without a name": "^$",
    "summary rows": platforms.SUMMARY,
    "counts of unassigned reads": (
        r"^(N_(unmapped|multimapping|noFeature|ambiguous)|__(no|amb|too|not|align)\w+)$"
    ),
}
_NON_CPG_ROWS = {"SNP probes": platforms.SNP, "control probes": platforms.CONTROL}


def clean_features(matrix: Matrix) -> Matrix:
    """Drop rows that measure no feature, and normalise the names. Duplicates remain."""
    names = matrix.feature_names
    if estimate_match_fraction(names, _UPPER_CASE_PROBE) > 0.5:
        log_event("renamed", matrix.source, "probe names from upper to lower case")
        names = names.str.replace(r"(?i)^(cg|ch|rs)", lambda match: match[0].lower(), regex=True)
        matrix = _rename_features(matrix, names)
    array_fraction = estimate_match_fraction(names, f"{platforms.PROBE}|{platforms.CONTROL}")
    if array_fraction >= 0.5 and estimate_match_fraction(names, platforms.PROBE):
        return _clean_probes(matrix)
    matrix = _drop_rows(matrix, np.arange(len(names)), _NON_FEATURE_ROWS)
    return _clean_sites(matrix) if platforms.have_site_syntax(names) else _use_symbols(matrix)


def merge_duplicate_features(matrix: Matrix, *, add_counts: bool) -> Matrix:
    """Merge rows of one name into the mean of their observed values, or the sum of counts."""
    names = matrix.feature_names
    if _are_unique(names):
        return matrix
    is_duplicate, is_first = names.duplicated(keep=False), ~names.duplicated()
    groups = pd.DataFrame(matrix.values[is_duplicate], dtype=np.float64).groupby(
        names[is_duplicate].to_numpy(), sort=False
    )
    is_sum = add_counts and are_counts(matrix.values)
    merged = groups.sum(min_count=1) if is_sum else groups.mean()
    # So many duplicates suggest that a column which distinguishes the rows was not understood.
    action: Action = "warning" if is_duplicate.mean() > 0.5 else "converted"
    description = f"names on several rows, {'summed' if is_sum else 'averaged'}"
    log_items(action, matrix.source, description, merged.index)
    result = matrix.take(rows=is_first)
    result.values[is_duplicate[is_first]] = merged.to_numpy()  # `take` made a copy.
    return result


def get_feature_type(matrix: Matrix) -> str:
    """Return `site`, `probe`, `gene`, or `feature` where the names do not determine it."""
    if matrix.platform == "bisulfite":
        return "site"
    if platforms.are_probe_ids(matrix.feature_names):
        return "probe"
    return "gene" if platforms.are_gene_ids(matrix.feature_names) else "feature"


def _are_unique(names: pd.Index) -> bool:
    """Sorting the hashes of many names is ten times faster than the hash table of pandas."""
    if len(names) >= _MIN_NAMES_FOR_SORT:
        hashes = np.sort(platforms.to_polars_series(names).hash().to_numpy())
        if (hashes[1:] != hashes[:-1]).all():
            # AnnData asks the index again, so the result goes where pandas caches its own.
            getattr(names, "_cache", {})["is_unique"] = True
            return True
    return names.is_unique


def _clean_probes(matrix: Matrix) -> Matrix:
    names, source = matrix.feature_names, matrix.source
    series = platforms.to_polars_series(names)
    matrix = replace(matrix, platform=platforms.detect_platform(series) or matrix.platform)
    indices = np.flatnonzero(~match_pattern(series, platforms.CPG))
    if not len(indices):
        return matrix
    stripped = platforms.strip_replicate_suffix(names[indices])
    if count := int((stripped != names[indices]).sum()):
        log_event("renamed", source, "EPICv2 names without their suffix", count=count)
        new_names = names.to_numpy(object, copy=True)
        new_names[indices] = stripped
        matrix = _rename_features(matrix, new_names)
    if count := int(match_pattern(stripped, platforms.NON_CPG).sum()):
        log_event("read", source, "non-CpG (ch.) probes, which are kept", count=count)
    return _drop_rows(matrix, indices, _NON_CPG_ROWS | _NON_FEATURE_ROWS)


def _drop_rows(matrix: Matrix, indices: np.ndarray, patterns: dict[str, str]) -> Matrix:
    """Drop the rows among `indices` whose names match a pattern, which its key describes."""
    names = platforms.to_polars_series(matrix.feature_names[indices])
    keep_mask = np.ones(matrix.shape[0], bool)
    for description, pattern in patterns.items():
        dropped = indices[match_pattern(names, pattern)]
        log_items("dropped", matrix.source, description, matrix.feature_names[dropped])
        keep_mask[dropped] = False
    if not keep_mask.any():
        raise InputError(
            f"{matrix.source} has only controls, SNPs or unnamed rows. Give the complete table."
        )
    return matrix if keep_mask.all() else matrix.take(rows=keep_mask)


def _rename_features(matrix: Matrix, names: pd.Index | np.ndarray) -> Matrix:
    return replace(matrix, features=matrix.features.set_axis(pd.Index(names, dtype="str")))


def _clean_sites(matrix: Matrix) -> Matrix:
    series = platforms.to_polars_series(matrix.feature_names)
    if not match_pattern(series, r"^chr(M|[^M:][^:]*):\d+$").all():
        names = platforms.normalize_site_names(series)
        if count := int((names != matrix.feature_names).sum()):
            log_event("renamed", matrix.source, "sites to the form chr1:100", count=count)
            matrix = _rename_features(matrix, names)
    if not platforms.are_site_ids(matrix.feature_names):
        return matrix
    if (column := find_column(matrix.features, "context")) is not None:
        is_other = match_pattern(matrix.features[column], platforms.NON_CPG_CONTEXT)
        if is_other.all():
            raise InputError(
                f"{matrix.source} has no sites in CpG context. Give the file that has."
            )
        if count := int(is_other.sum()):
            log_event("dropped", matrix.source, "sites that are not in CpG context", count=count)
            matrix = matrix.take(rows=~is_other)
    features = matrix.features
    if not {"chrom", "position"} <= set(features.columns) or features["position"].dtype.kind != "i":
        features = features.assign(**platforms.parse_site_positions(features.index))
    return replace(matrix, features=features, platform="bisulfite")


def _use_symbols(matrix: Matrix) -> Matrix:
    """Replace Ensembl identifiers by the file's own symbols, where a symbol names one row."""
    names = matrix.feature_names
    column = find_column(matrix.features, "gene_name", "gene symbol", "symbol", "description")
    if column is None or estimate_match_fraction(names, _ENSEMBL) < 0.5:
        return matrix
    symbols = matrix.features[column].astype("string").fillna("")
    candidates = symbols.mask(match_pattern(names, "_PAR_Y$"), "")
    is_usable = match_pattern(candidates, r"^\S+$") & ~candidates.duplicated(keep=False).to_numpy()
    description = f"Ensembl identifiers to symbols in {column!r}"
    log_event("renamed", matrix.source, description, count=int(is_usable.sum()))
    matrix = replace(matrix, features=matrix.features.assign(gene_id=names.to_numpy()))
    return _rename_features(matrix, np.where(is_usable, symbols.to_numpy(object), names))
