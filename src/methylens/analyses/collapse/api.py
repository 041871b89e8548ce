"""`collapse`: one methylation value for each gene and sample."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Unpack

import numpy as np
import pandas as pd

from methylens.analyses.collapse.config import CollapseConfig
from methylens.analyses.collapse.result import CollapseResult, read_genes, split_genes
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.shared import ProbeFilterConfig, ProbeFilters
from methylens.config.types import Names, Scheduler, Source
from methylens.data.matrix import Matrix
from methylens.io.disk_matrix import DiskMatrix
from methylens.io.formats.anndata import is_anndata, to_anndata
from methylens.io.text.corrections import encode_corrections
from methylens.preprocess.collapse import (
    ProbeGroups,
    group_probes,
    iterate_collapsed_blocks,
    join_column_blocks,
)
from methylens.preprocess.collapse_rules import CollapseRule, load_layout
from methylens.preprocess.streaming import BetaSource, open_betas
from methylens.results.probe_selection import ProbeSelection, load_selection
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import ParameterError
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_items

MAX_IN_MEMORY_VALUES = 1 << 27
"""A streamed result with more values than this is memory-mapped from a temporary file."""


@document_parameters(CollapseConfig)
def collapse(
    methylation: Source,
    *,
    annotation: Source | None = None,
    gene_models: Source | None = None,
    region: str | None = None,
    cut: Names | None = None,
    bed: Source | None = None,
    summary: str = "mean",
    selection: str | PathLike[str] | ProbeSelection | None = None,
    scale: str | None = None,
    layer: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
    **filters: Unpack[ProbeFilters],
) -> CollapseResult:
    """Give each gene the mean or median beta of its probes in a region.

    A large Zarr or h5ad store is read in blocks of samples. The result does not depend on `seed`.

    Returns
    -------
    CollapseResult
        Its `gene_methylation` is the gene-level matrix, an AnnData if `methylation` is one, and
        `genes` lists each gene's probes.
    """
    config = CollapseConfig.from_keywords(locals())
    with start_run("collapse", config) as context:
        return run_collapse(config, context)


def run_collapse(config: CollapseConfig, context: RunContext) -> CollapseResult:
    rule = CollapseRule.from_config(config.gene_summary)
    selection = None if config.selection is None else load_selection(config.selection)
    if selection is not None and (rule != CollapseRule() or config.filters != ProbeFilterConfig()):
        raise ParameterError(
            "selection",
            "fixes each gene's probes and their summary. Omit it, or omit `region`, `cut`, `bed`, "
            "`summary` and the probe filters.",
        )
    betas = open_betas(config.source, max_missing=config.filters.max_missing)
    if selection is not None:
        groups, blocks = _collapse_selection(betas, selection, context.workers)
        description = "the mean beta of its selected probes, those of opposite sign as 1 - beta"
    else:
        layout = load_layout(betas.head, config.gene_summary, config.filters)
        groups, description = group_probes(layout, rule, betas.head), rule.description
        uncovered = pd.Index(layout.links["gene"].unique()).difference(groups.genes)
        log_items("dropped", layout.annotation.source, f"genes with no probe in {rule}", uncovered)
        blocks = iterate_collapsed_blocks(betas, groups, context.workers)
    shape = (len(groups.genes), len(betas.samples))
    values: FloatArray | DiskMatrix
    if betas.store is not None and shape[0] * shape[1] > MAX_IN_MEMORY_VALUES:
        values = DiskMatrix.from_column_blocks(blocks, shape[0])
        array = values.map_values()
    else:
        values = array = join_column_blocks(blocks, shape)
    matrix = replace(
        betas.head, values=array, features=groups.genes.to_frame()[[]], samples=betas.samples
    )
    returns_anndata = is_anndata(config.source.methylation)
    return CollapseResult(
        gene_methylation=to_anndata(matrix, context.recorder.events, copy=False)
        if returns_anndata
        else matrix.to_frame(),
        genes=_build_gene_table(values, groups, betas.head.feature_names),
        rule=description,
        index_label=encode_corrections("gene", matrix.batch_corrections),
        sample_names=betas.samples.index,
        values=values,
        run=context.finish(),
    )


def _collapse_selection(
    betas: BetaSource, selection: ProbeSelection, workers: Workers
) -> tuple[ProbeGroups, Iterator[FloatArray]]:
    head = betas.head
    head_values = selection.compute_gene_methylation(head).to_numpy(np.float32)
    pairs = selection.probes[selection.probes["probe"].isin(head.feature_names)]
    groups = ProbeGroups.from_pairs(pairs.sort_values("probe"), head.feature_names, "mean")
    if betas.store is None:
        return groups, iter([head_values])
    template = head.take(columns=np.arange(0))
    return groups, betas.reduce_blocks(partial(_apply_selection, selection, template), workers)


def _apply_selection(selection: ProbeSelection, template: Matrix, values: FloatArray) -> FloatArray:
    block = replace(template, values=values.T, samples=pd.DataFrame(index=range(len(values))))
    return selection.compute_gene_methylation(block).to_numpy(np.float32)


def _build_gene_table(
    values: FloatArray | DiskMatrix, groups: ProbeGroups, probes: pd.Index
) -> pd.DataFrame:
    statistics = []
    for rows in split_genes(values):
        block = read_genes(values, rows)
        is_observed = ~np.isnan(block)
        count = is_observed.sum(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = np.where(is_observed, block, 0).sum(axis=1, dtype=float) / count
            squares = (np.where(is_observed, block - mean[:, None], 0) ** 2).sum(axis=1)
            deviation = np.sqrt(squares / np.maximum(count - 1, 0))
        statistics.append(np.column_stack([mean, deviation, 1 - count / block.shape[1]]))
    table = pd.DataFrame(np.concatenate(statistics), columns=["mean", "sd", "missing"])
    probe_lists = np.split(probes.to_numpy()[groups.rows], groups.offsets[1:-1])
    counts = pd.DataFrame({"gene": groups.genes, "n_probes": groups.sizes})
    return counts.join(table).assign(probes=list(map(";".join, probe_lists)))
