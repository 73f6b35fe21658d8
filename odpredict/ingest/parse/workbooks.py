"""The sheets of a workbook, as tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.errors import InputError
from odpredict.ingest.parse.columns import fold
from odpredict.ingest.parse.tables import TITLE_LINES, Batch, Head, Table
from odpredict.settings.base import nearest
from odpredict.settings.files import Layout

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits


def workbook_tables(stream: IO[bytes], layouts: Sequence[Layout]) -> Iterator[Table]:
    """A table for each sheet that a layout names. A layout that names none has one table, which may be any sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        chosen = [(layout, [name]) for layout in layouts for name in _sheets_of(layout, names)]
        if layouts[0].sheet is None or not chosen:
            chosen = [(layout, names) for layout in layouts if layout.sheet is None][:1]
        if not chosen:
            hint = nearest(str(layouts[0].sheet), names)
            raise InputError(f'it has no sheet "{layouts[0].sheet}". The nearest one is "{hint}".')
        for layout, sheet_names in chosen:
            yield _table(book, sheet_names, layout)
    except CalamineError:
        raise InputError("it is not a readable workbook. Save it again as xlsx, without a password.") from None


def _sheets_of(layout: Layout, names: list[str]) -> list[str]:
    """By name, number or pattern."""
    wanted = fold(str(layout.sheet))
    if layout.sheet is None:
        return []
    return (
        [name for name in names if fold(name) == wanted]
        or [name for number, name in enumerate(names, 1) if str(number) == wanted]
        or [name for name in names if fnmatchcase(fold(name), wanted)]
    )


def _table(book: "CalamineWorkbook", names: list[str], layout: Layout) -> Table:
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    heads = [
        Head(line, [_cell_text(cell) for cell in row], sheet=name)
        for name, sheet in sheets.items()
        for line, row in enumerate(sheet.to_python(skip_empty_area=False, nrows=TITLE_LINES) or [[]], 1)
    ]

    def read(head: Head, places: list[int]) -> Iterator[Batch]:
        rows = sheets[head.sheet].to_python(skip_empty_area=False)
        cells = np.array(rows, object)
        if any(_may_be_merged(cells[head.line :, place]) for place in places):
            _fill_merged(cells, book, head.sheet)
        columns = [_as_column(cells[head.line :, place]) for place in places]
        yield Batch(np.arange(head.line, len(rows)) + 1, columns)

    return Table(heads, read, layout)


def _may_be_merged(column: np.ndarray) -> bool:
    """Finding merged cells takes a second pass, so look for a label with a blank below it first."""
    top = column[:100].tolist()
    return any(label != "" and not isinstance(label, float) and below == "" for label, below in pairwise(top))


def _fill_merged(cells: np.ndarray, book: "CalamineWorkbook", name: str) -> None:
    """A label that spans several rows belongs to each. A number that does must not count twice."""
    from python_calamine import CalamineError

    with suppress(CalamineError):  # an OpenDocument sheet
        for (top, left), (bottom, _) in book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges:
            if top < len(cells) and left < cells.shape[1] and not isinstance(cells[top, left], float):
                cells[top : bottom + 1, left] = cells[top, left]


def _as_column(cells: np.ndarray) -> pa.Array:
    """Numbers, if it has nothing else and they have kept all their digits. Otherwise text."""
    with suppress(pa.ArrowException):
        numbers = pa.array(cells, pa.float64(), mask=cells == "")
        if (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_BELOW:
            return numbers
    texts = {cell: _cell_text(cell) for cell in set(cells)}
    return pa.array(list(map(texts.__getitem__, cells)), pa.string())


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < EXACT_BELOW else repr(cell).upper()
    if isinstance(cell, datetime):  # a workbook keeps times as fractions of a day, which fall just short
        return (cell + timedelta(milliseconds=5)).isoformat(" ", "seconds")
    if isinstance(cell, timedelta):
        seconds = round(cell.total_seconds())
        return f"{seconds // 3600}:{time(0, seconds // 60 % 60, seconds % 60):%M:%S}"
    return str(cell)
