"""A forecast as a function of a snapshot, model versions and a request. Arrays in, arrays out."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Task
from odpredict.ensemble import events
from odpredict.ensemble.blend import THE_PROFILE, Blend, Member
from odpredict.ensemble.closures import divert
from odpredict.ensemble.explanation import Stages, explain
from odpredict.ensemble.live_level import follow_live_level
from odpredict.ensemble.panel import Panel
from odpredict.ensemble.reconcile import entries_by_rows, within_network
from odpredict.ensemble.targets import Target, is_day_off
from odpredict.ensemble.totals import TYPICAL, Level
from odpredict.errors import InputError, first_line
from odpredict.models.base import Part, Prediction, Request
from odpredict.models.versions import Version
from odpredict.plugins import BLEND, PROFILE, installed_models
from odpredict.snapshot import Snapshot

log = logging.getLogger(__name__)

STALE_INTERVALS = 2
OWN_BANDS_FROM = 0.15  # of a cell: the day is then unlike those on which the blend measured its bands


@dataclass(frozen=True)
class Forecast:
    snapshot: Snapshot  # under the request's scenario
    request: Request
    model: str  # the blend, or the profile where no other model had a say
    od: Estimate | None
    stations: Estimate
    journeys: np.ndarray | None  # the mean of `od` as it is before closures move trips to other gates
    usual: Prediction  # the profile
    parts: dict[Part, np.ndarray]  # they add up to the stations' mean
    correlations: dict[Level, float]  # for the bands of totals
    problems: list[str]  # of the models that it rests on
    # Every model's own prediction, the profile's too. Those without a weight are asked only by this call, so that a
    # slow one does not delay what is published.
    members: Callable[[], dict[str, Prediction]]

    def in_service(self) -> Iterator[tuple[int, Interval]]:
        """The place among the targets, and the interval, of those that are published."""
        timeline, targets = self.snapshot.timeline, self.request.targets
        for place in np.flatnonzero(timeline.in_service[targets]):
            yield int(place), Interval(timeline.interval[targets[place]])


def forecast(snapshot: Snapshot, versions: Sequence[Version], request: Request) -> Forecast:
    """From the versions of the request's task, at most one for each model. Never raises on a damaged one."""
    snapshot, targets, horizons = snapshot.under(request.scenario), request.targets, request.horizons
    (blend, problems), panel = _load_blend(versions, request.task), Panel(snapshot, versions, request)
    is_stale = request.task == Task.NEXT and _is_stale(snapshot)
    if is_stale:
        blend = _without_feeds(blend)
    votes, specialist = _votes(panel, blend, snapshot, targets, stand_ins=not is_stale), panel.specialist()
    claimed = events.specialists_share(specialist, (len(targets), len(snapshot.network)))

    ordinary = follow_live_level(snapshot, request, panel.usual, blend.mix(votes, horizons))
    mixed = events.with_special_cells(ordinary, specialist, claimed)
    adjusted = events.adjusted(snapshot, targets, mixed)
    follows_today = request.task == Task.NEXT and bool(snapshot.live_feeds) and not is_stale
    mean, journeys = divert(snapshot, targets, adjusted, follows_today * (_stations(mixed) - _stations(panel.usual)))

    stages = Stages(*(_stations(stage) for stage in (panel.usual, mixed, adjusted, mean)))
    learned = (1 - (1 - claimed[..., None]) * blend.profile_share(votes, horizons)).astype(np.float32)
    # An outlook is judged a day ahead only, so a model's own bands, which know the lead, are the better ones.
    own_bands = (claimed >= OWN_BANDS_FROM) | ((request.task == Task.OUTLOOK) & (learned[..., 0] >= 0.5))
    bounds = blend.bounds(mean, is_day_off(snapshot, targets), horizons, like_profile=is_stale or len(votes) == 1)
    od, stations = _with_bands(mean, *bounds, ordinary, specialist, own_bands)

    def members() -> dict[str, Prediction]:
        known_problems, answers = len(panel.problems), panel.answers(panel.versions)
        for problem in panel.problems[known_problems:]:
            log.warning("%s. It has no weight, so the forecast is not affected.", problem)
        return {name: within_network(snapshot, targets, own) for name, own in answers.items()}

    return Forecast(
        snapshot,
        request,
        model=BLEND if len(votes) > 1 or claimed.any() else PROFILE,
        od=od,
        stations=stations,
        journeys=journeys,
        usual=within_network(snapshot, targets, panel.usual),
        parts=explain(stages, specialist.parts or {}, learned, Part.TODAY if follows_today else Part.RECENT_DAYS),
        correlations=TYPICAL | blend.correlations,
        problems=problems + panel.problems,
        members=members,
    )


def _with_bands(
    mean: Prediction,
    low: Prediction,
    high: Prediction,
    ordinary: Prediction,
    specialist: Prediction,
    own_bands: np.ndarray,
) -> tuple[Estimate | None, Estimate]:
    """Of the trips and the stations: the blend's bands, but where a surge or the specialist has its own."""
    stations = Estimate(_stations(mean), low.stations, high.stations)
    stations = events.with_own_bands(stations, ordinary, np.ones_like(own_bands))
    stations = events.with_own_bands(stations, specialist, own_bands)
    od = None if mean.od is None else Estimate(mean.od, low.od, high.od)
    if od and specialist.special is not None and specialist.special.any():
        od = events.with_widened_trips(od, stations, specialist.special)
    return od, stations.holding_the_mean()


def _votes(
    panel: Panel, blend: Blend, snapshot: Snapshot, targets: np.ndarray, *, stand_ins: bool
) -> dict[Member, Prediction]:
    answers = panel.answers(filter(blend.needs, panel.versions))
    if stand_ins and (panel.problems or blend.weighted_models() - answers.keys()):  # the next best take over
        answers = panel.answers(panel.versions)
    votes = {Member(name): own for name, own in answers.items()}
    for name, own in answers.items():
        if own.od is not None and (rows := Member(name, by_rows=True)) in blend.weights:
            votes[rows] = entries_by_rows(snapshot, targets, own.od)
    return votes


def _stations(prediction: Prediction) -> np.ndarray:
    assert prediction.stations is not None
    return prediction.stations


def _load_blend(versions: Sequence[Version], task: Task) -> tuple[Blend, list[str]]:
    """A task without a blend of its own still gets the profile's bands, as measured for the next intervals."""
    try:
        blends = {version.task: Blend.load(version.state) for version in versions if version.model == BLEND}
        return blends.get(task) or Blend(dispersions=blends.get(Task.NEXT, Blend()).dispersions), []
    except (InputError, KeyError) as error:
        return Blend(), [f"the blend would not load: {first_line(error)}"]


def _without_feeds(blend: Blend) -> Blend:
    """The blend was weighted with the feeds up. Without them, the models that can cope share with the profile."""
    shares = {Member(name): float(spec.tolerates_outages) for name, spec in installed_models().items()}
    weights = {member: {target: [share] for target in Target} for member, share in (shares | {THE_PROFILE: 1}).items()}
    return replace(blend, weights=weights)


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
