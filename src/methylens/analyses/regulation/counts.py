"""Differential expression of read counts, by PyDESeq2 (Muzellec et al. 2023)."""

import warnings

import numpy as np
import pandas as pd

from methylens.analyses.regulation.inputs import get_first_group_mask
from methylens.cohort.design import StudyDesign
from methylens.data.matrix import Matrix
from methylens.data.scale_detection import MAX_LOG2
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError, import_extra
from methylens.runtime.parallel import Workers
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import log_event, log_items

MIN_READS = 10
"""In all samples together. Fewer cannot show a difference."""
SUBSAMPLE_ROWS = 2_000


def are_mostly_integers(values: FloatArray) -> bool:
    """Counts, also as RSEM estimates them: it splits only the reads that fit several genes."""
    subsample = values[:: 1 + len(values) // SUBSAMPLE_ROWS]
    subsample = subsample[np.isfinite(subsample) & (subsample != 0)]
    in_range = len(subsample) and subsample.min() > 0 and subsample.max() > MAX_LOG2
    return bool(in_range and (subsample == subsample.round()).mean() > 0.5)


def run_deseq2(matrix: Matrix, design: StudyDesign, workers: Workers) -> pd.DataFrame:
    """log_fc, q and each group's mean normalised count, for each row of the matrix."""
    purpose = f"{matrix.source} holds counts. Unless `count_test` is limma, testing them"
    dds, ds = (import_extra(f"pydeseq2.{name}", "counts", purpose) for name in ("dds", "ds"))
    counts = matrix.values.take(design.sample_indices, axis=1).round().astype(np.float64)
    if (counts < 0).any():
        raise InputError(f"{matrix.source} has negative values, so it does not hold counts.")
    # The libraries of one patient and group are summed, as DESeq2's collapseReplicates does.
    counts = np.add.reduceat(counts, design.unit_bounds[:-1], axis=1)
    is_usable = counts.sum(axis=1) >= MIN_READS
    reason = f"rows with a missing count or under {MIN_READS} reads"
    log_items("dropped", matrix.source, reason, matrix.feature_names[~is_usable])
    if not is_usable.any():
        raise InputError(f"{matrix.source} has only {reason}. Check `expression_scale`.")
    # In order of name, so that the order of the file does not change the fitted trend.
    rows = np.flatnonzero(is_usable)[matrix.feature_names[is_usable].argsort(kind="stable")]
    samples = design.phenotype.index[design.unit_bounds[:-1]].astype(str)
    design_matrix = pd.DataFrame(_build_design_matrix(design), samples).rename(columns=str)
    with (
        show_progress("Testing counts with DESeq2"),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        dataset = dds.DeseqDataSet(
            counts=pd.DataFrame(counts[rows].T.astype(np.int64), samples).rename(columns=str),
            metadata=pd.DataFrame(index=samples),
            design=design_matrix,
            size_factors_fit_type="ratio" if counts.all(axis=1).any() else "poscounts",
            n_cpus=workers.thread_count,
            quiet=True,
        )
        dataset.deseq2()
        contrast = np.eye(design_matrix.shape[1])[-1]
        tests = ds.DeseqStats(dataset, contrast, n_cpus=workers.thread_count, quiet=True)
        tests.summary()
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        log_event("warning", "PyDESeq2", message)
    normalised, is_first = dataset.layers["normed_counts"], get_first_group_mask(design)
    columns = {
        "log_fc": tests.results_df["log2FoldChange"].to_numpy(),
        "q": tests.results_df["padj"].to_numpy(),
        "count_a": normalised[is_first].mean(axis=0),
        "count_b": normalised[~is_first].mean(axis=0),
    }
    return pd.DataFrame(columns, rows).reindex(range(len(counts)))


def _build_design_matrix(design: StudyDesign) -> FloatArray:
    """An intercept, the other pairs, the covariates that add anything, and last the group."""
    sizes = np.diff(design.model.bounds)
    columns = np.repeat(np.eye(len(sizes)), sizes, axis=0)
    columns[:, 0] = 1
    for covariate in design.model.centred[:-1]:
        # DESeq2 identifies replicates by equal rows, which rounding error must not separate.
        extended = np.column_stack([columns, (covariate / (covariate.std() or 1)).round(9)])
        if np.linalg.matrix_rank(extended, tol=1e-6) == extended.shape[1]:
            columns = extended
    return np.column_stack([columns, get_first_group_mask(design)])
