"""The sections that say where and when a network runs, and when its data becomes known."""

from datetime import date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import Field, field_validator, model_validator

from odpredict.domain.feeds import FeedName
from odpredict.settings.base import Section, TimeOfDay, nearest

INTERVALS = (5, 10, 15, 20, 30, 60)


class NetworkSettings(Section):
    timezone: str
    name: str = Field(default="site", min_length=1, pattern=r"^[^/%&<>]+$")  # Prefect refuses these in names
    interval_minutes: int = 15
    service_start: TimeOfDay = time(3)
    service_end: TimeOfDay = time(3)
    country: str | None = None
    region: str | None = None
    holidays: tuple[str, ...] | None = Field(default=None, min_length=1)  # categories of the holidays package
    simulated: bool = False

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            hint = nearest(zone, available_timezones())
            raise ValueError(f'"{zone}" is not a time zone. The nearest valid one is "{hint}"') from None
        return zone

    @field_validator("interval_minutes")
    @classmethod
    def _known_interval(cls, minutes: int) -> int:
        if minutes not in INTERVALS:
            hint = min(INTERVALS, key=lambda valid: abs(valid - minutes))
            raise ValueError(f"{minutes} is not one of {INTERVALS}. The nearest valid one is {hint}")
        return minutes

    @model_validator(mode="after")
    def _service_fits_intervals(self) -> Self:
        for key, moment in (("service_start", self.service_start), ("service_end", self.service_end)):
            if over := moment.minute % self.interval_minutes:
                hint = datetime.combine(date.min, moment) - timedelta(minutes=over)
                raise ValueError(
                    f'{key} "{moment:%H:%M}" is not a boundary of {self.interval_minutes}-minute intervals. '
                    f'The nearest valid one is "{hint:%H:%M}"'
                )
        return self

    @model_validator(mode="after")
    def _known_country(self) -> Self:
        if self.country is None:
            if self.region or self.holidays:
                raise ValueError(f"{'region' if self.region else 'holidays'} needs a country. Set country too")
            return self
        from holidays import country_holidays, list_supported_countries

        try:
            categories = country_holidays(self.country, subdiv=self.region).supported_categories
        except NotImplementedError:
            regions = list_supported_countries()
            known = self.country in regions
            key, given = ("region", self.region or "") if known else ("country", self.country)
            hint = nearest(given.upper(), regions[self.country] if known else regions)
            raise ValueError(f'{key} "{given}" has no holiday list. The nearest valid one is "{hint}"') from None
        if unknown := set(self.holidays or ()) - set(categories):
            raise ValueError(f'{self.country} has no holidays "{min(unknown)}". Choose from {", ".join(categories)}')
        return self


class ForecastSettings(Section):
    horizons: int = Field(default=4, ge=1, le=48)
    history_days: int = Field(default=56, ge=14, le=730)


class FeedSettings(Section):
    cards_ready: TimeOfDay = time(4)
    cards_delay_minutes: int | None = Field(default=None, ge=0, le=10_080)
    counts_delay_minutes: int | None = Field(default=None, ge=0, le=10_080)

    def delay_minutes(self, feed: FeedName) -> int | None:
        """None for a nightly feed."""
        return self.counts_delay_minutes if feed == "gates" else self.cards_delay_minutes
