"""Flags on samples. Each names its metric, the sample's value and the threshold."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

type Comparison = Literal["<", "<=", ">", ">="]

_OPERATORS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


class Flag(NamedTuple):
    sample: str
    flag: str
    metric: str
    value: float
    comparison: Comparison
    threshold: float
    detail: str = ""

    def describe_test(self) -> str:
        return f"{self.metric} {self.value:.3g} {self.comparison} {self.threshold:.3g}"

    def format_flag(self) -> str:
        evidence = ", ".join(filter(None, [self.describe_test(), self.detail]))
        # Semicolons separate a sample's flags.
        return f"{self.flag} ({evidence})".replace(";", ",")


def flag_samples(
    flag: str,
    metric: pd.Series,
    comparison: Comparison,
    threshold: float,
    details: pd.Series | None = None,
) -> list[Flag]:
    """Flag the samples whose `metric`, a named series, compares so with `threshold`."""
    flagged = metric[_OPERATORS[comparison](metric.to_numpy(float), threshold)]
    name, texts = str(metric.name), {} if details is None else details
    return [
        Flag(str(sample), flag, name, float(value), comparison, threshold, texts.get(sample, ""))
        for sample, value in flagged.items()
    ]


def join_flags(flags: Iterable[Flag], samples: pd.Index) -> pd.Series:
    """Return each sample's flags joined by `;`, or an empty string."""
    descriptions: dict[str, list[str]] = {sample: [] for sample in samples}
    for flag in flags:
        descriptions[flag.sample].append(flag.format_flag())
    return pd.Series([";".join(texts) for texts in descriptions.values()], samples, name="flags")
