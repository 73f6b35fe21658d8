"""The almanac as a model: its training, its forecast of one day after another, and its state."""

import time
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import lightgbm
import numpy as np
import safetensors.numpy

from odpredict.domain.runs import Task
from odpredict.features import day_ahead, day_so_far
from odpredict.features.arrays import filled
from odpredict.models.almanac import drafts, examples
from odpredict.models.almanac.correction import DAY_SO_FAR, DAYS_AHEAD, Corrected, Correction
from odpredict.models.almanac.drafts import Regime
from odpredict.models.almanac.following import Load, crowd_load
from odpredict.models.almanac.logbook import ENTRIES, HOURS, Logbook
from odpredict.models.almanac.memory import Memory
from odpredict.models.almanac.reading import by_hour, day_profile, day_weather, read_logbook
from odpredict.models.almanac.trips import trips
from odpredict.models.almanac.usual import usual_day
from odpredict.models.almanac.weather import NO_EFFECT, fit_weather, weather_factor
from odpredict.models.base import Model, Part, Prediction, Request, State, Training
from odpredict.snapshot import Snapshot

EXAMPLES_SHARE = 0.6  # of the time budget
FEED_DELAY_HOURS = 2
P90 = 1.28  # standard deviations
SHORT_INTERVAL_NOISE = 1.5  # times Poisson's variance: trains and buses bring passengers in bunches
PARTS = (Part.USUAL, Part.CALENDAR, Part.EVENTS, Part.WEATHER, Part.RECENT_DAYS, Part.TODAY)


class Cells(NamedTuple):
    """The forecast of some intervals. [cells, N, 2]"""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    regime: np.ndarray
    parts: np.ndarray  # [cells, N, 2, PARTS]


@dataclass(frozen=True, eq=False)
class Almanac(Model):
    """Without training it still has all its parts but the weather, and learns them from the days that it reads."""

    days_ahead: Correction = field(default_factory=Correction)
    day_so_far: Correction = field(default_factory=Correction)
    weather: np.ndarray = field(default_factory=NO_EFFECT.copy)
    memory: Memory = field(default_factory=Memory)

    @classmethod
    def fit(cls, training: Training) -> Self:
        """The trees never see the validation days: all else learns from every day, whenever it forecasts."""
        snapshot, timeline, is_outlook = training.snapshot, training.snapshot.timeline, training.task == Task.OUTLOOK
        book, random = read_logbook(snapshot), np.random.default_rng(training.seed % 2**63)
        held_out = timeline.ordinal[timeline.day[training.split.validation]]
        days = [day for day in examples.days_to_learn(book, random) if day not in held_out]
        reach = HOURS if is_outlook else FEED_DELAY_HOURS + timeline.clock.horizons * timeline.clock.minutes // 60
        deadline = time.monotonic() + EXAMPLES_SHARE * 60 * training.max_minutes
        ahead, so_far, read = [], [], []
        for day in days:
            if is_outlook:
                ahead += examples.days_ahead(book, day, DAYS_AHEAD.rows / len(days), random)
            if snapshot.live_feeds:
                rows, issues = DAY_SO_FAR.rows / len(days), examples.issues_a_day(len(days))
                so_far += examples.days_so_far(book, day, rows / (1 + is_outlook), issues, reach, random)
            read.append(day)
            training.progress("Training almanac", 0.8 * len(read) / len(days))
            if time.monotonic() > deadline:
                break
        model = cls(
            Correction.fit(examples.joined(ahead), DAYS_AHEAD, training.seed),
            Correction.fit(examples.joined(so_far), DAY_SO_FAR, training.seed),
            fit_weather(book, read),
            Memory() if is_outlook else Memory.of(book, snapshot.network),  # the outlook reads all the days itself
        )
        training.progress("Training almanac", 1)
        return model

    def predict(self, snapshot: Snapshot, request: Request) -> Prediction:
        timeline, book = snapshot.timeline, read_logbook(snapshot, self.memory)
        t = request.targets.clip(max=len(timeline) - 1)
        days, order = timeline.ordinal[timeline.day[t]], np.argsort(timeline.day[t], kind="stable")
        each = {day: self._day(snapshot, book, day, timeline.slot[t[days == day]]) for day in np.unique(days).tolist()}
        cells = Cells(
            *(np.concatenate(own)[order.argsort()] for own in zip(*(c for c, _ in each.values()), strict=True))
        )
        parts = dict(zip(PARTS, np.moveaxis(cells.parts, -1, 0), strict=True))
        # With live counts a holiday soon shows, so the next intervals of one are left to the blend.
        special = (cells.regime >= (Regime.HOLIDAY if request.task == Task.OUTLOOK else Regime.CROWD)).any(axis=-1)
        od = None
        if request.with_od and snapshot.past.has_od.any() and (request.task == Task.OUTLOOK or special.any()):
            plain = (cells.mean - parts[Part.EVENTS])[..., ENTRIES].clip(0)
            od = np.stack([trips(snapshot, t[i], plain[i], each[day][1]) for i, day in enumerate(days.tolist())])
        return Prediction(od, cells.mean, parts, cells.low, cells.high, special)

    def _day(self, snapshot: Snapshot, book: Logbook, day: int, slots: np.ndarray) -> tuple[Cells, np.ndarray]:
        """Some slots of a day, and the crowds [all slots, N, 2] of the whole day."""
        as_of = min(day, int(book.dates[-1]) + 1) if len(book.dates) else day
        plain, shape = drafts.plain_day(book, day, as_of), _shape(snapshot, day)
        per_hour = len(shape) // HOURS
        hours, weather = slots // per_hour, weather_factor(book, self.weather, day, day_weather(snapshot, day))
        baseline = (plain.baseline * weather[:, None, None]).repeat(per_hour, axis=0) * shape
        counts = _counted_today(snapshot, day, int(slots.min()))
        if counts is None:
            load = book.cached(("load", day, as_of), lambda: crowd_load(book, day, as_of, baseline))
            draft = drafts.ahead(book, day, as_of)
            hourly = book.cached(
                ("corrected", day, as_of, self.days_ahead),
                lambda: self.days_ahead.apply(draft, np.full(HOURS, np.inf)),
            )
            corrected, regime = (
                _spread(hourly, draft.start, hours, baseline[slots], Load(*(a[slots] for a in load))),
                draft.regime[hours],
            )
        else:
            load = crowd_load(book, day, as_of, baseline, counts)
            draft = drafts.rest_of_day(book, day, as_of, baseline, counts, load, slots)
            hourly = self.day_so_far.apply(draft, drafts.hours_ahead(slots, len(counts), per_hour))
            corrected, regime = Corrected(*(values / per_hour for values in hourly)), draft.regime

        ordinary = filled(usual_day(book, book.days.like_without_holiday(day), as_of), plain.usual)
        ordinary = (ordinary if book.days.is_holiday(day) else plain.usual)[hours] * shape[slots]
        recent, before_weather = (
            (plain.level - plain.usual)[hours] * shape[slots],
            plain.baseline[hours] * shape[slots],
        )
        # The correction is shared between the crowd and the rest, in proportion to their sizes.
        crowd = load.mean[slots] * (corrected.mean + 1) / (baseline[slots] + load.mean[slots] + 1)
        rest = corrected.mean - crowd - baseline[slots]
        parts = {
            Part.USUAL: ordinary,
            Part.CALENDAR: before_weather - recent - ordinary,
            Part.EVENTS: crowd,
            Part.WEATHER: baseline[slots] - before_weather,
            Part.RECENT_DAYS: recent + rest * (counts is None),
            Part.TODAY: rest * (counts is not None),
        }
        counting = P90**2 * SHORT_INTERVAL_NOISE * (1 - 1 / per_hour) * corrected.mean
        below, above = (np.sqrt(np.square(reach) + counting) for reach in (corrected.below, corrected.above))
        bounds = (corrected.mean - below).clip(0), corrected.mean + above
        return Cells(corrected.mean, *bounds, regime, np.stack([parts[part] for part in PARTS], axis=-1)), load.mean

    def save(self) -> State:
        arrays, memory = self.memory.save()
        arrays["weather"], trust = self.weather, {}
        for name, correction in (("days_ahead", self.days_ahead), ("day_so_far", self.day_so_far)):
            arrays[f"{name} band"], trust[name] = correction.band, correction.trust
            if correction.trees is not None:
                arrays[f"{name} trees"] = np.frombuffer(
                    zlib.compress(correction.trees.model_to_string().encode()), np.uint8
                )
        weights = safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})
        return State(weights, {"features": _feature_names(), "trust": trust, "memory": memory})

    @classmethod
    def load(cls, state: State) -> Self:
        arrays = safetensors.numpy.load(state.weights)

        def correction(name: str) -> Correction:
            # Trees that learned from other features are left out: the rest of the model does without them.
            if f"{name} trees" not in arrays or state.config["features"] != _feature_names():
                return Correction(band=arrays[f"{name} band"])
            trees = lightgbm.Booster(model_str=zlib.decompress(arrays[f"{name} trees"].tobytes()).decode())
            return Correction(trees, state.config["trust"][name], arrays[f"{name} band"])

        memory = Memory.load(arrays, state.config["memory"])
        return cls(correction("days_ahead"), correction("day_so_far"), arrays["weather"], memory)


def _feature_names() -> list[str]:
    return [*day_ahead.FEATURES, *day_so_far.FEATURES]


def _shape(snapshot: Snapshot, day: int) -> np.ndarray:
    """[slots, N, 2] each slot's share of its hour, by the profile."""

    def compute() -> np.ndarray:
        profile = by_hour(filled(day_profile(snapshot, day)) + np.float32(1e-3))
        return (profile / profile.sum(axis=1, keepdims=True)).reshape(-1, *profile.shape[2:])

    return snapshot.past.cached(("almanac shape", day), compute)


def _counted_today(snapshot: Snapshot, day: int, first_target: int) -> np.ndarray | None:
    """[slots, N, 2] up to the day's newest count, or None if it has none yet."""
    timeline = snapshot.timeline
    t = timeline.grid[np.searchsorted(timeline.ordinal, day), :first_target]
    t = np.where(timeline.in_service[t] & (t < snapshot.now), t, -1)
    if not len(known := np.flatnonzero((t >= 0) & snapshot.has_counts[t])):
        return None
    counts = snapshot.settled_counts(t[: known[-1] + 1])
    counted = np.flatnonzero(~np.isnan(counts).all(axis=(1, 2)))
    return counts[: counted[-1] + 1] if len(counted) else None


def _spread(hourly: Corrected, start: np.ndarray, hours: np.ndarray, baseline: np.ndarray, load: Load) -> Corrected:
    """The hours' correction and band, for intervals with this baseline and load."""
    share = (baseline + load.mean) / np.maximum(start[hours], 1e-3)
    # When a crowd passes within its hour is in more doubt than how many pass in that hour.
    timing = P90**2 * load.variance * (1 - share).clip(0) / 2
    below, above = (np.sqrt(np.square(share * reach[hours]) + timing) for reach in (hourly.below, hourly.above))
    return Corrected(share * hourly.mean[hours], below, above)
