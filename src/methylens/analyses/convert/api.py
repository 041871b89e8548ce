"""The steps of `convert`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from methylens.analyses.convert.config import ConvertConfig
from methylens.config.types import list_sources
from methylens.data import scales
from methylens.data.features import get_feature_type
from methylens.data.matrix import Matrix, Scale
from methylens.io.api import read_with_metadata
from methylens.io.files import resolve_path
from methylens.io.writers import check_output_file
from methylens.preprocess.pipeline import preprocess_matrix
from methylens.results.matrix_writer import get_output_format, list_output_paths, save_matrix
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import Run, record_run


@dataclass(frozen=True)
class Conversion:
    matrix: Matrix
    paths: list[Path]
    run: Run

    def summary(self) -> list[str]:
        matrix, values = self.matrix, self.matrix.values
        missing = sum(int(np.isnan(rows).sum()) for rows in np.array_split(values, 64))
        is_converted = scales.is_beta_scale(matrix) and matrix.scale is not Scale.BETA
        scale = f"{matrix.scale or 'not recognised'}{', now beta' if is_converted else ''}"
        low, high = scales.get_value_range(values)
        features = f"{len(values):,} ({format_examples(matrix.feature_names[:3])})"
        return [
            f"Platform: {matrix.platform or 'not recognised'}",
            f"Scale: {scale} (from {low:.4g} to {high:.4g})",
            f"{get_feature_type(matrix).capitalize()}s: {features}",
            f"Samples: {matrix.shape[1]:,} ({format_examples(matrix.sample_names[:3])})",
            f"Missing values: {missing:,} ({missing / values.size:.2%})",
            f"Sample columns: {format_examples(matrix.samples.columns, 30)}",
            *(f"Wrote: {path}" for path in self.paths),
        ]


def convert_matrix(config: ConvertConfig) -> Conversion:
    """Read and preprocess a matrix, and save it if `config.out` is set."""
    sources = [*list_sources(config.source), *list_sources(config.samples), config.filters.mask]
    inputs = [resolve_path(source) for source in sources if source is not None]
    if config.out is not None:
        get_output_format(config.out)
        _check_outputs([config.out], inputs, config.overwrite)
    with record_run("convert", config.to_keywords(), checksums=False) as recorder:
        matrix = read_with_metadata(
            replace(config, data="ratios") if config.normalise_ratios else config
        )
        matrix = preprocess_matrix(
            matrix,
            config.annotation,
            batch=config.batch,
            keep=config.keep,
            ratios=config.normalise_ratios,
            **config.filters.to_keywords(),
        )
    run, paths = recorder.finish(), []
    if config.out is not None:
        outputs = list_output_paths(matrix, config.out)
        _check_outputs(outputs, [*inputs, *recorder.inputs], config.overwrite)
        paths = save_matrix(matrix, config.out, run.notes, overwrite=config.overwrite)
    return Conversion(matrix, paths, run)


def _check_outputs(outputs: list[Path], inputs: list[Path], overwrite: bool) -> None:
    """Refuse an output that is, or is a store that contains, one of the inputs."""
    for output in outputs:
        for path in inputs if output.exists() else ():
            if any(map(output.samefile, [path, *path.resolve().parents])):
                raise InputError(
                    f"Writing {output} would replace the input {path}. Choose another `out`."
                )
        check_output_file(output, overwrite=overwrite)
