"""Training new versions, and deciding which of them are published."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from odpredict.domain.runs import Task
from odpredict.ensemble.blend import Blend
from odpredict.ensemble.entrants import Entrants
from odpredict.ensemble.targets import Target
from odpredict.ensemble.trial import USUAL, Contender, Role, Trial
from odpredict.ensemble.validation import split_days, validation_cases
from odpredict.errors import InputError, first_line
from odpredict.models.base import Model, State, Training
from odpredict.models.versions import Version, spec_of, stamped
from odpredict.plugins import BLEND, PROFILE, ModelSpec, Need, installed_models
from odpredict.progress import Progress
from odpredict.settings.training import TrainingSettings
from odpredict.snapshot import Snapshot

log = logging.getLogger(__name__)

SLOWEST_SHARE = 1 / 30  # of an interval; a slower model is stored and scored, but the blend does not wait for it
CLEAR_GAIN = 0.01
LIKE_FOR_LIKE = 0.02  # the specialist's newer version remembers newer crowds and holidays, which a week cannot show
BRIEF_NOTE = "; trained only briefly, as it adds little"
TRIAL_SHARE = 0.5  # of one model's time budget
DailyErrors = Mapping[str, Mapping[Target, float]]  # by the day's ordinal


def train_versions(
    snapshot: Snapshot,
    settings: TrainingSettings,
    names: Sequence[str] | None,
    current: Sequence[Version],
    progress: Progress,
    tasks: Iterable[Task] = Task,
) -> list[Version]:
    """Train the named models (None: all that the data can feed) and a blend of them and the `current` ones.

    Each comes back with `accepted`, `note` and `validation_rmse` set. A model is not accepted unless it beats the
    profile on the validation days, and is not worse than its current version on days that neither was trained on.
    Nor is any, if the blend as a whole is then worse than the published one.
    One that breaks down comes back with its `failure`, and costs the others nothing.
    Raises TooLittleHistory, or InputError if the data can feed none of the named models.
    """
    split_days(snapshot)  # too little history is the first thing to know
    specs, versions = _fed_models(snapshot, names), []
    for task in tasks:
        able = [spec.name for spec in specs if task in spec.tasks]
        if able or task == Task.NEXT:
            versions += _train_task(snapshot, task, settings, able, [v for v in current if v.task == task], progress)
    return versions


def _train_task(
    snapshot: Snapshot,
    task: Task,
    settings: TrainingSettings,
    names: Sequence[str],
    current: Sequence[Version],
    progress: Progress,
) -> list[Version]:
    split = split_days(snapshot, task)
    if not (cases := validation_cases(snapshot, task, split.validation)):
        return []
    incumbents = {version.model: version for version in current}
    current_blend = incumbents.pop(BLEND, None)
    rivals = {}
    for name, version in incumbents.items():
        if model := _load(version):
            has_seen = (version.trained_until or 0) > snapshot.timeline.interval[split.validation.min()] + 1
            rivals[Contender(name, Role.CURRENT)] = model.as_challenger() if has_seen else model.as_incumbent()
    entrants = Entrants(Training(snapshot, split, None, task, settings.max_minutes, settings.seed, progress), settings)
    seconds = TRIAL_SHARE * 60 * settings.max_minutes
    trial = entrants.train(
        names,
        _proven(current_blend, incumbents),
        lambda new: Trial(snapshot, cases, {**new, **rivals}, seconds, progress),
    )
    versions = []
    for name, model in entrants.models.items():
        version = _judge(trial, Version(name, stamped(name, model.save()), task), incumbents.get(name))
        if name in entrants.brief:
            version = replace(version.with_config(brief=True), note=version.note + BRIEF_NOTE)
        versions.append(version)
    for name, failure in entrants.failures.items():
        versions.append(_failed(Version(name, State(), task), f"its training failed: {failure}"))
    members = {name: Contender(name, Role.CURRENT) for name in incumbents}
    if current_blend:
        with suppress(InputError):
            trial.mix(Contender(BLEND, Role.CURRENT), Blend.load(current_blend.state), list(members.values()))
    members |= {version.model: Contender(version.model) for version in versions if version.accepted}
    published = _blend(trial, task, list(members.values()), SLOWEST_SHARE * snapshot.timeline.clock.seconds)
    if current_blend:
        seen_until = max((version.trained_until for version in current if version.trained_until), default=None)
        rival = _unseen_errors(trial, replace(current_blend, trained_until=seen_until))
        # Its weights are fitted on these very days, so with no new model a blend has to be clearly better.
        limit = 1 if any(version.accepted for version in versions) or not versions else 1 - CLEAR_GAIN
        if (_relative(trial.daily_errors(Contender(BLEND)), rival) or 0) > limit:
            note = "the blend is no better than the published one"
            return [
                replace(version, accepted=False, note=f"{version.note}; but {note}") if version.accepted else version
                for version in [*versions, published]
            ]
    return [*versions, published]


def _proven(blend: Version | None, incumbents: Mapping[str, Version]) -> set[str]:
    """The models whose current version was trained in full and has a weight. A brief one would never replace it."""
    in_full = {name for name, version in incumbents.items() if not version.state.config.get("brief")}
    with suppress(InputError):
        return in_full & Blend.load(blend.state).weighted_models() if blend else set()
    return set()


def _blend(trial: Trial, task: Task, members: list[Contender], most_seconds: float) -> Version:
    slow = [one for one in members if trial.has(one) and trial.seconds(one) > most_seconds]
    quick = [one for one in members if trial.has(one) and one not in slow]
    mix = trial.blend(Contender(BLEND), quick, unused=[one.model for one in members if one not in quick])
    note = f"weights{' at horizon 1' * (task == Task.NEXT)}: " + "; ".join(
        _weights(mix, target) for target in mix.dispersions
    )
    note += "".join(f"; {one.model} is too slow to wait for" for one in slow)
    return replace(_with_record(trial, Version(BLEND, mix.save(), task)), accepted=True, note=note)


def _fed_models(snapshot: Snapshot, names: Sequence[str] | None) -> list[ModelSpec]:
    specs = [spec_of(name) for name in names or installed_models() if name != PROFILE]
    unfed = {spec.name: need for spec in specs if (need := _unmet_need(spec, snapshot))}
    for name, need in unfed.items() if names else ():
        if len(unfed) == len(specs):
            raise InputError(f"The loaded data cannot feed {name}. Load {need.value}, or train other models.")
        log.warning("The loaded data cannot feed %s, which was left out.", name)
    return [spec for spec in specs if spec.name not in unfed]


def _failed(version: Version, failure: str) -> Version:
    return replace(version.with_config(failure=failure), note=failure)


def _unmet_need(spec: ModelSpec, snapshot: Snapshot) -> Need | None:
    known = {Need.COUNTS: snapshot.past.has_counts, Need.OD: snapshot.has_od}
    return next((need for need in spec.needs if not known[need].any()), None)


def _load(version: Version) -> Model | None:
    try:
        return version.loaded
    except Exception as error:  # training is the cure for a version that no longer loads
        log.warning("The current %s would not load: %s", version.model, first_line(error))
        return None


def _with_record(trial: Trial, version: Version) -> Version:
    contender = Contender(version.model)
    score = trial.score(contender, version.task)
    record: dict[str, object] = {"errors": trial.daily_errors(contender), "profile_errors": trial.daily_errors(USUAL)}
    version = version.with_config(validation=record | (score._asdict() if score else {}))
    return replace(version, validation_rmse=score.rmse if score else None)


def _judge(trial: Trial, version: Version, incumbent: Version | None) -> Version:
    name = Contender(version.model)
    if not trial.has(name):
        return _failed(version, f"it failed on the validation days: {trial.failures.get(name, 'no forecast')}")
    version, errors = _with_record(trial, version), trial.daily_errors(name)
    if (to_profile := _relative(errors, trial.daily_errors(USUAL))) is None or to_profile >= 1:
        return replace(version, note="no better than the profile on the validation days")
    note = f"{1 - to_profile:.1%} better than the profile"
    if incumbent is None or (to_current := _relative(errors, _unseen_errors(trial, incumbent))) is None:
        return replace(version, accepted=True, note=note)
    if to_current > 1 + LIKE_FOR_LIKE * spec_of(version.model).works_untrained:
        return replace(version, note=f"{note}, but {to_current - 1:.1%} worse than the current version")
    verdict = "no worse than" if to_current <= 1 else "about as good as"
    return replace(version, accepted=True, note=f"{note}, and {verdict} the current version")


def _unseen_errors(trial: Trial, incumbent: Version) -> DailyErrors:
    """The current version's errors on the validation days that it had not been trained on."""
    key, usual = Contender(incumbent.model, Role.CURRENT), trial.daily_errors(USUAL)
    if not trial.has(key):
        return {}
    first_issues = trial.first_issues()
    unseen = {
        day: errors
        for day, errors in trial.daily_errors(key).items()
        if first_issues.get(day, 0) >= (incumbent.trained_until or 0)
    }
    # Days that judged it too count as they did then, in proportion to the profile, as the issues tried may differ.
    then = incumbent.state.config.get("validation", {"errors": {}})
    for day in (usual.keys() & then["errors"].keys()) - unseen.keys():
        before = then["profile_errors"][day]
        unseen[day] = {
            target: error * (usual[day][target] / before[target])
            for target, error in then["errors"][day].items()
            if target in usual[day] and before[target]
        }
    return unseen


def _relative(errors: DailyErrors, others: DailyErrors) -> float | None:
    """The ratio of two RMSEs on the days that both have, averaged over the targets."""
    sums: dict[str, np.ndarray] = {}
    for day in errors.keys() & others.keys():
        for target in errors[day].keys() & others[day].keys():
            sums[target] = sums.get(target, np.zeros(2)) + np.array([errors[day][target], others[day][target]])
    ratios = [np.sqrt(ours / theirs) for ours, theirs in sums.values() if theirs]
    return round(float(np.mean(ratios)), 6) if ratios else None


def _weights(mix: Blend, target: Target) -> str:
    shares = {model: weights[target][0] for model, weights in mix.weights.items()}
    return f"{target} " + ", ".join(f"{model} {share:.2f}" for model, share in shares.items() if share)
