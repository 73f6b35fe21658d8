"""The Prefect server that `up` runs, on the site's PostgreSQL."""

from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

from odpredict.runtime.postgres.cluster import HOST
from odpredict.runtime.state import RunState, python_module
from odpredict.site import Site
from odpredict.store.prefect_home import make_room_for_prefect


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
        **_database(site),
        **{f"PREFECT_SERVER_SERVICES_{name}": value for name, value in services.items()},
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(RunState(site.folder).prefect_home / "ui"),
        # Prefect's default would let any web page that the operator visits start runs.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
    }


def _database(site: Site) -> dict[str, str]:
    given = {key: str(value) for key, value in conninfo_to_dict(site.database.url).items()}
    home = make_room_for_prefect(site.database)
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
        "PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS_SEARCH_PATH": home.search_path,
        **{f"PG{key.upper()}": value for key, value in given.items() if key.startswith("ssl")},
    }
