"""What is amiss with the loaded data. Only the last week counts, so that old faults do not drown new ones."""

from datetime import date, timedelta

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import Clock
from odpredict.domain.feeds import FEEDS, FeedName
from odpredict.settings import Settings
from odpredict.store.database import Connection, scalar
from odpredict.store.records import held_back
from odpredict.store.records.blobs import ALL_TIME, last_before
from odpredict.store.records.ledger import FEED_OF_KIND

RECENT = timedelta(days=7)
SHOWN = 5
BALANCE = 0.75  # the least that the smaller of a day's entries and exits should be of the larger
FEWEST_TAPS = 20
MUCH_HELD_BACK = 0.02  # of the week's gate counts


def concerns(connection: Connection, settings: Settings) -> list[str]:
    clock, found = Clock(settings), []
    now = clock.interval(clock.now())
    for feed in FEEDS:
        newest = scalar(
            connection,
            "select max(interval_start) from odpredict_store.station_counts where feed = %s and interval_start < now()",
            [feed],
        )
        if newest:
            span, delay = Intervals(clock.interval(newest - RECENT), now), settings.feeds.delay_minutes(feed) or 0
            found += missing_times(connection, clock, feed, Intervals(span.start, now - delay // clock.minutes))
            found += (imbalances if feed == "cards" else _much_held_back)(connection, clock, span)
    files = connection.execute(
        """select id, name, status, unknown_names, notes from odpredict_store.files
           where loaded_at > now() - %s and status in ('loaded', 'refused')
             and (status = 'refused' or unknown_names is not null)
           order by id desc limit %s""",
        [RECENT, SHOWN],
    )
    for file_id, name, status, unknown, notes in files.fetchall():
        if status == "refused":
            found.append(f"The inbox file {file_id} was refused. {notes[0][:300]}")
        else:
            found.append(
                f"{name} names unknown stations: {unknown[:300]}. Add them or their aliases, and load it again."
            )
    return found + seemingly_by_exit(connection)


def seemingly_by_exit(connection: Connection, span: Intervals = ALL_TIME) -> list[str]:
    """A line on the od files that are held back for that reason, if there are any."""
    query = """select name from odpredict_store.files where seems_by_exit and status = 'loaded' and exists (
                   select from odpredict_store.coverage where file_id = id and first < %s and stop > %s) order by id"""
    names = [name for (name,) in connection.execute(query, [span.stop, span.start])]
    line = (
        f"The od of {_listed(names)} seems to be binned by exit time, as its row sums lag the gate entries. Its trips "
        'are held back from the views and from training. Set binned_by = "exit" under [files.od], or "entry" if that '
        "is right, and load it again."
    )
    return [line] if names else []


def _much_held_back(connection: Connection, clock: Clock, span: Intervals) -> list[str]:
    newest = last_before(connection, "counts", span.stop + 1)  # which may be waiting for the rest of its rows
    held = [own for interval, own in held_back.read(connection, span).items() if interval != newest]
    entries, exits = (sum(own[measure] for own in held) for measure in (0, 1))
    query = """select coalesce(sum(each), 0) from odpredict_store.station_counts, unnest(entries || exits) each
               where feed = 'gates' and interval_start >= %s"""
    if not held or entries + exits < MUCH_HELD_BACK * scalar(connection, query, [clock.start(span.start)]):
        return []
    return [
        f"{passengers(entries, exits)} of the last week's gate counts are held back, as their stations lack a busy "
        'row. Check the gates, or if absent rows are zero set absent = "zero" under [files.counts].'
    ]


def passengers(entries: float, exits: float) -> str:
    return " and ".join(f"{count:,.0f} {name}" for name, count in (("entries", entries), ("exits", exits)) if count)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:SHOWN]) + (f" and {len(names) - SHOWN} more" if names[SHOWN:] else "")


def missing_times(connection: Connection, clock: Clock, feed: FeedName, span: Intervals) -> list[str]:
    """A line for each day with lasting gaps. The rest of today is no gap yet."""
    rows = connection.execute(
        """select name, starts, least(ends, now()) from odpredict_store.gaps
           left join odpredict_store.stations on key = station
           where feed = %s and lasting and ends > %s and (noticed < least(%s, now()) or ends <= noticed)
             and starts < %s order by starts, station""",
        [feed, clock.start(span.start), clock.start(span.stop), clock.start(span.stop)],
    )
    days: dict[date, list[tuple]] = {}
    for gap in rows:
        days.setdefault(clock.day(clock.interval(gap[1])), []).append(gap)
    lines = []
    for day, gaps in list(days.items())[-SHOWN:]:
        parts = [f"the whole network from {start:%H:%M} to {end:%H:%M}" for name, start, end in gaps if not name][:2]
        if names := list(dict.fromkeys(name for name, *_ in gaps if name is not None)):
            parts.append(f"{_listed(names)} for hours")
        lines.append(
            f"The {FEEDS[feed]} of {day} are truncated or incomplete, and count as missing for "
            f"{' and '.join(parts)}. Load the complete file, or list the closure as an event."
        )
    return lines


def imbalances(connection: Connection, clock: Clock, span: Intervals) -> list[str]:
    """A line for each past day whose taps have far more entries than exits or the reverse.

    Entries alone are fine at a site that has never had an exit, and so is the night that a file only spills into.
    """
    rows = connection.execute(
        """select first, sum(entries)::bigint, sum(exits)::bigint
           from (select first, max(stop) as stop from odpredict_store.coverage
                 where kind = 'taps' and first >= %s and first < %s and stop - first > %s group by 1) days
           join odpredict_store.tallies on kind = 'taps' and interval_number >= first and interval_number < stop
           where exists (select from odpredict_store.tallies where kind = 'taps' and exits > 0)
           group by 1 order by 1""",
        [span.start, span.stop, clock.slots_per_day // 2],
    )
    today = clock.day(clock.interval(clock.now()))
    return [
        f"The taps of {clock.day(first)} are out of balance, with {entries:,} entries and {exits:,} exits. "
        "Check `entry` and `exit` under [files.taps]; to correct them, withdraw the file and load it again."
        for first, entries, exits in rows
        if clock.day(first) < today
        and entries + exits >= FEWEST_TAPS
        and min(entries, exits) < BALANCE * max(entries, exits)
    ][-SHOWN:]


def observed_delays(connection: Connection) -> dict[str, float | None]:
    """For each feed, the median minutes from the end of an interval to the first file with it, over the last day.

    History that was loaded in bulk does not count: only intervals since the feed's first file, and its newest.
    """
    found: dict[str, float | None] = {}
    for feed in FEEDS:
        found[feed] = scalar(
            connection,
            """with arrivals as (
                   select min(added_at) as arrived, to_timestamp(60 * ((interval_number + 1.0) * interval_minutes
                              - mod(extract(timezone from now())::integer / 60 + 1440, interval_minutes))) as ended
                   from odpredict_store.files join odpredict_store.records on file_id = id, odpredict_store.site
                   where files.kind = any(%(kinds)s) and added_at > now() - interval '1 day'
                   group by interval_number, interval_minutes)
               select round(greatest(percentile_cont(0.5) within group (
                          order by extract(epoch from arrived - ended) / 60), 0)::numeric, 1)::float
               from arrivals
               where ended > now() - interval '3 days' and ended >= least(
                   (select max(ended) from arrivals),
                   (select min(added_at) from odpredict_store.records where kind = any(%(kinds)s)))
               having count(*) > 0""",
            {"kinds": [kind for kind in FEED_OF_KIND if FEED_OF_KIND[kind] == feed]},
        )
    return found
