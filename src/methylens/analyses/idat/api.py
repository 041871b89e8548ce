"""`methylens.process_idats`."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from methylens.analyses.idat.config import SESAME, IdatConfig
from methylens.analyses.idat.designs import locate_sex_chromosomes, select_designs
from methylens.analyses.idat.flags import flag_arrays
from methylens.analyses.idat.processing import ProcessedArrays, process_arrays
from methylens.analyses.idat.result import IdatResult
from methylens.annotation.array_design import ArrayDesign
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.quality import QualityConfig
from methylens.config.types import Names, Scheduler, Source, Sources, list_sources
from methylens.data.columns import find_column
from methylens.data.matrix import LoadState, Matrix, Scale
from methylens.data.platforms import strip_replicate_suffix
from methylens.io.formats.anndata import to_anndata
from methylens.io.idat.pairs import IdatPair, open_idat_pairs
from methylens.io.idat.parser import identify_array
from methylens.io.sample_sheets import POSITION_COLUMNS, SLIDE_COLUMNS
from methylens.quality.assessment import Assessment, assess_samples, validate_columns
from methylens.quality.flags import join_flags
from methylens.runtime.parallel import Workers


@document_parameters(IdatConfig)
def process_idats(
    inputs: Sources,
    *,
    samples: Sources | None = None,
    method: str = SESAME,
    manifest: Sources | None = None,
    design_mask: Sources | None = None,
    controls: Sources | None = None,
    group: str | None = None,
    patient: str | None = None,
    annotation: Source | None = None,
    color_by: Names | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
) -> IdatResult:
    """Turn raw IDAT files into masked betas with detection p-values, and check every sample.

    Returns
    -------
    IdatResult
        Its `betas` is an AnnData that every analysis accepts, and its table `samples` has each
        array's flags and metrics.
    """
    config = IdatConfig.from_keywords(locals())
    with start_run("idat", config) as context:
        return run_idat(config, context)


def run_idat(config: IdatConfig, context: RunContext) -> IdatResult:
    inputs, sheet_sources = list_sources(config.inputs), list_sources(config.quality.samples)
    with open_idat_pairs(inputs, sheet_sources) as (pairs, sheet):
        # Refuse a misspelt column before the work. These three are added to the sheet below.
        validate_columns(sheet.assign(array_type="", slide="", position=""), config.quality)
        address_counts = Workers(config.run.threads).map(
            IdatPair.read_address_count, pairs, label="Reading headers"
        )
        sheet["array_type"] = [identify_array(count) or "other" for count in address_counts]
        designs, design_indices = select_designs(pairs, address_counts, config)
        designs = [locate_sex_chromosomes(design, sheet, config) for design in designs]
        tasks = list(zip(pairs, design_indices, strict=True))
        arrays = process_arrays(tasks, sheet.index, designs, config.method, context.workers)
    sheet = _add_locations(sheet, arrays.locations)
    features, samples = pd.DataFrame(index=arrays.probe_ids), sheet.loc[arrays.usable_samples]
    matrix = Matrix(
        arrays.betas.T, features, samples, "the IDAT files", Scale.BETA, state=LoadState.BETAS
    )
    assessment = _assess_arrays(matrix, arrays, sheet, designs, config.quality)
    flags = join_flags(assessment.flags, sheet.index)
    betas = to_anndata(replace(matrix, samples=samples.assign(flags=flags)), copy=False)
    betas.layers["detection_p"] = arrays.detection_p
    tables = assessment.build_tables()
    return IdatResult(run=context.finish(), betas=betas, assessment=assessment, **tables)


def _add_locations(sheet: pd.DataFrame, locations: pd.DataFrame) -> pd.DataFrame:
    """Add the slide and position from the files' headers, unless the sheet has its own."""
    spellings = {"slide": SLIDE_COLUMNS, "position": POSITION_COLUMNS}
    names = [name for name in locations if find_column(sheet, name, *spellings[name]) is None]
    return sheet.join(locations[names])


def _assess_arrays(
    matrix: Matrix,
    arrays: ProcessedArrays,
    sheet: pd.DataFrame,
    designs: Sequence[ArrayDesign],
    config: QualityConfig,
) -> Assessment:
    """Check the usable arrays' betas, and add the intensity metrics and flags of every array."""
    betas = replace(matrix, features=pd.DataFrame(index=strip_replicate_suffix(arrays.probe_ids)))
    sex_chromosomes = pd.concat(design.get_sex_chromosomes() for design in designs)
    assessment = assess_samples(
        betas, arrays.snp_betas, sex_chromosomes, config, arrays.metrics.loc[betas.sample_names]
    )
    beta_metrics = assessment.metrics.drop(columns=arrays.metrics.columns)
    return replace(
        assessment,
        metrics=sheet[["idat", "array_type"]].join(beta_metrics).join(arrays.metrics),
        flags=[*flag_arrays(arrays.metrics, sheet["array_type"]), *assessment.flags],
    )
