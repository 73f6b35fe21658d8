import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from odpredict.serve import current_site
from odpredict.settings import parse_settings
from odpredict.store import paging
from odpredict.store.access import analyst_url
from tests.runtime.running_site import eventually, free_port
from tests.serve.serving import NAMES, TOKEN, Served

DAY = {"from": "2024-03-07", "to": "2024-03-08"}


def all_rows(served, view, **parameters):
    page = served.get(f"/api/v1/{view}", **parameters).json()
    rows = page["rows"]
    while page["next"]:
        page = served.get(page["next"]).json()
        rows += page["rows"]
    return rows


@pytest.mark.parametrize("path", ["/", "/api/v1/stations", "/api/v1/status", "/metrics", "/openapi.json", "/nowhere"])
def test_nothing_but_healthz_answers_without_the_token(served, path):
    for wrong in ({}, {"params": {"token": "é"}}, {"headers": {"Authorization": f"Bearer {TOKEN}x"}}):
        assert requests.get(served.url + path, timeout=10, **wrong).status_code == 401
    assert requests.get(served.url + path, {"token": TOKEN}, timeout=30).status_code != 401
    assert requests.get(f"{served.url}/healthz", timeout=10).json() == {"ok": True}


def test_rows_are_those_of_sql_with_times_in_the_sites_zone(served, query):
    rows = all_rows(served, "station_forecast", station=["S001", "S003"], horizon=1, to="2024-03-07T07:00")
    wanted = """select interval_start, station, entries from station_forecast
                where station in ('S001', 'S003') and interval_start < '2024-03-07 07:00' order by 1, 2"""
    assert [(row["interval_start"], row["station"], row["entries"]) for row in rows] == [
        (start.isoformat(), station, entries) for start, station, entries in query(served.site, wanted)
    ]
    assert len(rows) == 4 and rows[0]["interval_start"] == "2024-03-07T06:00:00+05:30"
    assert [row["name"] for row in all_rows(served, "stations", **{"from": "", "to": ""})] == NAMES
    unescaped = served.get("/api/v1/station_forecast?interval_start=2024-03-07T06:00:00+05:30&station=S001")
    assert unescaped.json()["rows"] == rows[:1]


@pytest.mark.parametrize(("view", "limit"), [("od_forecast", 7), ("od_forecast", 20), ("alerts", 3), ("links", 3)])
def test_pages_join_up_to_every_row_once(served, query, view, limit):
    whole = served.get(f"/api/v1/{view}").json()
    assert whole["next"] is None and len(whole["rows"]) == query(served.site, f"select count(*) from {view}")[0][0]
    assert len(whole["rows"]) > limit and all_rows(served, view, limit=limit) == whole["rows"]


def test_the_next_link_keeps_a_token_only_if_the_first_had_it(served):
    first = requests.get(f"{served.url}/api/v1/stations", {"token": TOKEN, "limit": 3}, timeout=10).json()
    assert len(requests.get(first["next"], timeout=10).json()["rows"]) == 2
    assert TOKEN not in served.get("/api/v1/stations", limit=3).json()["next"]


def test_a_range_takes_the_days_and_events_that_reach_into_it(served):
    totals = all_rows(served, "total_outlook", scope="network", **{"from": "2024-03-08", "to": "2024-03-09"})
    assert [row["period_start"] for row in totals if row["period"] == "day"] == ["2024-03-08T00:00:00+05:30"]
    assert len(totals) == 1 + 16
    assert [row["kind"] for row in all_rows(served, "events", **DAY)] == ["unreliable", "crowd"]
    assert [row["kind"] for row in all_rows(served, "events", **{"from": "2024-03-07T07:00"})] == ["crowd"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("from", "7/3/2024"),
        ("from", ["2024-03-07", "2024-03-08"]),
        ("to", "2024-03-06"),
        ("to", "9999-01-01"),
        ("limit", "0"),
        ("limit", "1e9"),
        ("cursor", "next"),
        ("staton", "S001"),
        ("horizon", "one"),
        ("horizon", "99999999999"),
        ("issued_at", "2024-13-01"),
        ("station", "a\0b"),
        ("station", ["S001"] * 501),
    ],
)
def test_a_bad_parameter_is_refused_by_name(served, name, value):
    refusal = served.get("/api/v1/station_forecast", **(DAY | {name: value}))
    assert (refusal.status_code, refusal.json()["parameter"]) == (400, name) and name in refusal.json()["error"]


def test_only_the_public_views_are_there_and_values_stay_values(served):
    for name in ("station", "odpredict_store.analyst", "pg_roles"):
        refusal = served.get(f"/api/v1/{name}")
        assert refusal.status_code == 404 and "nearest valid" in refusal.json()["error"]
    assert all_rows(served, "stations", station_id="' or 'a%s' = 'a%s") == []
    assert [row["station_id"] for row in all_rows(served, "stations", name=NAMES[4])] == ["S005"]


def test_a_view_of_your_own_is_read_as_the_analyst_through_a_pool_and_in_limited_time(served, query, monkeypatch):
    query(served.site, "create view odpredict.who as select session_user::text as who, pg_backend_pid() as pid")
    query(served.site, "create view odpredict.slow as select pg_sleep(30)::text")
    try:
        answers = [all_rows(served, "who")[0] for _ in range(6)]
        assert answers[0]["who"].startswith("odpredict_analyst") and len({row["pid"] for row in answers}) <= 2
        analyst_url(served.site.database, renew=True)
        assert all_rows(served, "who")[0]["who"] == answers[0]["who"]
        monkeypatch.setattr(paging, "QUERY_SECONDS", 0.5)
        assert "more than 0.5 seconds" in served.get("/api/v1/slow").json()["error"]
    finally:
        query(served.site, "drop view odpredict.who, odpredict.slow")


def test_every_view_is_described_and_answers_as_described(served, query):
    paths = served.get("/openapi.json").json()["paths"]
    for (view,) in query(served.site, "select viewname from pg_views where schemaname = 'odpredict'"):
        answer = paths[f"/api/v1/{view}"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        columns = answer["properties"]["rows"]["items"]["properties"]
        assert all(column["description"] for column in columns.values())
        for row in served.get(f"/api/v1/{view}", limit=1, **DAY).json()["rows"]:
            assert list(row) == list(columns)


def test_the_status_is_that_of_the_command(served, command, monkeypatch):
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", served.site.database.url)
    printed, given = (
        json.loads(command("status", "--json", "--site", served.site.folder).out),
        served.get("/api/v1/status"),
    )
    changing = {"time": None, "database": None}
    assert given.json() | changing == printed | changing and not printed["ok"]


def metrics(served):
    families = text_string_to_metric_families(served.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_the_metrics_give_ages_run_times_and_errors_but_no_feed_that_never_was(served):
    found, clock = metrics(served), served.site.clock
    age = (clock.now() - clock.parse("2024-03-07T08:00")).total_seconds()
    assert found["odpredict_forecast_age_seconds",] == pytest.approx(age, abs=60)
    assert found["odpredict_feed_age_seconds", "gates"] == pytest.approx(age - 19 * 3600, abs=60)  # until 03:00
    assert found["odpredict_run_seconds", "next"] > 0 and found["odpredict_forecast_rmse", "entries"] > 0
    assert found["odpredict_recent_runs", "failed"] == 0 and ("odpredict_feed_age_seconds", "weather") not in found


def test_the_server_follows_deployed_settings_and_outlives_its_database(make_site, query, served, monkeypatch):
    monkeypatch.setattr(current_site, "FRESH_SECONDS", 0)
    site = make_site()
    name = query(site, "select current_database()")[0][0]
    with Served(site) as running:
        replace(site, settings=parse_settings({"network": {"timezone": "UTC", "name": "new"}})).deploy_settings()
        assert running.get("/api/v1/status").json()["site"] == "new"
        query(served.site, f"alter database {name} allow_connections false")
        query(served.site, "select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = %s", name)
        assert [running.get(f"/api/v1/{path}").status_code for path in ("stations", "status")] == [503, 503]
        assert metrics(running) == {("odpredict_database_up",): 0}
        query(served.site, f"alter database {name} allow_connections true")
        assert running.get("/api/v1/stations").json() == {"rows": [], "next": None}


def test_serve_needs_only_the_databases_url_and_neither_imports_torch_nor_logs_the_token(served, query, tmp_path):
    query(served.site, "update odpredict_store.site set folder = %s", str(tmp_path / "on another machine"))
    port, log = free_port(), tmp_path / "log"
    words = [sys.executable, "-X", "importtime", "-m", "odpredict", "serve", "--port", str(port)]
    environment = os.environ | {"ODPREDICT_DATABASE_URL": served.site.database.url}
    with log.open("w") as errors, subprocess.Popen(words, cwd=tmp_path, env=environment, stderr=errors) as process:
        try:
            eventually(lambda: "The live page" in log.read_text() or process.poll())
            token = (tmp_path / ".odpredict" / "dashboard-token").read_text()
            for path in ("/api/v1/stations", "/api/v1/status", "/metrics"):
                assert requests.get(f"http://127.0.0.1:{port}{path}", {"token": token}, timeout=60).ok
        finally:
            process.terminate()
    assert f"http://127.0.0.1:{port}" in log.read_text() and " fastapi" in log.read_text()
    assert " torch" not in log.read_text() and token not in log.read_text()


def test_a_busy_port_is_named(make_site, command):
    make_site()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = command("serve", "--port", port := taken.getsockname()[1])
    assert refused.status == 1 and f"port {port}: Address already in use" in refused.err
