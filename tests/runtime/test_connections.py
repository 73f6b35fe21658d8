"""Other people's servers, and what an earlier release left behind. None of these needs a Prefect server."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from odpredict.errors import SettingsError
from odpredict.runtime import postgres
from odpredict.runtime.local import processes, server
from odpredict.runtime.logins import own_server_login, site_logins
from odpredict.runtime.postgres.cluster import Cluster
from odpredict.runtime.postgres.locks import holding
from odpredict.runtime.state import Running, RunState
from odpredict.store.database import Database
from odpredict.store.prefect_home import make_room_for_prefect
from tests.runtime.running_site import ODPREDICT, eventually

ASK_AS_PREFECT = """
import asyncio, sqlalchemy
from prefect.server.database import provide_database_interface

async def main():
    async with provide_database_interface().session_context() as session:
        print(await session.scalar(sqlalchemy.text("select ssl from pg_stat_ssl where pid = pg_backend_pid()")))

asyncio.run(main())
"""
# What Azure answers until the extension is in azure.extensions.
REFUSE_EXTENSIONS = """
create function refuse() returns event_trigger language plpgsql as $$ begin
    raise feature_not_supported using message = 'extension "pg_trgm" is not allow-listed'; end $$;
create event trigger refuse on ddl_command_start when tag in ('CREATE EXTENSION') execute function refuse()"""


@pytest.fixture
def state(tmp_path):
    state = RunState(tmp_path)
    state.prepare()
    return state


def test_each_site_keeps_a_password_of_its_own_unless_one_is_given(state, tmp_path, monkeypatch):
    RunState(tmp_path / "other").prepare()
    assert own_server_login(tmp_path) == own_server_login(tmp_path) != own_server_login(tmp_path / "other")
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "me:mine")
    assert own_server_login(tmp_path) == "me:mine"


@pytest.mark.parametrize(
    ("given", "login"),
    [("", "admin:ours"), ("http://localhost:4200/api/", "admin:ours"), ("http://127.0.0.1:4300/api", None)],
)
def test_the_password_goes_only_to_the_sites_own_server(state, tmp_path, monkeypatch, given, login):
    monkeypatch.setenv("PREFECT_API_URL", given)
    with holding(state.life_lock):
        state.write(Running("http://127.0.0.1:4200/api", "admin:ours", ready=True))
        assert site_logins(tmp_path).prefect_auth_string == login


def test_logins_says_when_no_server_runs(state, tmp_path, command):
    outcome = command("logins", "--json", "--site", tmp_path)
    assert (json.loads(outcome.out)["prefect_api_url"], "odpredict up" in outcome.err) == (None, True)


def test_logins_keeps_one_token_for_the_page_unless_one_is_given(state, tmp_path, command, monkeypatch):
    first, again = (json.loads(command("logins", "--json", "--site", tmp_path).out) for _ in range(2))
    assert list(first) == ["prefect_api_url", "prefect_auth_string", "dashboard_url", "dashboard_token"]
    assert first == again and len(first["dashboard_token"]) >= 32
    assert (tmp_path / ".odpredict" / "dashboard-token").stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("ODPREDICT_DASHBOARD_TOKEN", "mine")
    assert "dashboard_token      mine" in command("logins", "--site", tmp_path).out


def test_down_stops_what_the_first_release_left_running(state, tmp_path):
    home = state.home.stat()
    (state.home / "supervisor.json").write_text('{"api_url": "http://127.0.0.1:4200/api", "ready": true}')
    marks = [f"{home.st_dev}:{home.st_ino}:{role}" for role in ("supervisor", "server", "worker", "feed")]
    left = [subprocess.Popen(["sleep", "60"], env=os.environ | {"ODPREDICT_STARTED_FOR": mark}) for mark in marks]
    with holding(state.life_lock):
        assert state.read() == Running("http://127.0.0.1:4200/api", None, ready=True)
    assert processes.down(tmp_path)
    assert [process.wait(5) for process in left] == [-15] * 4


def test_a_refused_cloud_key_is_blamed_on_the_key(make_site):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(401)

        do_GET = do_POST

    make_site()
    with HTTPServer(("127.0.0.1", 0), Refusing) as cloud:
        threading.Thread(target=cloud.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{cloud.server_port}/api/accounts/1/workspaces/2"
        environment = os.environ | {"PREFECT_API_URL": url, "PREFECT_API_KEY": "expired"}
        refusal = subprocess.run([*ODPREDICT, "deploy"], env=environment, capture_output=True, text=True)
        cloud.shutdown()
    assert refusal.stderr.strip().endswith("refused the login. Check PREFECT_API_KEY.")


def test_a_server_that_does_not_allow_pg_trgm_is_told_how_to(new_database):
    database = Database(new_database())
    with database.connection() as connection:
        name = connection.info.dbname
        connection.execute(f"create database {name}_prefect")
    with Database(database.url.replace(f"/{name}", f"/{name}_prefect")).connection() as connection:
        connection.execute(REFUSE_EXTENSIONS)
        with pytest.raises(SettingsError, match=r"not allow-listed.*azure\.extensions"):
            make_room_for_prefect(database)
        connection.execute("drop event trigger refuse")
        make_room_for_prefect(database)
        assert connection.execute("select similarity('a', 'a')").fetchone() == (1,)


def test_prefects_server_reaches_a_database_that_the_systems_certificates_vouch_for(tmp_path, monkeypatch):
    postgres.start(tmp_path, create=True)
    try:
        data = Cluster(tmp_path).data
        files = ["-out", data / "server.crt", "-keyout", data / "server.key"]
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        subprocess.run(["openssl", "req", "-x509", *key, *subject, *files], check=True, capture_output=True)
        for name in ("server.crt", "server.key"):
            os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
        url = postgres.start(tmp_path)
        with Database(url).connection() as connection:
            connection.execute("alter system set ssl = on")
            connection.execute("select pg_reload_conf()")
            eventually(lambda: connection.execute("show ssl").fetchone() == ("on",), seconds=10)
        monkeypatch.setenv("SSL_CERT_FILE", str(data / "server.crt"))  # stands in for the system's store
        environment = os.environ | server.database_environment(Database(f"{url}?sslrootcert=system"))
        asked = subprocess.run([sys.executable, "-c", ASK_AS_PREFECT], env=environment, capture_output=True, text=True)
        assert asked.stdout.strip() == "True", asked.stderr
    finally:
        postgres.stop(tmp_path)
