"""From a history to each network's learner. A long or large history is sampled, to bound time and memory."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from odpredict.errors import TooLittleHistory
from odpredict.features.augmentation import TURNS
from odpredict.features.today import Today
from odpredict.models.base import Split, Training
from odpredict.models.residual.examples import pair_example, station_example, training_views
from odpredict.models.residual.inputs import Example, Inputs
from odpredict.models.residual.learners import BATCH, PairLearner, StationLearner
from odpredict.models.training import Trainer

MOST_ISSUES = 3000
MOST_STATION_VALUES = 2.7e6  # issues times stations times horizons
MOST_PAIR_VALUES = 2e7  # the same for the pairs that are kept
MOST_PAIRS = 8000  # kept of one issue
MOST_PAIRS_READ, FEWEST_PAIR_ISSUES = 4e7, 240  # issues times all pairs
# Above so many stations the history's trips take much of the memory, and each day's reference is costly.
LARGE_NETWORK, LARGE_NETWORK_ROOM, LARGE_NETWORK_DAYS = 200, 0.4, 14
BUDGET_SHARES = 0.15, 0.04  # for one network's training and validation examples


class Preparation:
    def __init__(self, training: Training, inputs: Inputs, trainer: Trainer) -> None:
        self._training, self._snapshot, self._inputs, self._trainer = training, training.snapshot, inputs, trainer
        self._prior = inputs.place(training.snapshot).prior
        self._is_large = len(inputs.stations) > LARGE_NETWORK and bool(training.snapshot.past.has_od.any())
        self._room = (LARGE_NETWORK_ROOM if self._is_large else 1) / inputs.horizons

    def for_stations(self) -> StationLearner:
        split = self._training.split
        turns = self._turns(split, self._room * MOST_STATION_VALUES / len(self._inputs.stations))
        train, held = self._examples(split, turns, partial(station_example, self._snapshot, self._inputs))
        if not train:
            raise TooLittleHistory("residual has no interval to learn from. Load more days, then train again.")
        return StationLearner(train, held, self._prior, self._trainer.device)

    def for_pairs(self) -> PairLearner | None:
        snapshot, day, pairs = self._snapshot, self._snapshot.timeline.day, len(self._inputs.stations) ** 2
        split = Split(*(t[np.isin(day[t], day[snapshot.past.has_od])] for t in self._training.split))
        if not len(t := split.train):
            return None
        if self._is_large:
            split = split._replace(train=t[day[t] >= np.unique(day[t])[-LARGE_NETWORK_DAYS:][0]])
        turns = self._turns(split, max(MOST_PAIRS_READ / pairs, FEWEST_PAIR_ISSUES))
        size = int(min(self._room * MOST_PAIR_VALUES / (turns * sum(map(len, split))), 2 * pairs, MOST_PAIRS))
        make = partial(pair_example, snapshot, self._inputs, size, self._trainer.random)
        train, held = self._examples(split, turns, make)
        return PairLearner(train, held, self._prior, self._trainer.device) if train else None

    def _turns(self, split: Split, most: float) -> float:
        """How often each issue is used: whole turns, or a share of one."""
        turns = min(most, MOST_ISSUES, self._training.options.steps * BATCH) / sum(map(len, split))
        return min(math.floor(turns) or turns, TURNS)

    def _examples(self, split: Split, turns: float, make: Callable[[Today], Example]) -> list[list[Example]]:
        """Those to train on and those to validate on."""
        random, prepared = self._trainer.random, list[list[Example]]([[], []])
        views = partial(training_views, self._snapshot, self._inputs, random=random, in_order=self._is_large)
        for t, share, found in zip(split, BUDGET_SHARES, prepared, strict=True):
            chosen = [random.permutation(t)[: math.ceil((turns - turn) * len(t))] for turn in range(math.ceil(turns))]
            made = (make(today) for turn, some in enumerate(chosen) for today in views(some, turn=turn))
            for example in self._trainer.within(share, (one for one in made if not np.isnan(one["actual"]).all())):
                found.append(example)
                self._training.progress("preparing residual", min(len(found) / (turns * len(t)), 1))
        return prepared
