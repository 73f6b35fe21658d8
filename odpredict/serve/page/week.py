"""The outlook from an issue's day on, with its trains and what-ifs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY
from odpredict.domain.runs import Task
from odpredict.serve.page.issue import Issue
from odpredict.serve.page.numbers import Document, in_seconds
from odpredict.store.database import Connection
from odpredict.store.page import week as store
from odpredict.store.page.stations import Forecasts, read_forecasts, read_scenario

DAYS = 8  # the outlook's seven may begin tomorrow
MOST_SCENARIOS = 8


@dataclass(frozen=True)
class Periods:
    """The hours or days that have an outlook."""

    names: list[int] | list[str]  # an hour's start, or a day's date
    starts: np.ndarray  # the first position of each

    @classmethod
    def of(cls, names: np.ndarray, has_outlook: np.ndarray) -> Self:
        """From the period of each position."""
        found, first = np.unique(names[has_outlook], return_index=True)
        return cls(found.tolist(), np.flatnonzero(has_outlook)[first])


@dataclass(frozen=True)
class Week:
    span: Intervals  # what the arrays cover
    forecasts: Forecasts
    hours: Periods
    days: Periods
    scenarios: dict[str, tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, connection: Connection, issue: Issue) -> Self | None:
        clock, stations, until = issue.site.clock, len(issue.network), issue.until
        span = _span(issue)
        forecasts = read_forecasts(connection, clock, Task.OUTLOOK, clock.interval(until), span, stations)
        if not (has_outlook := ~np.isnan(forecasts.mean).all(axis=(1, 2))).any():
            return None
        hour = np.array([clock.epoch(interval) - 60 * clock.start(interval).minute for interval in span])
        day = np.array([str(clock.day(interval)) for interval in span])
        hours, days = Periods.of(hour, has_outlook), Periods.of(day, has_outlook)
        listed = store.scenarios(connection, clock.start(span.start), until, MOST_SCENARIOS)
        scenarios = {row["name"]: read_scenario(connection, clock, row["id"], span, stations) for row in listed}
        return cls(span, forecasts, hours, days, scenarios)


def week_document(connection: Connection, issue: Issue) -> Document:
    start, until = issue.site.clock.start(_span(issue).start), issue.until
    run = store.newest_outlook(connection, until)
    return {
        "outlook": run and in_seconds(run),
        "plan": [*map(in_seconds, store.service_plan(connection, start, until))],
        "scenarios": [*map(in_seconds, store.scenarios(connection, start, until, MOST_SCENARIOS))],
    }


def _span(issue: Issue) -> Intervals:
    whole_day = issue.site.clock.whole_day
    return Intervals(whole_day(issue.day).start, whole_day(issue.day + DAYS * DAY).start)
