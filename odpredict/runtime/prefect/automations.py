"""The automations that tell people of trouble, and that clear up after a dead worker. All run in Prefect's server."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

from prefect.blocks.core import Block
from prefect.client.orchestration import SyncPrefectClient
from prefect.events.filters import AutomationFilter, AutomationFilterTags
from prefect.events.schemas.automations import AutomationCore

from odpredict.domain.clock import Clock
from odpredict.runtime.prefect import alarms, names
from odpredict.runtime.prefect.notifications import Json, send
from odpredict.runtime.prefect.paging import every_page
from odpredict.runtime.prefect.schedules import year_of_issues
from odpredict.site import Site

HEARTBEAT = timedelta(seconds=60)
FORECAST_SLACK = timedelta(minutes=2)
URGENT_REPEAT, ROUTINE_REPEAT = timedelta(hours=1), timedelta(hours=20)
LONGEST_OUTAGE = timedelta(days=90)  # one that lasts longer gets no all-clear
RESEND_AFTER = (timedelta(seconds=30), timedelta(minutes=2), timedelta(minutes=15), timedelta(hours=2))

RESOURCE = "prefect.resource.id"
FAILED = ["prefect.flow-run.Failed", "prefect.flow-run.Crashed", "prefect.flow-run.TimedOut"]
ENDED = [*FAILED, "prefect.flow-run.Cancelled", "prefect.flow-run.Skipped", "prefect.flow-run.deleted"]
ARRIVED = [alarms.ISSUED, alarms.LAST_ISSUED]
# An automation emits these two. FIRED holds the event that set it off, as `payload.triggering_event`.
FIRED, ACTED = "prefect.automation.triggered", "prefect.automation.action.executed"
NOTHING = {"type": "do-nothing"}

OVERDUE = "a forecast did not arrive"
FIRST_OVERDUE = "the day's first forecast did not arrive"
STILL_OVERDUE = "an outage goes on"

# Gives the resource id of the site's automation with this title.
ResourceOf = Callable[[str], str]


class Rule(NamedTuple):
    trigger: Json
    action: Json


class Alarm(NamedTuple):
    trigger: Json
    text: str  # a Jinja expression of `cause`, the event that set it off
    is_urgent: bool = False


def install(client: SyncPrefectClient, site: Site, deployments: dict[str, UUID], block: Block | None) -> None:
    """Updated in place, so that an alarm that is counting down goes on."""
    tag = names.site_tag(site)
    ours = AutomationFilter(tags=AutomationFilterTags(all_=[tag]))
    found = [one for one in every_page(partial(client.read_automations, automations=ours)) if tag in one.tags]
    # An update leaves an automation switched off, so of two with one name, keep one that is on.
    existing = {one.name: one.id for one in sorted(found, key=lambda one: one.enabled)}

    def automation(title: str, rule: Rule) -> AutomationCore:
        trigger = {"type": "event", "posture": "Reactive", **rule.trigger}
        fields = {"name": f"{site.name}: {title}", "tags": [tag], "trigger": trigger, "actions": [rule.action]}
        return AutomationCore.model_validate(fields)

    @cache
    def id_of(title: str) -> UUID:
        """Automations name each other by id, so a new one starts as a blank."""
        blank = automation(title, Rule({"expect": ["odpredict.never"]}, NOTHING))
        return existing.get(blank.name) or client.create_automation(blank)

    def resource_of(title: str) -> str:
        return f"prefect.automation.{id_of(title)}"

    rules = _outages(site, resource_of) | _stuck_runs(site, deployments)
    rules |= _deliveries(_alarms(site, deployments, resource_of), block, resource_of)
    for title, rule in rules.items():
        client.update_automation(id_of(title), automation(title, rule))
    for outdated in {one.id for one in found} - set(map(id_of, rules)):
        client.delete_automation(outdated)


def _outages(site: Site, resource_of: ResourceOf) -> dict[str, Rule]:
    """These only notice. An alarm tells of them, so a webhook that fails cannot stop the repeats."""
    interval = timedelta(minutes=site.clock.minutes)
    night = interval * max(1, *(then.start - day[-1] for day, then in pairwise(year_of_issues(Clock(site.settings)))))
    own = _from(alarms.resource_id(site))
    noticing = _from(alarms.resource_id(site), *map(resource_of, (OVERDUE, FIRST_OVERDUE, STILL_OVERDUE)))
    return {
        OVERDUE: Rule(own | _silence([alarms.ISSUED], ARRIVED, interval + FORECAST_SLACK), NOTHING),
        FIRST_OVERDUE: Rule(
            own | _silence([alarms.LAST_ISSUED, alarms.CLOSED], ARRIVED, night + FORECAST_SLACK), NOTHING
        ),
        # It sets itself off again. No event has the label in `for_each`, so all of them count together.
        STILL_OVERDUE: Rule(
            noticing | _silence([ACTED], [*ARRIVED, alarms.CLOSED], URGENT_REPEAT, for_each="odpredict.none"), NOTHING
        ),
    }


def _alarms(site: Site, deployments: dict[str, UUID], resource_of: ResourceOf) -> dict[str, Alarm]:
    overdue = [resource_of(OVERDUE), resource_of(FIRST_OVERDUE)]
    last = "cause.payload.triggering_event.payload.issued_at"
    missing = f"('No forecast has arrived since that of ' ~ {last} if {last} else 'Forecasts are still missing')"
    run_failed = (
        "cause.resource['prefect.resource.name'] ~ ' ended as ' ~ cause.resource['prefect.state-name']"
        " ~ ': ' ~ cause.resource['prefect.state-message']"
    )
    # Repeats are counted for each flow and each way to end, so a failure does not silence a crash.
    failures = {"expect": FAILED, "for_each": [f"related:deployment:{RESOURCE}", "prefect.state-name"]}
    warnings = _from(f"{alarms.resource_id(site)}.warning.*") | {"expect": [alarms.WARNING], "for_each": [RESOURCE]}
    return {
        "forecasts are missing": Alarm(
            _from(*overdue, resource_of(STILL_OVERDUE)) | {"expect": [FIRED]},
            f"{missing} ~ '. Check the cpu workers.'",
            is_urgent=True,
        ),
        "all clear": Alarm(
            _from(alarms.resource_id(site), *overdue) | {"after": [FIRED], "expect": ARRIVED, "within": LONGEST_OUTAGE},
            "'All clear: the forecast of ' ~ cause.payload.issued_at ~ ' has arrived.'",
        ),
        "a forecast failed": Alarm(
            _runs_of([deployments["forecast"]]) | failures | {"within": URGENT_REPEAT}, run_failed, is_urgent=True
        ),
        "another run failed": Alarm(
            _runs_of(_all_but("forecast", deployments)) | failures | {"within": ROUTINE_REPEAT}, run_failed
        ),
        "a warning": Alarm(warnings | {"within": ROUTINE_REPEAT}, "cause.payload.text"),
    }


def _deliveries(to_send: dict[str, Alarm], block: Block | None, resource_of: ResourceOf) -> dict[str, Rule]:
    """Each alarm, and a chain of automations, each of which sends again what the one before could not deliver."""
    rules = {
        title: Rule(alarm.trigger, send(block, "{% set cause = event %}", str(alarm.is_urgent), alarm.text))
        for title, alarm in to_send.items()
    }
    sender = f"fired.resource['{RESOURCE}']"
    is_urgent = f"{sender} in {[resource_of(title) for title, alarm in to_send.items() if alarm.is_urgent]}"
    texts = "".join(f"({alarm.text}) if {sender} == '{resource_of(title)}' else " for title, alarm in to_send.items())
    text = f"({texts}'') ~ ' (Delayed from ' ~ fired.occurred[11:16] ~ ' UTC.)'"
    watched = list(to_send)
    for earlier, wait in enumerate(RESEND_AFTER):
        fired = "event.model_dump(mode='json')" + ".payload.triggering_event" * earlier
        variables = f"{{% set fired = {fired} %}}{{% set cause = fired.payload.triggering_event %}}"
        undelivered = _silence([FIRED], [ACTED], wait, for_each=f"related:triggering-event:{RESOURCE}")
        title = f"send an alarm again ({earlier + 1})"
        rules[title] = Rule(_from(*map(resource_of, watched)) | undelivered, send(block, variables, is_urgent, text))
        watched = [title]
    return rules


def _stuck_runs(site: Site, deployments: dict[str, UUID]) -> dict[str, Rule]:
    def end_run(state: str, name: str, message: str) -> Json:
        return {"type": "change-flow-run-state", "state": state, "name": name, "message": message}

    alive = ["prefect.flow-run.heartbeat", "prefect.flow-run.Running"]
    interval = timedelta(minutes=site.clock.minutes)
    return {
        "end runs whose worker died": Rule(
            _runs_of(deployments.values()) | _silence(alive, ["prefect.flow-run.*"], 5 * HEARTBEAT),
            end_run("CRASHED", "Crashed", "Its heartbeats stopped. Check its worker."),
        ),
        "end runs that never began": Rule(  # but a retraining may wait long for its GPU
            _runs_of(_all_but("retrain", deployments))
            | _silence(["prefect.flow-run.Submitting"], ["prefect.flow-run.Running", *ENDED], 15 * HEARTBEAT),
            end_run("CRASHED", "Crashed", "Its worker took it up and never began it. Check that worker."),
        ),
        "skip stale forecast runs": Rule(
            _runs_of([deployments["forecast"]])
            | _silence(["prefect.flow-run.Late"], ["prefect.flow-run.Pending", *ENDED], interval),
            end_run("CANCELLED", "Skipped", "No worker took it up within its interval. A later run fills it in."),
        ),
    }


def _from(*resources: str) -> Json:
    return {"match": {RESOURCE: list(resources)}}


def _runs_of(deployments: Iterable[UUID]) -> Json:
    related = {"prefect.resource.role": "deployment", RESOURCE: [f"prefect.deployment.{one}" for one in deployments]}
    return _from("prefect.flow-run.*") | {"match_related": related}


def _all_but(flow: str, deployments: dict[str, UUID]) -> list[UUID]:
    return [deployment for name, deployment in deployments.items() if name != flow]


def _silence(after: list[str], expect: list[str], within: timedelta, for_each: str = RESOURCE) -> Json:
    # Without for_each, Prefect would fire again and again, whether or not the first event came.
    return {"posture": "Proactive", "after": after, "expect": expect, "within": within, "for_each": [for_each]}
