"""A forecast from a warm start is the forecast that a fresh read gives, whatever was loaded in between."""

from datetime import date

import pandas as pd
import pytest

from odpredict.features import profile
from odpredict.ingest import withdraw
from odpredict.jobs import forecast as issuing
from odpredict.jobs.train import retrain
from odpredict.models.residual.inputs import Inputs

FIRST, END = date(2024, 3, 11), date(2024, 3, 20)
ISSUED = pd.Timestamp("2024-03-19 11:00")
HOUR = pd.Timedelta(hours=1)
LIVE_CARDS = 'cards_delay_minutes = 0\n[training]\nmodels = ["residual"]\nresidual = { members = 1, steps = 20 }'


@pytest.fixture
def morning(simulated_site, load, command):
    """A trained site that has all but the last hour before the issue; its simulator; and that hour's files."""
    site, simulator = simulated_site(LIVE_CARDS, kinds=[])
    newest = {}
    for kind, column in (("trips", "exit_time"), ("counts", "interval_start")):
        rows = simulator.frame(kind, FIRST, END)
        times = rows[column].dt.tz_localize(None)
        load(site, kind, rows[times < ISSUED - HOUR])
        newest[kind] = rows[(times >= ISSUED - HOUR) & (times < ISSUED)]
    for version in retrain(site, site.clock.issue_at("2024-03-18")).versions:
        command("models", "promote", version.id)
    return site, simulator, newest


@pytest.fixture
def issue(query, monkeypatch):
    """Issues the forecast, and gives its rows and whether a profile had to be worked out for it."""
    calls, mean_of_days = [], profile.mean_of_days
    monkeypatch.setattr(profile, "mean_of_days", lambda *given: calls.append(given) or mean_of_days(*given))

    def run(site, warm_start=None):
        calls.clear()
        issuing.issue_forecast(site, site.clock.issue_at(ISSUED.to_pydatetime()), warm_start=warm_start)
        views = "od_forecast_history", "station_forecast_history"
        return [query(site, f"select * from {view} v order by v") for view in views], bool(calls)

    return run


def warm_start_for(site, moment=ISSUED):
    return issuing.warm_up(site, site.clock.issue_at(moment.to_pydatetime()))


def test_the_newest_files_are_taken_in_without_working_through_earlier_days_again(morning, load, issue):
    site, _, newest = morning
    warm_start, (before, _) = warm_start_for(site), issue(site)
    files = [load(site, kind, rows).file_id for kind, rows in newest.items()]
    fresh, _ = issue(site)
    assert fresh != before
    assert issue(site, warm_start) == (fresh, False)
    for file_id in files:
        withdraw(site, file_id)
    assert issue(site, warm_start)[0] == before


def test_the_newest_gate_counts_leave_today_s_earlier_forecasts_standing(morning, load, issue, monkeypatch):
    site, _, newest = morning
    warm_start, issues, of_stations = warm_start_for(site), [], Inputs.of_stations
    load(site, "counts", newest["counts"])
    fresh, _ = issue(site)
    monkeypatch.setattr(Inputs, "of_stations", lambda *given: issues.append(given) or of_stations(*given))
    assert issue(site, warm_start)[0] == fresh
    assert len(issues) == 1


def test_any_other_change_is_seen_too(morning, load, command, issue):
    site, simulator, newest = morning
    yesterday = simulator.frame("counts", date(2024, 3, 18))
    today = simulator.frame("counts", ISSUED.date())
    earlier = today[today.interval_start.dt.tz_localize(None) == ISSUED - 3 * HOUR]
    changes = {
        "today's counts corrected": lambda: load(site, "counts", earlier.assign(entries=earlier.entries + 30)),
        "corrected counts": lambda: load(site, "counts", yesterday.assign(entries=2 * yesterday.entries)),
        "late trips": lambda: load(site, "trips", "origin,destination,entry_time\nS001,S002,2024-03-18 11:10:01"),
        "weather": lambda: load(site, "weather", "time,precipitation_mm\n2024-03-19 09:00,40\n2024-03-19 10:00,40"),
        "a closure": lambda: load(site, "events", f"start,end,station,kind\n{ISSUED},{ISSUED + HOUR},S001,closed"),
        "an excluded day": lambda: load(site, "calendar", "date,kind\n2024-03-15,exclude"),
        "a station": lambda: load(site, "stations", "station_id,name,like_station\nnew,New,S002"),
        "finer counts": lambda: load(site, "counts", in_halves(newest["counts"])),
        "a rollback": lambda: command("models", "rollback"),
    }
    before, _ = issue(site)
    for name, change in changes.items():
        warm_start = warm_start_for(site)
        change()
        fresh, _ = issue(site)
        assert fresh != before, name
        assert issue(site, warm_start)[0] == fresh, name
        before = fresh


def in_halves(counts):
    middle, counts = (
        counts.interval_start + HOUR / 2,
        counts.assign(entries=counts.entries // 2, exits=counts.exits // 2),
    )
    return pd.concat([counts.assign(interval_end=middle), counts.assign(interval_start=middle)])


def test_a_warm_start_for_another_day_changes_nothing(simulated_site, issue):
    site, _ = simulated_site()
    assert issue(site, warm_start_for(site, ISSUED - 24 * HOUR)) == issue(site)
