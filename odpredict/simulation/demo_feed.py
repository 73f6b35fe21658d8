"""The demo's stand-in for an agency: it puts simulated files into the inbox when they would be due."""

import time
from collections.abc import Iterator
from datetime import timedelta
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


def marker(folder: Path) -> Path:
    """It holds the interval up to which files were delivered, and is empty before the first."""
    return folder / STATE_FOLDER / "demo-feed"


def is_demo(folder: Path) -> bool:
    return marker(folder).exists()


class DemoFeed:
    def __init__(self, site: Site) -> None:
        from odpredict import simulation

        self.site = site
        self.simulator: Simulator = simulation.Simulator(site.settings, STATIONS, TRIPS_PER_DAY)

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
            yield from (("stations", "stations.csv"), ("links", "links.csv"))
        if since >= until:
            return
        stamp = f"{clock.start(until):%Y%m%dT%H%M%z}"
        ending = "csv" if until - since < clock.slots_per_day else "parquet"
        yield "counts", f"counts-{stamp}.{ending}", clock.start(since), clock.start(until)
        if ended := list(days(clock.day(since), clock.day(until))):
            first, end = clock.whole_day(ended[0]).start, clock.whole_day(ended[-1]).stop
            yield "taps", f"taps-{ended[-1]}.parquet", clock.start(first), clock.start(end)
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
