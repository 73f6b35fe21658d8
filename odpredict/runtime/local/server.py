"""The Prefect server that `up` runs, on the site's PostgreSQL."""

import os

from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

from odpredict.runtime.logins import SERVER_LOGIN_VARIABLE, own_server_login
from odpredict.runtime.postgres.cluster import HOST
from odpredict.runtime.state import RunState, python_module
from odpredict.site import Site
from odpredict.store.database import Database
from odpredict.store.prefect_home import make_room_for_prefect

CONNECT_ARGS = "PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS"


def command(port: int) -> list[str]:
    return python_module("odpredict.runtime.local.prefect_cli", "server", "start", f"--host={HOST}", f"--port={port}")


def environment(site: Site, port: int) -> dict[str, str]:
    services = {
        "DB_VACUUM_ENABLED": "events,orphans",
        "PAUSE_EXPIRATIONS_ENABLED": "false",
        "REPOSSESSOR_LOOP_SECONDS": "60",
        "CLEANUP_RECONCILER_LOOP_SECONDS": "60",
        "LATE_RUNS_LOOP_SECONDS": "15",
    }
    return {
        **database_environment(site.database),
        SERVER_LOGIN_VARIABLE: own_server_login(site.folder),
        **{f"PREFECT_SERVER_SERVICES_{name}": value for name, value in services.items()},
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(RunState(site.folder).prefect_home / "ui"),
        # Prefect's default would let any web page that the operator visits start runs.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
    }


def database_environment(database: Database) -> dict[str, str]:
    given = {key: str(value) for key, value in conninfo_to_dict(database.url).items()}
    home = make_room_for_prefect(database)
    host, port = given.get("host", ""), given.get("port", "")
    by_name = not host.startswith("/") and "," not in host  # the others do not fit before a URL's path
    url = URL.create(
        "postgresql+asyncpg",
        given.get("user"),
        given.get("password"),
        (host or None) if by_name else None,
        int(port) if by_name and port else None,
        home.database,
        {} if by_name else {key: given[key] for key in ("host", "port") if key in given},
    )
    return {
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": url.render_as_string(hide_password=False),
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        f"{CONNECT_ARGS}_SEARCH_PATH": home.search_path,
        **_tls(given),
    }


def _tls(given: dict[str, str]) -> dict[str, str]:
    """Prefect's driver reads libpq's variables, but takes the root certificate "system" for the name of a file."""
    variables = {f"PG{key.upper()}": value for key, value in given.items() if key.startswith("ssl")}
    in_force = os.environ | variables
    if in_force.get("PGSSLROOTCERT") != "system":
        return variables
    files = {"CERT_FILE": in_force.get("PGSSLCERT"), "KEY_FILE": in_force.get("PGSSLKEY")}
    options = {"ENABLED": "true", "CHECK_HOSTNAME": "true", **files}
    return {f"{CONNECT_ARGS}_TLS_{name}": value for name, value in options.items() if value}
