import pytest

from odpredict.ensemble.forecast import forecast
from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.outlook import write_outlook
from odpredict.site import Site

DAYS = ("2024-03-04", "2024-03-05", "2024-03-06")
LINKS = "from_station,to_station,minutes,capacity\nA,B,27,400\nB,C,3,\nA,C,57,400\n"


@pytest.fixture
def triangle(make_site, load):
    """300 people go from A to C by way of B in each hour from 07:00 to 10:00, on three days. Thursday is forecast."""

    def make(toml="", links=LINKS):
        site = make_site(
            f'interval_minutes = 60\nservice_start = "07:00"\nservice_end = "12:00"\n'
            f"[forecast]\nhorizons = 2\n[feeds]\ncounts_delay_minutes = 0\n{toml}"
        )
        load(site, "stations", "station_id,name\nA,A\nB,B\nC,C\n")
        if links:
            load(site, "links", links)
        trips = "".join(f"{hour(start, day)},A,C,300\n" for day in DAYS for start in (7, 8, 9))
        load(site, "od", f"interval_start,interval_end,origin,destination,trips\n{trips}")
        load(site, "counts", counts({(day, start): 300 * (start < 10) for day in DAYS for start in range(7, 12)}))
        return site

    return make


def hour(start, day):
    return f"{day} {start:02}:00,{day} {start + 1:02}:00"


def counts(entries_at_a):
    rows = (
        f"{hour(start, day)},{station},{entries * (station == 'A')}\n"
        for (day, start), entries in entries_at_a.items()
        for station in "ABC"
    )
    return "interval_start,interval_end,station,entries\n" + "".join(rows)


def issue(site, start):
    return issue_forecast(site, site.clock.issue_at(f"2024-03-07T{start:02}:00"))


@pytest.fixture
def carried(query):
    def read(site, view="section_forecast"):
        columns = "extract(hour from interval_start), from_station || to_station, round(passengers)"
        return query(site, f"select {columns} from {view} where passengers > 0.5 order by interval_start, 2")

    return read


def test_both_directions_are_published_with_a_load_factor_where_the_capacity_is_known(triangle, query, carried):
    site = triangle()
    issue(site, 7)
    issue(site, 7)
    assert carried(site) == [(7, "AB", 285), (7, "BC", 150), (8, "AB", 300), (8, "BC", 300)]
    assert query(
        site,
        """select from_station || to_station, round(100 * load_factor) from section_forecast
           where horizon = 2 order by 1""",
    ) == [("AB", 75), ("AC", 0), ("BA", 0), ("BC", None), ("CA", 0), ("CB", None)]


def test_those_already_travelling_are_carried_as_the_gates_counted_them(triangle, load, carried):
    site = triangle()
    issue(site, 10)
    assert carried(site) == [(10, "AB", 15), (10, "BC", 150)]
    load(site, "counts", counts({("2024-03-07", 9): 600}))
    issue(site, 10)
    assert carried(site) == [(10, "AB", 30), (10, "BC", 300)]


def test_a_closed_link_carries_nobody_until_it_opens(triangle, load, carried):
    site = triangle()
    load(site, "events", "start,end,station,to_station,kind\n2024-03-07 07:00,2024-03-07 08:00,C,B,closed\n")
    issue(site, 7)
    assert carried(site) == [(7, "AC", 285), (8, "AB", 300), (8, "BC", 300)]


def test_the_outlook_carries_every_trip_of_two_days(triangle, carried):
    site = triangle()
    write_outlook(site, site.clock.issue_at("2024-03-07T05:00"))
    assert [load for _, section, load in carried(site, "section_outlook") if section == "BC"] == [
        150,
        300,
        300,
        150,
    ] * 2


def test_a_site_without_links_has_forecasts_and_no_sections(triangle, carried):
    site = triangle(links=None)
    assert issue(site, 7).run.status == "ok" and not carried(site)


def test_a_section_alerts_above_the_load_factor_that_is_set_at_the_issue(triangle, query):
    site = triangle("[alerts]\nload_factor = 0.72")
    issue(site, 7)
    alerts = (
        "select extract(hour from interval_start), kind, station, to_station, round(100 * value), usual from alerts"
    )
    assert query(site, alerts) == [(8, "crowded_section", "A", "B", 75, 0.72)]
    settings = site.folder / "odpredict.toml"
    settings.write_text(settings.read_text().replace("0.72", "0.8"))
    issue(Site.load(), 8)
    assert query(site, alerts) == []


@pytest.mark.parametrize(("counted", "alerts"), [(340, 0), (900, 1), (20, 1)])
def test_a_live_count_far_from_its_band_alerts_once(triangle, load, query, counted, alerts):
    site = triangle()
    load(site, "counts", counts({("2024-03-07", 7): counted}))
    for start in (7, 8, 8, 9):
        issue(site, start)
    found = query(site, "select kind, station, measure, value, round(usual), is_current from alerts")
    assert found == [("outside_band", "A", "entries", counted, 300, False)] * alerts


def test_a_station_forecast_far_above_its_usual_level_alerts(triangle, query, monkeypatch):
    def expecting_a_crowd(*given):
        made = forecast(*given)
        made.stations.mean[0, :, 0] = 700, 40, 700  # B is far above its usual level by few people, and C only perhaps
        made.stations.p10[0, :, 0] = 600, 30, 400
        made.usual.stations[0, :, 0] = 300, 0, 300
        return made

    site = triangle()
    monkeypatch.setattr("odpredict.jobs.forecast.forecast", expecting_a_crowd)
    issue(site, 7)
    assert query(site, "select kind, station, value, usual, is_current from alerts") == [
        ("busy_station", "A", 700, 300, True)
    ]
