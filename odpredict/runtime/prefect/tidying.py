"""Keeping a site's flow runs in order: the overdue, the coming and the old."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from itertools import count

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from odpredict.domain.axes import Intervals
from odpredict.domain.clock import DAY
from odpredict.runtime.prefect.names import LIVE_QUEUE, run_name, site_tag
from odpredict.runtime.prefect.triggering import start_run
from odpredict.site import Site
from odpredict.store.runs import first_live_issue, runs_between

PAGE = 200


def skip_overdue_runs(site: Site) -> int:
    """After an outage, only the current forecast and the newest run of each other schedule are worth a process."""
    clock, seen, skipped = site.clock, set(), 0
    with get_client(sync_client=True) as client:
        for run in list(_runs(client, site, clock.now(), ["SCHEDULED"])):
            if not (run.auto_scheduled and run.expected_start_time) or run.run_count:
                continue
            is_over = run.work_queue_name == LIVE_QUEUE and not clock.is_current(
                clock.interval(run.expected_start_time)
            )
            if is_over or run.deployment_id in seen:
                client.set_flow_run_state(run.id, Cancelled(name="Skipped", message="A later run does its work."))
                skipped += 1
            seen.add(run.deployment_id)
    return skipped


def name_coming_runs(site: Site) -> None:
    """Prefect names a run after an animal until it starts."""
    with get_client(sync_client=True) as client:
        flow_name = cache(lambda flow_id: client.read_flow(flow_id).name)
        for run in _runs(client, site, site.clock.now() + 30 * DAY, ["SCHEDULED"]):
            if run.auto_scheduled and run.expected_start_time:
                name = run_name(flow_name(run.flow_id), run.expected_start_time, site.settings.network.timezone)
                if name != run.name:
                    client.update_flow_run(run.id, name=name)


def catch_up(site: Site) -> None:
    """After a long outage nothing is scheduled for the current interval, though its forecast is the one to make."""
    clock = site.clock
    issue = clock.interval(clock.now())
    with site.database.connection() as connection:
        if not first_live_issue(connection) or runs_between(connection, clock, Intervals(issue, issue + 1)):
            return
    with get_client(sync_client=True) as client:
        waiting = _runs(client, site, clock.start(issue + 1) - timedelta(seconds=1), ["SCHEDULED"])
        if clock.is_issue(issue) and not any(run.work_queue_name == LIVE_QUEUE for run in waiting):
            start_run(site, "forecast", wait=False)


def delete_old_runs(site: Site) -> int:
    """With their logs. Other sites' runs on the same server are left alone."""
    before = site.clock.now() - site.settings.retention.flow_run_days * DAY
    with get_client(sync_client=True) as client:
        old = [
            run.id for run in _runs(client, site, before, ["COMPLETED", "FAILED", "CRASHED", "CANCELLED", "PENDING"])
        ]
        for run_id in old:
            with suppress(ObjectNotFound):
                client.delete_flow_run(run_id)
    return len(old)


def _runs(client: SyncPrefectClient, site: Site, due_before: datetime, states: list[str]) -> Iterator[FlowRun]:
    """The newest first."""
    wanted = FlowRunFilter.model_validate(
        {
            "tags": {"all_": [site_tag(site)]},
            "state": {"type": {"any_": states}},
            "expected_start_time": {"before_": due_before},
        }
    )
    for offset in count(0, PAGE):
        page = client.read_flow_runs(
            flow_run_filter=wanted, sort=FlowRunSort.EXPECTED_START_TIME_DESC, limit=PAGE, offset=offset
        )
        yield from page
        if len(page) < PAGE:
            return
