"""Combining several columns a sample into one: signals, read counts and detection p-values."""

import re
from dataclasses import dataclass, field

import numpy as np

from methylens.data.columns import normalize_column_name
from methylens.data.matrix import Scale
from methylens.io.text.roles import Role, Roles, parse_role, select_role
from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event

MAX_DETECTION_P = 0.05
SIGNAL_OFFSET = 100
"""Illumina's constant in beta = M / (M + U + 100), which regularises weak signals."""


@dataclass
class Measures:
    """How the numeric columns of a table combine into one value for each sample."""

    samples: list[str]
    columns: dict[Role, dict[int, int]] = field(default_factory=dict)
    """For each role, the column by sample index. Empty if every column is a sample's value."""
    scale: Scale | None = None
    """Signals or read counts, if betas are computed from those."""
    min_coverage: int = 1
    failed_count: int = 0
    uncovered_count: int = 0

    @property
    def p_value_columns(self) -> list[int]:
        return list(self.columns.get(Role.P_VALUE, {}).values())

    def select_columns(self) -> list[int]:
        """Return the columns that are used. From now on, a block holds only those."""
        used = sorted(index for indices in self.columns.values() for index in indices.values())
        new_indices = {index: new_index for new_index, index in enumerate(used)}
        for role, indices in self.columns.items():
            self.columns[role] = {sample: new_indices[index] for sample, index in indices.items()}
        return used or list(range(len(self.samples)))

    def combine_columns(self, block: FloatArray) -> FloatArray:
        """Reduce a block of rows to one column a sample, counting the calls that are masked."""
        if not self.columns:
            return block
        coverage = (
            self._gather_role(block, Role.COVERAGE) if Role.COVERAGE in self.columns else None
        )
        if Role.VALUE in self.columns:
            values = self._gather_role(block, Role.VALUE)
            values /= 100 if self.scale else 1  # methylKit's freqC.
        else:
            values = np.maximum(self._gather_role(block, Role.METHYLATED), 0)
            total = coverage
            if total is None or Role.UNMETHYLATED in self.columns:
                total = values + np.maximum(self._gather_role(block, Role.UNMETHYLATED), 0)
            offset = SIGNAL_OFFSET if self.scale is Scale.SIGNALS else 0
            with np.errstate(invalid="ignore", divide="ignore"):
                values = np.where((total > 0) & (total < np.inf), values / (total + offset), np.nan)
            coverage = None if offset else total
        if coverage is not None:
            self.uncovered_count += _mask_values(values, coverage < self.min_coverage)
        if Role.P_VALUE in self.columns:
            is_failed = self._gather_role(block, Role.P_VALUE) > MAX_DETECTION_P
            self.failed_count += _mask_values(values, is_failed)
        return values

    def log_conversions(self, source: str) -> None:
        if self.scale is Scale.SIGNALS:
            log_event("converted", source, "signals to betas, as M / (M + U + 100)")
        elif self.scale:
            log_event("converted", source, "read counts to the fraction of methylated reads")
        if self.uncovered_count:
            description = f"calls with under {self.min_coverage:,} reads"
            log_event("dropped", source, description, count=self.uncovered_count)
        if Role.P_VALUE in self.columns:
            description = f"calls with a detection p-value above {MAX_DETECTION_P}"
            log_event("dropped", source, description, count=self.failed_count)

    def _gather_role(self, block: FloatArray, role: Role) -> FloatArray:
        """Return one column a sample, NaN for a sample without a column of this role."""
        indices = self.columns[role]
        values = block.take([indices.get(sample, 0) for sample in range(len(self.samples))], axis=1)
        values[:, [sample not in indices for sample in range(len(self.samples))]] = np.nan
        return values


def build_measures(
    names: list[str], roles: Roles, source: str, *, file_sample: str, has_sites: bool
) -> Measures:
    """Group the columns by sample. Those named only by their role belong to `file_sample`."""
    if roles == [(name, Role.VALUE) for name in names]:
        return Measures(names)
    values, main_role, scale = select_role(roles, Role.VALUE), Role.VALUE, None
    if not values:
        values, main_role = select_role(roles, Role.METHYLATED), Role.METHYLATED
        is_counts = has_sites or select_role(roles, Role.COVERAGE)
        scale = Scale.READ_COUNTS if is_counts else Scale.SIGNALS
    elif [normalize_column_name(names[index]) for index in values] == ["freqc"]:
        scale = Scale.READ_COUNTS
    if not values:
        raise InputError(
            f"{source} has no betas or signals, only {format_examples(names)}. "
            "Give the file that has."
        )
    samples = list(values.values())
    by_name = {
        name: i for i, sample in enumerate(samples) for name in (parse_role(sample)[0], sample)
    }
    columns = {main_role: dict(enumerate(values))}
    for role in (Role.COVERAGE, *([Role.UNMETHYLATED] if main_role is Role.METHYLATED else [])):
        columns[role] = {by_name[s]: i for i, s in select_role(roles, role).items() if s in by_name}
    columns[Role.P_VALUE] = _assign_p_values(values, roles, by_name, names, source)
    columns = {role: indices for role, indices in columns.items() if indices}
    return Measures([sample or file_sample for sample in samples], columns, scale)


def resolve_bound(field: str) -> str:
    """Replace a p-value such as `<1E-16` or `>0.05` by a number on the same side of the limit."""
    return "1" if field.startswith(">") else field.lstrip("<≤= ")


def _assign_p_values(
    values: dict[int, str], roles: Roles, by_name: dict[str, int], names: list[str], source: str
) -> dict[int, int]:
    """A column of p-values belongs to the sample that it names, or else to the one before it."""
    p_values = select_role(roles, Role.P_VALUE)
    if len(values) == 1 < len(p_values):
        return {0: max(p_values, key=lambda index: bool(re.search("(?i)det|poobah", names[index])))}
    # One unnamed column beside many samples is a test's result, not a detection p-value.
    if len(p_values) == 1 < len(values) and next(iter(p_values.values())) not in by_name:
        return {}
    assigned: dict[int, int] = {}
    starts = np.array(list(values))
    for index, sample in p_values.items():
        sample_index = by_name.get(sample, int(np.searchsorted(starts, index)) - 1)
        if sample_index < 0 or sample_index in assigned:
            raise InputError(
                f"In {source}, it is not clear which sample the column {names[index]!r} belongs "
                "to. Put each column of p-values after its sample, or start its name with the "
                "sample's."
            )
        assigned[sample_index] = index
    return assigned


def _mask_values(values: FloatArray, mask: BoolArray) -> int:
    """Set the values in `mask` to missing, and return how many were observed."""
    count = np.count_nonzero(mask & ~np.isnan(values))
    values[mask] = np.nan
    return int(count)
