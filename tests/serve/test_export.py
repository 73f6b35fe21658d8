import json
import re
from datetime import date, datetime
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from odpredict.api import connect
from odpredict.errors import InputError
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.score import score_days
from odpredict.serve import export
from odpredict.store import query as store_query
from odpredict.store import views

ROOT = Path(__file__).parents[2]
DAY = "--from", "2024-03-07", "--to", "2024-03-08"
READERS = {
    "csv": pd.read_csv,
    "json": pd.read_json,
    "parquet": pd.read_parquet,
    "xlsx": partial(pd.read_excel, engine="openpyxl"),
}


def test_every_format_holds_the_whole_range_though_it_is_written_in_pieces(
    forecast_site, command, query, tmp_path, monkeypatch
):
    site, _ = forecast_site()
    monkeypatch.setattr(store_query, "CHUNK_BYTES", 500)
    monkeypatch.setattr(views, "CHUNKS_A_TABLE", 2)
    wanted = query(
        site,
        """select origin, destination, trips from od_actual
           where interval_start >= '2024-03-05 08:00' and interval_start < '2024-03-05 18:00'
           order by interval_start, 1, 2""",
    )
    for suffix, read in READERS.items():
        path = tmp_path / f"od.{suffix}"
        done = command(
            "export", "od_actual", "--from", "2024-03-05T08:00", "--to", "2024-03-05T18:00", "--output", path
        )
        assert done.err == f"{len(wanted)} rows written.\n" and len(wanted) > 150
        assert list(read(path).drop(columns="interval_start").itertuples(index=False, name=None)) == wanted


def test_text_stays_text(make_site, load, command, tmp_path):
    site, names = make_site(), ["火车东站", "=1+1", "@SUM(A1)", "-2+3", "-1", 'a,"b"', "NA", "http://a.example"]
    stations = pd.DataFrame({"station_id": [f"00{key}" for key in range(len(names))], "name": names})
    load(site, "stations", stations)
    for suffix in READERS:
        command("export", "stations", *DAY, "--output", tmp_path / f"s.{suffix}")
    assert pd.read_parquet(tmp_path / "s.parquet")[["station_id", "name"]].equals(stations)
    assert [row["name"] for row in json.loads((tmp_path / "s.json").read_bytes())] == names
    cells = list(openpyxl.load_workbook(tmp_path / "s.xlsx").active.iter_rows(min_row=2, max_col=2))
    assert [[cell.value for cell in row] for row in cells] == stations.to_numpy().tolist()
    assert {(cell.data_type, cell.hyperlink) for row in cells for cell in row} == {("s", None)}
    written = pd.read_csv(tmp_path / "s.csv", keep_default_na=False).name.tolist()
    assert written == ["火车东站", "'=1+1", "'@SUM(A1)", "'-2+3", *names[4:]]
    assert (tmp_path / "s.csv").read_text(encoding="utf-8").startswith("\ufeffstation_id")


def test_the_repeated_hour_stays_two_hours(make_site, load, command, tmp_path):
    site = make_site(timezone="Europe/London")
    load(site, "weather", "time,temperature_c\n2024-10-27T00:00Z,1\n2024-10-27T01:00Z,2\n2024-10-27T03:00Z,3\n")
    for suffix in READERS:
        command("export", "weather", "--from", "2024-10-26", "--to", "2024-10-27", "--output", tmp_path / f"w.{suffix}")
    times = ["2024-10-27 01:00:00+01:00", "2024-10-27 01:00:00+00:00"]
    assert pd.read_csv(tmp_path / "w.csv").time.tolist() == times
    assert [row["time"].replace("T", " ") for row in json.loads((tmp_path / "w.json").read_bytes())] == times
    assert list(map(str, pd.read_parquet(tmp_path / "w.parquet").time)) == times
    cells = openpyxl.load_workbook(tmp_path / "w.xlsx").active["A"][1:]
    assert [(cell.value, cell.number_format[-7:]) for cell in cells] == [
        (datetime(2024, 10, 27, 1), '"+0100"'),
        (datetime(2024, 10, 27, 1), '"+0000"'),
    ]


def test_a_refused_export_names_the_cause_and_leaves_the_old_file(simulated_site, command, tmp_path, monkeypatch):
    simulated_site(days=4, kinds=["counts"])
    monkeypatch.setattr(export, "SHEET_ROWS", 119)  # the day has 120
    (folder := tmp_path / "out").mkdir()
    (old := folder / "old.xlsx").write_text("old")
    for view, span, path, words in (
        ("station_actual", DAY, old, "more than 119 rows"),
        ("station_actuals", DAY, old, 'nearest valid one is "station_actual"'),
        ("stations; drop view stations", DAY, old, "no view"),
        ("stations", ("--from", "2024-03-08", "--to", "2024-03-07"), old, "reversed"),
        ("stations", ("--from", "7/3/2024", "--to", "2024-03-08"), old, "not a time"),
        ("stations", DAY, folder / "a.xls", ".xlsx"),
        ("stations", DAY, folder / "none" / "a.csv", "folder that exists"),
    ):
        refused = command("export", view, *span, "--output", path)
        assert refused.status == 1 and words in refused.err
    assert list(folder.iterdir()) == [old] and old.read_text() == "old"
    monkeypatch.setattr(export, "SHEET_ROWS", 120)
    assert command("export", "station_actual", *DAY, "--output", old).status == 0


def test_the_python_api_gives_typed_frames_and_cannot_write(forecast_site):
    _, names = forecast_site()
    metro = connect()
    frame = metro.view("station_forecast", date(2024, 3, 7), "2024-03-07T08:00", station=["S001", "S'2"])
    assert frame.interval_start.tolist() == list(pd.date_range("2024-03-07 06:00", periods=2, freq="h", tz="UTC"))
    assert (frame.entries.dtype, frame.horizon.dtype) == ("float64", "int64")
    assert metro.view("stations").name.tolist() == names
    assert metro.view("stations", station_id=[]).empty
    odd = metro.query("select unnest(array['', null, e'a\\nb', '5%']) as \"x\ny\";")["x\ny"]
    assert odd.fillna("null").tolist() == ["", "null", "a\nb", "5%"]
    for wrong in ("select * from nowhere", "delete from stations", "commit; delete from stations"):
        with pytest.raises(InputError):
            metro.query(wrong)
    with pytest.raises(InputError, match='nearest valid one is "station"'):
        metro.view("station_actual", staton="S001")


def test_every_example_answers_and_every_view_is_exported_and_documented(forecast_site, load, command, query, tmp_path):
    site, _ = forecast_site("[alerts]\nload_factor = 0.1")
    load(site, "weather", "time,temperature_c\n" + "".join(f"2024-03-07 {h:02}:00,1\n" for h in range(24)) + "never,1")
    load(site, "events", "start,end,station,kind,attendance\n2024-03-07 18:00,2024-03-07 20:00,S001,crowd,900")
    load(site, "calendar", "date,kind\n2024-03-11,holiday\n2024-03-07,workday")
    [(one, other, line)] = query(site, "select from_station, to_station, line from links order by 1, 2 limit 1")
    load(site, "service", f"line,start,end,headway_minutes\n{line},06:00,22:00,5")
    closure = "start,end,station,to_station,kind\n2024-03-07 {}:00,2024-03-07 {}:00," + f"{one},{other},closed"
    load(site, "events", closure.format(12, 14))
    load(site, "counts", "interval_start,interval_end,station,entries\n2024-03-07 20:00,2024-03-07 21:00,S003,999999")
    write_outlook(site, site.clock.issue_at("2024-03-07T05:00"))
    (tmp_path / "works.csv").write_text(closure.format(15, 17))
    assert command("what-if", tmp_path / "works.csv", "--name", "works", "--at", "2024-03-07T05:00").status == 0
    score_days(site)
    manual, examples = (ROOT / "docs/sql.md").read_text(encoding="utf-8"), sorted(ROOT.glob("sql/examples/*.sql"))
    assert len(examples) == 13
    for example in examples:
        answer = command("sql", example.read_text(encoding="utf-8"))
        assert answer.status == 0 and answer.out.count("\n") > 1 and example.name in manual, (example, answer.err)
    for (view,) in query(site, "select viewname from pg_views where schemaname = 'odpredict'"):
        rows = export.export_view(site, view, "2024-03-07", "2024-03-08", tmp_path / "view.parquet")
        assert len(pd.read_parquet(tmp_path / "view.parquet")) == rows
        assert f"`{view}`" in manual and (rows or view in ("model_versions", "ingested_files")), view
    session = {}
    exec(re.search("```python\n(.*?)```", manual, re.DOTALL)[1], session)
    assert len(session["forecast"]) and len(session["totals"])
