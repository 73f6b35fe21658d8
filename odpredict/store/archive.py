"""Reading all the stored history by the hour, for models that learn seasons, holidays and venues."""

from dataclasses import replace

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, days
from odpredict.settings import Settings
from odpredict.snapshot import History, Snapshot
from odpredict.snapshot.hourly import Hourly
from odpredict.store.database import Connection, scalar
from odpredict.store.history import read_events, read_history

DAYS_AT_A_TIME = 56  # at their own resolution, which bounds the memory


def with_archive(
    connection: Connection, settings: Settings, history: History, issue: Interval, kept: dict[Intervals, Hourly]
) -> History:
    """The history, and as they were known at `issue` the days before its timeline with their events.

    `kept` has the whole stretches of days that an earlier issue read, and gains the new ones.
    """
    clock, timeline = history.timeline.clock, history.timeline
    since, end, parts = Interval(0), timeline.days[0].date, []
    while first := scalar(
        connection,
        """select min((select min(interval_start) from odpredict_store.station_counts
                       where feed = f and interval_start >= %s)) from unnest(array['gates', 'cards']) f""",
        [clock.start(since)],
    ):
        start = clock.day(clock.interval(first))
        if not (dates := list(days(start, min(start + DAYS_AT_A_TIME * DAY, end)))):
            break
        span = Intervals(clock.whole_day(start).start, since := clock.whole_day(dates[-1]).stop)
        if (part := kept.get(span)) is None:
            earlier = replace(read_history(connection, settings, span, days_back=0), history_days=2 * DAYS_AT_A_TIME)
            part = Snapshot.of(earlier, issue).as_recorded.by_hour(range(len(dates)))
        if len(dates) == DAYS_AT_A_TIME:
            kept[span] = part
        parts.append(part)
    if not parts:
        return history
    events = read_events(connection, clock, clock.start(Interval(0)), clock.start(Interval(timeline.interval[-1] + 1)))
    return replace(history, archive=Hourly.joined(parts), events=events)
