"""One day's forecast at the site's interval, with its band and its parts."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.domain.runs import Task
from odpredict.features.arrays import filled
from odpredict.models.almanac import drafts
from odpredict.models.almanac.correction import Corrected, Correction
from odpredict.models.almanac.following import Load, crowd_load
from odpredict.models.almanac.level import carried_over
from odpredict.models.almanac.logbook import HOURS, Logbook
from odpredict.models.almanac.reading import counted_so_far, day_weather, shares_of_hours
from odpredict.models.almanac.trips import at_home
from odpredict.models.almanac.usual import usual_day
from odpredict.models.almanac.weather import weather_factor
from odpredict.models.base import Part
from odpredict.snapshot import Snapshot

HOME_DOUBT = 0.25  # of a crowd's passengers at another station
P90 = 1.28  # standard deviations
SHORT_INTERVAL_NOISE = 1.5  # times Poisson's variance: trains and buses bring passengers in bunches
PARTS = (Part.USUAL, Part.CALENDAR, Part.EVENTS, Part.WEATHER, Part.RECENT_DAYS, Part.TODAY)


class Cells(NamedTuple):
    """[slots, N, 2]"""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    regime: np.ndarray
    parts: np.ndarray  # [slots, N, 2, PARTS]

    @classmethod
    def joined(cls, some: Iterable[tuple[np.ndarray, "Cells"]]) -> "Cells":
        """Each with the mask of its places in the result."""
        masks, cells = zip(*some, strict=True)
        order = np.concatenate([np.flatnonzero(mask) for mask in masks]).argsort()
        return cls(*(np.concatenate(values)[order] for values in zip(*cells, strict=True)))


class DayForecast:
    def __init__(self, snapshot: Snapshot, book: Logbook, day: int, task: Task, weather_effects: np.ndarray) -> None:
        self._snapshot, self._book, self._day, self._shares = snapshot, book, day, shares_of_hours(snapshot, day)
        self._as_of = min(day, int(book.dates[-1]) + 1) if len(book.dates) else day
        self._plain, self._per_hour = drafts.plain_day(book, day, self._as_of), len(self._shares) // HOURS
        self._counts = counted_so_far(snapshot, day, task)
        weather = weather_factor(book, weather_effects, day, day_weather(snapshot, day))
        self._with_weather = self._plain.baseline * weather[:, None, None]
        self._baseline = self._with_weather.repeat(self._per_hour, axis=0) * self._shares
        today = int(snapshot.timeline.ordinal[snapshot.timeline.day[snapshot.now]])
        if today < day and len(counted_so_far(snapshot, today, task)):
            self._baseline *= DayForecast(snapshot, book, today, task, weather_effects)._carried_over_to(day)

    @cached_property
    def crowds(self) -> Load:
        """At the venues, for all slots, with all that today's counts tell."""
        if not len(self._counts):
            return self._crowds_expected
        return crowd_load(self._book, self._day, self._as_of, self._baseline, self._counts)

    def cells(self, slots: np.ndarray, days_ahead: Correction, day_so_far: Correction) -> Cells:
        """Slots after the day's newest count follow its counts. Those before it stay as they were expected."""
        follow = (slots >= len(self._counts)) & (len(self._counts) > 0)
        ways = (~follow, self._expected, days_ahead), (follow, self._followed, day_so_far)
        return Cells.joined((mask, way(slots[mask], correction)) for mask, way, correction in ways if mask.any())

    def _carried_over_to(self, day: int) -> np.ndarray:
        crowds = self._at_both_ends(self.crowds).mean[: len(self._counts)]
        counts = np.where(crowds > drafts.TOUCHED * self._baseline[: len(crowds)], np.float32("nan"), self._counts)
        return carried_over(self._book, day, self._day, counts, self._baseline)

    @property
    def _crowds_expected(self) -> Load:
        book, day, as_of = self._book, self._day, self._as_of
        return book.cached(("load", day, as_of), lambda: crowd_load(book, day, as_of, self._baseline))

    def _at_both_ends(self, load: Load) -> Load:
        home = at_home(self._snapshot, load.mean)
        return Load(load.mean + home, load.variance + np.square(HOME_DOUBT * home))

    def _expected(self, slots: np.ndarray, correction: Correction) -> Cells:
        """The hours are corrected, and then spread over their intervals."""
        draft, hours = drafts.ahead(self._book, self._day, self._as_of), slots // self._per_hour
        load = self._at_both_ends(self._crowds_expected)
        key = "corrected", self._day, self._as_of, correction
        hourly = self._book.cached(key, lambda: correction.apply(draft, np.full(HOURS, np.inf)))
        share = (self._baseline[slots] + load.mean[slots]) / np.maximum(draft.start[hours], 1e-3)
        # When a crowd passes within its hour is in more doubt than how many pass in that hour.
        timing = P90**2 * load.variance[slots] * (1 - 1 / self._per_hour) / 2
        below, above = (np.sqrt(np.square(share * reach[hours]) + timing) for reach in (hourly.below, hourly.above))
        corrected = Corrected(share * hourly.mean[hours], below, above)
        by_hour = (self._per_hour * values[slots] for values in (self._baseline, load.mean))
        regime = np.maximum(draft.regime[hours], drafts.regime_of(self._book, self._day, hours, *by_hour))
        return self._explained(slots, corrected, load, regime, Part.RECENT_DAYS)

    def _followed(self, slots: np.ndarray, correction: Correction) -> Cells:
        load = self._at_both_ends(self.crowds)
        draft = drafts.rest_of_day(self._book, self._day, self._as_of, self._baseline, self._counts, load, slots)
        hourly = correction.apply(draft, drafts.hours_ahead(slots, len(self._counts), self._per_hour))
        corrected = Corrected(*(values / self._per_hour for values in hourly))
        return self._explained(slots, corrected, load, draft.regime, Part.TODAY)

    def _explained(
        self, slots: np.ndarray, corrected: Corrected, load: Load, regime: np.ndarray, source: Part
    ) -> Cells:
        """A crowd takes its share of the correction, and the rest goes to the part that is its `source`."""
        plain, book, mean, baseline = self._plain, self._book, corrected.mean, self._baseline[slots]
        without_holiday = plain.usual
        if book.days.is_holiday(self._day):
            without_holiday = filled(
                usual_day(book, book.days.like_without_holiday(self._day), self._as_of), plain.usual
            )
        usual, recent, dry, with_weather = (
            values[slots // self._per_hour] * self._shares[slots]
            for values in (without_holiday, plain.level - plain.usual, plain.baseline, self._with_weather)
        )
        crowd = mean * load.mean[slots] / (baseline + load.mean[slots] + 1e-3)
        parts = {
            Part.USUAL: usual,
            Part.CALENDAR: dry - recent - usual,
            Part.EVENTS: crowd,
            Part.WEATHER: with_weather - dry,
            Part.RECENT_DAYS: recent,
            Part.TODAY: baseline - with_weather,
        }
        parts[source] = parts[source] + mean - crowd - baseline
        counting = P90**2 * SHORT_INTERVAL_NOISE * (1 - 1 / self._per_hour) * mean
        below, above = (np.sqrt(np.square(reach) + counting) for reach in (corrected.below, corrected.above))
        return Cells(mean, (mean - below).clip(0), mean + above, regime, np.stack([parts[p] for p in PARTS], axis=-1))
