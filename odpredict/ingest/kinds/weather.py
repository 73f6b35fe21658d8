"""Weather files: hourly observations, each known once its hour has ended."""

from datetime import UTC, datetime

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.errors import InputError
from odpredict.ingest.parse.columns import Schema
from odpredict.ingest.parse.moments import TimeReader
from odpredict.ingest.parse.rows import Reading, Rows
from odpredict.ingest.parse.times import DAY_SECONDS, HOUR, zone_offsets
from odpredict.ingest.records import firsts
from odpredict.ingest.weather.aqi import us_aqi
from odpredict.settings.files import COLUMNS, MEASURES

SCHEMA = Schema("weather", COLUMNS["weather"], (("time", "hour", "date"), MEASURES))
POSSIBLE = {
    "temperature_c": (-90, 60, "°C"),
    "precipitation_mm": (0, 400, "mm in the hour"),
    "aqi": (0, 2_000, "the US index"),
    **dict.fromkeys(("pm25", "so2", "no2", "o3"), (0, 5_000, "µg/m³")),
    "pm10": (0, 30_000, "µg/m³"),
    "co": (0, 200_000, "µg/m³"),
}
DAILY = "it has daily rows, but weather must be hourly, with the rain of that hour. Get hourly data."
HOTTEST = 53  # °C; no city has had more
TEMPERATURE, RAIN, AQI, CO = (MEASURES.index(name) for name in ("temperature_c", "precipitation_mm", "aqi", "co"))
CLEANEST_CO = 30  # µg/m³; even the air over the oceans has more


def read_hours(reading: Reading, clock: Clock) -> list[tuple]:
    """Each hour's start, its end, and its measures with None for what is missing."""
    times = TimeReader(reading, clock)
    parts = [np.empty((0, 2 + len(MEASURES)))]
    for rows in reading:
        start = times.start(rows, "time")
        measures = [_measure(rows, name) for name in MEASURES]
        rows.skip(np.isnan(np.column_stack(measures)).all(axis=1))
        if rows.ok.any() and not start.has_time[rows.ok].any() and reading.only is None:
            raise InputError(DAILY)
        parts.append(np.column_stack([start.seconds, start.repeat, *measures])[rows.ok])
    table = np.concatenate(parts)
    if not len(table):
        return []
    table = table[np.argsort(table[:, 0], kind="stable")]
    table[:, 0] += np.maximum(table[:, 1], 0) * ~firsts(table[:, 0])  # the second row of a repeated hour
    table = table[np.argsort(table[:, 0], kind="stable")]
    is_last = firsts(table[::-1, 0])[::-1]
    reading.account.skipped += int((~is_last).sum())
    seconds, values = table[is_last, 0].astype(np.int64), table[is_last, 2:]
    if reading.only is None:
        _check_units(seconds, values)
    hours, values = _by_hour(seconds, values, clock)
    derived = us_aqi(dict(zip(MEASURES, values.T, strict=True)))
    values[:, AQI] = np.where(np.isnan(values[:, AQI]), derived, values[:, AQI])
    return [
        (*(datetime.fromtimestamp(at, UTC) for at in (hour, hour + HOUR)), *(None if np.isnan(v) else v for v in row))
        for hour, row in zip(hours.tolist(), values.tolist(), strict=True)
    ]


def _measure(rows: Rows, name: str) -> np.ndarray:
    low, high, unit = POSSIBLE[name]
    return rows.numbers_in(name, low, high, hint=f". Is it in other units than {unit}?")


def _check_units(seconds: np.ndarray, values: np.ndarray) -> None:
    if len(seconds) > 1 and np.diff(seconds).min() >= DAY_SECONDS - HOUR:
        raise InputError(DAILY)
    if (values[:, TEMPERATURE] > HOTTEST).sum() > max(1, len(values) / 100):
        raise InputError(f"temperature_c is often above {HOTTEST}, so it is not in °C. Convert it from °F.")
    co = values[~np.isnan(values[:, CO]), CO]
    if len(co) and 0 < co.max() < CLEANEST_CO:
        raise InputError(f"co is never above {co.max():g}, so it is not in µg/m³. Convert it from mg/m³.")


def _by_hour(seconds: np.ndarray, values: np.ndarray, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """Several rows in an hour give their mean, and the sum of their rain."""
    if (seconds % HOUR).any():
        seconds = seconds - (seconds + zone_offsets(seconds, clock.zone)[0]) % HOUR
    starts = np.flatnonzero(firsts(seconds))
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=float)
    counts[:, RAIN] = counts[:, RAIN] > 0
    return seconds[starts], np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts, counts, np.nan)
