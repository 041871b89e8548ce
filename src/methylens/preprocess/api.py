"""Preprocessing as functions. An AnnData gives an AnnData, and any other source a DataFrame."""

from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from methylens.annotation.probes import load_optional_annotation
from methylens.config.base import document_parameters
from methylens.config.shared import CohortConfig, ProbeFilters
from methylens.config.types import Names, Source, Sources
from methylens.data.matrix import Matrix
from methylens.io.formats.anndata import is_anndata, to_anndata
from methylens.io.loading import load_matrix, load_methylation
from methylens.io.sample_sheets import join_sample_metadata
from methylens.preprocess import batch as batch_removal
from methylens.preprocess import loess
from methylens.preprocess.filters import filter_probes as apply_filters
from methylens.runtime.provenance import capture_events, replay_events

if TYPE_CHECKING:
    from anndata import AnnData


@document_parameters(CohortConfig)
def remove_batch(
    data: Source,
    *,
    samples: Sources | None = None,
    batch: str,
    keep: Names | None = None,
    layer: str | None = None,
) -> pd.DataFrame | AnnData:
    """Remove batch effects, as limma's removeBatchEffect does.

    Parameters
    ----------
    data : Source
        Log expression, M-values or betas. Values that are all within 0 and 1 are betas, and are
        corrected as M-values.
    batch : str
        Column of the sheet that holds the batches.
    keep : str or list of str, optional
        Columns whose effects remain. They must not be confounded with `batch`.

    Returns
    -------
    DataFrame or AnnData
        The corrected values on the scale of `data`, with a record of the correction.
    """
    matrix = join_sample_metadata(load_matrix(data, "data", layer=layer), samples)
    is_beta = not ((matrix.values < 0).any() or (matrix.values > 1).any())
    return _to_output(batch_removal.remove_batch(matrix, batch, keep=keep, betas=is_beta), data)


@document_parameters(CohortConfig)
def normalise_ratios(log_ratios: Source, *, layer: str | None = None) -> pd.DataFrame | AnnData:
    """Normalise log ratios between samples by cyclic loess, as limma's normalizeCyclicLoess does.

    Parameters
    ----------
    log_ratios : Source
        Log ratios, such as of treated over control.

    Returns
    -------
    DataFrame or AnnData
        The normalised log ratios.
    """
    matrix = load_matrix(log_ratios, "ratios", layer=layer)
    return _to_output(loess.normalise_ratios(matrix), log_ratios)


@document_parameters(CohortConfig)
def filter_probes(
    methylation: Source,
    *,
    annotation: Source | None = None,
    scale: str | None = None,
    layer: str | None = None,
    **filters: Unpack[ProbeFilters],
) -> pd.DataFrame | AnnData:
    """Exclude probes on chrX and chrY, on a mask list, or missing in too many samples.

    Returns
    -------
    DataFrame or AnnData
        The betas of the remaining probes.
    """
    matrix = load_methylation(methylation, scale=scale, layer=layer)
    probes = load_optional_annotation(annotation, matrix=matrix)
    with capture_events() as events:
        matrix = apply_filters(matrix, probes, **filters)
    # Dropping probes is what the caller asked for, so it needs no warning.
    replay_events(event for event in events if event.action != "dropped")
    return _to_output(matrix, methylation)


def _to_output(matrix: Matrix, source: Any) -> pd.DataFrame | AnnData:
    """An AnnData keeps its sample order, layers and annotations, unless reading renamed them."""
    if not is_anndata(source):
        return matrix.to_frame().copy()
    output = to_anndata(matrix)
    samples = source.obs_names.intersection(output.obs_names, sort=False)
    features = source.var_names.intersection(output.var_names, sort=False)
    is_unique = source.obs_names.is_unique and source.var_names.is_unique
    if not is_unique or (len(samples), len(features)) != output.shape:
        return output
    result, output = source[samples, features].to_memory(copy=True), output[samples, features]
    result.X = output.X.toarray()
    result.obs = result.obs.join(output.obs.drop(columns=result.obs.columns, errors="ignore"))
    result.uns.update(output.uns)
    return result
