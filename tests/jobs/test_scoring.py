import csv
from datetime import date

import pytest

from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.retention import apply_retention
from odpredict.jobs.score import score_days

DAY = "--from", "2024-03-19", "--to", "2024-03-20"
STORED = "select rmse from forecast_accuracy where (mode, target, horizon) = ('backfill', %s, 1) and published"
BY_SQL = {
    "entries": """select sqrt(avg((f.entries - a.entries) ^ 2)) from station_forecast_history f
                  join station_actual a using (interval_start, station) where published and horizon = 1""",
    "od": """select sqrt(sum((coalesce(f.trips, 0) - coalesce(a.trips, 0)) ^ 2) / (16 * 5 * 5))
             from (select * from od_forecast_history where published and horizon = 1) f
             full join (select * from od_actual where interval_start >= '2024-03-19 06:00'
                                                  and interval_start < '2024-03-19 22:00') a
             using (interval_start, origin, destination)""",
}


def test_nightly_scores_and_the_backtest_agree_with_the_views(simulated_site, command, query, tmp_path):
    site, _ = simulated_site()
    replay = command("backtest", *DAY, "--output", tmp_path / "scores.csv")
    assert replay.out.startswith("Trips, one interval ahead: the published RMSE is")
    assert len(replay.out.splitlines()) < 50
    assert "Gate counts are assumed known with a delay of 0 minutes" in replay.out
    assert query(site, "select (select count(*) from forecast_runs), count(*) from model_versions") == [(0, 0)]
    with (tmp_path / "scores.csv").open() as file:
        rows = {(row["group"], row["target"], row["model"], row["horizon"]): row for row in csv.DictReader(file)}
    assert {"published", "profile", "last_week"} == {model for _, _, model, _ in rows}
    assert {"all", "peak", "off-peak", "workday", "station S001"} <= {group for group, *_ in rows}

    command("backfill", *DAY)
    assert score_days(site) == [date(2024, 3, 19)]
    for target, by_sql in BY_SQL.items():
        expected = pytest.approx(query(site, by_sql)[0][0], rel=2e-3)
        assert query(site, STORED, target) == [(expected,)]
        assert float(rows["all", target, "published", "1"]["rmse"]) == expected
        pinball = pytest.approx(float(rows["all", target, "published", "1"]["pinball"]), rel=2e-3)
        assert query(site, STORED.replace("rmse", "pinball"), target) == [(pinball,)]


def test_a_day_is_scored_again_only_when_late_records_change_it(simulated_site, load, command, query):
    site, _ = simulated_site()
    command("backfill", *DAY)
    score_days(site)
    before = query(site, STORED, "entries")
    assert score_days(site) == []
    load(site, "counts", "interval_start,interval_end,station,entries\n2024-03-19 08:00,2024-03-19 09:00,S001,0")
    assert score_days(site) == [date(2024, 3, 19)]
    assert query(site, STORED, "entries") > before


@pytest.mark.parametrize(("weeks", "scored_again"), [(4, [1]), (20, [])])
def test_scoring_again_keeps_the_scores_of_expired_forecasts(simulated_site, load, command, query, weeks, scored_again):
    site, _ = simulated_site()
    command("backfill", *DAY)
    score_days(site)
    scores = "select horizon, rmse from forecast_accuracy where target = 'entries' and published"
    before = dict(query(site, scores))
    query(site, "update odpredict_store.shelves set week = week - %s", 7 * weeks)
    apply_retention(site)
    load(site, "events", "start,end,station,kind\n2024-03-19 08:00,2024-03-19 12:00,S001,unreliable")
    score_days(site)
    after = dict(query(site, scores))
    assert after.keys() == before.keys() == {1, 2}
    assert [horizon for horizon in after if after[horizon] != before[horizon]] == scored_again


def test_a_backtest_scores_every_model_on_the_same_cells(simulated_site, load, command, tmp_path):
    site, _ = simulated_site(kinds=["counts"])
    load(site, "events", "start,end,station,kind\n2024-03-12 06:00,2024-03-12 22:00,S001,unreliable")
    command("backtest", *DAY, "--output", tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["group"], row["target"]) == ("all", "entries")]
    assert {(row["model"], row["cells"]) for row in rows if row["horizon"] == "1"} == {
        (model, str(16 * 5)) for model in ("published", "profile", "last_week")
    }


def test_a_day_without_actuals_gets_no_scores_and_the_outlook_gets_its_own(simulated_site, query):
    site, _ = simulated_site()
    write_outlook(site, site.clock.issue_at("2024-03-19T04:00"))
    assert score_days(site) == [date(2024, 3, 19), date(2024, 3, 20)]
    assert query(site, "select distinct mode, horizon from forecast_accuracy order by 2") == [
        ("outlook", 1),
        ("outlook", 2),
    ]


def test_a_backtest_retrains_each_week(simulated_site, command):
    simulated_site(kinds=["counts"], days=24)
    printed = command("backtest", "--from", "2024-03-18", "--to", "2024-03-27").out
    assert [line[:24] for line in printed.splitlines() if line.startswith("Trained")] == [
        "Trained until 2024-03-18",
        "Trained until 2024-03-25",
    ]
