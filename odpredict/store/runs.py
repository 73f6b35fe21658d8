"""The ledger of runs."""

from datetime import datetime
from importlib.metadata import version

from psycopg.types.json import Jsonb

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import Clock
from odpredict.domain.runs import Mode, Run, Status, Task
from odpredict.store.database import Connection, scalar

SOFTWARE_VERSION = version("odpredict")


def runs_between(connection: Connection, clock: Clock, issues: Intervals, task: Task = Task.NEXT) -> list[Run]:
    rows = connection.execute(
        """select issued_at, mode, started_at, finished_at, status, reason, version_ids from odpredict_store.runs
           where task = %s and issued_at >= %s and issued_at < %s order by 1""",
        [task, clock.start(issues.start), clock.start(issues.stop)],
    )
    return [
        Run(task, clock.interval(issued_at), Mode(mode), started_at, finished_at, Status(status), *rest)
        for issued_at, mode, started_at, finished_at, status, *rest in rows
    ]


def first_live_issue(connection: Connection) -> datetime | None:
    return scalar(connection, "select min(issued_at) from odpredict.forecast_runs where mode = 'live'")


def write_run(connection: Connection, clock: Clock, run: Run) -> None:
    """A failure never replaces the record of a forecast that is still there."""
    values = run._asdict() | {
        "issued_at": clock.start(run.issue),
        "version_ids": list(run.version_ids),
        "correlations": run.correlations and Jsonb(run.correlations),
        "feeds": Jsonb(run.feeds) if run.feeds else None,
        "software_version": SOFTWARE_VERSION,
    }
    names = [name for name in values if name != "issue"]
    connection.execute(
        f"""insert into odpredict_store.runs ({", ".join(names)}) values ({", ".join(f"%({name})s" for name in names)})
            on conflict (task, issued_at) do update
                set ({", ".join(names)}) = ({", ".join(f"excluded.{name}" for name in names)})
                where excluded.status <> 'failed' or runs.status = 'failed'""",
        values,
    )
