"""Applying a changed interval or turn of the day to all that a site has stored."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from odpredict.domain.clock import Clock
from odpredict.ingest import rebuilding
from odpredict.ingest.update import SEALING, Update
from odpredict.jobs.backup import back_up
from odpredict.settings import parse_settings
from odpredict.site import Site
from odpredict.store import rebuild as store
from odpredict.store.database import lock
from odpredict.store.identity import read_identity, write_identity


class Rebuilt(NamedTuple):
    old: Clock
    new: Clock
    saved: Path | None = None  # a backup with the forecasts and models that were deleted
    needs_training: bool = False

    @property
    def has_changed(self) -> bool:
        return (self.old.minutes, self.old.day_turns) != (self.new.minutes, self.new.day_turns)


def rebuild(folder: Path | str | None = None) -> Rebuilt:
    """All or nothing. With unchanged settings it only derives the actuals again."""
    site = Site.load(folder, to_rebuild=True)
    with site.database.transaction() as connection:
        lock(connection, SEALING)
        stored = parse_settings(read_identity(connection).settings, "The stored settings").network
        old_settings = site.settings.model_copy(update={"network": stored})
        done = Rebuilt(Clock(old_settings), site.clock)
        if done.has_changed:
            write_identity(connection, site.settings, site.folder)
        rebuilding.rebuild(Update(site, connection), done.old)
        if done.old.minutes == done.new.minutes:
            return done._replace(needs_training=done.has_changed and store.set_models_aside(connection) > 0)
        if not store.holds_forecasts_or_models(connection):
            return done
        # Nothing is committed yet, so this is the site as it was. Its folder's settings are no longer the right ones.
        saved = site.state_folder / f"before-rebuild-{site.clock.now():%Y%m%d-%H%M%S-%f}.zip"
        back_up(replace(site, folder=site.state_folder, settings=old_settings), saved)
        store.delete_forecasts_and_models(connection)
        return done._replace(saved=saved, needs_training=True)
