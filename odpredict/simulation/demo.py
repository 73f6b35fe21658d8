"""Making the demo: a simulated site with its history and trained models."""

from contextlib import suppress
from pathlib import Path
from zoneinfo import ZoneInfo

from odpredict.errors import InputError
from odpredict.progress import Progress
from odpredict.settings import FILE_NAME, read_settings
from odpredict.simulation.demo_feed import DemoFeed, is_demo, marker
from odpredict.site import KINDS, Site
from odpredict.store.versions import any_trained_by

SETTINGS = """\
# The demo. Its network and its passengers are simulated.

[network]
timezone = "{timezone}"
name = "simulated-demo"
simulated = true
interval_minutes = 5

[forecast]
horizons = 4

[feeds]
counts_delay_minutes = 0

[weather]
provider = "none"

[training]
max_minutes = 0.15     # far too short for the best models, so that the demo starts quickly

[ingest]
settle_seconds = 0     # the feed's files appear whole

[operations]
grace_seconds = 3
"""


def prepare(folder: Path, progress: Progress) -> Site:
    """Whatever an earlier call has done is kept."""
    from odpredict.ingest.inbox import load_inbox
    from odpredict.jobs.train import retrain

    if not is_demo(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} exists and is not a demo. Move it away, or run the demo in another folder.")
        marker(folder).parent.mkdir(parents=True)
        marker(folder).touch()
    if not (folder / FILE_NAME).exists():
        (folder / FILE_NAME).write_text(SETTINGS.format(timezone=_local_zone()), encoding="utf-8")
    task = "Simulating a metro and loading its records"
    progress(task, 0)
    site = Site.create(folder, read_settings(folder).network.timezone)
    now = site.clock.interval(site.clock.now())
    DemoFeed(site).deliver(now)
    progress(task, 0.3)
    for report in load_inbox(site, KINDS):
        if report.status == "refused":
            raise InputError(f"{report.name} was refused: {' '.join(report.notes)}")
    progress(task, 1)
    with site.database.connection() as connection:
        is_trained = any_trained_by(connection, site.clock.now())
    if not is_trained:
        retrain(site, now, progress=progress)
    return site


def _local_zone() -> str:
    """So that the simulated rush hour is at the user's own."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]).key
    return "UTC"
