"""The role of each numeric column: a sample's value, signal, read count or p-value, or none."""

import re
from collections.abc import Callable, Iterable
from enum import StrEnum, auto

import numpy as np

from methylens.data.columns import normalize_column_name
from methylens.data.matching import VALUE_LABEL
from methylens.runtime.arrays import FloatArray


class Role(StrEnum):
    UNLABELED = auto()
    P_VALUE = auto()
    UNMETHYLATED = auto()
    METHYLATED = auto()
    COVERAGE = auto()
    VALUE = auto()
    EXTRA = auto()


type Roles = list[tuple[str, Role]]
"""The sample and the role of each column. A column named only by its role has the sample ""."""

type NumericPreview = Callable[[int], FloatArray]
"""Returns the first values of the column with this index; NaN where they are not numbers."""

_SEP = r"[\s._:-]"
_UNIT = rf"({_SEP}*(signal|intensity|intensities|counts?|reads))*"
_P_VALUE = rf"p{_SEP}*val(ue)?s?"
_PATTERNS = {
    Role.P_VALUE: rf"(detection|det|poobah){_SEP}*(p|{_P_VALUE})|{_P_VALUE}|detection|poobah|"
    rf"p{_SEP}*det(ection)?",
    Role.UNMETHYLATED: rf"(noob_)?un{_SEP}?meth(ylated)?{_UNIT}|signal{_SEP}*a|num{_SEP}?Ts",
    Role.METHYLATED: rf"(noob_)?meth(ylated)?{_UNIT}|signal{_SEP}*b|num{_SEP}?Cs",
    Role.COVERAGE: rf"cov(erage)?|depth|total({_SEP}*reads)?|n?reads|ct_count",
    Role.VALUE: VALUE_LABEL,
    Role.EXTRA: r"intensity|(avg_)?nbeads(_[ab])?|bead_std(err|ev)(_[ab])?|narrays|array_stdev|"
    r"signal_(red|grn)|(min|max)_signal|abs_call|scaled_estimate",
}
_ROLE = "|".join(f"(?P<{role}>{pattern})" for role, pattern in _PATTERNS.items())
# R distinguishes duplicate names by `.1`, and readr by `...3`.
_SUFFIXED = re.compile(rf"(?:(?P<sample>.*?){_SEP}+)??\(?(?:{_ROLE})\)?(\.+\d+)?", re.I)
_PREFIXED = re.compile(rf"(?:{_ROLE}){_SEP}+(?P<sample>.+)", re.I)
_PREFILTER = re.compile(
    r"det|val|meth|signal|beta|intensity|bead|array|_c[ao]|scaled|poobah|num|cov|depth|total|reads",
    re.I,
)
_METHYLKIT = re.compile(rf"(coverage|num{_SEP}?[CT]s){_SEP}?(\d+)", re.I)
_DERIVED = re.compile(rf"(?i)(?:(?P<sample>.*){_SEP})?(m{_SEP}?val(ue)?s?|(?P<short>[mu]|s[de]))")
_GENOME_STUDIO = re.compile(r"(?i)avg.(beta|signal)$")
_SINGLE_VALUE_NAMES = ("value", "betavalue", "avgbeta", "freqc")
"""In order of priority. A table with one of these has one sample."""


def parse_role(column: str) -> tuple[str, Role]:
    """Split a column's name into sample and role: `S1.AVG_Beta` is the value of `S1`."""
    if not _PREFILTER.search(column):
        return column, Role.UNLABELED
    if match := _METHYLKIT.fullmatch(column):
        return f"sample{match[2]}", parse_role(match[1])[1]
    if match := _SUFFIXED.fullmatch(column) or _PREFIXED.fullmatch(column):
        return match["sample"] or "", next(role for role in _PATTERNS if match[role])
    return column, Role.UNLABELED


def select_role(roles: Roles, expected: Role) -> dict[int, str]:
    """Map each column with the `expected` role to its sample."""
    return {index: sample for index, (sample, role) in enumerate(roles) if role is expected}


def infer_roles(columns: list[str], preview: NumericPreview, *, has_genes: bool) -> Roles:
    """Return the roles that the names suggest and the other columns confirm."""
    roles = [parse_role(column) for column in columns]
    names = [normalize_column_name(re.sub(r"\.+\d+$", "", column)) for column in columns]
    for name in _SINGLE_VALUE_NAMES:
        if names.count(name) == 1:
            auxiliary = (Role.P_VALUE, Role.COVERAGE)
            return [
                ("", Role.VALUE if other == name else role if role in auxiliary else Role.EXTRA)
                for other, (_, role) in zip(names, roles, strict=True)
            ]
    if not has_genes:
        _expand_abbreviations(columns, roles, preview)
    _confirm_coverage(columns, roles, preview, has_genes)
    _mark_extra_columns(columns, roles, preview)
    return _resolve_values(columns, roles, preview)


def _are_integers(values: FloatArray) -> bool:
    return not (values[np.isfinite(values)] % 1).any()


def _are_signals(indices: Iterable[int], preview: NumericPreview) -> bool:
    """Whether columns hold intensities or read counts, not betas, M-values or percentages."""
    values = np.concatenate([preview(index) for index in indices])
    return bool((values > 100).any()) or _are_integers(values)


def _expand_abbreviations(columns: list[str], roles: Roles, preview: NumericPreview) -> None:
    """Recognise `S1_p`, `S1_n`, and `S1_M` with `S1_U`. Only their values differ from samples."""
    indices = {column: index for index, column in enumerate(columns)}
    for index, column in enumerate(columns):
        if not (match := re.fullmatch(rf"(.+)({_SEP})(d?[pP]v?|[MnN])", column)):
            continue
        sample, separator, suffix = match.groups()
        partner = indices.get(f"{sample}{separator}U" if suffix == "M" else sample)
        if partner is None:
            continue
        if suffix == "M":
            if _are_signals([index, partner], preview) and (preview(index) > 1).any():
                roles[index] = (sample, Role.METHYLATED)
                roles[partner] = (sample, Role.UNMETHYLATED)
        elif suffix in "nN":
            if (preview(index) > 1).any() and not _are_integers(preview(partner)):
                roles[index] = (sample, Role.COVERAGE)
        elif (preview(index) < 0.005).mean() > 0.6:
            roles[index] = (sample, Role.P_VALUE)


def _confirm_coverage(
    columns: list[str], roles: Roles, preview: NumericPreview, has_genes: bool
) -> None:
    """`S1_cov` is coverage if it holds integers and `S1` has another column; else a sample."""
    samples = {"", *(sample for sample, role in roles if role is not Role.COVERAGE)}
    for index, sample in select_role(roles, Role.COVERAGE).items():
        if has_genes or sample not in samples or not _are_integers(preview(index)):
            roles[index] = (columns[index], Role.UNLABELED)


def _mark_extra_columns(columns: list[str], roles: Roles, preview: NumericPreview) -> None:
    """Mark M-values and errors beside betas, and the other columns of a GenomeStudio report."""
    values = select_role(roles, Role.VALUE)
    samples = {*values.values(), *select_role(roles, Role.UNLABELED).values()}
    reported = {sample for index, sample in values.items() if _GENOME_STUDIO.search(columns[index])}
    with_p_values = set(values.values()) & set(select_role(roles, Role.P_VALUE).values())
    for index, column in enumerate(columns):
        role = roles[index][1]
        if role is Role.P_VALUE or _GENOME_STUDIO.search(column):
            continue
        prefixes = (column[: dot.start()] for dot in re.finditer(r"\.\D", column))
        is_extra = not reported.isdisjoint(prefixes)
        if match := _DERIVED.fullmatch(column):
            # Beside `S1_beta`, `S1_M` is an M-value. Beside `S1`, it can be a metastasis.
            is_extra |= (match["sample"] or "") in (values.values() if match["short"] else samples)
        # Other columns among marked ones are annotation, unless they hold another study's betas.
        if role is Role.UNLABELED and (reported or len(with_p_values) > 1):
            is_extra = is_extra or _are_integers(preview(index))
        if is_extra:
            roles[index] = (column, Role.EXTRA)


def _resolve_values(columns: list[str], roles: Roles, preview: NumericPreview) -> Roles:
    """Take a column as a sample's value unless its role is consistent with the other columns."""
    methylated = select_role(roles, Role.METHYLATED)
    unmethylated = select_role(roles, Role.UNMETHYLATED)
    coverage = {sample: index for index, sample in select_role(roles, Role.COVERAGE).items()}
    is_paired = sorted(methylated.values()) == sorted(unmethylated.values())
    if unmethylated:
        is_paired = is_paired and _are_signals([*methylated, *unmethylated], preview)
    elif methylated and set(methylated.values()) <= set(coverage):
        # Beside coverage, "meth" is a count, or else a fraction or a percentage.
        is_paired = True
        for index, sample in methylated.items():
            values = preview(index)
            if not _are_integers(values) or (values > preview(coverage[sample])).any():
                roles = [(s, Role.VALUE if r is Role.METHYLATED else r) for s, r in roles]
    has_unlabeled = bool(select_role(roles, Role.UNLABELED))
    # Among ordinary names, "MGMT methylated" and "TGF beta" are samples like any other.
    confirmed = {Role.P_VALUE, Role.COVERAGE, Role.EXTRA}
    if not has_unlabeled:
        confirmed.add(Role.VALUE)
    if is_paired and (not has_unlabeled or len(methylated) > 1 or coverage):
        confirmed |= {Role.METHYLATED, Role.UNMETHYLATED}
    return [
        (sample, role) if role in confirmed else (column, Role.VALUE)
        for column, (sample, role) in zip(columns, roles, strict=True)
    ]
