"""The ledger of runs."""

from datetime import datetime
from importlib.metadata import version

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
    """Its slices take its status. A failure never replaces the record of a forecast that is still there."""
    connection.execute(
        """with written as (
               insert into odpredict_store.runs
                   (task, issued_at, mode, started_at, finished_at, status, reason, version_ids, software_version)
               values (%(task)s, %(issued_at)s, %(mode)s, %(started_at)s, %(finished_at)s, %(status)s, %(reason)s,
                       %(version_ids)s, %(software)s)
               on conflict (task, issued_at) do update
                   set (mode, status, reason, started_at, finished_at, version_ids, software_version)
                     = (excluded.mode, excluded.status, excluded.reason, excluded.started_at, excluded.finished_at,
                        excluded.version_ids, excluded.software_version)
                   where excluded.status <> 'failed' or runs.status = 'failed'
               returning task, issued_at, status)
           update odpredict_store.slices s set status = w.status from written w
           where (s.issued_at, s.outlook) = (w.issued_at, w.task = 'outlook') and s.status <> w.status""",
        run._asdict()
        | {"issued_at": clock.start(run.issue), "version_ids": list(run.version_ids), "software": SOFTWARE_VERSION},
    )
