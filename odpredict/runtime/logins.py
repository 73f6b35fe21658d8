"""The addresses and passwords of what runs for a site."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from odpredict.errors import SettingsError
from odpredict.output import create_secret
from odpredict.runtime.postgres.cluster import HOST
from odpredict.runtime.state import RunState
from odpredict.site import STATE_FOLDER, site_folder

API_VARIABLE = "PREFECT_API_URL"
LOGIN_VARIABLE = "PREFECT_API_AUTH_STRING"
SERVER_LOGIN_VARIABLE = "PREFECT_SERVER_API_AUTH_STRING"
TOKEN_VARIABLE = "ODPREDICT_DASHBOARD_TOKEN"
TOKEN_FILE = "dashboard-token"


class PrefectLogin(NamedTuple):
    api_url: str | None
    auth_string: str | None


class Logins(NamedTuple):
    """What `odpredict logins` prints. A value is None where there is no such thing."""

    prefect_api_url: str | None
    prefect_auth_string: str | None
    dashboard_url: str | None
    dashboard_token: str | None

    @property
    def dashboard_link(self) -> str | None:
        return self.dashboard_url and f"{self.dashboard_url}/?{urlencode({'token': self.dashboard_token})}"


def site_logins(folder: Path) -> Logins:
    running = RunState(folder).read()
    return Logins(*prefect_login(folder), running.dashboard_url, running.dashboard_token or dashboard_token(folder))


def dashboard_token(folder: Path) -> str | None:
    """None on a machine that has neither the variable nor the site's folder."""
    if given := os.environ.get(TOKEN_VARIABLE):
        return given
    return kept_secret(folder, TOKEN_FILE) if (folder / STATE_FOLDER).is_dir() else None


def token_to_serve(folder: Path) -> str:
    """Away from the site's folder, the token is kept in the current one, where `logins` then finds it."""
    if token := dashboard_token(folder):
        return token
    (site_folder(None) / STATE_FOLDER).mkdir(exist_ok=True)
    return kept_secret(site_folder(None), TOKEN_FILE)


def prefect_login(folder: Path) -> PrefectLogin:
    """For the server in PREFECT_API_URL, or else the one that `up` runs. A password goes only to its own server."""
    running, given = RunState(folder).read(), given_api_url()
    if running.api_url and given in (None, normalized(running.api_url)):
        return PrefectLogin(running.api_url, running.auth_string or given_login())
    return PrefectLogin(os.environ.get(API_VARIABLE) or None, given_login())


def own_server_login(folder: Path) -> str:
    """As name:password."""
    return os.environ.get(SERVER_LOGIN_VARIABLE) or f"admin:{kept_secret(folder, 'prefect-password')}"


def kept_secret(folder: Path, name: str) -> str:
    """Made on first use, in a file of the site's that only its owner can read."""
    path = folder / STATE_FOLDER / name
    if not path.exists():
        create_secret(path)
    if not (secret := path.read_text().strip()):
        raise SettingsError(f"{path} is empty. Delete it, and a new secret is made.")
    return secret


def given_api_url() -> str | None:
    return normalized(os.environ.get(API_VARIABLE, "")) or None


def given_login() -> str | None:
    return os.environ.get(LOGIN_VARIABLE) or os.environ.get(SERVER_LOGIN_VARIABLE) or None


def normalized(url: str) -> str:
    return url.rstrip("/").replace("//localhost:", f"//{HOST}:")
