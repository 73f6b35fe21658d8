"""How an agency's files look, and how they are loaded."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from odpredict.settings.base import Section, nearest
from odpredict.settings.locations import Location
from odpredict.settings.network import NetworkSettings

MEASURES = ("temperature_c", "precipitation_mm", "aqi", "pm25", "pm10", "so2", "no2", "o3", "co")
_TIME_PARTS = ("date", "time", "hour")
COLUMNS = {
    "stations": ("station_id", "name", "lat", "lon", "aliases", "opened_on", "closed_on", "like_station"),
    "links": ("from_station", "to_station", "line", "minutes", "capacity", "one_way"),
    "gtfs": (),
    "taps": ("card", "station", "direction", "passengers", *_TIME_PARTS),
    "trips": ("origin", "destination", "entry_time", "exit_time", "exit_date", "passengers", "record_id", *_TIME_PARTS),
    "od": ("interval_start", "interval_end", "origin", "destination", "trips", "device", *_TIME_PARTS),
    "counts": ("interval_start", "interval_end", "station", "entries", "exits", "device", *_TIME_PARTS),
    "weather": (*MEASURES, *_TIME_PARTS),
    "calendar": ("date", "kind", "name"),
    "events": ("start", "end", "station", "kind", "to_station", "name", "attendance", *_TIME_PARTS),
}
_KEYS_OF_SOME_KINDS = {
    "entry": ("taps",),
    "exit": ("taps",),
    "shared_cards": ("taps",),
    "interval_minutes": ("counts", "od"),
    "route_types": ("gtfs",),
}


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _as_texts(given: Any) -> Any:
    return [str(value) if isinstance(value, int | float) else value for value in _as_list(given)]


Values = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class Layout(Section):
    match: str = "*"
    encoding: str = "utf-8"
    separator: str | None = Field(default=None, pattern=r"^[\t -!#-~]$")
    sheet: str | int | None = None
    header: tuple[str, ...] | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    keep: dict[str, Values] = Field(default_factory=dict)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None
    entry: Values = ("entry",)
    exit: Values = ("exit",)
    shared_cards: Values = ()
    interval_minutes: int | None = Field(default=None, ge=1, le=1440)
    route_types: Annotated[tuple[int, ...], BeforeValidator(_as_list)] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            from encodings.aliases import aliases

            hint = nearest(encoding.lower(), aliases.values())
            raise ValueError(f'"{encoding}" is not an encoding. The nearest valid one is "{hint}"') from None
        return encoding

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        return zone and NetworkSettings._known_zone(zone)

    @model_validator(mode="after")
    def _directions_differ(self) -> Self:
        if both := set(self.entry) & set(self.exit):
            raise ValueError(f'"{min(both)}" is listed under both entry and exit. Take it out of one')
        return self


Layouts = Annotated[tuple[Layout, ...], BeforeValidator(_as_list)]


class FileSettings(Section):
    stations: Layouts = ()
    links: Layouts = ()
    gtfs: Layouts = ()
    taps: Layouts = ()
    trips: Layouts = ()
    od: Layouts = ()
    counts: Layouts = ()
    weather: Layouts = ()
    calendar: Layouts = ()
    events: Layouts = ()

    @field_validator("*")
    @classmethod
    def _fit_their_kind(cls, layouts: tuple[Layout, ...], info: ValidationInfo) -> tuple[Layout, ...]:
        kind = str(info.field_name)
        for layout in layouts:
            for column in layout.columns.keys() - set(COLUMNS[kind]):
                hint = nearest(column, COLUMNS[kind])
                raise ValueError(f'unknown key "{column}" in columns. The nearest valid one is "{hint}"')
            for key, kinds in _KEYS_OF_SOME_KINDS.items():
                if kind not in kinds and getattr(layout, key) != Layout.model_fields[key].default:
                    raise ValueError(f'"{key}" is only for {" and ".join(kinds)} files. Take it out')
        return layouts

    def layout(self, kind: str, file_name: str) -> Layout:
        """The first layout that matches the file's name, else the default one."""
        matching = (each for each in getattr(self, kind) if fnmatchcase(file_name.lower(), each.match.lower()))
        return next(matching, Layout())


class IngestSettings(Section):
    inbox: Location = "inbox"
    settle_seconds: float = Field(default=2, ge=0, le=3600)
    max_rejected_share: float = Field(default=0.1, ge=0, le=1)
    max_trip_minutes: int = Field(default=240, ge=1, le=1440)
    card_days: int = Field(default=35, ge=0, le=3650)
