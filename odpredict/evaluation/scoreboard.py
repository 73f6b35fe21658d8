"""A backtest's errors by group, target, model and horizon. All models are scored on the same cells."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import time
from typing import Any, NamedTuple

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.calendar import DayType
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Task
from odpredict.ensemble.forecast import Forecast
from odpredict.evaluation.actuals import Actuals
from odpredict.evaluation.metrics import Errors
from odpredict.features.arrays import filled
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot

PUBLISHED, LAST_WEEK, ALL = "published", "last_week", "all"
PEAK_HOURS = (7, 8, 17, 18)  # on workdays
WORST_STATIONS = 5
DAY_TYPES = {DayType.WORKDAY: "workday", DayType.HOLIDAY: "holiday"}


class Row(NamedTuple):
    group: str  # "all", "peak", "off-peak", a day type, or "station <id>"
    target: str
    model: str
    horizon: int  # from 1; for an outlook, the days of lead from 0


class Scoreboard:
    def __init__(self, scored_from: time | None) -> None:
        self._scored_from = scored_from
        self._scores: dict[Row, Errors] = defaultdict(Errors)
        self._by_station: dict[tuple[str, str], Any] = defaultdict(int)  # by target and model: [N, sums]
        self._stations: list[str] = []

    def add(self, result: Forecast) -> None:
        snapshot, request, clock = result.snapshot, result.request, result.snapshot.timeline.clock
        members = result.members() | {LAST_WEEK: _last_week(result)}
        for place, interval in result.in_service():
            if not (groups := self._groups(snapshot, interval)):
                continue
            is_outlook = request.task == Task.OUTLOOK
            horizon = clock.lead_days(snapshot.issue, interval) if is_outlook else place + 1
            actuals = Actuals(snapshot, request.targets[place])
            for model, kind, values in _contenders(result, members, place):
                for target, sums in actuals.compare(kind, values):
                    for pooled in (target,) if kind == "od" else (target, "entries+exits"):
                        for group in groups:
                            self._scores[Row(group, pooled, model, horizon)] += Errors(sums.sum(axis=0))
                        if horizon == 1:
                            self._by_station[pooled, model] += sums
        self._stations = snapshot.network.ids

    def scores(self) -> dict[Row, Errors]:
        """With the stations that have the published forecast's largest errors at horizon 1; for OD, the origins."""
        scores = dict(self._scores)
        for (target, model), sums in self._by_station.items():
            published = [Errors(row).metrics()["rmse"] or 0 for row in self._by_station[target, PUBLISHED]]
            for key in np.argsort(published)[::-1][:WORST_STATIONS]:
                scores[Row(f"station {self._stations[key]}", target, model, 1)] = Errors(sums[key])
        return {row: errors for row, errors in scores.items() if errors.cells}

    def _groups(self, snapshot: Snapshot, interval: Interval) -> list[str]:
        timeline, clock = snapshot.timeline, snapshot.timeline.clock
        start, day = clock.start(interval), timeline.days[timeline.day[timeline.position(interval)]]
        if self._scored_from and start.date() == day.date and start.time() < self._scored_from:
            return []
        is_peak = day.type == DayType.WORKDAY and start.hour in PEAK_HOURS
        return [ALL, "peak" if is_peak else "off-peak", DAY_TYPES.get(day.type, "weekend")]


def _contenders(result: Forecast, members: dict[str, Prediction], place: int) -> Iterator[tuple[str, str, Estimate]]:
    """Each has the cells of the published forecast. Where one has no value, the profile's stands in."""
    for kind, published in (("od", result.od), ("stations", result.stations)):
        if published:
            yield PUBLISHED, kind, published.at(place)
            for model, prediction in members.items():
                if (mean := getattr(prediction, kind)) is not None:
                    whole = filled(mean[place], getattr(result.usual, kind)[place])
                    yield model, kind, Estimate(whole + 0 * published.mean[place])


def _last_week(result: Forecast) -> Prediction:
    """The same wall-clock time, seven days before."""
    snapshot, targets, timeline = result.snapshot, result.request.targets, result.snapshot.timeline
    day = np.searchsorted(timeline.ordinal, timeline.ordinal[timeline.day[targets]] - 7)
    t = timeline.grid[day, timeline.slot[targets]]
    return Prediction(snapshot.od(t) if result.od else None, snapshot.counts(t))
