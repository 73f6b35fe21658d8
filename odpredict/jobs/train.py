"""Training new versions on what was known at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.ensemble.selection import train_versions
from odpredict.errors import InputError
from odpredict.jobs.inputs import read_long_snapshot, require_history
from odpredict.models.versions import Version
from odpredict.plugins import BLEND, PROFILE
from odpredict.progress import Progress, silent
from odpredict.settings.training import known_models
from odpredict.site import Site
from odpredict.store import versions
from odpredict.store.database import server_time
from odpredict.store.records.health import seemingly_by_exit

COLUMNS = ("id", "model", "device", "validation_rmse", "accepted", "published", "task", "target", "note")


class Trained(NamedTuple):
    versions: list[Version]
    published: set[int]  # the ids that issues use now, which a training on the past does not change
    left_out: Sequence[str] = ()  # a line on the records that it could not learn from

    @property
    def failures(self) -> list[str]:
        return [f"{one.model}: {one.failure}" for one in self.versions if one.failure]

    @property
    def shortfalls(self) -> list[str]:
        return [f"{one.model}: {one.shortfall}" for one in self.versions if one.shortfall] + [*self.left_out]

    def rows(self) -> Iterator[tuple[object, ...]]:
        """By COLUMNS. The profile follows, for each task and target that the others were scored on."""
        profile_scores = {}
        for one in self.versions:
            record = one.state.config.get("validation", {})
            verdicts = ("yes" if verdict else "no" for verdict in (one.accepted, one.id in self.published))
            yield (
                one.id,
                one.model,
                one.state.device,
                one.validation_rmse,
                *verdicts,
                one.task,
                record.get("target"),
                one.note,
            )
            if "target" in record:
                profile_scores[one.task, record["target"]] = record["profile_rmse"]
        for (task, target), rmse in profile_scores.items():
            yield None, PROFILE, None, rmse, None, None, task, target, "the baseline"


def retrain(site: Site, until: Interval, names: Sequence[str] | None = None, progress: Progress = silent) -> Trained:
    """One training runs at a time. One that waited for the same work returns its result."""
    clock, listed, named = site.clock, site.settings.training.models, check_names(names)
    with site.database.connection() as connection:
        asked_at = server_time(connection)
    with site.database.exclusively("training"):
        with site.database.connection() as connection:
            meanwhile = versions.ids_trained(connection, clock.start(until), asked_at)
            done, _ = versions.read_versions(connection, clock, meanwhile)
        if not done or set(named or listed or ()) - {PROFILE} - {version.model for version in done}:
            done = _train(site, until, named, progress)
    with site.database.connection() as connection:
        newest = max(clock.now(), clock.start(until))
        return Trained(done, set(versions.ids_in_use(connection, newest, listed)), seemingly_by_exit(connection))


def _train(site: Site, until: Interval, named: Sequence[str], progress: Progress) -> list[Version]:
    clock, listed = site.clock, site.settings.training.models
    # Or a damaged version would degrade every forecast until a successor happened to pass validation.
    with site.database.connection() as connection:
        versions.set_aside_damaged(connection)
    with site.database.transaction(read_only=True) as connection:
        current, _ = versions.read_versions(
            connection, clock, versions.ids_in_use(connection, clock.start(until), listed)
        )
        progress("Reading the history", 0)
        snapshot = read_long_snapshot(connection, site.settings, Intervals(until, until + 1))
        require_history(snapshot)
        snapshot.fetch_trips()  # now, so that no transaction stays open while the models train
        progress("Reading the history", 1)
    # Asked for by name, a model serves even if the settings leave it out, until a training by the settings.
    unlisted = set(named) - set(listed) if listed else set()
    if listed and not named:
        current = [version for version in current if version.model in (*listed, BLEND)]
    trained = train_versions(snapshot, site.settings.training, named or listed, current, progress)
    trained = [one.with_config(by_name=True) if one.model in unlisted else one for one in trained]
    with site.database.transaction() as connection:
        if listed and not named:
            versions.set_aside_all_but(connection, listed)
        return versions.add_versions(connection, clock, trained, until)


def check_names(names: Sequence[str] | None) -> Sequence[str]:
    try:
        return known_models(names or ())
    except ValueError as error:
        raise InputError(f"Cannot train: {error}.") from None
