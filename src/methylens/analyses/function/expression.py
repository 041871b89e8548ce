"""Expression as the positive control: matching its genes, and its correlation with methylation."""

from typing import NamedTuple

import numpy as np

from methylens.analyses.function.config import FunctionConfig
from methylens.analyses.function.dataset import (
    MIN_GENES,
    MIN_SAMPLES,
    FunctionDataset,
    find_usable_rows,
)
from methylens.annotation.genes import GeneNames, match_genes
from methylens.data.matching import match_names
from methylens.data.matrix import Matrix
from methylens.data.pairing import log_matches
from methylens.io.loading import load_expression
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items
from methylens.stats.profiles import normalize_rows, split_rows


class GeneExpression(NamedTuple):
    """`rows` gives each dataset gene's usable row of `matrix`, or -1."""

    matrix: Matrix
    rows: IntArray


def load_gene_expression(
    config: FunctionConfig, dataset: FunctionDataset, names: GeneNames, source: str
) -> GeneExpression | None:
    if config.expression is None:
        return None
    matrix = load_expression(config.expression, scale=config.expression_scale)
    matrix = matrix.take(columns=matrix.sample_names.argsort())
    if matrix.shape[1] < MIN_SAMPLES:
        raise InputError(
            f"{matrix.source} has {matrix.shape[1]} samples, and correlations between genes "
            f"require at least {MIN_SAMPLES}. Give more, or omit `expression`."
        )
    rows = match_genes(dataset.genes, matrix.feature_names, names, sources=(source, matrix.source))
    rows = np.where(find_usable_rows(matrix.values)[rows], rows, -1)
    shared_count = int((rows[: dataset.annotated_count] >= 0).sum())
    if shared_count < MIN_GENES:
        raise InputError(
            f"Only {shared_count} annotated genes of {source} ({format_examples(dataset.genes)}) "
            f"vary in {matrix.source} ({format_examples(matrix.feature_names)}). `gene_info` "
            "matches old symbols and Entrez and Ensembl identifiers."
        )
    log_event("matched", matrix.source, "annotated genes with expression", count=shared_count)
    log_items("dropped", matrix.source, "genes with no expression", dataset.genes[rows < 0])
    return GeneExpression(matrix, rows)


def correlate_with_expression(
    dataset: FunctionDataset, methylation: Matrix, expression: GeneExpression
) -> FloatArray:
    """Return each gene's Spearman correlation of methylation and expression in shared samples."""
    matrix, rows = expression
    beta_samples, expression_samples = methylation.sample_names, matrix.sample_names
    sources = (methylation.source, matrix.source)
    pairs = match_names(list(beta_samples), list(expression_samples), " and ".join(sources))
    correlations = np.full(len(rows), np.nan)
    if len(pairs) < MIN_SAMPLES:
        description = f"too few samples shared with {sources[0]} for per-gene correlations"
        log_event("warning", sources[1], description, count=len(pairs))
        return correlations
    log_matches(pairs, beta_samples, expression_samples, sources)
    names, genes = sorted(pairs), np.flatnonzero(rows >= 0)
    beta_rows = methylation.feature_names.get_indexer(dataset.genes[genes])
    betas = methylation.values[np.ix_(beta_rows, beta_samples.get_indexer(names))]
    columns = expression_samples.get_indexer([pairs[name] for name in names])
    log_expression = matrix.values[np.ix_(rows[genes], columns)]
    for block in split_rows(betas):
        missing_mask = np.isnan(betas[block] + log_expression[block])
        x, y = (_normalize_ranks(values[block], missing_mask) for values in (betas, log_expression))
        is_defined = x.any(axis=1) & y.any(axis=1)
        correlations[genes[block]] = np.where(is_defined, (x * y).sum(axis=1), np.nan)
    return correlations


def _normalize_ranks(values: FloatArray, missing_mask: BoolArray) -> FloatArray:
    """A masked value ranks last, then takes the mean rank, so that it contributes 0."""
    from scipy.stats import rankdata

    mean_ranks = (1 + (~missing_mask).sum(axis=1, keepdims=True)) / 2
    ranks = rankdata(np.where(missing_mask, np.inf, values), axis=1)
    return normalize_rows(np.where(missing_mask, mean_ranks, ranks))
