"""The ledger of issues."""

from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from typing import NamedTuple

from odpredict.store.database import Connection, scalar

SOFTWARE_VERSION = version("odpredict")


class StoredRun(NamedTuple):
    issued_at: datetime
    mode: str
    status: str
    reason: str | None
    started_at: datetime
    finished_at: datetime | None


def runs_between(connection: Connection, start: datetime, end: datetime) -> list[StoredRun]:
    rows = connection.execute(
        f"""select {", ".join(StoredRun._fields)} from odpredict_store.runs
            where issued_at >= %s and issued_at < %s order by 1""",
        [start, end],
    )
    return [StoredRun(*row) for row in rows]


def first_live_issue(connection: Connection) -> datetime | None:
    return scalar(connection, "select min(issued_at) from odpredict_store.runs where mode = 'live'")


def write_run(connection: Connection, run: StoredRun, version_ids: Sequence[int] = ()) -> None:
    """A failure never replaces the record of a forecast that is still there."""
    connection.execute(
        f"""insert into odpredict_store.runs ({", ".join(StoredRun._fields)}, version_ids, software_version)
            values (%s, %s, %s, %s, %s, %s, %s, %s)
            on conflict (issued_at) do update
                set (mode, status, reason, started_at, finished_at, version_ids, software_version)
                  = (excluded.mode, excluded.status, excluded.reason, excluded.started_at, excluded.finished_at,
                     excluded.version_ids, excluded.software_version)
                where excluded.status <> 'failed' or runs.status = 'failed'""",
        [*run, list(version_ids), SOFTWARE_VERSION],
    )
