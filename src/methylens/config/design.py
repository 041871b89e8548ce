"""The options that define a linear model of each feature."""

from dataclasses import dataclass, field

from methylens.config.base import Config
from methylens.config.types import Contrast, Names, Source
from methylens.runtime.errors import ParameterError, check_range


@dataclass(frozen=True, kw_only=True)
class DesignConfig(Config):
    HELP_GROUP = "Design"

    group: str | None = None
    """Column of the sheet that holds the groups."""
    contrast: Contrast | None = None
    """Two groups, A and B. Differences are A minus B. Default: an F test over all groups."""
    continuous: str | None = None
    """Column of the sheet that holds a continuous phenotype, tested instead of groups."""
    pair: str | None = None
    """Column that pairs samples, such as the patient. Only complete pairs are used."""
    covariate: Names | None = None
    """Columns to adjust for. NAME:categorical or NAME:continuous states a column's type."""
    surrogates: int | str | None = field(default=None, metadata={"cli_type": str})
    """Number of surrogate variables to estimate and adjust for, or the word auto."""

    def __post_init__(self) -> None:
        if self.group is None and self.continuous is None:
            raise ParameterError("group", "or `continuous` must name the tested column.")
        if self.group is not None and self.continuous is not None:
            raise ParameterError("group", "or `continuous` must name the tested column, not both.")
        if self.contrast is not None:
            if self.group is None:
                raise ParameterError("contrast", "requires `group`, not `continuous`.")
            if isinstance(self.contrast, str) or len(self.contrast) != 2:
                raise ParameterError("contrast", f"must be two groups, got {self.contrast!r}.")
        if self.surrogates not in (None, "auto"):
            if not str(self.surrogates).isdecimal():
                message = f"must be an integer >= 0 or auto, got {self.surrogates!r}."
                raise ParameterError("surrogates", message)
            self.set_normalized(surrogates=int(str(self.surrogates)))


@dataclass(frozen=True, kw_only=True)
class FindingsConfig(Config):
    HELP_GROUP = "Findings"

    min_delta_beta: float = 0.0
    """Smallest absolute delta_beta that counts as significant; per unit with `continuous`."""
    gene_info: Source | None = None
    """NCBI's gene_info file, or the word ncbi to download it once, for current gene symbols."""

    def __post_init__(self) -> None:
        check_range(self.min_delta_beta, "min_delta_beta", 0, 1)
