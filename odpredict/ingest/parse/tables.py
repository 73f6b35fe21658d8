"""Text and Parquet behind one face: rows that might be the header, and then batches of columns."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.settings.files import Layout

SEPARATORS = ",;\t|"
TITLE_LINES = 40
BLOCK_CHARACTERS = 8 << 20
BATCH_ROWS = 250_000


class Head(NamedTuple):
    """One way to read one of the first rows."""

    line: int  # from 1
    cells: list[str]
    separator: str = ""
    sheet: str = ""


@dataclass
class Batch:
    numbers: np.ndarray
    columns: list[pa.Array]
    unfinished: int | None = None  # the number of a last row that no line break ends
    broken: list[tuple[int, str]] = field(default_factory=list)  # rows that have no columns, and why


class Table(NamedTuple):
    heads: list[Head]
    read: Callable[[Head, list[int]], Iterator[Batch]]  # some columns of the rows below a head
    layout: Layout


def parquet_table(stream: IO[bytes], layout: Layout, check_size: Callable[[int, int], None]) -> Table:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(stream, pre_buffer=False)
    except OSError:
        raise EOFError from None
    groups = (file.metadata.row_group(group) for group in range(file.num_row_groups))
    check_size(max(sum(group.total_byte_size for group in groups), file.metadata.num_rows), stream.seek(0, io.SEEK_END))
    names = file.schema_arrow.names

    def read(head: Head, places: list[int]) -> Iterator[Batch]:
        wanted, done = [names[place] for place in places], 0
        for batch in file.iter_batches(BATCH_ROWS, columns=wanted):
            yield Batch(np.arange(len(batch)) + done + 1, [batch[name] for name in wanted])
            done += len(batch)

    return Table([Head(0, names)], read, layout)


def text_table(stream: IO[bytes], layout: Layout) -> Table:
    text = io.TextIOWrapper(stream, layout.encoding, errors="replace")
    lines = [_rest_of_line(text) for _ in range(TITLE_LINES)]
    lines[0] = lines[0].removeprefix("\ufeff")
    heads = [
        Head(number, _split(line, separator), separator)
        for number, line in enumerate(lines, 1)
        for separator in layout.separator or SEPARATORS
    ]

    def read(head: Head, places: list[int]) -> Iterator[Batch]:
        done, block = head.line, "".join(lines[head.line :])
        parser = _Parser(head, places, first_row=next((line for line in lines[head.line :] if line.strip()), ""))
        while block := block + text.read(BLOCK_CHARACTERS) + _rest_of_line(text):
            if '"' in block and block.count('"', -(1 << 12)) % 2:  # perhaps inside a cell of several lines
                for _ in range(TITLE_LINES):
                    block += _rest_of_line(text) if block.count('"') % 2 else ""
            batch, length = parser.parse(block, done + 1)
            yield batch
            done, block = done + length, ""

    return Table(heads, read, layout)


def _rest_of_line(text: IO[str]) -> str:
    try:
        line = text.readline(limits.LINE_CHARACTERS)
    except UnicodeError:
        raise InputError("it is not in the encoding that is set. Correct `encoding` in odpredict.toml.") from None
    if len(line) == limits.LINE_CHARACTERS:
        raise InputError(f"it has a line longer than the limit of {len(line):,} characters. Check that it is a table.")
    return line


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


class _Parser:
    """Arrow parses a block of lines. What it cannot take, such as a stray quote, is parsed line by line."""

    def __init__(self, head: Head, places: list[int], first_row: str) -> None:
        self._separator, self._places = head.separator, places
        self._width = len(head.cells)
        cells = _split(first_row, head.separator)
        self._usual_width = max(self._width, len(cells)) if not any(cells[self._width :]) else self._width

    def parse(self, block: str, first: int) -> tuple[Batch, int]:
        """The rows of a block whose first line has this number, and how many lines it has."""
        odd: list[tuple[int, list[str] | None]] = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            odd.append((first + row.number - 1, _split(row.text, self._separator)))
            return "skip"

        names = [str(place) for place in range(self._usual_width)]
        wanted = [names[place] for place in self._places]
        data = block.encode()
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )
        length = len(table) + len(odd)
        if '"' in block and (length != data.count(b"\n", 0, -1) + 1 or f'{self._separator} "' in block):
            lines = block.removesuffix("\n").split("\n")
            table, length, odd = table[:0], len(lines), list(self._line_by_line(lines, first))
        numbers = np.arange(first, first + length)
        numbers = np.delete(numbers, [number - first for number, _ in odd])[: len(table)] if odd else numbers
        unfinished = None if block.endswith("\n") else first + length - 1
        batch = Batch(numbers, [_whole(column) for column in table.columns], unfinished)
        if odd:
            self._mend(batch, odd)
        return batch, length

    def _line_by_line(self, lines: list[str], first: int) -> Iterator[tuple[int, list[str] | None]]:
        """A quoted cell may span lines if that gives a proper row. Otherwise only its first line is spoilt."""
        at = 0
        while at < len(lines):
            line = lines[at]
            cells: list[str] | None = _split(line, self._separator)
            used = 1
            if line.count('"') % 2 and len(cells or ()) <= self._width:
                ahead = (each + "\n" for each in lines[at : at + TITLE_LINES])
                reader = csv.reader(ahead, delimiter=self._separator, skipinitialspace=True, strict=True)
                try:
                    joined = next(reader)
                except csv.Error:
                    joined = []
                if len(joined) == self._width and joined[-1].count(self._separator) < self._width:
                    cells, used = joined, reader.line_num
                elif len(cells or ()) < self._width:
                    cells = None
            yield first + at, cells
            at += used

    def _mend(self, batch: Batch, odd: Sequence[tuple[int, list[str] | None]]) -> None:
        """Empty cells at the end of a row may be absent or surplus."""
        mended = []
        for number, cells in odd:
            if cells is None:
                batch.broken.append((number, "a quote is not closed"))
            elif any(cell.strip() for cell in cells[self._width :]):
                batch.broken.append((number, f"it has more cells than the header's {self._width}"))
            elif number == batch.unfinished and 0 < len(cells) < self._width and len(batch.numbers) > 100 * len(odd):
                batch.broken.append((number, "the file ends in the middle of this row"))
            else:
                mended.append((number, cells + [""] * self._width))
        numbers = np.append(batch.numbers, np.array([number for number, _ in mended], np.int64))
        order = np.argsort(numbers, kind="stable")
        batch.numbers = numbers[order]
        batch.columns = [
            pa.concat_arrays([column, pa.array([cells[place] for _, cells in mended], pa.string())]).take(order)
            for column, place in zip(batch.columns, self._places, strict=True)
        ]


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
