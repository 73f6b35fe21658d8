"""The demo's stand-in for an agency: it puts simulated files into the inbox when they would be due."""

import time
from calendar import FRIDAY, MONDAY
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from odpredict.domain.axes import Interval
from odpredict.domain.clock import DAY, days
from odpredict.runtime.postgres.locks import holding
from odpredict.site import STATE_FOLDER, Site

if TYPE_CHECKING:
    from odpredict.simulation import Simulator

STATIONS, TRIPS_PER_DAY = 12, 60_000
HISTORY = 15 * DAY
FILES_KEPT_FOR = 2 * DAY
ANNOUNCED = 10 * DAY  # the stadium's fixtures, so long ahead


def marker(folder: Path) -> Path:
    """It holds the interval up to which files were delivered, and is empty before the first."""
    return folder / STATE_FOLDER / "demo-feed"


def is_demo(folder: Path) -> bool:
    return marker(folder).exists()


def _holidays(site: Site) -> list[date]:
    """A Monday or Friday in the demo's first week, and one in its history to learn from. They are chosen once."""
    note = marker(site.folder).with_name("demo-holiday")
    if not note.exists():
        today = site.clock.now().date()
        note.write_text(
            str(next(day for day in days(today + DAY, today + 7 * DAY) if day.weekday() in (MONDAY, FRIDAY)))
        )
    coming = date.fromisoformat(note.read_text())
    return [coming - 14 * DAY, coming]


class DemoFeed:
    def __init__(self, site: Site) -> None:
        from odpredict import simulation

        self.site = site
        self.simulator: Simulator = simulation.Simulator(
            site.settings, STATIONS, TRIPS_PER_DAY, stadium=True, holidays=_holidays(site)
        )

    def deliver(self, until: Interval) -> None:
        """Everything that has become due since the last delivery; the first brings the network and its history."""
        clock, note = self.site.clock, marker(self.site.folder)
        with holding(note.with_suffix(".lock")):
            last = Interval(note.read_text() or 0)
            since = max(last, clock.whole_day(clock.day(until) - HISTORY).start)
            for kind, name, *window in self._files(since, until, is_first=not last):
                draft = self.simulator.write(kind, note.with_name(f"demo-{name}"), *window)
                (self.site.folder / "inbox" / kind).mkdir(parents=True, exist_ok=True)
                draft.replace(self.site.folder / "inbox" / kind / f"simulated-{name}")
            note.write_text(str(max(last, until)))

    def _files(self, since: Interval, until: Interval, is_first: bool) -> Iterator[tuple[Any, ...]]:
        clock = self.site.clock
        if is_first:
            yield from ((kind, f"{kind}.csv") for kind in ("stations", "links", "service", "calendar"))
        if since >= until:
            return
        stamp = f"{clock.start(until):%Y%m%dT%H%M%z}"
        ending = "csv" if until - since < clock.slots_per_day else "parquet"
        yield "counts", f"counts-{stamp}.{ending}", clock.start(since), clock.start(until)
        if ended := list(days(clock.day(since), clock.day(until))):
            first, end = clock.whole_day(ended[0]).start, clock.whole_day(ended[-1]).stop
            yield "taps", f"taps-{ended[-1]}.parquet", clock.start(first), clock.start(end)
            fixtures_from = ended[0] if is_first else ended[0] + DAY + ANNOUNCED
            if self.simulator.fixtures(days(fixtures_from, fixtures_until := clock.day(until) + DAY + ANNOUNCED)):
                yield "events", f"events-{ended[-1]}.csv", fixtures_from, fixtures_until
        this_hour = clock.start(until).replace(minute=0)
        if this_hour > clock.start(since):
            yield "weather", f"weather-{stamp}.csv", clock.start(since).replace(minute=0), this_hour

    def clear_away(self) -> None:
        """The feed removes its own old files, as an agency's would."""
        for path in (self.site.folder / "inbox" / "counts").glob("simulated-*.csv"):
            if timedelta(seconds=time.time() - path.stat().st_mtime) > FILES_KEPT_FOR:
                path.unlink()


def main() -> None:
    feed = DemoFeed(Site.deployed())
    clock = feed.site.clock
    while True:
        current = clock.interval(clock.now())
        feed.deliver(current)
        feed.clear_away()
        while (seconds := clock.start(current + 1).timestamp() - time.time()) > 0:
            time.sleep(min(seconds, 10))  # in steps, since a sleep stands still while a laptop is shut


if __name__ == "__main__":
    main()
