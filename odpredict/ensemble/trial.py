"""Models side by side on the validation days, as they would have forecast then."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from odpredict.domain.runs import Task
from odpredict.ensemble import bands, totals
from odpredict.ensemble.blend import THE_PROFILE, Blend, Member, best_weights
from odpredict.ensemble.members import ask
from odpredict.ensemble.reconcile import entries_by_rows
from odpredict.ensemble.targets import Target, by_target, is_day_off
from odpredict.ensemble.validation import FEWEST_ISSUES, Case
from odpredict.errors import first_line
from odpredict.features.arrays import filled, hide_wild_cells
from odpredict.models import profile
from odpredict.models.base import Model, Prediction
from odpredict.plugins import BLEND, PROFILE
from odpredict.progress import Progress
from odpredict.snapshot import Snapshot

FEWEST_SLOW_ISSUES, OVERTIME_SECONDS = 8, 60
TIMED_ISSUES = 3
FEWEST_OF_A_KIND = 6
KEPT_PAIRS = 20_000
# What each row of a target's values is about. All targets of an outlook count as one horizon.
ROW = np.dtype([("issue", int), ("day", int), ("horizon", int), ("t", int)])


class Role(Enum):
    NEW = auto()
    CURRENT = auto()
    ACTUAL = auto()
    SPECIAL = auto()  # the values of the cells that a model has to itself, and NaN elsewhere


class Contender(NamedTuple):
    model: str
    role: Role = Role.NEW
    by_rows: bool = False

    @property
    def rows(self) -> "Contender":
        return self._replace(by_rows=True)


USUAL, ACTUAL, SPECIAL = Contender(PROFILE), Contender("", Role.ACTUAL), Contender("", Role.SPECIAL)


class Score(NamedTuple):
    target: str  # "od" or "entries+exits"
    rmse: float
    profile_rmse: float


class Trial:
    """Holds each contender's forecasts by target, as [rows, cells]. Where one has no opinion, the profile's."""

    def __init__(
        self,
        snapshot: Snapshot,
        cases: Sequence[Case],
        models: Mapping[Contender, Model],
        seconds: float,
        progress: Progress,
    ) -> None:
        """The cases are tried until they have taken `seconds`, or a little more if they are still few."""
        self.failures: dict[Contender, str] = {}
        self._snapshot, self._task, self._tried = snapshot, cases[0].request.task, list[Case]()
        self._pairs = np.random.default_rng(0).permutation(len(snapshot.network) ** 2)[:KEPT_PAIRS]
        self._seconds: dict[Contender, list[float]] = defaultdict(list)
        self._kept: dict[Contender, dict[Target, dict[int, np.ndarray]]] = defaultdict(lambda: defaultdict(dict))
        deadline = time.monotonic() + seconds
        for done, case in enumerate(cases, start=1):
            self._tried.append(case)
            self._try(case, models)
            progress("Judging the models", done / len(cases))
            late = time.monotonic() - deadline
            if late > 0 and done >= (FEWEST_ISSUES if late < OVERTIME_SECONDS else FEWEST_SLOW_ISSUES):
                break
        progress("Judging the models", 1)
        self.rows = {
            target: np.concatenate([self._rows_of(self._tried[number]) for number in kept])
            for target, kept in self._kept[USUAL].items()
        }
        self.values = {name: self._stacked(name) for name in [*self._kept, SPECIAL]}
        self._kept.clear()
        for target, actual in self.values[ACTUAL].items() if self._task == Task.NEXT else ():
            hide_wild_cells(actual, self.values[USUAL][target])

    def has(self, name: Contender) -> bool:
        return bool(self.values.get(name)) and name not in self.failures

    def seconds(self, name: Contender) -> float:
        """The processor time of a typical forecast of the next intervals, after a warm start."""
        return float(np.median(self._seconds[name] or [0]))

    def first_issues(self) -> dict[str, int]:
        """By day, as `daily_errors` names them."""
        rows = np.sort(self.rows[Target.ENTRIES], order="issue")[::-1]
        return {str(day): issue for day, issue in zip(rows["day"], rows["issue"].tolist(), strict=True)}

    def daily_errors(self, name: Contender) -> dict[str, dict[Target, float]]:
        """By the day's ordinal and target, the sum of squared errors."""
        found: dict[str, dict[Target, float]] = defaultdict(dict)
        for target in self.values[name]:
            squares, days = np.nansum(self._errors(name, target) ** 2, axis=1), self.rows[target]["day"]
            for day in np.unique(days):
                found[str(day)][target] = float(squares[days == day].sum())
        return dict(found)

    def score(self, name: Contender, task: Task) -> Score | None:
        """At horizon 1: of the trips if it forecasts them, or else of entries and exits. An outlook's is the latter."""
        od, stations = [Target.OD], [Target.ENTRIES, Target.EXITS]
        for targets in (od, stations) if task == Task.NEXT else (stations, od):
            if set(targets) <= self.values.get(name, {}).keys():
                first = self.rows[targets[0]]["horizon"] == 0
                errors = np.array([[self._errors(one, target)[first] for target in targets] for one in (name, USUAL)])
                if not np.isnan(errors).all():
                    return Score("+".join(targets), *(math.sqrt(np.nanmean(own**2, dtype=float)) for own in errors))
        return None

    def blend(self, name: Contender, members: Sequence[Contender], unused: Sequence[str] = ()) -> Blend:
        """The best blend of the contenders in `members`. It joins the contenders as `name`."""
        blend = self._weighed(members, unused)
        self.mix(name, blend, members)
        for target in self.rows:
            horizons = self._horizons(target)
            cases = [*((name, rows) for rows in horizons), (USUAL, horizons[0])]
            blend.dispersions[target] = [self._dispersions(one, target, rows) for one, rows in cases]
        blend.correlations.update(self._correlations(name, blend))
        return blend

    def gain_from(self, name: Contender, members: Sequence[Contender]) -> float:
        """By what share one of `members` lowers the RMSE of their best blend, on the target where it does most."""
        errors, blend = [], Contender(BLEND)
        for some in (members, [one for one in members if one != name]):
            self.mix(blend, self._weighed(some, ()), some)
            errors.append([np.nansum(self._errors(blend, target) ** 2, dtype=float) for target in self.rows])
        return max((1 - math.sqrt(ours / other) for ours, other in zip(*errors, strict=True) if other), default=0)

    def mix(self, name: Contender, blend: Blend, members: Sequence[Contender]) -> None:
        """Let an existing blend of the contenders in `members` join them as `name`."""
        keys = self._keys(members)
        self.values[name] = {}
        for target, rows in self.rows.items():
            able = {member: self.values[key][target] for member, key in keys.items() if target in self.values[key]}
            mixed = blend.mean(target, able, rows["horizon"])
            self.values[name][target] = filled(self.values[SPECIAL].get(target, mixed), mixed)

    def _weighed(self, members: Sequence[Contender], unused: Sequence[str]) -> Blend:
        keys = self._keys(members)
        blend = Blend({member: {} for member in [*keys, *map(Member, unused)]})
        for target in self.rows:
            able = [member for member, key in keys.items() if target in self.values[key]]
            if np.isnan(self.values[ACTUAL][target]).all():  # as the exits of a site that counts only entries
                able = [THE_PROFILE]
            # An outlook is weighed on all cells, as a week around a holiday has no ordinary ones.
            actual = self._ordinary(target) if self._task == Task.NEXT else self.values[ACTUAL][target]
            errors = np.stack([self.values[keys[member]][target] for member in able]) - actual
            shares = np.stack([best_weights(errors[:, rows].reshape(len(able), -1)) for rows in self._horizons(target)])
            for member, weights in blend.weights.items():
                weights[target] = shares[:, able.index(member)].tolist() if member in able else [0.0]
        return blend

    def _keys(self, members: Sequence[Contender]) -> dict[Member, Contender]:
        working = [one for one in members if self.has(one)]
        rows = [one.rows for one in working if self.has(one.rows)]
        return {THE_PROFILE: USUAL} | {Member(one.model, one.by_rows): one for one in [*working, *rows]}

    def _horizons(self, target: Target) -> list[np.ndarray]:
        horizon = self.rows[target]["horizon"]
        return [horizon == each for each in np.unique(horizon)]

    def _ordinary(self, target: Target) -> np.ndarray:
        """The actuals of the cells that the blend is for."""
        actual = self.values[ACTUAL][target]
        return np.where(np.isnan(self.values[SPECIAL].get(target, np.nan)), actual, np.float32("nan"))

    def _dispersions(self, name: Contender, target: Target, rows: np.ndarray) -> list[list[float]]:
        """For workdays and for days off, which have fewer days to go by. A kind that was not tried borrows."""
        off, mean, actual = (
            is_day_off(self._snapshot, self.rows[target]["t"]),
            self.values[name][target],
            self._ordinary(target),
        )
        kinds = (kind if kind.sum() >= FEWEST_OF_A_KIND else rows for kind in (rows & ~off, rows & off))
        return [bands.calibrate(mean[kind].ravel(), actual[kind].ravel()) for kind in kinds]

    def _correlations(self, name: Contender, blend: Blend) -> dict[totals.Level, float]:
        rows, targets = self.rows[Target.ENTRIES], (Target.ENTRIES, Target.EXITS)
        mean = np.stack([self.values[name][target] for target in targets], axis=-1)
        errors = mean - np.stack([self._ordinary(target) for target in targets], axis=-1)
        low, high = blend.bounds(Prediction(stations=mean), is_day_off(self._snapshot, rows["t"]), rows["horizon"])
        assert low.stations is not None and high.stations is not None
        return totals.calibrate(self._snapshot, self._task, rows["t"], errors, (high.stations - low.stations) / 2)

    def _errors(self, name: Contender, target: Target) -> np.ndarray:
        return self.values[name][target] - self.values[ACTUAL][target]

    def _try(self, case: Case, models: Mapping[Contender, Model]) -> None:
        issue, request = case.snapshot, case.request
        usual = profile.predict(issue, request.targets, with_od=request.with_od)
        self._keep(USUAL, usual)
        self._keep(ACTUAL, self._actual(case, with_od=usual.od is not None))
        for name, model in models.items():
            if name not in self.failures:
                try:
                    prediction = ask(model, issue, request, usual)
                    self._keep(name, prediction)
                    if prediction.od is not None and request.task == Task.NEXT:
                        self._keep(name.rows, entries_by_rows(issue, request.targets, prediction.od))
                    if prediction.special is not None and prediction.stations is not None and name.role == Role.NEW:
                        own = np.where(prediction.special[..., None], prediction.stations, np.nan)
                        self._keep(SPECIAL, Prediction(stations=own))
                    if len(self._tried) <= TIMED_ISSUES and request.task == Task.NEXT:
                        started = time.process_time()
                        model.predict(issue, request)
                        self._seconds[name].append(time.process_time() - started)
                except Exception as error:  # one model's failure must not cost the others their training
                    self.failures[name] = first_line(error)

    def _actual(self, case: Case, *, with_od: bool) -> Prediction:
        """Only complete days judge, as with live cards the newest intervals lack their longer trips.

        Most models of the next intervals know nothing of crowds, so only an outlook is judged on those too.
        """
        past, targets = self._snapshot.past, case.request.targets
        t = np.where((past.timeline.in_service & past.has_counts).take(targets, mode="clip"), targets, -1)
        known = self._snapshot if case.request.task == Task.OUTLOOK else past
        return Prediction(past.od(t) if with_od else None, known.counts(t))

    def _keep(self, name: Contender, prediction: Prediction) -> None:
        for target, values in by_target(prediction).items():
            if target == Target.OD:
                self._kept[name][target][len(self._tried) - 1] = values.reshape(len(values), -1)[:, self._pairs]
            elif not self._tried[-1].od_only and (target == Target.ENTRIES or not name.by_rows):
                self._kept[name][target][len(self._tried) - 1] = values

    def _rows_of(self, case: Case) -> np.ndarray:
        rows = np.zeros(len(case.request.targets), ROW)
        rows["issue"], rows["day"] = case.snapshot.issue, case.snapshot.timeline.ordinal[case.day]
        rows["horizon"], rows["t"] = case.request.horizons, case.request.targets
        return rows

    def _stacked(self, name: Contender) -> dict[Target, np.ndarray]:
        stacked = {}
        for target in self._kept[name].keys() & self.rows.keys():
            own, usual = self._kept[name][target], self._kept[USUAL][target]
            values = np.concatenate([own.get(number, np.nan * usual[number]) for number in usual], dtype=np.float32)
            fallback = np.concatenate(list(usual.values()), dtype=np.float32)
            stacked[target] = values if name in (ACTUAL, SPECIAL) else filled(values, fallback) + 0 * fallback
        return stacked
