"""What a what-if comes to, in a few lines for a planner."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np

from odpredict.assignment.impact import Fate
from odpredict.assignment.lines import LineLoads
from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.events import Event, EventKind
from odpredict.ensemble.forecast import Forecast
from odpredict.site import Site
from odpredict.snapshot import Snapshot

MOST_LISTED = 3
FATES = {
    Fate.SLOWER_BY_RAIL: "take longer by rail",
    Fate.BUS: "need a bus",
    Fate.WALK: "walk to another station",
    Fate.GIVES_UP: "give up",
    Fate.NO_ROUTE: "have no route",
}


class Summary(NamedTuple):
    headline: str
    rows: list[tuple[str, str]]  # a topic, and a sentence on it

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"{topic:12}{text}" for topic, text in self.rows)])


@dataclass
class Comparison:
    """Gathers a what-if's pieces. Lists have an item for each interval, and pairs are with and without the events."""

    snapshot: Snapshot
    events: Sequence[Event]
    problems: list[str]
    fates: Counter[Fate] = field(default_factory=Counter)
    intervals: list[Interval] = field(default_factory=list)
    stations: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    loads: list[tuple[LineLoads, LineLoads]] = field(default_factory=list)

    def add(self, changed: Forecast, usual: Forecast, loads: list[LineLoads], usual_loads: list[LineLoads]) -> None:
        self.problems += changed.problems
        self.intervals += [interval for _, interval in changed.in_service()]
        self.stations += zip(changed.stations.mean, usual.stations.mean, strict=True)
        self.loads += zip(loads, usual_loads, strict=True)

    def name(self, key: int) -> str:
        return self.snapshot.network.stations[key].name


def summarize(site: Site, name: str, comparison: Comparison, dates: list[date], left_out: int) -> Summary:
    when = f"{dates[0]:%A %Y-%m-%d}" + f" to {dates[-1]:%A %Y-%m-%d}" * (len(dates) > 1)
    headline = f'What-if "{name}" for {when}, from what was known at {site.clock.label(comparison.snapshot.issue)}.'
    rows = list(_passengers(comparison))
    if comparison.loads:
        rows += [*_changes(comparison), *_fullest(comparison), *_buses(comparison, site.settings.closures.bus_seats)]
    notes = [*_notes(site, comparison, left_out), *(f"{problem}." for problem in dict.fromkeys(comparison.problems))]
    return Summary(headline, rows + [("Note", note) for note in notes])


def _passengers(comparison: Comparison) -> Iterator[tuple[str, str]]:
    after, before = np.nansum(stations := np.array(comparison.stations), axis=0, dtype=float)
    measures = np.array(["entries", "exits"])[is_known := ~np.isnan(stations).all(axis=(0, 1, 2))]
    fates = {fate: count for fate in Fate if (count := round(comparison.fates[fate]))}
    if fates:
        shown = ", ".join(f"{count:,} {FATES[fate]}" for fate, count in fates.items())
        yield "Affected", f"{sum(fates.values()):,} passengers: {shown}"
    else:
        differences = (after - before)[:, 0]
        yield "Affected", f"{max(differences.clip(0).sum(), -differences.clip(max=0).sum()):,.0f} passengers"
    yield "Entries", f"{after[:, 0].sum():,.0f} in all, against {before[:, 0].sum():,.0f} without the events"
    for key in _largest(abs(after - before).max(axis=1)):
        changes = zip((after[key] - before[key])[is_known], measures, strict=True)
        yield "Station", f"{comparison.name(key)}: {', '.join(f'{round(by):+,} {measure}' for by, measure in changes)}"


def _changes(comparison: Comparison) -> Iterator[tuple[str, str]]:
    more = np.sum([changed.changes - usual.changes for changed, usual in comparison.loads], axis=0)
    for key in _largest(more):
        yield "Change at", f"{comparison.name(key)}: {more[key]:,.0f} more passengers change there"


def _fullest(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Among the sections that gain passengers, or else among all while the events last."""
    after, before = np.array([[own.passengers.mean for own in pair] for pair in comparison.loads]).swapaxes(0, 1)
    factors = np.array([changed.load_factors for changed, _ in comparison.loads])
    during = [[any(event.start <= each < event.end for event in comparison.events)] for each in comparison.intervals]
    touched = gains if (gains := after - before >= np.maximum(0.02 * before, 1)).any() else np.array(during)
    fullness = np.where(touched, factors if (touched & (factors > 0)).any() else after, 0)
    clock, tracks = comparison.snapshot.timeline.clock, comparison.snapshot.network.tracks
    fullness = np.nan_to_num(fullness)
    for track in _largest(fullness.max(axis=0), least=1e-6):
        link, at = tracks[track], (int(fullness[:, track].argmax()), track)
        where = f"{link.line}, " * bool(link.line) + " to ".join(map(comparison.name, link.section))
        load = f"{after[at]:,.0f} passengers against {before[at]:,.0f}"
        share = "" if np.isnan(factors[at]) else f", {factors[at]:.0%} of its capacity"
        yield "Fullest", f"{where}, {clock.start(comparison.intervals[at[0]]):%a %H:%M}: {load}{share}"


def _buses(comparison: Comparison, seats: int) -> Iterator[tuple[str, str]]:
    clock = comparison.snapshot.timeline.clock
    hourly: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    fleets: Counter[tuple[int, int]] = Counter()
    for interval, (loads, _) in zip(comparison.intervals, comparison.loads, strict=True):
        for row in (row for row in loads.buses if row.is_route):
            hourly[route := (row.from_key, row.to_key)].update({f"{clock.start(interval):%a %H}:00": row.passengers})
            fleets[route] = max(fleets[route], row.fleet)
    for route, hours in sorted(hourly.items(), key=lambda item: sorted(item[0])):
        ((hour, passengers),) = hours.most_common(1)
        need = f"{math.ceil(round(passengers / seats, 4))} buses an hour, from a fleet of {fleets[route]}"
        yield "Buses", f"{' to '.join(map(comparison.name, route))}: {need}, for {passengers:,.0f} passengers at {hour}"


def _notes(site: Site, comparison: Comparison, left_out: int) -> Iterator[str]:
    closures, assumed = [event for event in comparison.events if event.kind == EventKind.CLOSED], site.settings.closures
    if closures:
        yield (
            f"Assumed: {assumed.give_up:.0%} give up rather than take a bus or walk, and a bus takes "
            f"{assumed.bus_seats} at {assumed.bus_kmh:g} km/h. Set these under [closures]."
        )
    if any(event.covered != Intervals(event.start, event.end) for event in closures):
        yield f"A closure counts only in the {site.clock.minutes}-minute intervals that it covers completely."
    if not comparison.loads:
        yield "Lines and buses need links and OD data, which the site lacks."
    if left_out:
        yield f"The events last for at least {left_out} more days, which are not worked out."


def _largest(values: np.ndarray, least: float = 0.5) -> list[int]:
    return [int(place) for place in np.argsort(-values.round(3), kind="stable")[:MOST_LISTED] if values[place] >= least]
