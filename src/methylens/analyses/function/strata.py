"""Groups of samples, such as tissues or age bands, subsampled to one size."""

import numpy as np
import pandas as pd

from methylens.analyses.function.config import FunctionConfig
from methylens.data.columns import find_column
from methylens.data.labels import get_column, get_labels
from methylens.io.tables import parse_numeric_column
from methylens.runtime.arrays import IntArray
from methylens.runtime.errors import ParameterError
from methylens.runtime.provenance import log_event, log_items
from methylens.runtime.seeds import create_rng

DEFAULT_COLUMNS = ("age", "tissue")
MAX_STRATA, MIN_STRATUM_SIZE = 10, 20
MIN_NUMERIC_FRACTION = 0.8
"""A column is continuous despite a few entries such as ">89", which join no stratum."""
MIXED = "(mixed)"

type Strata = dict[str, dict[str, IntArray]]
"""Sample indices by column and stratum."""


def plan_strata(samples: pd.DataFrame, config: FunctionConfig) -> Strata:
    """Draw each stratum's samples, and an equally large mixed stratum, for each column."""
    if config.strata:
        columns = [config.strata] if isinstance(config.strata, str) else list(config.strata)
    else:
        columns = [c for c in DEFAULT_COLUMNS if not config.quick and find_column(samples, c)]
    strata: Strata = {}
    for column in columns:
        labels = _assign_strata(samples, column)
        counts = labels.value_counts(sort=False).sort_index()
        sizes = counts[counts >= MIN_STRATUM_SIZE].nlargest(MAX_STRATA).sort_index()
        if len(sizes) < 2:
            reason = f"has fewer than two groups of {MIN_STRATUM_SIZE} samples"
            if config.strata:
                raise ParameterError("strata", f"names {column!r}, which {reason}.")
            log_event("dropped", f"column {column!r}", f"no strata, as it {reason}")
            continue
        excluded = counts.index.difference(sizes.index)
        log_items("dropped", f"column {column!r}", "groups too small to be strata", excluded)
        masks = {str(name): labels == name for name in sizes.index}
        masks[MIXED] = labels.isin(sizes.index)
        strata[column] = {}
        for name, mask in masks.items():
            indices = create_rng(config.run.seed, column, name).permutation(np.flatnonzero(mask))
            strata[column][name] = np.sort(indices[: sizes.min()])
    return strata


def _assign_strata(samples: pd.DataFrame, column: str) -> pd.Series:
    """Ages fall into the paper's three bands, and other continuous columns into tertiles."""
    labels = get_labels(samples, column)
    values = parse_numeric_column(get_column(samples, column), strict=False)
    if values.count() < MIN_NUMERIC_FRACTION * labels.count() or values.isna().all():
        return labels
    if column.strip().lower() == "age":
        edges = [-np.inf, np.nextafter(30, 0), 60, np.inf]
        return pd.cut(values, edges, labels=["under 30", "30 to 60", "over 60"])
    if values.nunique() <= MAX_STRATA:
        return labels
    tertiles = pd.qcut(values, 3, duplicates="drop")
    return tertiles.cat.rename_categories(lambda interval: f"up to {interval.right:g}")
