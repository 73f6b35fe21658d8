"""Weather files: hourly observations, each known once its hour has ended."""

import re
from datetime import UTC, datetime

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.errors import InputError
from odpredict.ingest.parse.advice import advise
from odpredict.ingest.parse.columns import Schema, fold
from odpredict.ingest.parse.moments import TimeReader
from odpredict.ingest.parse.rows import Reading, Rows
from odpredict.ingest.parse.times import DAY_SECONDS, HOUR, zone_offsets
from odpredict.ingest.parse.values import BadValue
from odpredict.ingest.records import firsts
from odpredict.ingest.weather.aqi import us_aqi
from odpredict.settings.files import COLUMNS, MEASURES, UNITS, Layout

SCHEMA = Schema("weather", COLUMNS["weather"], (("time", "hour", "date"), MEASURES))
POSSIBLE = {
    "temperature_c": (-90, 60, "°C"),
    "precipitation_mm": (0, 400, "mm in the hour"),
    "aqi": (0, 2_000, "on the US index"),
    **dict.fromkeys(("pm25", "so2", "no2", "o3"), (0, 5_000, "µg/m³")),
    "pm10": (0, 30_000, "µg/m³"),
    "co": (0, 200_000, "µg/m³"),
}
DAILY = "it has daily rows, but weather must be hourly, with the rain of that hour. Get hourly data."
HOTTEST = 53  # °C; no city has had more
TEMPERATURE, RAIN, AQI, CO = (MEASURES.index(name) for name in ("temperature_c", "precipitation_mm", "aqi", "co"))
CLEANEST_CO = 30  # µg/m³; even the air over the oceans has more
# How a title or a cell names each unit that is not ours.
SPELLINGS = {
    "F": r"°? ?f|deg(rees)? ?f|fahrenheit|tmpf|tempf",
    "K": r"k|kelvin",
    "in": r'in(?! *(mm|cm|[a-z]{3,}))|inch(es)?|"|p01i',
    "cm": "cm",
    "mg/m3": r"mg[/ ]?m\^?-?3",
    "ppb": "ppb",
    "ppm": "ppm",
}
OURS = r"°? ?c|mm|[uμ]g/m3"
QUALITY_FLAG = r"[sve*]"  # NOAA's suspect, variable and estimated
TRACE, NOT_REPORTED = ("t", "ts", "tr", "trace"), ("m", "*")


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
        _check_units(seconds, values, reading.layout)
    with_rain = np.flatnonzero(~np.isnan(values[:, RAIN]))
    values[with_rain[_are_special_reports(seconds[with_rain])], RAIN] = np.nan
    hours, values = _by_hour(seconds, values, clock)
    derived = us_aqi(dict(zip(MEASURES, values.T, strict=True)))
    values[:, AQI] = np.where(np.isnan(values[:, AQI]), derived, values[:, AQI])
    return [
        (*(datetime.fromtimestamp(at, UTC) for at in (hour, hour + HOUR)), *(None if np.isnan(v) else v for v in row))
        for hour, row in zip(hours.tolist(), values.tolist(), strict=True)
    ]


def _measure(rows: Rows, name: str) -> np.ndarray:
    """In our units, from those that the layout, the cell or the column's title names."""
    low, high, ours = POSSIBLE[name]
    title_unit = _unit_in(name, fold(rows.titles[name]))
    column_unit = rows.layout.units.get(name, title_unit)
    read = rows.number_reader(name, high / UNITS[name][column_unit][0] if column_unit else high)

    def measure(text: str) -> float:
        plain = fold(text)
        if plain in NOT_REPORTED or (name == "precipitation_mm" and plain in TRACE):
            return np.nan if plain in NOT_REPORTED else 0.0
        number, suffix = found.groups() if (found := re.fullmatch(r"([^a-z]*\d) ?([^\d.,].*)", plain)) else (text, "")
        unit = None if re.fullmatch(OURS, suffix) else _unit_in(name, suffix) or column_unit
        if not re.fullmatch(f"|{OURS}|{QUALITY_FLAG}", suffix) and not _unit_in(name, suffix):
            number = text
        factor, shift = UNITS[name][unit] if unit else (1, 0)
        if (value := read(number) * factor + shift) < low or value > high:
            raise BadValue(
                f"is not from {low:,} to {high:,} {ours}. If it is in other units or a code, set `units` or `missing`"
            )
        return round(value, 6)

    return rows.parse(name, measure, np.nan)


def _unit_in(name: str, words: str) -> str | None:
    spelled = ((unit, SPELLINGS[unit]) for unit in UNITS.get(name, ()) if unit in SPELLINGS)
    return next((unit for unit, pattern in spelled if re.search(rf"(?<![a-z])({pattern})(?![a-z])", words)), None)


def _check_units(seconds: np.ndarray, values: np.ndarray, layout: Layout) -> None:
    if len(seconds) > 1 and np.diff(seconds).min() >= DAY_SECONDS - HOUR:
        raise InputError(DAILY)
    if (values[:, TEMPERATURE] > HOTTEST).sum() > max(1, len(values) / 100):
        problem = f"temperature_c is often above {HOTTEST}, so it is not in °C but perhaps in °F."
        raise advise(problem, "weather", layout, {"units": layout.units | {"temperature_c": "F"}})
    co = values[~np.isnan(values[:, CO]), CO]
    if len(co) and 0 < co.max() < CLEANEST_CO:
        problem = f"co is never above {co.max():g}, so it is not in µg/m³ but perhaps in mg/m³."
        raise advise(problem, "weather", layout, {"units": layout.units | {"co": "mg/m3"}})


def _are_special_reports(seconds: np.ndarray) -> np.ndarray:
    """An airport reports at one minute of each hour, and at odd minutes between. The hourly report has their rain."""
    minutes = seconds // 60 % 60
    sizes = np.bincount(minutes, minlength=60)
    is_special = minutes != sizes.argmax()
    has_routine = sizes.max() >= max(3, 2 * np.sort(sizes)[-2])
    return is_special & (has_routine and 3 * (minutes[is_special] % 5 > 0).sum() > is_special.sum())


def _by_hour(seconds: np.ndarray, values: np.ndarray, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """Several rows in an hour give their mean, and the sum of their rain."""
    if (seconds % HOUR).any():
        seconds = seconds - (seconds + zone_offsets(seconds, clock.zone)[0]) % HOUR
    starts = np.flatnonzero(firsts(seconds))
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=float)
    counts[:, RAIN] = counts[:, RAIN] > 0
    return seconds[starts], np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts, counts, np.nan)
