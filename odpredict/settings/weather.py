"""Where weather and air quality come from."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from odpredict.settings.base import Section

KEY_VARIABLE = "ODPREDICT_OPEN_METEO_KEY"


def _plain_address(url: str) -> str:
    if not url.startswith(("http://", "https://")) or "?" in url or "@" in url:
        raise ValueError(f"give an http or https address with no query or password. A key goes into {KEY_VARIABLE}")
    return url


Address = Annotated[str, AfterValidator(_plain_address)]


class WeatherSettings(Section):
    provider: Literal["open-meteo", "none"] = "open-meteo"
    lat: float | None = Field(default=None, ge=-90, le=90)  # default: the middle of the stations
    lon: float | None = Field(default=None, ge=-180, le=180)
    forecast_url: Address = "https://api.open-meteo.com/v1/forecast"
    archive_url: Address = "https://archive-api.open-meteo.com/v1/archive"
    air_quality_url: Address = "https://air-quality-api.open-meteo.com/v1/air-quality"
    timeout_seconds: float = Field(default=30, gt=0, le=300)
    retries: int = Field(default=3, ge=0, le=6)

    @model_validator(mode="after")
    def _whole_point(self) -> Self:
        if (self.lat is None) != (self.lon is None):
            raise ValueError("lat and lon go together. Set both or neither")
        return self
