"""Starting, skipping and deleting a site's flow runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from functools import partial
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY
from odpredict.errors import OdpredictError
from odpredict.runtime.prefect.names import LIVE_QUEUE, site_tag
from odpredict.runtime.prefect.paging import every_page
from odpredict.runtime.prefect.schedules import grace, unscheduled_issues
from odpredict.site import Site
from odpredict.store.runs import first_live_issue, runs_between

PATIENCE_SECONDS = 300


class RunFailed(OdpredictError):
    pass


def start_run(site: Site, flow: str, *, wait: bool) -> None:
    seconds = PATIENCE_SECONDS if wait else 0
    run: FlowRun = run_deployment(f"{flow}/{site.name}", timeout=seconds, poll_interval=0.5, as_subflow=False)  # type: ignore[assignment]
    if wait and not (run.state and run.state.is_completed()):
        detail = f"is {run.state.name}: {run.state.message}" if run.state else "did not start"
        raise RunFailed(f'The run "{run.name}" {detail} See the logs in {site.state_folder / "logs"}.')


@contextmanager
def runs_for_days(days: Sequence[date]) -> Iterator[dict[date, UUID]]:
    """Schedule the current backfill once more for each day, in order. What is still waiting at the end is withdrawn."""
    offered = {}
    try:
        with get_client(sync_client=True) as client:
            for day in days if deployment.id else ():
                form, name = flow_run.parameters | {"only_day": str(day)}, f"{flow_run.name}, day {day}"
                run = client.create_flow_run_from_deployment(UUID(deployment.id), parameters=form, name=name)
                offered[day] = run.id
        yield offered
    finally:
        for run_id in offered.values():
            withdraw(run_id)


def withdraw(run_id: UUID | None) -> None:
    """Delete a run, unless a worker has taken it up."""
    with suppress(ObjectNotFound), get_client(sync_client=True) as client:
        if run_id and client.read_flow_run(run_id).state_type == StateType.SCHEDULED:
            client.delete_flow_run(run_id)


def schedule_extra_service(site: Site) -> None:
    """Where the calendar extends a day's service, each forecast of the extra hours gets a run of its own."""
    for issue in unscheduled_issues(site):
        run_deployment(
            f"forecast/{site.name}",
            scheduled_time=site.clock.start(issue) + grace(site),
            flow_run_name=f"forecast {site.clock.label(issue)}",
            idempotency_key=f"{site.id} {site.clock.epoch(issue)}",
            timeout=0,
            as_subflow=False,
        )


def skip_overdue_runs(site: Site) -> None:
    """After an outage, only the current forecast and the newest run of each other schedule are worth a process."""
    clock, seen = site.clock, set()
    with get_client(sync_client=True) as client:
        for run in _runs(client, site, clock.now(), [StateType.SCHEDULED]):
            if run.auto_scheduled and (due := run.expected_start_time) and not run.run_count:
                is_over = run.work_queue_name == LIVE_QUEUE and not clock.is_current(clock.interval(due))
                if is_over or run.deployment_id in seen:
                    client.set_flow_run_state(run.id, Cancelled(name="Skipped", message="A later run does its work."))
                seen.add(run.deployment_id)


def catch_up(site: Site) -> None:
    """After a long outage nothing is scheduled for the current interval, though its forecast is the one to make."""
    clock = site.clock
    issue = clock.interval(clock.now())
    with site.database.connection() as connection:
        if not first_live_issue(connection) or runs_between(connection, clock, Intervals(issue, issue + 1)):
            return
    with get_client(sync_client=True) as client:
        waiting = _runs(client, site, clock.start(issue + 1) - timedelta(seconds=1), [StateType.SCHEDULED])
        if clock.is_issue(issue) and not any(run.work_queue_name == LIVE_QUEUE for run in waiting):
            start_run(site, "forecast", wait=False)


def delete_old_runs(site: Site) -> int:
    """With their logs. Other sites' runs on the same server are left alone."""
    before = site.clock.now() - site.settings.retention.flow_run_days * DAY
    with get_client(sync_client=True) as client:
        old = [run.id for run in _runs(client, site, before, [*TERMINAL_STATES, StateType.PENDING])]
        for run_id in old:
            with suppress(ObjectNotFound):
                client.delete_flow_run(run_id)
    return len(old)


def _runs(client: SyncPrefectClient, site: Site, due_before: datetime, states: list[StateType]) -> list[FlowRun]:
    """The newest first."""
    wanted = FlowRunFilter.model_validate(
        {
            "tags": {"all_": [site_tag(site)]},
            "state": {"type": {"any_": states}},
            "expected_start_time": {"before_": due_before},
        }
    )
    return every_page(partial(client.read_flow_runs, flow_run_filter=wanted, sort=FlowRunSort.EXPECTED_START_TIME_DESC))
