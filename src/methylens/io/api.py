"""`methylens.read`: any supported source as AnnData."""

from typing import TYPE_CHECKING

from methylens.config.base import document_parameters
from methylens.config.reading import ReadConfig
from methylens.config.types import Source, Sources, list_sources
from methylens.data.matrix import Matrix
from methylens.io.formats.anndata import to_anndata
from methylens.io.loading import load_any
from methylens.io.sample_sheets import join_sample_metadata
from methylens.io.tables import is_path
from methylens.runtime.provenance import record_run

if TYPE_CHECKING:
    from anndata import AnnData


@document_parameters(ReadConfig)
def read(
    source: Source,
    *more: Source,
    samples: Sources | None = None,
    data: str | None = None,
    scale: str | None = None,
    layer: str | None = None,
    min_coverage: int = 1,
) -> AnnData:
    """Read files, directories or tables as one AnnData.

    Parameters
    ----------
    source : Source
        A file, directory, archive, DataFrame or AnnData, in any supported layout.
    more : Source
        Further sources, whose samples are added.

    Returns
    -------
    AnnData
        Samples x features, in float32: methylation as betas, and other values, such as counts,
        unchanged. `uns["methylens"]` holds the platform, the source's scale and all events.
    """
    config = ReadConfig.from_keywords(locals() | {"source": [source, *more]})
    with record_run("read", config.to_keywords(), checksums=False) as recorder:
        matrix = read_with_metadata(config)
    # A caller's table must not change when the result does.
    copy = not all(map(is_path, list_sources(config.source)))
    return to_anndata(matrix, dict.fromkeys(recorder.events), copy=copy)


def read_with_metadata(config: ReadConfig) -> Matrix:
    """Load the sources, and join the sample sheet if there is one."""
    options = {name: getattr(config, name) for name in ("data", "scale", "layer", "min_coverage")}
    matrix = load_any(config.source, **options)
    return matrix if config.samples is None else join_sample_metadata(matrix, config.samples)
