"""Three long public sets with events and holidays, as hourly tables."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.datasets import DATA

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
DAY_TURNS, ISSUED = 4 * HOUR, 5 * HOUR  # after midnight
AROUND_EVENT = 3 * HOUR
RETRAIN_EVERY = 28


class Lead(StrEnum):
    TOMORROW = "tomorrow"  # a day as it was forecast at 05:00 on the day before
    NEXT_HOUR = "next hour"


@dataclass(frozen=True)
class City:
    """Tables have a row for each local hour, and a column for each measure and station."""

    name: str
    timezone: str
    country: str
    service: tuple[int, int]
    span: tuple[str, str]  # of the scored days, without the end
    holidays: tuple[str, ...] = ()  # scored apart, with the workdays that they empty

    @property
    def days(self) -> pd.DatetimeIndex:
        return pd.date_range(*self.span, inclusive="left")

    @property
    def trainings(self) -> pd.DatetimeIndex:
        return self.days[::RETRAIN_EVERY] - DAY + ISSUED

    @cached_property
    def counts(self) -> pd.DataFrame:
        """NaN where there is no count, and outside the hours of service."""
        rows = pd.read_parquet(DATA / self.name / "counts.parquet").astype({"station": str})
        measures = [name for name in ("entries", "exits") if name in rows]
        table = rows.groupby([rows.interval_start.dt.floor("h"), "station"])[measures].sum().unstack().astype(float)
        opens, closes = self.service
        table = table[(table.index.hour - opens) % 24 < ((closes - opens) % 24 or 24)]
        return table.reindex(pd.date_range(table.index[0].normalize() + DAY_TURNS, table.index[-1] + DAY, freq="h"))

    @cached_property
    def events(self) -> pd.DataFrame:
        events = pd.read_csv(DATA / self.name / "events.csv", parse_dates=["start", "end"], dtype={"station": str})
        return events.reindex(columns=["start", "end", "station", "category", "attendance"])

    @cached_property
    def service_day(self) -> pd.DatetimeIndex:
        return (self.counts.index - DAY_TURNS).normalize()

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """The scored cells, and those of them around events and on holidays."""
        hours, stations = self.counts.index, self.counts.columns.get_level_values("station")
        scored = self.counts.notna().to_numpy() & self.service_day.isin(self.days)[:, None]
        near = np.zeros_like(scored)
        for event in self.events.itertuples():
            during = (hours >= event.start - AROUND_EVENT) & (hours < event.end + AROUND_EVENT)
            near[np.ix_(during, stations == event.station)] = True
        on_holiday = self.service_day.isin(pd.to_datetime(self.holidays))[:, None]
        found = {"all": scored, "events": scored & near, "holidays": scored & on_holiday}
        return {name: cells for name, cells in found.items() if cells.any()}


HOLY_WEEK = tuple(f"2016-03-{day}" for day in range(21, 27))
CITIES = {
    city.name: city
    for city in (
        City("newyork", "America/New_York", "US", (4, 4), ("2024-07-29", "2024-09-23")),
        City("seoul", "Asia/Seoul", "KR", (5, 1), ("2023-04-17", "2023-05-01")),
        City("bogota", "America/Bogota", "CO", (4, 23), ("2016-02-29", "2016-03-28"), HOLY_WEEK),
    )
}
