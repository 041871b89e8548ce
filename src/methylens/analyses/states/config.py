"""The options of `states`."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.config.shared import CohortConfig, RunConfig
from methylens.config.types import Names, Source
from methylens.runtime.errors import ParameterError, check_range

_REQUIREMENTS = {
    "group": "reference",
    "reference": "group",
    "covariate": "expression",
    "expression_scale": "expression",
    "gene_info": "expression",
}


@dataclass(frozen=True, kw_only=True)
class StatesConfig(Config):
    cohort: CohortConfig
    group: str | None = None
    """Column of the sheet that marks the reference samples."""
    reference: str | None = None
    """The value of `group` that the reference samples have, such as normal. Default: each
    feature's largest mixture component is its reference."""
    min_delta_beta: float = 0.1
    """A component is aberrant if its mean beta differs from the reference by more than this."""
    expression: Source | None = None
    """Expression of genes or transcripts in the same samples: log2, linear or counts."""
    expression_scale: str | None = None
    """log2, log10, linear or counts. Default: detected from the values, except for log10."""
    covariate: Names | None = None
    """Columns to adjust the expression test for. NAME:categorical or NAME:continuous states a
    column's type."""
    gene_info: Source | None = None
    """NCBI's gene_info file, to match old symbols and Entrez or Ensembl identifiers."""
    run: RunConfig

    def __post_init__(self) -> None:
        check_range(self.min_delta_beta, "min_delta_beta", 0, 1)
        for parameter, required in _REQUIREMENTS.items():
            if getattr(self, parameter) is not None and getattr(self, required) is None:
                raise ParameterError(parameter, f"requires `{required}`.")
