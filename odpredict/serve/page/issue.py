"""The issue that the page shows, with the day around it."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.network import Network
from odpredict.domain.runs import Task
from odpredict.site import Site
from odpredict.store.database import Connection
from odpredict.store.forecasts import Slice
from odpredict.store.network import read_network
from odpredict.store.page.issue import newest_issue, published_slices
from odpredict.store.page.stations import Forecasts, read_counts, read_forecasts

LOOK_BACK = timedelta(hours=6)  # a service that never closes is shown so far back, even into the day before


@dataclass(frozen=True)
class Issue:
    site: Site
    until: datetime  # nothing that was issued after this is shown
    interval: Interval
    network: Network
    slices: list[Slice]
    day: date
    window: Intervals  # what the arrays cover
    forecasts: Forecasts
    counts: np.ndarray

    @classmethod
    def newest(cls, site: Site, connection: Connection, until: datetime) -> Self | None:
        if (issued_at := newest_issue(connection, until)) is None:
            return None
        clock, network, slices = site.clock, read_network(connection), published_slices(connection, issued_at)
        issue, first, last = map(clock.interval, (issued_at, slices[0].interval_start, slices[-1].interval_start))
        service = clock.service(day := clock.day(first))
        start = min(service.start, clock.interval(issued_at - LOOK_BACK)) if clock.round_the_clock else service.start
        window = Intervals(min(start, first), max(service.stop, last + 1))
        forecasts = read_forecasts(connection, clock, Task.NEXT, issue, window, len(network))
        counts = read_counts(connection, clock, window, len(network))
        return cls(site, until, issue, network, slices, day, window, forecasts, counts)

    @property
    def issued_at(self) -> datetime:
        return self.site.clock.start(self.interval)

    def slices_of(self, target: str) -> dict[Interval, Slice]:
        return {self.site.clock.interval(each.interval_start): each for each in self.slices if each.target == target}

    @property
    def targets(self) -> list[Interval]:
        return list(self.slices_of("stations"))

    @property
    def shown(self) -> np.ndarray:
        """The keys of the stations that are open on the day."""
        return np.flatnonzero([station.is_open(self.day) for station in self.network.stations])

    @property
    def measures(self) -> np.ndarray:
        """[2] whether entries and exits are forecast."""
        return ~np.isnan(self.forecasts.mean).all(axis=(0, 1))
