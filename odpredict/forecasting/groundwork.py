"""Most of a forecast's work is on earlier days, so it can be done before the forecast is due."""

from odpredict.forecasting.ensembles import Ensembles
from odpredict.settings import Settings
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store.database import Connection
from odpredict.store.history import fingerprint, read_history, read_newest


class Groundwork:
    def __init__(self, site: Site, issue: int) -> None:
        """Compute the issue from what is there so far. That loads its models and fills the caches of its past."""
        self._settings, self._issues, self.ensembles = site.settings, range(issue, issue + 1), Ensembles(site.clock)
        with site.database.transaction(read_only=True) as connection:
            self._history = read_history(connection, site.settings, self._issues)
            self._snapshot = Snapshot.of(self._history, issue)
            self._fingerprint = self._fingerprint_now(connection)
            self.ensembles.at(connection, issue)[0].forecast(self._snapshot)

    def renewed(self, connection: Connection, settings: Settings, issues: range) -> Snapshot | None:
        """The snapshot with the newest records, or None if anything else has changed since."""
        is_valid = (
            (settings, issues) == (self._settings, self._issues)
            and self._fingerprint_now(connection) == self._fingerprint
            and read_newest(connection, self._history, self._snapshot.past.issue)
        )
        return self._snapshot.at(issues[0]) if is_valid else None

    def _fingerprint_now(self, connection: Connection) -> str:
        return fingerprint(connection, self._history, self._snapshot.past.issue, self._snapshot.issue)
