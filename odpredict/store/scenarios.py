"""Writing what-ifs. Each piece has the values with the events, and then those without."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from odpredict.assignment.lines import LineLoads
from odpredict.domain.estimate import Estimate
from odpredict.domain.network import Network
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection, lock, scalar
from odpredict.store.sections import BUS_COLUMNS, layout_id, line_columns

SUFFIXES = ("", "_before")


@dataclass(frozen=True)
class ScenarioWriter:
    """Within the caller's transaction."""

    connection: Connection
    id: int

    @classmethod
    def replacing(
        cls, connection: Connection, name: str, issued_at: datetime, start: datetime, end: datetime
    ) -> "ScenarioWriter":
        lock(connection, f"scenario {name}")
        connection.execute("delete from odpredict_store.scenarios where name = %s", [name])
        add = (
            "insert into odpredict_store.scenarios (name, issued_at, starts, ends) values (%s, %s, %s, %s) returning id"
        )
        return cls(connection, scalar(connection, add, [name, issued_at, start, end]))

    def add_stations(self, starts: list[datetime], model: str, both: Sequence[Estimate]) -> None:
        tables = {
            name + suffix: np.maximum(table, 0).astype(np.float32).swapaxes(1, 2).reshape(len(starts), -1)
            for suffix, estimate in zip(SUFFIXES, both, strict=True)
            for name, table in estimate._asdict().items()
        }
        copy_rows(
            self.connection, "scenario_station_rows", {**self._keys(starts), "model": [model] * len(starts), **tables}
        )

    def add_loads(self, starts: list[datetime], network: Network, both: Sequence[list[LineLoads]]) -> None:
        tables = {
            name + suffix: table
            for suffix, loads in zip(SUFFIXES, both, strict=True)
            for name, table in line_columns(loads).items()
        }
        layout = [layout_id(self.connection, network)] * len(starts)
        copy_rows(self.connection, "scenario_line_rows", {**self._keys(starts), "layout": layout, **tables})
        rows = [
            (self.id, start, is_before, *row)
            for is_before, loads in zip((False, True), both, strict=True)
            for start, own in zip(starts, loads, strict=True)
            for row in own.buses
        ]
        copy_rows(
            self.connection, "scenario_bus_rows", by_column(f"scenario interval_start is_before {BUS_COLUMNS}", rows)
        )

    def add_summary(self, text: str) -> None:
        self.connection.execute("update odpredict_store.scenarios set summary = %s where id = %s", [text, self.id])

    def _keys(self, starts: list[datetime]) -> dict[str, list[int] | list[datetime]]:
        return {"scenario": [self.id] * len(starts), "interval_start": starts}
