"""Finding a site's Prefect server. Prefect reads its settings when it is imported, so this comes first."""

import os
import time
from urllib.parse import urlsplit

from odpredict.errors import OdpredictError
from odpredict.runtime.state import RunState
from odpredict.site import Site

API_VARIABLE = "PREFECT_API_URL"


class PrefectUnreachable(OdpredictError):
    pass


def client_environment(site: Site, api_url: str) -> dict[str, str]:
    """Prefect's files stay in the site's folder, and nothing is reported to anyone."""
    defaults = {
        "DO_NOT_TRACK": "1",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "PREFECT_WORKER_QUERY_SECONDS": "4",
        "PREFECT_WORKER_WEBSERVER_HOST": "127.0.0.1",
        "PREFECT_WORKER_ENABLE_CANCELLATION": "true",
    }
    if site.state_folder.is_dir() and os.access(site.state_folder, os.W_OK):
        defaults["PREFECT_HOME"] = str(RunState(site.folder).prefect_home)
    if login := os.environ.get("PREFECT_SERVER_API_AUTH_STRING"):
        defaults["PREFECT_API_AUTH_STRING"] = login
    return {**defaults, **os.environ, API_VARIABLE: api_url}


def connect(site: Site, wait_seconds: float = 0) -> str:
    """Point this process at PREFECT_API_URL, or else at the server that `up` runs. Returns its URL."""
    api_url = os.environ.get(API_VARIABLE) or RunState(site.folder).api_url()
    if not api_url:
        raise PrefectUnreachable(f"There is no Prefect server to use. Run `odpredict up`, or set {API_VARIABLE}.")
    os.environ.update(client_environment(site, api_url))
    import prefect.main  # noqa: F401  (the server is starting meanwhile)

    deadline = time.monotonic() + wait_seconds
    while (problem := _problem()) and time.monotonic() < deadline:
        time.sleep(0.25)
    if problem:
        raise PrefectUnreachable(f"The Prefect server at {public(api_url)} {problem}.")
    return api_url


def public(url: str) -> str:
    """Without a user name and password."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _problem() -> str | None:
    import httpx
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.read_work_pools(limit=1)
    except httpx.HTTPStatusError as error:
        if error.response.status_code in (401, 403):
            return "refused the login. Check PREFECT_API_AUTH_STRING"
        return f"answered {error.response.status_code}. Check that {API_VARIABLE} ends in /api"
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError):
        return f"cannot be reached. Check that it runs, and {API_VARIABLE}"
    return None
