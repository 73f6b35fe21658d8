"""Asking Open-Meteo for some days, and reading its reply."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, timedelta
from http import HTTPStatus
from typing import Any
from urllib.parse import quote_plus, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from odpredict.domain.clock import DAY
from odpredict.errors import OdpredictError
from odpredict.settings.weather import KEY_VARIABLE, WeatherSettings
from odpredict.store.weather import Source

HOUR = timedelta(hours=1)
# Open-Meteo's name for each of our measures.
VARIABLES = {
    Source.WEATHER: {"temperature_c": "temperature_2m", "precipitation_mm": "precipitation"},
    Source.AIR: {
        "aqi": "us_aqi",
        "pm25": "pm2_5",
        "pm10": "pm10",
        "so2": "sulphur_dioxide",
        "no2": "nitrogen_dioxide",
        "o3": "ozone",
        "co": "carbon_monoxide",
    },
}
TO_METRIC: dict[str, Callable[[float], float]] = {"°F": lambda f: (f - 32) / 1.8, "inch": lambda inches: 25.4 * inches}
BACKOFF_SECONDS = 2.0
LONGEST_WAIT_SECONDS = 60  # whatever Retry-After asks for: the next run is an hour away

Hours = dict[datetime, dict[str, float]]


class WeatherUnavailable(OdpredictError):
    pass


class NotInPlan(WeatherUnavailable):
    """The key is valid, but its plan leaves this endpoint out."""


class OpenMeteo:
    def __init__(self, settings: WeatherSettings, point: tuple[float, float]) -> None:
        self._settings, self._point = settings, point
        self.calls = 0
        # urllib3 logs whole addresses, and warns with them on every retry.
        for name in ("connection", "connectionpool", "poolmanager", "util.retry"):
            logging.getLogger(f"urllib3.{name}").addFilter(_hide_key)

    def hours(self, url: str, source: Source, first: date, last: date) -> Hours:
        """The known measures of one source for each hour of some UTC days, both ends included."""
        query = {
            "latitude": f"{self._point[0]:.3f}",
            "longitude": f"{self._point[1]:.3f}",
            "hourly": ",".join(VARIABLES[source].values()),
            "start_date": str(first),
            "end_date": str(last + DAY if source == Source.WEATHER else last),  # rain is stamped at its hour's end
            "timezone": "GMT",
            "timeformat": "unixtime",
        }
        if key := _key():
            url, query = paid_address(url), query | {"apikey": key}
        self.calls += 1
        failure = WeatherUnavailable
        try:
            hours = read_reply(self._get(url, query), VARIABLES[source])
        except requests.Timeout:
            problem = "did not answer in time"
        except requests.HTTPError as error:
            problem = f"answered {error.response.status_code} {_reason(error.response)}"
            failure = NotInPlan if key and error.response.status_code == HTTPStatus.FORBIDDEN else failure
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            problem = "sent something other than hourly values"
        except requests.RequestException:
            problem = "could not be reached, or did not answer in time"
        else:
            return {hour: values for hour, values in hours.items() if first <= hour.date() <= last}
        # Raised out here, so that it has no link to an exception that quotes the address with the key.
        raise failure(f"{urlsplit(url).netloc}{urlsplit(url).path} {problem}")

    def _get(self, url: str, query: dict[str, str]) -> Any:
        retry = Retry(
            total=self._settings.retries,
            backoff_factor=BACKOFF_SECONDS,
            status_forcelist=[429, *range(500, 600)],
            retry_after_max=LONGEST_WAIT_SECONDS,
            raise_on_status=False,
        )
        with requests.Session() as session:
            session.mount(f"{urlsplit(url).scheme}://", HTTPAdapter(max_retries=retry))
            response = session.get(url, params=query, timeout=self._settings.timeout_seconds)
        response.raise_for_status()
        return response.json()


def paid_address(url: str) -> str:
    return re.sub(r"^https://(?!customer-)(?=[\w-]+\.open-meteo\.com/)", "https://customer-", url)


def read_reply(reply: Mapping[str, Any], variables: Mapping[str, str]) -> Hours:
    """Open-Meteo stamps rain with the end of its hour, and we with the start. Nulls are left out."""
    offset = timedelta(seconds=reply["utc_offset_seconds"])  # one for the whole reply, even across a clock change
    times = [
        (datetime.fromisoformat(time) - offset).replace(tzinfo=UTC)
        if isinstance(time, str)
        else datetime.fromtimestamp(time, UTC)
        for time in reply["hourly"]["time"]
    ]
    hours: Hours = defaultdict(dict)
    for measure, variable in variables.items():
        to_metric = TO_METRIC.get(reply.get("hourly_units", {}).get(variable), float)
        for time, value in zip(times, reply["hourly"].get(variable, [None] * len(times)), strict=True):
            if value is not None:
                hours[time - HOUR if measure == "precipitation_mm" else time][measure] = round(to_metric(value), 2)
    return dict(hours)


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def _without_key(text: str) -> str:
    return text.replace(quote_plus(key), "***").replace(key, "***") if (key := _key()) else text


def _reason(response: requests.Response) -> str:
    try:
        reason = str(response.json()["reason"])
    except (ValueError, LookupError, TypeError):
        reason = response.reason
    return " ".join(_without_key(reason).split())[:200].rstrip(".")


def _hide_key(record: logging.LogRecord) -> bool:
    if _key():
        record.msg, record.args, record.exc_info = _without_key(record.getMessage()), None, None
    return True
