import gzip
import io
import zipfile
from datetime import UTC, date, datetime, time

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from odpredict.errors import InputError, SettingsError
from odpredict.ingest import limits
from odpredict.ingest.parse import tables
from odpredict.ingest.parse.values import parse_number
from odpredict.settings import parse_settings

HEADER = "card,time,station,direction\n"
CLEAN = HEADER + "12,2024-03-14 08:00:00,A,entry\n12,2024-03-14 20:20:00,B,exit\n"
COUNTS = [("14 08:00", "A", 1, 0), ("14 20:15", "B", 0, 1)]
SPELLINGS = [
    ("2024/3/14 8:00", "2024/3/14 20:20"),
    ("14/03/2024 08:00", "14/03/2024 20:20"),
    ("3/14/24 8:00 AM", "3/14/24 8:20:00 pm"),
    ("14.03.2024 08:00", "14.03.2024 20.20"),
    ("14-Mar-2024 08:00", '"Thursday, March 14, 2024 8:20 PM"'),
    ("2024年3月14日 8:00", "2024年3月14日 下午8:20"),
    ("20240314080000", "20240314T202000"),
    ("2024-03-14T00:00:00Z", "2024-03-14T20:20:00.500+08:00"),
    ("2024-03-14 08:00:00", "2024-03-14 12:20:00 UTC"),
    ("1710374400", "1710418800000"),
    ("45365.3333333333", "45365.8472222222"),
]


def spelled(entry, exit_):
    return f"{HEADER}12,{entry},A,entry\n12,{exit_},B,exit\n"


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return data.getvalue()


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    sheet, day = book.create_sheet(), date(2024, 3, 14)
    for row in (["March"], [], ["Card", "Date", "Time", "Station", "Direction"]):
        sheet.append(row)
    sheet.append([12, day, time(8), "A", "entry"])
    sheet.append([12, day, time(20, 20), "B", "exit"])
    book.save(data)
    return data.getvalue()


def columnar():
    times = [datetime(2024, 3, 14, 0, tzinfo=UTC), datetime(2024, 3, 14, 12, 20, tzinfo=UTC)]
    columns = {"card": [12.0, 12.0], "time": times, "station": pa.array("AB").dictionary_encode()}
    parquet.write_table(pa.table(columns | {"direction": ["entry", "exit"]}), data := io.BytesIO())
    return data.getvalue()


def test_a_file_as_people_save_it_gives_the_same_as_a_clean_one(make_agency):
    agency = make_agency(timezone="Asia/Shanghai")
    first, second = CLEAN.splitlines(keepends=True)[1:]
    saved = [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n,,,\n", ",\n")),
        "\ufeff" + CLEAN.upper(),
        CLEAN.replace("\n12,", "\n1.2E+01,", 1),
        "sep=,\nTaps of March\n\n" + CLEAN.rstrip(),
        HEADER + first.replace("\n", ",,\n") + second,
        CLEAN.replace(",A,", ', " north ",').replace("\n12,", "\n0012.0,", 1),
        "note," + HEADER + '"two\nlines",' + first + '5" disk,' + second,
        "card,date,time,station,direction\n12,14/3/2024,080000,A,entry\n12,20240314,8:20 PM,B,exit\n",
        "card,date,time,station,direction\n12,2024-03-14,08:00,A,entry\n12,2024-03-13,44:20:00,B,exit\n",
        *(spelled(*times) for times in SPELLINGS),
        gzip.compress(CLEAN.encode()),
        zipped(a=HEADER + first, b=HEADER + second),
        workbook(),
        columnar(),
    ]
    for content in saved:
        agency.empty()
        report = agency.load("taps", content)
        assert (report.rows_read, report.rows_loaded, agency.counts) == (2, 2, COUNTS), content


def test_a_long_file_reads_every_spelling_as_a_short_one_does(make_agency):
    agency = make_agency(timezone="Asia/Shanghai")
    times = [entry for entry, _ in SPELLINGS if not entry.startswith("3/")] * 110
    agency.load("taps", HEADER + "".join(f"{card},{time},A,entry\n" for card, time in enumerate(times)))
    assert agency.counts == [("14 08:00", "A", 1100, None)]


def test_an_ambiguous_date_is_settled_by_a_later_row_or_by_the_setting(agency, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 10)
    ambiguous = HEADER + "1,03/04/2024 08:00,A,entry\n" * 50
    with pytest.raises(InputError, match=r'"03/04/2024" is ambiguous.*date_order'):
        agency.load("taps", ambiguous)
    agency.load("taps", ambiguous + "1,03/13/2024 08:00,A,entry\n")
    assert agency.counts[0][0] == "4 08:00"
    agency.empty()
    agency.configure('[files.taps]\ndate_order = "dmy"')
    agency.load("taps", ambiguous)
    assert agency.counts[0][0] == "3 08:00"


@pytest.mark.parametrize(
    ("text", "separator", "whole", "number"),
    [
        ("1,234", ",", True, 1234),
        ("1.234", ";", True, 1234),
        ("1 234", ";", True, 1234),
        ("12,0", ";", True, 12),
        ("1.234,5", ";", False, 1234.5),
        ("31,289", ";", False, 31.289),
        ("−2.5", ",", False, -2.5),
    ],
)
def test_numbers_are_read_as_they_were_meant(text, separator, whole, number):
    assert parse_number(text, None, separator, whole=whole) == number


def test_a_row_of_totals_is_skipped(agency):
    report = agency.rows("counts", "@4 08:00,@4 08:15,A,1,2", "Total,,,1,2")
    assert (report.rows_loaded, report.rows_skipped) == (1, 1)


def test_an_ambiguous_number_names_its_setting():
    with pytest.raises(InputError, match="decimal"):
        parse_number("1.000", None, ";", whole=True)
    assert parse_number("1.000", ",", ";", whole=True) == 1000


def test_each_bad_row_is_rejected_with_its_line_and_reason(agency):
    good = "1,@4 08:00,A,entry"
    bad = "2,soon,A,entry", "3,@4 08:00,,entry", '4,@4 08:00,"A,entry', "5,@4 08:00,A,up", "6,@4 08:00,A,entry,x"
    report = agency.rows("taps", good, "", *bad, "6.02E+08,@4 08:00,A,entry", "7,1899-12-30 08:00,A,entry", good)
    assert (report.rows_read, report.rows_loaded, report.rows_skipped, report.rows_rejected) == (9, 1, 1, 7)
    causes = '"soon" is not a date', "station is blank", "quote", '"up" is neither', "more cells", "rounded", "1971"
    assert [number for number, _ in agency.reasons] == list(range(4, 11))
    assert all(cause in reason for cause, (_, reason) in zip(causes, agency.reasons, strict=True))


def test_a_file_that_cannot_be_read_gets_its_cause_and_leaves_no_trace(make_agency, monkeypatch):
    agency = make_agency()
    monkeypatch.setattr(limits, "SMALL_BYTES", 1000)
    for content, cause in (
        ("", "is empty"),
        (CLEAN.replace("card", "CardNo"), r'no column "card". The file has: CardNo, time.*card = "CardNo"'),
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN.replace(",A,", ",Zürich,").encode("latin-1"), "encoding"),
        (CLEAN.replace("direction", "direction,card"), '2 columns named "card"'),
        (spelled("2024-03-14", "2024-03-14"), "bare date"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (columnar()[:-20], "cut short"),
        (zipped(a=CLEAN)[:-20], "cut short"),
        (gzip.compress((CLEAN + "\n" * 3_000_000).encode()), "limit of 200 times"),
        (zipped(a=CLEAN + "\n" * 3_000_000), "limit of 200 times"),
        ("x" * (2 << 20), "line longer"),
    ):
        with pytest.raises(InputError, match=f"(?s)^file-.*{cause}"):
            agency.load("taps", content)
    assert agency.sql("select kind from ingested_files") == [("stations",)]


def test_layouts_survive_deployment_and_refuse_what_they_do_not_know():
    network = {"network": {"timezone": "UTC"}}
    files = {"taps": {"entry": [0], "exit": "*", "keep": {"mode": "metro"}}, "counts": [{"match": "a*"}, {}]}
    settings = parse_settings(network | {"files": files})
    again = parse_settings(settings.model_dump(mode="json", exclude_unset=True))
    assert again == settings and again.files.layout("taps", "any.csv").entry == ("0",)
    for layout, message in (
        ({"columns": {"crad": "x"}}, 'nearest valid one is "card"'),
        ({"encoding": "gb1803"}, "gb18030"),
        ({"timezone": "UTX"}, "not a time zone"),
        ({"interval_minutes": 5}, "only for counts and od"),
    ):
        with pytest.raises(SettingsError, match=message):
            parse_settings(network | {"files": {"taps": layout}})
