"""Reading the public views in bulk."""

import io
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from datetime import date, datetime
from functools import cached_property
from itertools import islice

import psycopg
import pyarrow as pa
from psycopg import sql
from psycopg.postgres import types
from pyarrow import csv

from odpredict.domain.clock import DAY, Clock
from odpredict.errors import InputError, first_line
from odpredict.settings.base import nearest
from odpredict.store.database import Connection, scalar
from odpredict.store.query import csv_chunks, describe

When = str | date | datetime
# A view's rows belong to the first of these that it has.
TIME_COLUMNS = ("interval_start", "hour_start", "time", "service_date", "issued_at", "trained_until", "loaded_at")
KEY_COLUMNS = ("origin", "destination", "station", "from_station", "to_station", "issued_at", "mode", "target", "model")
KEY_COLUMNS_WITHOUT_TIME = ("station_id", "file_id", "row_number")
ARROW_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8"), pa.int64()),
    **dict.fromkeys(("float4", "float8", "numeric"), pa.float64()),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
ACTUALS = ("station_actual", "od_actual")  # their passengers are read as integers, unless the site has fractions
CHUNKS_A_TABLE = 256
# A spreadsheet runs text that starts like this, unless it is a plain number.
FORMULA = r"^(?![-+][0-9.]+$)(\s*[-=+@]|[\t\r])"


class View:
    def __init__(self, connection: Connection, clock: Clock, name: str) -> None:
        names = [row[0] for row in connection.execute("select viewname from pg_views where schemaname = 'odpredict'")]
        self.name = name.strip().lower().removeprefix("odpredict.")
        if self.name not in names:
            raise InputError(f'There is no view "{name}". The nearest valid one is "{nearest(self.name, names)}".')
        self._connection, self._clock = connection, clock
        self._identifier = sql.Identifier("odpredict", self.name)
        self._types = dict(describe(connection, f"select * from {self._identifier.as_string()}"))
        self.time_column = next((column for column in TIME_COLUMNS if column in self._types), None)

    def query(
        self, start: When | None, end: When | None, equal: Mapping[str, object], *, disarmed: bool = False
    ) -> str:
        """The rows of a range in order. `disarmed` puts an apostrophe before text that would run as a formula."""
        columns = sql.SQL(", ").join(self._column(name, disarmed) for name in self._types)
        keys = dict.fromkeys((self.time_column, *KEY_COLUMNS, "horizon", *KEY_COLUMNS_WITHOUT_TIME))
        order = ", ".join(f"v.{key}" for key in keys if key in self._types) or "1"
        statement = sql.SQL("select {} {} order by {}")
        return statement.format(columns, self._rows(start, end, equal), sql.SQL(order)).as_string()

    def has_more_than(self, rows: int, start: When | None, end: When | None) -> bool:
        statement = sql.SQL("select exists (select {} offset {})").format(self._rows(start, end, {}), rows)
        return scalar(self._connection, statement)

    @cached_property
    def _has_fractions(self) -> bool:
        query = "select exists (select from odpredict.ingested_files where status = 'loaded' and has_fractions)"
        return scalar(self._connection, query)

    def _column(self, name: str, disarmed: bool) -> sql.Composable:
        oid, identifier = self._types[name], sql.Identifier(name)
        is_array = oid == types[oid].array_oid
        value = sql.SQL("array_to_string({}, '|')" if is_array else "{}").format(identifier)
        if self.name in ACTUALS and oid == types["numeric"].oid and not self._has_fractions:
            value = sql.SQL("{}::bigint").format(identifier)
        if disarmed and (is_array or oid == types["text"].oid):
            value = sql.SQL("case when {0} ~ {1} then '''' || {0} else {0} end").format(value, FORMULA)
        return sql.SQL("{} as {}").format(value, identifier)

    def _rows(self, start: When | None, end: When | None, equal: Mapping[str, object]) -> sql.Composable:
        tests: list[sql.Composable] = [sql.SQL("true")]
        if start is not None and end is not None:
            self._clock.span(self._moment(start), self._moment(end))  # refuses a reversed range
        for given, test, is_end in ((start, "{} >= {}", False), (end, "{} < {}", True)):
            if given is not None and self.time_column:
                tests.append(sql.SQL(test).format(sql.Identifier(self.time_column), self._bound(given, is_end)))
        for name, wanted in equal.items():
            if name not in self._types:
                raise InputError(
                    f'{self.name} has no column "{name}". The nearest valid one is "{nearest(name, self._types)}".'
                )
            several = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
            values = [*map(str, several), None]  # the null lets the list be empty
            tests.append(sql.SQL("{} in ({})").format(sql.Identifier(name), sql.SQL(", ").join(values)))
        return sql.SQL("from {} v where {}").format(self._identifier, sql.SQL(" and ").join(tests))

    def _moment(self, given: When) -> datetime:
        """A bare date is the turn of that service day, or for issues its first one."""
        clock, moment = self._clock, self._clock.parse(given)
        is_bare_date = len(str(given).strip()) <= len("2024-03-04")
        if is_bare_date and self.time_column != "issued_at":
            return clock.start(clock.whole_day(date.fromisoformat(str(given).strip())).start)
        return moment

    def _bound(self, given: When, is_end: bool) -> date | datetime:
        clock, moment = self._clock, self._moment(given)
        if self.time_column != "service_date":
            return moment
        return clock.day(clock.next_boundary(moment) - 1) + DAY if is_end else clock.day(clock.interval(moment))


def arrow_tables(connection: Connection, query: str, timezone: str) -> Generator[pa.Table, None, None]:
    """A query's result in typed pieces, of which there is at least one."""
    kinds = {types[name].oid: kind for name, kind in ARROW_TYPES.items()}
    kinds[types["timestamptz"].oid] = pa.timestamp("us", timezone)
    try:
        columns = describe(connection, query)
    except psycopg.ProgrammingError as error:
        raise InputError(f"The query failed: {first_line(error)}. Check it against the views.") from None
    places = [str(place) for place in range(len(columns))]  # names may repeat
    parsing = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    conversion = csv.ConvertOptions(
        column_types={place: kinds.get(oid, pa.string()) for place, (_, oid) in zip(places, columns, strict=True)},
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    header = ",".join(places).encode() + b"\n"
    own_header = 1
    with closing(csv_chunks(connection, query)) as chunks:
        while piece := b"".join(islice(chunks, CHUNKS_A_TABLE)):
            reading = csv.ReadOptions(skip_rows_after_names=own_header, block_size=len(header) + len(piece))
            table = csv.read_csv(io.BytesIO(header + piece), reading, parsing, conversion)
            yield table.rename_columns([name for name, _ in columns])
            own_header = 0
