"""The models that an issue uses."""

from odpredict.clock import Clock
from odpredict.ensemble import Ensemble
from odpredict.errors import TooLittleHistory
from odpredict.snapshot import Snapshot
from odpredict.store.database import Connection
from odpredict.store.versions import ids_in_use, read_versions


class Ensembles:
    """Keeps the loaded versions for as long as issues use the same ones."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._loaded: dict[tuple[int, ...], tuple[Ensemble, list[str]]] = {}

    def at(self, connection: Connection, issue: int) -> tuple[Ensemble, list[str]]:
        """The ensemble, and a line on each version that it lacks because of damage."""
        ids = ids_in_use(connection, self._clock.start(issue))
        if ids not in self._loaded:
            whole, damaged = read_versions(connection, self._clock, ids)
            self._loaded = {ids: (Ensemble(whole), damaged)}
        return self._loaded[ids]


def require_history(snapshot: Snapshot) -> None:
    if not (snapshot.past.has_counts & snapshot.timeline.in_service).any():
        raise TooLittleHistory(
            f"No complete day of ridership was known at {snapshot.timeline.clock.label(snapshot.issue)}. "
            "Load earlier days with `odpredict ingest`, or choose a later time."
        )
