"""Keeping the stored verdicts up to date."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date
from functools import partial

import numpy as np

from odpredict.domain.calendar import Calendar
from odpredict.domain.clock import Clock
from odpredict.domain.feeds import FeedName
from odpredict.domain.network import Network
from odpredict.ingest.quality.comparison import DayCounts
from odpredict.ingest.quality.judge import MEMORY, Judge
from odpredict.site import Site
from odpredict.snapshot import Timeline
from odpredict.store import verdicts
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.records import actuals, reference_data

EARLIEST, LATEST = date(1971, 3, 1), date(2200, 1, 1)


def explained_days(connection: Connection, clock: Clock) -> set[tuple[date, date, verdicts.ListedEvent]]:
    """The listed events, each with its first and last day. Those days are judged again when it comes or goes."""
    events = verdicts.listed_events(connection, clock, clock.start(clock.whole_day(EARLIEST).start))
    return {(clock.day(event.span.start), clock.day(event.span.stop), event) for event in events}


def update_verdicts(connection: Connection, site: Site, feed: FeedName, changed: Sequence[tuple[date, date]]) -> None:
    """Judge the days from each first to its last again, and the later ones that are compared with them."""
    if not changed:
        return
    clock, since = site.clock, min(max(min(changed)[0], EARLIEST), LATEST) - MEMORY
    start = clock.start(clock.whole_day(since).start)
    stored, found = (
        actuals.stored_days(connection, feed, start),
        verdicts.verdicts_by_day(connection, clock, feed, since),
    )
    calendar = Calendar(site.settings.network, reference_data.read_overrides(connection))
    events = verdicts.listed_events(connection, clock, start)
    read = partial(_read_day, connection, clock, feed, calendar, read_network(connection), events)
    judge, due_until = Judge(calendar, read, lambda day: found.get(day, [])), date.min
    for day in sorted({*stored, *found}):
        if day <= due_until or any(first <= day and day - MEMORY <= last for first, last in changed):
            place = bisect_left(stored, day)
            is_stored = stored[place : place + 1] == [day]
            new, suspects = (
                judge.judge(day, stored[bisect_left(stored, day - MEMORY) : place]) if is_stored else ([], [])
            )
            if new or day in found:
                verdicts.replace_verdicts(connection, clock, feed, day, new, suspects)
            if set(new) != set(found.get(day, [])):
                found[day], due_until = new, day + MEMORY


def _read_day(
    connection: Connection,
    clock: Clock,
    feed: FeedName,
    calendar: Calendar,
    network: Network,
    events: list[verdicts.ListedEvent],
    day: date,
) -> DayCounts:
    timeline, span = Timeline(clock, calendar, [day]), clock.whole_day(day)
    counts = actuals.read_totals(connection, clock, feed, span, len(network)).counts
    counts[:, [not station.is_open(day) for station in network.stations]] = np.nan
    in_gap, has_event = np.zeros((2, *counts.shape[:2]), bool)
    for station, start, end, *_ in actuals.read_gaps(connection, clock, feed, span):
        in_gap[timeline.between(start, end), slice(None) if station is None else station] = True
    for event in events:
        if event.span.start < span.stop and span.start < event.span.stop:
            where = timeline.between(event.span.start, event.span.stop), list(event.stations or range(len(network)))
            has_event[where] = True
            if event.stops_counting:
                counts[where] = np.nan
    return DayCounts(timeline, counts, in_gap, has_event)
