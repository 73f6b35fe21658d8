"""What is amiss with the loaded data. Only the last week counts, so that old faults do not drown new ones."""

from datetime import date, timedelta

from odpredict.clock import Clock
from odpredict.settings import Settings
from odpredict.store.database import Connection, scalar

RECENT = timedelta(days=7)
SHOWN = 5
BALANCE = 0.75  # the least that the smaller of a day's entries and exits should be of the larger
FEWEST_TAPS = 20
BY_EXIT = "The od data seems to be binned by exit time"
FEED_NAMES = {"gates": "gate counts", "cards": "card records"}


def concerns(connection: Connection, settings: Settings) -> list[str]:
    clock, found = Clock(settings), []
    now = clock.interval(clock.now())
    for feed, delay in (("gates", settings.feeds.counts_delay_minutes), ("cards", settings.feeds.cards_delay_minutes)):
        newest = scalar(
            connection,
            "select max(interval_start) from odpredict_store.station_counts where feed = %s and interval_start < now()",
            [feed],
        )
        if newest:
            span = range(clock.interval(newest - RECENT), now)
            found += missing_times(connection, clock, feed, range(span.start, now - (delay or 0) // clock.minutes))
            found += imbalances(connection, clock, span) if feed == "cards" else []
    files = connection.execute(
        """select id, name, status, unknown_names, notes from odpredict_store.files
           where loaded_at > now() - %s and status in ('loaded', 'refused')
             and (status = 'refused' or unknown_names is not null or array_to_string(notes, ' ') like %s)
           order by id desc limit %s""",
        [RECENT, f"%{BY_EXIT}%", SHOWN],
    )
    for file_id, name, status, unknown, notes in files.fetchall():
        if status == "refused":
            found.append(f"The inbox file {file_id} was refused. {notes[0][:300]}")
        elif unknown:
            found.append(
                f"{name} names unknown stations: {unknown[:300]}. Add them or their aliases, and load it again."
            )
        if scalar(connection, "select exists (select from odpredict_store.tallies where kind = 'od')"):
            found += [note for note in notes if note.startswith(BY_EXIT)]
    return found


def missing_times(connection: Connection, clock: Clock, feed: str, span: range) -> list[str]:
    """A line for each day with lasting gaps. The rest of today is no gap yet."""
    rows = connection.execute(
        """select name, starts, least(ends, now()) from odpredict_store.gaps
           left join odpredict_store.stations on key = station
           where feed = %s and lasting and ends > %s and noticed < least(%s, now()) order by starts, station""",
        [feed, clock.start(span.start), clock.start(span.stop)],
    )
    days: dict[date, list[tuple]] = {}
    for gap in rows:
        days.setdefault(clock.day(clock.interval(gap[1])), []).append(gap)
    lines = []
    for day, gaps in list(days.items())[-SHOWN:]:
        parts = [f"the whole network from {start:%H:%M} to {end:%H:%M}" for name, start, end in gaps if name is None][
            :2
        ]
        if names := list(dict.fromkeys(name for name, *_ in gaps if name is not None)):
            parts.append(
                ", ".join(names[:SHOWN]) + (f" and {len(names) - SHOWN} more" if names[SHOWN:] else "") + " for hours"
            )
        lines.append(
            f"The {FEED_NAMES[feed]} of {day} are truncated or incomplete, and count as missing for "
            f"{' and '.join(parts)}. Load the complete file, or list the closure as an event."
        )
    return lines


def imbalances(connection: Connection, clock: Clock, span: range) -> list[str]:
    """A line for each day whose taps have far more entries than exits or the reverse. Entries alone are fine."""
    rows = connection.execute(
        """select (to_timestamp(interval_number::bigint * %(seconds)s - %(phase)s) at time zone timezone
                   - day_turns::interval)::date, sum(entries)::bigint, sum(exits)::bigint, max(interval_number)
           from odpredict_store.tallies, odpredict_store.site
           where kind = 'taps' and interval_number >= %(start)s and interval_number < %(stop)s group by 1 order by 1""",
        {"seconds": clock.seconds, "phase": clock.phase, "start": span.start, "stop": span.stop},
    )
    today = clock.day(clock.interval(clock.now()))
    return [
        f"The taps of {day} are out of balance, with {entries:,} entries and {exits:,} exits. "
        "Check `entry` and `exit` under [files.taps]; to correct them, withdraw the file and load it again."
        for day, entries, exits, _ in rows
        if day < today
        and exits
        and entries + exits >= FEWEST_TAPS
        and min(entries, exits) < BALANCE * max(entries, exits)
    ][-SHOWN:]


def observed_delays(connection: Connection) -> dict[str, float | None]:
    """For each feed, the median minutes from the end of an interval to the first file with it, over the last day."""
    rows = connection.execute(
        """with recent as (select id, kind, loaded_at from odpredict_store.files
                           where kind in ('counts', 'taps', 'trips', 'od') and loaded_at > now() - interval '1 day')
           select is_gates, percentile_cont(0.5) within group (order by minutes) from (
               select recent.kind = 'counts' as is_gates,
                      extract(epoch from min(loaded_at))::float / 60 - (interval_number + 1.0) * interval_minutes
                          + mod(extract(timezone from now())::integer / 60 + 1440, interval_minutes) as minutes
               from recent join odpredict_store.records on file_id = id, odpredict_store.site
               group by 1, interval_number, interval_minutes) arrivals
           where minutes < 2 * 24 * 60 group by 1"""
    )
    found = {is_gates: round(max(minutes, 0), 1) for is_gates, minutes in rows}
    return {"gates": found.get(True), "cards": found.get(False)}
