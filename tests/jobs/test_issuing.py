from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from odpredict.domain.clock import Clock
from odpredict.jobs.backfill import IssueCounts, backfill_issues, fill_missed, recently_missed
from odpredict.jobs.forecast import issue_forecast

EVERY_ROW = """select interval_start, origin, destination, trips, trips_p10, trips_p90, issued_at, model, published
               from od_forecast_history order by 1, 2, 3, 7, 8"""


def at(site, text):
    return site.clock.issue_at(text)


@pytest.fixture
def wall_clock(monkeypatch):
    def set_to(text):
        monkeypatch.setattr(Clock, "now", lambda clock: clock.parse(text))

    return set_to


def test_without_a_version_the_profile_is_published_for_every_horizon(simulated_site, command, query):
    site, _ = simulated_site()
    assert command("forecast", "--at", "2024-03-19T08:20").status == 0
    for view in ("od_forecast", "station_forecast"):
        rows = query(site, f"select distinct interval_start, issued_at, horizon, model, status from {view} order by 1")
        eight = datetime(2024, 3, 19, 8, tzinfo=UTC)
        assert rows == [(eight, eight, 1, "profile", "ok"), (eight + timedelta(hours=1), eight, 2, "profile", "ok")]
    assert query(site, "select mode, status, version_ids from forecast_runs") == [("backfill", "ok", [])]


def test_the_profile_of_identical_days_is_that_day(make_site, load, query):
    site = make_site("interval_minutes = 60\n[forecast]\nhorizons = 1")
    load(site, "stations", "station_id,name\na,A\nb,B")
    rows = (f"2024-03-0{day} 08:00,2024-03-0{day} 09:00,a,b,12" for day in (4, 5, 6))
    load(site, "od", "\n".join(["interval_start,interval_end,origin,destination,trips", *rows]))
    issue_forecast(site, at(site, "2024-03-07T08:00"))
    assert query(site, "select origin, destination, trips from od_forecast") == [("a", "b", pytest.approx(12, 1e-3))]
    assert query(site, "select entries, exits from station_forecast where station = 'a'") == [(pytest.approx(12), None)]


def test_a_site_with_counts_and_no_od_gets_station_forecasts_only(simulated_site, query):
    site, _ = simulated_site(kinds=["counts"])
    issue_forecast(site, at(site, "2024-03-19T08:00"))
    assert query(site, "select (select count(*) from od_forecast), count(*) from station_forecast") == [(0, 10)]


def test_a_backfill_gives_every_interval_every_horizon_and_the_same_rows_twice(simulated_site, command, query):
    site, _ = simulated_site()
    assert command("backfill", "--from", "2024-03-19", "--to", "2024-03-20").out.startswith("17 issues written")
    horizons = "select horizon, count(distinct interval_start) from station_forecast_history where published group by 1"
    assert sorted(query(site, horizons)) == [(1, 16), (2, 16)]
    first = query(site, EVERY_ROW)
    command("backfill", "--from", "2024-03-19", "--to", "2024-03-20")
    assert query(site, EVERY_ROW) == first


def test_a_backfill_gives_the_same_rows_as_single_issues(simulated_site, query):
    site, _ = simulated_site()
    span = site.clock.span("2024-03-18T20:00", "2024-03-19T08:00")
    backfill_issues(site, span)
    together = query(site, EVERY_ROW)
    for issue in span:
        issue_forecast(site, issue)
    assert query(site, EVERY_ROW) == together


def test_a_live_issue_is_overwritten_only_with_replace(simulated_site, command, query, wall_clock):
    site, _ = simulated_site()
    wall_clock("2024-03-19T08:00:20")
    command("forecast")
    wall_clock("2024-03-20T12:00")
    modes, span = (
        "select mode from forecast_runs order by issued_at",
        ("--from", "2024-03-19T08:00", "--to", "2024-03-19T10:00"),
    )
    command("backfill", *span)
    assert "is kept" in command("forecast", "--at", "2024-03-19T08:00").err
    assert query(site, modes) == [("live",), ("backfill",)]
    command("backfill", *span, "--replace")
    assert query(site, modes) == [("backfill",), ("backfill",)]


def test_an_older_issue_never_hides_a_newer_one(simulated_site, query):
    site, _ = simulated_site()
    for time in ("09:00", "08:00"):
        issue_forecast(site, at(site, f"2024-03-19T{time}"))
    newest = "select distinct date_part('hour', interval_start), horizon from od_forecast order by 1"
    assert query(site, newest) == [(8, 1), (9, 1), (10, 2)]


def test_two_backfills_at_once_leave_one_result(simulated_site, query):
    site, _ = simulated_site()
    span = site.clock.span("2024-03-19T08:00", "2024-03-19T14:00")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(backfill_issues, [site] * 3, [span] * 3)) == [IssueCounts(written=6)] * 3
    together = query(site, EVERY_ROW)
    backfill_issues(site, span)
    assert query(site, EVERY_ROW) == together


def test_a_resumed_backfill_skips_what_it_finished(simulated_site):
    site, _ = simulated_site()
    began, span = site.clock.now(), site.clock.span("2024-03-19T08:00", "2024-03-19T12:00")
    backfill_issues(site, span[:3])
    assert backfill_issues(site, span, skip_done_since=began) == IssueCounts(written=1, kept=3)


def test_issues_missed_in_an_outage_are_filled(simulated_site, query, wall_clock):
    site, _ = simulated_site()
    for time in ("08:00", "12:00"):
        wall_clock(f"2024-03-19T{time}")
        issue_forecast(site, at(site, None))
    assert fill_missed(site) == IssueCounts(written=3)
    assert recently_missed(site) == []
    assert query(site, "select count(*) from forecast_runs where mode = 'live'") == [(2,)]


def test_a_closed_station_is_zero_for_its_weekend_and_as_usual_on_the_next(simulated_site, load, query):
    site, simulator = simulated_site(kinds=[])
    counts = simulator.frame("counts", date(2024, 3, 2), date(2024, 3, 17))
    closed = (counts.station == "S001") & counts.interval_start.dt.day.isin([9, 10])
    counts.loc[closed, ["entries", "exits"]] = 0
    load(site, "counts", counts)
    load(site, "events", "start,end,station,kind\n2024-03-09 03:00,2024-03-11 03:00,S001,closed")
    runs = [issue_forecast(site, at(site, f"2024-03-{day}T14:00")).run for day in ("09", "16")]
    assert [run.status for run in runs] == ["ok", "ok"]
    during, after = query(
        site, "select entries from station_forecast where station = 'S001' and horizon = 1 order by interval_start"
    )
    [(usual,)] = query(
        site, "select entries from station_actual where station = 'S001' and interval_start = '2024-03-02 14:00'"
    )
    assert during == (0,)
    assert after[0] == pytest.approx(usual, rel=0.25)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["forecast", "--at", "2024-03-04T08:00"], "No complete day"),
        (["forecast", "--at", "2024-03-19T01:00"], "outside service hours"),
        (["forecast", "--at", "2199-01-01"], "future"),
        (["backfill", "--from", "2024-03-20", "--to", "2024-03-19"], "reversed"),
        (["backfill", "--from", "2024-03-01", "--to", "2024-03-03"], "No complete day"),
        (["backfill", "--from", "19/03/2024", "--to", "2024-03-20"], "not a time"),
        (["train", "--until", "2024-03-05", "--model", "residual"], "days"),
        (["train", "--model", "pinet"], '"pianet"'),
        (["models", "promote", "7"], "no model version 7"),
        (["models", "rollback"], "nothing to roll back"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(simulated_site, command, query, words, cause):
    site, _ = simulated_site(kinds=["counts"], days=2)
    outcome = command(*words)
    assert outcome.status == 1
    assert cause in outcome.err.splitlines()[-1]
    assert query(site, "select (select count(*) from forecast_runs), count(*) from model_versions") == [(0, 0)]
