"""A forecast as a function of a snapshot, model versions and a request. Arrays in, arrays out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from odpredict.domain.estimate import Estimate
from odpredict.domain.runs import Task
from odpredict.ensemble.blend import THE_PROFILE, Blend, Member
from odpredict.ensemble.members import ask
from odpredict.ensemble.reconcile import entries_by_rows, reconcile, within_network
from odpredict.ensemble.targets import Target, is_day_off
from odpredict.errors import InputError, first_line
from odpredict.models import profile
from odpredict.models.base import Prediction, Request
from odpredict.models.versions import Version
from odpredict.plugins import BLEND, PROFILE, installed_models
from odpredict.snapshot import Snapshot

STALE_INTERVALS = 2


class Answers(NamedTuple):
    predictions: dict[str, Prediction]  # by model
    problems: list[str]  # a model that raised, gave nonsense or would not load


@dataclass(frozen=True)
class Forecast:
    snapshot: Snapshot  # under the request's scenario
    request: Request
    model: str  # the blend, or the profile where no other model had a say
    od: Estimate | None
    stations: Estimate
    usual: Prediction  # the profile
    problems: list[str]
    # Every model's own prediction, the profile's too. Those without a weight are asked only by this call, so that a
    # slow one does not delay what is published.
    members: Callable[[], Answers]


def forecast(snapshot: Snapshot, versions: Sequence[Version], request: Request) -> Forecast:
    """From the versions of the request's task, at most one for each model. Never raises on a damaged one."""
    snapshot, targets = snapshot.under(request.scenario), request.targets
    models = {version.model: version for version in versions if version.task == request.task and version.model != BLEND}
    blend, problems = _load_blend(versions, request.task)
    usual = profile.predict(snapshot, targets, with_od=request.with_od)
    stale = request.task == Task.NEXT and _is_stale(snapshot)
    if stale:
        blend = _without_feeds(blend)
    asked = {PROFILE: usual}

    def ask_all(names: list[str], problems: list[str]) -> None:
        for name in names:
            try:
                asked[name] = ask(models.pop(name).loaded, snapshot, request, usual)
            except Exception as error:  # whatever a model does, a forecast must go out
                problems.append(f"{name} failed: {first_line(error)}")

    needed = [name for name in models if blend.needs(name)]
    ask_all(needed, problems)
    if not stale and not asked.keys() >= set(needed):  # one has failed, so the next best must stand in
        ask_all(list(models), problems)

    def members() -> Answers:
        later_problems: list[str] = []
        ask_all(list(models), later_problems)
        return Answers({name: within_network(snapshot, targets, own) for name, own in asked.items()}, later_problems)

    votes = {Member(name): own for name, own in asked.items()}
    for name, own in asked.items():
        if own.od is not None and (rows := Member(name, by_rows=True)) in blend.weights:
            votes[rows] = entries_by_rows(snapshot, targets, own.od)
    mean = reconcile(snapshot, targets, blend.mix(votes))
    low, high = blend.bounds(mean, is_day_off(snapshot, targets), like_profile=stale or len(asked) == 1)
    assert mean.stations is not None and low.stations is not None and high.stations is not None
    return Forecast(
        snapshot,
        request,
        model=BLEND if len(asked) > 1 else PROFILE,
        od=None if mean.od is None else Estimate(mean.od, low.od, high.od),
        # A true p90 is 0 for a mean below 0.1, which reads like an error. Whole counts fall in the band all the same.
        stations=Estimate(
            mean.stations, np.minimum(low.stations, mean.stations), np.maximum(high.stations, mean.stations)
        ),
        usual=within_network(snapshot, targets, usual),
        problems=problems,
        members=members,
    )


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
