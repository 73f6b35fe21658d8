"""How a site is doing, and what needs attention."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from odpredict.domain.axes import Interval
from odpredict.domain.clock import DAY, Clock
from odpredict.domain.feeds import FEEDS
from odpredict.serve.data_quality import quality_concerns, quality_facts
from odpredict.serve.health import concerns as operation_concerns
from odpredict.site import DATABASE_VARIABLE, Site
from odpredict.store import health
from odpredict.store.database import Connection
from odpredict.store.no_route import trips_without_route
from odpredict.store.records.health import concerns as record_concerns
from odpredict.store.records.health import observed_delays

RETRAINING_OVERDUE = 9 * DAY
WEATHER_OVERDUE = timedelta(hours=6)
LOSING_DAYS = 3
UNROUTED_SHARE = 0.001  # fewer are shown, but wake nobody: some enter before the first train


def site_status(site: Site) -> dict[str, Any]:
    clock, now = site.clock, site.clock.now()
    with site.database.transaction(read_only=True) as connection:
        listed = site.settings.training.models
        models = health.model_versions(connection, listed, published_only=True)
        status: dict[str, Any] = {
            "site": site.name,
            "simulated": site.settings.network.simulated,
            "time": now.replace(microsecond=0),
            "stations": health.station_count(connection),
            "feeds": _feeds(site, connection),
            "last_forecast": health.last_run(connection),
            "no_route": trips_without_route(connection),
            "last_training": health.last_training(connection),
            "training_faults": health.training_faults(connection, listed),
            "models": [model | {"age_days": round((now - model["trained_until"]) / DAY, 1)} for model in models],
            "database": health.database_facts(connection) | {"embedded": not os.environ.get(DATABASE_VARIABLE)},
        }
        newest = max(filter(None, (status["feeds"][feed]["newest"] for feed in FEEDS)), default=None)
        status |= quality_facts(site, connection, newest)
        attention = [
            *_feed_concerns(clock, status),
            *_forecast_concerns(clock, status),
            *(
                f"{lost['trips']:,} trips of the newest {lost['source']} ({lost['share']:.1%}) have no route, most of "
                f"all from {lost['origin']} to {lost['destination']}. Check the links, walks and service there."
                for lost in status["no_route"]
                if lost["share"] > UNROUTED_SHARE
            ),
            *(
                f"The published {target} forecast was worse than the profile on the last {LOSING_DAYS} scored days. "
                "Run `odpredict train`, or `odpredict models rollback`."
                for target in health.targets_worse_than_profile(connection, LOSING_DAYS)
            ),
            *quality_concerns(status),
            *record_concerns(connection, site.settings),
        ]
    attention += operation_concerns(site)
    return status | {"ok": not attention, "attention": attention}


def _feeds(site: Site, connection: Connection) -> dict[str, dict[str, Any]]:
    settings, observed = site.settings.feeds, observed_delays(connection)
    feeds: dict[str, dict[str, Any]] = {
        feed: {
            "set_delay_minutes": delay,
            "ready_at": f"{settings.cards_ready:%H:%M}" if delay is None else None,
            "observed_delay_minutes": observed[feed],
            "newest": health.newest_interval(connection, feed),
        }
        for feed, delay in zip(FEEDS, map(settings.delay_minutes, FEEDS), strict=True)
    }
    provider, newest = site.settings.weather.provider, health.newest_weather(connection)
    overdue = provider != "none" and (newest is None or site.clock.now() - newest > WEATHER_OVERDUE)
    # Forecasts do without weather, so its absence is shown but wakes nobody.
    return feeds | {"weather": {"provider": provider, "newest": newest, "overdue": overdue}}


def _feed_concerns(clock: Clock, status: dict[str, Any]) -> Iterator[str]:
    feeds = {feed: status["feeds"][feed] for feed in FEEDS if status["feeds"][feed]["newest"]}
    if not status["stations"]:
        yield "No stations are loaded. Run `odpredict ingest stations FILE`."
    elif not feeds:
        yield "No ridership is loaded. Run `odpredict ingest` with taps, trips, od or counts."
    for name, feed in feeds.items():
        delay, newest = feed["set_delay_minutes"], clock.interval(feed["newest"])
        due = _newest_due(clock, delay)
        if newest < (clock.service(clock.day(due)).start if delay is None else due):
            yield (
                f"The {FEEDS[name]} end at {clock.label(newest + 1)}, but those up to {clock.label(due + 1)} "
                "are due. Check that their files reach the inbox."
            )


def _newest_due(clock: Clock, delay_minutes: int | None) -> Interval:
    """The newest interval in service that a feed should have delivered, with an interval's grace for loading it."""
    last_issue = interval = clock.interval(clock.now()) - 1
    while not clock.in_service(interval) or clock.known_from(interval, delay_minutes) > last_issue:
        interval -= 1
    return interval


def _forecast_concerns(clock: Clock, status: dict[str, Any]) -> Iterator[str]:
    run, due = status["last_forecast"], clock.interval(clock.now()) - 1
    while not clock.is_issue(due):
        due -= 1
    if run is None:
        yield "No forecast has been issued. Run `odpredict forecast`, or `odpredict up` to schedule them."
    elif clock.interval(run["issued_at"]) < due:
        yield f"The forecast due at {clock.label(due)} is missing. Check that `odpredict up` or a worker is running."
    elif run["status"] != "ok":
        yield f"The last forecast is {run['status']}: {run['reason']}."
    for fault in status["training_faults"]:
        if fault["failure"]:
            yield f"The last training of {fault['model']} broke down: {fault['failure']}. Mend that, and train again."
    trained: datetime | None = status["last_training"]
    if trained and (age := clock.now() - trained) > RETRAINING_OVERDUE:
        yield f"The newest model is {age.days} days old. Check the gpu pool's worker, or run `odpredict train`."
