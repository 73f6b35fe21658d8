"""A site's figures for Prometheus. What is not known has no sample."""

from collections.abc import Iterable, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry

from odpredict.domain.feeds import FEEDS
from odpredict.domain.runs import Status, Task
from odpredict.errors import DatabaseUnreachable
from odpredict.serve.current_site import CurrentSite
from odpredict.site import Site
from odpredict.store import health, metrics
from odpredict.store.database import Connection


class SiteMetrics(Collector):
    def __init__(self, site: CurrentSite) -> None:
        self._site = site

    def text(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> list[Metric]:
        try:
            site = self._site()
            with site.database.transaction(read_only=True) as connection:
                found = [*_runs(site, connection), *_feeds(site, connection), *_quality(connection)]
        except DatabaseUnreachable:
            found = []
        return [_gauge("database_up", "Whether the database answered", [(bool(found),)]), *found]


def _runs(site: Site, connection: Connection) -> Iterator[Metric]:
    last, now, recent = metrics.last_runs(connection), site.clock.now(), metrics.recent_runs(connection)
    for name, task in (("forecast", Task.NEXT), ("outlook", Task.OUTLOOK)):
        issues = [run.issued_at.timestamp() for run in last if run.task == task]
        yield _gauge(f"{name}_age_seconds", f"Since the newest {name}", [(now.timestamp() - at,) for at in issues])
    is_due = site.clock.is_issue(site.clock.interval(now))
    yield _gauge("forecast_due", "0 while the service is closed and no forecast is issued", [(is_due,)])
    yield _gauge("run_seconds", "How long the newest run took", [(run.task, run.seconds) for run in last], "task")
    yield _gauge("run_degraded", "Whether it was degraded", [(run.task, run.is_degraded) for run in last], "task")
    counts = [(status, recent.get(status, 0)) for status in Status]
    yield _gauge("recent_runs", "Issues of the last 24 hours", counts, "status")


def _feeds(site: Site, connection: Connection) -> Iterator[Metric]:
    newest = [(feed, health.newest_interval(connection, feed), site.clock.seconds) for feed in FEEDS]
    newest_weather = "weather", health.newest_weather(connection), 3600
    now = site.clock.now().timestamp()
    ages = [(feed, max(now - at.timestamp() - length, 0)) for feed, at, length in (*newest, newest_weather) if at]
    yield _gauge("feed_age_seconds", "Since the end of the feed's newest interval", ages, "feed")
    yield _gauge("recent_refused_files", "Files refused in the last 24 hours", [(metrics.refused_files(connection),)])


def _quality(connection: Connection) -> Iterator[Metric]:
    errors, when = metrics.newest_errors(connection), "at horizon 1 on the newest scored day"
    yield _gauge("forecast_rmse", f"RMSE {when}", [(target, rmse) for target, rmse, _ in errors], "target")
    yield _gauge("forecast_wmape", f"WMAPE {when}", [(target, wmape) for target, _, wmape in errors], "target")
    yield _gauge("alerts", "Alerts of the newest issue", metrics.current_alerts(connection).items(), "kind")


def _gauge(name: str, meaning: str, samples: Iterable[tuple], *labels: str) -> Metric:
    """Each sample is its labels' values, and then its own."""
    gauge = GaugeMetricFamily(f"odpredict_{name}", meaning, labels=labels)
    for *values, value in samples:
        if value is not None:
            gauge.add_metric(list(map(str, values)), value)
    return gauge
