"""The almanac as a model: its training, its forecast of one day after another, and its state."""

import time
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import safetensors.numpy

from odpredict.domain.calendar import DayType
from odpredict.domain.runs import Task
from odpredict.features import day_ahead, day_so_far
from odpredict.features.profile import station_profile
from odpredict.models.almanac import examples
from odpredict.models.almanac.correction import DAY_SO_FAR_PRIOR, DAYS_AHEAD_PRIOR, Correction
from odpredict.models.almanac.drafts import Regime
from odpredict.models.almanac.examples import Examples
from odpredict.models.almanac.intervals import PARTS, Cells, DayForecast
from odpredict.models.almanac.logbook import ENTRIES, HOURS
from odpredict.models.almanac.memory import Memory
from odpredict.models.almanac.reading import read_logbook
from odpredict.models.almanac.trips import trips
from odpredict.models.almanac.weather import NO_EFFECT, fit_weather
from odpredict.models.base import Model, Part, Prediction, Request, State, Training
from odpredict.snapshot import Snapshot

EXAMPLES_SHARE = 0.6  # of the time budget
FEED_DELAY_HOURS = 2
CUT_SHORT = "[training] max_minutes = {minutes:g} cut it short, and left out some of the history"


@dataclass(frozen=True, eq=False)
class Almanac(Model):
    """Without training it still has all its parts but the weather, and learns them from the days that it reads."""

    days_ahead: Correction = field(default_factory=Correction)
    day_so_far: Correction = field(default_factory=Correction)
    weather: np.ndarray = field(default_factory=NO_EFFECT.copy)
    memory: Memory = field(default_factory=Memory)
    shortfall: str | None = None

    @classmethod
    def fit(cls, training: Training) -> Self:
        """The corrections never see the validation days: all else learns from every day, whenever it forecasts."""
        snapshot, timeline, is_outlook = training.snapshot, training.snapshot.timeline, training.task == Task.OUTLOOK
        book, random = read_logbook(snapshot), np.random.default_rng(training.seed % 2**63)
        held_out = timeline.ordinal[timeline.day[training.split.validation]]
        days = [day for day in examples.days_to_learn(book, random) if day not in held_out]
        reach = HOURS if is_outlook else FEED_DELAY_HOURS + timeline.clock.horizons * timeline.clock.minutes // 60
        deadline = time.monotonic() + EXAMPLES_SHARE * 60 * training.max_minutes
        ahead, so_far, read = list[Examples](), list[Examples](), list[int]()
        for day in days:
            if is_outlook:
                ahead += examples.days_ahead(book, day, examples.ROWS / len(days), random)
            if snapshot.live_feeds:
                rows, issues = examples.ROWS / len(days), examples.issues_a_day(len(days))
                so_far += examples.days_so_far(book, day, rows, issues, reach, random)
            read.append(day)
            training.progress("Training almanac", 0.9 * len(read) / len(days))
            if time.monotonic() > deadline:
                break
        model = cls(
            Correction.fit(examples.joined(ahead), DAYS_AHEAD_PRIOR),
            Correction.fit(examples.joined(so_far), DAY_SO_FAR_PRIOR),
            fit_weather(book, read),
            Memory() if is_outlook else Memory.of(book, snapshot.network),  # the outlook reads all the days itself
            None if read == days else CUT_SHORT.format(minutes=training.max_minutes),
        )
        training.progress("Training almanac", 1)
        return model

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        timeline, book = snapshot.timeline, read_logbook(snapshot, self.memory)
        t = request.targets.clip(max=len(timeline) - 1)
        days, is_outlook = timeline.ordinal[timeline.day[t]], request.task == Task.OUTLOOK
        each = {day: DayForecast(snapshot, book, day, request.task, self.weather) for day in np.unique(days).tolist()}
        cells = Cells.joined(
            (days == day, own.cells(timeline.slot[t[days == day]], self.days_ahead, self.day_so_far))
            for day, own in each.items()
        )
        parts = dict(zip(PARTS, np.moveaxis(cells.parts, -1, 0), strict=True))
        # With live counts a holiday soon shows, so short intervals are left to the blend.
        is_hourly = timeline.clock.slots_per_day == HOURS
        is_rare = (timeline.day_type[timeline.day[t]] == DayType.HOLIDAY) & is_hourly
        special = cells.regime.max(axis=-1) >= np.where(is_outlook | is_rare, Regime.HOLIDAY, Regime.CROWD)[:, None]
        say = None
        if (near_holiday := is_hourly & np.array([book.days.is_special(day) for day in days.tolist()])).any():
            say = near_holiday * _unlike_the_profile(snapshot, t, cells.mean)
        od = None
        if request.with_od and snapshot.past.has_od.any() and (is_outlook or special.any()):
            plain = (cells.mean - parts[Part.EVENTS])[..., ENTRIES]
            od = np.stack(
                [trips(snapshot, t[i], plain[i], each[day].crowds.mean) for i, day in enumerate(days.tolist())]
            )
        return Prediction(od, cells.mean, parts, cells.low, cells.high, special, say)

    def save(self) -> State:
        arrays, memory = self.memory.save()
        arrays["weather"] = self.weather
        for name, correction in (("days_ahead", self.days_ahead), ("day_so_far", self.day_so_far)):
            arrays |= {f"{name} band": correction.band, f"{name} slopes": correction.slopes}
        weights = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})
        return State(weights, {"terms": _term_names(), "memory": memory, "shortfall": self.shortfall})

    @classmethod
    def load(cls, state: State) -> Self:
        arrays = safetensors.numpy.load(state.weights)

        def correction(name: str) -> Correction:
            if state.config["terms"] != _term_names():  # slopes of other terms are left out: it can do without them
                return Correction(arrays[f"{name} band"])
            return Correction(arrays[f"{name} band"], arrays[f"{name} slopes"])

        memory = Memory.load(arrays, state.config["memory"])
        return cls(correction("days_ahead"), correction("day_so_far"), arrays["weather"], memory)


def _unlike_the_profile(snapshot: Snapshot, t: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """[H] up to 1, where the network has half or twice its usual passengers. Other models start from those."""
    both = np.stack([stations, [station_profile(snapshot, position) for position in t]])
    ours, usual = both.sum(axis=(2, 3), where=~np.isnan(both).any(axis=0)) + 100
    return np.abs(np.log2(ours / usual)).clip(max=1)


def _term_names() -> list[str]:
    return [*day_ahead.TERMS, *day_so_far.TERMS]
