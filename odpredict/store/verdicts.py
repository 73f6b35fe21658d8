"""The verdicts of the quality checks, and the suspect counts that users look up."""

from collections.abc import Iterable
from datetime import date, datetime
from typing import NamedTuple

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import Clock
from odpredict.domain.events import HOURS_AROUND_CROWD
from odpredict.domain.feeds import FeedName
from odpredict.domain.verdicts import Reason, SuspectCounts, Verdict
from odpredict.store.database import Connection

MEASURES = "entries", "exits"
AROUND_CROWD = f"{HOURS_AROUND_CROWD} hours"


class ListedEvent(NamedTuple):
    span: Intervals  # with a crowd's arrival and departure
    stations: tuple[int, ...] | None  # None for all
    stops_counting: bool


class SuspectDay(NamedTuple):
    feed: FeedName
    reason: Reason
    first: datetime
    counts: int
    stations: list[str]  # names


class Surges(NamedTuple):
    station: str
    name: str
    dates: list[date]


def read_verdicts(connection: Connection, clock: Clock, feed: str, start: datetime, end: datetime) -> list[Verdict]:
    """With the earlier level changes, which rescale the days before them."""
    condition = "(ends > %s or reason in ('level_shift', 'level_return')) and starts < %s"
    return [verdict for _, verdict in _read(connection, clock, condition, [feed, start, end])]


def verdicts_by_day(connection: Connection, clock: Clock, feed: str, first: date) -> dict[date, list[Verdict]]:
    """By the day that was judged."""
    found: dict[date, list[Verdict]] = {}
    for day, verdict in _read(connection, clock, "judged_on >= %s", [feed, first]):
        found.setdefault(day, []).append(verdict)
    return found


def _read(connection: Connection, clock: Clock, condition: str, parameters: list) -> list[tuple[date, Verdict]]:
    rows = connection.execute(
        f"""select judged_on, reason, station, factor, measure, date_part('epoch', starts)::bigint,
                   date_part('epoch', ends)::bigint, date_part('epoch', noticed)::bigint
            from odpredict_store.verdicts v where feed = %s and {condition} order by v""",
        parameters,
    )
    number = clock.containing
    return [
        (day, Verdict(Reason(reason), station, number(start), number(end), number(noticed), factor, measure))
        for day, reason, station, factor, measure, start, end, noticed in rows
    ]


def replace_verdicts(
    connection: Connection,
    clock: Clock,
    feed: str,
    day: date,
    verdicts: Iterable[Verdict],
    suspects: Iterable[SuspectCounts],
) -> None:
    for table in ("verdicts", "suspect_counts"):
        connection.execute(f"delete from odpredict_store.{table} where feed = %s and judged_on = %s", [feed, day])
    with connection.cursor().copy("copy odpredict_store.verdicts from stdin") as copy:
        for reason, station, start, end, noticed, *rest in verdicts:
            copy.write_row([feed, day, reason.value, station, *map(clock.start, (start, end, noticed)), *rest])
    with connection.cursor().copy("copy odpredict_store.suspect_counts from stdin") as copy:
        for reason, station, measure, start, values, usual in suspects:
            arrays = values.astype(float).round(3).tolist(), usual.tolist()
            copy.write_row([feed, day, reason.value, station, MEASURES[measure], clock.start(start), *arrays])


def listed_events(connection: Connection, clock: Clock, since: datetime) -> list[ListedEvent]:
    """Only those that were known when they began, so that no verdict rests on the future."""
    rows = connection.execute(
        """select starts - around, ends + around, station, to_station, kind in ('closed', 'unreliable')
           from odpredict_store.events
           cross join lateral (select case kind when 'crowd' then %s::interval else '0' end) _ (around)
           where ends + around > %s and coalesce(known_at, starts) <= starts
             and (station is not null or line is null)""",
        [AROUND_CROWD, since],
    )
    return [
        ListedEvent(
            Intervals(clock.interval(start), clock.next_boundary(end)),
            None if station is None else (station,) if other is None else (station, other),
            stops_counting=is_outage and other is None,
        )
        for start, end, station, other, is_outage in rows
    ]


def suspect_days(connection: Connection, since: date) -> list[SuspectDay]:
    """Those that came to light since a day, newest first."""
    rows = connection.execute(
        """select feed, reason, min(starts), sum(cardinality(counts))::integer, array_agg(distinct name)
           from odpredict_store.suspect_counts join odpredict_store.stations on key = station
           where judged_on >= %s group by feed, reason, judged_on order by 3 desc, 1, 2""",
        [since],
    )
    return [SuspectDay(feed, Reason(reason), *rest) for feed, reason, *rest in rows]


def unexplained_surges(connection: Connection, since: date, least_factor: float) -> list[Surges]:
    """Each station that surged on several days with no listed crowd or adjustment."""
    rows = connection.execute(
        """select station_id, s.name, array_agg(distinct day)
           from odpredict_store.verdicts v join odpredict_store.stations s on key = v.station, odpredict_store.site,
                lateral (select (v.starts at time zone timezone - day_turns::interval)::date) _ (day)
           where judged_on >= %s and reason in ('surge', 'odd_day') and v.factor >= %s
             and not exists (
                 select from odpredict_store.events e
                 where kind in ('crowd', 'adjust') and coalesce(e.station, key) = key
                   and e.starts - %s::interval < v.ends and e.ends + %s::interval > v.starts)
           group by 1, 2 having count(distinct day) > 1 order by count(distinct day) desc, 1""",
        [since, least_factor, AROUND_CROWD, AROUND_CROWD],
    )
    return [Surges(*row) for row in rows]
