"""Bringing an earlier release's site up to this one: its schema, its quality checks, and its model versions."""

from pathlib import Path
from typing import NamedTuple

from odpredict.ingest.readings import note_readings
from odpredict.ingest.update import Update
from odpredict.jobs.train import retrain
from odpredict.models.versions import model_class, stamped
from odpredict.plugins import installed_models
from odpredict.progress import Progress, silent
from odpredict.site import Site
from odpredict.store import versions


class Upgraded(NamedTuple):
    migrations: list[int]
    converted: list[int]  # the ids of versions
    retrained: list[str]  # the names of models


def upgrade(folder: Path | str | None = None, progress: Progress = silent) -> Upgraded:
    """A version that its model cannot convert keeps its record, is set aside, and gets a successor."""
    migrations, site = Site.migrate(folder), Site.load(folder)
    note_readings(site)
    with site.database.transaction() as connection:
        Update(site, connection).judge_all()
    converted, outdated = [], []
    with site.database.connection() as connection:
        formats = {name: spec.format for name, spec in installed_models().items()}
        for version_id in versions.ids_in_older_formats(connection, formats):
            for version in versions.read_versions(connection, site.clock, [version_id])[0]:
                if state := model_class(version.model).upgrade(version.state):
                    versions.replace_state(connection, version_id, stamped(version.model, state))
                    converted.append(version_id)
                elif version.accepted:
                    outdated.append(version)
        if names := sorted({version.model for version in outdated}):
            retrain(site, max(version.trained_until for version in outdated if version.trained_until), names, progress)
            versions.set_aside(connection, [version.id for version in outdated if version.id])
    return Upgraded(migrations, converted, names)
