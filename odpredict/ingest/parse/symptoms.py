"""Signs in a file's values that it needs a setting, without which it would load as something else."""

from typing import Any

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.ingest.parse import arrays
from odpredict.ingest.parse.advice import advise
from odpredict.ingest.parse.columns import printable
from odpredict.ingest.parse.reshape import PART
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.samples import Content, Sample, direction_keys, samples_of
from odpredict.ingest.parse.times import DAY_SECONDS, HOUR, NONE
from odpredict.ingest.records import firsts, mix

LOOKED_AT = 50_000  # rows
EVENING, DAWN = 18 * HOUR, 6 * HOUR
MOST_REPEATS = 0.1  # the share of rows up to which repeats are only reported
_SERIES = ("station", "origin", "destination", "device", "direction", PART)


def check_business_dates(rows: Rows, midnight: np.ndarray, seconds: np.ndarray, clock: Clock) -> None:
    """Refuses rows that are in order only if the small hours come at the end of their date."""
    is_passenger_file = rows.kind in ("counts", "od") or (rows.kind in ("taps", "trips") and "date" in rows)
    if not is_passenger_file or rows.layout.wide == "hours":
        return
    timed = np.flatnonzero(rows.ok & (seconds != NONE))
    at = seconds[timed]
    if not len(at) or at.min() >= DAWN or at.max() < EVENING or not 0 < (np.diff(at) < -HOUR).mean() <= 1 / 3:
        return
    names = _SERIES if rows.kind in ("counts", "od") else _SERIES[:2]
    days = mix(midnight[timed], *(arrays.codes(rows.columns[name])[timed] for name in names if name in rows))
    order = np.argsort(days, kind="stable")
    at, is_first = at[order], firsts(days[order])
    opening = at[np.maximum.accumulate(np.arange(len(at)) * is_first)]
    is_late = (at < opening - HOUR / 2) & (at < DAWN)
    steps = np.diff(at + DAY_SECONDS * is_late)[~is_first[1:]]
    wraps = (is_late[1:] & (at[:-1] >= EVENING)).sum()
    if wraps and (steps > 0).sum() >= 3 * wraps and (steps < -HOUR).sum() <= wraps / 10:
        latest, turn = int(at[is_late].max()), clock.day_turns
        minutes = turn.hour * 60 + turn.minute
        is_between = latest < 60 * minutes <= at[~is_late].min()
        minutes = minutes if is_between else min(latest // HOUR * 60 + 60, max(at[~is_late].min(), latest + 60) // 60)
        problem = (
            "its dates seem to be business dates, as the hours after midnight follow the evening of the same date. "
            'Say when the day starts, or set day_starts = "00:00" for calendar dates.'
        )
        raise advise(problem, rows.kind, rows.layout, {"day_starts": f"{minutes // 60:02}:{minutes % 60:02}"})


def check_registers_and_parts(rows: Rows, series: np.ndarray, seconds: np.ndarray, values: np.ndarray) -> None:
    """Refuses readings of registers that would load as counts, and parts of a sum that would replace each other."""
    chosen = np.flatnonzero(rows.ok)[:LOOKED_AT]
    series, seconds, values = series[chosen], seconds[chosen], values[chosen]
    keys = mix(series, seconds, np.isnan(values[:, 0]))
    parts, told_apart = _parts(rows, chosen, keys) if len(np.unique(keys)) < len(keys) else ([], 0)
    if PART in rows:
        wholes = mix(seconds, *(arrays.codes(rows.columns[name])[chosen] for name in _SERIES[:-1] if name in rows))
        if len(np.unique(mix(wholes, np.isnan(values[:, 0])))) < len(np.unique(keys)):
            rows.account.note(
                f"Rows for one time and place that differ in {printable(rows.titles[PART])} were added up."
            )
    change = _naming(parts, rows)
    titles = " and ".join(printable(part.title) for part in parts)
    if rows.kind == "counts" and rows.layout.cumulative is None and _are_registers(series, seconds, values):
        problem = (
            "its counts seem to be cumulative registers, as they only rise. "
            "If they are counts after all, set cumulative = false."
        )
        raise advise(problem, rows.kind, rows.layout, change | {"cumulative": True})
    if told_apart > MOST_REPEATS * len(chosen):
        problem = (
            f"it has several rows for one time and place, which differ in {titles}. "
            "If they are parts of a sum, they need a `device`. If they are versions of one count, choose with `keep`."
        )
        raise advise(problem, rows.kind, rows.layout, change)
    if told_apart:
        rows.account.note(
            f"Some rows for one time and place differ in {titles}. If they are parts of a sum, name that as `device`."
        )


def _are_registers(series: np.ndarray, seconds: np.ndarray, values: np.ndarray) -> bool:
    """Counts fall about as often as they rise. A register rises by a little of its reading, or all day long."""
    order = np.argsort(series, kind="stable")
    elapsed, is_first = np.diff(seconds[order]), firsts(series[order])
    for readings in values[order].T:
        changes = np.diff(readings) * np.sign(elapsed)
        moves = np.flatnonzero(~is_first[1:] & (np.abs(changes) > 0))
        rises = changes[moves]
        if len(moves) < 4 or (rises < 0).mean() > 0.1 or (np.nan_to_num(readings) % 1).any():
            continue
        level, is_uneven = np.median(readings[moves]), np.unique(rises, return_counts=True)[1].max() < len(moves) / 2
        is_slow = np.median(rises) < level / 20 and (level >= 50_000 or (is_uneven and level >= 1_000))
        has_peaks = (np.diff(rises) < 0).mean() > 0.25 and len(moves) >= 16 * is_first.sum()
        if is_slow or (is_uneven and has_peaks and np.ptp(seconds) >= 12 * HOUR):
            return True
    return False


def _parts(rows: Rows, chosen: np.ndarray, keys: np.ndarray) -> tuple[list[Sample], int]:
    """The fewest other columns that tell repeated rows apart, and how many rows they tell apart."""
    titles = rows.shape.other_titles
    if not titles or not (batch := rows.reading.first_batch_again(rows.shape.head, list(titles))):
        return [], 0
    is_read = np.isin(rows.numbers[chosen], batch.numbers)
    lines, keys = np.searchsorted(batch.numbers, rows.numbers[chosen][is_read]), keys[is_read]
    columns = [arrays.plain(column).take(lines) for column in batch.columns]
    samples = samples_of(list(titles.values()), columns)
    candidates = {sample: arrays.codes(column) for sample, column in zip(samples, columns, strict=True)}
    parts: list[Sample] = []
    before = distinct = len(np.unique(keys))
    for is_numeric in (False, True):  # a number is more likely another measure than a label
        labels = [each for each in samples if each.may_be_part and (Content.NUMBER in each.contents) == is_numeric]
        while labels:
            sizes = [len(np.unique(mix(keys, candidates[each]))) for each in labels]
            if max(sizes) == distinct:
                break
            parts.append(labels.pop(sizes.index(distinct := max(sizes))))
            keys = mix(keys, candidates[parts[-1]])
    return parts, distinct - before


def _naming(parts: list[Sample], rows: Rows) -> dict[str, Any]:
    """The settings that read these columns: one that says in or out as the direction, and the others as devices."""
    columns: dict[str, Any] = dict(rows.layout.columns)
    change: dict[str, Any] = {"columns": columns}
    measures = [name for name in ("entries", "exits") if name in rows]
    way = next((part for part in parts if Content.DIRECTION in part.contents), None)
    if way and rows.kind == "counts" and (len(measures) == 1 or rows.layout.wide):
        for name in measures:
            columns.pop(name, None)
            columns["count"] = rows.titles[name]
        columns["direction"] = way.title
        constants = {name: text for name, text in rows.layout.constants.items() if name != "direction"}
        change |= {"constants": constants, **direction_keys(way.values)}
        parts = [part for part in parts if part is not way]
    if parts:
        places = rows.shape.places
        present = [rows.shape.head.cells[place].strip() for place in places.get("device", places.get(PART, ()))]
        columns["device"] = [*present, *(part.title for part in parts)]
    return change
