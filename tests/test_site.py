import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from odpredict.domain.clock import Clock
from odpredict.errors import WrongSite
from odpredict.site import Site
from odpredict.store import migrations


def edit(site, old, new):
    path = site.folder / "odpredict.toml"
    path.write_text(path.read_text().replace(old, new))


def test_init_writes_settings_once_and_is_safe_to_run_twice_at_once(new_database, tmp_path, monkeypatch, command):
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    folder = tmp_path / "métro"
    folder.mkdir()
    (folder / "odpredict.toml").write_text('[network]\ntimezone = "UTC"\n')
    with ThreadPoolExecutor() as pool:
        assert len({site.id for site in pool.map(Site.create, [folder] * 3, ["UTC"] * 3)}) == 1
    assert command("init", folder, "--timezone", "UTC").status == command("init", folder).status == 0
    assert "--timezone" in command("init", tmp_path / "new").err
    assert (folder / "odpredict.toml").read_text() == '[network]\ntimezone = "UTC"\n'
    assert (folder / "inbox" / "taps").is_dir()


def test_init_with_a_bad_time_zone_makes_nothing(tmp_path, command):
    outcome = command("init", tmp_path / "new", "--timezone", "Europe/Pari")
    assert (outcome.status, "Europe/Paris" in outcome.err, (tmp_path / "new").exists()) == (1, True, False)


def test_another_sites_database_is_refused(make_site, tmp_path, command):
    site = make_site('name = "north"')
    assert 'holds the site "north"' in command("init", tmp_path, "--timezone", "UTC").err
    assert Site.deployed(site.id).settings == site.settings
    with pytest.raises(WrongSite):
        Site.deployed("another id")


def test_an_unreachable_database_is_one_line_without_the_password(make_site, monkeypatch, command):
    make_site()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ODPREDICT_DATABASE_URL", f"postgresql://me:hunter2@127.0.0.1:{unused.getsockname()[1]}/x")
        outcome = command("status", "--json")
    assert (outcome.status, len(outcome.err.splitlines()), json.loads(outcome.out)["ok"]) == (1, 1, False)
    assert "Cannot reach the database" in outcome.err
    assert "hunter2" not in outcome.err + outcome.out


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("insert into odpredict_store.migrations values (999)", "newer"),
        ("delete from odpredict_store.migrations where number = 2", "odpredict upgrade"),
    ],
)
def test_a_schema_of_another_version_is_refused(make_site, command, query, change, words):
    query(make_site(), change)
    assert words in command("sql", "select 1").err


def test_upgrade_applies_a_new_migration_once_and_keeps_the_data(simulated_site, command, query, monkeypatch, tmp_path):
    simulated_site(kinds=[])
    (tmp_path / "next.sql").write_text("create view odpredict.later as select count(*) from odpredict.stations")
    scripts = migrations.available() | {999: tmp_path / "next.sql"}
    monkeypatch.setattr(migrations, "available", lambda: scripts)
    assert [command("upgrade").err for _ in range(2)] == ["Applied migrations 999.\n", "The schema is up to date.\n"]
    assert command("sql", "select * from later").out == "count\n5\n"


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("interval_minutes = 60", "interval_minutes = 30", "odpredict rebuild"),
        ('"UTC"', '"Asia/Tokyo"', "make a new site"),
    ],
)
def test_the_interval_and_time_zone_change_freely_only_until_there_is_data(simulated_site, command, old, new, advice):
    edit(simulated_site(kinds=[])[0], old, new)
    assert command("sql", "select 1").status == 0
    edit(simulated_site(days=1)[0], old, new)
    outcome = command("sql", "select 1")
    assert outcome.status == 1
    assert advice in outcome.err


def test_every_view_and_column_has_a_comment(make_site, query):
    comments = query(
        make_site(),
        """select relname, attname, obj_description(c.oid), col_description(c.oid, attnum) from pg_class c
           join pg_attribute on attrelid = c.oid where relnamespace = 'odpredict'::regnamespace and attnum > 0""",
    )
    assert len({row[0] for row in comments}) >= 18
    assert [row for row in comments if None in row] == []


def test_sql_prints_whole_csv_with_the_sites_offset(make_site, command):
    make_site(timezone="Asia/Shanghai")
    select = """select '2024-03-04 00:00Z'::timestamptz as "at %s", '2024-03-04 08:00'::timestamp as wall,
                true as yes, null as nothing, 'a,"莘庄"' as text; -- and a comment"""
    assert command("sql", select).out.splitlines() == [
        "at %s,wall,yes,nothing,text",
        '2024-03-04 08:00:00+08:00,2024-03-04 08:00:00,true,,"a,""莘庄"""',
    ]
    assert len(command("sql", "select generate_series(1, 50000)").out.splitlines()) == 50_001
    assert command("sql", "explain select 1").out.startswith("QUERY PLAN")


@pytest.mark.parametrize(
    "statement",
    [
        "delete from odpredict_store.stations",
        "with gone as (delete from odpredict_store.links returning 1) select * from gone",
        "select 1; commit; drop view stations",
        "select 1) to stdout; drop view stations; copy (select 1",
        "explain analyze delete from odpredict_store.links",
        "select * from no_such_view",
    ],
)
def test_sql_cannot_write(simulated_site, command, query, statement):
    site, _ = simulated_site(kinds=[])
    outcome = command("sql", statement)
    assert (outcome.status, len(outcome.err.splitlines())) == (1, 1)
    assert query(site, "select count(*), (select count(*) > 0 from odpredict_store.links) from stations") == [(5, True)]


def test_status_is_quiet_while_all_is_well_and_names_what_is_overdue(simulated_site, command, monkeypatch):
    site, _ = simulated_site()
    now = site.clock.parse("2024-03-20T12:00:30")
    monkeypatch.setattr(Clock, "now", lambda clock: now)
    command("forecast")
    healthy = command("status", "--json")
    assert (healthy.status, json.loads(healthy.out)["attention"]) == (0, [])
    assert json.loads(healthy.out)["feeds"]["gates"]["set_delay_minutes"] == 0
    now += timedelta(days=3)
    overdue = command("status")
    assert overdue.status == 1
    assert all(words in overdue.out for words in ("gate counts end", "card records end", "forecast due"))


def test_status_warns_of_an_old_model_and_of_days_worse_than_the_profile(make_site, command, query):
    site = make_site()
    query(
        site,
        """insert into odpredict_store.accuracy (service_date, mode, target, model, horizon, published, cells, rmse)
           select '2024-03-04'::date + day, 'live', 'od', model, 1, model = 'blend', 1, rmse
           from generate_series(0, 2) day, (values ('blend', 2), ('profile', 1)) scores (model, rmse);
           insert into odpredict_store.versions
               (training, model, trained_until, device, accepted, passed, note, config, weights, checksum)
           values (gen_random_uuid(), 'blend', now() - interval '480 hours', 'cpu', true, true, '', '{}', '', '')""",
    )
    printed = command("status").out
    assert "od forecast was worse than the profile" in printed
    assert "newest model is 20 days old" in printed


def test_wrong_usage_exits_with_2(command):
    assert command("backfill", "--from", "2024-03-04").status == 2
