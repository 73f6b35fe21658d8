"""The published forecast of one issue."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from odpredict.ensemble import blend
from odpredict.ensemble.blend import Blend
from odpredict.ensemble.members import ask
from odpredict.ensemble.reconcile import entries_by_rows, reconcile, within_network
from odpredict.ensemble.targets import PROFILE, ROWS, TARGETS, is_day_off
from odpredict.errors import InputError, first_line
from odpredict.models import profile, registry
from odpredict.models.base import Model, Prediction, Version
from odpredict.snapshot import Snapshot

STALE_INTERVALS = 2
# The blend was weighted with the feeds up. Only this model is trained to do without them.
WITHOUT_FEEDS = {model: {target: [0.5] for target in TARGETS} for model in (PROFILE, "residual")}


@dataclass(frozen=True)
class Estimate:
    """[H, N, N] or [H, N, 2]. Never negative; NaN is no forecast (a station that does not exist, exits never seen)."""

    model: str
    mean: np.ndarray
    p10: np.ndarray | None = None  # whole numbers for OD
    p90: np.ndarray | None = None


@dataclass(frozen=True)
class Forecast:
    od: Estimate | None
    stations: Estimate
    usual: Prediction  # the profile
    version_ids: list[int]  # of the versions behind the published forecast and `members`
    problems: list[str]  # why the run is degraded: a model that raised, gave nonsense or would not load
    # Every model's own prediction, the profile's too. Those that the published forecast did not need are computed only
    # when this is iterated, after the published one is committed. A failure there is appended to `problems`.
    members: Callable[[], Iterator[tuple[str, Prediction]]]


class Ensemble:
    def __init__(self, versions: Sequence[Version]) -> None:
        """The newest accepted version of each model, `blend` among them, or none. Never raises on a damaged one."""
        self.versions = versions
        self._members = {version.model: version for version in versions if version.model != blend.NAME}
        self._loaded: dict[str, Model] = {}
        self._blend, self._problems = Blend(), []
        for version in versions:
            if version.model == blend.NAME:
                try:
                    self._blend = Blend.load(version)
                except (InputError, KeyError) as error:
                    self._problems.append(f"the blend would not load: {first_line(error)}")

    def forecast(self, snapshot: Snapshot) -> Forecast:
        """For `snapshot.targets`. Closed stations are zero. The same inputs always give the same result."""
        usual, problems, stale = profile.predict(snapshot, snapshot.targets), list(self._problems), _is_stale(snapshot)
        needed = [name for name in self._members if (name in WITHOUT_FEEDS if stale else self._blend.needs(name))]
        asked = {PROFILE: usual, **dict(self._ask(needed, snapshot, usual, problems))}
        others = [name for name in self._members if name not in needed]
        if not stale and len(asked) <= len(needed):  # one has failed, so the next best must stand in
            asked, others = asked | dict(self._ask(others, snapshot, usual, problems)), []
        rows = {
            name + ROWS: entries_by_rows(snapshot, own.od)
            for name, own in asked.items()
            if own.od is not None and name + ROWS in self._blend.weights
        }
        mixed = (replace(self._blend, weights=WITHOUT_FEEDS) if stale else self._blend).mix(asked | rows)

        def members() -> Iterator[tuple[str, Prediction]]:
            for some in (asked.items(), self._ask(others, snapshot, usual, problems)):
                yield from ((name, within_network(snapshot, snapshot.targets, values)) for name, values in some)

        od, stations = self._publish(snapshot, snapshot.targets, mixed, asked, like_profile=stale or len(asked) == 1)
        ids = [version.id for version in self.versions if version.id is not None]
        return Forecast(od, stations, within_network(snapshot, snapshot.targets, usual), ids, problems, members)

    def outlook(self, snapshot: Snapshot, targets: np.ndarray, *, with_od: bool) -> Forecast:
        """For any positions up to a week ahead, from complete days only. Called for some hours at a time."""
        usual = within_network(snapshot, targets, profile.predict(snapshot, targets, with_od=with_od))
        od, stations = self._publish(snapshot, targets, usual, {PROFILE: usual}, like_profile=True)
        return Forecast(od, stations, usual, [], list(self._problems), lambda: iter([(PROFILE, usual)]))

    def _ask(
        self, names: Sequence[str], snapshot: Snapshot, usual: Prediction, problems: list[str]
    ) -> Iterator[tuple[str, Prediction]]:
        for name in names:
            try:
                if name not in self._loaded:
                    self._loaded[name] = registry.model_class(name).load(self._members[name])
                prediction = ask(self._loaded[name], snapshot, usual)
            except Exception as error:  # whatever a model does, a forecast must go out
                problems.append(f"{name} failed: {first_line(error)}")
            else:
                yield name, prediction

    def _publish(
        self,
        snapshot: Snapshot,
        targets: np.ndarray,
        mixed: Prediction,
        members: dict[str, Prediction],
        *,
        like_profile: bool,
    ) -> tuple[Estimate | None, Estimate]:
        mean = reconcile(snapshot, targets, mixed)
        low, high = self._blend.bounds(mean, is_day_off(snapshot, targets), like_profile=like_profile)
        name = blend.NAME if len(members) > 1 else PROFILE
        assert mean.stations is not None and low.stations is not None and high.stations is not None
        # A true p90 is 0 for a mean below 0.1, which reads like an error. Whole counts fall in the band all the same.
        bounds = np.minimum(low.stations, mean.stations), np.maximum(high.stations, mean.stations)
        od = None if mean.od is None else Estimate(name, mean.od, low.od, high.od)
        return od, Estimate(name, mean.stations, *bounds)


def _is_stale(snapshot: Snapshot) -> bool:
    """Whether the site has live feeds, and all of them have missed their newest intervals of service."""
    timeline, live = snapshot.timeline, snapshot.live_feeds
    for feed in live:
        due = np.flatnonzero(snapshot.is_due(feed) & timeline.in_service)[-STALE_INTERVALS:]
        if not len(due) or not np.isnan(snapshot.counts(due, feed)).all():
            return False
        # A day that is missing altogether says nothing about this morning's feed.
        if not timeline.clock.round_the_clock and timeline.day[due[-1]] < timeline.day[snapshot.now]:
            return False
    return bool(live)
