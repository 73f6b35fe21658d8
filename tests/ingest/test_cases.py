"""Small files with the traits of real agencies' files, each with its right result. They lie beside the checkout."""

import shutil
from dataclasses import dataclass

import pytest

from odpredict.site import Site

CASES = {}
TOTALS = "select sum(entries), sum(exits) from station_actual"
BY_STATION = "select station, sum(entries), sum(exits) from station_actual group by 1 order by 1"
BY_TIME = """select to_char(interval_start, 'DD HH24'), sum(entries) from station_actual where entries > 0
             group by 1 order by 1"""
TRIPS = "select sum(trips) from od_actual"
STATIONS = "select count(*) from stations"


def case(check):
    CASES[check.__name__.replace("_", "-")] = check
    return check


@dataclass
class Folder:
    path: object
    command: object
    query: object

    def settings(self, more="", name="odpredict.toml"):
        """One of the folder's settings files, with more keys in its last section."""
        (self.path / "odpredict.toml").write_text(f"{(self.path / name).read_text()}\n{more}\n", encoding="utf-8")

    def run(self, line, status=0):
        outcome = self.command(*line.split())
        assert outcome.status == status, outcome.err
        return outcome.out + outcome.err

    def load(self, kind, name):
        return self.run(f"ingest {kind} {name}" + " --create-stations" * (kind in ("taps", "trips", "od", "counts")))

    def refusal(self, kind, name):
        return self.run(f"ingest {kind} {name} --create-stations", status=1)

    def rows(self, sql):
        return self.query(Site.load(), sql)

    def one(self, sql):
        [row] = self.rows(sql)
        return row if len(row) > 1 else row[0]


@case
def accents_in_names(site):
    site.load("stations", "stations.csv")
    site.run("ingest counts counts.csv")
    assert (site.one(TOTALS), len(site.rows(BY_STATION))) == ((900, None), 3)


@case
def cumulative_counters(site):
    assert "cumulative = true" in site.refusal("counts", "registers.csv")
    site.settings("cumulative = true")
    site.load("counts", "registers.csv")
    assert site.one(TOTALS) == (882, 630)
    site.settings("cumulative = true", "four_hours.toml")
    assert "raise" not in site.refusal("counts", "four_hourly.csv")


@case
def daily_totals_as_midnight(site):
    for name in ("odpredict.toml", "as_advised.toml"):
        site.settings(name=name)
        assert "daily totals" in site.refusal("counts", "daily.csv")


@case
def date_in_three_columns(site):
    site.load("weather", "air.csv")
    assert site.one("select count(temperature_c) from weather") == 12


@case
def direction_in_rows(site):
    settings = site.path / "odpredict.toml"
    settings.write_text(settings.read_text().partition("[[files")[0])
    site.settings(site.refusal("counts", "flows.csv").partition("\n\n")[2])
    site.load("counts", "flows.csv")
    assert site.one(TOTALS) == (483, 1083)


@case
def entry_only_validations(site):
    assert 'constants = { direction = "entry" }' in site.refusal("taps", "validations.csv")
    site.settings(name="any.toml")
    site.load("taps", "validations.csv")
    assert site.one(TOTALS) == (12, None)


@case
def equal_parts_skipped(site):
    site.load("counts", "gates.csv")
    assert site.one(TOTALS) == (701, None)


@case
def events_with_own_kinds(site):
    site.settings('[files.events]\nconstants = { kind = "crowd" }\n[files.calendar]\nconstants = { kind = "holiday" }')
    for kind, name in (("stations", "stations"), ("events", "games"), ("calendar", "holidays")):
        site.load(kind, f"{name}.csv")
    assert site.one("select count(*) from events where kind = 'crowd'") == 11
    assert site.one("select count(*) from calendar where kind = 'holiday'") == 10


@case
def fare_class_zero_rows_omitted(site):
    site.load("counts", "hourly.csv")
    assert site.one("select count(*), sum(entries) from station_actual where entries > 0") == (12, 9582)


@case
def fractional_counts(site):
    site.load("counts", "gates.csv")
    assert site.one(TOTALS)[0] == 476
    site.load("od", "od.csv")
    assert float(site.one(TRIPS)) == pytest.approx(52.26)


@case
def gtfs_interchange_without_parent(site):
    site.load("gtfs", "feed.zip")
    site.run("ingest taps taps.csv")
    to_cedar_cross = f"{TRIPS} join stations on station_id = destination where name = 'Cedar Cross'"
    assert (site.one(STATIONS), site.one(to_cedar_cross)) == (3, 5)
    site.run("withdraw 2")
    site.run("ingest taps by_id.csv")
    assert site.one(to_cedar_cross) == 6


@case
def hours_as_columns(site):
    block = site.refusal("counts", "wide.csv").partition("\n\n")[2]
    settings = site.path / "odpredict.toml"
    settings.write_text(settings.read_text().partition("[files")[0] + block, encoding="utf-8")
    site.load("counts", "wide.csv")
    assert site.one(TOTALS) == (1470, 1500)
    assert site.rows(BY_TIME)[-1][0] == "17 00"


@case
def minutes_after_midnight(site):
    assert "time_format" in site.refusal("trips", "peaks.csv")
    site.settings('time_format = "minutes"')
    site.load("trips", "peaks.csv")
    assert [hour for hour, _ in site.rows(BY_TIME)] == ["14 06", "14 07", "14 08", "14 09", "14 16", "14 17"]
    site.load("trips", "all_day.csv")
    assert site.one(TRIPS) == 12 + 23


@case
def name_variants_stay_split(site):
    site.load("taps", "taps.csv")
    site.load("stations", "stations.csv")
    site.run("ingest taps next_day.csv")
    assert (site.rows(BY_STATION), site.one(STATIONS)) == ([("1", 18, 0), ("2", 0, 18)], 2)


@case
def one_id_two_stations(site):
    assert "100 is South Bay and not North Ash" in site.load("stations", "stations.csv")


@case
def parts_in_two_columns(site):
    assert 'device = ["ticket", "transfer"]' in site.refusal("counts", "hourly.csv")
    site.settings(name="list.toml")
    site.load("counts", "hourly.csv")
    assert site.one(TOTALS) == (804, None)


@case
def quiet_minute_omitted(site):
    site.load("counts", "minutes.csv")
    assert (site.one(TOTALS), len(site.rows(BY_STATION))) == ((87, None), 2)


@case
def service_date_after_midnight(site):
    assert "day_starts" in site.refusal("counts", "gates.csv")
    site.settings('day_starts = "03:00"')
    for name in ("brackets.csv", "gates.csv"):
        site.load("counts", name)
        assert {("15 00", 6), ("15 01", 3), ("16 00", 60), ("16 01", 30)} <= set(site.rows(BY_TIME))


@case
def service_day_cut_off_moves(site):
    site.load("stations", "stations.csv")
    site.load("taps", "taps.csv")
    site.settings(name="four.toml")
    site.run("rebuild")
    assert site.one(TOTALS) == (8, 8)


@case
def station_without_data_is_forecast(site):
    site.load("stations", "stations.csv")
    site.load("counts", "counts.csv")
    site.run("forecast --at 2024-03-15T08:00")
    assert site.rows("select distinct station from station_forecast where entries >= 0 order by 1") == [("A",), ("B",)]


@case
def suppressed_small_counts(site):
    site.settings('missing = ["-1", "<50"]')
    site.load("counts", "counts.csv")
    assert site.one(TOTALS) == (8600, 11_880)
    site.load("counts", "minus_one.csv")
    assert site.one(TOTALS) == (8600 + 10_200, 11_880 + 8460)


@case
def tap_resent_with_corrected_station(site):
    site.settings(name="with_id.toml")
    site.load("stations", "stations.csv")
    site.load("taps", "night1.csv night2.csv")
    assert site.rows(BY_STATION) == [("A", 9, 0), ("B", 0, 9), ("C", 1, 1)]


@case
def time_band_read_as_offset(site):
    site.load("counts", "morning.csv whole_day.csv")
    assert site.rows(BY_TIME)[:5] == [("14 06", 121), ("14 07", 141), ("14 08", 161), ("14 09", 181), ("14 10", 201)]
    assert site.rows(BY_TIME)[-1] == ("15 22", 220)


@case
def too_many_faults(site):
    """Its script writes counts with fractions, which are no fault. Negative ones are."""
    rows = (f"S{row % 20},2024-03-{1 + row // 480:02} {row // 20 % 24:02}:00,-{row}.5\n" for row in range(12_000))
    (site.path / "many.csv").write_text("station,interval_start,entries\n" + "".join(rows))
    assert 'row 2 and 11,999 more: entries "-0.5" is not a number of passengers' in site.refusal("counts", "many.csv")


@case
def total_rows_become_a_station(site):
    site.load("counts", "counts.csv")
    assert (site.one(TOTALS), site.one(STATIONS)) == ((1020, None), 2)


@case
def two_sheets(site):
    site.load("counts", "book.xlsx")
    assert site.one(TOTALS) == (300, 15)


@case
def unfinished_trips(site):
    site.load("stations", "stations.csv")
    site.run("ingest trips trips.csv blank_ends.csv")
    assert (site.one(TOTALS), site.one(TRIPS)) == ((2 * 23, 2 * 22), 2 * 20)


@case
def weather_fahrenheit_in_winter(site):
    site.load("weather", "w.csv")
    found = site.one("select min(temperature_c), max(temperature_c), sum(precipitation_mm) from weather")
    assert found == pytest.approx((-2.2, 4.2, 5.08), abs=0.04)


@case
def weather_trace_and_flags(site):
    site.load("weather", "airport.csv")
    found = site.one("select count(temperature_c), count(precipitation_mm), sum(precipitation_mm) from weather")
    assert found == (10, 10, 9)


@pytest.fixture
def cases(shared_data):
    if not (folder := shared_data.parent / "cases").is_dir():
        pytest.skip("the cases are not beside the checkout")
    return folder


def test_every_folder_has_its_check(cases):
    assert {path.name for path in cases.iterdir() if path.is_dir()} == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_right_result(name, cases, new_database, tmp_path, monkeypatch, command, query):
    for path in (cases / name).iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    monkeypatch.chdir(tmp_path)
    site = Folder(tmp_path, command, query)
    site.run("init")
    CASES[name](site)
