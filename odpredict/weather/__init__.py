"""Hourly weather and air quality from Open-Meteo."""

from odpredict.weather.fetching import WeatherReport, fetch_weather
from odpredict.weather.open_meteo import WeatherUnavailable

__all__ = ["WeatherReport", "WeatherUnavailable", "fetch_weather"]
