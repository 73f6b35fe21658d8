"""The document of the network, a line or a station: its day by interval, and its week by hour and by day."""

from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.ensemble.totals import Level
from odpredict.serve.page.issue import Issue
from odpredict.serve.page.numbers import Document, added, added_counts, by_measure, totals
from odpredict.serve.page.week import Week


class Levels(NamedTuple):
    """Whose correlations give the bands."""

    interval: Level
    hour: Level
    day: Level


class Scope(NamedTuple):
    keys: np.ndarray
    levels: Levels


NETWORK = Levels(Level.NETWORK_INTERVAL, Level.NETWORK_HOUR, Level.NETWORK_DAY)
LINE = Levels(Level.LINE_INTERVAL, Level.LINE_HOUR, Level.LINE_DAY)
STATION = Levels(Level.STATION_DAY, Level.STATION_DAY, Level.STATION_DAY)


def scopes_of(issue: Issue) -> dict[str, Scope]:
    """By the names of their documents."""
    network = issue.network
    scopes = {"network": Scope(np.arange(len(network)), NETWORK)}
    for place, line in enumerate(network.lines):
        keys = np.unique([link.section for link in network.tracks if link.line == line])
        scopes[f"line/{place}"] = Scope(keys, LINE)
    return scopes | {f"station/{key}": Scope(np.array([key]), STATION) for key in issue.shown}


def scope_document(issue: Issue, week: Week | None, scope: Scope) -> Document:
    return {"today": _today(issue, week, scope), **(_week(issue, week, scope) if week else {})}


def _today(issue: Issue, week: Week | None, scope: Scope) -> Document:
    keys, each, window = scope.keys, np.arange(len(issue.window)), issue.window
    tables = totals(issue.forecasts, keys, each, scope.levels.interval)
    expected = issue.forecasts.mean[:, keys]
    if week:
        outlook, usual = (
            _on(window, week.span, table[:, keys]) for table in (week.forecasts.mean, week.forecasts.usual)
        )
        tables["outlook"] = added(outlook, each)
        tables["usual"] = np.where(np.isnan(tables["usual"]), added(usual, each), tables["usual"])
        expected = np.where(np.isnan(expected), outlook, expected)
    tables["counted"] = added_counts(issue.counts[:, keys], _or_typical(expected, issue.counts[:, keys]), each)
    causes = {str(cause): added(table[:, keys], each) for cause, table in issue.forecasts.causes.items()}
    return {"times": issue.site.clock.epoch(np.array(window)).tolist(), **by_measure(tables | causes)}


def _week(issue: Issue, week: Week, scope: Scope) -> Document:
    keys, forecasts, hours, days = scope.keys, week.forecasts, week.hours.starts, week.days.starts
    counts = _on(week.span, issue.window, issue.counts[:, keys])
    counted = {"counted": added_counts(counts, forecasts.mean[:, keys], hours)}
    causes = {str(cause): added(table[:, keys], days) for cause, table in forecasts.causes.items()}
    return {
        "hours": {
            "times": week.hours.names,
            "day": (np.searchsorted(days, hours, side="right") - 1).tolist(),
            **by_measure(totals(forecasts, keys, hours, scope.levels.hour) | counted),
        },
        "days": {"dates": week.days.names, **by_measure(totals(forecasts, keys, days, scope.levels.day) | causes)},
        "scenarios": {
            name: by_measure({"after": added(after[:, keys], hours), "before": added(before[:, keys], hours)})
            for name, (after, before) in week.scenarios.items()
        },
    }


def _or_typical(expected: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Where nothing was forecast, a station weighs as much as its mean count of the day."""
    known = (~np.isnan(counts)).sum(axis=0)
    return np.where(np.isnan(expected), np.nansum(counts, axis=0) / np.maximum(known, 1), expected)


def _on(wanted: Intervals, given: Intervals, table: np.ndarray) -> np.ndarray:
    """A table's rows for other intervals."""
    t = np.array(wanted) - given.start
    return np.where(((t >= 0) & (t < len(given)))[:, None, None], table.take(t, axis=0, mode="clip"), np.nan)
