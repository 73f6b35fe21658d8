import re
from urllib.parse import urlsplit

import pandas as pd
import psycopg
import pytest

from odpredict.api import connect
from odpredict.errors import InputError
from odpredict.site import Site
from odpredict.store.database import Database
from odpredict.store.prefect_home import make_room_for_prefect


def analyst(command):
    return psycopg.connect(command("analyst").out.strip(), autocommit=True)


def test_an_analyst_reads_every_view_in_local_time_and_no_table(simulated_site, command, query):
    site, _ = simulated_site(days=9)
    assert command("forecast", "--at", "2024-03-12T08:00").status == 0
    views = query(site, "select viewname from pg_views where schemaname = 'odpredict'")
    with analyst(command) as connection:
        rows = {view: connection.execute(f"select * from {view}").fetchall() for (view,) in views}
        assert all(rows[view] for view in ("od_forecast", "station_forecast", "section_forecast", "od_actual"))
        assert connection.execute("show timezone").fetchone() == ("UTC",)
        readable = connection.execute(
            """select relname from pg_class where relnamespace = 'odpredict_store'::regnamespace
               and relkind in ('r', 'p', 'v') and has_table_privilege(oid, 'select, insert, update, delete')"""
        )
        assert readable.fetchall() == []
        connection.execute("set default_transaction_read_only = off")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("delete from forecast_runs")


@pytest.mark.parametrize(
    "text",
    [
        "select * from odpredict_store.site",
        "select pg_read_file('PG_VERSION')",
        "select set_config('role', 'odpredict', true)",
        "create table mine (n integer)",
        "select 1; delete from odpredict_store.site",
    ],
)
def test_the_sql_command_has_an_analysts_rights_only(make_site, command, query, text):
    site = make_site()
    assert command("sql", text).status == 1
    assert query(site, "select count(*) from odpredict_store.site") == [(1,)]


def test_pandas_reads_a_view_with_the_analysts_url(make_site, load, command):
    load(make_site(), "stations", "station_id,name\n007,北站\n")
    url = command("analyst").out.strip().replace("postgresql:", "postgresql+psycopg:")
    assert pd.read_sql("select station_id, name from stations", url).to_numpy().tolist() == [["007", "北站"]]


def test_a_new_password_shuts_out_the_old_one(make_site, command):
    make_site()
    old, new = command("analyst").out.strip(), command("analyst", "--new-password").out.strip()
    psycopg.connect(new).close()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(old)
    assert command("sql", "select current_user").out.split() == ["current_user", urlsplit(new).username]


def test_one_sites_analyst_cannot_read_another_site(make_site, command):
    make_site()
    url = command("analyst").out.strip()
    other = urlsplit(make_site().database.url).path[1:]
    with psycopg.connect(url, dbname=other) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute("select * from odpredict.stations")


def test_the_analysts_password_has_both_cases_a_digit_and_a_symbol(make_site, command):
    make_site()
    password = urlsplit(command("analyst").out.strip()).password
    assert all(re.search(kind, password) for kind in ("[a-z]", "[A-Z]", "[0-9]", r"\W"))


@pytest.fixture
def site_without_roles(new_database, tmp_path, monkeypatch):
    parts = urlsplit(new_database())
    name = parts.path[1:]
    with Database(parts.geturl()).connection() as administrator:
        administrator.execute(
            f"create role {name} login password 'for-this-test'; alter database {name} owner to {name}"
        )
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", f"postgresql://{name}:for-this-test@127.0.0.1:{parts.port}/{name}")
    monkeypatch.setenv("ODPREDICT_SITE", str(tmp_path))
    return Site.create(tmp_path, "UTC")


def test_without_roles_a_query_still_reads_the_views_only(site_without_roles, command, query):
    [(records,)] = query(site_without_roles, "select 'odpredict_store.records'::regclass::oid")
    for text in (
        "select data from odpredict_store.records",
        'select * from stations where exists (select from "odpredict_store" . "records")',
        "explain (analyze) select * from ODPREDICT_STORE.records",
        "select query_to_xml('table odpredict' || '_store.records', true, true, '')",
        f"select table_to_xml({records}, true, true, '')",
    ):
        assert "permission denied for schema odpredict_store" in command("sql", text).err
    assert "read-write mode" in command("sql", "select set_config('transaction_read_only', 'off', true)").err
    for (view,) in query(site_without_roles, "select viewname from pg_views where schemaname = 'odpredict'"):
        assert connect().query(f"table {view}") is not None
    with pytest.raises(InputError, match="permission denied"):
        connect().query("table odpredict_store.records")
    for text in ("select name, name, '%' from stations; -- all", "explain table od_forecast", "show timezone"):
        assert command("sql", text).status == 0


def test_the_planner_keeps_no_samples_of_card_hashes(site_without_roles, load, query):
    load(site_without_roles, "stations", "station_id,name\nA,North\n")
    taps = "".join(f"{hour},2024-03-04 {hour:02}:00,A,entry\n" for hour in range(6, 22))
    load(site_without_roles, "taps", f"card,time,station,direction\n{taps}")
    query(site_without_roles, "analyze odpredict_store.records")
    sampled = query(site_without_roles, "select attname from pg_stats where tablename = 'records'")
    assert ("size",) in sampled and ("data",) not in sampled


def test_a_site_works_where_it_may_create_neither_roles_nor_databases(site_without_roles, tmp_path, command):
    site, name = site_without_roles, urlsplit(site_without_roles.database.url).username
    assert command("sql", "select count(*) from stations").out.split() == ["count", "0"]
    assert command("sql", "with gone as (delete from odpredict_store.site returning id) select * from gone").status == 1
    assert "administrator" in command("analyst").err
    assert make_room_for_prefect(site.database) == (name, "odpredict_prefect,public")
    assert command("backup", tmp_path / "backup.zip").status == 0
    assert command("restore", tmp_path / "backup.zip").status == 0
