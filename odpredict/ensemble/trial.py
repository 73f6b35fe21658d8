"""Models side by side on the validation days, as they would have forecast then."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from odpredict.ensemble import bands
from odpredict.ensemble.blend import Blend, Member, best_weights
from odpredict.ensemble.members import ask
from odpredict.ensemble.reconcile import entries_by_rows
from odpredict.ensemble.targets import Target, by_target, is_day_off
from odpredict.errors import TooLittleHistory, first_line
from odpredict.features.arrays import filled
from odpredict.models import profile
from odpredict.models.base import Model, Prediction, Request, Split
from odpredict.plugins import PROFILE
from odpredict.progress import Progress
from odpredict.snapshot import Snapshot

FEWEST_DAYS, MOST_VALIDATION_DAYS = 3, 7
FEWEST_ISSUES, MOST_ISSUES = 32, 256
FEWEST_SLOW_ISSUES, OVERTIME_SECONDS = 8, 60
TIMED_ISSUES = 3
MOST_CELLS = 25e6  # pairs times horizons, over all issues: a large network is tried on fewer issues
FEWEST_OF_A_KIND = 6
KEPT_PAIRS = 20_000


class Role(Enum):
    NEW = auto()
    CURRENT = auto()
    ACTUAL = auto()


class Contender(NamedTuple):
    model: str
    role: Role = Role.NEW
    by_rows: bool = False

    @property
    def rows(self) -> "Contender":
        return self._replace(by_rows=True)


USUAL, ACTUAL = Contender(PROFILE), Contender("", Role.ACTUAL)


def split_days(snapshot: Snapshot) -> Split:
    """The newest fifth of the complete days, at most a week, is held out; so is that of the days with trips."""
    timeline, past = snapshot.timeline, snapshot.past
    with_counts, with_od = (
        np.unique(timeline.day[has & timeline.in_service]) for has in (past.has_counts, past.has_od)
    )
    if len(with_counts) < FEWEST_DAYS:
        raise TooLittleHistory(
            f"Training needs {FEWEST_DAYS} complete days of ridership, and {len(with_counts)} were known at "
            f"{timeline.clock.label(snapshot.issue)}. Load more days with `odpredict ingest`."
        )
    held = np.concatenate([days[len(days) - _held_out(len(days)) :] for days in (with_counts, with_od)])
    t = np.flatnonzero(past.has_counts & timeline.in_service)
    # A day's first issues come before it opens.
    t = np.unique(t[:, None] - np.arange(timeline.clock.horizons))
    t = t[t >= 0]
    first_day, last_day = (timeline.day.take(t + ahead, mode="clip") for ahead in (0, timeline.clock.horizons - 1))
    is_held = np.isin(first_day, held) | np.isin(last_day, held)
    return Split(t[~is_held], t[np.isin(first_day, held)])


def _held_out(days: int) -> int:
    return min(max(days // 5, FEWEST_DAYS), days // 3, MOST_VALIDATION_DAYS)


class Trial:
    """Holds each contender's forecasts by target, as [issues, H, cells]. Where one has no opinion, the profile's."""

    def __init__(
        self,
        snapshot: Snapshot,
        issues: np.ndarray,
        models: Mapping[Contender, Model],
        seconds: float,
        progress: Progress,
    ) -> None:
        """Issues are tried in random order, until they have taken `seconds`, or a little more if they are still few."""
        random, pairs = np.random.default_rng(0), len(snapshot.network) ** 2
        cells = len(snapshot.targets) * (pairs if snapshot.past.has_od.any() else len(snapshot.network))
        chosen = random.permutation(issues)[: int(np.clip(MOST_CELLS / cells, FEWEST_ISSUES, MOST_ISSUES))]
        self.failures: dict[Contender, str] = {}
        self._pairs = random.permutation(pairs)[:KEPT_PAIRS]
        self._seconds: dict[Contender, list[float]] = defaultdict(list)
        self._rows: dict[Contender, dict[Target, dict[int, np.ndarray]]] = defaultdict(lambda: defaultdict(dict))
        deadline = time.monotonic() + seconds
        for row, issue in enumerate(snapshot.timeline.interval[chosen].tolist()):
            self._try(row, snapshot.at(issue), snapshot.training_targets, models)
            progress("Judging the models", (row + 1) / len(chosen))
            late = time.monotonic() - deadline
            if late > 0 and row + 1 >= (FEWEST_ISSUES if late < OVERTIME_SECONDS else FEWEST_SLOW_ISSUES):
                chosen = chosen[: row + 1]
                break
        progress("Judging the models", 1)
        self.issues = snapshot.timeline.interval[chosen]
        self.days = snapshot.timeline.ordinal[snapshot.timeline.day[chosen]]
        self._off = is_day_off(snapshot, chosen)
        self.values = {name: self._stacked(name) for name in list(self._rows)}
        self._rows.clear()

    def has(self, name: Contender) -> bool:
        return name in self.values and name not in self.failures

    def seconds(self, name: Contender) -> float:
        """The processor time of a typical forecast after a warm start, as a scheduled one's is."""
        return float(np.median(self._seconds[name] or [0]))

    def daily_errors(self, name: Contender) -> dict[str, dict[Target, float]]:
        """By day and target, the sum of squared errors."""
        squares = {target: np.nansum(self._errors(name, target) ** 2, axis=(1, 2)) for target in self.values[name]}
        return {
            str(day): {target: float(sums[self.days == day].sum()) for target, sums in squares.items()}
            for day in np.unique(self.days)
        }

    def rmse(self, name: Contender) -> float | None:
        """At horizon 1: of the trips if the contender forecasts them, or else of entries and exits."""
        for targets in ([Target.OD], [Target.ENTRIES, Target.EXITS]):
            errors = [self._errors(name, target)[:, 0] for target in targets if target in self.values.get(name, ())]
            if errors and not np.isnan(errors).all():
                return math.sqrt(np.nanmean(np.square(errors), dtype=float))
        return None

    def blend(self, name: Contender, members: Sequence[Contender], unused: Sequence[str] = ()) -> Blend:
        """The best blend of the contenders in `members`. It joins the contenders as `name`."""
        keys = self._keys(members)
        weights: dict[Member, dict[Target, list[float]]] = {member: {} for member in [*keys, *map(Member, unused)]}
        blend = Blend(weights)
        self.values[name] = {}
        for target, actual in self.values[ACTUAL].items():
            able = {model: key for model, key in keys.items() if target in self.values[key]}
            forecasts = np.stack([self.values[key][target] for key in able.values()])
            horizons = range(actual.shape[1])
            shares = np.stack(
                [best_weights((forecasts[:, :, h] - actual[:, h]).reshape(len(able), -1)) for h in horizons]
            )
            for model in weights:
                weights[model][target] = shares[:, list(able).index(model)].tolist() if model in able else [0.0]
            mean = self.values[name][target] = np.einsum("hm,mihc->ihc", shares.astype(np.float32), forecasts)
            cases = [*((mean[:, h], actual[:, h]) for h in horizons), (forecasts[0, :, 0], actual[:, 0])]
            blend.dispersions[target] = [self._dispersions(*case) for case in cases]
        return blend

    def mix(self, name: Contender, blend: Blend, members: Sequence[Contender]) -> None:
        """Let an existing blend of the contenders in `members` join them as `name`."""
        keys = self._keys(members)
        self.values[name] = {}
        for target in self.values[USUAL]:
            able = {model: self.values[key][target] for model, key in keys.items() if target in self.values[key]}
            mixed = blend.mean(target, {model: values.swapaxes(0, 1) for model, values in able.items()})
            self.values[name][target] = mixed.swapaxes(0, 1)

    def _keys(self, members: Sequence[Contender]) -> dict[Member, Contender]:
        working = [one for one in members if self.has(one)]
        rows = [one.rows for one in working if self.has(one.rows)]
        return {Member(one.model, one.by_rows): one for one in [USUAL, *working, *rows]}

    def _dispersions(self, mean: np.ndarray, actual: np.ndarray) -> list[list[float]]:
        """For workdays and for days off, which have fewer days to go by. A kind that was not tried borrows."""
        kinds = (rows if rows.sum() >= FEWEST_OF_A_KIND else rows | True for rows in (~self._off, self._off))
        return [bands.calibrate(mean[rows].ravel(), actual[rows].ravel()) for rows in kinds]

    def _errors(self, name: Contender, target: Target) -> np.ndarray:
        return self.values[name][target] - self.values[ACTUAL][target]

    def _try(self, row: int, issue: Snapshot, training_targets: Snapshot, models: Mapping[Contender, Model]) -> None:
        t = np.where(issue.timeline.in_service.take(issue.targets, mode="clip"), issue.targets, -1)
        usual = profile.predict(issue, issue.targets)
        self._keep(USUAL, row, usual)
        # With live cards the newest intervals lack their longer trips, so only complete days judge.
        self._keep(
            ACTUAL,
            row,
            Prediction(None if usual.od is None else training_targets.past.od(t), training_targets.past.counts(t)),
        )
        for name, model in models.items():
            if name not in self.failures:
                try:
                    prediction = ask(model, issue, Request.next(issue), usual)
                    self._keep(name, row, prediction)
                    if prediction.od is not None:
                        self._keep(name.rows, row, entries_by_rows(issue, issue.targets, prediction.od))
                    if row < TIMED_ISSUES:
                        started = time.process_time()
                        model.predict(issue, Request.next(issue))
                        self._seconds[name].append(time.process_time() - started)
                except Exception as error:  # one model's failure must not cost the others their training
                    self.failures[name] = first_line(error)

    def _keep(self, name: Contender, row: int, prediction: Prediction) -> None:
        for target, values in by_target(prediction).items():
            self._rows[name][target][row] = (
                values.reshape(len(values), -1)[:, self._pairs] if target == Target.OD else values
            )

    def _stacked(self, name: Contender) -> dict[Target, np.ndarray]:
        stacked = {}
        for target, rows in self._rows[name].items():
            if (usual := self._rows[USUAL].get(target)) and (target == Target.ENTRIES or not name.by_rows):
                blank = np.full_like(next(iter(usual.values())), np.nan)
                each = [(rows.get(row, blank), usual.get(row, blank)) for row in range(len(self.issues))]
                values, fallback = np.stack(each, axis=1, dtype=np.float32)
                stacked[target] = values if name == ACTUAL else filled(values, fallback) + 0 * fallback
        return stacked
