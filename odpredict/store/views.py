"""Reading the public views in bulk."""

import io
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from functools import cached_property
from itertools import islice

import psycopg
import pyarrow as pa
from psycopg import sql
from psycopg.postgres import types
from pyarrow import csv

from odpredict.domain.clock import DAY, Clock
from odpredict.errors import BadParameter, InputError, UnknownView, first_line
from odpredict.settings.base import nearest
from odpredict.store.database import Connection, scalar
from odpredict.store.query import csv_chunks, describe

When = str | date | datetime
# A view's rows belong to the first of these that it has.
PERIOD_COLUMNS = ("interval_start", "hour_start", "period_start", "time")
TIME_COLUMNS = (*PERIOD_COLUMNS, "service_date", "date", "start", "issued_at", "trained_until", "loaded_at")
KEY_COLUMNS = ("origin", "destination", "station", "from_station", "to_station", "issued_at", "mode", "target", "model")
KEY_COLUMNS_WITHOUT_TIME = ("station_id", "file_id", "row_number")
ARROW_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8"), pa.int64()),
    **dict.fromkeys(("float4", "float8", "numeric"), pa.float64()),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
INSTANT, DATE = types["timestamptz"].oid, types["date"].oid
SORTABLE = {INSTANT, *(types[name].oid for name in (*ARROW_TYPES, "text", "varchar", "time"))}
ACTUALS = ("station_actual", "od_actual")  # their passengers are read as integers, unless the site has fractions
CHUNKS_A_TABLE = 256
# A spreadsheet runs text that starts like this, unless it is a plain number.
FORMULA = r"^(?![-+][0-9.]+$)(\s*[-=+@]|[\t\r])"


class View:
    def __init__(self, connection: Connection, clock: Clock, name: str) -> None:
        names = [row[0] for row in connection.execute("select viewname from pg_views where schemaname = 'odpredict'")]
        self.name = name.strip().lower().removeprefix("odpredict.")
        if self.name not in names:
            raise UnknownView(f'There is no view "{name}". The nearest valid one is "{nearest(self.name, names)}".')
        self._connection, self._clock = connection, clock
        self._identifier = sql.Identifier("odpredict", self.name)
        self._types = dict(describe(connection, f"select * from {self._identifier.as_string()}"))
        timed = (column for column in TIME_COLUMNS if self._types.get(column) in (INSTANT, DATE))
        self.time_column = next(timed, None)

    def query(
        self, start: When | None, end: When | None, equal: Mapping[str, object], *, disarmed: bool = False
    ) -> str:
        """The rows of a range in order. `disarmed` puts an apostrophe before text that would run as a formula."""
        columns = sql.SQL(", ").join(self._column(name, disarmed) for name in self._types)
        return sql.SQL("select {} {} {}").format(columns, self._rows(start, end, equal), self._order()).as_string()

    def json_query(
        self,
        start: When | None,
        end: When | None,
        equal: Mapping[str, object],
        *,
        since: datetime | None = None,
        skip: int = 0,
        limit: int | None = None,
    ) -> str:
        """The same rows, each as the text of a JSON object. The keywords pick a part of them."""
        rows = self._rows(start, end, equal)
        if since and self.time_column:
            rows += sql.SQL(" and {} >= {}").format(sql.Identifier(self.time_column), since)
        statement = sql.SQL("select to_json(part.*)::text from (select * {} {} limit {} offset {}) part")
        return statement.format(rows, self._order(), limit, skip).as_string()

    def has_more_than(self, rows: int, start: When | None, end: When | None) -> bool:
        statement = sql.SQL("select exists (select {} offset {})").format(self._rows(start, end, {}), rows)
        return scalar(self._connection, statement)

    @cached_property
    def _has_fractions(self) -> bool:
        query = "select exists (select from odpredict.ingested_files where status = 'loaded' and has_fractions)"
        return scalar(self._connection, query)

    def _order(self) -> sql.Composable:
        """The other columns settle ties, so that a range always comes in the same order."""
        keys = dict.fromkeys((self.time_column, *KEY_COLUMNS, "horizon", *KEY_COLUMNS_WITHOUT_TIME, *self._types))
        columns = [sql.Identifier("v", key) for key in keys if key and self._types.get(key) in SORTABLE]
        return sql.SQL("order by {}").format(sql.SQL(", ").join(columns)) if columns else sql.SQL("")

    def _column(self, name: str, disarmed: bool) -> sql.Composable:
        oid, identifier = self._types[name], sql.Identifier(name)
        is_array = oid == types[oid].array_oid
        value = sql.SQL("array_to_string({}, '|')" if is_array else "{}").format(identifier)
        if self.name in ACTUALS and oid == types["float8"].oid and not self._has_fractions:
            value = sql.SQL("{}::bigint").format(identifier)
        if disarmed and (is_array or oid == types["text"].oid):
            value = sql.SQL("case when {0} ~ {1} then '''' || {0} else {0} end").format(value, FORMULA)
        return sql.SQL("{} as {}").format(value, identifier)

    def _rows(self, start: When | None, end: When | None, equal: Mapping[str, object]) -> sql.Composed:
        tests = [sql.SQL("true"), *self._in_range(start, end), *(self._equals(*pair) for pair in equal.items())]
        return sql.SQL("from {} v where {}").format(self._identifier, sql.SQL(" and ").join(tests))

    def _in_range(self, start: When | None, end: When | None) -> Iterator[sql.Composable]:
        with _blaming("from"):
            first = None if start is None else self._moment(start)
        with _blaming("to"):
            last = None if end is None else self._moment(end)
            if first and last:
                self._clock.span(first, last)  # refuses a reversed range
        for moment, is_end in ((first, False), (last, True)):
            if moment and self.time_column:
                yield self._bound(self.time_column, moment, is_end)

    def _equals(self, name: str, wanted: object) -> sql.Composable:
        if name not in self._types:
            advice = f'The nearest valid one is "{nearest(name, self._types)}".'
            raise BadParameter(name, f'{self.name} has no column "{name}". {advice}')
        several = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        values = [*map(str, several), None]  # the null lets the list be empty
        try:
            test = sql.SQL("{} in ({})").format(sql.Identifier(name), sql.SQL(", ").join(values))
            probe = f"select 1 from {self._identifier.as_string()} where {test.as_string()}"
            if self._types[name] != types["text"].oid:
                describe(self._connection, probe)
        except (psycopg.DataError, psycopg.errors.UndefinedFunction) as error:
            raise BadParameter(name, f"That is no value for {name}: {first_line(error)}.") from None
        return test

    def _moment(self, given: When) -> datetime:
        """A bare date is the turn of that service day, or for issues its first one."""
        clock, moment = self._clock, self._clock.parse(given)
        is_bare_date = len(str(given).strip()) <= len("2024-03-04")
        if is_bare_date and self.time_column != "issued_at":
            return clock.start(clock.whole_day(date.fromisoformat(str(given).strip())).start)
        return moment

    def _bound(self, column: str, moment: datetime, is_end: bool) -> sql.Composable:
        """A day or an event is in a range if any of it is."""
        clock, test = self._clock, sql.SQL("{} < {}" if is_end else "{} >= {}")
        day = clock.day(clock.next_boundary(moment) - 1) + DAY if is_end else clock.day(clock.interval(moment))
        if self._types[column] == DATE:
            return test.format(sql.Identifier(column), day)
        if column == "start" and "end" in self._types and not is_end:
            return sql.SQL('"end" > {}').format(moment)
        if column == "period_start" and "period" in self._types:
            midnight = clock.local(datetime.combine(day, time()))
            days, hours = (test.format(sql.Identifier(column), bound) for bound in (midnight, moment))
            return sql.SQL("(period = 'day' and {} or period <> 'day' and {})").format(days, hours)
        return test.format(sql.Identifier(column), moment)


@contextmanager
def _blaming(parameter: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadParameter(parameter, str(error)) from None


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
