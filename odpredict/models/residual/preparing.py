"""From a history to each network's learner. A long or large history is sampled, to bound time and memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from odpredict.errors import TooLittleHistory
from odpredict.features.augmentation import TURNS
from odpredict.models.base import Split
from odpredict.models.residual.examples import Example, Rehearsal, pair_examples, rehearsals, station_examples
from odpredict.models.residual.layout import Layout
from odpredict.models.residual.learners import BATCH, Learner, PairLearner, StationLearner
from odpredict.models.training import Trainer
from odpredict.progress import Progress
from odpredict.snapshot import Snapshot

MOST_ISSUES = 3000
MOST_STATION_VALUES = 2.7e6  # issues times stations times horizons
MOST_PAIR_VALUES = 2e7  # the same for the pairs that are kept
MOST_PAIRS = 8000  # kept of one issue
MOST_PAIRS_READ, FEWEST_PAIR_ISSUES = 4e7, 240  # issues times all pairs
LARGE_NETWORK_DAYS = 14
MANY_STATIONS = 200
BUDGET_SHARES = 0.15, 0.04  # for one network's training and validation examples


@dataclass(frozen=True)
class Preparation:
    snapshot: Snapshot
    layout: Layout
    prior: Tensor
    steps: int
    trainer: Trainer
    progress: Progress

    def learners(self, split: Split) -> dict[str, Learner]:
        timeline, learners = self.snapshot.timeline, {"stations": self._for_stations(split)}
        with_od = Split(*(t[np.isin(timeline.day[t], timeline.day[self.snapshot.past.has_od])] for t in split))
        if len(with_od.train) and (pairs := self._for_pairs(with_od)):
            learners["pairs"] = pairs
        return learners

    def _for_stations(self, split: Split) -> Learner:
        snapshot = self.snapshot
        most = self._room * MOST_STATION_VALUES / (len(snapshot.network) * len(snapshot.targets))
        train, held = self._examples(split, most, lambda issues: station_examples(snapshot, issues, self.layout))
        if not train:
            raise TooLittleHistory("residual has no interval to learn from. Load more days, then train again.")
        return StationLearner(train, held, self.prior, self.trainer.device)

    def _for_pairs(self, split: Split) -> Learner | None:
        snapshot, pairs = self.snapshot, len(self.snapshot.network) ** 2
        most = max(MOST_PAIRS_READ / pairs, FEWEST_PAIR_ISSUES)
        if is_large := most < min(sum(map(len, split)), self._most_issues):  # each day's reference is then costly
            days = snapshot.timeline.day[split.train]
            split = split._replace(train=split.train[days >= np.unique(days)[-LARGE_NETWORK_DAYS:][0]])
        issues = self._turns(split, most) * sum(map(len, split))
        size = int(min(self._room * MOST_PAIR_VALUES / (len(snapshot.targets) * issues), 2 * pairs, MOST_PAIRS))

        def make(issues: Iterable[Rehearsal]) -> Iterator[Example]:
            return pair_examples(snapshot, issues, self.layout, size, self.trainer.random)

        train, held = self._examples(split, most, make, in_order=is_large)
        return PairLearner(train, held, self.prior, self.trainer.device) if train else None

    @property
    def _room(self) -> float:
        """The share of the memory for examples that is left beside the history's trips."""
        return 0.4 if len(self.snapshot.network) > MANY_STATIONS and self.snapshot.past.has_od.any() else 1

    @property
    def _most_issues(self) -> int:
        return min(MOST_ISSUES, self.steps * BATCH)

    def _turns(self, split: Split, most: float) -> float:
        """How often each issue is rehearsed: whole turns, or a share of one."""
        turns = min(most, self._most_issues) / sum(map(len, split))
        return min(math.floor(turns) or turns, TURNS)

    def _examples(
        self,
        split: Split,
        most: float,
        make: Callable[[Iterable[Rehearsal]], Iterator[Example]],
        *,
        in_order: bool = False,
    ) -> tuple[list[Example], list[Example]]:
        random, turns = self.trainer.random, self._turns(split, most)
        prepared: tuple[list[Example], list[Example]] = [], []
        for t, share, found in zip(split, BUDGET_SHARES, prepared, strict=True):
            chosen = [random.permutation(t)[: math.ceil((turns - turn) * len(t))] for turn in range(math.ceil(turns))]
            examples = make(
                rehearsal
                for turn, some in enumerate(chosen)
                for rehearsal in rehearsals(self.snapshot, some, random, turn=turn, in_order=in_order)
            )
            for example in self.trainer.within(share, (one for one in examples if not np.isnan(one["actual"]).all())):
                found.append(example)
                self.progress("preparing residual", min(len(found) / (turns * len(t)), 1))
        return prepared
