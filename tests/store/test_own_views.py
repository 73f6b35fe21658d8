"""Views that users build on ours outlive a restore and an upgrade."""

import psycopg
import pytest

from odpredict.site import Site
from odpredict.store import migrations, own_views

OWN = """
create schema "Reports";
create view "Reports".northern as select station_id, name from stations where name like 'N%';
comment on view "Reports".northern is 'O''Hare too';
create materialized view "Reports".counted as select count(*) as n from "Reports".northern;
create unique index on "Reports".counted (n);
create view odpredict.mine as select n + 1 as more from "Reports".counted"""
ALL = """select (select name from "Reports".northern), (select more from mine),
                obj_description('"Reports".northern'::regclass),
                (select count(*) from pg_indexes where tablename = 'counted')"""
INTACT = [("North", 2, "O'Hare too", 1)]


@pytest.fixture
def site(make_site, load):
    site = make_site()
    load(site, "stations", "station_id,name\nA,North\nB,South\n")
    return site


@pytest.fixture
def next_migration(monkeypatch, tmp_path):
    def add(script):
        (tmp_path / "next.sql").write_text(script)
        scripts = migrations.available() | {999: tmp_path / "next.sql"}
        monkeypatch.setattr(migrations, "available", lambda: scripts)

    return add


def test_none_of_our_views_is_taken_for_a_users(site):
    with site.database.connection() as connection:
        assert own_views.find(connection, migrations.our_views(connection)) == []


def test_a_restore_keeps_them_with_their_readers_and_so_does_its_copy(
    site, command, query, tmp_path, monkeypatch, new_database
):
    command("backup", tmp_path / "before-the-views.zip")
    query(site, OWN)
    query(site, 'grant usage on schema "Reports" to public; grant select (name) on "Reports".northern to public')
    assert command("restore", tmp_path / "before-the-views.zip").status == 0
    assert query(site, ALL) == INTACT
    with psycopg.connect(command("analyst").out.strip()) as analyst:
        assert analyst.execute('select name, more from "Reports".northern, mine').fetchall() == [("North", 2)]

    query(site, "create table public.depots (id text); create view public.joined as select * from stations, depots")
    command("backup", tmp_path / "with-the-views.zip")
    (copy,) = site.state_folder.glob("before-restore-*.zip")
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    monkeypatch.setenv("ODPREDICT_SITE", str(tmp_path / "elsewhere"))
    assert command("restore", copy).status == 0
    assert query(Site.load(), ALL) == INTACT
    restored = command("restore", tmp_path / "with-the-views.zip")
    assert restored.status == 0 and 'public.joined was left out: relation "public.depots"' in restored.err


def test_an_upgrade_that_replaces_our_view_keeps_them(site, command, query, next_migration):
    query(site, f"{OWN}; grant select on stations to pg_monitor")
    next_migration(
        """drop view odpredict.stations cascade;
           create view odpredict.stations as select 1 as new, station_id, name from odpredict_store.stations"""
    )
    assert command("upgrade").status == 0
    assert query(site, "select has_table_privilege('pg_monitor', 'stations', 'select')") == [(True,)]
    assert query(site, ALL) == INTACT


def test_a_view_that_no_longer_fits_stops_the_upgrade_whole(site, command, query, next_migration):
    query(site, OWN)
    next_migration("alter view odpredict.stations rename column name to title")
    assert 'Your view "Reports".northern could not be kept' in command("upgrade").err
    assert query(site, ALL) == INTACT


def test_a_restore_drops_nothing_else_that_is_built_on_our_views(site, command, query, tmp_path):
    command("backup", tmp_path / "saved.zip")
    query(site, "create function public.every() returns setof stations language sql as 'select * from stations'")
    assert "function every() depends" in command("restore", tmp_path / "saved.zip").err
    assert len(query(site, "select public.every()")) == 2
