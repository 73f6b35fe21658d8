"""The public data sets as in-memory histories, for experiments that need no database.

They are read from the folder in ODPREDICT_BENCHMARK_DATA, by default shared/data beside the checkout.
"""

import os
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from odpredict.domain.calendar import Calendar
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.network import Link, Network, Station
from odpredict.settings import Settings, parse_settings
from odpredict.snapshot import CELL, FACTORS, Cells, Feed, History, Record, Snapshot, Timeline, Weather

DATA = Path(os.environ.get("ODPREDICT_BENCHMARK_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
ZONE = "Asia/Shanghai"
GATE_MINUTES = 10


@dataclass(frozen=True)
class Dataset:
    folder: str
    target: str  # what the published results score: "od", "entries" or "entries+exits"
    interval: int
    service: tuple[str, str]
    validation: tuple[str, str]
    test: tuple[str, str]
    first_scored: str = "00:00"
    cards_delay: int | None = None
    horizons: int = 3

    def sections(self, **training: object) -> dict[str, dict[str, object]]:
        """Of its odpredict.toml."""
        network = {"timezone": ZONE, "country": "CN", "interval_minutes": self.interval}
        return {
            "network": network | {"service_start": self.service[0], "service_end": self.service[1]},
            "forecast": {"horizons": self.horizons},
            "feeds": {"counts_delay_minutes": 0, "cards_delay_minutes": self.cards_delay},
            "training": training,
        }

    def settings(self, **training: object) -> Settings:
        return parse_settings(self.sections(**training) | {"weather": {"provider": "none"}})

    def load(self, span: tuple[str, str]) -> tuple[Snapshot, list[int]]:
        """What was known at the first issue of `span`, and the issues whose horizon 1 is scored."""
        history = read_history(DATA / self.folder, self.settings())
        clock = history.timeline.clock
        return Snapshot.of(history, clock.first_issue(date.fromisoformat(span[0]))), self.scored(clock, span)

    def scored(self, clock: Clock, span: tuple[str, str]) -> list[int]:
        intervals = (interval for day in days(*map(date.fromisoformat, span)) for interval in clock.service(day))
        return [interval for interval in intervals if f"{clock.start(interval):%H:%M}" >= self.first_scored]


HANGZHOU = Dataset("hangzhou", "od", 30, ("05:30", "23:30"), ("2019-01-14", "2019-01-19"), ("2019-01-21", "2019-01-26"))
DATASETS = {
    "hangzhou": HANGZHOU,
    "hangzhou-live": replace(HANGZHOU, cards_delay=60),
    "shanghai": Dataset(
        "shanghai",
        "entries+exits",
        10,
        ("05:00", "23:00"),
        ("2015-04-20", "2015-04-25"),
        ("2015-04-27", "2015-05-01"),
        "06:40",
    ),
    "beijing": Dataset(
        "beijing", "entries", 10, ("05:00", "23:00"), ("2016-03-21", "2016-03-26"), ("2016-03-28", "2016-04-02")
    ),
}


def read_history(folder: Path, settings: Settings) -> History:
    clock, network = Clock(settings), _network(folder)
    counts = pd.read_parquet(folder / "counts.parquet")
    dates = days(counts.interval_start.min().date() - DAY, counts.interval_start.max().date() + 3 * DAY)
    timeline = Timeline(clock, Calendar(settings.network, {}), dates)
    cells = _cells(folder / "od.parquet", clock, network) if (folder / "od.parquet").exists() else {}
    cards = [Record(interval, _entries(part, len(network)), has_od=True) for interval, part in cells.items()]
    return History(
        timeline,
        network,
        Feed(timeline, len(network), settings.feeds.counts_delay_minutes, _gate_records(counts, clock, network)),
        Feed(timeline, len(network), settings.feeds.cards_delay_minutes, cards),
        Cells(lambda intervals: {interval: cells[interval] for interval in intervals}),
        _weather(folder),
    )


def _epoch(times: pd.Series) -> np.ndarray:
    return pd.to_datetime(times).dt.tz_localize(ZONE).dt.as_unit("s").astype("int64").to_numpy()


def _keys(ids: pd.Series, network: Network) -> np.ndarray:
    return pd.Index(network.ids).get_indexer(ids.astype(str))


def _network(folder: Path) -> Network:
    rows = pd.read_csv(folder / "stations.csv", dtype={"station_id": str}).reindex(columns=["station_id", "lat", "lon"])
    rows = rows.astype(object).where(rows.notna(), None)
    network = Network(tuple(Station(id_, id_, lat, lon) for id_, lat, lon in rows.itertuples(index=False)))
    links = pd.read_csv(folder / "links.csv", dtype=str)
    ends = _keys(links.from_station, network).tolist(), _keys(links.to_station, network).tolist()
    lines = zip(*ends, links.get("line", [None] * len(links)), strict=True)
    return replace(network, links=tuple(Link(*pair, line) for a, b, line in lines for pair in ((a, b), (b, a))))


def _gate_records(counts: pd.DataFrame, clock: Clock, network: Network) -> list[Record]:
    interval, offset = np.divmod(_epoch(counts.interval_start), clock.seconds)
    intervals, row = np.unique(interval, return_inverse=True)
    steps = np.full((len(intervals), clock.minutes // GATE_MINUTES, len(network), 2), -1)
    values = counts.reindex(columns=["entries", "exits"]).fillna(-1)
    steps[row, offset // (60 * GATE_MINUTES), _keys(counts.station, network)] = values
    return [Record(*record) for record in zip(intervals.tolist(), steps, strict=True)]


def _cells(path: Path, clock: Clock, network: Network) -> dict[int, np.ndarray]:
    od = pd.read_parquet(path)
    cells = np.zeros(len(od), CELL)
    cells["origin"], cells["destination"] = _keys(od.origin, network), _keys(od.destination, network)
    cells["trips"] = od.trips
    groups = od.groupby(_epoch(od.interval_start) // clock.seconds).indices
    return {int(interval): cells[rows] for interval, rows in groups.items()}


def _entries(cells: np.ndarray, stations: int) -> np.ndarray:
    return np.stack([np.bincount(cells["origin"], cells["trips"], stations), np.full(stations, -1)], axis=-1)[None]


def _weather(folder: Path) -> Weather:
    rows = pd.read_csv(folder / "weather.csv").sort_values("time")
    hours = _epoch(rows.time)
    return Weather(hours, hours + 3600, rows.reindex(columns=list(FACTORS)).to_numpy(float))
