"""Having a worker run a flow now."""

from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment

from odpredict.errors import OdpredictError
from odpredict.site import Site

PATIENCE_SECONDS = 300


class RunFailed(OdpredictError):
    pass


def start_run(site: Site, flow: str, *, wait: bool) -> None:
    seconds = PATIENCE_SECONDS if wait else 0
    run: FlowRun = run_deployment(f"{flow}/{site.name}", timeout=seconds, poll_interval=0.5, as_subflow=False)  # type: ignore[assignment]
    if wait and not (run.state and run.state.is_completed()):
        detail = f"is {run.state.name}: {run.state.message}" if run.state else "did not start"
        raise RunFailed(f'The run "{run.name}" {detail} See the logs in {site.state_folder / "logs"}.')
