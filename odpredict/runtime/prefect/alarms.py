"""What flows send out, so that automations and outside monitors can tell how a site is doing."""

import os
import re
import zlib

import requests
from prefect.events import emit_event

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.errors import OdpredictError
from odpredict.site import Site

HEARTBEAT_VARIABLE = "ODPREDICT_HEARTBEAT_URL"
ISSUED, LAST_ISSUED, WARNING = "odpredict.forecast.issued", "odpredict.forecast.last-of-day", "odpredict.warning"
CLOSED = "odpredict.closed"


class HeartbeatFailed(OdpredictError):
    pass


def resource_id(site: Site) -> str:
    return f"odpredict.site.{site.id}"


def _emit(site: Site, event: str, **payload: str) -> None:
    emit_event(event, {"prefect.resource.id": resource_id(site), "prefect.resource.name": site.name}, payload=payload)


def announce_closed_hours(site: Site) -> None:
    """A worker is alive and no forecast is due, so an outage's alarm need not repeat all night."""
    if not site.clock.is_issue(site.clock.interval(site.clock.now())):
        _emit(site, CLOSED)


def announce_early_close(site: Site, skipped: Interval) -> None:
    """Where the calendar ends a service early, skipped runs stand in for forecasts, so that none seems overdue."""
    clock = site.clock
    if Clock(site.settings).is_issue(skipped) and clock.is_current(skipped):
        last = clock.service(clock.issue_day(skipped)).stop - 1
        _emit(site, _arrival(site, skipped), issued_at=clock.label(last))


def _arrival(site: Site, issue: Interval) -> str:
    """The event says whether the next run is due in an interval, or in the morning."""
    return ISSUED if site.clock.is_issue(issue + 1) or Clock(site.settings).is_issue(issue + 1) else LAST_ISSUED


def announce_forecast(site: Site, issue: Interval, problem: str | None) -> None:
    _emit(site, _arrival(site, issue), issued_at=site.clock.label(issue))
    if problem:
        warn(site, f"Forecasts are degraded: {problem}.", topic="degraded")


def warn(site: Site, text: str, topic: str | None = None) -> None:
    """Warnings on one topic count as repeats. By default that is those that differ only in their numbers."""
    topic = topic or f"{zlib.crc32(re.sub('[0-9]+', '', text).encode()):08x}"
    resource = {"prefect.resource.id": f"{resource_id(site)}.warning.{topic}", "prefect.resource.name": site.name}
    emit_event(WARNING, resource, payload={"text": text})


def ping_heartbeat() -> None:
    if url := os.environ.get(HEARTBEAT_VARIABLE):
        try:
            requests.get(url, timeout=10).raise_for_status()
        except requests.RequestException as error:  # its text would quote the URL, which is a secret
            raise HeartbeatFailed(f"{type(error).__name__}. Check {HEARTBEAT_VARIABLE}.") from None
