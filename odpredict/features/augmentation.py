"""What training makes up, as weeks of history hold too little of it: other pasts, failing feeds, sudden demand."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from odpredict.domain.calendar import DayType
from odpredict.domain.feeds import FeedName
from odpredict.snapshot import Snapshot

OUTAGE_SHARE, SHOCK_SHARE = 0.1, 0.1  # of issues, which are used once more in that way
NETWORK_SHOCK, STATION_SHOCK = 0.4, 0.8  # typical log-ratios
SHOCKED_STATIONS = 0.05
TURNS = 5  # how often a short history is gone through, each time against other days
KEPT_SHARE, FEWEST_KEPT = 0.6, 3


@dataclass(frozen=True)
class Augmentation:
    """The default changes nothing."""

    hidden: int = 0  # the newest intervals of counts
    hidden_stations: np.ndarray | slice = field(default_factory=lambda: slice(None))
    since: float = np.inf  # the position from which demand is multiplied
    network: float = 0.0  # by these log-ratios
    stations: np.ndarray = field(default_factory=lambda: np.zeros((1, 2)))  # [N, 2]
    lasting: float = 1.0  # the share of them that is left after each interval from the issue on

    def on_counts(self, t: np.ndarray, now: int) -> np.ndarray:
        """[len(t), N, 2] factors."""
        return np.exp(self._strength(t, now)[:, None, None] * (self.network + self.stations), dtype=np.float32)

    def on_trips(self, t: np.ndarray, now: int) -> np.ndarray:
        """[len(t), N * N] factors."""
        pairs = (self.network + self.stations[:, :1] + self.stations[:, 1]).ravel()
        return np.exp(self._strength(t, now)[:, None] * pairs, dtype=np.float32)

    def _strength(self, t: np.ndarray, now: int) -> np.ndarray:
        return (t >= self.since) * self.lasting ** np.maximum(t - now + 1, 0)


def days_left_out(snapshot: Snapshot, day: int, turn: int, random: np.random.Generator) -> tuple[int, ...]:
    """None on the first turn; then the later days, some at random, or the earlier ones.

    A day that always has the same reference is soon learned by heart.
    """
    timeline = snapshot.timeline
    days, works = np.arange(len(timeline.days)), timeline.day_type == DayType.WORKDAY
    kept = {0: days >= 0, 1: days <= day, 3: days >= day}.get(turn, random.random(len(days)) < KEPT_SHARE)
    like = days[(np.bincount(timeline.day, snapshot.past.has_counts) > 0) & (works == works[day]) & (days != day)]
    kept[like[np.lexsort((abs(like - day), ~kept[like]))][:FEWEST_KEPT]] = True
    return tuple(days[~kept].tolist())


def with_augmentations(issue: Snapshot, random: np.random.Generator) -> Iterator[tuple[Snapshot, Augmentation]]:
    """The issue as it was, and now and then as it might have been."""
    yield issue, Augmentation()
    if live := issue.live_feeds:
        if random.random() < OUTAGE_SHARE:
            yield _outage(issue, live, random)
        if random.random() < SHOCK_SHARE:
            yield issue, _shock(issue, max(int(issue.is_due(feed)[: issue.now].sum()) for feed in live), random)


def _outage(issue: Snapshot, live: list[FeedName], random: np.random.Generator) -> tuple[Snapshot, Augmentation]:
    match random.integers(4):
        case 0:
            return issue.without(live), Augmentation()
        case 1:
            return issue.without([live[random.integers(len(live))]]), Augmentation()
        case 2:
            return issue, Augmentation(int(random.geometric(0.4)))
        case _:
            return issue, Augmentation(int(random.geometric(0.1)), random.random(len(issue.network)) < 0.4)


def _shock(issue: Snapshot, known_until: int, random: np.random.Generator) -> Augmentation:
    """It has lasted two intervals or more, as a single odd one is mostly noise."""
    since, lasting, shape = known_until - 1 - random.geometric(0.12), random.uniform(0.9, 1), (len(issue.network), 2)
    if random.random() < 0.5:
        ratio = float(np.clip(random.laplace(0, NETWORK_SHOCK), -2.5, 0.7))
        return Augmentation(since=since, network=ratio, lasting=lasting)
    ratios = random.normal(0, STATION_SHOCK, shape).clip(max=1.5) * (random.random(shape) < SHOCKED_STATIONS)
    return Augmentation(since=since, stations=ratios, lasting=lasting)
