"""The automations that tell people of trouble, and that clear up after a dead worker."""

import os
from datetime import timedelta
from enum import Enum
from itertools import pairwise
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import SyncPrefectClient
from prefect.events.schemas.automations import AutomationCore

from odpredict.errors import SettingsError
from odpredict.runtime.prefect import alarms, names
from odpredict.runtime.prefect.schedules import year_of_issues
from odpredict.site import Site

WEBHOOK_VARIABLE = "ODPREDICT_WEBHOOK_URL"
HEARTBEAT = timedelta(seconds=60)
FORECAST_SLACK = timedelta(minutes=2)
RESOURCE = "prefect.resource.id"
FAILED = ["prefect.flow-run.Failed", "prefect.flow-run.Crashed", "prefect.flow-run.TimedOut"]
ENDED = [*FAILED, "prefect.flow-run.Cancelled", "prefect.flow-run.Skipped", "prefect.flow-run.deleted"]
RUN_FAILED = "flow_run.name ~ ' ended as ' ~ flow_run.state.name ~ ': ' ~ flow_run.state.message"

Json = dict[str, Any]


class Urgency(Enum):
    """Its value is the least time between repeats of an alarm."""

    URGENT = timedelta(hours=1)
    ROUTINE = timedelta(hours=20)


def notifier(site: Site) -> Block | None:
    """The block named in the settings, or else the webhook that this or an earlier `deploy` was given."""
    if named := site.settings.operations.notify:
        block = _load(named)
        if not isinstance(block, Webhook | NotificationBlock):
            raise SettingsError(
                f'operations.notify: Prefect has no webhook or notification block "{named}". '
                "Create it under Blocks in its UI, and name it as type/name."
            )
        return block
    name, url = f"odpredict-{site.id}", os.environ.get(WEBHOOK_VARIABLE)
    if url:
        if urlsplit(url).scheme not in ("http", "https"):
            raise SettingsError(f"{WEBHOOK_VARIABLE} is not a URL. Write it like https://host/path.")
        # Prefect's plain Webhook block loses calls that overlap, and alarms come in bunches.
        message = {"text": "{{subject}}: {{body}}"}
        fields = {"name": name, "url": "{{url}}", "secrets": {"url": url}, "json_data": message}
        CustomWebhookNotificationBlock.model_validate(fields).save(name, overwrite=True)
    return _load(f"custom-webhook/{name}")


def install(client: SyncPrefectClient, site: Site, deployments: dict[str, UUID], block: Block | None) -> None:
    """Updated in place, so that an alarm that is counting down goes on."""
    tag = names.site_tag(site)
    existing = {one.name: one.id for one in client.read_automations() if tag in one.tags}
    for title, (trigger, action) in _automations(site, deployments, block).items():
        name = f"{site.name}: {title}"
        trigger = {"type": "event", "posture": "Reactive", **trigger}
        given = {"name": name, "tags": [tag], "trigger": trigger, "actions": [action]}
        if name in existing:
            client.update_automation(existing.pop(name), AutomationCore.model_validate(given))
        else:
            client.create_automation(AutomationCore.model_validate(given))
    for outdated in existing.values():
        client.delete_automation(outdated)


def _automations(site: Site, deployments: dict[str, UUID], block: Block | None) -> dict[str, tuple[Json, Json]]:
    interval = timedelta(minutes=site.clock.minutes)
    night = interval * max(1, *(then.start - day[-1] for day, then in pairwise(year_of_issues(site.clock))))

    def runs_of(*flows: str) -> Json:
        ids = [f"prefect.deployment.{deployments[flow]}" for flow in flows]
        related = {"prefect.resource.role": "deployment", RESOURCE: ids}
        return {"match": {RESOURCE: "prefect.flow-run.*"}, "match_related": related}

    def silence(after: list[str], expect: list[str], within: timedelta) -> Json:
        # Without for_each, Prefect would fire again and again, whether or not the first event came.
        return {"posture": "Proactive", "after": after, "expect": expect, "within": within, "for_each": [RESOURCE]}

    def no_forecast(after: str, gap: timedelta) -> tuple[Json, Json]:
        trigger = silence([after], [alarms.ISSUED, alarms.LAST_ISSUED], gap + FORECAST_SLACK)
        text = "'No forecast has arrived since that of ' ~ event.payload.issued_at ~ '. Check the cpu workers.'"
        return trigger | {"match": {RESOURCE: alarms.resource_id(site)}}, _tell(block, Urgency.URGENT, text)

    def end_run(state: str, name: str, message: str) -> Json:
        return {"type": "change-flow-run-state", "state": state, "name": name, "message": message}

    alive = ["prefect.flow-run.heartbeat", "prefect.flow-run.Running"]
    return {
        "a forecast did not arrive": no_forecast(alarms.ISSUED, interval),
        "the day's first forecast did not arrive": no_forecast(alarms.LAST_ISSUED, night),
        "a forecast failed": (
            runs_of("forecast") | {"expect": FAILED, "within": Urgency.URGENT.value},
            _tell(block, Urgency.URGENT, RUN_FAILED),
        ),
        "another run failed": (
            runs_of(*(flow for flow in deployments if flow != "forecast"))
            | {"expect": FAILED, "within": Urgency.ROUTINE.value, "for_each": [f"related:deployment:{RESOURCE}"]},
            _tell(block, Urgency.ROUTINE, RUN_FAILED),
        ),
        "a warning": (
            {"match": {RESOURCE: f"{alarms.resource_id(site)}.warning.*"}, "expect": [alarms.WARNING]}
            | {"within": Urgency.ROUTINE.value, "for_each": [RESOURCE]},
            _tell(block, Urgency.ROUTINE, "event.payload.text"),
        ),
        "end runs whose worker died": (
            runs_of(*deployments) | silence(alive, ["prefect.flow-run.*"], 5 * HEARTBEAT),
            end_run("CRASHED", "Crashed", "Its heartbeats stopped. Check its worker."),
        ),
        "end runs that never began": (  # but a retraining may wait long for its GPU
            runs_of(*(flow for flow in deployments if flow != "retrain"))
            | silence(["prefect.flow-run.Submitting"], ["prefect.flow-run.Running", *ENDED], 15 * HEARTBEAT),
            end_run("CRASHED", "Crashed", "Its worker took it up and never began it. Check that worker."),
        ),
        "skip stale forecast runs": (
            runs_of("forecast") | silence(["prefect.flow-run.Late"], ["prefect.flow-run.Pending", *ENDED], interval),
            end_run("CANCELLED", "Skipped", "No worker took it up within its interval. A later run fills it in."),
        ),
    }


def _tell(block: Block | None, urgency: Urgency, text: str) -> Json:
    """`text` is a Jinja expression. The site's name comes from the automation's, so it is never read as a template."""
    name = "automation.name.rpartition(': ')[0]"
    heading = f"'{'URGENT ' * (urgency == Urgency.URGENT)}odpredict ' ~ {name}"
    if block is None:
        return {"type": "do-nothing"}
    target = {"block_document_id": block._block_document_id}
    if isinstance(block, Webhook):
        fields = f"'text': {heading} ~ ': ' ~ {text}"
        return target | {"type": "call-webhook", "payload": "{{ {" + fields + "} | tojson }}"}
    return target | {"type": "send-notification", "subject": "{{ " + heading + " }}", "body": "{{ " + text + " }}"}


def _load(name: str) -> Block | None:
    try:
        return Block.load(name)  # type: ignore[return-value]
    except ValueError:
        return None
