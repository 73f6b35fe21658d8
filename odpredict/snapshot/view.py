"""A history as it was known at one time: the only data that models get."""

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from odpredict.domain.axes import Interval, Position
from odpredict.domain.closures import Closures
from odpredict.domain.events import Crowd, Event, EventKind
from odpredict.domain.feeds import FEEDS, FeedName
from odpredict.domain.network import Network
from odpredict.domain.timetable import Routing
from odpredict.domain.verdicts import Verdict
from odpredict.snapshot.cache import Value
from odpredict.snapshot.feeds import CELL, FRACTIONAL_CELL
from odpredict.snapshot.history import History
from odpredict.snapshot.hourly import Hourly, hour_sums
from odpredict.snapshot.silence import silent_stations
from odpredict.snapshot.timeline import NEVER, Positions, Timeline
from odpredict.snapshot.verdicts import by_station
from odpredict.snapshot.visibility import LaterDays, Purpose, Viewpoint, Visibility

NAN = np.float32("nan")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Lookups take positions `t` of any shape. What is unknown, masked or off the timeline comes back as NaN."""

    _history: History
    _viewpoint: Viewpoint

    @classmethod
    def of(cls, history: History, issue: Interval) -> "Snapshot":
        """As at the start of the interval `issue`."""
        return cls(history.with_events_known_at(issue), Viewpoint(issue))

    @property
    def issue(self) -> Interval:
        return self._viewpoint.issue

    @property
    def timeline(self) -> Timeline:
        return self._history.timeline

    @property
    def network(self) -> Network:
        return self._history.network

    @property
    def routing(self) -> Routing:
        return self._history.routing

    @cached_property
    def events(self) -> Sequence[Event]:
        return [event for event in self._history.events if event.is_known_at(self.issue)]

    @cached_property
    def crowds(self) -> list[Crowd]:
        """Those of the days that `hourly` has, and of the days ahead."""
        return [
            Crowd(*self.times_of(event), event.station, event.category, event.name, event.attendance or np.nan)
            for event in self.events
            if event.kind == EventKind.CROWD and event.station is not None
        ]

    def times_of(self, event: Event) -> tuple[float, float]:
        """Its start and end in seconds since 1970."""
        return event.exact or (self.timeline.clock.epoch(event.start), self.timeline.clock.epoch(event.end))

    @cached_property
    def now(self) -> Position:
        """The position of horizon 1. `now - 1` has just ended."""
        return Position(self.timeline.position(self.issue))

    @cached_property
    def targets(self) -> np.ndarray:
        """[H] the positions of the horizons. Those out of service are computed but not kept."""
        return self.now + np.arange(self.timeline.clock.horizons)

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Derive a value once for all models. That of `past` is shared by all issues that know the same days."""
        return self._history.cache.get((self._viewpoint, key), compute)

    def warmed_by(self, earlier: "Snapshot") -> "Snapshot":
        """The same, with all that an earlier reading has derived from records that have not changed since.

        Mostly those are all but the newest interval's. Live cards reach further back, and leave only the past days.
        """
        warm = Snapshot(replace(self._history), self._viewpoint)
        views = self._with(issue=self.issue - 1), self.past
        if same := next((one for one in views if self._history.agrees_with(earlier._history, before=one.now)), None):

            def is_unchanged(key: tuple[Viewpoint, Hashable]) -> bool:
                return key[0].issue <= same.issue

            warm._history.cache.take_over(earlier._history.cache, is_unchanged)
        return warm

    # Other views of the same history.

    def at(self, issue: Interval) -> "Snapshot":
        """What was known at another issue. For jobs and validation; a model must not look ahead with it."""
        history = self._history.with_events_known_at(issue)
        return Snapshot(history, Viewpoint(issue, level_as_of=self._viewpoint.level_as_of))

    def under(self, scenario: Sequence[Event]) -> "Snapshot":
        """As if these events were loaded too. As in a file, each replaces one of the same kind, start and place."""
        events = {event.identity: event for event in (*self._history.events, *scenario)}
        history = replace(self._history, events=list(events.values()), _whole=None)
        return Snapshot(history, self._viewpoint) if scenario else self

    def training_view(self, t: Position, left_out: tuple[int, ...] = ()) -> "Snapshot":
        """The inputs of the earlier issue at position `t`.

        Its own days are exactly as they were known then. Days after them stay visible as they are known now, so
        that with only weeks of history a training day's profile can come from all the other days, but for those
        that are `left_out`.
        """
        last_day = self.timeline.day[min(t + len(self.targets) - 1, len(self.timeline) - 1)]
        issue, later_days = min(Interval(self.timeline.interval[t]), self.issue), LaterDays(int(last_day), self.issue)
        return Snapshot(self._history, self._earlier(issue)._replace(later_days=later_days, left_out=left_out))

    def validation_view(self, issue: Interval) -> "Snapshot":
        """An earlier issue as it was, but at today's level, as `training_targets` are."""
        return Snapshot(self.at(issue)._history, self._earlier(issue))

    def replay(self, t: Position) -> "Snapshot":
        """The earlier issue at position `t` as it was, less the days that have become too old for this one."""
        too_old = tuple(range(self.timeline.day[self.past.has_counts.argmax()]))
        return Snapshot(self._history, self._earlier(Interval(self.timeline.interval[t]))._replace(left_out=too_old))

    def without(self, feeds: Iterable[FeedName]) -> "Snapshot":
        """As if these live feeds had been down since their last complete day."""
        return self._with(muted=self._viewpoint.muted | set(feeds))

    @cached_property
    def as_recorded(self) -> "Snapshot":
        """Without the rescaling of the days before a lasting change of level."""
        return self._with(level_as_of=None)

    @cached_property
    def past(self) -> "Snapshot":
        """Only the days that are completely known, without unusual hours: what profiles are made of."""
        checkpoints = self._history.checkpoints
        issue = Interval(checkpoints[np.searchsorted(checkpoints, self.issue, side="right") - 1])
        return self._with(issue=issue, purpose=Purpose.PAST, muted=frozenset())

    @cached_property
    def training_targets(self) -> "Snapshot":
        """What to train and validate against: all that is known, without events and excluded days."""
        return self._with(purpose=Purpose.TRAINING_TARGETS)

    @cached_property
    def actuals(self) -> "Snapshot":
        """What to score against: all that has been loaded, whenever it became known. Never for a model."""
        history = self._history.with_events_known_at(Interval(NEVER))
        return Snapshot(history, self._viewpoint._replace(purpose=Purpose.ACTUALS))

    # What is there.

    def is_live(self, feed: FeedName) -> bool:
        """Whether the settings promise this feed during the day."""
        return self._history.feed(feed).is_live

    @property
    def live_feeds(self) -> list[FeedName]:
        return [feed for feed in FEEDS if self.is_live(feed)]

    def has(self, feed: FeedName) -> np.ndarray:
        """[T] where a feed has a record that is known."""
        return self._visible.known[feed][:-1]

    @cached_property
    def has_counts(self) -> np.ndarray:
        """[T] where either feed is known."""
        return self.has("gates") | self.has("cards")

    @cached_property
    def has_od(self) -> np.ndarray:
        """[T] where trips are known. With live cards the newest intervals lack those who are still travelling."""
        return self.has("cards") & self._history.cards.has_od

    def is_due(self, feed: FeedName) -> np.ndarray:
        """[T] where the settings say that a feed has delivered, whether or not it did."""
        return self._history.feed(feed).known_from <= self.issue

    @cached_property
    def parts(self) -> int:
        """Into how many steps the newest gate counts divide an interval."""
        known = np.flatnonzero(self.has("gates"))
        return int(self._history.gates.parts[known[-1]]) if len(known) else 1

    def exists(self, t: Positions) -> np.ndarray:
        """[..., N] whether each station is forecast: it has opened, has not closed for good, and is not silent."""
        return self._history.exists[self._clip(t)] & ~self.silent

    @cached_property
    def silent(self) -> np.ndarray:
        """[N] the stations that have no recent records to forecast from, and nothing to borrow."""
        return silent_stations(self, self._history.history_days)

    def is_delivered(self, t: Positions, feed: FeedName) -> np.ndarray:
        """[..., N] where a feed has given a count, whether or not it is believed."""
        t = self._clip(t)
        counts = self._history.feed(feed).totals.take(t, axis=0, mode="clip")
        return self._visible.is_outside_gaps(t, feed) & ~np.isnan(np.fmax(counts[..., 0], counts[..., 1]))

    def has_record(self, t: Positions, feed: FeedName) -> np.ndarray:
        """[..., N] where a file names the open station. Card records imply zeros for those that they do not name."""
        t = self._clip(t)
        counts = self._history.feed(feed).totals.take(t, axis=0, mode="clip")
        is_named = (counts[..., 0] > 0) | (counts[..., 1] > 0) | (feed == "gates")
        return self.is_delivered(t, feed) & is_named & self._history.exists[t]

    def verdicts(self, feed: FeedName) -> list[Verdict]:
        """What the quality checks had found by the issue."""
        return self._history.feed(feed).verdicts.known_at(self.issue)

    def is_suspect(self, t: Positions, feed: FeedName) -> np.ndarray:
        """[..., N] where a feed has given a count that was found not to be true."""
        found = self._history.feed(feed).verdicts.from_scores.take(self._clip(t), axis=0, mode="clip")
        return (found <= self.issue) & self.is_delivered(t, feed)

    def closed(self, t: Positions) -> np.ndarray:
        """[..., N] whether each station is closed, or left without trains, for the whole interval."""
        return self._history.closed[self._clip(t)]

    def closures(self, t: Position) -> Closures:
        """What is closed for the whole interval."""
        return self._history.closures[t] if 0 <= t < len(self.timeline) else Closures()

    def is_expected(self, t: Positions) -> np.ndarray:
        """[..., N] whether each station should be counting: it exists, and no event closes it or opens its gates."""
        return ~self._history.disturbed[self._clip(t)]

    def is_planned(
        self, t: np.ndarray, kinds: Container[EventKind] = (EventKind.ADJUST, EventKind.CROWD)
    ) -> np.ndarray:
        """[len(t), N, 1] where a listed crowd or a planner's factor accounts for the level. `t` ascends."""
        marks, intervals = np.zeros((len(t), len(self.network), 1), bool), self.timeline.interval.take(t, mode="clip")
        for event in self.events:
            reach = event.reach(self.timeline.clock.minutes)
            if event.kind in kinds and reach.stop > intervals[0]:
                during = (reach.start <= intervals) & (intervals < reach.stop)
                marks[np.argwhere(during), self.network.stations_of(event)] = True
        return marks

    def divides_by(self, adjustment: Event) -> bool:
        """Whether its counts are given without that planner's factor."""
        return adjustment in self._history.long_adjustments

    # Values.

    def counts(self, t: Positions, feed: FeedName | None = None) -> np.ndarray:
        """[..., N, 2] entries and exits. Gate counts win over those made from cards, unless a feed is named."""
        t = self._clip(t)
        if feed is None:
            if not self.has("gates").any():
                return self.counts(t, "cards")
            counts = self.counts(t, "gates")
            if (lacking := self._visible.known["cards"][t] & np.isnan(counts.sum(axis=(-2, -1)))).any():
                counts[lacking] = np.where(np.isnan(counts[lacking]), self.counts(t[lacking], "cards"), counts[lacking])
            return counts
        source = self._history.feed(feed)
        counts = source.totals.take(t, axis=0, mode="clip")
        counts[~self._visible.usable(t, feed)] = NAN
        for position in np.unique(t[self._visible.is_unfinished(t) & source.counts_trips[t]]):
            cells = self._history.cells.of([Interval(self.timeline.interval[position])])[0]
            cells = cells[~self._visible.has_exited(position, cells["lag"])]
            counts[..., 0][t == position] -= np.bincount(cells["origin"], cells["trips"], len(self.network))
        return self._rescaled(counts, t, feed)

    @cached_property
    def hourly(self) -> Hourly:
        """The days up to the issue's own. Training and the outlook get all stored days, and not only the window."""
        recent = self.by_hour(range(self.timeline.day[self.now] + 1))
        if not (archive := self._history.archive):
            return recent
        ordinals = np.array([day.date.toordinal() for day in archive.days])
        factors = self._visible.level_factors_of("gates" if self.has("gates").any() else "cards", ordinals)
        if factors is not None:
            archive = archive._replace(counts=archive.counts * by_station(factors)[:, None, :, None])
        return Hourly.joined([archive, recent])

    def by_hour(self, days: Sequence[int]) -> Hourly:
        """Some days of the timeline, by their index."""
        timeline, t = self.timeline, self.timeline.grid[list(days)]
        counts = hour_sums(timeline, t, self.settled_counts(t))
        counts[[timeline.days[day].excluded for day in days]] = NAN
        return Hourly([timeline.days[day] for day in days], counts, self.weather(t[:, :: t.shape[1] // 24]))

    def settled_counts(self, t: Positions) -> np.ndarray:
        """`counts`, but missing where entries come from trips of which some may still be under way."""
        t, counts = self._clip(t), self.counts(t)
        understated = self._visible.is_unfinished(t) & self._history.cards.counts_trips[t]
        counts[understated, :, 0] = self.counts(t[understated], "gates")[..., 0]
        return counts

    def steps(self, t: Positions, parts: int) -> np.ndarray:
        """[..., parts, N, 2] gate counts finer than the interval. NaN where the feed was not that fine."""
        t, gates = self._clip(t), self._history.gates
        shape = (*t.shape, parts, -1, len(self.network), 2)
        if gates.steps.shape[1] % parts:
            return np.full((*t.shape, parts, *shape[-2:]), NAN)
        usable = self._visible.usable(t, "gates") & (gates.parts[t] % parts == 0)[..., None]
        steps = gates.steps.take(t, axis=0, mode="clip").reshape(shape).sum(axis=-3)
        return self._rescaled(np.where(usable[..., None, :, None], steps, NAN), t[..., None], "gates")

    def od(self, t: Positions) -> np.ndarray:
        """[..., N, N] trips by entry interval. A masked station blanks its row and its column."""
        t, stations = self._clip(t), len(self.network)
        trips = np.empty((t.size, stations, stations), np.float32)
        usable = self.od_usable(t.ravel())
        for matrix, cells, ok in zip(trips, self.cells(t.ravel()), usable, strict=True):
            matrix[:] = np.bincount(self.pairs(cells), cells["trips"], stations**2).reshape(stations, stations)
            matrix[~ok] = matrix[:, ~ok] = NAN
        return trips.reshape(*t.shape, stations, stations)

    def od_usable(self, t: Positions) -> np.ndarray:
        """[..., N] the stations whose trips are known. A pair is known where both of its stations are."""
        t = self._clip(t)
        entries = self._history.cards.totals.take(t, axis=0, mode="clip")[..., 0]
        return self._visible.usable(t, "cards") & self._history.cards.has_od[t][..., None] & ~np.isnan(entries)

    def cells(self, t: Positions) -> list[np.ndarray]:
        """The sparse form of `od`: for each position a CELL array of known trips. Read it with `od_usable`."""
        t = self._clip(t).ravel()
        present = np.flatnonzero(self._visible.known["cards"][t] & self._history.cards.has_od[t])
        found = [np.empty(0, CELL)] * len(t)
        usable, unfinished = self.od_usable(t), self._visible.is_unfinished(t)
        for i, cells in zip(present, self._history.cells.of(self.timeline.interval[t[present]].tolist()), strict=True):
            if unfinished[i]:
                cells = cells[self._visible.has_exited(t[i], cells["lag"])]
            found[i] = cells if usable[i].all() else cells[usable[i][cells["origin"]] & usable[i][cells["destination"]]]
            if (factors := self._visible.level_factors["cards"]) is not None:
                of_day, found[i] = factors[self.timeline.day[t[i]]], found[i].astype(FRACTIONAL_CELL)
                found[i]["trips"] *= of_day[-1] * of_day[found[i]["origin"]] * of_day[found[i]["destination"]]
        return found

    def fetch_trips(self) -> None:
        """Fetch all known trips now, rather than when they are asked for."""
        known = self._history.cards.has_od & (self._history.cards.known_from <= self.issue)
        self._history.cells.of(self.timeline.interval[known].tolist())

    def pairs(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's index in a flattened OD matrix."""
        return cells["origin"].astype(np.intp) * len(self.network) + cells["destination"]

    def weather(self, t: Positions) -> np.ndarray:
        """[..., FACTORS] for the hour of each position: its observation if known, else the newest known forecast."""
        t, clock = np.asarray(t), self.timeline.clock
        as_of = clock.epoch(np.maximum(self._visible.as_of[self._clip(t)], self.issue))
        values = self._history.weather.best(self.timeline.epoch(t), as_of)
        return np.where(((t >= 0) & (t < len(self.timeline)))[..., None], values, NAN)

    @cached_property
    def _visible(self) -> Visibility:
        return Visibility(self._history, self._viewpoint)

    def _rescaled(self, counts: np.ndarray, t: np.ndarray, feed: FeedName) -> np.ndarray:
        if (factors := self._visible.level_factors[feed]) is not None:
            counts *= by_station(factors)[self.timeline.day[t]][..., None]
        return counts

    def _earlier(self, issue: Interval) -> Viewpoint:
        """Training and bias correction set earlier forecasts against rescaled days, so theirs are rescaled too."""
        as_of = max(self.issue, self._viewpoint.level_as_of or self.issue)
        newest = max(self._history.feed(feed).verdicts.newest_change(as_of) for feed in FEEDS)
        return Viewpoint(issue, level_as_of=newest)

    def _with(self, **changes: Any) -> "Snapshot":
        return Snapshot(self._history, self._viewpoint._replace(**changes))

    def _clip(self, t: Positions) -> np.ndarray:
        t = np.asarray(t, np.int64)
        return np.where((t >= 0) & (t < len(self.timeline)), t, -1)
