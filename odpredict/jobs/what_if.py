"""What-ifs: the outlook with and without some supposed events, stored under a name. Nothing is published."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from odpredict.assignment.impact import fates
from odpredict.assignment.lines import Carrier
from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.events import Event, EventKind
from odpredict.domain.runs import Task
from odpredict.ensemble.forecast import forecast
from odpredict.errors import InputError
from odpredict.ingest.scenario import read_scenario
from odpredict.jobs.inputs import VersionReader, read_long_snapshot, require_history
from odpredict.jobs.outlook import STATION_DAYS, day_requests
from odpredict.jobs.publish import line_loads
from odpredict.jobs.what_if_summary import Comparison, Summary, summarize
from odpredict.progress import Progress, silent
from odpredict.settings.files import Layout
from odpredict.site import Site
from odpredict.store.scenarios import ScenarioWriter

MOST_DAYS, FURTHEST_DAYS = 7, 92
CROWD_MINUTES = 120  # for which a crowd travels before and after its event
LONGEST_NAME = 100


def what_if(
    site: Site, path: Path, name: str, issue: Interval, *, layout: Layout | None = None, progress: Progress = silent
) -> Summary:
    """For the whole service days that the file's events touch. It replaces an earlier what-if of the same name."""
    clock, name = site.clock, name.strip()
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise InputError(f"A what-if needs a name of 1 to {LONGEST_NAME} printable characters.")
    with site.database.transaction(read_only=True) as reading, site.database.transaction() as writing:
        events = read_scenario(site, reading, path, layout)
        touched = _days_touched(clock, events, issue)
        dates = touched[:MOST_DAYS]
        days_ahead = max((dates[-1] - clock.day(issue)).days, STATION_DAYS)
        before = read_long_snapshot(reading, site.settings, Intervals(issue, issue + 1), days_ahead)
        require_history(before)
        in_use, after = VersionReader(site, Task.OUTLOOK).in_use(reading, issue), before.under(events)
        span = clock.service(dates[0]).start, clock.service(dates[-1]).stop
        writer = ScenarioWriter.replacing(writing, name, *map(clock.start, (issue, *span)))
        comparison, carriers = Comparison(after, events, problems=list(in_use.damaged)), (Carrier(), Carrier())
        requests = [request for day in dates for request in day_requests(before, day, with_od=True)]
        for done, request in enumerate(requests):
            progress("Working out the events' effect", done / len(requests))
            changed, usual = results = [forecast(snapshot, in_use.versions, request) for snapshot in (after, before)]
            loads = list(map(line_loads, results, carriers))
            starts = [clock.start(interval) for _, interval in changed.in_service()]
            writer.add_stations(starts, changed.model, [changed.stations, usual.stations])
            if loads[0]:
                writer.add_loads(starts, after.network, loads)
            if changed.journeys is not None and usual.journeys is not None:
                comparison.fates.update(fates(before, after, request.targets, changed.journeys, usual.journeys))
            comparison.add(changed, usual, *loads)
        progress("Working out the events' effect", 1)
        summary = summarize(site, name, comparison, dates, left_out=len(touched) - len(dates))
        writer.add_summary(str(summary))
    return summary


def _days_touched(clock: Clock, events: Sequence[Event], issue: Interval) -> list[date]:
    """Of those that an outlook made at `issue` can have."""
    today, touched = clock.next_day(issue), set[date]()
    for event in events:
        margin = CROWD_MINUTES // clock.minutes * (event.kind == EventKind.CROWD)
        first, last = clock.next_day(event.start - margin), clock.day(event.end + margin - 1)
        if (lead := (first - today).days) > FURTHEST_DAYS:
            raise InputError(
                f"The event of {clock.label(event.start)} is {lead} days ahead, and a what-if looks at most "
                f"{FURTHEST_DAYS} days ahead. Try it on a nearer day of the same kind."
            )
        touched.update(
            day
            for day in days(max(first, today), min(last, today + FURTHEST_DAYS * DAY) + DAY)
            if clock.service(day).start < event.end + margin
        )
    if not touched:
        raise InputError(
            f"No event falls in the service hours from {today} on, where the outlook as of {clock.label(issue)} "
            "begins. Check the events' times, or give an earlier time with --at."
        )
    return sorted(touched)
