"""Reading what forecasts are made from: a snapshot, and the model versions in use."""

from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.runs import Task
from odpredict.errors import TooLittleHistory
from odpredict.models.versions import Version
from odpredict.settings import Settings
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.archive import with_archive
from odpredict.store.database import Connection
from odpredict.store.history import read_history
from odpredict.store.versions import ids_in_use, read_versions


class InUse(NamedTuple):
    versions: list[Version]
    damaged: list[str]  # a line on each version that is lacking for that reason

    @property
    def ids(self) -> list[int]:
        return [version.id for version in self.versions if version.id is not None]


class VersionReader:
    """Keeps the versions, and so their loaded models, for as long as issues use the same ones."""

    def __init__(self, site: Site, task: Task) -> None:
        self._clock, self._listed, self._task = site.clock, site.settings.training.models, task
        self._read: dict[tuple[int, ...], InUse] = {}

    def in_use(self, connection: Connection, issue: Interval) -> InUse:
        ids = ids_in_use(connection, self._clock.start(issue), self._listed, [self._task])
        if ids not in self._read:
            self._read = {ids: InUse(*read_versions(connection, self._clock, ids))}
        return self._read[ids]


def read_long_snapshot(connection: Connection, settings: Settings, issues: Intervals, days_ahead: int = 0) -> Snapshot:
    """Of the first of the issues, with all older days by the hour."""
    history = read_history(connection, settings, issues, days_ahead=days_ahead)
    return Snapshot.of(with_archive(connection, settings, history, issues[0]), issues[0])


def require_history(snapshot: Snapshot) -> None:
    if not (snapshot.past.has_counts & snapshot.timeline.in_service).any():
        raise TooLittleHistory(
            f"No complete day of ridership was known at {snapshot.timeline.clock.label(snapshot.issue)}. "
            "Load earlier days with `odpredict ingest`, or choose a later time."
        )
