"""Prefect's process workers, set up for a site's pools."""

import asyncio
import os
import shlex
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect.client.schemas.objects import FlowRun
from prefect.states import Pending
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker, ProcessWorkerResult

from odpredict.runtime.prefect.flow_runs import catch_up, skip_overdue_runs
from odpredict.runtime.prefect.names import BACKFILL_QUEUE, DEFAULT_QUEUE, LIVE_QUEUE, Pool, pools
from odpredict.runtime.state import READY_VARIABLE, python_module
from odpredict.site import Site

PREFETCH_SECONDS = 30  # time for a forecast's warm start


class DirectJob(ProcessJobConfiguration):
    """The flows are installed beside the worker, so no process is needed to prepare a workspace for them."""

    def prepare_for_flow_run(self, *args: Any, **kwargs: Any) -> None:
        self.command = self.command or shlex.join(python_module("prefect.engine"))
        super().prepare_for_flow_run(*args, **kwargs)


class Worker(ProcessWorker):
    job_configuration = DirectJob

    @classmethod
    def __dispatch_key__(cls) -> str:
        """Prefect's own class stays registered as the worker of the type "process"."""
        return "odpredict"

    async def run(self, flow_run: FlowRun, *args: Any, **kwargs: Any) -> ProcessWorkerResult:
        """Let a forecast begin before its scheduled time. It warms up, and then waits for that time itself."""
        if flow_run.work_queue_name == LIVE_QUEUE:
            await self.client.set_flow_run_state(flow_run.id, Pending(), force=True)  # a state with no scheduled time
        return await super().run(flow_run, *args, **kwargs)


def work(site: Site, kinds: Sequence[Pool], *, with_healthcheck: bool = False) -> None:
    """Serve the cpu pool, the gpu pool or both, until told to stop."""
    skip_overdue_runs(site)
    name, workers = f"{socket.gethostname()} {os.getpid()}", []
    if Pool.CPU in kinds:
        catch_up(site)
        pool = pools(site)[Pool.CPU]
        # One backfill at a time leaves room for live forecasts, and sends a backfill's days to other workers.
        workers += [
            Worker(pool, [LIVE_QUEUE, DEFAULT_QUEUE], name, PREFETCH_SECONDS),
            Worker(pool, [BACKFILL_QUEUE], f"{name} {BACKFILL_QUEUE}", limit=1),
        ]
    if Pool.GPU in kinds:
        workers.append(Worker(pools(site)[Pool.GPU], name=f"{name} gpu", limit=1))
    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(_serve(workers, with_healthcheck))


async def _serve(workers: list[Worker], with_healthcheck: bool) -> None:
    if this := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
    async with asyncio.TaskGroup() as group:
        for worker in workers:
            group.create_task(worker.start(with_healthcheck=with_healthcheck and worker is workers[0]))
        if ready_file := os.environ.get(READY_VARIABLE):
            while not all(worker.get_status()["work_pool"] for worker in workers):
                await asyncio.sleep(0.1)
            Path(ready_file).touch()
