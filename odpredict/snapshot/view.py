"""The one place that decides what was known at a time, and what is zero and what is missing."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from odpredict.feeds import FEEDS, FeedName
from odpredict.network import Network
from odpredict.snapshot.feeds import CELL, Feed
from odpredict.snapshot.history import Event, History
from odpredict.snapshot.timeline import NEVER, Timeline

NAN = np.float32("nan")
HIDDEN = -1


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A history as it was known at the start of one interval.

    Lookups take positions `t` of any shape. What is unknown, masked or off the timeline comes back as NaN.
    """

    _history: History
    issue: int  # the interval's number on the clock
    _purpose: Literal["inputs", "past", "lessons", "scores"] = "inputs"
    _later_days: tuple[int, int] | None = None  # in a rehearsal: days after this index, as known at this interval
    _muted: frozenset[str] = frozenset()
    _left_out: tuple[int, ...] = ()  # days that its past does without
    _pasts: dict[Hashable, "Snapshot"] = field(default_factory=dict)

    @classmethod
    def of(cls, history: History, issue: int) -> "Snapshot":
        return cls(history, issue)

    @property
    def timeline(self) -> Timeline:
        return self._history.timeline

    @property
    def network(self) -> Network:
        return self._history.network

    @property
    def events(self) -> list[Event]:
        return self._history.events

    @cached_property
    def now(self) -> int:
        """The position of horizon 1. `now - 1` has just ended."""
        return int(self.timeline.position(self.issue))

    @cached_property
    def targets(self) -> np.ndarray:
        """[H] the positions of the horizons. Those out of service are computed but not kept."""
        return self.now + np.arange(self.timeline.clock.horizons)

    @cached_property
    def cache(self) -> dict[Hashable, Any]:
        """For what a model derives from this snapshot. Use that of `past` to share work between issues."""
        return {}

    # Other views of the same history.

    def at(self, issue: int) -> "Snapshot":
        """What was known at another issue. For jobs and validation; a model must not look ahead with it."""
        return Snapshot(self._history, issue, _pasts=self._pasts)

    def rehearse(self, t: int, left_out: tuple[int, ...] = ()) -> "Snapshot":
        """The inputs of the earlier issue at position `t`, for training.

        Its own days are exactly as they were known then. Days after them stay visible as they are known now, so
        that with only weeks of history a training day's profile can come from all the other days, but for those
        that are `left_out`.
        """
        last_day = self.timeline.day[min(t + len(self.targets) - 1, len(self.timeline) - 1)]
        issue = min(int(self.timeline.interval[t]), self.issue)
        later_days = int(last_day), self.issue
        return Snapshot(self._history, issue, _later_days=later_days, _left_out=left_out, _pasts=self._pasts)

    def replay(self, t: int) -> "Snapshot":
        """The earlier issue at position `t` as it was, less the days that have become too old for this one."""
        too_old = tuple(range(self.timeline.day[self.past.has_counts.argmax()]))
        return Snapshot(self._history, int(self.timeline.interval[t]), _left_out=too_old, _pasts=self._pasts)

    def without(self, feeds: Iterable[FeedName]) -> "Snapshot":
        """As if these live feeds had been down since their last complete day."""
        return replace(self, _muted=self._muted | set(feeds))

    @cached_property
    def past(self) -> "Snapshot":
        """Only the days that are completely known, without unusual hours: what profiles are made of.

        All issues that know the same days share this object, and so its `cache`.
        """
        checkpoints = self._history.checkpoints
        issue = int(checkpoints[np.searchsorted(checkpoints, self.issue, side="right") - 1])
        if (key := (issue, self._later_days, self._left_out)) not in self._pasts:
            self._pasts[key] = Snapshot(self._history, issue, "past", self._later_days, _left_out=self._left_out)
        return self._pasts[key]

    @cached_property
    def lessons(self) -> "Snapshot":
        """What to train and validate against: all that is known, without events and excluded days."""
        return replace(self, _purpose="lessons")

    @cached_property
    def outcomes(self) -> "Snapshot":
        """What to score against: all that has been loaded, whenever it became known. Never for a model."""
        return replace(self, _purpose="scores")

    def forget(self) -> None:
        """Free the pasts that other issues shared, and all that was cached on them."""
        self._pasts.clear()

    # What is there.

    def is_live(self, feed: FeedName) -> bool:
        """Whether the settings promise this feed during the day."""
        return self._feed(feed).is_live

    @property
    def live_feeds(self) -> list[FeedName]:
        return [feed for feed in FEEDS if self.is_live(feed)]

    def has(self, feed: FeedName) -> np.ndarray:
        """[T] where a feed has a record that is known."""
        return self._known[feed][:-1]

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
        return self._feed(feed).known_from <= self.issue

    @cached_property
    def parts(self) -> int:
        """Into how many steps the newest gate counts divide an interval."""
        known = np.flatnonzero(self.has("gates"))
        return int(self._history.gates.parts[known[-1]]) if len(known) else 1

    def exists(self, t: ArrayLike) -> np.ndarray:
        """[..., N] whether each station has opened and has not closed for good."""
        return self._history.exists[self._clip(t)]

    def closed(self, t: ArrayLike) -> np.ndarray:
        """[..., N] whether an event closes each station for the whole interval."""
        return self._history.closed[self._clip(t)]

    def is_expected(self, t: ArrayLike) -> np.ndarray:
        """[..., N] whether each station should be counting: it exists, and no event closes it or opens its gates."""
        return ~self._history.disturbed[self._clip(t)]

    # Values.

    def counts(self, t: ArrayLike, feed: FeedName | None = None) -> np.ndarray:
        """[..., N, 2] entries and exits. Gate counts win over those made from cards, unless a feed is named."""
        t = self._clip(t)
        if feed is None:
            if not self.has("gates").any():
                return self.counts(t, "cards")
            counts = self.counts(t, "gates")
            if (lacking := self._known["cards"][t] & np.isnan(counts.sum(axis=(-2, -1)))).any():
                counts[lacking] = np.where(np.isnan(counts[lacking]), self.counts(t[lacking], "cards"), counts[lacking])
            return counts
        source = self._feed(feed)
        counts = source.totals.take(t, axis=0, mode="clip")
        counts[~self._usable(t, feed)] = NAN
        for position in np.unique(t[self._is_unfinished(t) & source.counts_trips[t]]):
            cells = self._history.cells.of([int(self.timeline.interval[position])])[0]
            cells = cells[~self._has_exited(position, cells["lag"])]
            counts[..., 0][t == position] -= np.bincount(cells["origin"], cells["trips"], len(self.network))
        return counts

    def settled_counts(self, t: ArrayLike) -> np.ndarray:
        """`counts`, but missing where entries come from trips of which some may still be under way."""
        t, counts = self._clip(t), self.counts(t)
        understated = self._is_unfinished(t) & self._history.cards.counts_trips[t]
        counts[..., 0] = np.where(understated[..., None], self.counts(t, "gates")[..., 0], counts[..., 0])
        return counts

    def steps(self, t: ArrayLike, parts: int) -> np.ndarray:
        """[..., parts, N, 2] gate counts finer than the interval. NaN where the feed was not that fine."""
        t, gates = self._clip(t), self._history.gates
        shape = (*t.shape, parts, -1, len(self.network), 2)
        if gates.steps.shape[1] % parts:
            return np.full((*t.shape, parts, *shape[-2:]), NAN)
        usable = self._usable(t, "gates") & (gates.parts[t] % parts == 0)[..., None]
        steps = gates.steps.take(t, axis=0, mode="clip").reshape(shape).sum(axis=-3)
        return np.where(usable[..., None, :, None], steps, NAN)

    def od(self, t: ArrayLike) -> np.ndarray:
        """[..., N, N] trips by entry interval. A masked station blanks its row and its column."""
        t, stations = self._clip(t), len(self.network)
        trips = np.empty((t.size, stations, stations), np.float32)
        usable = self.od_usable(t.ravel())
        for matrix, cells, ok in zip(trips, self.cells(t.ravel()), usable, strict=True):
            matrix[:] = np.bincount(self.pairs(cells), cells["trips"], stations**2).reshape(stations, stations)
            matrix[~ok] = matrix[:, ~ok] = NAN
        return trips.reshape(*t.shape, stations, stations)

    def od_usable(self, t: ArrayLike) -> np.ndarray:
        """[..., N] the stations whose trips are known. A pair is known where both of its stations are."""
        t = self._clip(t)
        entries = self._history.cards.totals.take(t, axis=0, mode="clip")[..., 0]
        return self._usable(t, "cards") & self._history.cards.has_od[t][..., None] & ~np.isnan(entries)

    def cells(self, t: ArrayLike) -> list[np.ndarray]:
        """The sparse form of `od`: for each position a CELL array of known trips. Read it with `od_usable`."""
        t = self._clip(t).ravel()
        present = np.flatnonzero(self._known["cards"][t] & self._history.cards.has_od[t])
        found = [np.empty(0, CELL)] * len(t)
        usable, unfinished = self.od_usable(t), self._is_unfinished(t)
        for i, cells in zip(present, self._history.cells.of(self.timeline.interval[t[present]].tolist()), strict=True):
            if unfinished[i]:
                cells = cells[self._has_exited(t[i], cells["lag"])]
            found[i] = cells if usable[i].all() else cells[usable[i][cells["origin"]] & usable[i][cells["destination"]]]
        return found

    def fetch_trips(self) -> None:
        """Fetch all known trips now, rather than when they are asked for."""
        known = self._history.cards.has_od & (self._history.cards.known_from <= self.issue)
        self._history.cells.of(self.timeline.interval[known].tolist())

    def pairs(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's index in a flattened OD matrix."""
        return cells["origin"].astype(np.intp) * len(self.network) + cells["destination"]

    def weather(self, t: ArrayLike) -> np.ndarray:
        """[..., FACTORS] for the hour of each position: its observation if known, else the newest known forecast."""
        t, clock = np.asarray(t), self.timeline.clock
        as_of = np.maximum(self._viewed[self._clip(t)], self.issue) * clock.seconds - clock.phase
        values = self._history.weather.best(self.timeline.epoch(t), as_of)
        return np.where(((t >= 0) & (t < len(self.timeline)))[..., None], values, NAN)

    # The rules.

    @cached_property
    def _viewed(self) -> np.ndarray:
        """[T] the interval at whose start each position is looked at."""
        history, timeline = self._history, self.timeline
        if self._purpose == "scores":
            return np.full(len(timeline), NEVER - 1)
        viewed = np.full(len(timeline), self.issue)
        if self._later_days:
            viewed[timeline.day > self._later_days[0]] = self._later_days[1]
        if self._purpose == "past":
            viewed[np.isin(timeline.day, self._left_out)] = HIDDEN
        known = [(feed.parts > 0) & (feed.known_from <= viewed) for feed in (history.gates, history.cards)]
        # The window ends with the newest data, so that an outage of any length leaves something to forecast from.
        ordinal = timeline.ordinal[timeline.day]
        newest = ordinal[known[0] | known[1]].max(initial=0)
        return np.where(ordinal >= newest - history.history_days, viewed, HIDDEN)

    @cached_property
    def _known(self) -> dict[str, np.ndarray]:
        """[T + 1] for each feed. The last entry is False, for position -1."""
        known = {}
        for name, feed in (("gates", self._history.gates), ("cards", self._history.cards)):
            delivered = feed.known_from <= self._viewed
            if self._purpose == "past" or name in self._muted:
                delivered &= delivered[self.timeline.last_in_service][self.timeline.day]
            known[name] = np.append(delivered & (feed.parts > 0), False)
        return known

    def _usable(self, t: np.ndarray, name: FeedName) -> np.ndarray:
        history, feed = self._history, self._feed(name)
        masked = {"inputs": history.disturbed, "scores": history.unreliable}.get(self._purpose, history.unusual)
        gaps = feed.lasting_gap_known_from if self._purpose in ("lessons", "scores") else feed.gap_known_from
        no_gap = gaps.take(t, axis=0, mode="clip") > self._viewed[t][..., None]
        return self._known[name][t][..., None] & ~masked[t] & no_gap

    def _is_unfinished(self, t: np.ndarray) -> np.ndarray:
        return self._known["cards"][t] & ~self._has_exited(t, self._history.cards.longest_lag[t])

    def _has_exited(self, t: np.ndarray, lag: np.ndarray) -> np.ndarray:
        """A trip is known only with the records of the interval of its exit."""
        exit_position = np.minimum(t + lag.astype(np.int64), len(self.timeline) - 1)
        return self._history.cards.known_from[exit_position] <= self._viewed[t]

    def _feed(self, name: FeedName) -> Feed:
        return self._history.gates if name == "gates" else self._history.cards

    def _clip(self, t: ArrayLike) -> np.ndarray:
        t = np.asarray(t, np.int64)
        return np.where((t >= 0) & (t < len(self.timeline)), t, -1)
