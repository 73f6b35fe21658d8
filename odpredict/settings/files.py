"""How an agency's files look, and how they are loaded."""

import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from odpredict.settings.base import Section, TimeOfDay, nearest
from odpredict.settings.locations import Location
from odpredict.settings.network import NetworkSettings

MEASURES = ("temperature_c", "precipitation_mm", "aqi", "pm25", "pm10", "so2", "no2", "o3", "co")
_TIME_PARTS = ("date", "time", "hour")
_PERIOD = ("interval_start", "interval_end", "device", *_TIME_PARTS)
_EVENT_DETAILS = ("name", "attendance", "category", "known_at", "line", "factor")
_STATION_DETAILS = ("aliases", "opened_on", "closed_on", "like_station", "daily_entries")
COLUMNS = {
    "stations": ("station_id", "name", "lat", "lon", *_STATION_DETAILS),
    "links": ("from_station", "to_station", "line", "minutes", "capacity", "one_way", "walk"),
    "gtfs": (),
    "service": ("line", "start", "end", "headway_minutes", "days", "train_capacity"),
    "taps": ("card", "station", "direction", "passengers", "record_id", *_TIME_PARTS),
    "trips": ("origin", "destination", "entry_time", "exit_time", "exit_date", "passengers", "record_id", *_TIME_PARTS),
    "od": ("origin", "destination", "trips", *_PERIOD),
    "counts": ("station", "entries", "exits", "direction", "count", *_PERIOD),
    "weather": (*MEASURES, *_TIME_PARTS),
    "calendar": ("date", "kind", "name", "service_end"),
    "events": ("start", "end", "station", "kind", "to_station", *_EVENT_DETAILS, *_TIME_PARTS),
}
_KEYS_OF_SOME_KINDS = {
    "entry": ("taps", "counts"),
    "exit": ("taps", "counts"),
    "shared_cards": ("taps",),
    "interval_minutes": ("counts", "od"),
    "wide": ("counts", "od"),
    "absent": ("counts", "od"),
    "cumulative": ("counts",),
    "binned_by": ("od",),
    "units": ("weather",),
    "route_types": ("gtfs",),
}
_IN_SEVERAL_COLUMNS = ("date", "time", "device", "record_id")
SECONDS_AFTER_MIDNIGHT = {"minutes": 60, "seconds": 1}  # the values of `time_format` that are not strptime's
UNIX_TIME = "%s"
FILE_AS_DEVICE = "{file}"  # as the constant `device`, it stands for the file's name

# Each unit's factor to ours, and what is then added. A gas in ppb goes by its molar mass, at 25 °C.
_BY_MASS = {"ug/m3": (1.0, 0.0), "mg/m3": (1000.0, 0.0)}
UNITS = {
    "temperature_c": {"C": (1.0, 0.0), "F": (5 / 9, -160 / 9), "K": (1.0, -273.15), "0.1C": (0.1, 0.0)},
    "precipitation_mm": {
        unit: (mm, 0.0) for unit, mm in {"mm": 1, "in": 25.4, "cm": 10, "m": 1e3, "0.1mm": 0.1}.items()
    },
    "pm25": _BY_MASS,
    "pm10": _BY_MASS,
    **{
        gas: _BY_MASS | {"ppb": (grams / 24.45, 0.0), "ppm": (1000 * grams / 24.45, 0.0)}
        for gas, grams in {"so2": 64.07, "no2": 46.01, "o3": 48.0, "co": 28.01}.items()
    },
}


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _as_text(given: Any) -> Any:
    return str(given) if isinstance(given, int | float) else given


Text = Annotated[str, BeforeValidator(_as_text)]
Values = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class Layout(Section):
    match: str = "*"
    encoding: str = "utf-8"
    separator: str | None = Field(default=None, pattern=r"^[\t -!#-~]$")
    sheet: str | int | None = None
    header: tuple[str, ...] | None = None
    wide: Literal["hours", "days"] | None = None
    columns: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)
    constants: dict[str, Text] = Field(default_factory=dict)
    keep: dict[str, Values] = Field(default_factory=dict)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_format: str | None = None
    day_starts: TimeOfDay | None = None
    missing: Values = ()
    units: dict[str, str] = Field(default_factory=dict)
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None
    entry: Values = ("entry",)
    exit: Values = ("exit",)
    shared_cards: Values = ()
    interval_minutes: int | None = Field(default=None, ge=1, le=1440)
    cumulative: bool | None = None  # None: refuse a file that looks so
    absent: Literal["zero", "missing"] | None = None
    binned_by: Literal["entry", "exit"] = "entry"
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

    @field_validator("time_format")
    @classmethod
    def _known_codes(cls, codes: str | None) -> str | None:
        if codes and codes not in (*SECONDS_AFTER_MIDNIGHT, UNIX_TIME):
            try:
                is_valid = "%" in codes and datetime.strptime(datetime.now(UTC).strftime(codes), codes)
            except (ValueError, re.error):
                is_valid = False
            if not is_valid:
                raise ValueError(f'"{codes}" is neither "minutes" nor made of strptime\'s codes. Write it like "%H%M"')
        return codes

    @field_validator("units")
    @classmethod
    def _known_units(cls, units: dict[str, str]) -> dict[str, str]:
        for measure, unit in units.items():
            if measure not in UNITS:
                raise ValueError(f'unknown key "{measure}". The nearest valid one is "{nearest(measure, UNITS)}"')
            if unit not in UNITS[measure]:
                raise ValueError(f'"{unit}" is not a unit of {measure}. Use one of {", ".join(UNITS[measure])}')
        return units

    @model_validator(mode="after")
    def _columns_are_named_once(self) -> Self:
        for name, titles in self.columns.items():
            if name in self.constants:
                raise ValueError(f'"{name}" is under both columns and constants. Take it out of one')
            if not isinstance(titles, str) and len(titles) != 1 and not (titles and name in _IN_SEVERAL_COLUMNS):
                raise ValueError(f'"{name}" takes one column. Only {", ".join(_IN_SEVERAL_COLUMNS)} take several')
        return self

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
    service: Layouts = ()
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
            for key in ("columns", "constants"):
                for column in getattr(layout, key).keys() - set(COLUMNS[kind]):
                    hint = nearest(column, COLUMNS[kind])
                    raise ValueError(f'unknown key "{column}" in {key}. The nearest valid one is "{hint}"')
            for key, kinds in _KEYS_OF_SOME_KINDS.items():
                if kind not in kinds and getattr(layout, key) != getattr(Layout(), key):
                    raise ValueError(f'"{key}" is only for {" and ".join(kinds)} files. Take it out')
            if kind == "od" and layout.absent == "missing":
                raise ValueError('a pair that an od file leaves out is always zero. Take "absent" out')
        return layouts

    def layouts(self, kind: str, file_name: str) -> tuple[Layout, ...]:
        """Those that match the file's name, else the default one. Only a workbook uses more than the first."""
        matching = (each for each in getattr(self, kind) if fnmatchcase(file_name.lower(), each.match.lower()))
        return tuple(matching) or (Layout(),)

    def layout(self, kind: str, file_name: str) -> Layout:
        return self.layouts(kind, file_name)[0]


class IngestSettings(Section):
    inbox: Location = "inbox"
    settle_seconds: float = Field(default=2, ge=0, le=3600)
    max_rejected_share: float = Field(default=0.1, ge=0, le=1)
    max_trip_minutes: int = Field(default=240, ge=1, le=1440)
    card_days: int = Field(default=35, ge=0, le=3650)
