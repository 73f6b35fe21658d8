"""What `status` says of the counts themselves: suspect ones, surges without an event, and stations without any."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY
from odpredict.domain.feeds import FEEDS
from odpredict.domain.verdicts import SUSPECT
from odpredict.errors import first_few
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.snapshot.silence import SILENT_DAYS
from odpredict.store import verdicts
from odpredict.store.database import Connection
from odpredict.store.history import read_history

RECENT = 7 * DAY  # for how long suspect counts need attention
SURGES_SINCE, LEAST_SURGE = 365 * DAY, 2


def quality_facts(site: Site, connection: Connection, newest: datetime | None) -> dict[str, list[dict[str, Any]]]:
    """Looking back from the `newest` record, however old that is."""
    if newest is None:
        return {"suspect_counts": [], "unexplained_surges": [], "stations_without_records": []}
    today = site.clock.day(site.clock.interval(newest))
    suspect = verdicts.suspect_days(connection, today - site.settings.forecast.history_days * DAY)
    surges = verdicts.unexplained_surges(connection, today - SURGES_SINCE, LEAST_SURGE)
    return {
        "suspect_counts": [day._asdict() | {"recent": newest - day.first < RECENT} for day in suspect],
        "unexplained_surges": [each._asdict() | {"dates": list(map(str, each.dates))} for each in surges],
        "stations_without_records": _stations_without_records(site, connection, newest),
    }


def quality_concerns(facts: dict[str, Any]) -> Iterator[str]:
    for day in facts["suspect_counts"]:
        if day["recent"]:
            yield f"{describe_suspect(day)} Load corrected counts, or list the time as an `unreliable` event."
    if silent := [station["name"] for station in facts["stations_without_records"]]:
        yield (
            f"There is no forecast for {first_few(silent)}: no records in the last {SILENT_DAYS} days of data. "
            "Load them, or give `closed_on`, `opened_on` or `like_station` in the stations file."
        )


def quality_notes(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A topic and a line for what is worth knowing, but wakes nobody."""
    for day in facts["suspect_counts"]:
        if not day["recent"]:
            yield "Suspect", describe_suspect(day)
    for surges in facts["unexplained_surges"]:
        dates = ", ".join(surges["dates"])
        yield "Surges", f"{surges['name']} ({surges['station']}) on {dates}. List them as `crowd` events."


def describe_suspect(day: dict[str, Any]) -> str:
    return (
        f"The {FEEDS[day['feed']]} of {first_few(day['stations'])} from {day['first']:%Y-%m-%d %H:%M} "
        f"{SUSPECT[day['reason']]}, and are left out ({day['counts']:,} in suspect_counts)."
    )


def _stations_without_records(site: Site, connection: Connection, newest: datetime) -> list[dict[str, Any]]:
    clock = site.clock
    issue = min(clock.interval(clock.now()), clock.interval(newest + 2 * DAY))
    snapshot = Snapshot.of(read_history(connection, site.settings, Intervals(issue, issue + 1)), issue)
    stations = zip(snapshot.network.stations, snapshot.silent, strict=True)
    today = clock.day(clock.interval(clock.now()))
    return [{"station": one.id, "name": one.name} for one, is_silent in stations if is_silent and one.is_open(today)]
