"""Which site a database holds, and that site's deployed settings."""

from dataclasses import dataclass
from datetime import time
from pathlib import Path
from typing import Any

from psycopg.rows import class_row
from psycopg.types.json import Jsonb

from odpredict.domain.clock import Clock
from odpredict.settings import Settings
from odpredict.store.database import Connection, scalar


@dataclass(frozen=True)
class Identity:
    id: str
    settings: dict[str, Any]
    folder: str
    timezone: str
    interval_minutes: int
    day_turns: time


def read_identity(connection: Connection) -> Identity:
    query = "select id::text, settings, folder, timezone, interval_minutes, day_turns from odpredict_store.site"
    return connection.cursor(row_factory=class_row(Identity)).execute(query).fetchall()[0]


def is_claimed(connection: Connection) -> bool:
    return bool(scalar(connection, "select exists (select from odpredict_store.site)"))


def write_identity(connection: Connection, settings: Settings, folder: Path) -> None:
    """Store the settings for workers to use. The site's id is made once and then kept."""
    clock = Clock(settings)
    written = Jsonb(settings.model_dump(mode="json", exclude_unset=True))
    connection.execute(
        """insert into odpredict_store.site (settings, folder, timezone, interval_minutes, day_turns)
           values (%s, %s, %s, %s, %s)
           on conflict (only_row) do update set (settings, folder, timezone, interval_minutes, day_turns)
            = (excluded.settings, excluded.folder, excluded.timezone, excluded.interval_minutes, excluded.day_turns)""",
        [written, str(folder), settings.network.timezone, clock.minutes, clock.day_turns],
    )


def holds_timed_data(connection: Connection) -> bool:
    tables = "records", "station_counts", "weather_values", "events"
    return any(scalar(connection, f"select exists (select from odpredict_store.{table})") for table in tables)
