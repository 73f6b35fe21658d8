"""A view's rows to a CSV, JSON, Parquet or xlsx file, a piece at a time."""

import codecs
import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, datetime
from functools import cache
from itertools import chain
from pathlib import Path

import pyarrow as pa
import xlsxwriter
from pyarrow import parquet

from odpredict.errors import InputError
from odpredict.output import replacing
from odpredict.site import Site
from odpredict.store.query import csv_chunks, texts
from odpredict.store.views import View, When, arrow_tables

SUFFIXES = (".csv", ".json", ".parquet", ".xlsx")
SHEET_ROWS = 1_048_575  # below the header


def export_view(site: Site, name: str, start: When | None, end: When | None, output: Path) -> int:
    """Returns the number of rows. A view without times, such as stations, is written whole."""
    suffix = output.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot tell the format of {output.name}. End its name with .csv, .json, .parquet or .xlsx.")
    with replacing(output) as draft, site.database.transaction(read_only=True) as connection:
        view = View(connection, site.clock, name)
        if suffix == ".json":
            with closing(texts(connection, view.json_query(start, end, {}))) as objects:
                return _write_json(objects, draft)
        query = view.query(start, end, {}, disarmed=suffix == ".csv")
        if suffix == ".csv":
            with closing(csv_chunks(connection, query)) as chunks:
                return _write_csv(chunks, draft)
        if suffix == ".xlsx" and view.has_more_than(SHEET_ROWS, start, end):
            raise InputError(
                f"{view.name} has more than {SHEET_ROWS:,} rows in that range, which is all that a sheet holds. "
                "Give a shorter range, or write .csv or .parquet."
            )
        with closing(arrow_tables(connection, query, site.settings.network.timezone)) as tables:
            return _write_xlsx(tables, draft, view.name) if suffix == ".xlsx" else _write_parquet(tables, draft)


def _write_csv(chunks: Iterable[bytes], path: Path) -> int:
    """Excel takes a file for UTF-8 only if it has a byte-order mark. Plain ASCII needs none, and scripts prefer it."""
    lines, is_ascii = 0, True
    with path.open("wb") as file:
        for chunk in chunks:  # of whole rows, so every other piece between quotes is outside a value
            lines += b"".join(chunk.split(b'"')[::2]).count(b"\n")
            is_ascii &= chunk.isascii()
            file.write(chunk)
    if not is_ascii:
        with path.rename(path.with_suffix(".unmarked")).open("rb") as unmarked, path.open("wb") as file:
            file.write(codecs.BOM_UTF8)
            shutil.copyfileobj(unmarked, file)
    return lines - 1


def _write_json(objects: Iterable[str], path: Path) -> int:
    rows = 0
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for rows, text in enumerate(objects, 1):
            file.write(f"{',' * (rows > 1)}\n{text}")
        file.write("\n]\n")
    return rows


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> int:
    first, rows = next(tables), 0
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _write_xlsx(tables: Iterable[pa.Table], path: Path, title: str) -> int:
    """A cell cannot hold a time zone, so times are local and their number format shows the offset."""
    options = {"constant_memory": True, "tmpdir": path.parent, "remove_timezone": True}
    with xlsxwriter.Workbook(path, options) as workbook:
        sheet, row = workbook.add_worksheet(title), 0
        style = cache(lambda pattern: workbook.add_format({"num_format": pattern}))
        sheet.freeze_panes(1, 0)
        for table in tables:
            for column, field in enumerate(table.schema if row == 0 else ()):
                sheet.set_column(column, column, 26 if pa.types.is_timestamp(field.type) else len(field.name) + 6)
                sheet.write_string(0, column, field.name)
            for values in zip(*(column.to_pylist() for column in table.columns), strict=True):
                row += 1
                for column, value in enumerate(values):
                    if isinstance(value, str):
                        sheet.write_string(row, column, value, style("@"))
                    elif isinstance(value, date):
                        time = f' hh:mm:ss "{value:%z}"' if isinstance(value, datetime) else ""
                        sheet.write_datetime(row, column, value, style(f"yyyy-mm-dd{time}"))
                    elif value is not None and math.isfinite(value):
                        sheet.write(row, column, value)
    return row
