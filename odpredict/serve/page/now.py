"""The document of an issue: the network, each horizon, alerts, events and feeds."""

from datetime import timedelta
from itertools import compress, count

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.clock import DAY
from odpredict.domain.closures import Closures
from odpredict.domain.events import Event, EventKind
from odpredict.domain.feeds import FEEDS
from odpredict.domain.network import Network
from odpredict.domain.runs import Status
from odpredict.ensemble.totals import Level
from odpredict.serve.page.issue import Issue
from odpredict.serve.page.layout import station_layout
from odpredict.serve.page.numbers import MEASURES, Document, by_measure, in_seconds, short, totals
from odpredict.serve.page.week import DAYS
from odpredict.serve.status import WEATHER_OVERDUE
from odpredict.site import Site
from odpredict.store.database import Connection
from odpredict.store.history import read_events
from odpredict.store.page import issue as store

LONGEST_GRACE = timedelta(minutes=5)  # for the next issue to arrive; half an interval, if that is less


def site_facts(site: Site) -> Document:
    return {
        "name": site.name,
        "simulated": site.settings.network.simulated,
        "timezone": site.settings.network.timezone,
        "intervalSeconds": site.clock.seconds,
        "loadLimit": 100 * site.settings.alerts.load_factor,
    }


def now_document(connection: Connection, issue: Issue) -> Document:
    clock, network, end = issue.site.clock, issue.network, issue.day + DAYS * DAY
    events = read_events(connection, clock, clock.start(issue.window.start), clock.start(clock.whole_day(end).start))
    events = [event for event in events if event.is_known_at(clock.next_boundary(issue.until))]
    run, *later = store.runs(connection, issue.issued_at, issue.until)
    return {
        "site": site_facts(issue.site),
        "issue": _run(issue, run, later),
        "measures": list(compress(MEASURES, issue.measures)),
        "lines": network.lines,
        **_network(network, issue.shown),
        "horizons": _horizons(connection, issue, events),
        "alerts": [*map(in_seconds, store.alerts(connection, issue.issued_at))],
        "events": [_event(network, event) for event in events if event.kind != EventKind.UNRELIABLE],
        "specialDays": store.special_days(connection, issue.day, end),
        "feeds": _feeds(connection, issue, run["feeds"]),
    }


def _run(issue: Issue, run: store.Row, later: list[store.Row]) -> Document:
    clock = issue.site.clock
    following = next(filter(clock.is_issue, map(Interval, count(issue.interval + 1))))
    grace = min(LONGEST_GRACE.total_seconds(), clock.seconds / 2) + issue.site.settings.operations.grace_seconds
    failures = [
        {"at": each["issued_at"], "reason": each["reason"]} for each in later if each["status"] == Status.FAILED
    ]
    return {
        "at": clock.epoch(issue.interval),
        "day": issue.day,
        "model": issue.slices[0].model,
        **{name: run[name] for name in ("mode", "status", "reason")},
        "nextAt": clock.epoch(following),
        "lateAt": clock.epoch(following) + grace,
        "failure": in_seconds(failures[-1]) if failures else None,
    }


def _network(network: Network, shown: np.ndarray) -> Document:
    layout, lines = station_layout(network), [set[str]() for _ in network.stations]
    for link in network.tracks:
        for key in link.section:
            lines[key].update([link.line] if link.line else [])
    stations = [
        {
            "id": station.id,
            "place": station.name,
            "aliases": station.aliases,
            "lines": sorted(lines[key]),
            "point": None if np.isnan(point).any() else point.round(4).tolist(),
        }
        for key, (station, point) in enumerate(zip(network.stations, layout.points, strict=True))
    ]
    return {
        "stations": stations,
        "shown": shown.tolist(),
        "map": {"kind": layout.kind, "isMagnified": layout.is_magnified},
        "tracks": sorted({tuple(sorted(link.section)) for link in network.tracks}),
        "walks": sorted({tuple(sorted(link.section)) for link in network.links if link.walk}),
    }


def _horizons(connection: Connection, issue: Issue, events: list[Event]) -> list[Document]:
    forecasts, loads, everyone = issue.forecasts, issue.slices_of("sections"), np.arange(len(issue.network))
    total = totals(forecasts, everyone, np.arange(len(issue.window)), Level.NETWORK_INTERVAL)
    horizons = []
    for interval, stations in issue.slices_of("stations").items():
        t = interval - issue.window.start
        closing = [each for each in events if each.kind == EventKind.CLOSED and each.start <= interval < each.end]
        horizons.append(
            {
                "start": issue.site.clock.epoch(interval),
                "stations": by_measure({"mean": forecasts.mean[t], "usual": forecasts.usual[t]}),
                "total": by_measure({name: values[t] for name, values in total.items()}),
                "isUsual": np.allclose(forecasts.mean[t], forecasts.usual[t], atol=0.01, equal_nan=True),
                "sections": _loads(store.sections(connection, loads[interval])) if interval in loads else None,
                "lines": _loads(store.lines(connection, loads[interval])) if interval in loads else None,
                "closed": _closed(issue.network, Closures.of(issue.network, closing)),
                "buses": store.bus_routes(connection, stations),
                "hasTrips": interval in issue.slices_of("od"),
            }
        )
    return horizons


def _loads(columns: store.Row) -> Document | None:
    if not columns:
        return None
    passengers, trains = (
        np.array(columns["passengers"], np.float32),
        np.array(columns.pop("trains", np.nan), np.float32),
    )
    per_train = passengers / np.where(trains > 0, trains, np.nan)
    percent = 100 * np.array(columns.pop("load_factors"))
    return columns | {"passengers": short(passengers), "perTrain": short(per_train), "percent": short(percent)}


def _closed(network: Network, closures: Closures) -> Document:
    return {
        "stations": sorted(closures.stations(network.tracks)),
        "tracks": sorted({tuple(sorted(link.section)) for link in closures.links}),
    }


def _event(network: Network, event: Event) -> Document:
    assert event.exact
    facts = {name: getattr(event, name) for name in ("kind", "name", "category", "attendance", "factor", "line")}
    cut_off = Closures.of(network, [event]).stations(network.tracks) if event.kind == EventKind.CLOSED else ()
    where = {"station": event.station, "to": event.to_station, "cutsOff": sorted(cut_off)}
    return facts | where | {"start": event.exact[0], "end": event.exact[1]}


def _feeds(connection: Connection, issue: Issue, seen: Document | None) -> list[Document]:
    """Only those that the site has. A run of release 0.1.0 kept no record of its feeds."""
    settings, feeds = issue.site.settings, []
    for feed, words in FEEDS.items():
        if own := (seen or {}).get(feed):
            delay = settings.feeds.delay_minutes(feed)
            arrives = f"nightly at {settings.feeds.cards_ready:%H:%M}" if delay is None else f"live, {delay} min delay"
            feeds.append({"feed": feed, "name": words.capitalize(), "arrives": arrives, **own})
    if hour := store.newest_weather(connection, issue.issued_at):
        arrives = "from files" if settings.weather.provider == "none" else "hourly from Open-Meteo"
        faults = ["no recent observations; forecasts do without"] if issue.issued_at - hour > WEATHER_OVERDUE else []
        until = min(hour.timestamp() + 3600, issue.issued_at.timestamp())
        feeds.append({"feed": "weather", "name": "Weather", "arrives": arrives, "until": until, "faults": faults})
    return feeds
