"""Training new versions on what was known at a time."""

from collections.abc import Sequence

from odpredict.domain.axes import Interval, Intervals
from odpredict.ensemble.selection import train_versions
from odpredict.errors import InputError
from odpredict.jobs.inputs import require_history
from odpredict.models.versions import Version
from odpredict.plugins import PROFILE
from odpredict.progress import Progress, silent
from odpredict.settings.training import known_models
from odpredict.site import Site
from odpredict.snapshot import Snapshot
from odpredict.store import versions
from odpredict.store.database import server_time
from odpredict.store.history import read_history


def retrain(
    site: Site, until: Interval, names: Sequence[str] | None = None, progress: Progress = silent
) -> list[Version]:
    """One training runs at a time. One that waited for the same work returns its result."""
    clock, names = site.clock, check_names(names) or site.settings.training.models
    with site.database.connection() as connection:
        asked_at = server_time(connection)
    with site.database.exclusively("training"):
        with site.database.transaction(read_only=True) as connection:
            meanwhile = versions.ids_trained(connection, clock.start(until), asked_at)
            done, _ = versions.read_versions(connection, clock, meanwhile)
            if done and set(names or ()) - {PROFILE} <= {version.model for version in done}:
                return done
            current, _ = versions.read_versions(connection, clock, versions.ids_in_use(connection, clock.start(until)))
            progress("Reading the history", 0)
            snapshot = Snapshot.of(read_history(connection, site.settings, Intervals(until, until + 1)), until)
            require_history(snapshot)
            snapshot.fetch_trips()  # now, so that no transaction stays open while the models train
            progress("Reading the history", 1)
        trained = train_versions(snapshot, site.settings.training, names, current, progress)
        with site.database.transaction() as connection:
            return versions.add_versions(connection, clock, trained, until)


def check_names(names: Sequence[str] | None) -> Sequence[str]:
    try:
        return known_models(names or ())
    except ValueError as error:
        raise InputError(f"Cannot train: {error}.") from None
