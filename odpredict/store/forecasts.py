"""Writing and reading forecasts. A slice is one model's forecast of one target for one interval."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Run, Task
from odpredict.models.base import Part
from odpredict.store.binary import copy_rows, sent_array
from odpredict.store.database import Connection, scalar
from odpredict.store.partitions import Partitions, partition_table

# The inverse of odpredict_store.decode_trips.
CODES_AN_E_FOLD, SMALLEST_UNIT, LARGEST_CODE = 2048, 0.01, np.iinfo(np.int16).max
NEGLIGIBLE_PART = 1e-3  # passengers: what rounding leaves of a part that is zero


def clear_run(connection: Connection, clock: Clock, run: Run) -> None:
    connection.execute(
        """with gone as (delete from odpredict_store.slices where issued_at = %s and outlook = %s returning id)
           delete from odpredict_store.od_rows where slice = any (array(select id from gone))""",
        [clock.start(run.issue), run.task == Task.OUTLOOK],
    )


@dataclass(frozen=True)
class SliceWriter:
    """Writes the slices of one issue or one outlook, within the caller's transaction."""

    connection: Connection
    clock: Clock
    partitions: Partitions
    run: Run

    @property
    def outlook(self) -> bool:
        return self.run.task == Task.OUTLOOK

    def add_slice(self, target: str, interval: Interval, model: str, published: bool = True) -> int:
        return scalar(
            self.connection,
            """insert into odpredict_store.slices
                   (shelf, target, outlook, interval_start, issued_at, horizon, model, published, status)
               values (%s, %s, %s, %s, %s, %s, %s, %s, %s) returning id""",
            [
                self._partition(interval, published),
                target,
                self.outlook,
                self.clock.start(interval),
                self.clock.start(self.run.issue),
                self._horizon(interval),
                model,
                published,
                self.run.status,
            ],
        )

    def add_od(self, interval: Interval, model: str, values: Estimate, published: bool = True) -> None:
        slice_id, partition = self.add_slice("od", interval, model, published), self._partition(interval, published)
        codes = _small(np.log1p(np.fmax(values.mean, 0) / SMALLEST_UNIT) * CODES_AN_E_FOLD)
        origins = np.flatnonzero(codes.any(axis=1))
        columns: dict[str, np.ndarray] = {
            "slice": np.full(len(origins), slice_id, np.int64),
            "shelf": np.full(len(origins), partition, np.int32),
            "origin": origins.astype(np.int16),
            "trips": codes[origins],
        }
        if values.p10 is not None and values.p90 is not None:
            columns |= {"p10": _small(values.p10[origins]), "p90": _small(values.p90[origins])}
        copy_rows(self.connection, partition_table(partition), columns)

    def add_stations(
        self,
        interval: Interval,
        model: str,
        values: Estimate,
        usual: np.ndarray | None = None,
        parts: dict[Part, np.ndarray] | None = None,
        published: bool = True,
    ) -> int:
        """Returns the slice's id."""
        slice_id = self.add_slice("stations", interval, model, published)
        columns: dict[str, np.ndarray] = {"slice": np.array([slice_id], np.int64)}
        for name, table in (("{}", values.mean), ("{}_p10", values.p10), ("{}_p90", values.p90), ("usual_{}", usual)):
            if table is not None:
                entries, exits = np.maximum(table, 0).astype(np.float32).T[:, None]
                columns |= {name.format("entries"): entries, name.format("exits"): exits}
        if parts:
            columns["explained"] = np.ones(1, bool)
            for part, table in parts.items():
                if part != Part.USUAL and (telling := abs(table) > NEGLIGIBLE_PART).any():  # the usual is what is left
                    columns[part] = np.where(telling, table, 0).astype(np.float32).T.reshape(1, -1)
        copy_rows(self.connection, "station_rows", columns)
        return slice_id

    def _horizon(self, interval: Interval) -> int:
        if self.outlook:
            return 1 + self.clock.lead_days(self.run.issue, interval)
        return 1 + interval - self.run.issue

    def _partition(self, interval: Interval, published: bool) -> int:
        is_main = published and not self.outlook and interval == self.run.issue
        return self.partitions.main if is_main else self.partitions.detail


class Slice(NamedTuple):
    id: int
    partition: int
    target: str
    interval_start: datetime
    mode: str
    model: str
    horizon: int
    published: bool


def slices_between(connection: Connection, start: datetime, end: datetime) -> list[Slice]:
    rows = connection.execute(
        """select id, shelf, target, interval_start, case when outlook then 'outlook' else mode end,
                  model, horizon, published
           from odpredict_store.slices
           left join (select issued_at, mode from odpredict.forecast_runs) r using (issued_at)
           where target in ('od', 'stations') and outlook in (false, true)
             and interval_start >= %s and interval_start < %s
           order by interval_start""",
        [start, end],
    )
    return [Slice(*row) for row in rows]


def read_slice(connection: Connection, slice_: Slice, stations: int) -> Estimate:
    return (_read_od if slice_.target == "od" else _read_stations)(connection, slice_, stations)


def _read_od(connection: Connection, slice_: Slice, stations: int) -> Estimate:
    rows = connection.execute(
        """select origin, array_send(trips), array_send(p10), array_send(p90)
           from odpredict_store.od_rows where shelf = %s and slice = %s""",
        [slice_.partition, slice_.id],
        binary=True,
    ).fetchall()
    tables = np.zeros((3, stations, stations), np.float32)
    for origin, *arrays in rows:
        for table, sent in zip(tables, filter(None, arrays), strict=False):
            row = sent_array(sent, np.int16)
            table[origin, : len(row)] = row
    mean = np.expm1(tables[0] / CODES_AN_E_FOLD) * SMALLEST_UNIT
    return Estimate(mean, *tables[1:]) if rows and rows[0][2] else Estimate(mean)


def _read_stations(connection: Connection, slice_: Slice, stations: int) -> Estimate:
    (arrays,) = connection.execute(
        """select array_send(entries), array_send(exits), array_send(entries_p10), array_send(exits_p10),
                  array_send(entries_p90), array_send(exits_p90)
           from odpredict_store.station_rows where slice = %s""",
        [slice_.id],
        binary=True,
    )
    columns = np.array([sent_array(sent, np.float32) for sent in arrays if sent], np.float32)
    columns = np.pad(columns, ((0, 0), (0, stations - columns.shape[1])), constant_values=np.nan)
    return Estimate(*columns.reshape(-1, 2, stations).swapaxes(1, 2))


class Baselines(NamedTuple):
    """Each [N, 2], stored beside a published forecast of stations."""

    usual: np.ndarray
    adjustment: np.ndarray


def read_baselines(connection: Connection, slice_: Slice, stations: int) -> Baselines:
    query = """select array_send(usual_entries || usual_exits), array_send(adjustment)
               from odpredict_store.station_rows where slice = %s"""
    tables = np.zeros((2, stations, 2), np.float32)
    tables[0] = np.nan
    for table, sent in zip(tables, connection.execute(query, [slice_.id], binary=True).fetchall()[0], strict=True):
        if sent:
            values = sent_array(sent, np.float32).reshape(2, -1).T
            table[: len(values)] = values
    return Baselines(*tables)


def _small(values: np.ndarray) -> np.ndarray:
    return np.rint(np.fmin(np.fmax(values, 0), LARGEST_CODE)).astype(np.int16)
