"""Hourly weather and air quality from Open-Meteo."""

from odpredict.ingest.weather.fetching import WeatherReport, fetch_weather
from odpredict.ingest.weather.open_meteo import WeatherUnavailable

__all__ = ["WeatherReport", "WeatherUnavailable", "fetch_weather"]
