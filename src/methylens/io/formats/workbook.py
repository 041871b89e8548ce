"""Excel and OpenDocument workbooks."""

import csv
import datetime
import io
from pathlib import Path

from methylens.io.files import read_bytes
from methylens.io.text.layout import Rows
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_items


def read_workbook_rows(path: Path) -> Rows:
    """Return the cells of the largest visible sheet as text, including errors such as `#DIV/0!`."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

    content = read_bytes(path)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            visible = [s for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = [sheet.name for sheet in visible or book.sheets_metadata]
            worksheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names
            }
            largest = max(
                worksheets, key=lambda name: worksheets[name].height * worksheets[name].width
            )
            rows = worksheets[largest].to_python(preserve_errors=True)
    except CalamineError as error:
        raise InputError(
            f"{path.name} is not a workbook that can be read ({error}). Save it again as xlsx or "
            "CSV, without a password."
        ) from error
    others = [name for name, sheet in worksheets.items() if name != largest and sheet.height]
    log_items("warning", path.name, f"read the largest sheet, {largest!r}; sheets not read", others)
    return [[c.value if isinstance(c, CellError) else format_cell(c) for c in row] for row in rows]


def read_workbook_text(path: Path) -> bytes:
    """Return the same cells as tab-separated lines."""
    text = io.StringIO()
    rows = ([" ".join(cell.splitlines()) for cell in row] for row in read_workbook_rows(path))
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def format_cell(cell: object) -> str:
    """Format a typed value as text: `7`, not `7.0`."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell).strip()
