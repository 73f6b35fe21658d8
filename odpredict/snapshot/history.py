"""Everything that is stored about some days. Models never get this, only a `Snapshot` of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from functools import cached_property

import numpy as np

from odpredict.domain.axes import Interval, Position
from odpredict.domain.closures import Closures, closed_periods
from odpredict.domain.events import Event, EventKind
from odpredict.domain.feeds import FeedName
from odpredict.domain.network import Network
from odpredict.domain.timetable import Routing
from odpredict.domain.verdicts import Verdict
from odpredict.snapshot.cache import Cache
from odpredict.snapshot.feeds import Cells, Feed
from odpredict.snapshot.hourly import Hourly
from odpredict.snapshot.timeline import Timeline
from odpredict.snapshot.weather import Weather

CHANGE_SLACK = 3  # days, as a change of level that begins at a weekend may show only after it
LONGEST_MASKED_CHANGE = 14  # days; a longer one would leave profiles nothing to go by


@dataclass(frozen=True, eq=False)
class History:
    """A new input is a new field that can be compared with `==`. Masks are [T, N]."""

    timeline: Timeline
    network: Network
    gates: Feed
    cards: Feed
    cells: Cells = field(compare=False)  # the records of the cards feed tell when these change
    weather: Weather
    events: Sequence[Event] = ()
    history_days: int = 56
    routing: Routing = field(default_factory=Routing)
    archive: Hourly | None = field(default=None, compare=False)  # the days before the timeline, for long runs only
    _whole: "History | None" = field(default=None, compare=False)  # with the events that are not known yet

    def with_events_known_at(self, issue: Interval) -> "History":
        whole = self._whole or self
        known = [event for event in whole.events if event.is_known_at(issue)]
        if len(known) == len(whole.events):
            return whole
        # Kept for the issues that follow, with all that is cached on it.
        if len(known) not in whole._newest_part:
            whole._newest_part.clear()
            whole._newest_part[len(known)] = replace(whole, events=known, _whole=whole)
        return whole._newest_part[len(known)]

    @cached_property
    def _newest_part(self) -> dict[int, "History"]:
        return {}

    def feed(self, name: FeedName) -> Feed:
        return self.gates if name == "gates" else self.cards

    def agrees_with(self, other: "History", *, before: Position) -> bool:
        """Whether both hold the same, but for the feeds' records from a position on."""
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self) if each.compare)
        return all(ours.agrees_with(its, before) if isinstance(ours, Feed) else ours == its for ours, its in pairs)

    def take_over_trips(self, earlier: "History") -> None:
        """Those that an earlier reading of the same network fetched, where their records have not changed since."""
        shared, ours, its = np.intersect1d(self.timeline.interval, earlier.timeline.interval, return_indices=True)
        is_same = self.cards.changed_at[ours] == earlier.cards.changed_at[its]
        self.cells.take_over(earlier.cells, shared[is_same].tolist())

    @cached_property
    def cache(self) -> Cache:
        return Cache(len(self.network))

    @cached_property
    def exists(self) -> np.ndarray:
        days, stations = self.timeline.days, self.network.stations
        return np.array([[station.is_open(day.date) for station in stations] for day in days], bool)[self.timeline.day]

    @cached_property
    def closed(self) -> np.ndarray:
        """For the whole interval, or left without trains."""
        return self._closed((event.covered.start, event.covered.stop, event) for event in self.events)

    @cached_property
    def closures(self) -> np.ndarray:
        """[T] the `Closures` that last for the whole interval."""
        found = np.full(len(self.timeline), Closures(), object)
        timed = ((event.covered.start, event.covered.stop, event) for event in self.events)
        for start, end, closures in closed_periods(self.network, timed):
            found[self.timeline.between(start, end)] = np.array(closures, object)
        return found

    @cached_property
    def unreliable(self) -> np.ndarray:
        """Left out of scores."""
        return ~self.exists | self._covered(EventKind.UNRELIABLE)

    @cached_property
    def disturbed(self) -> np.ndarray:
        """Left out of the models' inputs."""
        return self.unreliable | self._closed((event.start, event.end, event) for event in self.events)

    @cached_property
    def unusual(self) -> np.ndarray:
        """Left out of profiles and training."""
        timeline = self.timeline
        excluded = np.array([day.excluded for day in timeline.days])[timeline.day, None]
        unusual = self.disturbed | excluded
        for event in self.events:
            reach = event.reach(timeline.clock.minutes)
            hours = timeline.between(reach.start, reach.stop)
            if event.kind == EventKind.CROWD:
                unusual[hours, event.station] = True
            is_short = event.end - event.start <= LONGEST_MASKED_CHANGE * timeline.clock.slots_per_day
            if event.to_station is not None and is_short:  # both ends of a stretch stay open, but their flows change
                unusual[hours, [*self.network.stations_of(event), event.to_station]] = True
            if event.kind == EventKind.ADJUST and event not in self.long_adjustments:
                unusual[hours, self.network.stations_of(event)] = True
        return unusual

    @cached_property
    def long_adjustments(self) -> list[Event]:
        """Too long to leave out. Models see those days divided by the factor, as it is applied to their forecasts."""
        longest = LONGEST_MASKED_CHANGE * self.timeline.clock.slots_per_day
        adjustments = (event for event in self.events if event.kind == EventKind.ADJUST and event.factor)
        return [event for event in adjustments if event.end - event.start > longest]

    def level_factors(self, feed: FeedName, issue: Interval, ordinals: np.ndarray) -> np.ndarray | None:
        """[D, N + 1] what brings each day to the unadjusted level at `issue`, the network's last. Or None."""
        clock, adjustments = self.timeline.clock, self.long_adjustments
        changes = [each for each in self.feed(feed).verdicts.changes(issue) if not self._was_planned(each)]
        if not changes and not adjustments:
            return None
        factors = np.ones((len(ordinals), len(self.network) + 1))
        for change in changes:
            before = ordinals < clock.day(change.start).toordinal()
            factors[before, -1 if change.station is None else change.station] *= change.scale
        for event in adjustments:
            assert event.factor
            columns = [-1] if event.station is None and not event.line else self.network.stations_of(event)
            first, last = (clock.day(Interval(at)) for at in (event.start, event.end - 1))
            for place in np.flatnonzero((first.toordinal() <= ordinals) & (ordinals <= last.toordinal())):
                service = clock.service(date.fromordinal(ordinals[place]))
                share = max(min(service.stop, event.end) - max(service.start, event.start), 0) / len(service)
                factors[place, columns] /= 1 + (event.factor - 1) * share
        return factors.astype(np.float32)

    def _was_planned(self, change: Verdict) -> bool:
        """Whether it came with the start or the end of a long adjustment, which accounts for it."""
        slack = CHANGE_SLACK * self.timeline.clock.slots_per_day
        return any(
            (event.station is None if change.station is None else change.station in self.network.stations_of(event))
            and min(abs(change.start - event.start), abs(change.start - event.end)) <= slack
            for event in self.long_adjustments
        )

    @cached_property
    def checkpoints(self) -> np.ndarray:
        """The intervals at which a day may have become completely known."""
        timeline = self.timeline
        day_ends = np.append(timeline.last_in_service, np.flatnonzero(np.diff(timeline.day)))
        first_issues = [timeline.clock.first_issue(day.date) for day in timeline.days]
        return np.unique([0, *self.gates.known_from[day_ends], *self.cards.known_from[day_ends], *first_issues])

    def _closed(self, timed: Iterable[tuple[Interval, Interval, Event]]) -> np.ndarray:
        closed = np.zeros_like(self.exists)
        for start, end, closures in closed_periods(self.network, timed):
            closed[self.timeline.between(start, end), list(closures.stations(self.network.tracks))] = True
        return closed

    def _covered(self, kind: EventKind) -> np.ndarray:
        covered = np.zeros_like(self.exists)
        for event in self.events:
            if event.kind == kind and event.to_station is None:
                covered[self.timeline.between(event.start, event.end), self.network.stations_of(event)] = True
        return covered
