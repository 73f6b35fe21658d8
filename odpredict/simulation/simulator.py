"""A simulated network's records, as frames and files in the default columns."""

from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from odpredict.domain.calendar import Calendar, DayKind
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.timetable import Timetable
from odpredict.settings import Settings
from odpredict.simulation import sky
from odpredict.simulation.city import City
from odpredict.simulation.demand import Trips, day_steps, day_trips, tally
from odpredict.simulation.stadium import Fixture, Stadium
from odpredict.snapshot.weather import FACTORS, HOUR

TRIPS_PER_STATION = 2500
FIRST_CARD = 900_000_000
LONGEST_TRIP = 5 * HOUR
When = date | datetime


class Simulator:
    def __init__(
        self,
        settings: Settings,
        stations: int = 20,
        trips_per_day: int | None = None,
        seed: int = 0,
        *,
        stadium: bool = False,
        holidays: Collection[date] = (),
    ) -> None:
        """`trips_per_day` is about the number on a dry workday, by default 2,500 for each station.

        `holidays` are the city's own, beside those of the settings' country.
        """
        if stations < 2:
            raise ValueError(f"A network needs two stations or more, not {stations}.")
        self.settings, self.seed, self.holidays = settings, seed, sorted(holidays)
        self.clock = Clock(settings)
        self.calendar = Calendar(settings.network, dict.fromkeys(holidays, DayKind.HOLIDAY))
        self.trips_per_day = trips_per_day or TRIPS_PER_STATION * stations
        self.city = City(stations, self.trips_per_day, seed)
        self.network, self.timetable = self.city.network, Timetable(self.city.headways)
        self.stadium = Stadium(self.city, self.clock, self.trips_per_day, seed) if stadium else None
        self.day = lru_cache(maxsize=3)(self._day)

    def frame(
        self, kind: str, start: When | None = None, end: When | None = None, minutes: int | None = None
    ) -> pd.DataFrame:
        """stations, links, service or calendar; or taps, trips, od, counts, weather, events or true `sections`.

        A date is the turn of that service day, and `end` is by default a day after `start`. Trips and od belong to
        their entry. od, counts and sections are by `minutes`, by default the site's interval, for whole intervals only.
        """
        timeless = {
            "stations": self._stations,
            "links": self._links,
            "calendar": self._calendar,
            "service": self._service,
        }
        if kind in timeless:
            return timeless[kind]()
        if start is None:
            raise ValueError(f"{kind} need a start.")
        since, until = self._epoch(start), self._epoch(end or start + DAY)
        unbinned = {"taps": self._taps, "trips": self._trips, "weather": self._weather, "events": self._events}
        if kind in unbinned:
            return unbinned[kind](since, until)
        step = 60 * (minutes or self.clock.minutes)
        offset = self._epoch(self._date(since)) % step
        edges = np.arange(since + (offset - since) % step, until + 1, step)
        edges = edges if len(edges) else np.array([since])
        return {"od": self._od, "counts": self._counts, "sections": self._sections}[kind](edges, step)

    def write(
        self, kind: str, path: Path, start: When | None = None, end: When | None = None, minutes: int | None = None
    ) -> Path:
        """`frame` as CSV or Parquet. Times are local, with an offset only in a file that meets the repeated hour."""
        frame = self.frame(kind, start, end, minutes)
        times = frame.select_dtypes("datetimetz")
        naive = {name: column.dt.tz_localize(None) for name, column in times.items()}
        if not any(column.dt.tz_localize(self.clock.zone, ambiguous="NaT").hasnans for column in naive.values()):
            frame = frame.assign(**naive)
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            parquet.write_table(table, path)
        else:
            csv.write_csv(table, path, csv.WriteOptions(quoting_style="none", quoting_header="none"))
        return path

    def weather(self, hours: np.ndarray) -> np.ndarray:
        """[hours, FACTORS] for the hours that start at these seconds since 1970."""
        return sky.weather(self.seed, hours, self._utc_offset)

    def hours(self, since: int, until: int) -> np.ndarray:
        """The local hours that start in a window, in seconds since 1970."""
        return np.arange(since + (-self._utc_offset - since) % HOUR, until, HOUR)

    def fixtures(self, dates: Iterable[date]) -> list[Fixture]:
        return list(filter(None, map(self.stadium.fixture, dates))) if self.stadium else []

    def gate_counts(self, first: int, steps: int, step: int) -> np.ndarray:
        """[steps, N, 2] entries and exits."""
        shape = steps, len(self.network)
        counts = np.zeros((*shape, 2), np.int64)
        for day in self._dates(first - LONGEST_TRIP, first + steps * step):
            trips = self.day(day)
            counts[..., 0] += tally(trips.entered, trips.origin, first, step, shape)
            counts[..., 1] += tally(trips.exited, trips.destination, first, step, shape)
        return counts

    @property
    def _utc_offset(self) -> int:
        return int((self.clock.zone.utcoffset(datetime(2020, 1, 1)) or timedelta()).total_seconds())

    def _day(self, when: date) -> Trips:
        day = self.calendar.day(when)
        steps = day_steps(self.clock, day)
        rain = self.weather(steps - (steps + self._utc_offset) % HOUR)[:, FACTORS.index("precipitation_mm")]
        everyday = day_trips(self.city, self.clock, day, self.trips_per_day, rain, self.seed)
        trips, service = (
            Trips.joined([everyday, *(self.stadium.trips(when) if self.stadium else ())]),
            self.clock.service(when),
        )
        opens, closes = (self.clock.epoch(interval) for interval in (service.start, service.stop))
        return trips.where((opens <= trips.entered) & (trips.entered < closes))

    def _epoch(self, when: When) -> int:
        moment = when if isinstance(when, datetime) else self.clock.start(self.clock.whole_day(when).start)
        return int(self.clock.local(moment).timestamp())

    def _date(self, epoch: int) -> date:
        return self.clock.day(self.clock.containing(int(epoch)))

    def _dates(self, since: int, until: int) -> list[date]:
        return list(days(self._date(since), self._date(max(since, until - 1)) + DAY))

    def _entering(self, since: int, until: int) -> Trips:
        whole = map(self.day, self._dates(since, until))
        return Trips.joined([trips.where((since <= trips.entered) & (trips.entered < until)) for trips in whole])

    def _times(self, epochs: np.ndarray) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(epochs.astype("datetime64[s]"), tz="UTC").tz_convert(self.clock.zone)

    def _ids(self, keys: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(keys, self.network.ids)

    def _spans(self, starts: np.ndarray, step: int) -> dict[str, pd.DatetimeIndex]:
        return {"interval_start": self._times(starts), "interval_end": self._times(starts + step)}

    def _stations(self) -> pd.DataFrame:
        rows = [(station.id, station.name, station.lat, station.lon) for station in self.network.stations]
        return pd.DataFrame(rows, columns=["station_id", "name", "lat", "lon"])

    def _links(self) -> pd.DataFrame:
        ids, links = self.network.ids, self.network.links[::2]
        rows = [(ids[link.from_key], ids[link.to_key], link.line, link.minutes, link.capacity) for link in links]
        return pd.DataFrame(rows, columns=["from_station", "to_station", "line", "minutes", "capacity"])

    def _service(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.timetable.headways).rename(columns={"minutes": "headway_minutes"})
        return frame.assign(**{end: [f"{at // 60:02}:{at % 60:02}" for at in frame[end]] for end in ("start", "end")})

    def _calendar(self) -> pd.DataFrame:
        return pd.DataFrame({"date": self.holidays, "kind": DayKind.HOLIDAY.value, "name": "Sim City Day"})

    def _events(self, since: int, until: int) -> pd.DataFrame:
        fixtures = self.fixtures(self._dates(since, until))
        return pd.DataFrame(
            {
                "start": self._times(np.array([fixture.start for fixture in fixtures], int)),
                "end": self._times(np.array([fixture.end for fixture in fixtures], int)),
                "station": self.stadium and self.network.ids[self.stadium.station],
                "kind": "crowd",
                "name": [f"Sim Stadium {fixture.kind.category}" for fixture in fixtures],
                "category": [fixture.kind.category for fixture in fixtures],
                "attendance": [fixture.attendance for fixture in fixtures],
            }
        )

    def _weather(self, since: int, until: int) -> pd.DataFrame:
        hours = self.hours(since, until)
        return pd.DataFrame({"time": self._times(hours), **dict(zip(FACTORS, self.weather(hours).T, strict=True))})

    def _trips(self, since: int, until: int) -> pd.DataFrame:
        trips = self._entering(since, until)
        trips = trips.where(np.argsort(trips.entered, kind="stable"))
        ends = {"origin": self._ids(trips.origin), "destination": self._ids(trips.destination)}
        return pd.DataFrame(ends | {"entry_time": self._times(trips.entered), "exit_time": self._times(trips.exited)})

    def _taps(self, since: int, until: int) -> pd.DataFrame:
        trips = self._entering(since - LONGEST_TRIP, until)
        times = np.concatenate([trips.entered, trips.exited])
        inside = np.flatnonzero((since <= times) & (times < until))
        order = np.sort((times[inside] - since) << 32 | inside) & 0xFFFFFFFF  # far quicker than an argsort
        return pd.DataFrame(
            {
                "card": FIRST_CARD + trips.card.take(order, mode="wrap"),
                "time": self._times(times[order]),
                "station": self._ids(np.concatenate([trips.origin, trips.destination])[order]),
                "direction": pd.Categorical.from_codes((order >= len(trips.card)).astype(np.int8), ["entry", "exit"]),
            }
        )

    def _od(self, edges: np.ndarray, step: int) -> pd.DataFrame:
        trips, stations = self._entering(edges[0], edges[-1]), len(self.network)
        shape = len(edges), stations, stations
        flat = np.ravel_multi_index(((trips.entered - edges[0]) // step, trips.origin, trips.destination), shape)
        cells, counts = np.unique(flat, return_counts=True)
        row, origin, destination = np.unravel_index(cells, shape)
        ends = {"origin": self._ids(origin), "destination": self._ids(destination)}
        return pd.DataFrame({**self._spans(edges[row], step), **ends, "trips": counts})

    def _counts(self, edges: np.ndarray, step: int) -> pd.DataFrame:
        entries, exits = self.gate_counts(edges[0], len(edges) - 1, step).reshape(-1, 2).T
        row, key = np.divmod(np.arange(len(entries)), len(self.network))
        return pd.DataFrame(
            {**self._spans(edges[row], step), "station": self._ids(key), "entries": entries, "exits": exits}
        )

    def _sections(self, edges: np.ndarray, step: int) -> pd.DataFrame:
        """Follow every passenger back along their route, counting them as their train leaves each station."""
        trips, sections = self._entering(edges[0] - LONGEST_TRIP, edges[-1]), np.array(self.city.routes[0].sections)
        loads = np.zeros((len(edges) - 1, len(sections)), np.int64)
        for taste, routes in enumerate(self.city.routes):
            _, origin, node, _, _, boarded, _ = trips.where(trips.taste == taste)
            while len(node):
                before, section = routes.before[origin, node], routes.section[origin, node]
                left = boarded + (60 * routes.minutes[origin, before]).astype(np.int64)
                loads += tally(left[section >= 0], section[section >= 0], edges[0], step, loads.shape)
                origin, node, boarded = (column[before != origin] for column in (origin, before, boarded))
        row, section = np.divmod(np.arange(loads.size), len(sections))
        ends = {"from_station": self._ids(sections[section, 0]), "to_station": self._ids(sections[section, 1])}
        return pd.DataFrame({**self._spans(edges[row], step), **ends, "passengers": loads.ravel()})
