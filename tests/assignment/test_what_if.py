import re
from pathlib import Path

import pytest

from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.retention import apply_retention
from tests.test_manual import commands_of

PAGE = Path(__file__).parents[2] / "docs/closures.md"
EVENTS = "start,end,kind,station,to_station,line,factor\n"
AT = "2024-03-07T05:00"


@pytest.fixture
def what_if(command, tmp_path):
    def run(*rows, name="trial"):
        (tmp_path / "events.csv").write_text(EVENTS + "\n".join(rows))
        return command("what-if", tmp_path / "events.csv", "--name", name, "--at", AT)

    return run


def test_the_page_on_closures_leads_from_a_closed_line_to_a_number_of_buses(red_line, command, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    shown = dict(blocks)
    site = red_line(shown["toml"])
    monkeypatch.chdir(site.folder)
    Path("sunday.csv").write_text(shown["csv"])
    summary, by_hour, *published = (command(*words) for words in commands_of(PAGE))
    assert summary.out == shown["text"]
    # Each hour 1,000 go from A to E and 100 from C to E. Four fifths of them still travel, in buses of 80.
    assert by_hour.out.count(",B,D,880,11,") == 5
    assert [outcome.status for outcome in published] == [0] * 3 and published[-1].out == by_hour.out


def test_a_what_if_has_the_outlook_as_its_before_and_publishes_nothing(red_line, what_if, query):
    site = red_line()
    write_outlook(site, site.clock.issue_at(AT))
    published = (
        "select (select count(*) from events), sum(entries), (select count(*) from displaced) from station_outlook"
    )
    earlier = query(site, published)
    what_if("2024-03-07,2024-03-08,closed,,,Red,")
    outcome = what_if("2024-03-08 08:00,2024-03-08 09:00,adjust,A,,,1.5")
    assert "Affected    525 passengers" in outcome.out and "Atown: +525 entries" in outcome.out
    assert "Fullest     Red, Dtown to Etown, Fri 09:00: 1,200 passengers against 1,100, 100%" in outcome.out
    assert query(site, published) == earlier
    assert query(site, "select scenario, summary from scenarios") == [("trial", outcome.out.rstrip())]
    same = """select count(*), max(abs(s.{0}_before - o.{0})), max(abs(s.{0}_p90_before - o.{0}_p90)),
                     round(max(s.{0} - o.{0}))
              from scenario_{1}s s join {1}_outlook o using (interval_start, {2})"""
    assert query(site, same.format("entries", "station", "station"))[0][1:] == (0, 0, 525)
    lines = query(site, same.format("passengers", "line", "from_station, to_station"))
    assert lines == [(80, pytest.approx(0, abs=0.01), pytest.approx(0, abs=0.01), 499)]
    assert not query(site, "select from scenario_displaced")

    query(site, "update odpredict_store.scenarios set created_at = now() - interval '20 years'")
    apply_retention(site)
    assert not query(site, "select from odpredict_store.scenario_line_rows")


def test_what_does_not_exist_or_is_out_of_reach_is_refused_and_stores_nothing(red_line, what_if, query):
    site, good = red_line(), "2024-03-08,2024-03-08,closed,C,,,"
    for rows, cause in (
        ([good] * 20 + ["2024-03-08,2024-03-08,closed,Xville,,,"], "Xville"),
        (["2024-03-08,2024-03-08,closed,A,F,,"], 'no line runs between "Atown" (A) and "Ftown" (F)'),
        (["2024-03-08,2024-03-08,closed,,,Blue,"], '"Blue" is not a known line'),
        (["2024-03-05,2024-03-06,closed,C,,,"], "No event falls in the service hours from 2024-03-07 on"),
        (["2025-03-08,2025-03-08,closed,C,,,"], "at most 92 days ahead"),
        ([], "no events"),
    ):
        outcome = what_if(*rows)
        assert (outcome.status, cause in outcome.err) == (1, True), outcome.err
    assert "needs a name" in what_if(good, name=" ").err
    assert not query(site, "select from scenarios")
    long = what_if("2024-04-01,2030-01-01,closed,C,,,").out
    assert "Monday 2024-04-01 to Sunday 2024-04-07" in long and "more days, which are not worked out" in long
