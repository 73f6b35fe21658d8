"""Creating or updating a site's work pools, deployments and automations."""

from importlib import import_module
from importlib.metadata import version
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterName, DeploymentFilterTags
from prefect.exceptions import ObjectNotFound
from prefect.workers.process import ProcessWorker

from odpredict.errors import WrongSite
from odpredict.runtime.prefect import automations, names, notifications
from odpredict.runtime.prefect.flow_runs import schedule_extra_service
from odpredict.runtime.prefect.schedules import Schedule, schedules
from odpredict.site import Site

QUEUE_OF = {"forecast": names.LIVE_QUEUE, "backfill": names.BACKFILL_QUEUE}


def deploy(site: Site, *, take_over: bool = False) -> list[str]:
    """Returns the deployments' names. `take_over` replaces those of another site of the same name."""
    with get_client(sync_client=True) as client:
        if not take_over:
            _refuse_namesake(client, site)
        notifier = notifications.notifier(site)
        site.deploy_settings()
        for pool in names.pools(site).values():
            _ensure_pool(client, pool)
        for priority, queue in enumerate(names.QUEUES, start=1):
            _ensure_queue(client, names.pools(site)[names.Pool.CPU], queue, priority)
        ids = {flow: _deploy_flow(client, site, flow, times) for flow, times in schedules(site).items()}
        # What is left was deployed under an earlier name of this site.
        ours = DeploymentFilter(tags=DeploymentFilterTags(all_=[names.site_tag(site)]))
        for deployment in client.read_deployments(deployment_filter=ours):
            if deployment.id not in ids.values():
                client.delete_deployment(deployment.id)
        automations.install(client, site, ids, notifier)
    schedule_extra_service(site)
    return [f"{flow}/{site.name}" for flow in ids]


def _refuse_namesake(client: SyncPrefectClient, site: Site) -> None:
    for other in client.read_deployments(
        deployment_filter=DeploymentFilter(name=DeploymentFilterName(any_=[site.name]))
    ):
        if (other.entrypoint or "").startswith("odpredict.") and names.site_tag(site) not in other.tags:
            raise WrongSite(
                f'Another site is deployed to this Prefect server as "{site.name}". '
                "Change [network] name, or replace that site with `odpredict deploy --take-over`."
            )


def _ensure_pool(client: SyncPrefectClient, name: str) -> None:
    """A pool that is there already is left as it is, whatever its type."""
    try:
        client.read_work_pool(name)
    except ObjectNotFound:
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def _ensure_queue(client: SyncPrefectClient, pool: str, name: str, priority: int) -> None:
    # The synchronous client has no method for this.
    path = {"pool": pool}
    response = client.request("POST", "/work_pools/{pool}/queues/filter", path_params=path, json={})  # type: ignore[arg-type]
    if name not in {queue["name"] for queue in response.json()}:
        queue = {"name": name, "priority": priority}
        client.request("POST", "/work_pools/{pool}/queues", path_params=path, json=queue)  # type: ignore[arg-type]


def _deploy_flow(client: SyncPrefectClient, site: Site, name: str, times: list[Schedule]) -> UUID:
    function = name.replace("-", "_")
    flow = getattr(import_module(f"odpredict.flows.{function}"), function)
    scheduled_with = {"wait_minutes": site.settings.operations.cards_wait_minutes} if name == "ingest-cards" else {}
    environment = {
        names.SITE_ID_VARIABLE: site.id,
        names.ZONE_VARIABLE: site.settings.network.timezone,
        "PREFECT_CLIENT_RETRY_EXTRA_CODES": "500",  # what the server answers while its database restarts
        "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(automations.HEARTBEAT.seconds),
    }
    return client.create_deployment(
        flow_id=client.create_flow_from_name(name),
        name=site.name,
        version=version("odpredict"),
        description=flow.description.partition("\n")[0] + " Simulated data." * site.settings.network.simulated,
        entrypoint=f"odpredict.flows.{function}.{function}",
        parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
        enforce_parameter_schema=True,
        schedules=[DeploymentScheduleCreate(schedule=time, parameters=scheduled_with) for time in times],
        work_pool_name=names.pools(site)[names.Pool.GPU if name == "retrain" else names.Pool.CPU],
        work_queue_name=QUEUE_OF.get(name, names.DEFAULT_QUEUE),
        job_variables={"env": environment},
        tags=[names.site_tag(site)],
    )
