"""Writing the loads of sections and lines, and the buses of closures."""

from collections.abc import Iterable, Mapping

import numpy as np

from odpredict.assignment.buses import BusRow
from odpredict.assignment.lines import LineLoads, section_loads
from odpredict.domain.lines import directions
from odpredict.domain.network import Network
from odpredict.store.binary import by_column, copy_rows
from odpredict.store.database import Connection, scalar

BUS_COLUMNS = " ".join(BusRow._fields)


def write_loads(
    connection: Connection, network: Network, by_slice: Mapping[int, LineLoads], load_factor: float
) -> None:
    """`load_factor` is the one that `service_plan` keeps to."""
    slices, loads = np.array(list(by_slice), np.int64), list(by_slice.values())
    sections = section_loads(network, loads)
    from_keys, to_keys = (np.tile(keys.astype(np.int16), (len(loads), 1)) for keys in sections.sections.T)
    columns = {
        "slice": slices,
        "from_keys": from_keys,
        "to_keys": to_keys,
        "passengers": sections.passengers.astype(np.float32),
        "load_factors": sections.load_factors.astype(np.float32),
    }
    copy_rows(connection, "section_rows", columns)
    columns = {
        "slice": slices,
        "layout": np.full(len(loads), layout_id(connection, network), np.int32),
        **line_columns(loads),
        "planned_per_train": np.array([load_factor * own.train_capacity for own in loads], np.float32),
        "trips": np.array([own.trips for own in loads], np.float32),
        "no_route": np.array([own.no_route for own in loads], np.float32),
        "no_route_keys": np.array([own.no_route_pair for own in loads], np.int16),
    }
    copy_rows(connection, "line_rows", columns)


def write_buses(connection: Connection, by_slice: Mapping[int, Iterable[BusRow]]) -> None:
    rows = [(slice_id, *row) for slice_id, own in by_slice.items() for row in own]
    copy_rows(connection, "bus_rows", by_column(f"slice {BUS_COLUMNS}", rows))


def line_columns(loads: Iterable[LineLoads]) -> dict[str, np.ndarray]:
    tables = np.array([(*own.passengers, own.trains, own.load_factors) for own in loads], np.float32).swapaxes(0, 1)
    return dict(zip(("passengers", "p10", "p90", "trains", "load_factors"), tables, strict=True))


def layout_id(connection: Connection, network: Network) -> int:
    """Two runs may each add the same one. A unique index would make a live forecast wait for an outlook instead."""
    given = [[getattr(link, name) for link in network.tracks] for name in ("from_key", "to_key", "line")]
    columns, values = (
        "(from_keys, to_keys, lines, towards)",
        "(%s::smallint[], %s::smallint[], %s::text[], %s::smallint[])",
    )
    find = f"select min(id) from odpredict_store.line_layouts where {columns} = {values}"
    add = f"insert into odpredict_store.line_layouts {columns} values {values} returning id"
    return scalar(connection, find, given := [*given, directions(network)]) or scalar(connection, add, given)
