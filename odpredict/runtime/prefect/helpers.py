"""Further runs of a backfill, one for each other worker of its pool."""

from uuid import UUID

from prefect import get_client
from prefect.client.schemas.objects import WorkerStatus
from prefect.context import FlowRunContext

from odpredict.runtime.prefect.names import BACKFILL_QUEUE

HELPER_TAG = "helper"


class Helpers:
    """The run that recruits them works too, so a backfill ends even if no helper ever starts."""

    def __init__(self) -> None:
        context = FlowRunContext.get()
        self._run = context.flow_run if context else None
        self._recruited: list[UUID] = []

    def recruit(self, at_most: int) -> None:
        run = self._run
        if not (run and run.deployment_id and run.work_pool_name) or len(self._recruited) >= at_most:
            return
        with get_client(sync_client=True) as client:
            workers = client.read_workers_for_work_pool(run.work_pool_name)
            # `odpredict worker` shows as two: one for backfills, and one for the rest.
            online = {
                one.name.removesuffix(f" {BACKFILL_QUEUE}") for one in workers if one.status == WorkerStatus.ONLINE
            }
            while len(self._recruited) < min(len(online) - 1, at_most):
                helper = client.create_flow_run_from_deployment(
                    run.deployment_id, parameters=run.parameters, tags=[HELPER_TAG], name=f"{run.name} (helper)"
                )
                self._recruited.append(helper.id)

    def dismiss(self) -> None:
        """Withdraw those that no worker has taken up."""
        with get_client(sync_client=True) as client:
            for helper in map(client.read_flow_run, self._recruited):
                if helper.state and helper.state.is_scheduled():
                    client.delete_flow_run(helper.id)
