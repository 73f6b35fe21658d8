"""What is worth saying about some days once a file for them is in."""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from itertools import groupby

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.records import actuals, aggregates, blobs, health, held_back
from odpredict.store.records.ledger import FEED_OF_KIND, File


class Cause(StrEnum):
    """Why loaded passengers are in no view. Each completes a sentence."""

    INCOMPLETE = (
        "as their station lacks a busy row for the same interval, or the rest of the interval is yet to come. If "
        'absent rows are zero, set absent = "zero" under [files.counts] and load the file again'
    )
    GAP = "as they lie in a time for which the records are incomplete"
    NOT_OPEN = "as their station is not open on that day. Check opened_on and closed_on"
    FUTURE = "as their time is in the future. Check the dates and the time zone"
    OTHER_SOURCE = "as another kind of card records has more passengers on that day, and the two are never added"


def review(connection: Connection, clock: Clock, file: File) -> list[str]:
    if not file.first_date or not file.last_date:
        return []
    span = Intervals(clock.whole_day(file.first_date).start, clock.whole_day(file.last_date).stop)
    notes = health.missing_times(connection, clock, FEED_OF_KIND[file.kind], span)
    if file.kind == "taps":
        found = aggregates.sums(connection, file.kind, span)
        taps, trips = sum(each.entries + each.exits for each in found), sum(each.trips for each in found)
        if taps:
            notes.append(f"The taps of its days make {trips:,} trips; {max(0, 1 - 2 * trips / taps):.1%} are unpaired.")
        if taps >= health.FEWEST_TAPS and not any(each.exits for each in found):
            notes.append(
                "They are all entries, so exits and OD are missing. If your system has exit taps, the day is out of "
                "balance: check `entry` and `exit` under [files.taps]."
            )
        else:
            notes += health.imbalances(connection, clock, span)
    sums = defaultdict[Cause, np.ndarray](lambda: np.zeros(2))
    for cause, passengers in _held_back(connection, clock, file):
        sums[cause] += passengers
    notes += [
        f"Held back from the views: {health.passengers(*held)}, {cause}." for cause, held in sums.items() if held.any()
    ]
    return notes + (health.seemingly_by_exit(connection, span) if file.kind in ("od", "counts") else [])


def _held_back(connection: Connection, clock: Clock, file: File) -> Iterator[tuple[Cause, np.ndarray]]:
    """Entries and exits in the file's intervals, whichever file they came from."""
    feed, stations, now = FEED_OF_KIND[file.kind], read_network(connection).stations, clock.interval(clock.now())
    intervals = [size.interval for size in blobs.sizes(connection, file.id)]
    whole, own = Intervals(intervals[0], intervals[-1] + 1), set(intervals)
    if feed == "gates":
        held = held_back.read(connection, whole)
        yield from ((Cause.INCOMPLETE, np.array(held[interval])) for interval in held.keys() & own)
    else:
        sources = actuals.read_shapes(connection, clock, whole)
        for each in aggregates.sums(connection, file.kind, whole):
            if each.interval in own and each.interval in sources and sources[each.interval].source != file.kind:
                yield Cause.OTHER_SOURCE, np.array([each.entries, each.exits])
    days = Intervals(clock.whole_day(clock.day(whole.start)).start, clock.whole_day(clock.day(whole[-1])).stop)
    gaps = [gap for gap in actuals.read_gaps(connection, clock, feed, days) if gap.lasting and gap.noticed < now]
    days_with_gaps = {clock.day(gap.start) for gap in gaps}
    for day, group in groupby(intervals, clock.day):
        times = np.array(list(group))
        is_closed = np.array([not station.is_open(day) for station in stations])
        if day not in days_with_gaps and not is_closed.any() and times[-1] <= now:
            continue
        span = Intervals(Interval(times[0]), Interval(times[-1] + 1))
        counts, sources_used = actuals.read_totals(connection, clock, feed, span, len(stations))
        counts = np.nan_to_num(counts.astype(float))[times - span.start]
        counts[[sources_used[t] != file.kind for t in times - span.start]] = 0
        in_gap = np.zeros(counts.shape[:2], bool)
        for station, start, end, *_ in gaps:
            in_gap[(times >= start) & (times < end), slice(None) if station is None else station] = True
        for cause, where in ((Cause.FUTURE, (times > now)[:, None]), (Cause.NOT_OPEN, is_closed), (Cause.GAP, in_gap)):
            where = np.broadcast_to(where, in_gap.shape)
            yield cause, counts[where].sum(axis=0)
            counts[where] = 0
