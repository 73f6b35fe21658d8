"""The outlook's history, a planner's knowledge, totals and explanations, as SQL gives them."""

import pytest

from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.score import score_days
from odpredict.site import Site

NIGHT, MORNING = "2024-03-19T04:00", "2024-03-19T08:00"
PARTS = "usual + calendar + events + weather + recent_days + today + adjustment"


@pytest.fixture
def site(simulated_site):
    return simulated_site()[0]


def issue_both(site):
    write_outlook(site, site.clock.issue_at(NIGHT))
    issue_forecast(site, site.clock.issue_at(MORNING))


def test_the_outlook_covers_two_days_of_od_and_seven_of_stations_and_is_safe_to_write_twice(site, query):
    for _ in range(2):
        assert write_outlook(site, site.clock.issue_at(NIGHT)) == 7 * 16
    span = "select count(distinct t), min(t)::date::text, max(t)::date::text from {} v (t)"
    assert query(site, span.format("od_outlook")) == [(32, "2024-03-19", "2024-03-20")]
    assert query(site, span.format("station_outlook")) == [(112, "2024-03-19", "2024-03-25")]
    assert query(site, "select (select count(*) from station_forecast), count(*) from station_outlook") == [(0, 560)]


def test_an_outlook_is_degraded_by_the_records_that_it_lacks(site, query):
    for night in (NIGHT, "2024-03-23T04:00"):
        write_outlook(site, site.clock.issue_at(night))
    ok, (status, reason) = query(site, "select status, reason from outlook_runs order by issued_at")
    assert (ok, status) == (("ok", None), "degraded")
    assert "the card records of 2024-03-21 to 2024-03-22 are missing" in reason


def test_every_outlook_is_kept_with_its_days_of_lead(site, query):
    for night in ("2024-03-17T04:00", NIGHT):
        write_outlook(site, site.clock.issue_at(night))
    leads = """select distinct issued_at::date::text, lead_days from station_outlook_history
               where interval_start::date = '2024-03-20' order by 1"""
    assert query(site, leads) == [("2024-03-17", 3), ("2024-03-19", 1)]


def test_totals_are_the_sums_of_their_stations_with_a_narrower_band(site, query):
    issue_both(site)
    for totals, stations in (
        ("total_forecast where interval_start = %s", "station_forecast where interval_start = %s"),
        ("total_outlook where period = 'hour' and period_start = %s", "station_outlook where interval_start = %s"),
        (
            "total_outlook where period = 'day' and period_start = %s::date",
            "station_outlook where interval_start::date = %s::date",
        ),
    ):
        values = "select sum(entries), sum(exits), sum(entries_p10), sum(entries_p90) from "
        (total,), (added,) = (
            query(site, f"{values}{totals} and scope = 'network'", MORNING),
            query(site, values + stations, MORNING),
        )
        assert total[:2] == pytest.approx(added[:2], rel=1e-5)
        assert added[2] < total[2] < total[0] < total[3] < added[3]
    scopes = "select period, scope, count(distinct name) from total_outlook group by 1, 2 order by 1, 2"
    assert query(site, scopes) == [
        ("day", "line", 1),
        ("day", "network", 1),
        ("day", "station", 5),
        ("hour", "line", 1),
        ("hour", "network", 1),
    ]


@pytest.mark.parametrize(("source", "view"), [("forecast", "station_forecast"), ("outlook", "station_outlook")])
def test_an_explanation_adds_up_to_each_published_value(site, load, query, source, view):
    events = "2024-03-19 08:00,2024-03-19 12:00,S001,adjust,1.5\n2024-03-19 09:00,2024-03-19 10:00,S002,closed,"
    load(site, "events", f"start,end,station,kind,factor\n{events}")
    issue_both(site)
    both = f"""select {PARTS}, case measure when 'entries' then entries else exits end
               from {view} left join station_explanation e using (interval_start, station) where source = %s"""
    explained, published = zip(*query(site, both, source), strict=True)
    assert len(explained) == 2 * query(site, f"select count(*) from {view}")[0][0]
    assert explained == pytest.approx(published, abs=0.01)
    nine = """select value, adjustment, events from station_explanation
              where source = %s and measure = 'entries' and interval_start = '2024-03-19 09:00' order by station"""
    (raised, adjustment, moved_here), (closed, _, lost), *_ = query(site, nine, source)
    assert adjustment == pytest.approx((raised - moved_here) / 3, rel=1e-3)
    assert closed == 0 > lost


@pytest.mark.parametrize(("station", "factors"), [("S002", [1, 2, 1, 1, 1]), ("", [2] * 5)])
def test_an_adjustment_multiplies_a_station_or_the_network_with_its_trips(site, load, query, station, factors):
    def at_nine():
        issue_both(site)
        where = "where interval_start = '2024-03-19 09:00' group by 1 order by 1"
        views = [f"station, sum(entries) from station_{kind}" for kind in ("forecast", "outlook")]
        views += [f"origin, sum(trips) from od_{kind}" for kind in ("forecast", "outlook")]
        return [[value for _, value in query(site, f"select {view} {where}")] for view in views]

    before = at_nine()
    load(site, "events", f"start,end,station,kind,factor\n2024-03-19 09:00,2024-03-19 10:00,{station},adjust,2")
    for plain, adjusted in zip(before, at_nine(), strict=True):
        assert adjusted == pytest.approx([value * factor for value, factor in zip(plain, factors, strict=True)], 2e-3)


def test_adjusted_and_unadjusted_forecasts_are_both_scored(site, load, query):
    load(site, "events", "start,end,kind,factor\n2024-03-19 06:00,2024-03-19 22:00,adjust,3")
    issue_both(site)
    score_days(site)
    scores = """select mode, min(rmse) filter (where published) / min(rmse) filter (where model = 'unadjusted')
                from forecast_accuracy where service_date = '2024-03-19' and (target, horizon) = ('entries', 1)
                group by 1 order by 1"""
    modes, ratios = zip(*query(site, scores), strict=True)
    assert modes == ("backfill", "outlook") and min(ratios) > 5


def test_a_night_of_late_service_is_in_the_outlook(site, load, query):
    load(site, "calendar", "date,service_end\n2024-03-20,02:00")
    write_outlook(Site.load(), site.clock.issue_at(NIGHT))
    late = """select distinct to_char(interval_start, 'DD HH24') from station_outlook
              where extract(hour from interval_start) not between 6 and 21 and entries >= 0 order by 1"""
    assert query(site, late) == [("20 22",), ("20 23",), ("21 00",), ("21 01",)]


def test_a_backtest_scores_the_outlook_by_days_of_lead(site, command):
    printed = command("backtest", "--outlook", "--from", "2024-03-17", "--to", "2024-03-19").out
    assert printed.startswith("Trips, a day ahead: the published RMSE is")
    leads = [line.split()[2] for line in printed.splitlines() if line.split()[:2] == ["entries+exits", "published"]]
    assert leads == ["0", "1", "2", "3"]
