"""Loading and withdrawing files. Each is one transaction, and safe to run twice."""

import hashlib
from pathlib import Path

import numpy as np

from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.ingest.account import LoadReport, Outcome
from odpredict.ingest.derive.review import review
from odpredict.ingest.intake import Intake
from odpredict.ingest.parse.columns import printable
from odpredict.ingest.update import SEALING, Update
from odpredict.settings.base import nearest
from odpredict.site import KINDS, Site
from odpredict.store.database import lock
from odpredict.store.network import read_network
from odpredict.store.records import ledger, reference_data
from odpredict.store.records.ledger import FEED_OF_KIND, File

INTERCHANGEABLE = ({"taps", "trips", "od"}, {"stations", "links", "gtfs"})


def load_file(
    site: Site,
    kind: str,
    path: Path | str,
    *,
    replaces: int | None = None,
    create_stations: bool = False,
    checksum: str | None = None,
    wait_seconds: float | None = None,
) -> LoadReport:
    """Load a file, or retry its rejected rows if it is loaded already. A refused file raises InputError.

    With `wait_seconds`, a file that would have to wait longer for another load raises Busy instead.
    """
    path = Path(path)
    if kind not in KINDS:
        raise InputError(f'"{kind}" is not a kind of file. The nearest valid one is "{nearest(kind, KINDS)}".')
    if create_stations and kind not in FEED_OF_KIND:
        raise InputError(f"--create-stations is for {', '.join(FEED_OF_KIND)}. Leave it out.")
    checksum = checksum or checksum_of(path, kind)
    name = printable(path.name, 255)
    with site.database.transaction() as connection, ledger.patience(connection, wait_seconds):
        lock(connection, f"records: content {checksum}")
        lock(connection, SEALING, shared=True)
        update = Update(site, connection)
        if replaces is not None:
            _replace(update, replaces, kind, checksum)
        earlier = ledger.by_content(connection, kind, checksum).get("loaded")
        if earlier:
            lock(connection, f"records: file {earlier.id}")
            earlier = ledger.by_content(connection, kind, checksum).get("loaded")  # unless withdrawn meanwhile
        if earlier and not earlier.rows_rejected:
            update.rebuild_references()
            update.derive()
            return LoadReport.of(earlier, Outcome.UNCHANGED)
        file = earlier or ledger.add(connection, name, kind, checksum, "loaded")
        try:
            _take_in(update, file, path, create_stations)
        except InputError as error:
            error.args = (f"{name}: {error}",)
            raise
        return LoadReport.of(file, Outcome.RETRIED if earlier else Outcome.LOADED)


def withdraw(site: Site, *file_ids: int) -> list[File]:
    """Take loaded files out again. Trips, counts and gaps follow."""
    with site.database.transaction() as connection:
        lock(connection, SEALING, shared=True)
        update = Update(site, connection)
        files = update.remove(list(dict.fromkeys(file_ids)), "withdrawn")
        update.references |= reference_data.remove_unused_stations(connection)
        update.rebuild_references()
        update.derive()
        return files


def checksum_of(path: Path, kind: str) -> str:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file() and not (kind == "gtfs" and path.is_dir()):
        raise InputError(f"{path} is not a plain file. Name the files to load.")
    digest = hashlib.sha256()
    for part in sorted(path.glob("*.[tT][xX][tT]")) if path.is_dir() else [path]:
        if part.stat().st_size > limits.FILE_BYTES:
            raise InputError(f"{part.name} is larger than the limit of {limits.FILE_BYTES >> 30} GB. Split it.")
        with part.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def _replace(update: Update, file_id: int, kind: str, checksum: str) -> None:
    file = ledger.by_id(update.connection, file_id)
    if file and file.status == "replaced" and "loaded" in ledger.by_content(update.connection, kind, checksum):
        return  # the same command, run again
    if file and file.kind != kind and not any({file.kind, kind} <= alike for alike in INTERCHANGEABLE):
        raise InputError(f"File {file.id}, {file.name}, holds {file.kind} and not {kind}. Check the id.")
    update.remove([file_id], "replaced")


def _take_in(update: Update, file: File, path: Path, create_stations: bool) -> None:
    connection, retried = update.connection, None
    if file.rows_rejected and file.kind != "gtfs":  # a feed is read again whole
        retried = np.concatenate(list(ledger.rejected_numbers(connection, file.id)))
    intake = Intake(update, file, path, create_stations, retried)
    intake.run()
    update.rebuild_references()
    account, duplicates = intake.account, update.derive()
    if retried is None:
        file.rows_read, file.rows_skipped = account.read, 0
    file.rows_skipped += account.skipped + duplicates
    file.rows_rejected, file.unknown_names = account.rejected, intake.unknown_names
    file.notes = [*intake.why_rejected(), *account.notes]
    if file.kind in FEED_OF_KIND and file.first_date and file.last_date:
        stations = len(read_network(connection))
        file.notes += review(connection, update.site.clock, file.kind, file.first_date, file.last_date, stations)
    ledger.write_rejections(connection, file.id, account.rejections())
    ledger.save(connection, file)
