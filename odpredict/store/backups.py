"""When the last backup was made."""

from datetime import datetime

from odpredict.store.database import Connection, scalar


def note_backup(connection: Connection) -> None:
    connection.execute(
        """insert into odpredict_store.last_backup (made_at) values (now())
           on conflict (only_row) do update set made_at = excluded.made_at"""
    )


def without_backup_since(connection: Connection) -> datetime:
    """The time of the last backup, or else of the site's making."""
    return scalar(
        connection,
        """select coalesce((select made_at from odpredict_store.last_backup), min(applied_at))
           from odpredict_store.migrations""",
    )
