"""Training new versions, and deciding which of them are published."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from odpredict.ensemble import blend
from odpredict.ensemble.members import describe
from odpredict.ensemble.targets import PROFILE
from odpredict.ensemble.trial import Trial, split_days
from odpredict.errors import InputError, TooLittleHistory
from odpredict.models import registry
from odpredict.models.base import Model, Split, Version
from odpredict.progress import Progress
from odpredict.settings.training import TrainingSettings
from odpredict.snapshot import Snapshot

log = logging.getLogger(__name__)

SLOWEST_SECONDS = 4.0  # of processor time; a slower model is stored and scored, but the blend does not wait for it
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
    Raises TooLittleHistory, or InputError for a named model that the data cannot feed.
    """
    split = split_days(snapshot)
    models = _fit(snapshot, split, settings, names, progress)
    incumbents = {version.model: version for version in current if version.model != blend.NAME}
    # A model that goes on to learn from the validation days is judged as it was before them.
    contenders = {name: getattr(model, "held_out", model) for name, model in models.items()}
    contenders |= {_current(name): model for name, version in incumbents.items() if (model := _load(version))}
    trial = Trial(snapshot, split.validation, contenders, progress)
    snapshot.forget()
    versions = [_judge(trial, model.save(), incumbents.get(name)) for name, model in models.items()]
    members = {name: _current(name) for name in incumbents}
    members |= {version.model: version.model for version in versions if version.accepted}
    working = {name: key for name, key in members.items() if key in trial.values and key not in trial.failures}
    quick = {name: key for name, key in working.items() if trial.seconds(key) <= SLOWEST_SECONDS}
    mix = trial.blend(blend.NAME, quick, unused=[name for name in members if name not in quick])
    note = "weights at horizon 1: " + "; ".join(_weights(mix, target) for target in mix.dispersions)
    note += "".join(f"; {name} is too slow to wait for" for name in working if name not in quick)
    return [*versions, replace(mix.save(), validation_rmse=trial.rmse(blend.NAME), accepted=True, note=note)]


def _fit(
    snapshot: Snapshot, split: Split, settings: TrainingSettings, names: Sequence[str] | None, progress: Progress
) -> dict[str, Model]:
    classes = {name: registry.model_class(name) for name in names or registry.MODELS if name != PROFILE}
    unfed = [name for name, model in classes.items() if not model.can_learn(snapshot)]
    if names and unfed:
        raise InputError(f"The loaded data cannot feed {unfed[0]}. Load taps, trips or od, or train other models.")
    models = {}
    for name, model in classes.items():
        try:
            if name not in unfed:
                models[name] = model.fit(snapshot, split, settings, progress)
        except TooLittleHistory as error:
            if names:
                raise
            log.warning("%s was left out: %s", name, describe(error))
        snapshot.forget()
    return models


def _load(version: Version) -> Model | None:
    try:
        return registry.model_class(version.model).load(version)
    except Exception as error:  # training is the cure for a version that no longer loads
        log.warning("The current %s would not load: %s", version.model, describe(error))
        return None


def _current(name: str) -> str:
    return f"current {name}"


def _judge(trial: Trial, version: Version, incumbent: Version | None) -> Version:
    name = version.model
    if name in trial.failures or name not in trial.values:
        return replace(version, note=f"failed on the validation days: {trial.failures.get(name, 'no forecast')}")
    errors, usual = trial.daily_errors(name), trial.daily_errors(PROFILE)
    record = {"errors": errors, "profile_errors": usual}
    version = replace(version, config=version.config | {"validation": record}, validation_rmse=trial.rmse(name))
    if (to_profile := _relative(errors, usual)) is None or to_profile >= 1:
        return replace(version, note="no better than the profile on the validation days")
    note = f"{1 - to_profile:.1%} better than the profile"
    if incumbent is None or (rival := _unseen_errors(trial, incumbent, usual)) is None:
        return replace(version, accepted=True, note=note)
    if (to_current := _relative(errors, rival) or 1) > 1:
        return replace(version, note=f"{note}, but {to_current - 1:.1%} worse than the current version")
    return replace(version, accepted=True, note=f"{note}, and no worse than the current version")


def _unseen_errors(trial: Trial, incumbent: Version, usual: DailyErrors) -> DailyErrors | None:
    """The current version's errors on the validation days that it had not been trained on."""
    key = _current(incumbent.model)
    if key not in trial.values or key in trial.failures:
        return None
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
    return unseen or None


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
