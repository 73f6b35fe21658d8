"""The titles of a wide table, whose columns are hours or days."""

import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from odpredict.ingest.parse import times
from odpredict.ingest.parse.columns import fold
from odpredict.ingest.parse.times import DAY_SECONDS, HOUR, NONE, Moment
from odpredict.ingest.parse.values import Ambiguous, BadValue
from odpredict.settings.files import Layout

_DATE = re.compile(r"\d+\D{1,2}\d\d?\D{1,2}\d+|(19|20)\d{6}|\d\W*[a-z]{3,}\W*\d\d|[a-z]{3,}\W+\d\d?\W+\d{4}|^4\d{4}$")
_DAY_OF_MONTH = re.compile(r"(?:(?:d|day|d[ií]a|jour|tag)[ _]?)?(0?[1-9]|[12]\d|3[01])[일日]?")
_TIME_AMONG_WORDS = re.compile(r"(\D*?)(\d(?:.*\d)?(?: ?[ap]m\b)?)(\D*)")


class Spread(NamedTuple):
    """A column of counts, and what its title says about them."""

    place: int
    time: str  # a band or a date, as the common reader takes them, or a day of the month
    direction: str = ""

    @property
    def is_day_of_month(self) -> bool:
        """The month is then the row's `date`."""
        return self.time.isdigit() and len(self.time) <= 2


def spread_columns(titles: dict[int, str], layout: Layout) -> list[Spread]:
    """`titles` are those of the columns that no field has taken, by their place."""
    return _hours(titles, layout) if layout.wide == "hours" else _days(titles, layout)


def _days(titles: dict[int, str], layout: Layout) -> list[Spread]:
    dates = [Spread(place, title) for place, title in titles.items() if _is_date(title, layout)]
    days = ((place, _DAY_OF_MONTH.fullmatch(fold(title))) for place, title in titles.items())
    return dates or [Spread(place, day[1]) for place, day in days if day]


def _is_date(title: str, layout: Layout) -> bool:
    for codes in times.formats_for(layout.time_format or "", is_date=True):
        with suppress(BadValue):
            return times.parse_as(title, codes).midnight != NONE
    return bool(_DATE.search(fold(title))) and not re.search(r"\d:\d\d ?-|total", fold(title))


def _hours(titles: dict[int, str], layout: Layout) -> list[Spread]:
    found = {place: _hour(title, layout) for place, title in titles.items()}
    hours = {place: (hour, "") for place, hour in found.items() if hour}
    # Words around the time must name a direction, or be the same in all titles: "07-08 in", "entries_7".
    worded = {}
    for place, title in titles.items():
        parts = _TIME_AMONG_WORDS.fullmatch(fold(title))
        if place not in hours and parts and (hour := _hour(parts[2], layout)):
            worded[place] = hour, f"{parts[1]} {parts[3]}"
    directed = {place: (hour, way) for place, (hour, words) in worded.items() if (way := _direction(words, layout))}
    if not directed and len(hours) < len(worded) and len(Counter(words for _, words in worded.values())) == 1:
        hours |= {place: (hour, "") for place, (hour, _) in worded.items()}
    hours = directed or dict(sorted(hours.items()))
    starts = sorted({hour.seconds for hour, _ in hours.values()})
    step = 60 * (layout.interval_minutes or 0) or min((b - a for a, b in pairwise(starts)), default=HOUR)
    spread, first, latest = [], dict[str, int](), dict[str, int]()  # the last two by direction
    for place, (hour, way) in hours.items():
        start = hour.seconds
        # 23-00 and then 00-01: the day runs on past midnight.
        if layout.day_starts is None and start < first.setdefault(way, start) and latest[way] >= start + 12 * HOUR:
            start += DAY_SECONDS
        latest[way] = start
        end = start + (step if hour.length == NONE else hour.length)
        spread.append(Spread(place, f"{_written(start)} to {_written(end)}", way))
    return spread


def _hour(title: str, layout: Layout) -> Moment | None:
    with suppress(BadValue, Ambiguous):
        for codes in times.formats_for(layout.time_format or "", is_date=False)[1:]:
            with suppress(BadValue):
                return times.parse_as(title, codes)
        # A workbook may show 24:00 as a time on its first day.
        hour = times.parse_time_of_day(
            re.sub(r"^1900-01-01( 00:00:00)?$", "24:00", re.sub(r"^(\d+)[.,]0$", r"\1", title))
        )
        return hour if hour.seconds != NONE else None
    return None


def _direction(words: str, layout: Layout) -> str:
    for way in (*layout.entry, *layout.exit):
        if re.search(rf"(?<![a-z]){re.escape(fold(way))}(?![a-z])", words):
            return way
    return ""


def _written(seconds: int) -> str:
    return f"{seconds // HOUR % 48:02}:{seconds // 60 % 60:02}:00"
