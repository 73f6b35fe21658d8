import json
import logging
import threading
import traceback
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from odpredict.errors import SettingsError
from odpredict.ingest import load_file
from odpredict.ingest.weather import WeatherUnavailable, fetch_weather, open_meteo
from odpredict.jobs.forecast import issue_forecast
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
NOW = datetime(2024, 3, 20, 10, 5, tzinfo=UTC)
TEN = NOW.replace(minute=0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        asked = dict(parse_qsl(address.query))
        server.asked.append((address.path, asked))
        status, reply = server.fault(address.path, asked) or (200, self.hourly(asked))
        if status is None:
            return
        self.send_response(status)
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def hourly(self, asked):
        first, last = (datetime.fromisoformat(f"{asked[end]}T00:00Z") for end in ("start_date", "end_date"))
        times = [first + step * HOUR for step in range((last + DAY - first) // HOUR)]
        values = {name: [self.server.value(name, time) for time in times] for name in asked["hourly"].split(",")}
        return {"utc_offset_seconds": 0, "hourly": {"time": [int(time.timestamp()) for time in times], **values}}

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A local Open-Meteo. Tests set `value(variable, time)`, and `fault(path, query)` for another answer."""
    monkeypatch.setattr(open_meteo, "BACKOFF_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as local:
        local.asked, local.value, local.fault = [], lambda name, time: 1.0, lambda path, asked: None
        threading.Thread(target=local.serve_forever, args=[0.01]).start()
        yield local
        local.shutdown()


@pytest.fixture
def weather_site(make_site, server):
    def make(weather="lat = 1\nlon = 2", timezone="UTC", ridership=()):
        urls = (f'{name}_url = "http://127.0.0.1:{server.server_port}/{name}"' for name in ENDPOINTS)
        site = make_site("\n".join(["interval_minutes = 60", "[weather]", *urls, weather]), timezone)
        for kind in ("stations", "counts") if ridership else ():
            load_file(site, kind, Simulator(site.settings, 3).write(kind, site.folder / f"{kind}.csv", *ridership))
        return site

    return make


ENDPOINTS = ("forecast", "archive", "air_quality")


def temperature_seen(site, issued_at, hour):
    issue = site.clock.interval(issued_at)
    with site.database.transaction(read_only=True) as connection:
        snapshot = Snapshot.of(read_history(connection, site.settings, range(issue, issue + 1)), issue)
    return snapshot.weather(snapshot.timeline.position([site.clock.interval(hour)]))[0, 0]


def test_rain_belongs_to_the_hour_in_which_it_fell(weather_site, server, query):
    site = weather_site()
    server.value = lambda name, time: 4.0 if time in (TEN, TEN.replace(hour=0)) else 0.0
    fetch_weather(site, NOW)
    assert query(site, "select time, is_forecast from weather where precipitation_mm > 0 order by 1") == [
        (TEN - 11 * HOUR, False),
        (TEN - HOUR, False),
    ]
    assert query(site, "select temperature_c, aqi, is_forecast from weather where time = %s", TEN) == [(4, 4, True)]


def test_the_day_when_clocks_go_back_has_twenty_five_hours_each_stored_once(weather_site, server, query):
    site = weather_site(timezone="Europe/London")
    server.value = lambda name, time: time.hour
    for day in (27, 28):
        fetch_weather(site, datetime(2024, 10, day, 6, tzinfo=UTC))
    rows = query(site, "select extract(hour from time), temperature_c from weather where time::date = '2024-10-27'")
    assert len(rows) == 25 and sorted(row for row in rows if row[0] == 1) == [(1, 0), (1, 1)]


def test_a_backfill_sees_the_forecast_of_its_moment_and_nothing_later(weather_site, server, query):
    site, noon = weather_site(ridership=(date(2024, 3, 1), date(2024, 3, 3))), TEN + 2 * HOUR
    for hours_later, degrees in ((0, 10), (1, 11), (3, 13)):
        server.value = lambda name, time, degrees=degrees: degrees
        fetch_weather(site, NOW + hours_later * HOUR)
    seen = [temperature_seen(site, TEN + step * HOUR, noon) for step in range(5)]
    np.testing.assert_equal(seen, [np.nan, 10, 11, 11, 13])
    assert query(site, "select temperature_c, is_forecast from weather where time = %s", noon) == [(13, False)]


def test_an_hour_from_the_archive_is_known_once_it_has_ended(weather_site):
    site, hour = weather_site(ridership=(date(2024, 3, 1), date(2024, 3, 3))), datetime(2024, 3, 2, 8, tzinfo=UTC)
    fetch_weather(site, NOW)
    np.testing.assert_equal([temperature_seen(site, issue, hour) for issue in (hour, hour + HOUR)], [np.nan, 1])


def test_the_first_run_reaches_back_to_the_first_ridership_in_few_calls_and_only_once(weather_site, server, query):
    site, now = weather_site("", ridership=(date(2022, 7, 1),)), datetime(2022, 9, 1, 10, 5, tzinfo=UTC)
    server.value = lambda name, time: None if name == "ozone" and time.day == 5 else 1
    assert fetch_weather(site, now).calls == 4
    assert query(
        site,
        """select min(time)::date, min(time) filter (where aqi = 1)::date,
                  max(time) - min(time) = (count(precipitation_mm) - 1) * interval '1 hour' from weather""",
    ) == [(date(2022, 6, 30), date(2022, 8, 1), True)]
    assert min(asked["start_date"] for path, asked in server.asked if path == "/air_quality") == "2022-08-01"
    again = fetch_weather(site, now)
    assert (again.calls, again.observed_hours, again.forecast_hours) == (2, 0, 0)


def test_forecasts_go_on_through_a_day_of_failures_and_the_gap_then_fills_itself(weather_site, server, query):
    site = weather_site(ridership=(date(2024, 3, 14), date(2024, 3, 22)))
    fetch_weather(site, NOW)
    server.fault = lambda path, asked: (503, {"error": True, "reason": "Overloaded"})
    for hours in (1, 12, 24):
        with pytest.raises(WeatherUnavailable, match="answered 503 Overloaded"):
            fetch_weather(site, NOW + hours * HOUR)
        assert issue_forecast(site, site.clock.interval(NOW + hours * HOUR)).run.status == "ok"
    server.fault = lambda path, asked: None
    assert fetch_weather(site, NOW + 25 * HOUR).observed_hours == 25
    assert query(site, "select min(time) from weather where is_forecast") == [(TEN + 25 * HOUR,)]


def test_a_null_is_missing_until_a_later_run_has_the_value(weather_site, server, query):
    site, hour = weather_site(), TEN - DAY
    for temperature in (None, 7):
        server.value = lambda name, time, given=temperature: given if name == "temperature_2m" else 1
        fetch_weather(site, NOW)
        assert query(site, "select temperature_c, pm25 from weather where time = %s", hour) == [(temperature, 1)]


def test_a_file_wins_over_the_service_measure_by_measure(weather_site, query):
    site = weather_site()
    (site.folder / "weather.csv").write_text("time,temperature_c\n2024-03-20 08:00,21\n")
    load_file(site, "weather", site.folder / "weather.csv")
    fetch_weather(site, NOW)
    assert query(site, "select temperature_c, pm25 from weather where time = '2024-03-20 08:00'") == [(21, 1)]


def test_an_ever_changing_forecast_is_stored_a_bounded_number_of_times(weather_site, server, query):
    site = weather_site()
    for hours in range(26):
        server.value = lambda name, time, hours=hours: hours + 0.1
        fetch_weather(site, NOW + hours * HOUR)
    assert query(site, "select count(*) from odpredict_store.weather_values where time = %s", TEN + DAY) == [(11,)]


@pytest.mark.parametrize(
    ("answer", "calls", "words"),
    [
        ((429, {"error": True, "reason": "Minutely API request limit exceeded"}), 4, "429 Minutely"),
        ((502, b"<html>"), 4, "502 Bad Gateway"),
        ((400, {"error": True, "reason": "Out of range"}), 1, "400 Out of range"),
        ((200, b"<html>Please log in"), 1, "something other than hourly values"),
        ((None, None), 4, "could not be reached"),
    ],
)
def test_a_failing_source_is_retried_within_bounds_and_the_other_is_kept(
    weather_site, server, query, answer, calls, words
):
    site = weather_site()
    server.fault = lambda path, asked: answer if path == "/air_quality" else None
    with pytest.raises(WeatherUnavailable, match=words):
        fetch_weather(site, NOW)
    assert len(server.asked) == 1 + calls
    assert query(site, "select temperature_c, aqi from weather where time = %s", TEN) == [(1, None)]


def test_a_server_that_hangs_is_given_up_on(weather_site, server):
    site, released = weather_site("lat = 1\nlon = 2\ntimeout_seconds = 0.05\nretries = 0"), threading.Event()
    server.fault = lambda path, asked: released.wait(5) and (None, None)
    with pytest.raises(WeatherUnavailable, match="did not answer in time"):
        fetch_weather(site, NOW)
    released.set()


def test_the_key_is_sent_but_reaches_no_log_or_message(weather_site, server, monkeypatch, caplog):
    site, key = weather_site(), "very/" + "secret"
    monkeypatch.setenv("ODPREDICT_OPEN_METEO_KEY", key)
    server.fault = lambda path, asked: (None, None) if path == "/forecast" else (503, {"reason": f"Bad key {key}"})
    with caplog.at_level(logging.DEBUG), pytest.raises(WeatherUnavailable) as failure:
        fetch_weather(site, NOW)
    assert server.asked[0][1]["apikey"] == key and "Retrying" in caplog.text
    assert "secret" not in caplog.text + "".join(traceback.format_exception(failure.value))


def test_a_key_without_the_archive_takes_earlier_days_from_the_forecast_endpoint(
    weather_site, server, monkeypatch, query
):
    site = weather_site(ridership=(NOW.date() - 100 * DAY,))
    monkeypatch.setenv("ODPREDICT_OPEN_METEO_KEY", "standard")

    def standard_plan(path, asked):
        if path == "/archive":
            return 403, {"error": True, "reason": "Requires the API Professional or Enterprise plan"}
        if path == "/forecast" and date.fromisoformat(asked["start_date"]) < NOW.date() - 92 * DAY:
            return 400, {"error": True, "reason": "Parameter 'start_date' is out of allowed range"}

    first_day = "select min(time)::date from weather where temperature_c is not null"
    server.fault = standard_plan
    assert "the first 11 days lack temperature" in str(fetch_weather(site, NOW))
    assert query(site, first_day) == [(NOW.date() - 90 * DAY,)]
    assert fetch_weather(site, NOW).calls == 3
    server.fault = lambda path, asked: None  # a better key
    assert not fetch_weather(site, NOW).days_out_of_reach
    assert query(site, first_day) == [(NOW.date() - 101 * DAY,)]


def test_only_open_meteos_own_hosts_have_a_paid_twin():
    paid = "https://customer-archive-api.open-meteo.com/v1/archive"
    assert open_meteo.paid_address(paid.replace("customer-", "")) == open_meteo.paid_address(paid) == paid
    assert open_meteo.paid_address("https://weather.example/v1/archive") == "https://weather.example/v1/archive"


def test_a_key_in_an_address_is_refused_without_being_repeated():
    with pytest.raises(SettingsError, match="ODPREDICT_OPEN_METEO_KEY") as failure:
        parse_settings({"network": {"timezone": "UTC"}, "weather": {"archive_url": "https://a.example?apikey=secret"}})
    assert "secret" not in str(failure.value)


def test_the_command_needs_a_point(weather_site, server, command):
    weather_site("")
    refused = command("weather")
    assert refused.status == 1 and "set lat and lon" in refused.err and not server.asked
    weather_site()
    assert "Open-Meteo.com" in command("weather").out
    assert (server.asked[0][1]["latitude"], server.asked[0][1]["longitude"]) == ("1.000", "2.000")


@pytest.mark.parametrize("name", ["archive-adelaide", "forecast-hourly", "forecast-toronto"])
def test_recorded_replies_are_read_in_their_own_offset_and_units(weather_site, server, query, shared_data, name):
    reply = json.loads((shared_data / "open-meteo" / f"{name}.json").read_text(encoding="utf-8"))
    hourly, wettest = reply["hourly"], 24 + int(np.argmax(reply["hourly"]["precipitation"][24:]))
    stamp = datetime.fromisoformat(f"{hourly['time'][wettest]}Z") - timedelta(seconds=reply["utc_offset_seconds"])
    site, server.fault = weather_site(), lambda path, asked: (200, reply)
    fetch_weather(site, stamp)
    degrees, rain = hourly["temperature_2m"][wettest - 1], hourly["precipitation"][wettest]
    expected = ((degrees - 32) / 1.8, rain * 25.4) if "toronto" in name else (degrees, rain)
    stored = query(site, "select temperature_c, precipitation_mm from weather where time = %s", stamp - HOUR)
    assert stored == [pytest.approx(expected, abs=0.01)]
