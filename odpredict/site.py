"""A site: one network's settings, clock and database."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Self

from odpredict.domain.clock import Clock
from odpredict.errors import SettingsError, WrongSite
from odpredict.runtime import postgres
from odpredict.settings import FILE_NAME, Settings, default_name, parse_settings, read_settings
from odpredict.store import migrations
from odpredict.store.clock import read_clock
from odpredict.store.database import Connection, Database
from odpredict.store.holidays import refresh_public_holidays
from odpredict.store.identity import Identity, holds_timed_data, is_claimed, read_identity, write_identity

DATABASE_VARIABLE = "ODPREDICT_DATABASE_URL"
SITE_VARIABLE = "ODPREDICT_SITE"
STATE_FOLDER = ".odpredict"
DEMO_FOLDER = "odpredict-demo"
KINDS = ("stations", "links", "gtfs", "service", "taps", "trips", "od", "counts", "weather", "calendar", "events")


@dataclass(frozen=True)
class Site:
    id: str
    folder: Path  # on a remote worker, a path that may not exist
    settings: Settings
    database: Database

    @cached_property
    def clock(self) -> Clock:
        with self.database.connection() as connection:
            return read_clock(connection, self.settings)

    @property
    def name(self) -> str:
        return self.settings.network.name

    @property
    def state_folder(self) -> Path:
        return self.folder / STATE_FOLDER

    @classmethod
    def load(cls, folder: Path | str | None = None, *, to_rebuild: bool = False) -> Self:
        """The site in a folder or, where there is only a database URL, the one deployed to that database.

        Only `to_rebuild` may its intervals and days differ from those of the stored data.
        """
        path = site_folder(folder)
        if not (path / FILE_NAME).exists() and os.environ.get(DATABASE_VARIABLE) and folder is None:
            return cls.deployed()
        settings, database = open_folder(path)
        with database.transaction() as connection:
            migrations.require_current(connection)
            identity = _confirm(connection, settings, path, to_rebuild)
            refresh_public_holidays(connection, settings.network)
        return cls(identity.id, path, settings, database)

    @classmethod
    def deployed(cls, site_id: str | None = None) -> Self:
        """The site as last deployed, which is what flows use. A run that is meant for another site is refused."""
        url = os.environ.get(DATABASE_VARIABLE) or open_folder(site_folder(None))[1].url
        with Database(url).transaction(read_only=True) as connection:
            migrations.require_current(connection)
            identity = read_identity(connection)
        settings = parse_settings(identity.settings, "The deployed settings")
        if site_id not in (None, identity.id):
            raise WrongSite(
                f'This run is for another site than "{settings.network.name}", which the worker\'s database holds. '
                f"Check the worker's {DATABASE_VARIABLE} and its work pool."
            )
        return cls(identity.id, Path(identity.folder), settings, Database(url, identity.timezone))

    @classmethod
    def create(cls, folder: Path, timezone: str | None = None) -> Self:
        """Write the settings unless there are some, and create or upgrade the database. Safe to run again."""
        folder = folder.resolve()
        if not (folder / FILE_NAME).exists():
            if timezone is None:
                raise SettingsError(f"{folder} has no {FILE_NAME} yet. Pass --timezone ZONE, such as Europe/Paris.")
            parse_settings({"network": {"timezone": timezone}}, "--timezone")
            template = files("odpredict.settings").joinpath("template.toml").read_text(encoding="utf-8")
            quoted = {"timezone": json.dumps(timezone), "name": json.dumps(default_name(folder), ensure_ascii=False)}
            folder.mkdir(parents=True, exist_ok=True)
            (folder / FILE_NAME).write_text(template % quoted, encoding="utf-8")
        elif timezone and (written := read_settings(folder).network.timezone) != timezone:
            raise SettingsError(f'{FILE_NAME} already sets the time zone "{written}". Pass that, or edit the file.')
        for kind in KINDS:
            (folder / "inbox" / kind).mkdir(parents=True, exist_ok=True)
        cls.migrate(folder)
        return cls.load(folder)

    @staticmethod
    def migrate(folder: Path | str | None = None) -> list[int]:
        """Bring the schema up to date. Returns the numbers of the migrations applied."""
        path = site_folder(folder)
        settings, database = open_folder(path, create=True)
        with database.transaction() as connection:
            numbers = migrations.migrate(connection)
            if not is_claimed(connection):
                write_identity(connection, settings, path)
            site_id = _confirm(connection, settings, path, to_rebuild=True).id  # which needs the newest schema
        (path / STATE_FOLDER).mkdir(exist_ok=True)
        (path / STATE_FOLDER / "site-id").write_text(site_id)
        return numbers

    def deploy_settings(self) -> None:
        """Make these settings the ones that flows use."""
        with self.database.transaction() as connection:
            write_identity(connection, self.settings, self.folder)


def site_folder(folder: Path | str | None, *, or_demo: bool = True) -> Path:
    """Where nothing names a site and the current folder is none, the demo that was made in it stands in."""
    if given := folder or os.environ.get(SITE_VARIABLE):
        return Path(given).resolve()
    here = Path.cwd()
    is_no_site = not (here / FILE_NAME).exists() and not os.environ.get(DATABASE_VARIABLE)
    return here / DEMO_FOLDER if or_demo and is_no_site and (here / DEMO_FOLDER / FILE_NAME).exists() else here


def open_folder(folder: Path, *, create: bool = False) -> tuple[Settings, Database]:
    """A folder's settings and its database, started if it is embedded, with no check of the schema."""
    if not (folder / FILE_NAME).exists():
        raise SettingsError(f"{folder} has no {FILE_NAME}. Run `odpredict init --timezone ZONE`, or pass --site DIR.")
    settings = read_settings(folder)
    url = os.environ.get(DATABASE_VARIABLE) or postgres.start(folder, create=create)
    return settings, Database(url, settings.network.timezone)


def _confirm(connection: Connection, settings: Settings, folder: Path, to_rebuild: bool) -> Identity:
    """Refuse another site's database, and settings that would give stored data another meaning."""
    identity = read_identity(connection)
    held = identity.settings["network"].get("name")
    id_file = folder / STATE_FOLDER / "site-id"
    is_ours = held == settings.network.name or (id_file.exists() and id_file.read_text() == identity.id)
    if os.environ.get(DATABASE_VARIABLE) and not is_ours:
        raise WrongSite(
            f'The database holds the site "{held}", not "{settings.network.name}". '
            f"Point {DATABASE_VARIABLE} at a database of this site's own."
        )
    changes = [
        f"{what} {wanted}, but the data was stored with {stored}"
        for what, stored, wanted in (
            ("timezone", identity.timezone, settings.network.timezone),
            ("interval_minutes", identity.interval_minutes, settings.network.interval_minutes),
            ("service_start and service_end turn the day at", identity.day_turns, Clock(settings).day_turns),
        )
        if stored != wanted
    ]
    if changes and not holds_timed_data(connection):
        write_identity(connection, settings, folder)
    elif identity.timezone != settings.network.timezone:
        raise SettingsError(
            f"{FILE_NAME}: {changes[0]}. "
            "Change it back, or make a new site with `odpredict init` and load the files there."
        )
    elif changes and not to_rebuild:
        raise SettingsError(f"{FILE_NAME}: {changes[0]}. Change it back, or run `odpredict rebuild`.")
    return identity
