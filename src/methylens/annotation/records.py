"""Rows and fields of the genome formats that have no header: BED, genePred, GTF."""

import pandas as pd
import polars as pl

from methylens.runtime.errors import InputError


def to_records(table: pd.DataFrame, label: str) -> pl.DataFrame:
    """Return each row's list of `fields` and its `line_number`. A header row is skipped."""
    text = pl.from_pandas(table.rename(columns=str))
    numbered = text.select(fields=pl.concat_list(pl.all())).with_row_index("line_number", 1)
    joined_fields = pl.col("fields").list.join(" ")
    is_header = (pl.col("line_number") == 1) & joined_fields.str.contains(r"(?i)start.*(end|stop)")
    records = numbered.filter(~is_header & ~get_field(0).str.contains(r"^(#|(track|browser)\b)"))
    if records.is_empty():
        raise InputError(f"There are no rows in {label}. Check the file.")
    return records


def get_field(index: int) -> pl.Expr:
    return pl.col("fields").list.get(index, null_on_oob=True)


def parse_integer(text: pl.Expr) -> pl.Expr:
    """Parse integers, also as R writes them (`1e+05`); null for anything else."""
    number = text.cast(pl.Float64, strict=False)
    return pl.when(number == number.round()).then(number).cast(pl.Int64, strict=False)


def raise_if_any_row(invalid_rows: pl.DataFrame, source: str, cause: str, hint: str) -> None:
    """Raise `InputError` if there are `invalid_rows`, naming the first `line_number`."""
    if not invalid_rows.is_empty():
        others = f" (and {len(invalid_rows) - 1:,} more)" if len(invalid_rows) > 1 else ""
        first = invalid_rows["line_number"].sort()[0]
        raise InputError(f"In {source}, row {first:,}{others} {cause}. {hint}")
