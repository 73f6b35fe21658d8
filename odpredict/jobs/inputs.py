"""Reading what forecasts are made from: a snapshot, and the model versions in use."""

from typing import NamedTuple

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.runs import Task
from odpredict.errors import TooLittleHistory
from odpredict.models.versions import Version
from odpredict.settings import Settings
from odpredict.site import Site
from odpredict.snapshot import History, Snapshot
from odpredict.snapshot.hourly import Hourly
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


class LongReader:
    """For ever later issues. Trips and older days that one reading fetched are kept for the next."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last: History | None = None
        self._archive: dict[Intervals, Hourly] = {}

    def read(self, connection: Connection, issues: Intervals, days_ahead: int = 0) -> Snapshot:
        history = read_history(connection, self._settings, issues, days_ahead=days_ahead)
        if self._last and self._last.network == history.network:
            history.take_over_trips(self._last)
        else:
            self._archive.clear()
        self._last = history
        return Snapshot.of(with_archive(connection, self._settings, history, issues[0], self._archive), issues[0])


def read_long_snapshot(connection: Connection, settings: Settings, issues: Intervals, days_ahead: int = 0) -> Snapshot:
    """Of the first of the issues, with all older days by the hour."""
    return LongReader(settings).read(connection, issues, days_ahead)


def require_history(snapshot: Snapshot) -> None:
    if not (snapshot.past.has_counts & snapshot.timeline.in_service).any():
        raise TooLittleHistory(
            f"No complete day of ridership was known at {snapshot.timeline.clock.label(snapshot.issue)}. "
            "Load earlier days with `odpredict ingest`, or choose a later time."
        )
