"""Prefect's process workers, set up for a site's pools."""

import asyncio
import os
import shlex
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from prefect.workers.process import ProcessJobConfiguration, ProcessWorker

from odpredict.runtime.prefect.names import BACKFILL_QUEUE, DEFAULT_QUEUE, LIVE_QUEUE, pools
from odpredict.runtime.prefect.tidying import catch_up, name_coming_runs, skip_overdue_runs
from odpredict.runtime.state import READY_VARIABLE
from odpredict.site import Site

PREFETCH_SECONDS = 30  # time for a forecast's process to load its libraries and models
TIDY_SECONDS = 120


class DirectJob(ProcessJobConfiguration):
    """The flows are installed beside the worker, so no process is needed to prepare a workspace for them."""

    def prepare_for_flow_run(self, *args: Any, **kwargs: Any) -> None:
        self.command = self.command or shlex.join([sys.executable, "-P", "-m", "prefect.engine"])
        super().prepare_for_flow_run(*args, **kwargs)


def work(site: Site, kinds: Sequence[str], *, with_healthcheck: bool = False) -> None:
    """Serve the cpu pool, the gpu pool or both, until told to stop."""
    skip_overdue_runs(site)
    name, workers = f"{socket.gethostname()} {os.getpid()}", []
    if "cpu" in kinds:
        catch_up(site)
        pool = pools(site)["cpu"]
        # One backfill at a time leaves room for live forecasts, and sends a backfill's helpers to other workers.
        workers += [
            ProcessWorker(pool, [LIVE_QUEUE, DEFAULT_QUEUE], name, PREFETCH_SECONDS),
            ProcessWorker(pool, [BACKFILL_QUEUE], f"{name} {BACKFILL_QUEUE}", limit=1),
        ]
    if "gpu" in kinds:
        workers.append(ProcessWorker(pools(site)["gpu"], name=f"{name} gpu", limit=1))
    for worker in workers:
        worker.job_configuration = DirectJob
    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(_serve(site, workers, with_healthcheck))


async def _serve(site: Site, workers: list[ProcessWorker], with_healthcheck: bool) -> None:
    if this := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
    async with asyncio.TaskGroup() as group:
        for worker in workers:
            group.create_task(worker.start(with_healthcheck=with_healthcheck and worker is workers[0]))
        group.create_task(_keep_tidy(site))
        if ready_file := os.environ.get(READY_VARIABLE):
            while not all(worker.get_status()["work_pool"] for worker in workers):
                await asyncio.sleep(0.1)
            Path(ready_file).touch()


async def _keep_tidy(site: Site) -> None:
    for seconds in chain([10], repeat(TIDY_SECONDS)):  # the first runs are scheduled seconds after a deployment
        await asyncio.sleep(seconds)
        with suppress(Exception):  # the workers' own loops report a server that is away
            await asyncio.to_thread(name_coming_runs, site)
