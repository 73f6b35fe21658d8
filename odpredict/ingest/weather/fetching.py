"""The hourly job: fetch what is missing, and keep what is new."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from statistics import median

from odpredict.domain.clock import DAY, days
from odpredict.ingest.weather.open_meteo import HOUR, VARIABLES, Hours, NotInPlan, OpenMeteo, WeatherUnavailable
from odpredict.settings.weather import WeatherSettings
from odpredict.site import Site
from odpredict.store import weather as store
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.weather import Source, WeatherRow

AHEAD = 3 * DAY
RECENT = 14 * DAY  # the archive lags by days, so these come from the forecast endpoint
FORECASTS_KEPT = 90 * DAY  # how far back the forecast endpoint answers
DAYS_A_CALL = 366
RECORD_BEGINS = {Source.WEATHER: date(1940, 1, 1), Source.AIR: date(2022, 8, 1)}
# Hours that an issue can soon reach follow every change of the forecast. Later ones are renewed twice a day.
NEAR, RENEWED_AFTER = 3 * HOUR, 12 * HOUR


@dataclass
class WeatherReport:
    observed_hours: int = 0
    forecast_hours: int = 0
    calls: int = 0
    skipped: str | None = None  # why nothing was asked for
    days_out_of_reach: int = 0  # those that only the archive has, where the key's plan leaves it out

    def __str__(self) -> str:
        stored = f"{self.observed_hours} observed and {self.forecast_hours} forecast hours stored"
        lacking = (
            f"The key's plan has no archive, so the first {self.days_out_of_reach} days lack temperature and rain, "
            "unless a weather file gives them. "
        ) * bool(self.days_out_of_reach)
        credit = "Weather data by Open-Meteo.com (CC BY 4.0)."
        return self.skipped or f"{stored}, from {self.calls} calls. {lacking}{credit}"


def fetch_weather(site: Site, now: datetime | None = None) -> WeatherReport:
    """Stores what it can get. If a call failed it then raises WeatherUnavailable, and the next run tries again."""
    settings = site.settings.weather
    if settings.provider == "none":
        return WeatherReport(skipped='Weather comes from files only. To fetch it, set provider = "open-meteo".')
    with site.database.exclusively("weather"), site.database.connection() as connection:
        if not (point := _point(connection, settings)):
            return WeatherReport(skipped="No station has coordinates. Load some, or set lat and lon under [weather].")
        run = _Run(site, connection, OpenMeteo(settings, point), now)
        run.recent_days()
        run.earlier_days()
    if run.problems:
        raise WeatherUnavailable(
            f"Weather is incomplete: {'; '.join(dict.fromkeys(run.problems.values()))}. Forecasts go on without it, "
            "and the next run fills the gap. If it lasts, check the connection and the [weather] settings."
        )
    return WeatherReport(len(run.observed), len(run.forecast), run.service.calls, None, run.days_out_of_reach)


class _Run:
    def __init__(self, site: Site, connection: Connection, service: OpenMeteo, now: datetime | None) -> None:
        self.site, self.connection, self.service, self._fixed_now = site, connection, service, now
        self.started = self.now()
        self.today = self.started.date()
        self.problems: dict[str, str] = {}  # by address
        self.observed: set[datetime] = set()
        self.forecast: set[datetime] = set()
        self.days_out_of_reach = 0
        first = min(store.first_ridership(connection) or self.started, self.started).astimezone(UTC).date() - DAY
        self.wanted = {
            source: sorted(set(days(max(first, begins), self.today + DAY)) - store.settled_days(connection, source))
            for source, begins in RECORD_BEGINS.items()
        }

    def now(self) -> datetime:
        return (self._fixed_now or self.site.clock.now()).astimezone(UTC)

    def recent_days(self) -> None:
        """Both sources go into the same rows, which halves their number."""
        settings, hours = self.site.settings.weather, defaultdict[datetime, dict[str, float]](dict)
        complete = {}
        for source, url in ((Source.WEATHER, settings.forecast_url), (Source.AIR, settings.air_quality_url)):
            wanted = [day for day in self.wanted[source] if day >= self.today - RECENT]
            with self._trying(url):
                reply = self.service.hours(url, source, min(wanted, default=self.today), self.today + AHEAD)
                for hour, values in reply.items():
                    hours[hour] |= values
                whole = [hour.date() for hour, values in reply.items() if len(values) == len(VARIABLES[source])]
                complete[source] = [day for day in wanted if day < self.today and whole.count(day) == 24]
        self._keep(hours, complete)

    def earlier_days(self) -> None:
        """Newest first. What the archive lacks for these days it will always lack, so each is asked for once."""
        settings = self.site.settings.weather
        wanted = {source: [day for day in self.wanted[source] if day < self.today - RECENT] for source in Source}
        with self._trying(settings.archive_url):
            try:
                self._fetch_days(settings.archive_url, Source.WEATHER, wanted[Source.WEATHER])
            except NotInPlan:  # the Standard plan; the days before these stay wanted, for a better key
                kept = [day for day in wanted[Source.WEATHER] if day >= self.today - FORECASTS_KEPT]
                self.days_out_of_reach = len(wanted[Source.WEATHER]) - len(kept)
                self._fetch_days(settings.forecast_url, Source.WEATHER, kept)
        with self._trying(settings.air_quality_url):
            self._fetch_days(settings.air_quality_url, Source.AIR, wanted[Source.AIR])

    def _fetch_days(self, url: str, source: Source, wanted: list[date]) -> None:
        while wanted and url not in self.problems:
            batch = [day for day in wanted if (wanted[-1] - day).days < DAYS_A_CALL]
            wanted = wanted[: -len(batch)]
            self._keep(self.service.hours(url, source, batch[0], batch[-1]), {source: batch})

    @contextmanager
    def _trying(self, url: str) -> Iterator[None]:
        try:
            yield
        except WeatherUnavailable as error:
            self.problems[url] = str(error)

    def _keep(self, hours: Hours, settled: dict[Source, list[date]]) -> None:
        clock, now = self.site.clock, self.now()
        near = now + NEAR + timedelta(seconds=clock.horizons * clock.seconds)
        with self.connection.transaction():
            stored, rows = store.fetched_rows(self.connection, list(hours)), []
            for hour, values in hours.items():
                if hour + HOUR <= self.started:
                    rows.append(_observation(hour, values, stored[hour], now))
                else:
                    rows.append(_forecast(hour, values, stored[hour], now, is_near=hour <= near))
            rows = [row for row in rows if row.values]
            store.add_rows(self.connection, rows)
            for source, dates in settled.items():
                store.settle_days(self.connection, source, dates)
        for row in rows:
            (self.forecast if row.is_forecast else self.observed).add(row.time)


def _observation(hour: datetime, values: dict[str, float], stored: list[WeatherRow], now: datetime) -> WeatherRow:
    """The measures that were not observed yet.

    If the hour had been forecast, issues until now used that forecast, and so must their backfills. An hour that
    nobody was watching counts as known from its end, like that of a file, so that models can be trained on the past.
    """
    seen = {measure for row in stored if not row.is_forecast for measure in row.values}
    known_at = now if any(row.is_forecast for row in stored) else hour + HOUR
    return WeatherRow(hour, known_at, False, {measure: values[measure] for measure in values.keys() - seen})


def _forecast(
    hour: datetime, values: dict[str, float], stored: list[WeatherRow], now: datetime, *, is_near: bool
) -> WeatherRow:
    """The measures that are new, or changed and due."""
    newest = {measure: (value, row.known_at) for row in stored for measure, value in row.values.items()}
    due = {
        measure: value
        for measure, value in values.items()
        if measure not in newest
        or (value != newest[measure][0] and (is_near or now - newest[measure][1] >= RENEWED_AFTER))
    }
    return WeatherRow(hour, now, True, due)


def _point(connection: Connection, settings: WeatherSettings) -> tuple[float, float] | None:
    if settings.lat is not None and settings.lon is not None:
        return settings.lat, settings.lon
    stations = read_network(connection).stations
    points = [(s.lat, s.lon) for s in stations if s.listed and s.lat is not None and s.lon is not None]
    return (median(lat for lat, _ in points), median(lon for _, lon in points)) if points else None
