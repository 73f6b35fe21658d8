"""The nightly outlook: whole days ahead, for rosters and timetables."""

from datetime import date

import numpy as np

from odpredict.clock import DAY, days
from odpredict.forecasting import publishing
from odpredict.forecasting.ensembles import Ensembles, require_history
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.database import lock
from odpredict.store.forecasts import SliceWriter
from odpredict.store.history import read_history
from odpredict.store.shelves import current_shelves

OD_DAYS, STATION_DAYS = 2, 7
CELLS_AT_A_TIME = 4_000_000


def write_outlook(site: Site, issue: int) -> int:
    """Write the outlook as of `issue`, from the service day that is under way or next. Returns its intervals."""
    clock, written = site.clock, 0
    today = clock.next_day(issue)
    with site.database.transaction(read_only=True) as reading, site.database.connection() as writing:
        history = read_history(reading, site.settings, range(issue, issue + 1), days_ahead=STATION_DAYS)
        snapshot = Snapshot.of(history, issue)
        require_history(snapshot)
        ensemble, _ = Ensembles(clock).at(reading, issue)
        writer = SliceWriter(writing, clock, current_shelves(writing), issue, outlook=True)
        with writing.transaction():
            lock(writing, f"outlook {issue}")
            writer.clear()
            for day in days(today, today + STATION_DAYS * DAY):
                with_od = day < today + OD_DAYS * DAY
                for targets in _batches(snapshot, day, with_od):
                    forecast = ensemble.outlook(snapshot, targets, with_od=with_od)
                    publishing.write_published(writer, snapshot, targets, forecast)
                    if forecast.od:
                        publishing.write_sections(writer, site, snapshot, targets, forecast.od)
                    written += len(targets)
    return written


def _batches(snapshot: Snapshot, day: date, with_od: bool) -> list[np.ndarray]:
    targets = snapshot.timeline.position(snapshot.timeline.clock.service(day))
    size = max(CELLS_AT_A_TIME // len(snapshot.network) ** 2, 1) if with_od else len(targets)
    return [targets[start : start + size] for start in range(0, len(targets), size)]
