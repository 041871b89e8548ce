"""Numbers in text: decimal commas, thousands separators, and tokens for missing values."""

import re
from collections.abc import Iterable

import polars as pl

from methylens.runtime.errors import InputError

MISSING_TOKENS = frozenset(
    ["", ".", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "none"]
)
AMBIGUOUS_NUMBER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

_GROUPED_NUMBER = {
    ".": r"^[-+]?[1-9]\d{0,2}([,'\u2019\s]\d{3})+(\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}([.'\u2019\s]\d{3})+(,\d*)?$",
}


def is_missing(field: str) -> bool:
    return field.lower() in MISSING_TOKENS


def detect_decimal_mark(fields: Iterable[str], name: str, *, separator: str = "\t") -> str:
    """Return `.` or `,`. Raises an error where `1,234` could be read both ways."""
    fields = list(fields)
    marked = [field for field in fields if "," in field or "." in field]
    if not any("," in field for field in marked):
        return _detect_without_commas(fields, marked, name)
    for field in sorted(marked, key=lambda field: "," not in field):
        if not re.match(AMBIGUOUS_NUMBER, field):
            last = field[max(field.rfind("."), field.rfind(","))]
            return last if field.count(last) == 1 else ".,".replace(last, "")
    if separator in ",;":
        return "." if separator == "," else ","
    raise _build_ambiguity_error(next(field for field in marked if "," in field), name)


def _detect_without_commas(fields: list[str], marked: list[str], name: str) -> str:
    if marked and all(re.match(_GROUPED_NUMBER[","], field) for field in marked):
        if any(field.count(".") > 1 for field in marked):
            return ","
        # Integers of three digits but none of four suggest that thousands have a separator.
        if len(marked) > 3 and max((len(f) for f in fields if f.isdigit()), default=0) == 3:
            raise _build_ambiguity_error(marked[0], name)
    return "."


def _build_ambiguity_error(example: str, name: str) -> InputError:
    return InputError(
        f"In {name}, {example!r} could have a decimal mark or a thousands separator. "
        "Save the file with decimal points and no thousands separators."
    )


def parse_numbers(fields: pl.Series, mark: str) -> tuple[pl.Series, pl.Series]:
    """Return the fields as float64, null where missing, and a mask of those that are invalid."""
    text = fields.fill_null("").str.strip_chars(' "\t\u00a0\u202f').str.replace("\u2212", "-")
    field = pl.col("field")
    ungrouped = field.str.replace_all(r"[^-\d" + mark + "]", "")
    is_grouped = field.str.contains(_GROUPED_NUMBER[mark])
    digits = pl.when(is_grouped).then(ungrouped).otherwise(field.str.strip_suffix("%"))
    if mark == ",":
        digits = digits.str.replace(",", ".", literal=True)
    number = digits.str.strip_chars().cast(pl.Float64, strict=False)
    number = pl.when(field.str.ends_with("%")).then(number / 100).otherwise(number)
    is_invalid = number.is_null() & ~field.str.to_lowercase().is_in(list(MISSING_TOKENS))
    parsed = pl.DataFrame({"field": text}).select(number=number, is_invalid=is_invalid)
    return parsed["number"], parsed["is_invalid"]
