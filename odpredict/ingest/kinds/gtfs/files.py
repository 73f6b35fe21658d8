"""The tables in a GTFS zip or folder."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.parse.columns import Schema
from odpredict.ingest.parse.containers import members, tables_in
from odpredict.ingest.parse.rows import Reading, Rows
from odpredict.ingest.parse.tables import Table
from odpredict.ingest.parse.times import parse_time_of_day
from odpredict.ingest.parse.values import BadValue
from odpredict.settings.files import Layout


@dataclass(frozen=True)
class GtfsFiles:
    path: Path
    layout: Layout

    def rows(self, name: str, required: str, optional: str = "", account: Account | None = None) -> Iterator[Rows]:
        fields = (*required.split(), *optional.split())
        schema = Schema("gtfs", fields, tuple((field,) for field in required.split()))
        layout = Layout(encoding=self.layout.encoding, separator=self.layout.separator)
        try:
            yield from Reading(lambda: self._tables(name, layout), schema, layout, account or Account())
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def rows_if_any(self, name: str, required: str, optional: str = "") -> Iterator[Rows]:
        """Of a table that a feed may lack, or leave empty."""
        if stream := self._open(name):
            with stream:
                is_empty = not stream.read(64).strip(b"\xef\xbb\xbf \r\n")
            if not is_empty:
                yield from self.rows(name, required, optional)

    def _tables(self, name: str, layout: Layout) -> Iterator[Table]:
        if (stream := self._open(name)) is None:
            raise InputError("the feed has no such file. Load a complete GTFS zip or folder.")
        with stream:
            yield from tables_in(stream, layout, nested=True)

    def _open(self, name: str) -> IO[bytes] | None:
        if self.path.is_dir():
            return next((each.open("rb") for each in self.path.iterdir() if each.name.lower() == name), None)
        if not zipfile.is_zipfile(self.path):
            return None
        with zipfile.ZipFile(self.path) as archive:  # an open member outlives its archive
            found = [each for each in members(archive) if PurePosixPath(each.filename.lower()).name == name]
            return archive.open(found[0]) if found else None


def seconds(rows: Rows, name: str) -> np.ndarray:
    """After the midnight at which the trip's day begins. NaN where there is no time."""

    def parse(text: str) -> float:
        try:
            found = parse_time_of_day(text).seconds
        except BadValue:
            return np.nan
        return found if found >= 0 else np.nan

    return rows.parse(name, parse, np.nan)
