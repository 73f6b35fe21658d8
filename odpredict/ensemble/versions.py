"""Training new versions, and deciding which of them are published."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from odpredict.ensemble import blend
from odpredict.ensemble.targets import PROFILE
from odpredict.ensemble.trial import Trial, split_days
from odpredict.errors import InputError, TooLittleHistory, first_line
from odpredict.models import registry
from odpredict.models.base import Model, Split, Version
from odpredict.progress import Progress
from odpredict.settings.training import TrainingSettings
from odpredict.snapshot import Snapshot

log = logging.getLogger(__name__)

SLOWEST_SHARE = 1 / 30  # of an interval; a slower model is stored and scored, but the blend does not wait for it
CLEAR_GAIN = 0.01
TRIAL_SHARE = 0.5  # of one model's time budget
DailyErrors = Mapping[str, Mapping[str, float]]


def train_versions(
    snapshot: Snapshot,
    settings: TrainingSettings,
    names: Sequence[str] | None,
    current: Sequence[Version],
    progress: Progress,
) -> list[Version]:
    """Train the named models (None: all that the data can feed) and a blend of them and the `current` ones.

    Each comes back with `accepted`, `note` and `validation_rmse` set. A model is not accepted unless it beats the
    profile on the validation days, and is not worse than its current version on days that neither was trained on.
    Nor is any, if the blend as a whole is then worse than the published one.
    Raises TooLittleHistory, or InputError if the data can feed none of the named models.
    """
    split = split_days(snapshot)
    models = _fit(snapshot, split, settings, names, progress)
    incumbents = {version.model: version for version in current}
    current_blend = incumbents.pop(blend.NAME, None)
    # A model that goes on to learn from the validation days is judged as it was before them.
    contenders = {name: _held_out(model) for name, model in models.items()}
    for name, version in incumbents.items():
        if model := _load(version):
            has_seen = (version.trained_until or 0) > snapshot.timeline.interval[split.validation.min()] + 1
            contenders[_current(name)] = _held_out(model) if has_seen else getattr(model, "lone", model)
    trial = Trial(snapshot, split.validation, contenders, TRIAL_SHARE * 60 * settings.max_minutes, progress)
    snapshot.forget()
    versions = [_judge(trial, model.save(), incumbents.get(name)) for name, model in models.items()]
    members = {name: _current(name) for name in incumbents}
    if current_blend:
        with suppress(InputError):
            trial.mix(_current(blend.NAME), blend.Blend.load(current_blend), members)
    members |= {version.model: version.model for version in versions if version.accepted}
    published = _blend(trial, members, SLOWEST_SHARE * snapshot.timeline.clock.seconds)
    if current_blend:
        seen_until = max(version.trained_until or 0 for version in current)
        rival = _unseen_errors(trial, replace(current_blend, trained_until=seen_until))
        # Its weights are fitted on these very days, so with no new model a blend has to be clearly better.
        limit = 1 if any(version.accepted for version in versions) or not versions else 1 - CLEAR_GAIN
        if (_relative(trial.daily_errors(blend.NAME), rival) or 0) > limit:
            note = "the blend is no better than the published one"
            return [
                replace(version, accepted=False, note=f"{version.note}; but {note}") if version.accepted else version
                for version in [*versions, published]
            ]
    return [*versions, published]


def _blend(trial: Trial, members: Mapping[str, str], most_seconds: float) -> Version:
    working = {name: key for name, key in members.items() if trial.has(key)}
    quick = {name: key for name, key in working.items() if trial.seconds(key) <= most_seconds}
    mix = trial.blend(blend.NAME, quick, unused=[name for name in members if name not in quick])
    note = "weights at horizon 1: " + "; ".join(_weights(mix, target) for target in mix.dispersions)
    note += "".join(f"; {name} is too slow to wait for" for name in working if name not in quick)
    return replace(_with_record(trial, mix.save()), accepted=True, note=note)


def _fit(
    snapshot: Snapshot, split: Split, settings: TrainingSettings, names: Sequence[str] | None, progress: Progress
) -> dict[str, Model]:
    classes = {name: registry.model_class(name) for name in names or registry.MODELS if name != PROFILE}
    unfed = [name for name, model in classes.items() if not model.can_learn(snapshot)]
    if names and unfed:
        if len(unfed) == len(classes):
            raise InputError(f"The loaded data cannot feed {unfed[0]}. Load taps, trips or od, or train other models.")
        log.warning("The loaded data cannot feed %s, which was left out.", " or ".join(unfed))
    models = {}
    for name, model in classes.items():
        try:
            if name not in unfed:
                models[name] = model.fit(snapshot, split, settings, progress)
        except TooLittleHistory as error:
            if len(classes) == 1:
                raise
            log.warning("%s was left out: %s", name, first_line(error))
        snapshot.forget()
    return models


def _load(version: Version) -> Model | None:
    try:
        return registry.model_class(version.model).load(version)
    except Exception as error:  # training is the cure for a version that no longer loads
        log.warning("The current %s would not load: %s", version.model, first_line(error))
        return None


def _current(name: str) -> str:
    return f"current {name}"


def _held_out(model: Model) -> Model:
    return getattr(model, "held_out", model)


def _with_record(trial: Trial, version: Version) -> Version:
    record = {"errors": trial.daily_errors(version.model), "profile_errors": trial.daily_errors(PROFILE)}
    return replace(version, config=version.config | {"validation": record}, validation_rmse=trial.rmse(version.model))


def _judge(trial: Trial, version: Version, incumbent: Version | None) -> Version:
    name = version.model
    if not trial.has(name):
        return replace(version, note=f"failed on the validation days: {trial.failures.get(name, 'no forecast')}")
    version, errors = _with_record(trial, version), trial.daily_errors(name)
    if (to_profile := _relative(errors, trial.daily_errors(PROFILE))) is None or to_profile >= 1:
        return replace(version, note="no better than the profile on the validation days")
    note = f"{1 - to_profile:.1%} better than the profile"
    if incumbent is None or (to_current := _relative(errors, _unseen_errors(trial, incumbent))) is None:
        return replace(version, accepted=True, note=note)
    if to_current > 1:
        return replace(version, note=f"{note}, but {to_current - 1:.1%} worse than the current version")
    return replace(version, accepted=True, note=f"{note}, and no worse than the current version")


def _unseen_errors(trial: Trial, incumbent: Version) -> DailyErrors:
    """The current version's errors on the validation days that it had not been trained on."""
    key, usual = _current(incumbent.model), trial.daily_errors(PROFILE)
    if not trial.has(key):
        return {}
    unseen = {
        day: errors
        for day, errors in trial.daily_errors(key).items()
        if trial.issues[trial.days == int(day)].min() >= (incumbent.trained_until or 0)
    }
    # Days that judged it too count as they did then, in proportion to the profile, as the issues tried may differ.
    then = incumbent.config.get("validation", {"errors": {}})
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


def _weights(mix: blend.Blend, target: str) -> str:
    shares = {model: weights[target][0] for model, weights in mix.weights.items()}
    return f"{target} " + ", ".join(f"{model} {share:.2f}" for model, share in shares.items() if share)
