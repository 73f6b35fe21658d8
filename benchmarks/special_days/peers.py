"""What a user would pick instead, given the same counts, events and holidays. Each gives a table like the counts."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import holidays
import lightgbm
import numpy as np
import pandas as pd

from benchmarks.peers import FIXED
from benchmarks.special_days.cities import DAY, DAY_TURNS, HOUR, ISSUED, City, Lead

WEEK = 7 * 24
KNOWN_LAG = {Lead.NEXT_HOUR: 1, Lead.TOMORROW: 48}  # in hours: the newest count that every cell's issue has
MOST_ROWS, TUNING_ROWS, HELD_OUT_EVERY = 250_000, 60_000, 5
EVENT_REACH = 6 * HOUR
CHRONOS_CONTEXT = 12 * WEEK


class Choice(NamedTuple):
    is_relative: bool  # whether the trees give a share of the usual count, or passengers
    leaves: int
    leaf_size: int

    @property
    def options(self) -> dict:
        return FIXED | {"objective": "l2", "num_leaves": self.leaves, "min_data_in_leaf": self.leaf_size}

    def unit(self, usual: np.ndarray) -> np.ndarray:
        return usual + 50 if self.is_relative else np.ones_like(usual)


GRID = [Choice(*values) for values in itertools.product((True, False), (15, 63), (5, 50))]


def last_week(city: City) -> pd.DataFrame:
    return city.counts.shift(WEEK).fillna(city.counts.shift(2 * WEEK))


def boosted(city: City, lead: Lead) -> pd.DataFrame:
    """LightGBM corrects the median of four weeks: one model for all ordinary cells, and one for those near events."""
    features, counts, hours = dict(_features(city, lead)), city.counts.to_numpy(), city.counts.index
    usual, is_event = np.nan_to_num(features["usual"]), ~np.isnan(features["hours from end"])
    forecast, random = np.full(counts.shape, np.nan), np.random.default_rng(0)
    is_held_out = (city.service_day.dayofyear % HELD_OUT_EVERY == 0)[:, None]

    def rows(cells: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame({name: np.broadcast_to(values, cells.shape)[cells] for name, values in features.items()})
        return table.astype(np.float32)

    def data(choice: Choice, cells: np.ndarray, most: int) -> lightgbm.Dataset:
        """Whatever the unit of the correction, the loss is the squared error in passengers."""
        cells = cells & (random.random(cells.shape) * cells.sum() < most)
        unit = choice.unit(usual[cells])
        return lightgbm.Dataset(rows(cells), (counts - usual)[cells] / unit, weight=unit**2 / np.mean(unit**2))

    def tried(choice: Choice, cells: np.ndarray, most: int) -> tuple[float, int]:
        """The error on the held-out days, and the best number of rounds."""
        train, held = (data(choice, cells & days, most) for days in (~is_held_out, is_held_out))
        booster = lightgbm.train(
            choice.options, train, 800, [held], callbacks=[lightgbm.early_stopping(30, verbose=False)]
        )
        return booster.best_score["valid_0"]["rmse"] * np.sqrt(
            np.mean(choice.unit(usual[cells]) ** 2)
        ), booster.best_iteration

    has_events = (
        is_event & is_held_out & (hours < city.trainings[0])[:, None] & ~np.isnan(counts + features["usual"])
    ).any()
    for kind in (is_event, ~is_event) if has_events else (np.ones_like(is_event),):
        choice, grid = None, [one for one in GRID if kind is not is_event or not one.is_relative]  # crowds add up
        for until in city.trainings:
            known = kind & (hours < until)[:, None] & ~np.isnan(counts + features["usual"])
            choice = choice or min(grid, key=lambda one, known=known: tried(one, known, TUNING_ROWS))
            booster = lightgbm.train(choice.options, data(choice, known, MOST_ROWS), tried(choice, known, MOST_ROWS)[1])
            cells = kind & city.groups["all"] & (hours > until)[:, None]
            forecast[cells] = usual[cells] + choice.unit(usual[cells]) * booster.predict(rows(cells), num_threads=1)
    return pd.DataFrame(forecast.clip(0), hours, city.counts.columns)


def _features(city: City, lead: Lead) -> Iterator[tuple[str, np.ndarray]]:
    """Each broadcasts to the shape of the counts."""
    counts, lag, events = city.counts, KNOWN_LAG[lead], _nearest_events(city)
    quiet = counts.mask(~np.isnan(events["hours from end"]) | _is_holiday(city)[:, None])
    usual, plain = (
        pd.concat([table.shift(weeks * WEEK) for weeks in range(1, 5)]).groupby(level=0).median()
        for table in (quiet, counts)
    )
    usual = usual.fillna(plain)
    yield from {"usual": usual.to_numpy(), "median": plain.to_numpy(), **events}.items()
    for hours in sorted({lag, lag + 1, lag + 2, max(lag, 24), 72, WEEK, 2 * WEEK}):
        yield f"lag {hours}", counts.shift(hours).to_numpy()
        yield f"ratio {hours}", ((counts + 10) / (usual + 10)).shift(hours).to_numpy()
    for hours in (6, 24, WEEK):
        seen, expected = (
            (table + 0 * counts + 0 * usual).rolling(hours, 1).sum().shift(lag) for table in (counts, usual)
        )
        yield f"level {hours}", ((seen + 10) / (expected + 10)).to_numpy()
        yield f"network {hours}", ((seen.sum(axis=1) + 10) / (expected.sum(axis=1) + 10)).to_numpy()[:, None]
        if "exits" in counts and hours == 6:
            yield "arrived", np.tile((seen - expected)["exits"].to_numpy(), 2)
    yield from (
        ("hour", counts.index.hour.to_numpy()[:, None]),
        ("weekday", city.service_day.weekday.to_numpy()[:, None]),
    )
    yield "series", np.arange(counts.shape[1])[None]
    for ahead in (-7, -2, -1, 0, 1, 2):
        yield f"holiday {ahead}", _is_holiday(city, ahead)[:, None]


def _is_holiday(city: City, days_ahead: int = 0) -> np.ndarray:
    public = holidays.country_holidays(city.country, years=set(city.service_day.year))
    return (city.service_day + days_ahead * DAY).isin(pd.to_datetime(list(public)))


def _nearest_events(city: City) -> dict[str, np.ndarray]:
    """For each cell within six hours of an event at its station; NaN elsewhere."""
    hours, stations = city.counts.index, city.counts.columns.get_level_values("station")
    names = "hours from start", "hours from end", "attendance", "category", "events"
    found, distance = np.full((len(names), *city.counts.shape), np.nan, np.float32), np.full(city.counts.shape, np.inf)
    for event, category in zip(city.events.itertuples(), city.events.category.factorize()[0], strict=True):
        near = np.flatnonzero((hours > event.start - EVENT_REACH) & (hours < event.end + EVENT_REACH))
        since_start, since_end = (((hours[near] - time) / HOUR).to_numpy() for time in (event.start, event.end))
        for series in np.flatnonzero(stations == event.station):
            found[-1, near, series] = np.nan_to_num(found[-1, near, series]) + 1
            nearer = np.abs(since_end) < distance[near, series]
            distance[near[nearer], series] = np.abs(since_end[nearer])
            for row, value in enumerate((since_start[nearer], since_end[nearer], event.attendance, category)):
                found[row, near[nearer], series] = value
    return dict(zip(names, found, strict=True))


def chronos(city: City, lead: Lead, cells: np.ndarray) -> pd.DataFrame:
    """Zero-shot for these cells, with the holidays and the station's crowds as known covariates."""
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    counts, hours, on_holiday = city.counts.to_numpy(np.float32), city.counts.index, _is_holiday(city)
    issues = hours.searchsorted(city.service_day - DAY + ISSUED) if lead == Lead.TOMORROW else np.arange(len(hours))
    steps = int((2 * DAY + DAY_TURNS - ISSUED) / HOUR) if lead == Lead.TOMORROW else 1
    forecast, (rows, columns) = np.full(counts.shape, np.nan), np.nonzero(cells)
    for issue, series in sorted(set(zip(issues[rows], columns, strict=True))):
        known = {"holiday": on_holiday.astype(np.float32)} | _crowds(city, city.counts.columns[series][1])
        past, future = slice(max(issue - CHRONOS_CONTEXT, 0), issue), slice(issue, issue + steps)
        known = {name: values for name, values in known.items() if values[past.start : future.stop].any()}
        task = {
            "target": counts[past, series],
            "past_covariates": {name: values[past] for name, values in known.items()},
            "future_covariates": {name: values[future] for name, values in known.items()},
        }
        _, (median,) = pipeline.predict_quantiles([task], prediction_length=steps)
        own = np.flatnonzero(issues == issue)
        forecast[own, series] = median[0].numpy().clip(0)[own - issue]
    return pd.DataFrame(forecast, hours, city.counts.columns)


def _crowds(city: City, station: str) -> dict[str, np.ndarray]:
    """The attendance during each event and in the hour of its end. An unknown one is the city's median."""
    hours, events = city.counts.index, city.events
    attendance = events.attendance.fillna(events.attendance.median()).fillna(1)
    during, ending = np.zeros((2, len(hours)), np.float32)
    for event in events.assign(attendance=attendance)[events.station == station].itertuples():
        during[(hours > event.start - HOUR) & (hours < event.end)] += event.attendance
        ending[hours == event.end.floor("h")] += event.attendance
    return {"during": during, "ending": ending}
