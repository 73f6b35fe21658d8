"""The numbers behind the report's charts."""

import base64
import gzip
from collections import Counter
from typing import Any

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.domain.feeds import FeedName
from odpredict.domain.network import Network
from odpredict.features import profile
from odpredict.serve.report.layout import station_layout
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store import report as store
from odpredict.store.database import Connection
from odpredict.store.forecasts import Slice, read_slice

HOURS_BEFORE = 6  # shown even if they belong to the day before
ACCURACY_DAYS = 28
FEED_HOURS = 48


class Contents:
    def __init__(self, site: Site, connection: Connection, snapshot: Snapshot) -> None:
        self._site, self._connection, self._snapshot = site, connection, snapshot
        clock, issue = site.clock, snapshot.issue
        self.names = station_names(snapshot.network)
        self.horizons = self._slices("stations", Intervals(issue, issue + clock.horizons))
        self.targets = [clock.interval(slice_.interval_start) for slice_ in self.horizons]
        day = clock.service(clock.day(self.targets[0]))
        earlier = Intervals(issue - HOURS_BEFORE * 60 // clock.minutes, issue)
        first = min(day.start, earlier.start) if clock.round_the_clock else day.start
        self._window = Intervals(first, max(day.stop, self.targets[-1] + 1))

    def charts(self) -> dict[str, Any]:
        clock, window, snapshot = self._site.clock, self._window, self._snapshot
        points, is_map = station_layout(snapshot.network)
        return {
            "names": self.names,
            "shown": np.flatnonzero(snapshot.exists(snapshot.targets).any(axis=0)).tolist(),
            "points": points.round(4).tolist(),
            "isMap": is_map,
            "links": sorted({tuple(sorted((link.from_key, link.to_key))) for link in snapshot.network.links}),
            "times": [f"{clock.start(interval):%H:%M}" for interval in Intervals(window.start, window.stop + 1)],
            "issue": snapshot.issue - window.start,
            "targets": [interval - window.start for interval in self.targets],
            "loadLimit": self._site.settings.alerts.load_factor,
            "accuracy": store.daily_accuracy(self._connection, clock.day(self.targets[0]), ACCURACY_DAYS),
            "tables": {name: _packed(table) for name, table in self._tables().items()},
        }

    def alerts(self) -> list[dict[str, Any]]:
        return store.issue_alerts(self._connection, self._site.clock.start(self._snapshot.issue))

    def feeds(self) -> list[dict[str, Any]]:
        """What each feed had delivered at the issue: its newest interval, and the share of stations in recent ones."""
        snapshot, clock, settings = self._snapshot, self._site.clock, self._site.settings.feeds
        recent = np.arange(snapshot.now - FEED_HOURS * 60 // clock.minutes, snapshot.now)
        feeds: list[tuple[FeedName, str, int | None]] = [
            ("gates", "Gate counts", settings.counts_delay_minutes),
            ("cards", "Card records", settings.cards_delay_minutes),
        ]
        rows = []
        for feed, name, delay in feeds:
            expected = snapshot.is_expected(recent)
            seen = ~np.isnan(snapshot.counts(recent, feed)).all(axis=-1)
            share = np.where(expected.any(axis=1), seen.sum(axis=1) / np.maximum(expected.sum(axis=1), 1), 1)
            states = np.select(
                [~snapshot.timeline.in_service[recent], ~snapshot.is_due(feed)[recent], share == 0, share < 0.95],
                ["closed", "waiting", "missing", "partial"],
                "whole",
            )
            known = snapshot.timeline.interval[snapshot.has(feed) & snapshot.timeline.in_service]
            arrives = f"nightly at {settings.cards_ready:%H:%M}" if delay is None else f"live, {delay} min delay"
            newest = clock.label(known[-1] + 1) if len(known) else None
            rows.append({"name": name, "arrives": arrives, "newest": newest, "states": states.tolist()})
        has_weather = ~np.isnan(snapshot.weather(recent)).all(axis=-1)
        known = snapshot.timeline.interval[recent[has_weather]]
        weather = {
            "name": "Weather",
            "arrives": "from files" if self._site.settings.weather.provider == "none" else "hourly from Open-Meteo",
            "newest": clock.label(known[-1] + 1) if len(known) else None,
            "states": np.where(has_weather, "whole", "waiting").tolist(),
        }
        return [*rows, weather]

    def _slices(self, target: str, span: Intervals) -> list[Slice]:
        times = map(self._site.clock.start, (self._snapshot.issue, span.start, span.stop))
        return store.published_slices(self._connection, target, *times)

    def _tables(self) -> dict[str, np.ndarray]:
        """Stations as [T, N, 2] over the window, `od` as [H, N, N], and `sections` as [H, sections, 4]."""
        clock, window, snapshot, stations = self._site.clock, self._window, self._snapshot, len(self.names)
        t = snapshot.timeline.position(window)
        forecast = np.full((3, len(window), stations, 2), np.nan, np.float32)
        for slice_ in self._slices("stations", window):
            for table, values in zip(forecast, read_slice(self._connection, slice_, stations), strict=True):
                table[clock.interval(slice_.interval_start) - window.start] = np.nan if values is None else values
        usual = np.stack([profile.station_profile(snapshot, position) for position in t])
        actual = np.where(
            (np.array(window) < clock.interval(clock.now()))[:, None, None], snapshot.actuals.counts(t), np.nan
        )
        tables = dict(zip(("mean", "low", "high", "usual", "actual"), (*forecast, usual, actual), strict=True))
        tables = {name: table.round() if name in ("low", "high") else table.round(1) for name, table in tables.items()}
        ahead = Intervals(self.targets[0], self.targets[-1] + 1)
        if len(od := self._own("od", ahead)) == len(self.targets):
            tables["od"] = np.stack([read_slice(self._connection, slice_, stations).mean for slice_ in od]).round(2)
        if len(sections := self._own("sections", ahead)) == len(self.targets):
            tables["sections"] = np.array([store.section_rows(self._connection, slice_) for slice_ in sections], float)
        return tables

    def _own(self, target: str, span: Intervals) -> list[Slice]:
        """The slices of this very issue."""
        wanted = {(slice_.interval_start.timestamp(), slice_.horizon) for slice_ in self.horizons}
        return [s for s in self._slices(target, span) if (s.interval_start.timestamp(), s.horizon) in wanted]


def station_names(network: Network) -> list[str]:
    """With the id added where stations share a name."""
    uses = Counter(station.name for station in network.stations)
    return [s.name if uses[s.name] == 1 else f"{s.name} ({s.id})" for s in network.stations]


def _packed(table: np.ndarray) -> str:
    return base64.b64encode(gzip.compress(table.astype("<f4").tobytes(), 4, mtime=0)).decode()
