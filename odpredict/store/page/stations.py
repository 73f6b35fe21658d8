"""Stations' forecasts, counts and what-ifs as arrays of [intervals, stations, entries and exits]."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import Clock
from odpredict.domain.runs import Task
from odpredict.models.base import Part
from odpredict.store.binary import sent_array
from odpredict.store.database import Connection

CAUSES: list[Part] = [part for part in Part if part != Part.USUAL]
FORECAST_ARRAYS = (
    "entries || exits",
    "entries_p10 || exits_p10",
    "entries_p90 || exits_p90",
    "usual_entries || usual_exits",
    *CAUSES,
)


class Forecasts(NamedTuple):
    """NaN where there is none."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    usual: np.ndarray  # as in station_explanation, or the profile where a forecast has no explanation
    causes: dict[Part, np.ndarray]  # only those that are not zero throughout
    correlations: list[Mapping[str, float]]  # of each interval's run


def read_forecasts(
    connection: Connection, clock: Clock, task: Task, until: Interval, span: Intervals, stations: int
) -> Forecasts:
    """For each interval, the newest that was published by the issue `until`."""
    rows = connection.execute(
        f"""select interval_start, correlations, explained,
                   {", ".join(f"array_send({array})" for array in FORECAST_ARRAYS)}
            from (select distinct on (interval_start) id, interval_start, issued_at from odpredict_store.slices
                  where target = 'stations' and outlook = %s and published and issued_at <= %s
                    and interval_start >= %s and interval_start < %s
                  order by interval_start, issued_at desc) newest
            join odpredict_store.station_rows on slice = id
            left join odpredict_store.runs on runs.issued_at = newest.issued_at and task = %s""",
        [task == Task.OUTLOOK, *map(clock.start, (until, span.start, span.stop)), task],
        binary=True,
    ).fetchall()
    t = [clock.interval(row[0]) - span.start for row in rows]
    mean, low, high, profile, *parts = (
        _table(len(span), stations, t, [row[3 + place] for row in rows]) for place in range(len(FORECAST_ARRAYS))
    )
    causes = {cause: np.nan_to_num(part) for cause, part in zip(CAUSES, parts, strict=True) if np.nansum(abs(part))}
    explained = np.zeros((len(span), 1, 1), bool)
    correlations: dict[int, Mapping[str, float]] = {place: row[1] for place, row in zip(t, rows, strict=True)}
    explained[t, 0, 0] = [row[2] for row in rows]
    usual = np.where(explained, np.subtract.reduce([mean, *causes.values()]), profile)
    return Forecasts(mean, low, high, usual, causes, [correlations.get(place) or {} for place in range(len(span))])


def read_counts(connection: Connection, clock: Clock, span: Intervals, stations: int) -> np.ndarray:
    """Those of `station_actual`, read first: in one join, PostgreSQL may work the view out for each station."""
    rows = connection.execute(
        """with actual as materialized (
               select * from odpredict.station_actual where interval_start >= %s and interval_start < %s)
           select interval_start, array_send(array_agg(key)), array_send(array_agg(coalesce(entries::float8, 'NaN'))),
                  array_send(array_agg(coalesce(exits::float8, 'NaN')))
           from actual join odpredict_store.stations on station_id = station group by 1""",
        [clock.start(span.start), clock.start(span.stop)],
        binary=True,
    )
    counts = np.full((len(span), stations, 2), np.nan)
    for start, keys, *measures in rows:
        values = np.column_stack([sent_array(sent, np.float64) for sent in measures])
        counts[clock.interval(start) - span.start, sent_array(keys, np.int16)] = values
    return counts


def read_scenario(
    connection: Connection, clock: Clock, scenario: int, span: Intervals, stations: int
) -> tuple[np.ndarray, np.ndarray]:
    """With its events, and without."""
    rows = connection.execute(
        """select interval_start, array_send(mean), array_send(mean_before) from odpredict_store.scenario_station_rows
           where scenario = %s and interval_start >= %s and interval_start < %s""",
        [scenario, clock.start(span.start), clock.start(span.stop)],
        binary=True,
    ).fetchall()
    t = [clock.interval(row[0]) - span.start for row in rows]
    after, before = (_table(len(span), stations, t, [row[place] for row in rows]) for place in (1, 2))
    return after, before


def _table(intervals: int, stations: int, t: Sequence[int], arrays: Sequence[bytes | None]) -> np.ndarray:
    """From arrays of all entries and then all exits, which may be older than the newest stations."""
    table = np.full((intervals, stations, 2), np.nan, np.float32)
    for position, sent in zip(t, arrays, strict=True):
        if sent:
            values = sent_array(sent, np.float32).reshape(2, -1).T
            table[position, : len(values)] = values
    return table
