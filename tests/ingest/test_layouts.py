"""Files in the layouts that agencies publish. Most are read without a database."""

import io
import itertools
import random
import tomllib
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import pytest

from odpredict.domain.clock import Clock
from odpredict.domain.network import Station
from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.kinds import ridership, weather
from odpredict.ingest.parse import reshape, tables
from odpredict.ingest.parse.containers import tables_in
from odpredict.ingest.parse.moments import TimeReader
from odpredict.ingest.parse.rows import Reading
from odpredict.ingest.parse.values import StationNames
from odpredict.ingest.records import UNKNOWN, event_seconds, series_stations
from odpredict.ingest.settling import settle
from odpredict.settings import parse_settings

NAMES = ("A", "B", "Peñón Alto")


@dataclass
class Result:
    account: Account
    rows: list  # of counts: (time, station, entries, exits). Of taps and trips: times

    @property
    def said(self):
        return " ".join([*self.account.notes, *self.account.reasons, *self.account.unknown_names])


def reading_of(kind, content, toml, schema, minutes=60, zone="America/Los_Angeles"):
    """`toml` is one layout's keys, whole blocks, or a list of layouts."""
    is_text = isinstance(toml, str)
    files = (
        tomllib.loads(toml if "[files" in toml else f"[files.{kind}]\n{toml}") if is_text else {"files": {kind: toml}}
    )
    settings = parse_settings({"network": {"timezone": zone, "interval_minutes": minutes}} | files)
    layouts, data = settings.files.layouts(kind, "file"), content.encode() if isinstance(content, str) else content

    def opened():
        with io.BytesIO(data) as stream:
            yield from tables_in(stream, *layouts)

    return Reading(opened, schema, layouts[0]), Clock(settings)


def read(content, toml="", kind="counts", create=False, **site):
    reading, clock = reading_of(kind, content, toml, ridership.SCHEMAS[kind], **site)
    names = StationNames(Station(name, name) for name in NAMES)
    converter = ridership.Converter(kind, clock, TimeReader(reading, clock), names, bytes(32))

    def add_station(name):
        names.add(len(names.stations), Station(name, name))
        return len(names.stations) - 1

    def shown(seconds):
        return f"{datetime.fromtimestamp(seconds, clock.zone):%d %H:%M}"

    parts = []
    for rows in reading:
        rows.on_unknown_station = add_station if create else None
        parts.append([each[rows.ok] for each in converter.convert(rows)])
    intervals, records = (np.concatenate(each) for each in zip(*parts, strict=True))
    if kind in ("taps", "trips"):
        seconds = (
            event_seconds(records["event"]) if kind == "taps" else np.c_[records["entry"], records["exit"]].ravel()
        )
        return Result(reading.account, [shown(each) for each in seconds.tolist()] + [*names.stations.values()][3:])
    found = {}
    for interval in np.unique(intervals).tolist():
        for row in settle(kind, records[intervals == interval], reading.account):
            station = names.stations[series_stations(row["series"][None])[0][0]].id
            sums = found.setdefault((shown(clock.epoch(interval) + 60 * int(row["minute"])), station), [None, None])
            for place, value in enumerate(row["values"].tolist()):
                sums[place] = "?" if value == UNKNOWN else sums[place] if value < 0 else (sums[place] or 0) + value
    return Result(reading.account, [(*key, *sums) for key, sums in sorted(found.items())])


def advice(content, toml="", kind="counts", **options):
    """A refusal's sentence, and the settings that it offers."""
    with pytest.raises(InputError) as refusal:
        read(content, toml, kind, **options)
    problem, _, block = str(refusal.value).partition("\n\n")
    return problem, block


def hours(content, toml=""):
    reading, clock = reading_of("weather", content, toml, weather.SCHEMA, zone="UTC")
    return [(f"{row[0]:%d %H}", *row[2:4]) for row in weather.read_hours(reading, clock)]


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name.replace("_", " "))
        for row in rows:
            sheet.merge_cells(row) if isinstance(row, str) else sheet.append(row)
    book.save(data)
    return data.getvalue()


def text(*lines):
    return "\n".join(lines).replace("@", "2024-03-1") + "\n"


@pytest.mark.parametrize(
    ("seven", "eight"),
    [
        ("07:00-08:00", "08:00-09:00"),
        ("07-08시간대", "08시-09시"),
        ("07:00 Hrs To     08:00 Hrs", "08:00 Hrs To Last train"),
        ("H07", "H08"),
        ("0700-0800", "0800-0900"),
        ("(07:00:00)", "(08:00:00)"),
        ("7-8 am", "8am to 9am"),
        ("07:00~07:59", "8h"),
        ("08시 이전", "08시이후"),
        ("7", "8.0"),
    ],
)
def test_an_hour_is_the_same_as_a_cell_and_as_a_title(seven, eight):
    long = text("date,time,station,entries", f"@4,{seven},A,1", f"@4,{eight},A,2")
    wide = text(f"date,station,Line 2,{seven},{eight},Total", "@4,A,9,1,2,3")
    expected = [("14 07:00", "A", 1, None), ("14 08:00", "A", 2, None)]
    assert read(long, "interval_minutes = 60").rows == expected
    assert read(wide, 'wide = "hours"\nconstants = { direction = "entry" }').rows == expected


def test_a_band_after_a_date_is_told_from_an_offset():
    def starts(*clocks):
        rows = (f"2024-01-14 {clock},A,1" for clock in clocks)
        return [row[0] for row in read(text("time,station,entries", *rows), "interval_minutes = 60").rows]

    assert starts("05:00-06:00", "06:00-07:00", "07:00-08:00") == ["14 05:00", "14 06:00", "14 07:00"]
    assert starts("04:00-05:00", "12:00-05:00") == ["14 01:00", "14 09:00"]


@pytest.mark.parametrize(
    ("cells", "codes", "times"),
    [
        (("405", "1530"), "%H%M", ["14 04:05", "14 15:30"]),
        (("130", "2430"), "%H%M", ["14 01:30", "15 00:30"]),
        (("405", "1530"), "%H%M%S", ["14 00:04", "14 00:15"]),
        (("405", "1530"), "minutes", ["14 06:45", "15 01:30"]),
        (("24300", "80000"), "seconds", ["14 06:45", "14 22:13"]),
        (("2024031400", "2024031407"), "%Y%m%d%H", ["14 00:00", "14 07:00"]),
    ],
)
def test_a_number_with_several_meanings_needs_a_time_format(cells, codes, times):
    trips = text("date,origin,destination,entry_time,exit_time", "@4,A,B,{},{}".format(*cells))
    assert "time_format" in advice(trips, kind="trips")[0]
    assert read(trips, f'time_format = "{codes}"', "trips").rows == times


def test_a_time_format_serves_a_date_and_a_time_apart_and_lets_no_other_order_through():
    taps = text("card,date,time,station,direction", "1,01022024,7.05,A,entry", "2,01132024,7.05,A,entry")
    result = read(taps, 'time_format = "%d%m%Y %H.%M"', "taps")
    assert (result.rows, result.account.rejected) == (["01 07:05"], 1)


def test_a_title_that_says_utc_is_believed():
    toml = 'interval_minutes = 60\ncolumns = { time = "Time (UTC)" }'
    assert read(text("Time (UTC),station,entries", "@4 15:00,A,1"), toml).rows == [("14 08:00", "A", 1, None)]


@pytest.mark.parametrize(
    ("content", "toml"),
    [
        (text("date,station,entries", "@4,A,900"), ""),
        (text("date,station,entries", "@4,A,900"), 'columns = { interval_start = "date" }\ninterval_minutes = 60'),
        (text("time,station,entries", "@4 00:00:00,A,900", "@5 00:00:00,A,900"), "interval_minutes = 60"),
        (text("station,@4,@5", "A,900,900"), 'wide = "days"\nconstants = { direction = "entry" }'),
        (text("station_id,stationname,date,daytype,rides", "1,A,03/14/2024,W,900"), ""),
        (text("station,@4,@5,@6", "A,900,900,900"), ""),
    ],
)
def test_daily_totals_are_refused_as_such(content, toml):
    assert "daily totals" in advice(content, toml)[0]


def test_a_live_file_of_the_midnight_hour_is_not_daily():
    assert read(text("time,station,entries", "@4 00:00,A,9"), "interval_minutes = 60").rows == [
        ("14 00:00", "A", 9, None)
    ]


def test_business_dates_show_in_the_order_of_the_rows():
    def counts(*hours):
        return text("date,hour,station,entries", *(f"@4,{hour},{name},{hour}" for name in "AB" for hour in hours))

    problem, block = advice(counts(5, 12, 23, 0, 1))
    assert "business dates" in problem and 'day_starts = "03:00"' in block
    assert [row[0] for row in read(counts(5, 12, 23, 0, 1), block).rows[-4::2]] == ["15 00:00", "15 01:00"]
    assert read(counts(5, 12, 23, 0, 1), 'day_starts = "00:00"').rows[0][0] == "14 00:00"
    for calendar_order in ((0, 1, 5, 12, 23), (23, 12, 5, 1, 0), (0, 1, 12, 19, 2, 23, 3)):
        assert read(counts(*calendar_order)).rows[0][0] == "14 00:00"


def test_trips_on_a_business_date_end_after_they_start():
    trips = text("date,origin,destination,entry_time,exit_time", "@4,A,B,23:50,00:10", "@4,A,B,02:50,03:10")
    assert read(trips, 'day_starts = "03:00"', "trips").rows == ["14 23:50", "15 00:10", "15 02:50", "15 03:10"]


def registers(*readings, step=60):
    times = (datetime(2024, 3, 14, 6) + timedelta(minutes=step * place) for place in itertools.count())
    return text(
        "time,station,entries", *(f"{at},A,{n}" for at, n in zip(times, readings, strict=False) if n is not None)
    )


@pytest.mark.parametrize(
    ("readings", "counts"),
    [
        ((500_010, 500_030, 500_030, 500_100), [20, 0, 70]),
        ((500_010, 500_030, 7, 50), [20, 7, 43]),
        ((999_950, 999_990, 25, 60), [40, 35, 35]),
        ((65_500, 65_530, 14, 60), [30, 20, 46]),
        ((500_010, 500_030, 91_000_000, 91_000_040), [20, "?", 40]),
        ((500_010, 500_030, 0, 500_070, 500_100), [20, "?", "?", 30]),
        ((500_100, 500_080, 500_050, 500_010), [20, 30, 40]),
        ((500_010, 500_030, 500_040, None, 500_100, 500_105), [20, 10, "?", 5]),
    ],
)
def test_registers_give_their_rises_through_resets_roll_overs_and_jumps(readings, counts):
    assert [row[2] for row in read(registers(*readings), "cumulative = true").rows] == counts


def test_a_late_or_extra_reading_loses_no_passenger():
    content = text(
        "time,station,entries", "@4 07:58:40,A,160", "@4 06:00:12,A,100", "@4 06:23:45,A,110", "@4 07:01,A,130"
    )
    assert read(content, "cumulative = true").rows == [("14 06:00", "A", 30, None), ("14 07:00", "A", 30, None)]


def test_registers_are_not_loaded_as_counts_and_say_when_they_are_too_coarse():
    readings = list(itertools.accumulate([3, 9, 40, 22, 15, 11, 12, 16, 13, 14, 19, 38, 44, 20, 9, 6, 2, 1]))
    for content in (registers(*readings), registers(*(20_000_000 + each for each in readings[:6]))):
        problem, block = advice(content)
        assert "cumulative" in problem and read(content, block).rows[0] == ("14 06:00", "A", 9, None)
    assert read(registers(*readings), "cumulative = false\ninterval_minutes = 60").rows[1][2] == 12
    assert len(read(registers(300, 900, 2500, 4100, 4300), "interval_minutes = 60").rows) == 5
    problem, _ = advice(registers(*readings, step=240), "cumulative = true")
    assert "every 240 minutes" in problem and "raise" not in problem


def test_totals_are_skipped_whichever_column_says_so():
    rows = [
        "@4,7,A,g1,1",
        "@4,7,A,g2,2",
        "@4,7,A,Total,3",
        "@4,Total,A,g1,1",
        "@4,7,SYSTEMWIDE TOTAL,g1,3",
        "@4,7,합계,,3",
    ]
    result = read(text("date,hour,station,device,entries", *rows, "@4,7,Totalitaria,g1,5"), create=True)
    assert result.rows == [("14 07:00", "A", 3, None), ("14 07:00", "Totalitaria", 5, None)]
    assert result.account.skipped == 4 and "total" in result.said


def test_a_code_for_an_unknown_value_leaves_the_rest_of_its_row():
    content = text("date,hour,station,entries,exits", "@4,7,A,< 50,8", "@4,8,A,-1.0,-1", "@4,9,A,2.5,0")
    assert "`missing`" in read(content).said
    assert read(content, 'missing = [-1, "<50", 7]').rows == [
        ("14 07:00", "A", "?", 8),
        ("14 08:00", "A", "?", "?"),
        ("14 09:00", "A", 2.5, 0),
    ]


def test_a_point_in_a_count_is_settled_by_its_column_or_refused():
    def counts(*cells, separator=","):
        lines = ["date,hour,station,entries", *(f"@4,{7 + hour},A,{{}}" for hour in range(len(cells)))]
        return text(*lines).replace(",", separator).format(*cells)

    assert [row[2] for row in read(counts("1.125", "16.5", 4)).rows] == [1.125, 16.5, 4]
    assert [row[2] for row in read(counts("1.125", 4, separator=";")).rows] == [1125, 4]
    assert [row[2] for row in read(counts("1,125", "0,25", separator=";")).rows] == [1.125, 0.25]
    assert "decimal" in advice(counts("1.125", 4))[0]


def test_a_name_is_found_without_its_accents():
    assert read(text("date,hour,station,entries", "@4,7,PENON ALTO,1")).rows == [("14 07:00", "Peñón Alto", 1, None)]


def test_rows_of_several_lines_are_added_and_other_repeats_are_explained():
    def counts(title, first, second):
        return text(f"date,hour,station,{title},entries", f"@4,7,A,{first},4", f"@4,7,A,{second},4")

    assert read(counts("Line", "Red", "Blue")).rows == [("14 07:00", "A", 8, None)]
    assert read(counts("sent", "@4 08:00", "@4 09:00")).rows == [("14 07:00", "A", 4, None)]
    for content, row in ((counts("who", "Adult", "Pupil"), (8, None)), (counts("way", "In", "Out"), (4, 4))):
        assert read(content, advice(content)[1]).rows == [("14 07:00", "A", *row)]


def test_hours_after_midnight_in_the_titles_are_on_the_next_day_and_titles_may_hold_the_direction():
    content = text(
        "date,station,23시-24시 승차인원,23시-24시 하차인원,00시-01시 승차인원,00시-01시 하차인원", "@4,A,1,2,3,"
    )
    problem, block = advice(content)
    assert "wide" in problem
    assert read(content, block).rows == [("14 23:00", "A", 1, 2), ("15 00:00", "A", 3, None)]


def test_days_of_a_month_as_columns():
    content = text("station;time;DÍA 01;DÍA 02;Total general", "A;07:00;1.026;5;1.031", ";;1.026;5;1.031")
    toml = 'wide = "days"\ninterval_minutes = 60\nconstants = { direction = "exit", date = "2024-04" }'
    result = read(content, toml)
    assert (result.rows, result.account.rejected) == ([("01 07:00", "A", None, 1026), ("02 07:00", "A", None, 5)], 0)


def test_a_workbook_with_a_sheet_for_each_direction_is_explained_and_read():
    def sheet(count):
        header = ["Hourly ridership"], ["BUSINESS DATE", "STOP", "H07", "H08", "H09", "TOTAL"]
        return [*header, [date(2024, 3, 14), "A", count, None, None, count], [None, "B", "x", None, 1, 1], "A3:A4"]

    content = workbook(Notes=[["Draft"]], Mar_Entry=sheet(1), Mar_Exit=sheet(2))
    result = read(content, advice(content)[1])
    assert result.rows == [("14 07:00", "A", 1, 2), ("14 09:00", "B", 1, 1)]
    assert 'row 4 of the sheet "Mar Entry" and 1 more' in result.account.main_reasons()[0]


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        (
            "counts",
            text(
                "TOTAL,stop_no,stop,when,riders", "9,11,A,03/14/2024 07:00:00 AM,5", "9,11,A,03/14/2024 08:00:00 AM,4"
            ),
            [("14 07:00", "A", 5, None), ("14 08:00", "A", 4, None)],
        ),
        ("counts", text("day,hr,stop,way,n", "@4,7,A,In,1", "@4,7,A,Out,2"), [("14 07:00", "A", 1, 2)]),
        ("counts", text("Fecha,Hora,Estación,Entradas,Salidas", "@4,07:00,A,1,2"), [("14 07:00", "A", 1, 2)]),
        ("counts", text("station,slot,@4,@5,@6", "A,07:00,1,,"), [("14 07:00", "A", 1, None)]),
        ("od", text("from,to,hour_start,riders", "A,B,@4 07:00,2.5"), [("14 07:00", "A", 2.5, None)]),
        (
            "counts",
            text("Acceso de Estación,Estación,Intervalo,@4,@5,@6,Total", "(01) A,B,07:00,1,,,1"),
            [("14 07:00", "B", 1, None)],
        ),
        ("taps", text("card,time,station", "K1,@4 07:00,A"), ["14 07:00"]),
        (
            "trips",
            text("start_date,start_stop,end_date,end_stop", "@4 07:00,A,@4 07:20,B"),
            ["14 07:00", "14 07:20"],
        ),
    ],
)
def test_the_suggested_block_reads_the_file(kind, content, expected):
    assert read(content, advice(content, kind=kind)[1], kind).rows == expected


def test_no_column_is_suggested_whose_values_do_not_fit():
    problem, block = advice(text("station,interval,entries,TOTAL", "A,morning,1,1"))
    assert "No column's values fit interval_start" in problem and not block


def test_faults_are_grouped_by_kind_however_many_values_they_quote():
    rows = (f"@4,{row % 24},A,x{row}" for row in range(6000))
    account = read(text("date,hour,station,entries", "@4,soon,A,1", "@4,1,B,1", *rows)).account
    first, second = account.main_reasons()
    assert first.startswith('Rejected row 4 and 5,999 more: entries "x0" is not a number') and '"soon"' in second
    assert all(reason.startswith(("entries", "hour")) for reason in account.reasons)


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("spell", ["{:07}", "a{:07x}", "{:09}"])
@pytest.mark.parametrize("people", [4, 40])
def test_cards_in_another_column_are_neither_quoted_nor_made_stations(spell, people, create):
    letters = str.maketrans("0123456789", "QWERTYUIOP") if spell == "{:09}" else {}
    cards = [spell.format(1_234_567 + 97 * person).translate(letters) for person in range(people)]
    rows = [f"{card},@4 07:00,{station},{way}" for card in cards for station, way in (("A", "entry"), ("B", "exit"))]
    for kind, header in (
        ("taps", "station,time,card,direction"),
        ("taps", "time,card,station,direction"),
        ("taps", "direction,time,station,card"),
        ("trips", "origin,entry_time,destination,way"),
    ):
        try:
            result = read(text(header, *rows), kind=kind, create=create)
            said = result.said + str(result.rows)
        except InputError as refusal:
            said = str(refusal)
        assert said and not [card for card in cards if card in said], header


def test_stations_with_long_numbers_are_not_taken_for_cards():
    taps = (f"{4_000_000 + card},@4 07:00,{8_503_000 + card % 15},entry" for card in range(60))
    trips = (f"{8_503_000 + trip},{8_503_001 + trip},@4 07:00" for trip in range(15))
    assert not read(text("card,time,station,direction", *taps), kind="taps", create=True).account.rejected
    assert not read(text("origin,destination,entry_time", *trips), kind="trips", create=True).account.rejected


def test_weather_is_converted_from_the_units_that_a_title_a_cell_or_the_layout_names():
    named = 'columns = { temperature_c = "temperature (°F)", precipitation_mm = "precipitation (inch)" }'
    for header, row, toml in (
        ("temperature (°F),precipitation (inch)", "41,0.1", named),
        ("temperature_c,precipitation_mm", "41 °F,0.1 in", ""),
        ("temperature_c,precipitation_mm", "41s,0.1", 'units = { temperature_c = "F", precipitation_mm = "in" }'),
        ("temperature_c,rain in mm", "5 °C,2.54", 'columns = { precipitation_mm = "rain in mm" }'),
    ):
        assert hours(text(f"year,month,day,hour,{header}", f"2024,3,14,7,{row}"), toml) == [("14 07", 5, 2.54)]


def test_an_airports_special_reports_add_no_rain_and_a_trace_is_zero():
    rows = "@4 06:51,8,T", "@4 07:12,8,2", "@4 07:33,8,4.5", "@4 07:51,8,6.0s", "@4 08:51,M,0"
    assert hours(text("time,temperature_c,precipitation_mm", *rows)) == [
        ("14 06", 8, 0),
        ("14 07", 8, 6),
        ("14 08", None, 0),
    ]


HOUR_FORMS = {
    **dict.fromkeys(["{0:02}:00", "H{0:02}", "{0:02}-{1:02}시", "{0:02}:00-{1:02}:00", "{0}"]),
    "{0}00": "%H%M",
    "{2}": "minutes",
}
WAYS = [{"entry": "In", "exit": "Out"}, {"entry": "승차", "exit": "하차"}, {"entry": 1, "exit": 0}]


def as_registers(chance, counts):
    levels, readings = {key[1:]: chance.randrange(10**7) for key in counts}, {}
    for key, count in sorted(counts.items()):
        readings[key] = levels[key[1:]]
        readings[key[0] + timedelta(hours=1), *key[1:]] = levels[key[1:]] = levels[key[1:]] + count
    return readings


def laid_out(chance, counts, layout):
    """The sheets of a random layout, each as rows by title. `layout` gets the settings that it needs."""
    wide, columns = chance.choice([None, None, "hours", "days"]), layout["columns"]
    directions = chance.choice(["rows", "sheets"] + ["columns"] * (not wide))
    hour_form = chance.choice([*HOUR_FORMS, *["joined"] * 2 * (not wide)])
    date_form = chance.choice(["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d"] + ["parts"] * (wide != "days"))
    ways, turn = chance.choice(WAYS), chance.choice([0, 3])
    accents = chance.choice(["ñó", "no"])
    layout |= {"wide": wide, "day_starts": f"0{turn}:00", "time_format": HOUR_FORMS.get(hour_form, "%Y%m%d%H")}
    layout |= ways if directions == "rows" else {}
    sheets = {}
    for (start, station, gate, fare, way), count in sorted(counts.items()):
        day = start - timedelta(hours=turn)
        row = {"Stop": station.replace("ñó", accents), "Door": gate, "Fare": fare}
        row |= {"Way": ways[way]} if directions == "rows" else {}
        if hour_form == "joined":
            row["When"] = f"{day:%Y%m%d}{start:%H}"
        else:
            row |= (
                {"Y": day.year, "M": day.month, "D": day.day} if date_form == "parts" else {"Day": f"{day:{date_form}}"}
            )
            row["Slot"] = hour_form.format(start.hour, start.hour + 1, 60 * start.hour)
        title = row.pop({"hours": "Slot", "days": "Day"}[wide]) if wide else way if directions == "columns" else "N"
        sheet = sheets.setdefault(way if directions == "sheets" else "all", {})
        sheet.setdefault(tuple(row.values()), row)[title] = count
    fields = {"Way": "direction", "When": "interval_start", "Day": "date", "Slot": "time", "N": "count"}
    first = next(iter(sheet.values()))
    columns |= {
        name: title for title, name in (fields | {"entry": "entries", "exit": "exits"}).items() if title in first
    }
    columns |= {"date": ["Y", "M", "D"]} if "Y" in first else {}
    return {name: list(rows.values()) for name, rows in sheets.items()}


def saved(chance, sheets, layout):
    """The file, and its layouts."""
    grids = {}
    for name, rows in sheets.items():
        titles = list(dict.fromkeys(title for row in rows for title in row))
        rows += [row | {"Stop": "Total"} for row in rows[:2]]
        chance.shuffle(rows)
        grids[name] = [
            *[["Ridership"], []] * chance.randrange(2),
            titles,
            *([row.get(t) for t in titles] for row in rows),
        ]
    if len(grids) > 1:
        layouts = [layout | {"sheet": f"* {way}", "constants": {"direction": way}} for way in grids]
        return workbook(**{f"March_{way}": rows for way, rows in grids.items()}), layouts
    if chance.random() < 0.2:
        return workbook(**grids), [layout]
    separator = chance.choice(",;\t")
    layout["decimal"] = mark = "," if separator == ";" else "."
    spell = {float: lambda cell: str(cell).replace(".", mark), type(None): lambda _: ""}
    lines = (separator.join(spell.get(type(cell), str)(cell) for cell in row) for row in grids["all"])
    return "\n".join(lines), [layout]


@pytest.mark.parametrize("seed", range(4))
def test_one_table_in_any_combination_of_layouts_gives_the_same_counts(seed, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr(reshape, "CELLS_AT_ONCE", 150)
    for chance in (random.Random(100 * seed + each) for each in range(25)):
        starts = [datetime(2024, 3, 13, 21) + timedelta(hours=hour) for hour in range(8)]
        parts = list(itertools.product(starts, NAMES[1:], ("g1", "g2"), ("full", "half"), ("entry", "exit")))
        is_cumulative, code = chance.random() < 0.3, chance.choice(["-1", "<5", "n.d."])
        counts = {key: chance.randrange(300) / (1 if is_cumulative else chance.choice([1, 1, 4])) for key in parts}
        sums = Counter()
        for (start, station, *_, way), count in counts.items():
            sums[f"{start:%d %H:%M}", station, way] += count
        if not is_cumulative:
            counts |= {key: code for key in parts if (key[0], key[1], key[4]) == (starts[2], "B", "exit")}
            sums["13 23:00", "B", "exit"] = "?"
        layout = {"columns": {"station": "Stop", "device": ["Door", "Fare"]}, "interval_minutes": 60}
        layout |= {"missing": code, "cumulative": is_cumulative}
        sheets = laid_out(chance, as_registers(chance, counts) if is_cumulative else counts, layout)
        content, layouts = saved(chance, sheets, layout)
        result = read(content, layouts)
        expected = [(*key, sums[*key, "entry"], sums[*key, "exit"]) for key in sorted({key[:2] for key in sums})]
        assert (result.rows, result.account.rejected) == (expected, 0), layouts
