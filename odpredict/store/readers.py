"""Waiting for other sessions to leave the site's tables, before those are changed or replaced."""

import logging
import time

import psycopg

from odpredict.errors import OdpredictError
from odpredict.store.database import Connection, scalar

# Others queue behind a session that waits for a lock. So it waits in short tries, and forecasts go on between them.
TRY_MILLISECONDS = 500
PAUSE_SECONDS = 1
PATIENCE_SECONDS = 600
OURS = """pg_class where relnamespace::regnamespace::text in ('odpredict', 'odpredict_store')
          and relkind in ('r', 'p', 'v') and pg_has_role(relowner, 'usage')"""

logger = logging.getLogger(__name__)


def lock_out_others(connection: Connection) -> None:
    """Have the site's tables and views to ourselves until the transaction ends. Says who is in the way."""
    deadline, told = time.monotonic() + PATIENCE_SECONDS, None
    while not _lock_all(connection):
        sessions = _sessions_in_the_way(connection)
        advice = "End its transaction, or run select pg_terminate_backend(PID)."
        if time.monotonic() > deadline:
            raise OdpredictError(f"The database is still in use by {sessions}. Nothing was changed. {advice}")
        if sessions and sessions != told:
            logger.warning("Waiting for %s. %s", told := sessions, advice)
        time.sleep(PAUSE_SECONDS)


def _lock_all(connection: Connection) -> bool:
    names = scalar(connection, f"select string_agg(oid::regclass::text, ', ') from {OURS} and relkind <> 'v'")
    try:
        with connection.transaction():
            connection.execute(f"set local lock_timeout = {TRY_MILLISECONDS}")
            connection.execute(f"lock table {names}")
            connection.execute("set local lock_timeout to default")
    except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
        return False
    return True


def _sessions_in_the_way(connection: Connection) -> str | None:
    connection.execute("select pg_stat_clear_snapshot()")
    return scalar(
        connection,
        f"""select string_agg(format('the session of %s with PID %s%s', usename, pid,
                                     ' (' || nullif(application_name, '') || ')'), ' and ' order by pid)
            from pg_stat_activity
            where pid <> pg_backend_pid() and datname = current_database() and usename is not null
              and pid in (select pid from pg_locks where relation in (select oid from {OURS}))""",
    )
