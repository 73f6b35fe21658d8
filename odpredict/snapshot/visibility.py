"""The one place that decides what was known at a time."""

from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.feeds import FEEDS, FeedName
from odpredict.snapshot.history import History
from odpredict.snapshot.timeline import NEVER

HIDDEN = -1


class Purpose(Enum):
    INPUTS = auto()
    PAST = auto()
    TRAINING_TARGETS = auto()
    ACTUALS = auto()


class LaterDays(NamedTuple):
    """In a training view, the days after the example's own stay visible."""

    after: int  # the index of a day on the timeline
    as_of: Interval


class Viewpoint(NamedTuple):
    """All that tells two snapshots of one history apart."""

    issue: Interval
    purpose: Purpose = Purpose.INPUTS
    later_days: LaterDays | None = None
    muted: frozenset[FeedName] = frozenset()
    left_out: tuple[int, ...] = ()  # days that its past does without
    # Earlier days are rescaled by the level changes known at the issue, or at this if it is later. None: by none.
    level_as_of: Interval | None = Interval(0)


class Visibility:
    """Positions `t` are on the timeline, or -1."""

    def __init__(self, history: History, viewpoint: Viewpoint) -> None:
        self._history, self._viewpoint = history, viewpoint

    @cached_property
    def as_of(self) -> np.ndarray:
        """[T] the interval at whose start each position is looked at."""
        history, timeline, viewpoint = self._history, self._history.timeline, self._viewpoint
        if viewpoint.purpose == Purpose.ACTUALS:
            return np.full(len(timeline), NEVER - 1)
        as_of = np.full(len(timeline), viewpoint.issue)
        if viewpoint.later_days:
            as_of[timeline.day > viewpoint.later_days.after] = viewpoint.later_days.as_of
        if viewpoint.purpose == Purpose.PAST and viewpoint.left_out:
            as_of[np.isin(timeline.day, viewpoint.left_out)] = HIDDEN
        gates, cards = ((feed.parts > 0) & (feed.known_from <= as_of) for feed in (history.gates, history.cards))
        # The window ends with the newest data, so that an outage of any length leaves something to forecast from.
        ordinal = timeline.ordinal[timeline.day]
        return np.where(ordinal >= ordinal[gates | cards].max(initial=0) - history.history_days, as_of, HIDDEN)

    @cached_property
    def known(self) -> dict[FeedName, np.ndarray]:
        """[T + 1] where each feed has a record that has been delivered. The last entry is False, for position -1."""
        known, timeline = {}, self._history.timeline
        for name in FEEDS:
            feed = self._history.feed(name)
            delivered = feed.known_from <= self.as_of
            if self._viewpoint.purpose == Purpose.PAST or name in self._viewpoint.muted:
                delivered &= delivered[timeline.last_in_service][timeline.day]
            known[name] = np.append(delivered & (feed.parts > 0) & (feed.revealed_from <= self.as_of), False)
        return known

    def usable(self, t: np.ndarray, name: FeedName) -> np.ndarray:
        """[..., N] where a station's record is known, and no event, gap or verdict that has been noticed hides it."""
        history, verdicts = self._history, self._history.feed(name).verdicts
        match self._viewpoint.purpose:
            case Purpose.INPUTS:
                masked, hidden_from = history.disturbed, verdicts.from_inputs
            case Purpose.ACTUALS:
                masked, hidden_from = history.unreliable, verdicts.from_scores
            case _:
                masked, hidden_from = history.unusual, verdicts.from_learning
        usable = self.is_outside_gaps(t, name) & ~masked[t] & self._is_before(t, hidden_from)
        if self._viewpoint.purpose in (Purpose.PAST, Purpose.TRAINING_TARGETS):
            usable &= ~self._hidden_spells[name].take(t, axis=0, mode="clip")
        if (factors := self.level_factors[name]) is not None:
            usable &= ~np.isnan(factors[:, :-1])[history.timeline.day[t]]
        if len(verdicts.leaps) > 1:  # a leap is believed only once the next interval is due, and may confirm it
            is_newest = history.feed(name).known_from.take(t + 1, mode="clip") > self.as_of[t]
            usable &= ~(verdicts.leaps[t] & is_newest[..., None])
        return usable

    @cached_property
    def _hidden_spells(self) -> dict[FeedName, np.ndarray]:
        return {name: self._history.feed(name).verdicts.hidden_spells(self.as_of) for name in FEEDS}

    def is_outside_gaps(self, t: np.ndarray, name: FeedName) -> np.ndarray:
        """[..., N] where the interval's record is known, and the station is in no gap that has been noticed."""
        feed = self._history.feed(name)
        keeps_short_gaps = self._viewpoint.purpose in (Purpose.TRAINING_TARGETS, Purpose.ACTUALS)
        gaps = feed.lasting_gap_known_from if keeps_short_gaps else feed.gap_known_from
        is_known = self.known[name][t][..., None] & self._is_before(t, gaps)
        return (
            is_known & ~self._is_before(t, feed.count_revealed_from) if len(feed.count_revealed_from) > 1 else is_known
        )

    @cached_property
    def level_factors(self) -> dict[FeedName, np.ndarray | None]:
        return {name: self.level_factors_of(name, self._history.timeline.ordinal) for name in FEEDS}

    def level_factors_of(self, name: FeedName, ordinals: np.ndarray) -> np.ndarray | None:
        """As `History.level_factors`. Actuals are never rescaled."""
        viewpoint = self._viewpoint
        if viewpoint.level_as_of is None or viewpoint.purpose == Purpose.ACTUALS:
            return None
        return self._history.level_factors(name, max(viewpoint.issue, viewpoint.level_as_of), ordinals)

    def _is_before(self, t: np.ndarray, known_from: np.ndarray) -> np.ndarray:
        return known_from.take(t, axis=0, mode="clip") > self.as_of[t][..., None]

    def is_unfinished(self, t: np.ndarray) -> np.ndarray:
        """Whether some of those who entered then may still be travelling."""
        return self.known["cards"][t] & ~self.has_exited(t, self._history.cards.longest_lag[t])

    def has_exited(self, t: np.ndarray, lag: np.ndarray) -> np.ndarray:
        """A trip is known only with the records of the interval of its exit."""
        exit_position = np.minimum(t + lag.astype(np.int64), len(self._history.timeline) - 1)
        return self._history.cards.known_from[exit_position] <= self.as_of[t]
