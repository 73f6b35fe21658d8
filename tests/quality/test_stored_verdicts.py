"""The checks as users meet them: through files, views, `status` and runs."""

import json
from datetime import date

import pytest

from odpredict.ingest import withdraw
from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.score import score_days
from odpredict.jobs.upgrade import upgrade

HEADER = "interval_start,interval_end,station,entries,exits\n"
SUSPECT = "select to_char(interval_start, 'DD HH24'), station, measure, value, reason from suspect_counts"
ENTRIES = "select entries from station_forecast where station = 'S001' and horizon = 1"
VERDICTS = "select * from odpredict_store.verdicts v order by v"


def status(command):
    return json.loads(command("status", "--json").out)


def test_a_bad_value_stays_in_the_records_and_shows_but_moves_nothing(simulated_site, load, query, command):
    site, simulator = simulated_site()

    def entries():
        run = issue_forecast(site, site.clock.issue_at("2024-03-20T08:00")).run
        return run.status, query(site, ENTRIES)[0][0]

    _, clean = entries()
    bad = load(site, "counts", f"{HEADER}2024-03-19 08:00,2024-03-19 09:00,S001,999999,10")
    assert entries() == ("ok", pytest.approx(clean, rel=0.1))
    assert query(site, SUSPECT) == [("19 08", "S001", "entries", 999999, "impossible")]
    assert query(site, "select max(entries) from station_actual") == [(999999,)]
    [concern] = [line for line in status(command)["attention"] if "suspect_counts" in line]
    assert f"{simulator.network.stations[0].name} from 2024-03-19 08:00" in concern

    command("backfill", "--from", "2024-03-19T08:00", "--to", "2024-03-19T09:00")
    score_days(site)
    assert query(site, "select max(rmse) < 200 from forecast_accuracy") == [(True,)]

    query(site, "delete from odpredict_store.verdicts; delete from odpredict_store.suspect_counts")
    upgrade(site.folder)  # as from a release without the checks
    assert len(query(site, SUSPECT)) == 1
    withdraw(site, bad.file_id)
    assert query(site, SUSPECT) == []


def test_listing_the_crowd_clears_a_spike_and_the_day_is_scored_again(simulated_site, load, query, command):
    site, _ = simulated_site(kinds=["counts"])
    load(site, "counts", f"{HEADER}2024-03-19 21:00,2024-03-19 22:00,S001,25000,10")
    assert query(site, SUSPECT) == [("19 21", "S001", "entries", 25000, "spike")]
    command("backfill", "--from", "2024-03-19T21:00", "--to", "2024-03-19T22:00")
    score_days(site)
    load(site, "events", "start,end,station,kind\n2024-03-19 18:00,2024-03-19 21:00,S001,crowd")
    assert query(site, SUSPECT) == []
    score_days(site)
    assert query(site, "select max(rmse) > 5000 from forecast_accuracy") == [(True,)]


def test_a_wrong_pair_in_an_od_file_does_not_become_the_usual(simulated_site, load, query):
    site, simulator = simulated_site(kinds=["counts"])
    od, trips = simulator.frame("od", date(2024, 3, 4), date(2024, 3, 20)), []
    at_eight = od[(od.interval_start.dt.day == 19) & (od.interval_start.dt.hour == 8)].trips.idxmax()
    for added in (0, 600, 50_000):
        load(site, "od", od.assign(trips=od.trips + added * (od.index == at_eight)))
        issue_forecast(site, site.clock.issue_at("2024-03-20T08:00"))
        pair = od.origin[at_eight], od.destination[at_eight]
        trips += query(site, "select trips from od_forecast where (origin, destination, horizon) = (%s, %s, 1)", *pair)[
            0
        ]
    assert trips[1:] == pytest.approx([trips[0]] * 2, rel=0.1)


def test_the_order_of_loading_does_not_change_the_verdicts(simulated_site, load, query):
    site, simulator = simulated_site(kinds=[])
    counts = simulator.frame("counts", date(2024, 3, 4), date(2024, 3, 16))
    day = counts.interval_start.dt.day
    counts.loc[day == 6, ["entries", "exits"]] *= 2
    counts.loc[day >= 13, ["entries", "exits"]] //= 5
    whole = load(site, "counts", counts)
    at_once = query(site, VERDICTS)
    assert {"doubled", "level_shift"} <= {row[2] for row in at_once}
    withdraw(site, whole.file_id)
    assert query(site, VERDICTS) == []
    for some in ((13, 14), (4, 7, 8), (15, 6), (9, 10, 11, 12), (5,)):
        load(site, "counts", counts[day.isin(some)])
    assert query(site, VERDICTS) == at_once


def test_status_lists_repeated_surges_until_events_explain_them(simulated_site, load, command):
    site, _ = simulated_site(kinds=["counts"])
    days = ["2024-03-12", "2024-03-20"]
    rows = [f"{day} {hour}:00,{day} {hour + 1}:00,S002,{3000 + hour},50\n" for day in days for hour in (20, 21)]
    load(site, "counts", HEADER + "".join(rows))
    [surges] = status(command)["unexplained_surges"]
    assert (surges["station"], surges["dates"]) == ("S002", days)
    assert "2024-03-12, 2024-03-20" in command("status").out
    load(site, "events", "start,end,station,kind\n" + "".join(f"{day} 18:00,{day} 20:30,S002,crowd\n" for day in days))
    assert status(command)["unexplained_surges"] == []


def test_listed_stations_without_counts_are_not_forecast_and_status_names_them(make_site, load, command, query):
    site = make_site("interval_minutes = 60")
    load(site, "stations", "station_id,name\nA,Alder\nB,Birch\nC,Cedar\nD,Damson")
    rows = [
        f"2024-03-{day} 0{hour}:00,2024-03-{day} 0{hour + 1}:00,{station},{count},{count}\n"
        for day in range(11, 15)
        for hour in (7, 8)
        for station, count in (("A", 900), ("B", 100))
    ]
    load(site, "counts", HEADER + "".join(rows))
    assert "Cedar" not in command("forecast", "--at", "2024-03-15T08:00").out
    assert query(site, "select station, round(entries) from station_forecast where horizon = 1 order by 1") == [
        ("A", 900),
        ("B", 100),
    ]
    assert any("no forecast for Cedar, Damson" in line for line in status(command)["attention"])
