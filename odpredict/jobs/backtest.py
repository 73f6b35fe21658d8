"""Replaying weekly retraining and every forecast over a past range, in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import time
from itertools import groupby
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.calendar import DayType
from odpredict.domain.clock import DAY
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Task
from odpredict.ensemble.forecast import Forecast, forecast
from odpredict.ensemble.selection import train_versions
from odpredict.errors import TooLittleHistory
from odpredict.evaluation.actuals import Actuals
from odpredict.evaluation.metrics import Errors
from odpredict.jobs.backfill import issues_by_day
from odpredict.jobs.inputs import require_history
from odpredict.jobs.publish import in_service
from odpredict.jobs.train import check_names
from odpredict.models.base import Prediction, Request
from odpredict.models.versions import Version
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history

PEAK_HOURS = (7, 8, 17, 18)  # on workdays
WORST_STATIONS = 5
DAY_TYPES = {DayType.WORKDAY: "workday", DayType.HOLIDAY: "holiday"}


class Row(NamedTuple):
    group: str  # "all", "peak", "off-peak", a day type, or "station <id>"
    target: str
    model: str
    horizon: int


@dataclass
class Backtest:
    scores: dict[Row, Errors] = field(default_factory=lambda: defaultdict(Errors))
    trainings: list[str] = field(default_factory=list)
    issues: int = 0


def backtest(
    site: Site,
    span: Intervals,
    *,
    names: Sequence[str] | None = None,
    scored_from: time | None = None,
    progress: Progress = silent,
) -> Backtest:
    """`scored_from` leaves each day's intervals before that time unscored."""
    clock, result = site.clock, Backtest()
    names = check_names(names) or site.settings.training.models
    day_spans = issues_by_day(clock, span.start, span.stop)
    first_day = clock.issue_day(day_spans[0].start)
    total = sum(map(len, day_spans))
    in_use: dict[tuple[str, Task], Version] = {}
    scorer = _Scorer(result, scored_from)
    for _, spans in groupby(day_spans, lambda day: (clock.issue_day(day.start) - first_day) // (7 * DAY)):
        issues = [issue for day in spans for issue in day if clock.is_issue(issue)]
        with site.database.transaction(read_only=True) as connection:
            history = read_history(connection, site.settings, Intervals(issues[0], issues[-1] + 1))
            first = Snapshot.of(history, issues[0])
            first.at(issues[-1] + 9 * clock.slots_per_day).fetch_trips()
        require_history(first)
        try:
            trained = train_versions(first, site.settings.training, names, list(in_use.values()), progress)
        except TooLittleHistory:
            trained = []
        accepted = [replace(version, id=0, trained_until=first.issue) for version in trained if version.accepted]
        in_use |= {(version.model, version.task): version for version in accepted}
        names_accepted = ", ".join(version.model for version in accepted) or "nothing new"
        result.trainings.append(f"Trained until {clock.label(first.issue)}: accepted {names_accepted}.")
        for snapshot in map(first.at, issues):
            scorer.add(forecast(snapshot, list(in_use.values()), Request.next(snapshot)))
            result.issues += 1
            progress("Replaying forecasts", result.issues / total)
    scorer.add_worst_stations()
    result.scores = {row: errors for row, errors in result.scores.items() if errors.cells}
    if not result.scores:
        raise TooLittleHistory("The range has no actuals to score against. Load its days, or choose another range.")
    return result


class _Scorer:
    def __init__(self, result: Backtest, scored_from: time | None) -> None:
        self._scores, self._scored_from = result.scores, scored_from
        self._by_station: dict[tuple[str, str], dict[str, Errors]] = defaultdict(lambda: defaultdict(Errors))

    def add(self, forecast: Forecast) -> None:
        snapshot = forecast.snapshot
        members = [*forecast.members().predictions.items(), ("last_week", _last_week(snapshot))]
        for place, interval in in_service(forecast):
            if not (groups := self._groups(snapshot, interval)):
                continue
            actuals = Actuals(snapshot, snapshot.targets[place])
            for model, kind, values in _contenders(forecast, members, place):
                for target, sums in actuals.compare(kind, values):
                    errors = Errors(sums.sum(axis=0))
                    for group in groups:
                        for pooled in (target,) if kind == "od" else (target, "entries+exits"):
                            self._scores[Row(group, pooled, model, place + 1)] += errors
                    if place == 0:
                        for station, row in zip(snapshot.network.ids, sums, strict=True):
                            self._by_station[target, model][station] += Errors(row)

    def add_worst_stations(self) -> None:
        """Those with the published forecast's largest errors at horizon 1; for OD, the origins."""
        for (target, model), stations in self._by_station.items():
            published = self._by_station[target, "published"]
            worst = sorted(published, key=lambda station: -(published[station].metrics()["rmse"] or 0))
            for station in worst[:WORST_STATIONS]:
                self._scores[Row(f"station {station}", target, model, 1)] = stations[station]

    def _groups(self, snapshot: Snapshot, interval: Interval) -> list[str]:
        timeline, clock = snapshot.timeline, snapshot.timeline.clock
        start, day = clock.start(interval), timeline.days[timeline.day[timeline.position(interval)]]
        if self._scored_from and start.date() == day.date and start.time() < self._scored_from:
            return []
        is_peak = day.type == DayType.WORKDAY and start.hour in PEAK_HOURS
        return ["all", "peak" if is_peak else "off-peak", DAY_TYPES.get(day.type, "weekend")]


def _contenders(
    forecast: Forecast, members: list[tuple[str, Prediction]], place: int
) -> Iterator[tuple[str, str, Estimate]]:
    for kind, estimate in (("od", forecast.od), ("stations", forecast.stations)):
        if estimate:
            yield "published", kind, estimate.at(place)
    for model, prediction in members:
        for kind, mean in (("od", prediction.od), ("stations", prediction.stations)):
            if mean is not None:
                yield model, kind, Estimate(mean[place])


def _last_week(snapshot: Snapshot) -> Prediction:
    """The same wall-clock time, seven days before."""
    timeline = snapshot.timeline
    day = np.searchsorted(timeline.ordinal, timeline.ordinal[timeline.day[snapshot.targets]] - 7)
    t = timeline.grid[day, timeline.slot[snapshot.targets]]
    return Prediction(snapshot.od(t) if snapshot.has_od.any() else None, snapshot.counts(t))
