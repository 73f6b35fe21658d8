"""Finding a site's Prefect server. Prefect reads its settings when it is imported, so this comes first."""

import os
import time
from urllib.parse import urlsplit

from odpredict.errors import OdpredictError
from odpredict.runtime.logins import API_VARIABLE, LOGIN_VARIABLE, prefect_login
from odpredict.runtime.state import RunState
from odpredict.site import Site

KEY_VARIABLE = "PREFECT_API_KEY"


class PrefectUnreachable(OdpredictError):
    pass


def client_environment(site: Site, api_url: str, login: str | None) -> dict[str, str]:
    """Prefect's files stay in the site's folder, and nothing is reported to anyone."""
    defaults = {
        "DO_NOT_TRACK": "1",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "PREFECT_WORKER_QUERY_SECONDS": "4",
        "PREFECT_WORKER_ENABLE_CANCELLATION": "true",
    }
    if site.state_folder.is_dir() and os.access(site.state_folder, os.W_OK):
        defaults["PREFECT_HOME"] = str(RunState(site.folder).prefect_home)
    return {**defaults, **os.environ, API_VARIABLE: api_url, **({LOGIN_VARIABLE: login} if login else {})}


def connect(site: Site, wait_seconds: float = 0) -> str:
    """Point this process at PREFECT_API_URL, or else at the server that `up` runs. Returns its URL."""
    api_url, login = prefect_login(site.folder)
    if not api_url:
        raise PrefectUnreachable(f"There is no Prefect server to use. Run `odpredict up`, or set {API_VARIABLE}.")
    os.environ.update(client_environment(site, api_url, login))
    import prefect.main  # noqa: F401  (the server is starting meanwhile)

    deadline = time.monotonic() + wait_seconds
    while (problem := _problem(api_url)) and time.monotonic() < deadline:
        time.sleep(0.25)
    if problem:
        raise PrefectUnreachable(f"The Prefect server at {public(api_url)} {problem}.")
    return api_url


def public(url: str) -> str:
    """Without a user name and password."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _problem(api_url: str) -> str | None:
    import httpx
    from prefect import get_client

    is_cloud = "/workspaces/" in api_url
    try:
        with get_client(sync_client=True) as client:
            client.read_work_pools(limit=1)
    except httpx.HTTPStatusError as error:
        if error.response.status_code in (401, 403):
            return f"refused the login. {_login_advice(is_cloud)}"
        expected = "names your account and workspace" if is_cloud else "ends in /api"
        return f"answered {error.response.status_code}. Check that {API_VARIABLE} {expected}"
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError):
        return f"cannot be reached. Check that it runs, and {API_VARIABLE}"
    return None


def _login_advice(is_cloud: bool) -> str:
    has_password = bool(os.environ.get(LOGIN_VARIABLE))
    if is_cloud and has_password:
        return f"Prefect Cloud takes {KEY_VARIABLE}, which is not sent while {LOGIN_VARIABLE} is set. Unset that"
    if is_cloud or (os.environ.get(KEY_VARIABLE) and not has_password):
        return f"Check {KEY_VARIABLE}"
    return f"Check {LOGIN_VARIABLE}. For a server that `up` runs, `odpredict logins` prints it"
