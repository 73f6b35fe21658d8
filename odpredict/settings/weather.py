"""Where weather and air quality come from."""

from typing import Literal

from odpredict.settings.base import Section


class WeatherSettings(Section):
    provider: Literal["open-meteo", "none"] = "open-meteo"
